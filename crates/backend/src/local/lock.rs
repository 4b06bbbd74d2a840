//! The note beside a locked state that says who holds it. The lock itself is on the state file.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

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
    pub(super) fn new(request: &LockRequest, state: &Path) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            operation: request.operation.clone(),
            info: format!("Purlin {}", env!("CARGO_PKG_VERSION")),
            who: request.who.clone(),
            version: purlin_model::OPENTOFU_VERSION.to_owned(),
            created: jiff::Timestamp::now().to_string(),
            path: state.display().to_string(),
        }
    }

    pub(super) fn read(state: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(note_path(state)).ok()?).ok()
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

/// The note's file, which is removed on drop.
pub(super) struct LockNote(PathBuf);

impl LockNote {
    pub(super) fn write(state: &Path, info: &LockInfo) -> io::Result<Self> {
        let note = Self::existing(state);
        let mut options = OpenOptions::new();
        let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&note.0)?;
        file.write_all(&serde_json::to_vec(info)?)?;
        Ok(note)
    }

    pub(super) fn existing(state: &Path) -> Self {
        Self(note_path(state))
    }
}

impl Drop for LockNote {
    fn drop(&mut self) {
        // A note that stays behind locks nothing.
        let _ = fs::remove_file(&self.0);
    }
}

fn note_path(state: &Path) -> PathBuf {
    hidden_sibling(state, "lock.info")
}

/// `dir/.name.suffix`, for `dir/name` or `dir/.name`.
pub(super) fn hidden_sibling(path: &Path, suffix: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    let mut hidden =
        OsString::from(if name.as_encoded_bytes().starts_with(b".") { "" } else { "." });
    hidden.extend([name, ".".as_ref(), suffix.as_ref()]);
    path.with_file_name(hidden)
}
