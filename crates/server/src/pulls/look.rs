//! Reads a pull request afresh, and answers its comments.

use std::time::Duration;

use jiff::Timestamp;
use purlin_forge::{self as forge, Pull};

use super::forges::Connection;
use super::rights::{Ruling, rule};
use super::store::records::{Letter, Record};
use super::store::{pace, pulls};
use super::{Hub, commands, renames, rounds, survey};
use crate::App;
use crate::error::Result;

/// After these, strangers get no answer, so that they cannot use up the forge's limits.
const MOST_REFUSALS: u32 = 10;

/// Gives the time after which to try again, if it must.
pub(super) async fn look(app: &App, id: &str) -> Result<Option<Duration>> {
    let hub = &*app.pulls;
    let mut tx = hub.db.begin().await?;
    let (record, read_at) = (pulls::get(&mut tx, id).await?, tx.now);
    let kind = record.forge;
    let (pause, since) = (pace::paused(&mut tx, kind).await?, pace::since(&mut tx, kind).await?);
    tx.commit().await?;
    if pause.is_some() {
        return Ok(pause);
    }
    let (pull, rulings) = match read(hub, hub.forge(kind)?, &record, since, read_at).await {
        Ok(read) => read,
        Err(cause) => {
            tracing::warn!(pull = %record.key, %cause, "a pull request cannot be read");
            return hub.wait_after(kind, &cause, hub.failures.add(id)).await;
        }
    };
    if record.is_renamed(&pull) && renames::forward(app, &record, &pull.id).await? {
        return Ok(None);
    }
    let Some(mut held) = renames::take(hub, &record, &pull).await? else {
        return Ok(Some(renames::WAIT));
    };
    rounds::observe(&mut held, &pull, read_at).await?;
    if record.inbox.wants_listing {
        (held.it.inbox.wants_listing, held.it.inbox.listed_at) = (false, Some(read_at));
    }
    for (Letter { comment, asked_at }, ruling) in rulings {
        let inbox = &mut held.it.inbox;
        inbox.letters.retain(|it| it.comment.id != comment.id);
        if matches!(ruling, Ruling::Ignore) || !inbox.answered.insert(comment.id) {
            continue;
        }
        match ruling {
            Ruling::Answer(markdown) => held.reply_with(markdown),
            Ruling::Refuse(why) => held.reply("Not run", &why),
            Ruling::TurnAway(why) if inbox.refusals < MOST_REFUSALS => {
                inbox.refusals += 1;
                held.reply("Not run", &why);
            }
            Ruling::TurnAway(_) | Ruling::Ignore => {}
            Ruling::Obey(command) => {
                commands::obey(&mut held, command, &comment.author, asked_at).await?;
            }
        }
    }
    held.commit().await?;
    let again = survey::survey(hub, id).await?;
    if again.is_none() {
        hub.failures.clear(id);
    }
    Ok(again)
}

/// Comments from before `since` were another server's to answer.
async fn read(
    hub: &Hub,
    forge: &Connection,
    record: &Record,
    since: Timestamp,
    now: Timestamp,
) -> forge::Result<(Pull, Vec<(Letter, Ruling)>)> {
    let (api, inbox) = (&forge.api, &record.inbox);
    let mut letters = inbox.letters.clone();
    if inbox.wants_listing {
        let mut listed = api.comments(&record.key).await?;
        listed.retain(|it| it.created_at.as_second() >= since.as_second());
        letters.extend(listed.into_iter().map(|it| Letter::new(it, now)));
    }
    // The sort is stable, so a webhook's words win over those that may have been edited since.
    letters.sort_by_key(|it| it.comment.id);
    letters.dedup_by_key(|it| it.comment.id);
    let bot = match letters.is_empty() {
        true => String::new(),
        false => api.own_name().await?,
    };
    let mut rulings = Vec::new();
    for letter in letters {
        let ruling = match inbox.answered.contains(&letter.comment.id) {
            true => Ruling::Ignore,
            false => rule(hub, forge, &record.key.repo, &letter, &bot).await?,
        };
        rulings.push((letter, ruling));
    }
    // Last, so that it is no older than any of the comments.
    Ok((api.pull(&record.key).await?, rulings))
}
