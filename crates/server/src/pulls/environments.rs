//! A pull request's own environments: copies of the operator's templates, deployed at each push and
//! destroyed when it closes. Each step may be repeated, so a crash between two loses nothing.

use std::time::Duration;

use purlin_api::{self as api, Change, DeploymentRequest, Kind, Role, Status};
use purlin_forge::{self as forge, Pull, StatusState};

use super::held::Held;
use super::store::pulls;
use super::store::records::Record;
use crate::access::Caller;
use crate::error::{Error, Result};
use crate::store::records::Environment;
use crate::store::{deployments, environments};
use crate::{App, lifecycle, repository};

const WHILE_RUNNING: Duration = Duration::from_secs(1);
const WHILE_WAITING: Duration = Duration::from_secs(5);

/// Gives the time after which to look again, while anything is under way.
pub(super) async fn reconcile(app: &App, id: &str) -> Result<Option<Duration>> {
    let record = pulls::get(&app.db, id).await?;
    let Some(pull) = &record.pull else { return Ok(None) };
    let (hub, mut waits) = (&*app.pulls, Vec::new());
    // A fork's code is never given a template's secrets.
    let is_wanted = !pull.is_fork
        && (hub.settings.allow_draft_prs || !pull.is_draft)
        && hub.rules(hub.forge(record.forge)?, &pull.id.repo).admits_branch(&pull.base_branch);
    for template in &hub.settings.pull_environments {
        let copy = Replica { app, record: &record, pull, template };
        let step = match record.is_open() {
            true if is_wanted => copy.deploy().await,
            true => continue,
            false => copy.destroy().await,
        };
        let (state, description, url) = match step {
            Ok(None) => continue,
            Ok(Some(it)) => {
                let is_waiting = it.status == Status::WaitingForUser;
                let wait = if is_waiting { WHILE_WAITING } else { WHILE_RUNNING };
                waits.extend(it.status.is_open().then_some(wait));
                let (state, description) = describe(&it);
                (state, description, Some(format!("/deployments/{}", it.id)))
            }
            Err(cause @ (Error::Unavailable(_) | Error::Internal(_))) => return Err(cause),
            // Such as a lock on the environment, which may be lifted.
            Err(cause) => {
                waits.push(WHILE_WAITING);
                (StatusState::Failure, cause.to_string(), None)
            }
        };
        let name = format!("{}/environment: {template}", hub.settings.status_name);
        let status = forge::Status { name, state, description, url };
        if record.environments.get(template) != Some(&status) {
            show(app, &record, template, status).await?;
        }
    }
    Ok(waits.into_iter().min())
}

async fn show(app: &App, record: &Record, template: &str, status: forge::Status) -> Result<()> {
    let mut held = Held::take(&app.pulls, &record.id).await?;
    if held.it.round.number != record.round.number {
        return Ok(());
    }
    // Nobody looks at the statuses of a pull request that is closed.
    if status.state == StatusState::Failure && !record.is_open() {
        held.reply("An environment is not destroyed", &status.description);
    }
    held.it.environments.insert(template.to_owned(), status);
    held.commit().await
}

fn describe(it: &api::Deployment) -> (StatusState, String) {
    let (name, done) =
        (&it.environment, if it.kind == Kind::Destroy { "destroyed" } else { "deployed" });
    match it.status {
        Status::Success => (StatusState::Success, format!("{name} is {done}.")),
        Status::WaitingForUser => (StatusState::Pending, format!("{name} waits for approval.")),
        status if status.is_open() => (StatusState::Pending, format!("{name} is being {done}.")),
        _ => {
            let why = it.message.as_deref().unwrap_or_default();
            (StatusState::Failure, format!("{name} is not {done}. {why}"))
        }
    }
}

struct Replica<'a> {
    app: &'a App,
    record: &'a Record,
    pull: &'a Pull,
    template: &'a str,
}

