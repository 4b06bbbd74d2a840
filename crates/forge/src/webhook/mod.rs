//! Verifies and reads webhooks.
//!
//! Invariant: no body is parsed before its sender has shown the secret.

mod payload;

use base64::prelude::{BASE64_STANDARD, Engine};
use purlin_api::Secret;
use purlin_net::HeaderMap;
use ring::hmac;
use serde::de::DeserializeOwned;

use self::payload::{CommentEvent, NoteEvent, PipelineEvent, PullEvent, PushEvent, RequestEvent};
use crate::{Comment, Kind, PullId};

/// The headers that name the event and that prove the sender. Forgejo also sends Gitea's, and both
/// send GitHub's, so the order matters.
const HEADERS: [(Kind, &str, &str); 5] = [
    (Kind::Gitea, "x-forgejo-event", "x-forgejo-signature"),
    (Kind::Gitea, "x-gitea-event", "x-gitea-signature"),
    (Kind::GitLab, "x-gitlab-event", "x-gitlab-token"),
    (Kind::GitLab, "x-gitlab-event", "webhook-signature"),
    (Kind::GitHub, "x-github-event", "x-hub-signature-256"),
];

/// Those that stay the same when a webhook is sent again.
const ID_HEADERS: [&str; 5] = [
    "x-forgejo-delivery",
    "x-gitea-delivery",
    "x-github-delivery",
    "idempotency-key",
    "x-gitlab-event-uuid",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Push(Push),
    /// It was opened, pushed to, edited, reviewed or closed. Events come in any order, so only
    /// reading it tells how it stands.
    Pull(PullId),
    /// A new one, which may be the bot's own.
    Comment(PullId, Comment),
    /// Any other, by the forge's name for it.
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Push {
    /// The repository's, for each protocol.
    pub urls: Vec<String>,
    /// In full: `refs/heads/main` or `refs/tags/v1`.
    pub git_ref: String,
    pub is_default_branch: bool,
    pub is_deletion: bool,
}

/// One of GitLab's, whose state has changed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pipeline {
    pub repo: String,
    pub branch: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("This is not a signed webhook of GitHub, GitLab or Gitea.")]
    Unsigned,
    #[error("The webhook's secret is not the server's.")]
    WrongSecret,
    #[error("The webhook cannot be read: {0}.")]
    Unreadable(String),
}

/// What a request's headers claim, which is yet to be checked against its body.
pub struct Delivery<'a> {
    kind: Kind,
    event: &'a str,
    proof: &'a [u8],
    id: &'a str,
    is_form: bool,
    headers: &'a HeaderMap,
}

impl<'a> Delivery<'a> {
    pub fn from_headers(headers: &'a HeaderMap) -> Result<Self, Refusal> {
        let text = |name: &str| headers.get(name)?.to_str().ok();
        let id = ID_HEADERS.into_iter().find_map(text).unwrap_or_default();
        let is_form = text("content-type")
            .is_some_and(|it| it.starts_with("application/x-www-form-urlencoded"));
        let found = HEADERS.iter().find_map(|&(kind, event, proof)| {
            let (event, proof) = (text(event)?, headers.get(proof)?.as_bytes());
            Some(Self { kind, event, proof, id, is_form, headers })
        });
        found.ok_or(Refusal::Unsigned)
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The same for a repeat, and only then. GitLab gives one ID to an event and those that it
    /// causes, so the body counts too.
    pub fn id(&self, body: &[u8]) -> String {
        let head = format!("{} {} {}\n", self.kind, self.event, self.id);
        blake3::Hasher::new().update(head.as_bytes()).update(body).finalize().to_string()
    }

    pub fn open(&self, secret: &Secret, body: &[u8]) -> Result<Event, Refusal> {
        if !self.is_genuine(secret, body) {
            return Err(Refusal::WrongSecret);
        }
        let event = match (self.kind, self.event) {
            (Kind::GitLab, "Push Hook" | "Tag Push Hook")
            | (Kind::GitHub | Kind::Gitea, "push") => {
                Some(self.parse::<PushEvent>(body)?.into_event()?)
            }
            (Kind::GitLab, "Merge Request Hook") => Some(self.parse::<RequestEvent>(body)?.into()),
            (Kind::GitLab, "Note Hook") => self.parse::<NoteEvent>(body)?.into_event(),
            (Kind::GitHub, "pull_request" | "pull_request_review")
            | (Kind::Gitea, "pull_request" | "pull_request_approved" | "pull_request_rejected") => {
                Some(self.parse::<PullEvent>(body)?.into())
            }
            (Kind::GitHub | Kind::Gitea, "issue_comment") => {
                self.parse::<CommentEvent>(body)?.into_event()
            }
            _ => None,
        };
        if let Some(Event::Pull(id) | Event::Comment(id, _)) = &event
            && !is_path(&id.repo)
        {
            return Err(Refusal::Unreadable(format!("{:?} is not a repository's path", id.repo)));
        }
        Ok(event.unwrap_or_else(|| Event::Other(self.event.to_owned())))
    }

    /// What a genuine webhook tells of a pipeline. To [`Self::open`] it is [`Event::Other`].
    pub fn pipeline(&self, secret: &Secret, body: &[u8]) -> Option<Pipeline> {
        let is_pipeline = (self.kind, self.event) == (Kind::GitLab, "Pipeline Hook");
        if !is_pipeline || !self.is_genuine(secret, body) {
            return None;
        }
        let pipeline = Pipeline::from(self.parse::<PipelineEvent>(body).ok()?);
        is_path(&pipeline.repo).then_some(pipeline)
    }

    /// In constant time.
    fn is_genuine(&self, secret: &Secret, body: &[u8]) -> bool {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.0.as_bytes());
        let signs = |hex| hex::decode(hex).is_ok_and(|tag| hmac::verify(&key, body, &tag).is_ok());
        match self.kind {
            _ if secret.0.is_empty() => false,
            Kind::GitHub => self.proof.strip_prefix(b"sha256=").is_some_and(signs),
            Kind::Gitea => signs(self.proof),
            // A secret token is sent as it is.
            Kind::GitLab => {
                blake3::hash(self.proof) == blake3::hash(secret.0.as_bytes())
                    || self.has_standard_signature(secret, body) == Some(true)
            }
        }
    }

