//! Asking for a state's lock, and what is known of its holder.

use std::fmt::{self, Display};
use std::time::Duration;

use purlin_syntax::{Diagnostic, Diagnostics};
use serde::{Deserialize, Serialize};

/// Terragrunt and other wrappers retry on it.
pub(crate) const HEADLINE: &str = "Error acquiring the state lock";

/// Asks for the state's lock.
#[derive(Clone, Debug, Default)]
pub struct LockRequest {
    /// What others are told that the lock is for, such as `OperationTypeApply`.
    pub operation: String,
    /// `user@host`.
    pub who: String,
    /// How long to wait for another holder.
    pub timeout: Duration,
}

/// Who holds a lock. This is also the stored form, which OpenTofu defines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LockInfo {
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(rename = "Operation")]
    pub operation: String,
    #[serde(rename = "Info")]
    pub info: String,
    #[serde(rename = "Who")]
    pub who: String,
    #[serde(rename = "Version")]
    pub version: String,
    #[serde(rename = "Created")]
    pub created: String,
    #[serde(rename = "Path")]
    pub path: String,
}

impl LockInfo {
    pub(crate) fn new(request: &LockRequest, path: String) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            operation: request.operation.clone(),
            info: format!("Purlin {}", env!("CARGO_PKG_VERSION")),
            who: request.who.clone(),
            version: purlin_model::OPENTOFU_VERSION.to_owned(),
            created: jiff::Timestamp::now().to_string(),
            path,
        }
    }

    /// Some stores give a lock an ID of their own.
    pub(crate) fn is_same_request(&self, other: &Self) -> bool {
        self.id == other.id || (self.created == other.created && self.who == other.who)
    }
}

impl Display for LockInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, operation, info, who, version, created, path } = self;
        write!(f, "Lock Info:\n  ID:        {id}\n  Path:      {path}\n  Operation: {operation}")?;
        write!(f, "\n  Who:       {who}\n  Version:   {version}\n  Created:   {created}")?;
        if info.is_empty() { Ok(()) } else { write!(f, "\n  Info:      {info}") }
    }
}

#[derive(Debug)]
pub enum OpenError {
    /// Another program holds the lock, and perhaps says who it is.
    Locked(Option<Box<LockInfo>>),
    Failed(Diagnostic),
}

impl From<Diagnostic> for OpenError {
    fn from(error: Diagnostic) -> Self {
        Self::Failed(error)
    }
}

impl From<OpenError> for Diagnostic {
    fn from(error: OpenError) -> Self {
        let holder = match error {
            OpenError::Failed(diagnostic) => return diagnostic,
            OpenError::Locked(holder) => holder,
        };
        // The ID comes from the store, and the advice is meant to be pasted into a shell.
        let is_word = |id: &&str| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let id = holder.as_ref().map(|info| &*info.id).filter(|id| !id.is_empty()).filter(is_word);
        let hint = format!(
            "Let it finish, or wait for it with a flag such as -lock-timeout=5m. If it has died, run \
             \"purlin force-unlock {}\", and then \"purlin plan\" in the folder where it ran, to \
             recover its results.",
            id.unwrap_or("ID")
        );
        let holder = holder.map(|info| format!("\n\n{info}"));
        Diagnostic::error(HEADLINE)
            .detail(format!("Another program is using the state.{}", holder.unwrap_or_default()))
            .hint(hint)
    }
}

impl From<OpenError> for Diagnostics {
    fn from(error: OpenError) -> Self {
        Diagnostic::from(error).into()
    }
}
