//! A record is named after its repository, so when that is renamed, another takes its place.

use std::time::Duration;

use purlin_forge::{Pull, PullId, PullState};

use super::held::Held;
use super::store::records::Record;
use super::store::timers::Purpose;
use super::store::{locks, outbox, pulls};
use super::{Hub, events, poll};
use crate::App;
use crate::error::Result;

/// Between looks, while the earlier record has jobs to end.
pub(super) const WAIT: Duration = Duration::from_secs(1);

/// Has the pull request looked at under its new name, unless the server does not admit that.
pub(super) async fn forward(app: &App, old: &Record, new: &PullId) -> Result<bool> {
    let (hub, kind) = (&*app.pulls, old.forge);
    if events::admit(app, kind, &new.repo).is_err() {
        return Ok(false);
    }
    let is_last = pulls::open_in(&hub.db, kind, &old.key.repo).await?.is_empty();
    let mut held = Held::take_or_add(hub, kind, new).await?;
    held.it.inbox.wants_listing = true;
    held.set_timer(Purpose::Look).await?;
    poll::watch(hub, &mut held.tx, kind, &new.repo).await?;
    if is_last {
        poll::unwatch(&mut held.tx, kind, &old.key.repo).await?;
    }
    held.commit().await.map(|()| true)
}

/// Holds a record, with all that the pull request had under an earlier name. Gives `None` while
/// that has jobs to end.
pub(super) async fn take<'a>(
    hub: &'a Hub,
    record: &Record,
    pull: &Pull,
) -> Result<Option<Held<'a>>> {
    let Some(former) = former(hub, record, pull).await? else {
        return Held::take(hub, &record.id).await.map(Some);
    };
    let mut old = Held::take(hub, &former.id).await?;
    if old.first().is_some() || !old.it.is_live() {
        return Ok(None);
    }
    let mut retired = Record::new(former.forge, &former.key);
    retired.pull = former.pull.map(|it| Pull { state: PullState::Closed, ..it });
    retired.jobs = old.it.jobs;
    let estate = std::mem::replace(&mut old.it, retired);
    locks::hand_over(&mut old.tx, &estate.id, record).await?;
    outbox::forget_all(&mut old.tx, &estate.id).await?;
    let mut new = Held::within(hub, old.save().await?, &record.id).await?;
    inherit(&mut new.it, estate);
    Ok(Some(new))
}

async fn former(hub: &Hub, record: &Record, pull: &Pull) -> Result<Option<Record>> {
    if record.is_live() || record.is_renamed(pull) || pull.repo_id.is_none() {
        return Ok(None);
    }
    let mut all = pulls::namesakes(&hub.db, record.forge, &record.key).await?.into_iter();
    Ok(all.find(|it| it.pull.as_ref().is_some_and(|it| it.repo_id == pull.repo_id)))
}

fn inherit(heir: &mut Record, estate: Record) {
    let own = std::mem::replace(heir, estate);
    heir.former_ids.push(std::mem::replace(&mut heir.id, own.id));
    (heir.key, heir.jobs, heir.read_at) = (own.key, own.jobs, own.read_at);
    heir.inbox.letters = own.inbox.letters;
    heir.inbox.wants_listing = true;
    // The writes that were waiting have been dropped, so all is shown again.
    (heir.posted.statuses, heir.posted.is_recalled) = Default::default();
    heir.posted.summary_hash.iter_mut().for_each(String::clear);
}
