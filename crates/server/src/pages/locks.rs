//! The states that pull requests hold, and the lock on all applies.

use axum::Form;
use axum::extract::{Path, State};
use axum::response::{Redirect, Response};
use maud::{Markup, html};
use purlin_api::{Lock, LockRequest, StateLock};
use serde::Deserialize;

use super::frame::Visit;
use super::parts::{self, pair};
use crate::access::Caller;
use crate::error::Result;
use crate::http::Query;
use crate::{App, pulls};

#[derive(Deserialize)]
pub(super) struct Named {
    #[serde(default)]
    id: String,
}

pub(super) async fn list(State(app): State<App>, visit: Visit) -> Result<Response> {
    let (all, frozen) = (pulls::list_locks(&app.db).await?, pulls::apply_lock(&app.db).await?);
    let body = html! {
        .title {
            h1 { "Locks" }
            .row { @if visit.caller.needs_lock_rights().is_ok() { (switch(&visit, frozen.is_some())) } }
        }
        @if let Some(Lock { by, reason, at }) = &frozen {
            .notice.warn { p {
                (by) " locked all applies on " (parts::time(*at))
                @if let Some(reason) = reason { ": " (reason) } @else { "." }
            } }
        }
        section.card {
            @if all.is_empty() {
                p.faint { "No pull request holds a state." }
            } @else {
                table {
                    thead { tr {
                        th { "Project" } th { "Held by" } th.wide { "Since" } th.wide { "In line" }
                    } }
                    tbody { @for it in &all { tr {
                        td { a href={ "/lock?id=" (it.id) } { (it.project) } }
                        td { (super::pulls::link(&it.pull_id, &it.pull)) }
                        td.wide { (parts::time(it.since)) }
                        td.wide { (it.waiting.join(", ")) }
                    } } }
                }
            }
        }
    };
    Ok(visit.page("Locks", body))
}

pub(super) async fn show(
    State(app): State<App>,
    visit: Visit,
    Query(Named { id }): Query<Named>,
) -> Result<Response> {
    let StateLock { id, state, project, pull, pull_id, is_written, waiting, since } =
        pulls::find_lock(&app.db, &id).await?;
    let (title, button) =
        (format!("The lock of {project}"), html! { button.bad { "Discard the plan and unlock" } });
    let body = html! {
        .title {
            h1 { (title) }
            .row {
                @if visit.caller.needs_lock_rights().is_ok() {
                    (visit.form(&format!("/locks/{id}/release"), button))
                }
            }
        }
        @if is_written {
            .notice.warn { p {
                "The pull request has changed this state. Until it is merged, \
                 others will plan to undo that."
            } }
        }
        dl.card.facts {
            (pair("State", Some(html! { code { (state) } })))
            (pair("Held by", Some(super::pulls::link(&pull_id, &pull))))
            (pair("Since", Some(parts::time(since))))
            (pair("In line", Some(waiting.join(", "))))
        }
    };
    Ok(visit.page(&title, body))
}

pub(super) async fn release(
    State(app): State<App>,
    by: Caller,
    Path(id): Path<String>,
) -> Result<Redirect> {
    pulls::release(&app.pulls, &by, &id).await.map(|_| Redirect::to("/locks"))
}

#[derive(Deserialize)]
pub(super) struct Reason {
    reason: Option<String>,
}

pub(super) async fn lock_applies(
    State(app): State<App>,
    by: Caller,
    Form(Reason { reason }): Form<Reason>,
) -> Result<Redirect> {
    let request = Some(LockRequest { reason });
    pulls::set_apply_lock(&app.pulls, &by, request).await.map(|_| Redirect::to("/locks"))
}

pub(super) async fn unlock_applies(State(app): State<App>, by: Caller) -> Result<Redirect> {
    pulls::set_apply_lock(&app.pulls, &by, None).await.map(|_| Redirect::to("/locks"))
}

fn switch(visit: &Visit, is_locked: bool) -> Markup {
    if is_locked {
        return visit.form("/applies/unlock", html! { button { "Unlock applies" } });
    }
    let fields = html! {
        .row {
            input name="reason" placeholder="Reason" aria-label="Reason";
            button { "Lock all applies" }
        }
    };
    visit.form("/applies/lock", fields)
}
