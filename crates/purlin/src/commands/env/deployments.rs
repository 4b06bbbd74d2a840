//! Starting a deployment and waiting for it, and `approve`, `cancel` and `logs`.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use purlin_api::{Changes, Deployment, Kind, Status};
use purlin_client::{Client, Progress, failure, title};
use purlin_render::{one_line, printable};
use purlin_syntax::Diagnostic;
use tokio::time::timeout;

use super::print;
use crate::app::App;
use crate::args::{ChoiceArgs, Format, WaitArgs};
use crate::commands::Exit;
use crate::commands::exit_code::{FAILED, HAS_CHANGES, NOT_APPROVED, TIMED_OUT};
use crate::terminal;

/// The request itself gets this long, however short the timeout.
const TIME_TO_ASK: Duration = Duration::from_secs(10);

pub(super) async fn run(
    app: &App,
    client: &Client,
    kind: Kind,
    args: &WaitArgs,
    detailed_exitcode: bool,
) -> Exit {
    let flags = [("-no-wait", args.no_wait), ("-detailed-exitcode", detailed_exitcode)];
    crate::commands::at_most_one(&flags)?;
    let (name, format) = (&args.subject.name, args.subject.format);
    if args.no_wait {
        let deployment = client.start(name, kind).await?;
        print::outcome(format, &deployment, &deployment.id);
        return Ok(0);
    }
    crate::signals::watch_quietly(app.cancel.clone()).map_err(|it| crate::cannot_start(&it))?;
    let (client, began) = (client.patient(), Instant::now());
    let rejoin = format!("\"{} env {kind} {name}\" rejoins it", app.program);

    let start = timeout(args.timeout.max(TIME_TO_ASK), client.start(name, kind));
    let mut deployment = match app.cancel.run_until_cancelled(start).await {
        Some(Ok(started)) => started?,
        stopped => {
            let (error, code) = stop(stopped.is_some(), None);
            let error = error.detail(format!("The server has not said whether the {kind} began."));
            app.report(&[error.hint(format!("If it has, {rejoin}."))]);
            return Ok(code);
        }
    };
    let screen = Screen::of_wait(format);
    screen.say(&format!("Waiting for {} ({}).", title(&deployment), deployment.id));
    let wait = async {
        explain_queue(&client, &deployment, &screen).await;
        client.follow(&mut deployment, &|progress| screen.show(app, progress)).await
    };
    let wait = timeout(args.timeout.saturating_sub(began.elapsed()), wait);
    let waited = app.cancel.run_until_cancelled(wait).await;
    screen.end_line();
    if format.json {
        print::json(&deployment);
    }
    match (deployment.status, waited) {
        (Status::Success, _) if kind == Kind::Drift => {
            let drifted = deployment.changes.map_or(0, |changes| changes.drifted);
            screen.say(&match drifted {
                0 => format!("{name} has no drift."),
                1 => format!("{name} has drifted: 1 object has changed."),
                _ => format!("{name} has drifted: {drifted} objects have changed."),
            });
            Ok(if detailed_exitcode && drifted > 0 { HAS_CHANGES } else { 0 })
        }
        (Status::Success, _) => {
            deployment.message.iter().for_each(|remark| screen.say(remark));
            Ok(0)
        }
        (status, _) if !status.is_open() => Err(failure(&deployment).into()),
        (_, Some(Ok(Err(error)))) => Err(error.into()),
        (status, stopped) => {
            let (error, code) = stop(stopped.is_some(), Some(status));
            let cancel = format!("\"{} env cancel {name}\" stops it", app.program);
            let error =
                error.detail(format!("The {} is {status}, and goes on.", title(&deployment)));
            app.report(&[error.hint(format!("{rejoin}, and {cancel}."))]);
            Ok(code)
        }
    }
}

/// Why the wait has ended early, and the exit code.
fn stop(is_timeout: bool, status: Option<Status>) -> (Diagnostic, u8) {
    let (summary, code) = match status {
        _ if !is_timeout => ("Interrupted", FAILED),
        Some(Status::WaitingForUser) => ("Timed out waiting for approval", NOT_APPROVED),
        _ => ("Timed out", TIMED_OUT),
    };
    (Diagnostic::error(summary), code)
}

/// Only a courtesy: an error here comes up again in the wait.
async fn explain_queue(client: &Client, deployment: &Deployment, screen: &Screen) {
    if deployment.status == Status::Queued
        && let Ok(open) = client.open_deployments(&deployment.environment_id).await
        && let Some(first) = open.first().filter(|first| first.number < deployment.number)
    {
        screen.say(&format!("It is behind {}, which is {}.", title(first), first.status));
    }
}

pub(super) async fn approve(client: &Client, args: &ChoiceArgs) -> Exit {
    let waiting = match chosen(client, args).await? {
        Some(chosen) => chosen,
        None => {
            let open = client.open_deployments(&args.subject.name).await?;
            let waiting = open.iter().find(|it| it.status == Status::WaitingForUser).cloned();
            waiting.ok_or_else(|| {
                let describe = |it| format!("The {} is {}.", title(it), it.status);
                Diagnostic::error(format!("No plan of {} waits for approval", args.subject.name))
                    .detail(open.first().map(describe).unwrap_or_default())
            })?
        }
    };
    let approved = client.approve(&waiting.id).await?;
    let mut sentence = format!("Approved the plan of {} ({})", title(&approved), approved.id);
    sentence.extend(approved.commit.iter().map(|it| format!(", from commit {}", short(it))));
    sentence.extend(approved.changes.iter().map(|it| format!(": {}", summary(it))));
    print::outcome(args.subject.format, &approved, &(sentence + "."));
    Ok(0)
}

