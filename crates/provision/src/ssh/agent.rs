//! Logs in with the keys of the user's SSH agent, and lends the agent to remote commands.

use std::path::{Path, PathBuf};
use std::{fs, io};

use russh::client::{Handle, Msg};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{PublicKey, decode_secret_key};
use russh::{Channel, Error};
use tokio::net::UnixStream;

use super::login::{Client, signature_hash};

#[derive(Clone)]
pub(crate) struct Agent {
    socket: PathBuf,
    /// The end of the comment of the key to try first; servers allow only a few tries.
    preferred_name: Option<String>,
    preferred_key: Option<PublicKey>,
}

impl Agent {
    /// `identity` is a key's comment, or the path of its private or public half.
    pub(crate) fn new(socket: PathBuf, identity: Option<&str>, working_dir: &Path) -> Self {
        let read = |path: String| {
            let text = fs::read_to_string(working_dir.join(path)).ok()?;
            let public = PublicKey::from_openssh(text.trim()).ok();
            public.or_else(|| Some(decode_secret_key(&text, None).ok()?.public_key().clone()))
        };
        let preferred_key =
            identity.and_then(|path| read(path.into()).or_else(|| read(format!("{path}.pub"))));
        Self { socket, preferred_name: identity.map(Into::into), preferred_key }
    }

    /// An agent that has gone, or will not sign, has no keys to offer.
    pub(super) async fn authenticate(
        &self,
        handle: &mut Handle<Client>,
        user: &str,
    ) -> Result<bool, Error> {
        let Ok(mut agent) = AgentClient::connect_uds(&self.socket).await else { return Ok(false) };
        let mut identities = agent.request_identities().await.unwrap_or_default();
        identities.sort_by_key(|identity| self.rank(identity));
        for identity in identities {
            let hash = signature_hash(handle, identity.public_key().algorithm()).await?;
            let answer = match identity {
                AgentIdentity::PublicKey { key, .. } => {
                    handle.authenticate_publickey_with(user, key, hash, &mut agent).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    handle.authenticate_certificate_with(user, certificate, hash, &mut agent).await
                }
            };
            if answer.is_ok_and(|answer| answer.success()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lower is tried first.
    fn rank(&self, identity: &AgentIdentity) -> u8 {
        let key = identity.public_key();
        match self.preferred_name.as_deref() {
            _ if self.preferred_key.as_ref().map(PublicKey::key_data) == Some(key.key_data()) => 0,
            Some(name) if identity.comment() == name => 0,
            Some(name) if identity.comment().ends_with(name) => 1,
            _ => 2,
        }
    }

    pub(super) async fn serve(self, channel: Channel<Msg>) -> io::Result<()> {
        let mut remote = channel.into_stream();
        let mut agent = UnixStream::connect(self.socket).await?;
        tokio::io::copy_bidirectional(&mut remote, &mut agent).await.map(drop)
    }
}
