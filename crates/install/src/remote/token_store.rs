//! Saves and removes the tokens that `login` obtains.

use std::fmt::{self, Display};
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::{Host, Remote, tokens};
use crate::files::{create_parent, text_of, unless_missing};

/// Where one host's token is kept. Shows as a phrase, and its errors are clauses.
pub struct TokenStore {
    remote: Remote,
    host: Host,
    /// `None` stands for the credentials helper.
    file: Option<PathBuf>,
}

impl Remote {
    /// Fails for a token that the user wrote into the CLI configuration.
    pub fn token_store(&self, host: &str) -> Result<TokenStore, String> {
        let (host, access) = (Host::parse(host)?, self.access());
        let own_file = || {
            access.token_file.clone().ok_or("HOME is not set, so there is no place for its token")
        };
        let file = match access.tokens.get(&host) {
            Some(token) if Some(&token.file) == access.token_file.as_ref() => Some(own_file()?),
            Some(token) => {
                return Err(format!(
                    "its credentials block in {} must be removed by hand first",
                    token.file.display()
                ));
            }
            None if access.helper_program().is_some() => None,
            None => Some(own_file()?),
        };
        Ok(TokenStore { remote: self.clone(), host, file })
    }
}

impl TokenStore {
    pub fn save(&self, token: &str) -> Result<(), String> {
        self.replace(Some(json!({"token": token}))).map(drop)
    }

    /// Returns false if there certainly was none.
    pub fn forget(&self) -> Result<bool, String> {
        self.replace(None)
    }

    /// The variable that keeps the stored token from being used, if one does.
    pub fn overridden_by(&self) -> Option<String> {
        let is_set =
            |name: &&str| self.file.is_some() && crate::variable(self.remote.env(), name).is_some();
        let by_token = self
            .remote
            .token_from_env(&self.host)
            .map(|_| tokens::variable_for(&self.host.to_string()));
        by_token.or_else(|| {
            ["TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"].into_iter().find(is_set).map(str::to_owned)
        })
    }

    fn replace(&self, new: Option<Value>) -> Result<bool, String> {
        let Some(file) = &self.file else {
            let (verb, input) =
                new.map_or(("forget", String::new()), |new| ("store", new.to_string()));
            return self.remote.ask_helper(verb, &self.host, input.as_bytes()).map(|_| true);
        };
        let failed =
            |error: std::io::Error| format!("{} cannot be changed: {error}", file.display());
        let malformed =
            || format!("{} is not a JSON object with an object \"credentials\"", file.display());
        let mut content: Map<_, _> = match unless_missing(fs::read(file)).map_err(failed)? {
            Some(old) if !old.trim_ascii().is_empty() => {
                serde_json::from_str(&text_of(&old)).map_err(|_| malformed())?
            }
            _ => Map::new(),
        };
        let hosts = content
            .entry("credentials")
            .or_insert(json!({}))
            .as_object_mut()
            .ok_or_else(malformed)?;
        let before = hosts.len();
        hosts.retain(|name, _| Host::parse(name).as_ref() != Ok(&self.host));
        if new.is_none() && hosts.len() == before {
            return Ok(false);
        }
        hosts.extend(new.map(|new| (self.host.for_display(), new)));
        let write = || {
            // A temporary file is readable by its owner alone, and stays so. A link keeps its target.
            let file = file.canonicalize().unwrap_or_else(|_| file.clone());
            let mut draft = tempfile::NamedTempFile::new_in(create_parent(&file)?)?;
            write!(draft, "{:#}", Value::Object(content))?;
            draft.as_file().sync_all()?;
            draft.persist(&file)?;
            Ok(true)
        };
        write().map_err(failed)
    }
}

impl Display for TokenStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "the plain text file {}", file.display()),
            None => f.write_str("the credentials helper"),
        }
    }
}
