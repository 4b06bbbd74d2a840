//! What the stores of the three clouds share.

use purlin_cloud::{Error, Host};
use purlin_syntax::Diagnostic;
use serde_json::{Map, Value as Json};

use crate::remote::{Lock, Replaces, StoreError};
use crate::settings::{Setting, Settings, invalid};
use crate::{LockInfo, Surroundings};

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        if error.is_transient() {
            Self::Unavailable(error.to_string())
        } else {
            Self::Refused(error.to_string())
        }
    }
}

pub(super) fn host(around: &Surroundings) -> Host {
    Host::new(around.env.clone(), &around.root)
}

/// The settings that have a value other than an empty string.
pub(super) fn to_json(settings: &Settings, declared: &[Setting]) -> Map<String, Json> {
    let pairs = declared.iter().filter_map(|setting| {
        let text = purlin_value::json::encode_plain(settings.value(setting.name)?).ok()?;
        Some((setting.name.to_owned(), serde_json::from_str::<Json>(&text).ok()?))
    });
    pairs.filter(|(_, value)| value != "").collect()
}

pub(super) fn unusable(error: Error) -> Diagnostic {
    invalid(format!("{error}."))
}

pub(super) fn conflicting(one: &str, other: &str) -> Diagnostic {
    invalid(format!("Only one of \"{one}\" and \"{other}\" can be set."))
}

/// Joins the parts of an object's name as OpenTofu does, resolving dots and dropping empty segments.
pub(super) fn join(parts: &[&str]) -> String {
    let mut segments = Vec::new();
    for segment in parts.iter().flat_map(|part| part.split('/')) {
        match segment {
            "" | "." => {}
            ".." if segments.last().is_some_and(|last| *last != "..") => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

/// The folder of a workspace's history. It is outside the names that OpenTofu lists to find
/// workspaces, as it does in most commands, so a long history does not slow those.
pub(super) fn history_folder(start: &str, workspace: &str) -> String {
    format!("{start}purlin-history/{workspace}/")
}

/// The header that makes a write conditional, in a store whose versions are ETags.
pub(super) fn condition(replaces: &Replaces) -> Option<(&'static str, String)> {
    match replaces {
        Replaces::Nothing => Some(("if-none-match", "*".to_owned())),
        Replaces::Version(etag) => Some(("if-match", etag.clone())),
        Replaces::Unversioned => None,
    }
}

/// Byte for byte as OpenTofu would write it: that deletes a DynamoDB lock only if the two agree.
pub(super) fn encode_lock(info: &LockInfo) -> String {
    let text = serde_json::to_string(info).expect("strings always encode");
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(text, escape)
}

pub(super) fn decode_lock(text: &[u8]) -> Option<LockInfo> {
    serde_json::from_slice(text).ok()
}

pub(super) fn held_by(holder: Option<LockInfo>) -> Lock {
    Lock::Held(holder.map(Box::new))
}

/// A conditional write lost a race, perhaps to an earlier attempt of its own. The next attempt's
/// read tells which.
pub(super) fn overtaken() -> StoreError {
    StoreError::Unavailable("the state changed while it was being written".to_owned())
}

/// The lock was taken when it was asked for, and free a moment later.
pub(super) fn lock_vanished() -> StoreError {
    StoreError::Unavailable("the lock keeps changing hands".to_owned())
}

pub(super) fn lock_moved() -> StoreError {
    StoreError::Conflict("another program has taken the lock".to_owned())
}

/// The failure to end a lock, given the ID that it has if there is one.
pub(super) fn not_unlocked(actual: Option<&str>) -> StoreError {
    StoreError::Conflict(match actual {
        Some(id) => format!("the lock has another ID, {id:?}"),
        None => "the state is not locked".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_cleaned() {
        assert_eq!(join(&["", "dev", "./a//b/../c"]), "dev/a/c");
        assert_eq!(join(&["a", "../../b"]), "../b");
    }
}
