//! Remembers which provider configurations passed validation, which takes the AWS provider seconds.
//!
//! Each is an empty file named by a keyed hash, so that the names do not help to guess the secrets in a configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk;
use crate::environment::{Environment, hash_parts};

/// Room for a thousand answers.
const BUDGET: u64 = 4 << 20;

pub(crate) struct CleanAnswers {
    cache_dir: PathBuf,
    package_hash: String,
    environment: Arc<Environment>,
}

/// The place where one configuration's clean answer is, or would be.
pub(crate) struct Record(PathBuf);

impl CleanAnswers {
    pub(crate) fn new(
        cache_dir: &Path,
        package_hash: &str,
        environment: &Arc<Environment>,
    ) -> Self {
        Self {
            cache_dir: cache_dir.into(),
            package_hash: package_hash.into(),
            environment: environment.clone(),
        }
    }

    /// `None` if the cache folder is unusable.
    pub(crate) fn record_of(&self, encoded_config: &[u8]) -> Option<Record> {
        let mut hasher = blake3::Hasher::new_keyed(&self.key()?);
        hash_parts(&mut hasher, &[self.package_hash.as_bytes(), encoded_config]);
        self.environment.hash_contents(&mut hasher);
        Some(Record(self.cache_dir.join("validations").join(hasher.finalize().to_string())))
    }

    /// Made at first use. When two processes race, the loser's one answer is simply not found again.
    fn key(&self) -> Option<[u8; blake3::KEY_LEN]> {
        let path = self.cache_dir.join("validations.key");
        std::fs::read(&path).ok().and_then(|key| key.try_into().ok()).or_else(|| {
            let mut key = [0; blake3::KEY_LEN];
            getrandom::fill(&mut key).ok()?;
            disk::draft(&path, &key).ok()?.persist(&path).ok()?;
            Some(key)
        })
    }
}

impl Record {
    pub(crate) fn exists(&self) -> bool {
        disk::open(&self.0).is_some()
    }

    /// Forgets an answer that has stopped being clean, as when a file that it names is gone.
    pub(crate) fn set(&self, clean: bool) {
        if !clean {
            let _ = std::fs::remove_file(&self.0);
        } else if !self.exists() {
            disk::store(&self.0, b"", BUDGET);
        }
    }
}
