//! Downloads files of any size, with progress and retries.

use std::fs::File;
use std::io::{self, Seek, Write};

use purlin_net::{Reply, Request, Retry, StatusCode, redact};
use sha2::{Digest, Sha256};

use super::{DEFAULT_RETRIES, Remote};
use crate::{Progress, Report};

/// Several times the largest provider known.
const MAX_DOWNLOAD_BYTES: u64 = 4 << 30;
const MAX_REFUSAL_BYTES: u64 = 1 << 20;

/// How to carry out a download.
#[derive(Clone, Copy)]
pub(crate) struct Transfer<'a> {
    /// What the user knows it as.
    pub label: &'a str,
    pub progress: Report<'a>,
    /// `None` stands for the configured number.
    pub retries: Option<u32>,
}

/// A complete file. It has no name, so nothing is left of it however the process ends.
pub(crate) struct Download {
    /// Positioned at its start.
    pub file: File,
    /// In hexadecimal.
    pub sha256: String,
    pub size: u64,
}

struct Failure {
    reason: String,
    is_transient: bool,
    /// The answer, if its status was the trouble.
    refusal: Option<Box<Reply>>,
}

impl From<purlin_net::Error> for Failure {
    fn from(error: purlin_net::Error) -> Self {
        Self { reason: error.to_string(), is_transient: error.is_transient(), refusal: None }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::lasting(format!("a temporary file cannot be written: {error}"))
    }
}

impl Failure {
    fn lasting(reason: String) -> Self {
        Self { reason, is_transient: false, refusal: None }
    }
}

impl Remote {
    /// Any status but 200 is an error.
    pub(crate) fn download(
        &self,
        request: &Request,
        transfer: Transfer,
    ) -> Result<Download, String> {
        self.try_download(request, transfer)?.map_err(|refusal| refusal.describe())
    }

    /// The inner error is the last answer, whose status is not 200.
    pub(crate) fn try_download(
        &self,
        request: &Request,
        transfer: Transfer,
    ) -> Result<Result<Download, Box<Reply>>, String> {
        let Transfer { label, progress, retries } = transfer;
        let retries = retries.or(self.access().download_retries).unwrap_or(DEFAULT_RETRIES);
        let mut backoff = Retry::times(retries).start();
        loop {
            let attempt = self.wait_for(self.receive(request, transfer));
            progress(Progress::Transferred { label });
            let Failure { reason, is_transient, refusal } = match attempt? {
                Ok(download) => return Ok(Ok(download)),
                Err(failure) => failure,
            };
            let requested = refusal.as_ref().and_then(|reply| reply.retry_after());
            if !(is_transient && self.wait_for(backoff.wait(requested))?) {
                return refusal.map(Err).ok_or(reason);
            }
            progress(Progress::Retrying { label, reason: &reason });
        }
    }

    /// Runs on the calling thread, which it is free to block.
    async fn receive(
        &self,
        request: &Request,
        transfer: Transfer<'_>,
    ) -> Result<Download, Failure> {
        let Transfer { label, progress, .. } = transfer;
        progress(Progress::Transferring { label, done: 0, total: None });
        let mut response = self.0.client.send(request).await?;
        if response.status() != StatusCode::OK {
            let reply = response.read(MAX_REFUSAL_BYTES).await?;
            return Err(Failure {
                reason: reply.describe(),
                is_transient: reply.is_transient(),
                refusal: Some(Box::new(reply)),
            });
        }
        let mut file = tempfile::tempfile_in(self.scratch_folder())?;
        let (mut digest, mut size, total) = (Sha256::new(), 0, response.content_length());
        while let Some(chunk) = response.chunk().await? {
            size += chunk.len() as u64;
            if size.max(total.unwrap_or(0)) > MAX_DOWNLOAD_BYTES {
                let (place, limit) = (redact(response.url()), MAX_DOWNLOAD_BYTES >> 30);
                return Err(Failure::lasting(format!(
                    "{place} is larger than the limit of {limit} GiB"
                )));
            }
            digest.update(&chunk);
            file.write_all(&chunk)?;
            progress(Progress::Transferring { label, done: size, total });
        }
        file.rewind()?;
        Ok(Download { file, sha256: hex::encode(digest.finalize()), size })
    }
}
