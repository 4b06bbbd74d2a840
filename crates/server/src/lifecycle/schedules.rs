//! TTLs and cron schedules.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use purlin_api::{Deployment, EnvironmentStatus, Kind, Settings, Status, Trigger};

use super::held::Held;
use crate::db::Db;
use crate::error::{Error, Result};
use crate::repository::Allowlist;
use crate::store::records::Environment;

/// How long after a TTL's destroy was queued another is, if the environment is still there.
const EXPIRY_RETRY: SignedDuration = SignedDuration::from_hours(1);
const LONGEST_TTL_SECONDS: i64 = 10 * 366 * 86_400;

/// Which process keeps the time.
pub(crate) enum Keeper {
    Server(Option<Allowlist>),
    /// It does not know the allowlist, so it leaves deploys to servers.
    Worker,
}

/// Queues what is due. After downtime or a lock, each schedule acts once.
pub(crate) async fn fire(db: &Db, environment_id: &str, keeper: &Keeper) -> Result<()> {
    let mut held = Held::take(db, environment_id).await?;
    let now = held.tx.now;
    if held.env.due_at().is_none_or(|at| at > now) {
        return Ok(());
    }
    let Environment { due, settings, .. } = &mut held.env;
    let mut acts = Vec::new();
    for (kind, at, cron) in [
        (Kind::Deploy, &mut due.deploy, &settings.deploy_cron),
        (Kind::Destroy, &mut due.destroy, &settings.destroy_cron),
        (Kind::Drift, &mut due.drift, &settings.drift_cron),
    ] {
        if at.is_some_and(|at| at <= now) {
            let cron = cron.as_deref().unwrap_or_default();
            acts.push((occurrence(cron, now, false).unwrap_or(now), kind, Trigger::Schedule));
            *at = occurrence(cron, now, true).ok();
        }
    }
    // If both a deploy and a destroy were missed, things are to be as the later one leaves them.
    acts.sort_by_key(|&(at, kind, _)| (kind == Kind::Drift, std::cmp::Reverse(at)));
    acts.truncate(1);
    if due.expiry.is_some_and(|at| at <= now) {
        due.expiry = now.checked_add(EXPIRY_RETRY).ok();
        acts = vec![(now, Kind::Destroy, Trigger::Ttl)];
    }
    if let Some((_, kind, trigger)) = acts.pop().filter(|act| is_needed(&held, act.1)) {
        let allowed = match (kind, keeper) {
            (Kind::Deploy, Keeper::Worker) => return Ok(()),
            (Kind::Deploy, Keeper::Server(Some(list))) => list.check(&held.env.settings.repo),
            _ => Ok(()),
        };
        if kind == Kind::Destroy {
            clear_the_way(&mut held);
        }
        let at = held.enqueue(kind, trigger, trigger.as_str());
        let id = held.deployments[at].id().to_owned();
        held.audit(trigger.as_str(), &format!("deployment.{kind}"), &id).await?;
        if let Err(refusal) = allowed {
            held.enter(at, Status::Skipped, refusal.to_string());
        }
    }
    held.commit().await
}

pub(super) fn is_timed(it: &purlin_api::Deployment) -> bool {
    it.kind == Kind::Destroy && matches!(it.trigger, Trigger::Ttl | Trigger::Schedule)
}

fn is_needed(held: &Held, kind: Kind) -> bool {
    let last = held.deployments.last();
    // A state that was pushed is the environment's without a deploy.
    let is_empty = match held.env.at_rest {
        EnvironmentStatus::NeverDeployed => !held.env.state.is_owned,
        other => other == EnvironmentStatus::Inactive,
    };
    match (kind, last) {
        (Kind::Deploy, _) => last.is_none_or(|last| last.kind() != kind),
        (Kind::Destroy, Some(last)) => last.kind() != kind || last.shown.trigger == Trigger::User,
        (Kind::Destroy, None) => !is_empty,
        (Kind::Drift, _) => last.is_none() && !is_empty && held.env.deployed.is_some(),
    }
}

/// Whether the TTL or the schedule that queued this destroy has since been extended or removed.
pub(super) fn is_called_off(env: &Environment, destroy: &Deployment) -> bool {
    match destroy.trigger {
        Trigger::Ttl => env.expires_at.is_none_or(|at| at > destroy.created_at),
        Trigger::Schedule => env.settings.destroy_cron.is_none(),
        _ => false,
    }
}

