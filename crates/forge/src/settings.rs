//! Which forge to speak to, as whom, and within what limits.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use purlin_api::Secret;
use serde::{Deserialize, Serialize};

/// A `hostname` may also be a URL, with a scheme, a port and a path.
#[derive(Clone, Debug)]
pub enum Settings {
    GitHub { hostname: String, login: GitHubLogin, bypass_apply: bool },
    GitLab { hostname: String, token: Secret },
    Gitea { base_url: String, token: Secret, page_size: u32 },
}

#[derive(Clone, Debug)]
pub enum GitHubLogin {
    /// `user` is the bot's name if the token cannot ask for it, as an installation's cannot.
    Token { user: Option<String>, token: Secret },
    /// The file is read for each call, so that the token can be rotated.
    TokenFile { user: Option<String>, path: PathBuf },
    /// `key` is PEM. Without `installation`, each repository's is looked up.
    App { id: String, key: Secret, installation: Option<u64> },
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    GitHub,
    GitLab,
    /// Or Forgejo.
    Gitea,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// A comment of this many bytes always fits.
    pub comment_bytes: usize,
    /// `None` if there is no limit.
    pub writes_per_minute: Option<u32>,
    pub writes_per_hour: Option<u32>,
    /// The pause that the forge asks for between the writes of a long series.
    pub write_gap: Duration,
}

impl Kind {
    pub fn limits(self) -> Limits {
        let (comment_bytes, writes_per_minute, writes_per_hour, gap) = match self {
            Self::GitHub => (65_536, Some(80), Some(500), 1),
            // Of 2,000 calls a minute, of which a write takes two or three. Only new comments have a lower
            // limit, and they are too few to slow every write for. A comment has at most a million
            // characters, and can grow by half when its quick actions are disarmed.
            Self::GitLab => (666_000, Some(600), None, 0),
            // It sets none, but its database and its pages do.
            Self::Gitea => (1_000_000, None, None, 0),
        };
        let write_gap = Duration::from_secs(gap);
        Limits { comment_bytes, writes_per_minute, writes_per_hour, write_gap }
    }

    /// In lower case, for keys.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::GitHub => "github",
            Self::GitLab => "gitlab",
            Self::Gitea => "gitea",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitHub => "GitHub",
            Self::GitLab => "GitLab",
            Self::Gitea => "Gitea",
        })
    }
}

/// For git over HTTP.
#[derive(Clone, Debug)]
pub struct GitCredentials {
    pub user: String,
    pub password: Secret,
}

impl GitCredentials {
    /// A value for git's `http.<url>.extraHeader`.
    pub fn header(&self) -> Secret {
        let pair = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password.0));
        Secret(format!("Authorization: Basic {pair}"))
    }
}
