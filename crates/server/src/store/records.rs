//! The JSON in the rows of environments and deployments.
//!
//! Invariant: a field that is added has a default, and none is renamed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use purlin_api::{self as api, EnvironmentStatus, Kind, Lock, Outputs, Secret, Settings, Status};
use serde::{Deserialize, Serialize};

use crate::repository;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Environment {
    pub id: String,
    pub name: String,
    pub settings: Settings,
    pub secrets: BTreeMap<String, Secret>,
    /// Those of the last apply that succeeded and of all since, which the state may hold.
    #[serde(default)]
    pub applied_secrets: Vec<Secret>,
    /// Counts the changes of what a plan depends on.
    pub revision: u64,
    pub status: EnvironmentStatus,
    /// Its status while no deployment is under way.
    pub at_rest: EnvironmentStatus,
    pub state: StateTies,
    pub objects: u64,
    pub outputs: Outputs,
    pub deployed: Option<Deployed>,
    pub expires_at: Option<Timestamp>,
    pub due: Due,
    pub lock: Option<Lock>,
    pub archived: bool,
    pub deployments: u64,
    pub last_deployment: Option<String>,
    pub request_id: Option<String>,
    pub created_by: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct StateTies {
    /// Names its journals, and its states if the server keeps them. A successor can inherit it.
    pub id: String,
    /// Where the last run found it. No other environment may use the same.
    pub location: Option<Location>,
    /// Its objects are this environment's: from an apply's first operation to a whole destroy.
    pub is_owned: bool,
    /// The last apply left nothing in it, so what appears there is someone else's.
    #[serde(default)]
    pub is_vacant: bool,
    /// `adopt` was given, and no apply has used it up.
    pub may_adopt: bool,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Location {
    Server,
    Remote(String),
}

/// The configuration that was last applied, even in part. Destroys and drift checks use it.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Deployed {
    /// Whose bundle it is.
    pub deployment_id: String,
    pub commit: Option<String>,
    pub inputs: Inputs,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct Inputs {
    pub dir: String,
    pub workspace: String,
    pub vars: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, Secret>,
}

/// When each schedule next acts.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Due {
    pub expiry: Option<Timestamp>,
    pub deploy: Option<Timestamp>,
    pub destroy: Option<Timestamp>,
    pub drift: Option<Timestamp>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Deployment {
    pub shown: api::Deployment,
    pub phase: Phase,
    /// How many workers have been lost in this phase.
    pub losses: u32,
    /// From the start of its plan to its end, so that later changes of settings leave it alone.
    pub inputs: Option<Inputs>,
    /// The environment's, when planning began.
    pub revision: u64,
    /// Its cancel was forced, so the end of its run is no worker's loss.
    #[serde(default)]
    pub is_killed: bool,
}

/// What runs now, or is to run next.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Plan,
    Apply,
    /// The apply was cut off. The deployment ends with this status once its journal is in the state.
    Recover(Status),
}

impl Environment {
    pub(crate) fn inputs(&self) -> Inputs {
        let Settings { dir, workspace, vars, env, .. } = self.settings.clone();
        Inputs { dir, workspace, vars, env, secrets: self.secrets.clone() }
    }

    /// With no secret and no sensitive value.
    pub(crate) fn shown(&self, last_deployment: Option<api::Deployment>) -> api::Environment {
        let mut outputs = self.outputs.clone();
        outputs.values_mut().filter(|it| it.sensitive).for_each(|it| drop(it.value.take()));
        let repo = repository::without_credentials(&self.settings.repo);
        api::Environment {
            id: self.id.clone(),
            name: self.name.clone(),
            status: self.status,
            settings: Settings { repo, ..self.settings.clone() },
            secrets: self.secrets.keys().cloned().collect(),
            outputs,
            objects: self.objects,
            state: self.state.location.as_ref().map(ToString::to_string),
            commit: self.deployed.as_ref().and_then(|deployed| deployed.commit.clone()),
            expires_at: self.expires_at,
            lock: self.lock.clone(),
            archived: self.archived,
            last_deployment,
            created_by: self.created_by.clone(),
            created_at: self.created_at,
        }
    }

    /// No two environments that are in use have the same.
    pub(crate) fn place(&self) -> String {
        let Settings { repo, dir, workspace, .. } = &self.settings;
        place(repo, dir, workspace)
    }

    pub(crate) fn due_at(&self) -> Option<Timestamp> {
        let Due { expiry, deploy, destroy, drift } = self.due;
        let first = [expiry, deploy, destroy, drift].into_iter().flatten().min();
        first.filter(|_| !self.archived && self.lock.is_none())
    }
}

pub(crate) fn place(repo: &str, dir: &str, workspace: &str) -> String {
    let parts = format!("{}\0{dir}\0{workspace}", repository::identity(repo));
    blake3::hash(parts.as_bytes()).to_string()
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Server => "server",
            Self::Remote(place) => place,
        })
    }
}

impl Deployment {
    pub(crate) fn id(&self) -> &str {
        &self.shown.id
    }

    pub(crate) fn kind(&self) -> Kind {
        self.shown.kind
    }

    pub(crate) fn status(&self) -> Status {
        self.shown.status
    }

    /// Whether it can be dropped with no more ado: nothing runs, and nothing is to be recovered.
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.status(), Status::Queued | Status::WaitingForUser)
    }
}

impl Phase {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Recover(_) => "recover",
        }
    }
}
