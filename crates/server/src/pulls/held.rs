//! A pull request and its open jobs, inside the transaction that changes them.

use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;
use purlin_api::{self as api, Status};
use purlin_atlantis::{ProjectState, Verb};
use purlin_forge::{Kind, PullId};

use super::store::outbox::{self, Write};
use super::store::records::{Job, Phase, Record, Request};
use super::store::timers::Purpose;
use super::store::{jobs, pulls};
use super::{Hub, locks, report, send};
use crate::db::Tx;
use crate::error::Result;
use crate::store::artifacts::Artifact;
use crate::store::{audit, leases};

pub(super) struct Held<'a> {
    pub hub: &'a Hub,
    pub tx: Tx,
    pub it: Record,
    /// Oldest first. Those that end stay in the list until the commit.
    pub jobs: Vec<Job>,
    /// The token of the lease on its first open job.
    pub holder: Option<String>,
    pub writes: Vec<Write>,
    /// The job that a worker has been prompted for already.
    prompted: Option<String>,
}

impl<'a> Held<'a> {
    pub(super) async fn take(hub: &'a Hub, id: &str) -> Result<Self> {
        Self::within(hub, hub.db.begin().await?, id).await
    }

    pub(super) async fn take_or_add(hub: &'a Hub, forge: Kind, key: &PullId) -> Result<Self> {
        let (mut tx, new) = (hub.db.begin().await?, Record::new(forge, key));
        pulls::add(&mut tx, &new).await?;
        Self::within(hub, tx, &new.id).await
    }

    pub(super) async fn within(hub: &'a Hub, mut tx: Tx, id: &str) -> Result<Self> {
        let it = pulls::hold(&mut tx, id).await?;
        let (jobs, holder) = (jobs::open(&mut tx, id).await?, leases::holder(&mut tx, id).await?);
        let mut held = Self { hub, tx, it, jobs, holder, writes: Vec::new(), prompted: None };
        held.prompted = held.claimable().map(|at| held.jobs[at].id().to_owned());
        Ok(held)
    }

    /// The places of the open jobs.
    pub(super) fn open(&self) -> Vec<usize> {
        (0..self.jobs.len()).filter(|&at| self.jobs[at].status().is_open()).collect()
    }

    pub(super) fn first(&self) -> Option<usize> {
        self.jobs.iter().position(|it| it.status().is_open())
    }

    /// The job that a worker could take up, perhaps after a wait.
    pub(super) fn claimable(&self) -> Option<usize> {
        self.first().filter(|_| self.holder.is_none())
    }

    /// The job that runs under this token.
    pub(super) fn leased(&self, token: &str) -> Option<usize> {
        self.first().filter(|_| self.holder.as_deref() == Some(token))
    }

    /// Whether what a job does still counts for the head.
    pub(super) fn is_current(&self, job: &Job) -> bool {
        job.round == self.it.round.number
    }

    /// The jobs that are yet to give results for the head.
    pub(super) fn under_way(&self) -> impl Iterator<Item = &Job> {
        let counts = |it: &Job| it.status() != Status::Aborting || it.phase != Phase::Reading;
        self.jobs
            .iter()
            .filter(move |it| it.status().is_open() && self.is_current(it) && counts(it))
    }

    pub(super) fn is_under_way(&self, verb: Verb) -> bool {
        self.under_way().any(|it| it.verb() == verb)
    }

    /// Whether a state may be changing, or have a journal that is yet to be replayed.
    pub(super) fn is_writing(&self) -> bool {
        self.first().is_some_and(|at| self.jobs[at].phase != Phase::Reading)
    }

    pub(super) fn enqueue(&mut self, request: Request, asked_at: Timestamp) {
        self.it.jobs += 1;
        let shown = api::Job {
            id: uuid::Uuid::new_v4().to_string(),
            pull: self.it.key.to_string(),
            pull_id: self.it.id.clone(),
            number: self.it.jobs,
            command: request.command.to_string(),
            commit: self.it.head().to_owned(),
            status: Status::Queued,
            message: None,
            in_doubt: Vec::new(),
            requested_by: request.by.clone(),
            created_at: self.tx.now,
            finished_at: None,
        };
        self.jobs.push(Job {
            shown,
            request,
            round: self.it.round.number,
            asked_at,
            phase: Phase::Reading,
            batches: VecDeque::new(),
            losses: 0,
            waits: 0,
            not_before: None,
        });
    }