pub(super) async fn cancel(client: &Client, args: &ChoiceArgs, force: bool) -> Exit {
    let name = &args.subject.name;
    let mut open = match chosen(client, args).await? {
        Some(chosen) => vec![chosen],
        None => client.open_deployments(name).await?,
    }
    .into_iter();
    let first = open.next();
    let first = first.ok_or_else(|| Diagnostic::error(format!("{name} has nothing to cancel")))?;
    let cancelled =
        if force { client.kill(&first.id).await? } else { client.cancel(&first.id).await? };
    let sentence = format!("The {} is {}.", title(&cancelled), cancelled.status);
    print::outcome(args.subject.format, &cancelled, &sentence);
    open.for_each(|it| print::remark(&format!("The {} ({}) is still to run.", title(&it), it.id)));
    Ok(0)
}

pub(super) async fn logs(app: &App, client: &Client, args: &ChoiceArgs, follow: bool) -> Exit {
    let (name, format) = (&args.subject.name, args.subject.format);
    let mut found = chosen(client, args).await?;
    if found.is_none() {
        found = client.open_deployments(name).await?.into_iter().next();
    }
    if found.is_none() {
        found = client.deployments(name, 1).await?.pop();
    }
    let mut deployment =
        found.ok_or_else(|| Diagnostic::error(format!("{name} has had no deployment")))?;
    let screen = Screen::of_logs(format);
    if follow {
        client.patient().follow(&mut deployment, &|progress| screen.show(app, progress)).await?;
    }
    if format.json {
        print::json(&client.log(&deployment.id).await?);
    } else if !follow {
        let log = client.log(&deployment.id).await?;
        screen.show(app, Progress::Text(&log.text));
        let (deployment, status) = (&log.deployment, log.deployment.status);
        screen.show(app, Progress::Status { deployment, status, is_latest: true });
    }
    Ok(0)
}

/// The deployment that `-deployment` names.
async fn chosen(client: &Client, args: &ChoiceArgs) -> Result<Option<Deployment>, Diagnostic> {
    let Some(id) = &args.deployment else { return Ok(None) };
    let (deployment, name) = (client.deployment(id).await?, &args.subject.name);
    if deployment.environment != *name && deployment.environment_id != *name {
        return Err(Diagnostic::error(format!("That is no deployment of {name}"))
            .detail(format!("It is {}.", title(&deployment))));
    }
    Ok(Some(deployment))
}

pub(super) fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

pub(super) fn summary(changes: &Changes) -> String {
    let Changes { add, change, destroy, import, forget, .. } = *changes;
    let rare = [(import, "import"), (forget, "forget")].into_iter().filter(|(count, _)| *count > 0);
    let all = [(add, "add"), (change, "change"), (destroy, "destroy")].into_iter().chain(rare);
    Vec::from_iter(all.map(|(count, verb)| format!("{count} to {verb}"))).join(", ")
}

/// A deployment's log, with lines of the command's own in between.
#[derive(Default)]
struct Screen {
    /// What is aside goes to standard error.
    log_is_aside: bool,
    remarks_are_aside: bool,
    /// Whether nothing else will say why the deployment ended as it did.
    explains_end: bool,
    is_mid_line: Mutex<bool>,
}

impl Screen {
    fn of_wait(format: Format) -> Self {
        Self { log_is_aside: format.json, remarks_are_aside: format.json, ..Self::default() }
    }

    fn of_logs(format: Format) -> Self {
        Self { remarks_are_aside: true, explains_end: true, ..Self::of_wait(format) }
    }

    fn show(&self, app: &App, progress: Progress<'_>) {
        match progress {
            Progress::Text("") => {}
            Progress::Text(text) => {
                write(self.log_is_aside, &printable(text));
                *self.is_mid_line.lock() = !text.ends_with('\n');
            }
            Progress::Status { deployment, status, is_latest } => {
                let mut line = format!("The {} is {status}.", title(deployment));
                if is_latest && (status.is_open() || self.explains_end) {
                    line.extend(deployment.message.iter().map(|text| format!(" {text}")));
                }
                self.say(&line);
                if is_latest && status == Status::WaitingForUser {
                    let Deployment { environment, id, .. } = deployment;
                    let approve = format!("env approve {environment} -deployment={id}");
                    self.say(&format!("To approve this plan: {} {approve}", app.program));
                }
            }
        }
    }

    fn say(&self, line: &str) {
        self.end_line();
        write(self.remarks_are_aside, &format!("{}\n", one_line(line)));
    }

    fn end_line(&self) {
        if std::mem::take(&mut *self.is_mid_line.lock()) {
            write(self.log_is_aside, "\n");
        }
    }
}

fn write(is_aside: bool, text: &str) {
    if is_aside { terminal::err(text) } else { terminal::out(text) }
}
