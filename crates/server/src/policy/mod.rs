//! Policies: Rego that allows, holds or denies a plan.
//!
//! Invariant: a policy that gives no clear answer denies.

mod rego;
mod sensitive;

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use purlin_api::Policy;

use crate::db::{Db, sql};
use crate::error::{Error, Result};
use crate::store::audit;

/// For all policies together.
const TIME_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    /// The environment's own setting decides.
    Silent,
    /// No approval is needed.
    Allow,
    /// Approval is needed, for these reasons.
    Hold(Vec<String>),
    Deny(Vec<String>),
}

/// Asks every stored policy, with `context` as `input.purlin`. No reason holds a value that the plan
/// marks as sensitive.
pub(crate) async fn judge(
    db: &Db,
    plan_json: Bytes,
    context: serde_json::Value,
) -> Result<Verdict> {
    let policies = list(db).await?;
    if policies.is_empty() {
        return Ok(Verdict::Silent);
    }
    let work = tokio::task::spawn_blocking(move || {
        let mut verdict = rego::evaluate(&policies, &plan_json, context, TIME_LIMIT);
        if let Verdict::Hold(reasons) | Verdict::Deny(reasons) = &mut verdict {
            sensitive::hide(&plan_json, reasons);
        }
        verdict
    });
    // The interpreter keeps its own limit, but cannot look at the clock inside a built-in function.
    Ok(match tokio::time::timeout(TIME_LIMIT * 2, work).await {
        Ok(Ok(verdict)) => verdict,
        _ => Verdict::Deny(vec!["The policies ran out of time.".into()]),
    })
}

/// A rule can speak of each of thousands of resources, and its words go into every listing. It comes
/// after masking, which would miss a secret that is cut in two.
pub(crate) fn abridge(reasons: &mut Vec<String>) {
    const MOST_REASONS: usize = 20;
    const MOST_BYTES: usize = 500;
    if reasons.len() > MOST_REASONS {
        let more = reasons.drain(MOST_REASONS..).count();
        reasons.push(format!("And {more} more."));
    }
    for reason in reasons.iter_mut().filter(|reason| reason.len() > MOST_BYTES) {
        reason.replace_range(reason.floor_char_boundary(MOST_BYTES).., "…");
    }
}

/// In the order of their names.
pub(crate) async fn list(db: &Db) -> Result<Vec<Policy>> {
    let rows = sql("SELECT name, source FROM policies ORDER BY name").all(db).await?;
    rows.iter().map(|row| Ok(Policy { name: row.get(0)?, source: row.get(1)? })).collect()
}

/// Adds a policy, or replaces the one of its name.
pub(crate) async fn put(db: &Db, actor: &str, policy: &Policy) -> Result<()> {
    let Policy { name, source } = policy;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !(1..=64).contains(&name.len()) || name.starts_with('.') || !name.chars().all(is_plain) {
        return Err(Error::Invalid(format!(
            "{name:?} cannot name a policy. Use up to 64 letters, digits, dashes, underscores and \
             dots, with no dot first."
        )));
    }
    let candidate = policy.clone();
    let checked = tokio::task::spawn_blocking(move || rego::check(&candidate)).await;
    checked.map_err(|cause| Error::Internal(cause.to_string()))?.map_err(Error::Invalid)?;

    let mut tx = db.begin().await?;
    let put = sql("INSERT INTO policies (name, source) VALUES ($1, $2) \
                   ON CONFLICT (name) DO UPDATE SET source = $2 WHERE policies.source <> $2");
    if put.bind(name).bind(source).run(&mut tx).await? > 0 {
        let digest = ring::digest::digest(&ring::digest::SHA256, source.as_bytes());
        let detail = format!("sha256:{}", hex::encode(digest));
        audit::record(&mut tx, actor, "policy.put", name, &detail).await?;
    }
    tx.commit().await
}

pub(crate) async fn remove(db: &Db, actor: &str, name: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    if sql("DELETE FROM policies WHERE name = $1").bind(name).run(&mut tx).await? == 0 {
        return Err(Error::NotFound(format!("There is no policy named {name:?}.")));
    }
    audit::record(&mut tx, actor, "policy.delete", name, "").await?;
    tx.commit().await
}

/// Stores the files of `-policy`, each under its name without the extension.
pub(crate) async fn load(db: &Db, files: &[PathBuf]) -> Result<()> {
    for (place, file) in files.iter().enumerate() {
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if files[..place].iter().any(|other| other.file_stem() == file.file_stem()) {
            return Err(Error::Invalid(format!("Two files of -policy have the name {name:?}.")));
        }
        let source = crate::storage::read_text(file).map_err(|cause| {
            Error::Invalid(format!("The policy {} cannot be read: {cause}.", file.display()))
        })?;
        put(db, "-policy", &Policy { name, source }).await?;
    }
    Ok(())
}
