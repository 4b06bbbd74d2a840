//! Checks who the server is, then proves who we are.

use std::sync::Arc;
use std::time::Duration;

use russh::client::{
    self, ChannelOpenHandle, Handle, KeyboardInteractiveAuthResponse as Dialogue, Msg,
};
use russh::keys::{
    Algorithm, Certificate, HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate,
};
use russh::{Channel, Error, Preferred, kex};
use tokio::io::{AsyncRead, AsyncWrite};

use super::Agent;
use crate::connection::Login;

/// With `KEEPALIVE_MAX`, a server that is silent for two minutes counts as gone.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_MAX: usize = 24;
const MAX_PASSWORD_PROMPTS: usize = 8;

/// `open` gives a new stream to the server. An error continues a sentence about that server.
pub(super) async fn log_in<S, F>(
    login: &Login,
    agent: Option<&Agent>,
    forwarded_agent: Option<&Agent>,
    open: impl Fn() -> F,
) -> Result<Handle<Client>, String>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    F: Future<Output = Result<S, String>>,
{
    // Nothing tells whether `host_key` is the host's or an authority's, and a server shows one proof.
    for ask_for_certificate in [false, true] {
        let config = Arc::new(config(login.host_key.as_ref(), ask_for_certificate));
        let client = Client {
            host: login.host.clone(),
            host_key: login.host_key.clone(),
            forwarded_agent: forwarded_agent.cloned(),
        };
        let mut handle = match client::connect_stream(config, open().await?, client).await {
            Ok(handle) => handle,
            Err(Error::UnknownKey) => continue,
            Err(error) => return Err(format!("did not complete the SSH handshake: {error}")),
        };
        return match authenticate(&mut handle, login, agent).await {
            Ok(true) => Ok(handle),
            Ok(false) => Err(refusal(login, agent)),
            Err(error) => Err(format!("broke off the login: {error}")),
        };
    }
    Err("has a key that is neither the configured host key nor validly signed by it".into())
}

fn config(host_key: Option<&PublicKey>, ask_for_certificate: bool) -> client::Config {
    let mut preferred = Preferred::default();
    // Servers in FIPS mode have no Curve25519.
    preferred.kex.to_mut().extend([kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384]);
    if ask_for_certificate {
        preferred.host_key_certificates = preferred.key.clone();
    } else if let Some(wanted) = host_key.map(PublicKey::algorithm) {
        let is_rsa = |algorithm: &Algorithm| matches!(algorithm, Algorithm::Rsa { .. });
        let is_other = |known: &Algorithm| {
            *known != wanted && !is_rsa(known) || is_rsa(known) != is_rsa(&wanted)
        };
        preferred.key.to_mut().sort_by_key(is_other);
    }
    client::Config {
        preferred,
        keepalive_interval: Some(KEEPALIVE_INTERVAL),
        keepalive_max: KEEPALIVE_MAX,
        ..client::Config::default()
    }
}

async fn authenticate(
    handle: &mut Handle<Client>,
    login: &Login,
    agent: Option<&Agent>,
) -> Result<bool, Error> {
    let user = &login.user;
    if let Some(key) = &login.private_key {
        let hash = signature_hash(handle, key.algorithm()).await?;
        let key = PrivateKeyWithHashAlg::new(key.clone(), hash);
        let answer = match login.certificate.clone() {
            Some(certificate) => handle.authenticate_openssh_cert(user, key, certificate).await?,
            None => handle.authenticate_publickey(user, key).await?,
        };
        if answer.success() {
            return Ok(true);
        }
    }
    if let Some(password) = &login.password
        && (handle.authenticate_password(user, password).await?.success()
            || answer_prompts(handle, user, password).await?)
    {
        return Ok(true);
    }
    if let Some(agent) = agent
        && agent.authenticate(handle, user).await?
    {
        return Ok(true);
    }
    Ok(handle.authenticate_none(user).await?.success())
}

/// Some servers take a password only as the answer to a prompt.
async fn answer_prompts(
    handle: &mut Handle<Client>,
    user: &str,
    password: &str,
) -> Result<bool, Error> {
    let mut dialogue = handle.authenticate_keyboard_interactive_start(user, None).await?;
    for _ in 0..MAX_PASSWORD_PROMPTS {
        let Dialogue::InfoRequest { prompts, .. } = dialogue else { break };
        let answers = vec![password.to_owned(); prompts.len()];
        dialogue = handle.authenticate_keyboard_interactive_respond(answers).await?;
    }
    Ok(matches!(dialogue, Dialogue::Success))
}

/// Only RSA has a choice. A server that names no hash is old enough to need SHA-1.
pub(super) async fn signature_hash(
    handle: &Handle<Client>,
    algorithm: Algorithm,
) -> Result<Option<HashAlg>, Error> {
    match algorithm {
        Algorithm::Rsa { .. } => Ok(handle.best_supported_rsa_hash().await?.flatten()),
        _ => Ok(None),
    }
}

fn refusal(login: &Login, agent: Option<&Agent>) -> String {
    let offers = [
        (login.certificate.is_some(), "the certificate"),
        (login.certificate.is_none() && login.private_key.is_some(), "the private key"),
        (login.password.is_some(), "the password"),
        (agent.is_some(), "every key that the agent gave"),
    ];
    let offered: Vec<_> = offers.iter().filter(|(made, _)| *made).map(|(_, what)| *what).collect();
    if offered.is_empty() {
        "needs a private key, a password or an agent".into()
    } else {
        format!("refused {}", offered.join(" and "))
    }
}

/// Answers the server's requests.
pub(super) struct Client {
    host: String,
    host_key: Option<PublicKey>,
    forwarded_agent: Option<Agent>,
}

impl Client {
    fn is_vouched_for(&self, certificate: &Certificate, authority: &PublicKey) -> bool {
        let names = certificate.valid_principals();
        certificate.validate([&authority.fingerprint(HashAlg::Sha256)]).is_ok()
            && certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && (names.is_empty() || names.contains(&self.host))
    }
}

impl client::Handler for Client {
    type Error = Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Error> {
        let Some(trusted) = &self.host_key else { return Ok(true) };
        Ok(match shown.certificate() {
            Some(certificate) => self.is_vouched_for(certificate, trusted),
            None => shown.public_key().key_data() == trusted.key_data(),
        })
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), Error> {
        // Dropping the reply refuses the request.
        if let Some(agent) = self.forwarded_agent.clone() {
            reply.accept().await;
            tokio::spawn(agent.serve(channel));
        }
        Ok(())
    }
}
