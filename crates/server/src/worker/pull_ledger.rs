//! What a pull request's run may ask of the database.
//!
//! A run can name any remote state, without the credentials that open it. So such a state's journals
//! are stored as `REPOSITORY/NAME`, and a run gets only those of its own repository.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use purlin_runner::Refusal;
use purlin_runner::pull::{self, ForgeLogin, Grant, Progress, StateKey};
use tokio::sync::mpsc;

use super::recorder::{Recorder, Write};
use crate::pulls::{self, Claim, Hub};

pub(super) struct PullLedger {
    recorder: Arc<Recorder>,
    hub: Arc<Hub>,
    claim: Arc<Claim>,
    /// `None` follows the last.
    progress: mpsc::UnboundedSender<Option<Progress>>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// By the state that each has claimed.
    projects: BTreeMap<StateKey, String>,
    /// The states that have another repository's journal.
    foreign: BTreeSet<StateKey>,
    /// Journals from before they were stored with their repository. They keep their names.
    unowned: BTreeSet<(StateKey, String)>,
}

impl PullLedger {
    pub(super) fn new(
        recorder: Arc<Recorder>,
        hub: Arc<Hub>,
        claim: Arc<Claim>,
        progress: mpsc::UnboundedSender<Option<Progress>>,
    ) -> Self {
        Self { recorder, hub, claim, progress, seen: Mutex::default() }
    }

    /// Ends the progress, and gives notes for the summary.
    pub(super) fn close(&self) -> Vec<String> {
        let _ = self.progress.send(None);
        let seen = self.seen.lock();
        let note = |project| {
            format!(
                "The state of {project} may lack what an interrupted apply in another repository \
                 did. Plan it there first, which recovers that."
            )
        };
        seen.foreign.iter().filter_map(|state| seen.projects.get(state)).map(note).collect()
    }

    fn stored_name(&self, state: &StateKey, name: &str) -> String {
        let is_unowned = self.seen.lock().unowned.contains(&(state.clone(), name.to_owned()));
        match state {
            StateKey::Remote(_) if !is_unowned => format!("{}/{name}", self.claim.repository_id()),
            _ => name.to_owned(),
        }
    }
}

#[async_trait]
impl pull::Ledger for PullLedger {
    fn log(&self, text: &str) {
        self.recorder.log(text);
    }

    fn progress(&self, event: Progress) {
        let _ = self.progress.send(Some(event));
    }

    async fn confirm(&self) -> Result<(), Refusal> {
        self.recorder.write(Write::Nothing).await
    }

    async fn claim(&self, claims: &[pull::Claim]) -> Result<Grant, Refusal> {
        let projects = claims.iter().map(|it| (it.state.clone(), it.project.clone()));
        self.seen.lock().projects.extend(projects);
        let claim = || pulls::claim_states(&self.hub, &self.recorder.lease, claims);
        self.recorder.while_held(claim).await
    }

    async fn login_for_modules(&self) -> Result<Option<ForgeLogin>, Refusal> {
        let login = self.claim.login_for_modules(&self.hub).await;
        login.map_err(|cause| Refusal::Denied(cause.to_string()))
    }

    async fn status_ids(&self) -> Result<Vec<String>, Refusal> {
        self.claim.status_ids(&self.hub).await.map_err(|cause| Refusal::Denied(cause.to_string()))
    }

    async fn read_state(&self, state: &StateKey) -> Result<Option<Bytes>, Refusal> {
        self.recorder.read_state(&self.claim.state_id(state)).await
    }

    async fn write_state(&self, state: &StateKey, bytes: Bytes) -> Result<(), Refusal> {
        self.recorder.write(Write::State { id: &self.claim.state_id(state), state: &bytes }).await
    }

    async fn journals(&self, state: &StateKey) -> Result<BTreeMap<String, Bytes>, Refusal> {
        let all = self.recorder.journals(&self.claim.state_id(state)).await?;
        let (repository, mut own) = (self.claim.repository_id(), BTreeMap::new());
        let mut seen = self.seen.lock();
        for (stored, journal) in all {
            match stored.split_once('/') {
                Some((owner, name)) if owner == repository => _ = own.insert(name.into(), journal),
                Some(_) => _ = seen.foreign.insert(state.clone()),
                None => {
                    seen.unowned.insert((state.clone(), stored.clone()));
                    own.insert(stored, journal);
                }
            }
        }
        Ok(own)
    }

    async fn append_journal(
        &self,
        state: &StateKey,
        name: &str,
        part: Bytes,
    ) -> Result<(), Refusal> {
        let (id, name) = (&self.claim.state_id(state), &self.stored_name(state, name));
        self.recorder.write(Write::Journal { id, name, part: &part }).await
    }

    async fn remove_journal(&self, state: &StateKey, name: &str) -> Result<(), Refusal> {
        let (id, name) = (&self.claim.state_id(state), &self.stored_name(state, name));
        self.recorder.write(Write::NoJournal { id, name }).await
    }
}
