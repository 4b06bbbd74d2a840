//! Judgements that are the same on every forge.

use crate::{Error, Forge, Mergeable, Pull, PullId, PullState, Result, Status};

pub(crate) const CONFLICTS: &str = "it has conflicts";
pub(crate) const DRAFT: &str = "it is a draft";
pub(crate) const UNAPPROVED: &str = "it lacks a required approval";
pub(crate) const REJECTED: &str = "a reviewer asks for changes";
pub(crate) const BEHIND: &str = "it is behind its base branch";

pub(crate) fn blocked(reason: &str) -> Result<Mergeable> {
    Ok(Mergeable::No(reason.into()))
}

pub(crate) fn blocked_by_check(name: &str) -> Result<Mergeable> {
    blocked(&format!("the required check {name} has not passed"))
}

/// Whether `name` is `apply_status` or that of one of its projects.
pub(crate) fn is_excused(name: &str, apply_status: &str) -> bool {
    name.strip_prefix(apply_status).is_some_and(|rest| rest.is_empty() || rest.starts_with(": "))
}

/// Of at most `limit` characters, and without those that GitHub refuses, such as most emoji.
pub(crate) fn description(status: &Status, limit: usize) -> String {
    let characters = status.description.chars().filter(|c| c.len_utf8() < 4);
    if characters.clone().count() <= limit {
        return characters.collect();
    }
    characters.take(limit - 1).chain(['…']).collect()
}

/// What a refused merge comes to. A forge gives one status for several causes, among them that an
/// earlier try worked.
pub(crate) async fn after_refused_merge(
    forge: &dyn Forge,
    id: &PullId,
    commit: &str,
    refusal: Error,
) -> Result<()> {
    if matches!(refusal, Error::RateLimited { .. }) {
        return Err(refusal);
    }
    match forge.pull(id).await? {
        pull if pull.head_commit != commit => Err(Error::HeadMoved),
        pull if pull.state == PullState::Merged => Ok(()),
        _ => Err(refusal),
    }
}

/// Whether the head's branch is ours to delete, and holds nothing that would be lost.
pub(crate) async fn is_branch_spent(forge: &dyn Forge, pull: &Pull) -> Result<bool> {
    if pull.is_fork {
        return Ok(false);
    }
    let tip = forge.branch_tip(&pull.id.repo, &pull.head_branch).await?;
    Ok(tip.as_ref() == Some(&pull.head_commit))
}

/// For a refusal that is known to pass.
pub(crate) fn passing(error: Error) -> Error {
    match error {
        Error::Refused(text) => Error::Unavailable(text),
        other => other,
    }
}