/// A plan that nobody approves must not keep an environment alive.
fn clear_the_way(held: &mut Held) {
    for at in held.open() {
        if held.deployments[at].is_idle() {
            held.enter(at, Status::Cancelled, "It was time to destroy the environment.".to_owned());
        }
    }
}

/// Works out when the schedules that have changed next act.
pub(super) fn reset(env: &mut Environment, before: &Settings, now: Timestamp) -> Result<()> {
    let Environment { due, settings, .. } = env;
    for (at, cron, old) in [
        (&mut due.deploy, &settings.deploy_cron, &before.deploy_cron),
        (&mut due.destroy, &settings.destroy_cron, &before.destroy_cron),
        (&mut due.drift, &settings.drift_cron, &before.drift_cron),
    ] {
        if cron != old {
            *at = cron.as_deref().map(|cron| occurrence(cron, now, true)).transpose()?;
        }
    }
    if env.settings.ttl != before.ttl {
        env.settings.ttl.as_deref().map(duration).transpose()?;
        stop_ttl(env);
        if env.state.is_owned {
            start_ttl(env, now);
        }
    }
    Ok(())
}

/// Leaves one that is running as it is.
pub(super) fn start_ttl(env: &mut Environment, now: Timestamp) {
    if env.expires_at.is_none() {
        let ttl = env.settings.ttl.as_deref().and_then(|ttl| duration(ttl).ok());
        env.expires_at = ttl.and_then(|ttl| now.checked_add(ttl).ok());
        env.due.expiry = env.expires_at;
    }
}

pub(super) fn stop_ttl(env: &mut Environment) {
    (env.expires_at, env.due.expiry) = (None, None);
}

fn occurrence(cron: &str, now: Timestamp, is_next: bool) -> Result<Timestamp> {
    let invalid = |cause: String| Error::Invalid(format!("{cron:?} is no cron schedule: {cause}."));
    let parsed = cron.parse::<croner::Cron>().map_err(|cause| invalid(cause.to_string()))?;
    let whole = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let now = Offset::UTC.to_datetime(whole);
    let found = match is_next {
        true => parsed.find_next_occurrence(&now, false),
        false => parsed.find_previous_occurrence(&now, true),
    };
    let found = found.ok().and_then(|found| Offset::UTC.to_timestamp(found).ok());
    found.ok_or_else(|| invalid("its time never comes".into()))
}

/// Such as `90s`, `1h30m` or `3d`; env0 writes `3-d`.
fn duration(text: &str) -> Result<SignedDuration> {
    let part = |part: &str| {
        let (count, unit) = part.split_at(part.find(char::is_alphabetic)?);
        let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
        let seconds = units.iter().find(|known| known.0 == unit)?.1;
        Some(i64::from(count.strip_suffix('-').unwrap_or(count).parse::<u32>().ok()?) * seconds)
    };
    let mut parts = text.split_inclusive(char::is_alphabetic);
    match parts.try_fold(0_i64, |sum, text| sum.checked_add(part(text)?)) {
        Some(seconds @ 1..=LONGEST_TTL_SECONDS) => Ok(SignedDuration::from_secs(seconds)),
        _ => Err(Error::Invalid(format!(
            "The TTL {text:?} must be a time of up to ten years, such as 90m, 12h or 3d."
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_ttls() {
        for (text, seconds) in [("5s", 5), ("1h30m", 5400), ("3-d", 259_200), ("1w", 604_800)] {
            assert_eq!(duration(text).unwrap().as_secs(), seconds);
        }
        for text in ["", "0s", "5", "-5s", "5ms", "1-M", "é", "99999w"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn schedules_are_in_utc_and_never_act_twice() {
        let at = |text: &str| text.parse::<Timestamp>().unwrap();
        let friday = at("2027-01-01T18:00:00.5Z");
        assert_eq!(occurrence("0 18 * * 1-5", friday, true).unwrap(), at("2027-01-04T18:00:00Z"));
        assert_eq!(occurrence("0 18 * * 1-5", friday, false).unwrap(), at("2027-01-01T18:00:00Z"));
        assert!(occurrence("0 0 31 2 *", friday, true).is_err());
        assert!(occurrence("daily", friday, true).is_err());
    }
}
