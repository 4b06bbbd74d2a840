//! Answers a registry's demand for authentication: with a password, or a token from its token service.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use purlin_net::{Method, Reply, Request, StatusCode};
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use super::{Repository, credentials};
use crate::cli_config::OciLogin;
use crate::remote::{json, resolve};

impl Repository {
    /// The `Authorization` header to try next, if there is one.
    pub(super) fn answer_challenge(&self, reply: &Reply) -> Result<Option<String>, String> {
        let challenge = reply.header("www-authenticate").unwrap_or_default();
        let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
        let login = credentials::find(&self.remote, &self.host, &self.name)?;
        if !scheme.eq_ignore_ascii_case("bearer") {
            return Ok(basic(login.as_ref()).filter(|_| scheme.eq_ignore_ascii_case("basic")));
        }
        if let Some(OciLogin::OAuth { access_token: Some(token), .. }) = &login {
            let header = format!("Bearer {token}");
            let request = Request::get(reply.url.clone()).secret_header("Authorization", &header);
            // Once it has expired, the refresh token takes over.
            if self.remote.fetch(&request)?.status != StatusCode::UNAUTHORIZED {
                return Ok(Some(header));
            }
        }
        self.fetch_token(reply, &parse_parameters(parameters), login.as_ref())
            .map(|token| Some(format!("Bearer {token}")))
    }

    fn fetch_token(
        &self,
        challenge: &Reply,
        parameters: &BTreeMap<String, String>,
        login: Option<&OciLogin>,
    ) -> Result<String, String> {
        #[derive(Deserialize)]
        struct Granted {
            token: Option<String>,
            access_token: Option<String>,
        }
        let mut realm =
            resolve(&challenge.url, parameters.get("realm").map_or("", String::as_str))?;
        if login.is_some() && realm.scheme() != "https" {
            return Err(format!(
                "{} asks for credentials to be sent without encryption",
                self.host
            ));
        }
        let pull = format!("repository:{}:pull", self.name);
        let scopes = parameters.get("scope").unwrap_or(&pull).as_str();
        // A form has all scopes in one field, and a query has each in its own.
        let mut fields = match login {
            Some(OciLogin::OAuth { .. }) => vec![("scope", scopes)],
            _ => scopes.split(' ').map(|scope| ("scope", scope)).collect(),
        };
        fields.extend(parameters.get("service").map(|service| ("service", service.as_str())));
        let request = if let Some(OciLogin::OAuth { refresh_token, .. }) = login {
            fields.extend([
                ("grant_type", "refresh_token"),
                ("refresh_token", refresh_token),
                ("client_id", "purlin"),
            ]);
            let form = Serializer::new(String::new()).extend_pairs(fields).finish();
            Request::new(Method::POST, realm)
                .header("Content-Type", "application/x-www-form-urlencoded")
                .body(form)
        } else {
            realm.query_pairs_mut().extend_pairs(fields);
            match basic(login) {
                Some(header) => Request::get(realm).secret_header("Authorization", header),
                None => Request::get(realm),
            }
        };
        let reply = self.remote.fetch(&request)?;
        if reply.status != StatusCode::OK {
            return Err(self.refusal(&reply));
        }
        let Granted { token, access_token } = json(&reply)?;
        let granted = [access_token, token].into_iter().flatten().find(|token| !token.is_empty());
        granted.ok_or_else(|| format!("the token service of {} granted no token", self.host))
    }
}

fn basic(login: Option<&OciLogin>) -> Option<String> {
    let OciLogin::Password { user, password } = login? else { return None };
    Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

/// Reads `a="b,c", d=e`.
fn parse_parameters(mut text: &str) -> BTreeMap<String, String> {
    let mut parameters = BTreeMap::new();
    while let Some((name, rest)) = text.split_once('=') {
        let (end, rest) = rest.strip_prefix('"').map_or((',', rest), |quoted| ('"', quoted));
        let (value, rest) = rest.split_once(end).unwrap_or((rest, ""));
        parameters.insert(name.trim_matches([',', ' ']).to_lowercase(), value.to_owned());
        text = rest;
    }
    parameters
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quoted_parameter_may_hold_commas() {
        let parameters = super::parse_parameters(
            r#"Realm="https://a.test/t?x=1", service=b,scope="repository:c:pull,push""#,
        );
        assert_eq!(
            Vec::from_iter(parameters.values()),
            ["https://a.test/t?x=1", "repository:c:pull,push", "b"]
        );
        assert!(parameters.contains_key("realm"));
    }
}
