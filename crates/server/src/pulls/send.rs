//! Sends the outbox to the forges. A write may be tried again after a crash, and still shows once.

use purlin_atlantis::{self as atlantis, Summary};
use purlin_forge::{self as forge, Forge, PullState};

use super::held::Held;
use super::retries::backoff;
use super::store::outbox::{self, Parcel, Write};
use super::store::pulls;
use super::store::records::{Merge, Record};
use super::store::timers::Purpose;
use crate::App;
use crate::error::Result;

/// Room for the hidden line by which the bot finds a comment of its own again.
pub(super) const MARKER_BYTES: usize = 100;
pub(super) const LINK_BYTES: usize = 500;
const SUMMARY_MARKER: &str = "<!-- purlin:summary";
/// For a forge that asks for no pause between writes.
const SENDERS: usize = 4;
/// The last comes after about eight hours.
const ATTEMPTS: u64 = 100;
/// A forge may refuse a merge until it has taken in the statuses that came just before.
const MERGE_ATTEMPTS: u64 = 3;

pub(super) fn start(app: &App) {
    for api in app.pulls.forges.iter().map(|it| &it.api) {
        for _ in 0..if api.limits().write_gap.is_zero() { SENDERS } else { 1 } {
            let (app, api) = (app.clone(), api.clone());
            tokio::spawn(async move { app.pulls.repeat(|| send_next(&app, &*api)).await });
        }
    }
}

/// Returns whether one was due.
async fn send_next(app: &App, api: &dyn Forge) -> Result<bool> {
    let hub = &*app.pulls;
    let Some(parcel) = outbox::claim(&hub.db, api.kind(), api.limits(), hub.claim).await? else {
        return Ok(false);
    };
    let record = pulls::get(&hub.db, &parcel.pull_id).await?;
    // It must be over before another server may take it up.
    let sent = tokio::time::timeout(hub.claim.mul_f64(0.9), send(app, api, &record, &parcel)).await;
    let sent = sent.unwrap_or_else(|_| Err(forge::Error::Unavailable("no answer in time".into())));
    let (pull, attempt) = (&record.key, parcel.attempt);
    let is_merge = matches!(parcel.write, Write::Merge { .. });
    if let Err(cause) = &sent {
        let wait = hub.wait_after(api.kind(), cause, attempt).await?;
        let is_early = is_merge && matches!(cause, forge::Error::Refused(_));
        if (cause.is_passing() && attempt < ATTEMPTS) || (is_early && attempt < MERGE_ATTEMPTS) {
            tracing::warn!(%pull, attempt, %cause, "a write to the forge failed");
            return parcel.put_off(&hub.db, wait.unwrap_or(backoff(attempt))).await.map(|()| true);
        }
        tracing::error!(%pull, attempt, %cause, "a write to the forge was given up");
    }
    match (&parcel.write, &sent) {
        (Write::Status { is_combined: true, .. }, Ok(_)) => hub.refused_statuses.clear(&record.id),
        (Write::Status { is_combined: true, .. }, _) => _ = hub.refused_statuses.add(&record.id),
        _ => {}
    }
    let comment = sent.as_ref().ok().copied().flatten();
    let is_dismissal = matches!(parcel.write, Write::DismissApprovals);
    let is_known = comment.is_none_or(|id| record.posted.summary_comment == Some(id));
    if !is_merge && !is_dismissal && is_known {
        let mut tx = hub.db.begin().await?;
        parcel.end(&mut tx).await?;
        return tx.commit().await.map(|()| true);
    }
    let mut held = Held::take(hub, &record.id).await?;
    parcel.end(&mut held.tx).await?;
    match sent {
        Ok(Some(id)) => held.it.posted.summary_comment = Some(id),
        Ok(None) if is_dismissal => {
            held.it.round.owes_dismissal = false;
            held.it.clearance.reviews.clear();
        }
        Err(cause) if is_dismissal => {
            held.reply("Approvals were not discarded", &format!("None counts, because {cause}."));
        }
        // Its locks are to be released even if no webhook tells of the merge.
        Ok(None) => held.set_timer(Purpose::Look).await?,
        Err(cause) => {
            let again = "Merge it by hand, or apply again to have it tried once more.";
            held.reply("Automerge failed", &format!("Everything is applied, but {cause}. {again}"));
        }
    }
    held.commit().await.map(|()| true)
}

