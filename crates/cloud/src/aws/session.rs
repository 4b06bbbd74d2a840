//! What the settings, the environment and the shared files say together, and signing with it.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use aws_config::profile::ProfileSet;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use jiff::SignedDuration;
use purlin_net::{Reply, Request, Trust};

use super::{Service, Settings, shared_files};
use crate::host::given;
use crate::{Error, Host, Result, clock, wire};

pub(super) struct Session {
    pub settings: Settings,
    pub host: Host,
    pub profiles: ProfileSet,
    pub region: String,
    pub http: purlin_net::Client,
    /// The seconds by which AWS's clock has been found to be ahead of ours.
    skew: AtomicI64,
}

impl Session {
    pub(super) async fn load(settings: &Settings, host: &Host) -> Result<Self> {
        let profiles = shared_files::load(settings, host).await?;
        let region = (host.or_var(&settings.region, "AWS_REGION"))
            .or(host.var("AWS_DEFAULT_REGION"))
            .or(profiles.get("region"))
            .ok_or_else(|| Error::new(r#"no AWS region is set: set "region" or AWS_REGION"#))?
            .to_owned();

        let mut options = host.http_options();
        // An empty proxy turns off the environment's.
        let proxy = |setting: &Option<String>, ambient| match setting {
            Some(_) => given(setting).map(str::to_owned),
            None => ambient,
        };
        options.http_proxy = proxy(&settings.http_proxy, options.http_proxy);
        options.https_proxy = proxy(&settings.https_proxy, options.https_proxy);
        options.no_proxy = given(&settings.no_proxy).map(str::to_owned).or(options.no_proxy);
        let bundle =
            host.or_var(&settings.custom_ca_bundle, "AWS_CA_BUNDLE").or(profiles.get("ca_bundle"));
        options.trust = match bundle {
            _ if settings.insecure => Trust::Anyone,
            Some(path) => Trust::Only(host.read(path)?),
            None => Trust::System,
        };
        let http = purlin_net::Client::new(options);
        let skew = AtomicI64::default();
        Ok(Self { settings: settings.clone(), host: host.clone(), profiles, region, http, skew })
    }

    /// Whether a switch is on in the environment or else in the profile.
    pub(super) fn is_on(&self, key: &str) -> bool {
        let text = self.host.var(&format!("AWS_{}", key.to_uppercase())).or(self.profiles.get(key));
        text.is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    /// One attempt, unless it is refused for its time: then it is signed again by the server's.
    pub(super) async fn send(
        &self,
        service: Service,
        region: &str,
        credentials: Credentials,
        request: Request,
    ) -> Result<Reply> {
        let sign = |skew: SignedDuration| {
            let (now, gap) = (SystemTime::now(), skew.unsigned_abs());
            let time = if skew.is_negative() { now - gap } else { now + gap };
            Self::sign(service, region, credentials.clone(), time, request.clone())
        };
        let assumed = SignedDuration::from_secs(self.skew.load(Relaxed));
        let reply = wire::exchange(&self.http, &sign(assumed)?).await?;
        if !reply.status.is_success()
            && let Some(skew) = clock::skew(&reply, Error::of_reply(&reply).code())
            && (skew - assumed).abs() > clock::TOLERANCE
        {
            self.skew.store(skew.as_secs(), Relaxed);
            return wire::send(&self.http, &sign(skew)?).await;
        }
        wire::successful(reply)
    }

    fn sign(
        service: Service,
        region: &str,
        credentials: Credentials,
        time: SystemTime,
        mut request: Request,
    ) -> Result<Request> {
        let mut settings = SigningSettings::default();
        let mut url = request.url.to_string();
        if service == Service::S3 {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            // S3 checks the signature against the key, however its slashes were written.
            let path = request.url.path();
            url = url.replacen(path, &path.replace("%2F", "/"), 1);
        }
        let unsignable = |cause: &dyn std::error::Error| {
            Error::new(format!("cannot sign a request to AWS: {cause}"))
        };
        let identity = credentials.into();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(region)
            .name(service.name())
            .time(time)
            .settings(settings)
            .build()
            .map_err(|cause| unsignable(&cause))?;
        let headers = request
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let signed = SignableRequest::new(
            request.method.as_str(),
            url,
            headers,
            SignableBody::Bytes(&request.body),
        )
        .and_then(|signable| sign(signable, &params.into()))
        .map_err(|cause| unsignable(&cause))?;
        for (name, value) in signed.output().headers() {
            request = request.secret_header(name, value);
        }
        Ok(request)
    }
}
