//! The names of commit statuses. Branch protection requires them by name, so they are Atlantis's.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Verb;

const MAX_CHARACTERS: usize = 255;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum HookTime {
    Pre,
    Post,
}

pub fn combined_status(prefix: &str, verb: Verb) -> String {
    fitted(format!("{prefix}/{}", verb.name()))
}

pub fn project_status(prefix: &str, verb: Verb, status_id: &str) -> String {
    fitted(format!("{prefix}/{}: {status_id}", verb.name()))
}

/// The reverse of [`project_status`]. `None` for any other name, and for one that may be cut short.
pub fn status_id_in<'a>(prefix: &str, name: &'a str) -> Option<&'a str> {
    let id = |verb| name.strip_prefix(&project_status(prefix, verb, ""));
    id(Verb::Plan).or_else(|| id(Verb::Apply)).filter(|_| name.chars().count() < MAX_CHARACTERS)
}

pub fn hook_status(prefix: &str, when: HookTime, description: &str) -> String {
    let when = if when == HookTime::Pre { "pre" } else { "post" };
    fitted(format!("{prefix}/{when}_workflow_hook: {description}"))
}

/// What a combined status says.
pub fn progress_description(verb: Verb, done: usize, total: usize) -> String {
    let done_what = if verb == Verb::Apply { "applied" } else { "planned" };
    format!("{done}/{total} projects {done_what} successfully.")
}

/// A name that is too long ends in a hash of the whole, so that it stays apart from others.
fn fitted(name: String) -> String {
    if name.chars().count() <= MAX_CHARACTERS {
        return name;
    }
    let suffix = format!("-{}", hex::encode(&Sha256::digest(&name)[..6]));
    name.chars().take(MAX_CHARACTERS - suffix.len()).chain(suffix.chars()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_that_branch_protection_knows() {
        assert_eq!(combined_status("atlantis", Verb::Apply), "atlantis/apply");
        assert_eq!(project_status("ci", Verb::Plan, "net/default"), "ci/plan: net/default");
        assert_eq!(hook_status("ci", HookTime::Post, "Cost"), "ci/post_workflow_hook: Cost");
        let long = |end: &str| project_status("ci", Verb::Plan, &("é".repeat(245) + end));
        assert!(long("a").ends_with("éa"));
        assert!(long("aa").chars().count() == 255 && long("aa") != long("ab"));
        assert_eq!(status_id_in("ci", "ci/apply: net/default"), Some("net/default"));
        assert_eq!((status_id_in("ci", "ci/plan"), status_id_in("ci", &long("aa"))), (None, None));
    }
}
