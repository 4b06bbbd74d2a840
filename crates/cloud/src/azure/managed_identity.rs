//! Tokens of the identity that Azure gives a machine or an app.

use purlin_net::Request;

use super::Settings;
use crate::oauth::Token;
use crate::{Error, Host, Result, wire};

const INSTANCE_ENDPOINT: &str = "http://169.254.169.254/metadata/identity/oauth2/token";

pub(super) async fn token(settings: &Settings, host: &Host, resource: &str) -> Result<Token> {
    let url = |text: &str| wire::parse_url(text, "the managed identity's endpoint");
    let get = |endpoint: &str, version: &str, client_key: &str| {
        let mut query = vec![("api-version", version), ("resource", resource)];
        query.extend(settings.client_id.as_deref().map(|client| (client_key, client)));
        url(endpoint).map(|url| Request::get(wire::with_query(url, &query)))
    };
    let unsupported =
        |place: &str| Err(Error::new(format!("managed identities of {place} are not supported")));
    let request = match ["IDENTITY_ENDPOINT", "IDENTITY_HEADER", "MSI_ENDPOINT", "MSI_SECRET"]
        .map(|name| host.var(name))
    {
        [Some(_), Some(_), ..] if host.var("IDENTITY_SERVER_THUMBPRINT").is_some() => {
            return unsupported("Service Fabric");
        }
        [Some(_), None, ..] if host.var("IMDS_ENDPOINT").is_some() => {
            return unsupported("Azure Arc");
        }
        // App Service and Container Apps.
        [Some(endpoint), Some(secret), ..] => {
            get(endpoint, "2019-08-01", "client_id")?.secret_header("x-identity-header", secret)
        }
        // Machine Learning.
        [.., Some(endpoint), Some(secret)] => {
            get(endpoint, "2017-09-01", "clientid")?.secret_header("secret", secret)
        }
        // Cloud Shell.
        [.., Some(endpoint), None] => wire::form(url(endpoint)?, &[("resource", resource)]),
        _ => get(
            settings.msi_endpoint.as_deref().unwrap_or(INSTANCE_ENDPOINT),
            "2018-02-01",
            "client_id",
        )?,
    };
    let token = Token::fetch(&host.metadata_client(), &request.header("metadata", "true")).await;
    // The service answers so while it is being updated.
    token.map_err(
        |error| if matches!(error.status(), Some(404 | 410)) { error.transient() } else { error },
    )
}
