//! Which Google identity counts, and its access token.

use std::time::SystemTime;

use purlin_net::{Client, Method, Request};
use serde_json::{Value as Json, json};

use super::{Settings, USUAL_UNIVERSE, federation};
use crate::cached::{Cached, Expiring};
use crate::host::given;
use crate::oauth::Token;
use crate::{Error, Host, Result, jwt, wire};

pub(super) const PLATFORM_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const STORAGE_SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_write";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const METADATA_HOST: &str = "169.254.169.254";

pub(super) struct Identity {
    pub settings: Settings,
    pub host: Host,
    pub http: Client,
    grant: Cached<Grant>,
}

#[derive(Clone)]
struct Grant {
    token: Token,
    /// The project that pays for a user's requests.
    quota_project: Option<String>,
}

impl Identity {
    pub(super) fn new(settings: Settings, host: &Host) -> Self {
        Self {
            settings,
            host: host.clone(),
            http: Client::new(host.http_options()),
            grant: Cached::default(),
        }
    }

    pub(super) async fn authorize(&self, request: Request) -> Result<Request> {
        let grant = self.grant.get(Box::pin(self.find())).await;
        Ok(grant.map_err(|error| error.during("sign in to Google Cloud"))?.apply(request))
    }

    async fn find(&self) -> Result<Grant> {
        let Self { settings, host, .. } = self;
        let (token, file) = match host.or_var(&settings.access_token, "GOOGLE_OAUTH_ACCESS_TOKEN") {
            Some(secret) => (Token { secret: secret.trim().to_owned(), expiry: None }, Json::Null),
            None => match self.key_file()? {
                Some(file) => (self.of_file(&file).await?, file),
                None => (self.of_machine().await?, Json::Null),
            },
        };
        let quota_project =
            host.var("GOOGLE_CLOUD_QUOTA_PROJECT").or(file["quota_project_id"].as_str());
        let grant = Grant { token, quota_project: quota_project.map(str::to_owned) };
        let Some(account) = given(&settings.impersonate_service_account) else { return Ok(grant) };

        let resource = |account: &str| format!("projects/-/serviceAccounts/{account}");
        let path = resource(&wire::escape(account).replace("%40", "@"));
        let url = format!(
            "https://iamcredentials.{}/v1/{path}:generateAccessToken",
            settings.universe(host)
        );
        let delegates =
            settings.impersonate_service_account_delegates.iter().map(|account| resource(account));
        let token = self.impersonate(&grant, &url, delegates.collect(), STORAGE_SCOPE).await;
        Ok(Grant {
            token: token.map_err(|error| error.during(format_args!("impersonate {account}")))?,
            quota_project: None,
        })
    }

    fn key_file(&self) -> Result<Option<Json>> {
        let host = &self.host;
        if let Some(credentials) = given(&self.settings.credentials) {
            let neither = |_| {
                Error::new(
                    r#""credentials" is neither JSON nor the path of a file that holds JSON"#,
                )
            };
            return serde_json::from_str(&host.file_or_text(credentials)?)
                .map(Some)
                .map_err(neither);
        }
        let usual = format!(
            "{}/application_default_credentials.json",
            host.var("CLOUDSDK_CONFIG").unwrap_or("~/.config/gcloud")
        );
        let path = match host.var("GOOGLE_APPLICATION_CREDENTIALS") {
            // A key that was put here by mistake must not be shown as a path.
            Some(path) if !host.path(path).is_file() => {
                return Err(Error::new("GOOGLE_APPLICATION_CREDENTIALS is not the path of a file"));
            }
            Some(path) => path,
            None if host.path(&usual).is_file() => &usual,
            None => return Ok(None),
        };
        serde_json::from_str(&host.read_text(path)?)
            .map_err(|_| Error::new(format!("{path} is not JSON")))
            .map(Some)
    }

    async fn of_file(&self, file: &Json) -> Result<Token> {
        let field = |name: &str| {
            file[name]
                .as_str()
                .ok_or_else(|| Error::new(format!("the credentials have no {name:?}")))
        };
        let token_url = field("token_uri").or(field("token_url")).unwrap_or(TOKEN_URL);
        let exchange = |form: &[(&str, &str)]| {
            wire::parse_url(token_url, "the credentials' token_uri")
                .map(|url| wire::form(url, form))
        };
        let request = match field("type")? {
            "service_account" => {
                let (key, email) =
                    (jwt::key_in_pem(field("private_key")?)?, field("client_email")?);
                let header = field("private_key_id").map_or(json!({}), |id| json!({ "kid": id }));
                // Other universes have no token service, and take the assertion itself.
                if self.settings.universe(&self.host) != USUAL_UNIVERSE {
                    let claims = json!({ "iss": email, "sub": email, "scope": PLATFORM_SCOPE });
                    return Ok(Token::lasting(jwt::sign(&key, header, claims)?, jwt::LIFE));
                }
                let assertion = jwt::sign(
                    &key,
                    header,
                    json!({ "iss": email, "aud": token_url, "scope": PLATFORM_SCOPE }),
                )?;
                exchange(&[
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                    ("assertion", &assertion),
                ])?
            }
            "authorized_user" | "external_account_authorized_user" => exchange(&[
                ("grant_type", "refresh_token"),
                ("client_id", field("client_id")?),
                ("client_secret", field("client_secret")?),
                ("refresh_token", field("refresh_token")?),
            ])?,
            "impersonated_service_account" => {
                let source = Grant {
                    token: Box::pin(self.of_file(&file["source_credentials"])).await?,
                    quota_project: None,
                };
                let url = field("service_account_impersonation_url")?;
                return self
                    .impersonate(&source, url, file["delegates"].clone(), PLATFORM_SCOPE)
                    .await;
            }
            "external_account" => return federation::token(&self.host, &self.http, file).await,
            other => {
                return Err(Error::new(format!(
                    "credentials of the type {other:?} are not supported"
                )));
            }
        };
        Token::fetch(&self.http, &request).await
    }

    async fn of_machine(&self) -> Result<Token> {
        let server = self.host.var("GCE_METADATA_HOST").unwrap_or(METADATA_HOST);
        let url =
            format!("http://{server}/computeMetadata/v1/instance/service-accounts/default/token");
        let request = Request::get(wire::parse_url(&url, "GCE_METADATA_HOST")?)
            .header("metadata-flavor", "Google");
        Token::fetch(&self.host.metadata_client(), &request).await.map_err(|error| {
            // A server that is there, but busy or still starting.
            if error.is_transient() && error.status().is_some() {
                return error;
            }
            Error::new(format!(
                "found no credentials in the settings or the environment, none from `gcloud auth \
                 application-default login`, and none at the metadata server ({error})"
            ))
        })
    }

    async fn impersonate(
        &self,
        caller: &Grant,
        url: &str,
        delegates: Json,
        scope: &str,
    ) -> Result<Token> {
        let request =
            Request::new(Method::POST, wire::parse_url(url, "the URL for impersonation")?)
                .header("content-type", "application/json")
                .body(
                    json!({ "delegates": delegates, "scope": [scope], "lifetime": "3600s" })
                        .to_string(),
                );
        Token::fetch(&self.http, &caller.apply(request)).await
    }
}

impl Grant {
    fn apply(&self, request: Request) -> Request {
        let request = request.bearer(&self.token.secret);
        self.quota_project
            .iter()
            .fold(request, |request, project| request.header("x-goog-user-project", project))
    }
}

impl Expiring for Grant {
    fn expiry(&self) -> Option<SystemTime> {
        self.token.expiry
    }
}