    pub(super) fn enter(&mut self, at: usize, status: Status, message: impl Into<Option<String>>) {
        let shown = &mut self.jobs[at].shown;
        (shown.status, shown.message) = (status, message.into());
        shown.finished_at = (!status.is_open()).then_some(self.tx.now);
    }

    /// `detail` is shown as plain text.
    pub(super) fn reply(&mut self, headline: &'static str, detail: &str) {
        let limit = self.it.forge.limits().comment_bytes - send::MARKER_BYTES;
        self.reply_with(purlin_atlantis::reply(headline, detail, limit));
    }

    pub(super) fn reply_with(&mut self, markdown: String) {
        self.post(markdown, None);
    }

    /// Like [`Self::reply`], with a link to the job that has all of the text.
    pub(super) fn reply_for(&mut self, job: &Job, headline: &'static str, detail: &str) {
        let limit = self.it.forge.limits().comment_bytes - send::MARKER_BYTES - send::LINK_BYTES;
        self.post(purlin_atlantis::reply(headline, detail, limit), Some(report::link(job.id())));
    }

    fn post(&mut self, markdown: String, url: Option<String>) {
        self.writes.push(Write::Reply { id: uuid::Uuid::new_v4().to_string(), markdown, url });
    }

    pub(super) fn add_notes(&mut self, notes: impl IntoIterator<Item = String>) {
        for note in notes {
            if !self.it.round.notes.contains(&note) {
                self.it.round.notes.push(note);
            }
        }
    }

    pub(super) async fn audit(&mut self, actor: &str, action: &str, detail: &str) -> Result<()> {
        audit::record(&mut self.tx, actor, action, &self.it.key.to_string(), detail).await
    }

    /// For someone whom the forge knows, and whose name might also be a token's.
    pub(super) fn actor(&self, user: &str) -> String {
        format!("{}:{user}", self.it.forge.as_str())
    }

    pub(super) async fn set_timer(&mut self, purpose: Purpose) -> Result<()> {
        let now = self.tx.now;
        purpose.set(&mut self.tx, &self.it.id, now).await
    }

    pub(super) async fn commit(self) -> Result<()> {
        let hub = self.hub;
        self.save().await?.commit().await.map(|()| hub.news.send_replace(()))
    }

    /// Leaves the transaction open.
    pub(super) async fn save(mut self) -> Result<Tx> {
        self.settle();
        locks::trim(&mut self).await?;
        self.trim_trees().await?;
        // Without the forge's settings, this process would name the statuses wrongly.
        if self.hub.forge(self.it.forge).is_ok() {
            report::changes(&mut self)?;
        }
        let next = self.claimable().map(|at| &self.jobs[at]);
        if let Some(job) = next.filter(|it| self.prompted.as_deref() != Some(it.id())) {
            match job.not_before {
                Some(time) => Purpose::Wake.set(&mut self.tx, &self.it.id, time).await?,
                None => self.tx.wake(&self.it.id),
            }
        }
        let Self { mut tx, it, jobs, writes, .. } = self;
        pulls::save(&mut tx, &it).await?;
        for job in &jobs {
            jobs::save(&mut tx, job).await?;
        }
        for write in &writes {
            outbox::put(&mut tx, &it, write).await?;
        }
        Ok(tx)
    }

    /// Draws the conclusions that wait for jobs to end.
    fn settle(&mut self) {
        if !self.is_under_way(Verb::Plan) && !self.it.round.has(ProjectState::Waiting) {
            self.it.round.waiting.clear();
        }
        if self.under_way().next().is_some() {
            return;
        }
        let (is_open, round) = (self.it.is_open(), &mut self.it.round);
        if let Some(merge) = round.merge.take().filter(|_| is_open && round.is_done()) {
            let deletes_branch =
                round.projects.iter().any(|it| it.ran.delete_source_branch_on_merge);
            self.writes.push(Write::Merge { round: round.number, merge, deletes_branch });
        }
        self.it.awaits_apply &= !round.is_done();
    }

    /// A tree holds secrets and is large, so it goes with the last of its plans.
    async fn trim_trees(&mut self) -> Result<()> {
        let plans = self.it.round.projects.iter().filter_map(|it| Some(&it.plan.as_ref()?.job));
        let open = self.jobs.iter().filter(|it| it.status().is_open());
        let batches = open.flat_map(|it| &it.batches).map(|it| &it.tree);
        let used: BTreeSet<_> = plans.chain(batches).cloned().collect();
        for job in self.it.trees.difference(&used) {
            Artifact::Bundle.remove(&mut self.tx, job).await?;
        }
        self.it.trees.retain(|job| used.contains(job));
        Ok(())
    }
}