/// Gives the ID of the summary comment, if that is what it wrote.
async fn send(
    app: &App,
    api: &dyn Forge,
    record: &Record,
    parcel: &Parcel,
) -> forge::Result<Option<u64>> {
    let (key, is_repeat) = (&record.key, parcel.attempt > 1);
    match &parcel.write {
        Write::Summary(summary) => {
            // Servers with different names for their statuses can share a bot.
            let name = blake3::hash(app.pulls.settings.status_name.as_bytes()).to_string();
            let marker = format!("{SUMMARY_MARKER} {} -->", &name[..8]);
            let body = format!("{}\n\n{marker}", markdown(app, api, summary));
            return put_summary(api, record, &body, &marker, is_repeat).await.map(Some);
        }
        Write::Reply { id, markdown, url } => {
            let marker = format!("<!-- purlin:reply {id} -->");
            if !is_repeat || find(api, record, &marker).await?.is_none() {
                let link = url.iter().map(|path| format!("\n[Full log]({}{path})", app.url));
                let link = String::from_iter(link);
                api.create_comment(key, &format!("{markdown}{link}\n\n{marker}")).await?;
            }
        }
        Write::Status { commit, status, .. } => {
            let mut status = status.clone();
            absolute(app, &mut status.url);
            api.set_status(key, commit, &status).await?;
        }
        Write::DismissApprovals => {
            api.dismiss_approvals(key, "The pull request was planned again.").await?;
        }
        Write::Merge { round, merge, deletes_branch } => {
            if *round == record.round.number && record.round.is_done() {
                automerge(api, record, *merge, *deletes_branch).await?;
            }
        }
    }
    Ok(None)
}

fn markdown(app: &App, api: &dyn Forge, summary: &Summary) -> String {
    let mut summary = summary.clone();
    absolute(app, &mut summary.url);
    summary.projects.iter_mut().for_each(|it| absolute(app, &mut it.url));
    summary.markdown(api.limits().comment_bytes - MARKER_BYTES)
}

/// A status that was read from the forge has a whole URL already.
fn absolute(app: &App, link: &mut Option<String>) {
    link.iter_mut().filter(|it| it.starts_with('/')).for_each(|path| path.insert_str(0, &app.url));
}

async fn put_summary(
    api: &dyn Forge,
    record: &Record,
    body: &str,
    marker: &str,
    is_repeat: bool,
) -> forge::Result<u64> {
    let known = match is_repeat {
        true => find(api, record, marker).await?,
        false => record.posted.summary_comment,
    };
    if let Some(id) = known {
        match api.edit_comment(&record.key, id, body).await {
            Err(forge::Error::NotFound(_)) => {}
            edited => return edited.map(|()| id),
        }
    }
    api.create_comment(&record.key, body).await
}

/// A marker counts only at the end of one of the bot's comments, where no plan's text can be.
async fn find(api: &dyn Forge, record: &Record, marker: &str) -> forge::Result<Option<u64>> {
    let bot = api.own_name().await?;
    let mut comments = api.comments(&record.key).await?.into_iter();
    let found = comments
        .rfind(|it| it.author.eq_ignore_ascii_case(&bot) && it.body.trim_end().ends_with(marker));
    Ok(found.map(|it| it.id))
}

async fn automerge(
    api: &dyn Forge,
    record: &Record,
    merge: Merge,
    deletes_branch: bool,
) -> forge::Result<()> {
    let Some(planned) = &record.pull else { return Ok(()) };
    // The forge checks the head as it merges, but not the base.
    let live = api.pull(&record.key).await?;
    if live.state == PullState::Closed || live.base_branch != planned.base_branch {
        return Ok(());
    }
    let method = merge.method.map(|it| match it {
        atlantis::MergeMethod::Merge => forge::MergeMethod::Merge,
        atlantis::MergeMethod::Rebase => forge::MergeMethod::Rebase,
        atlantis::MergeMethod::Squash => forge::MergeMethod::Squash,
    });
    api.merge(&record.key, &planned.head_commit, method).await?;
    match deletes_branch {
        true => api.delete_branch(planned).await.map_err(|cause| match cause.is_passing() {
            true => cause,
            false => forge::Error::Refused(format!("its branch remains after the merge: {cause}")),
        }),
        false => Ok(()),
    }
}
