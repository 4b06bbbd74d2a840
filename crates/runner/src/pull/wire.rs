//! What a worker and the children of a pull request's run say to each other.

use std::path::PathBuf;

use purlin_atlantis::CheckoutStrategy;
use serde::{Deserialize, Serialize};

use super::{Brief, Claim, Commits, End, Progress, Reach, Remote, StateKey};
use crate::wire::Wish;

/// The name, beside the checkout, of the base branch's tree. It is there only if the pull request
/// deletes a configuration file.
pub(crate) const BASE: &str = "base";

#[derive(Deserialize, Serialize)]
pub(crate) struct Checkout {
    pub remote: Remote,
    pub strategy: CheckoutStrategy,
    pub mirror: PathBuf,
    pub own: PathBuf,
    pub scratch: PathBuf,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct CheckedOut {
    pub commits: Commits,
    /// Each file that the pull request changes, and whether it adds or removes it.
    pub changed: Vec<(String, bool)>,
    /// Their folders are empty.
    pub submodules: Vec<String>,
}

impl CheckedOut {
    pub(crate) fn changed_paths(&self) -> Vec<String> {
        self.changed.iter().map(|(path, _)| path.clone()).collect()
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Run {
    pub brief: Brief,
    /// The folder that it can write.
    pub own: PathBuf,
    /// What `terraform` and `tofu` are to be.
    pub program: PathBuf,
    pub who: String,
    /// Without it, the stored tree comes as a part.
    pub checked_out: Option<CheckedOut>,
}

/// Each but the last is given an answer.
#[derive(Deserialize, Serialize)]
pub(crate) enum Call {
    Confirm,
    StatusIds,
    /// The answer says who is in the way, if anyone is.
    Claim(Vec<Claim>),
    /// Claims the state if need be. The answer names its journals, and has each as a part.
    Open(Claim),
    /// The answer has the state as a part, if there is one.
    ReadState(StateKey),
    WriteState(StateKey),
    AppendJournal(StateKey, String),
    RemoveJournal(StateKey, String),
    Fetch(Wish),
    Progress(Progress),
    /// Comes with the stored tree, which may be empty, and each plan's JSON.
    End(Report),
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Report {
    pub end: End,
    pub automerge: bool,
    pub reach: Option<Reach>,
    pub notes: Vec<String>,
    pub in_doubt: Vec<String>,
    /// The projects whose JSON comes with it.
    pub json: Vec<String>,
}