    /// By GitLab's signing token, after the Standard Webhooks specification. Its time is not judged,
    /// since a repeat has no effect.
    fn has_standard_signature(&self, secret: &Secret, body: &[u8]) -> Option<bool> {
        let key = BASE64_STANDARD
            .decode(secret.0.strip_prefix("whsec_")?)
            .ok()
            .filter(|it| !it.is_empty())?;
        let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
        let text = |name: &str| self.headers.get(name)?.to_str().ok();
        let head = format!("{}.{}.", text("webhook-id")?, text("webhook-timestamp")?);
        let mut expected = hmac::Context::with_key(&key);
        expected.update(head.as_bytes());
        expected.update(body);
        let expected = format!("v1,{}", BASE64_STANDARD.encode(expected.sign()));
        let mut given = text("webhook-signature")?.split(' ').map(|it| blake3::hash(it.as_bytes()));
        Some(given.any(|it| it == blake3::hash(expected.as_bytes())))
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Refusal> {
        // A form is GitHub's default.
        let field = || url::form_urlencoded::parse(body).find(|(name, _)| name == "payload");
        let parsed = match self.is_form.then(field).flatten() {
            Some((_, payload)) => serde_json::from_str(&payload),
            None => serde_json::from_slice(body),
        };
        parsed.map_err(|cause| Refusal::Unreadable(cause.to_string()))
    }
}

/// Whether it means the same in a URL, in an allowlist and on a disk.
fn is_path(repo: &str) -> bool {
    let is_name = |name: &str| {
        !matches!(name, "" | "." | "..")
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte))
    };
    repo.contains('/') && repo.split('/').all(is_name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn header_map(headers: &[(&'static str, &str)]) -> HeaderMap {
        let header =
            |&(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        headers.iter().map(header).collect()
    }

    fn open(headers: &[(&'static str, &str)], secret: &str, body: &str) -> Result<Event, Refusal> {
        Delivery::from_headers(&header_map(headers))?.open(&Secret(secret.into()), body.as_bytes())
    }

    fn from_gitlab(event: &str, body: &serde_json::Value) -> Result<Event, Refusal> {
        open(&[("x-gitlab-event", event), ("x-gitlab-token", "word")], "word", &body.to_string())
    }

    #[test]
    fn an_empty_secret_proves_nothing() {
        let headers = [("x-gitlab-event", "Job Hook"), ("x-gitlab-token", "")];
        assert_eq!(open(&headers, "", "{}"), Err(Refusal::WrongSecret));
    }

    #[test]
    fn a_repeat_has_the_same_id() {
        let id = |uuid, body: &str| {
            let headers =
                [("x-gitlab-event", "a"), ("x-gitlab-token", "b"), ("x-gitlab-event-uuid", uuid)];
            Delivery::from_headers(&header_map(&headers)).unwrap().id(body.as_bytes())
        };
        assert_eq!(id("1", "x"), id("1", "x"));
        assert_ne!(id("1", "x"), id("2", "x"));
        assert_ne!(id("1", "x"), id("1", "y"));
    }

    #[test]
    fn a_repository_s_path_leads_nowhere_else() {
        for (path, is_read) in
            [("a/b/c.d", true), ("a/../b", false), ("a/b?c", false), ("a", false)]
        {
            let body =
                json!({"project": {"path_with_namespace": path}, "object_attributes": {"iid": 1}});
            assert_eq!(from_gitlab("Merge Request Hook", &body).is_ok(), is_read, "{path}");
        }
    }

    #[test]
    fn only_a_new_note_on_a_merge_request_is_a_comment() {
        let mut body = json!({
            "user": {"username": "dev"},
            "project": {"path_with_namespace": "a/b"},
            "merge_request": {"iid": 7},
            "object_attributes": {"id": 3, "note": "Hi", "created_at": "2015-05-17 18:21:36 UTC"},
        });
        let Ok(Event::Comment(id, comment)) = from_gitlab("Note Hook", &body) else { panic!() };
        assert_eq!(format!("{id} {}", comment.created_at), "a/b#7 2015-05-17T18:21:36Z");
        body["object_attributes"]["action"] = json!("update");
        assert_eq!(from_gitlab("Note Hook", &body), Ok(Event::Other("Note Hook".into())));
        (body["object_attributes"]["action"], body["merge_request"]) =
            (json!("create"), json!(null));
        assert_eq!(from_gitlab("Note Hook", &body), Ok(Event::Other("Note Hook".into())));
    }

    #[test]
    fn a_pipeline_is_told_of_only_with_the_secret() {
        let headers = [("x-gitlab-event", "Pipeline Hook"), ("x-gitlab-token", "word")];
        let headers = header_map(&headers);
        let read = |secret: &str, path: &str| {
            let body = json!({"project": {"path_with_namespace": path}, "object_attributes": {"ref": "x"}});
            let delivery = Delivery::from_headers(&headers).unwrap();
            delivery.pipeline(&Secret(secret.into()), body.to_string().as_bytes())
        };
        assert_eq!(read("word", "a/b"), Some(Pipeline { repo: "a/b".into(), branch: "x".into() }));
        assert_eq!((read("other", "a/b"), read("word", "a/../b")), (None, None));
    }

    /// The example in GitHub's "Validating webhook deliveries".
    #[test]
    fn a_signature_covers_the_secret_and_the_body() {
        let (secret, body) = ("It's a Secret to Everybody", "Hello, World!");
        let tag = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let prefixed = format!("sha256={tag}");
        for headers in [
            [("x-github-event", "ping"), ("x-hub-signature-256", &prefixed)],
            [("x-gitea-event", "ping"), ("x-gitea-signature", tag)],
            [("x-forgejo-event", "ping"), ("x-forgejo-signature", tag)],
        ] {
            assert_eq!(open(&headers, secret, body).unwrap(), Event::Other("ping".into()));
            assert!(open(&headers, "another", body).is_err());
            assert!(open(&headers, secret, "Hello").is_err());
            assert!(open(&headers[..1], secret, body).is_err());
            for part in ["", "sha256=", &headers[1].1[..32]] {
                assert!(open(&[headers[0], (headers[1].0, part)], secret, body).is_err());
            }
        }
    }

    #[test]
    fn a_signing_token_covers_the_id_the_time_and_the_body() {
        let secret = "whsec_dGhlIHNpZ25pbmcgdG9rZW4gb2YgdGhlc2UgdGVzdHM=";
        let signatures = "v1,AAAA v1,8XBiAk1uzAfKn7hqv9l4D56jCq7o29+iEXXYGNduHJo=";
        let is_taken = |id, time, body, secret| {
            let headers = [
                ("x-gitlab-event", "Job Hook"),
                ("webhook-id", id),
                ("webhook-timestamp", time),
                ("webhook-signature", signatures),
            ];
            open(&headers, secret, body).is_ok()
        };
        assert!(is_taken("one", "1800000000", "{}", secret));
        assert!(!is_taken("two", "1800000000", "{}", secret));
        assert!(!is_taken("one", "1800000001", "{}", secret));
        assert!(!is_taken("one", "1800000000", "[]", secret));
        assert!(!is_taken("one", "1800000000", "{}", "whsec_AAAA"));
    }

    #[test]
    fn gitlab_describes_the_repository_twice() {
        let body = r#"{
            "ref": "refs/tags/main", "after": "0000000000000000000000000000000000000000",
            "project": {
                "git_http_url": "http://host/a.git", "http_url": "http://host/a.git",
                "git_ssh_url": "git@host:a.git", "ssh_url": "git@host:a.git", "default_branch": "main"
            },
            "repository": {"git_http_url": "http://host/a.git", "git_ssh_url": "git@host:a.git"}
        }"#;
        let headers = [("x-gitlab-event", "Tag Push Hook"), ("x-gitlab-token", "word")];
        let push = Push {
            urls: vec!["http://host/a.git".into(), "git@host:a.git".into()],
            git_ref: "refs/tags/main".into(),
            is_default_branch: false,
            is_deletion: true,
        };
        assert_eq!(open(&headers, "word", body).unwrap(), Event::Push(push));
        assert!(open(&headers, "words", body).is_err());
    }
}
