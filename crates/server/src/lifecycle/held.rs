//! An environment and its open deployments, inside the transaction that changes them.

use purlin_api::{self as api, EnvironmentStatus, Kind, Moment, Status, Trigger};

use crate::db::{Db, Tx};
use crate::error::{Error, Result};
use crate::store::artifacts::Artifact;
use crate::store::notifications::{self, Notification};
use crate::store::records::{Deployment, Environment, Phase};
use crate::store::{audit, deployments, environments, leases};

pub(super) struct Held {
    pub tx: Tx,
    pub env: Environment,
    /// Oldest first. Those that end stay in the list until the commit.
    pub deployments: Vec<Deployment>,
    /// The token of the lease on its first open deployment.
    pub holder: Option<String>,
    changed: Vec<usize>,
    announced: Vec<api::Deployment>,
}

impl Held {
    /// By name or ID.
    pub(super) async fn take(db: &Db, name: &str) -> Result<Self> {
        let mut tx = db.begin().await?;
        let id = environments::id_of(&mut tx, name).await?;
        let env = environments::hold(&mut tx, &id).await?;
        let deployments = deployments::open(&mut tx, &id).await?;
        let holder = leases::holder(&mut tx, &id).await?;
        Ok(Self { deployments, holder, ..Self::new(tx, env) })
    }

    pub(super) fn new(tx: Tx, env: Environment) -> Self {
        Self { tx, env, deployments: vec![], holder: None, changed: vec![], announced: vec![] }
    }

    /// The places of the open deployments.
    pub(super) fn open(&self) -> Vec<usize> {
        (0..self.deployments.len()).filter(|&at| self.deployments[at].status().is_open()).collect()
    }

    pub(super) fn first(&self) -> Option<usize> {
        self.deployments.iter().position(|it| it.status().is_open())
    }

    /// The deployment that a worker could begin now.
    pub(super) fn claimable(&self) -> Option<usize> {
        self.first().filter(|_| self.holder.is_none()).filter(|&at| {
            let it = &self.deployments[at];
            matches!(it.phase, Phase::Recover(_))
                || (it.status() == Status::Queued && self.env.lock.is_none())
        })
    }

    pub(super) fn edit(&mut self, at: usize) -> &mut Deployment {
        if !self.changed.contains(&at) {
            self.changed.push(at);
        }
        &mut self.deployments[at]
    }

    pub(super) fn check_in_use(&self) -> Result<()> {
        match self.env.archived {
            true => Err(Error::Conflict(format!("{} is archived.", self.env.name))),
            false => Ok(()),
        }
    }

    pub(super) fn check_unlocked(&self) -> Result<()> {
        self.check_in_use()?;
        let Some(lock) = &self.env.lock else { return Ok(()) };
        let reason = lock.reason.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        Err(Error::Conflict(format!("{} is locked by {}{reason}.", self.env.name, lock.by)))
    }

    pub(super) fn enqueue(&mut self, kind: Kind, trigger: Trigger, by: &str) -> usize {
        self.env.deployments += 1;
        let shown = api::Deployment {
            id: uuid::Uuid::new_v4().to_string(),
            environment: self.env.name.clone(),
            environment_id: self.env.id.clone(),
            number: self.env.deployments,
            kind,
            status: Status::Queued,
            trigger,
            message: None,
            commit: None,
            changes: None,
            in_doubt: Vec::new(),
            timeline: vec![Moment { status: Status::Queued, at: self.tx.now }],
            requested_by: by.to_owned(),
            approved_by: None,
            created_at: self.tx.now,
            started_at: None,
            finished_at: None,
        };
        self.env.last_deployment = Some(shown.id.clone());
        let new = Deployment {
            shown,
            phase: Phase::Plan,
            losses: 0,
            inputs: None,
            revision: 0,
            is_killed: false,
        };
        self.changed.push(self.deployments.len());
        self.deployments.push(new);
        self.deployments.len() - 1
    }

    pub(super) fn enter(&mut self, at: usize, status: Status, message: impl Into<Option<String>>) {
        let now = self.tx.now;
        let it = self.edit(at);
        it.shown.message = message.into();
        if it.status() == status {
            return;
        }
        it.shown.status = status;
        it.shown.timeline.push(Moment { status, at: now });
        if status == Status::InProgress {
            it.shown.started_at.get_or_insert(now);
        }
        if !status.is_open() {
            (it.shown.finished_at, it.inputs) = (Some(now), None);
        }
        let shown = it.shown.clone();
        self.env.at_rest = at_rest_after(&shown, self.env.at_rest);
        if !status.is_open() || status == Status::WaitingForUser {
            self.announced.push(shown);
        }
    }

    pub(super) async fn audit(&mut self, actor: &str, action: &str, detail: &str) -> Result<()> {
        audit::record(&mut self.tx, actor, action, &self.env.name, detail).await
    }

    pub(super) async fn commit(mut self) -> Result<()> {
        self.env.status = self.status();
        if self.claimable().is_some() {
            self.tx.wake(&self.env.id);
        }
        let Self { mut tx, env, deployments, changed, announced, .. } = self;
        environments::save(&mut tx, &env).await?;
        for it in changed.into_iter().map(|at| &deployments[at]) {
            deployments::save(&mut tx, it).await?;
            if !it.status().is_open() {
                Artifact::Plan.remove(&mut tx, it.id()).await?;
                if env.deployed.as_ref().is_none_or(|deployed| deployed.deployment_id != it.id()) {
                    Artifact::Bundle.remove(&mut tx, it.id()).await?;
                }
            }
        }
        for deployment in announced {
            let news = Notification { deployment, environment_status: env.status };
            notifications::add(&mut tx, &news).await?;
        }
        tx.commit().await
    }

    pub(super) async fn commit_showing(self, at: usize) -> Result<api::Deployment> {
        let shown = self.deployments[at].shown.clone();
        self.commit().await.map(|()| shown)
    }

    fn status(&self) -> EnvironmentStatus {
        let Some(it) = self.first().map(|at| &self.deployments[at]) else {
            return self.env.at_rest;
        };
        match (it.status(), it.kind()) {
            (Status::WaitingForUser, _) => EnvironmentStatus::WaitingForUser,
            (Status::Aborting, _) => EnvironmentStatus::Aborting,
            (_, Kind::Deploy) => EnvironmentStatus::DeployInProgress,
            (_, Kind::Destroy) => EnvironmentStatus::DestroyInProgress,
            (_, Kind::Drift) => EnvironmentStatus::DriftDetectionInProgress,
        }
    }
}

fn at_rest_after(it: &api::Deployment, before: EnvironmentStatus) -> EnvironmentStatus {
    use EnvironmentStatus as Env;
    let has_drift = it.changes.is_some_and(|changes| changes.drifted > 0);
    match (it.kind, it.status) {
        // Finding no drift does not make up for a failed deploy.
        (Kind::Drift, Status::Success) if matches!(before, Env::Active | Env::Drifted) => {
            if has_drift {
                Env::Drifted
            } else {
                Env::Active
            }
        }
        (Kind::Drift, _) => before,
        (Kind::Deploy, Status::Success) => Env::Active,
        (Kind::Destroy, Status::Success) => Env::Inactive,
        (_, Status::Failure | Status::InternalFailure) => Env::Failed,
        (_, Status::Timeout) => Env::Timeout,
        (_, Status::Aborted) => Env::Aborted,
        _ => before,
    }
}