impl Replica<'_> {
    /// Gives the deployment of the head, unless the template is another repository's.
    async fn deploy(&self) -> Result<Option<api::Deployment>> {
        let Some(template) = self.find(self.template).await? else {
            tracing::warn!(template = self.template, "-pull-environment names no environment");
            return Ok(None);
        };
        let from = template.settings;
        if repository::push_key(&from.repo) != repository::push_key(&self.pull.clone_url) {
            return Ok(None);
        }
        let (name, head) = (self.name(), Some(self.pull.head_commit.clone()));
        let auto_approve = Some(from.auto_approve);
        match self.own().await? {
            Some(it)
                if it.settings.git_ref == head && it.settings.auto_approve == from.auto_approve => {
            }
            Some(_) => {
                let change = Change { git_ref: head, auto_approve, ..Change::default() };
                lifecycle::update(self.app, &server(), &name, change).await?;
            }
            None => {
                let number = ("TF_VAR_pull_request".to_owned(), self.pull.id.number.to_string());
                let change = Change {
                    name: Some(name),
                    repo: Some(from.repo),
                    git_ref: head,
                    dir: Some(from.dir),
                    vars: entries(from.vars),
                    env: entries(from.env.into_iter().chain([number])),
                    secrets: entries(template.secrets),
                    auto_approve,
                    force_destroy: Some(true),
                    ttl: from.ttl,
                    request_id: Some(self.record.id.clone()),
                    ..Change::default()
                };
                lifecycle::create(self.app, &server(), change).await?;
            }
        }
        self.request(Kind::Deploy).await.map(Some)
    }

    /// It is archived only once its destroy has succeeded.
    async fn destroy(&self) -> Result<Option<api::Deployment>> {
        let Some(env) = self.own().await? else { return Ok(None) };
        if !env.settings.auto_approve {
            let change = Change { auto_approve: Some(true), ..Change::default() };
            lifecycle::update(self.app, &server(), &env.id, change).await?;
        }
        let destroy = self.request(Kind::Destroy).await?;
        if destroy.status == Status::Success {
            lifecycle::archive(self.app, &server(), &env.id).await?;
        }
        Ok(Some(destroy))
    }

    /// One of each kind in a round. Earlier deploys that have not begun make way for it.
    async fn request(&self, kind: Kind) -> Result<api::Deployment> {
        let request_id = Some(format!("{kind} {}", self.record.round.number));
        let request = DeploymentRequest { kind, rejoin: false, request_id };
        let (new, _) = lifecycle::request(self.app, &server(), &self.name(), request).await?;
        let mut tx = self.app.db.begin().await?;
        let open = deployments::open(&mut tx, &new.environment_id).await?;
        tx.commit().await?;
        for old in open {
            if old.is_idle() && old.shown.number < new.number {
                lifecycle::cancel(self.app, &server(), old.id()).await?;
            }
        }
        Ok(new)
    }

    fn name(&self) -> String {
        format!("{}-pr-{}", self.template, self.pull.id.number)
    }

    /// One that someone else has made under the same name is never touched.
    async fn own(&self) -> Result<Option<Environment>> {
        let found = self.find(&self.name()).await?;
        let is_own = |id: &String| *id == self.record.id || self.record.former_ids.contains(id);
        Ok(found.filter(|it| it.request_id.as_ref().is_some_and(is_own)))
    }

    async fn find(&self, name: &str) -> Result<Option<Environment>> {
        match environments::get(&self.app.db, name).await {
            Err(Error::NotFound(_)) => Ok(None),
            found => Ok(Some(found?).filter(|it| !it.archived)),
        }
    }
}

fn entries<T>(
    all: impl IntoIterator<Item = (String, T)>,
) -> std::collections::BTreeMap<String, Option<T>> {
    all.into_iter().map(|(name, value)| (name, Some(value))).collect()
}

fn server() -> Caller {
    Caller { name: "server".into(), role: Role::Admin }
}
