//! Answers the calls of a pull request's run, and holds it to the states that it was granted.

use std::collections::{BTreeMap, HashMap};
use std::io;

use bytes::Bytes;
use purlin_atlantis::{ProjectState, Verb};
use serde_json::Value as Json;

use super::wire::{Call, Report};
use super::{Brief, Claim, Grant, Hold, Ledger, Progress, Project, StateKey, Work};
use crate::process::Channel;
use crate::step::journal_name;
use crate::supervisor::Supervisor;
use crate::wire::{Answer, Wish, malformed};

pub(super) struct Server<'a> {
    supervisor: &'a Supervisor<'a>,
    ledger: &'a dyn Ledger,
    /// Nobody has approved a plan's code, so it writes no state but to replay a journal.
    may_write: bool,
    /// What a recovery does is no result of a project's.
    is_recovery: bool,
    granted: BTreeMap<StateKey, Hold>,
    /// For each held state that has been opened, the journals that earlier runs left.
    inherited: BTreeMap<StateKey, Vec<String>>,
    /// Projects that want the same are served by one fetch.
    fetched: HashMap<blake3::Hash, Answer<Json>>,
    /// As they were last reported.
    pub projects: Vec<Project>,
}

impl<'a> Server<'a> {
    pub(super) fn new(
        supervisor: &'a Supervisor<'a>,
        ledger: &'a dyn Ledger,
        brief: &Brief,
    ) -> Self {
        Self {
            supervisor,
            ledger,
            may_write: matches!(brief.verb(), Verb::Apply | Verb::Import | Verb::StateRm),
            is_recovery: matches!(brief.work, Work::Recover(_)),
            granted: BTreeMap::new(),
            inherited: BTreeMap::new(),
            fetched: HashMap::new(),
            projects: Vec::new(),
        }
    }

    pub(super) async fn serve(
        &mut self,
        channel: &mut Channel,
    ) -> io::Result<(Report, Vec<Bytes>)> {
        let (supervisor, ledger) = (self.supervisor, self.ledger);
        loop {
            let (call, parts) = channel.receive().await?;
            let part = || parts.first().cloned().ok_or_else(malformed);
            let null = |answer: Answer<()>| answer.map(|()| Json::Null);
            let mut given = Vec::new();
            let answer = match call {
                Call::End(report) => return Ok((report, parts)),
                Call::Progress(_) if self.is_recovery => Ok(Json::Null),
                Call::Progress(event) => {
                    self.note(event);
                    Ok(Json::Null)
                }
                Call::Fetch(wish) => self.fetch(wish).await?,
                Call::Confirm => null(supervisor.ask(ledger.confirm()).await?),
                Call::StatusIds => supervisor.ask(ledger.status_ids()).await?.map(Json::from),
                Call::Claim(claims) => self.claim(claims).await?.map(Json::from),
                Call::Open(claim) => self.open(claim).await?.map(|journals| {
                    given.extend(journals.values().cloned());
                    journals.into_keys().collect()
                }),
                // All that the server has of one is a refused result, perhaps another repository's.
                Call::ReadState(StateKey::Remote(_)) => {
                    Err("A remote state is read from its backend.".to_owned())
                }
                Call::ReadState(state) => {
                    let read = supervisor.ask(ledger.read_state(&state)).await?;
                    null(read.map(|found| given.extend(found)))
                }
                Call::WriteState(state)
                | Call::AppendJournal(state, _)
                | Call::RemoveJournal(state, _)
                    if !self.is_writable(&state) =>
                {
                    Err("Only apply, import and state rm can write a state, and only their own \
                         projects'."
                        .to_owned())
                }
                Call::WriteState(state) => {
                    null(supervisor.ask(ledger.write_state(&state, part()?)).await?)
                }
                Call::AppendJournal(state, name) => {
                    let append = ledger.append_journal(&state, journal_name(&name)?, part()?);
                    null(supervisor.ask(append).await?)
                }
                Call::RemoveJournal(state, name) => {
                    null(supervisor.ask(ledger.remove_journal(&state, journal_name(&name)?)).await?)
                }
            };
            channel.send(&answer, &given).await?;
        }
    }

    /// Those that did not match an applied state were shown with its plan, which was let through.
    pub(super) async fn drop_stray_journals(&self) -> io::Result<()> {
        for project in self.projects.iter().filter(|it| it.summary.state == ProjectState::Applied) {
            let names = self.inherited.get(&project.state).filter(|_| self.may_write);
            for name in names.into_iter().flatten() {
                let _ =
                    self.supervisor.ask(self.ledger.remove_journal(&project.state, name)).await?;
            }
        }
        Ok(())
    }

    fn is_writable(&self, state: &StateKey) -> bool {
        self.inherited.get(state).is_some_and(|journals| self.may_write || !journals.is_empty())
    }

    /// Says who is in the way, if anyone is.
    async fn claim(&mut self, mut claims: Vec<Claim>) -> io::Result<Answer<Option<String>>> {
        // Of several on one state, the strongest stays.
        claims.sort_by(|a, b| a.state.cmp(&b.state).then(b.hold.cmp(&a.hold)));
        claims.dedup_by(|a, b| a.state == b.state);
        claims.retain(|claim| self.granted.get(&claim.state).is_none_or(|it| *it < claim.hold));
        if claims.is_empty() {
            return Ok(Ok(None));
        }
        let grant = self.supervisor.ask(self.ledger.claim(&claims)).await?;
        Ok(grant.map(|grant| match grant {
            Grant::Busy(holder) => Some(holder),
            Grant::Granted => {
                self.granted.extend(claims.into_iter().map(|claim| (claim.state, claim.hold)));
                None
            }
        }))
    }

    /// Without a hold there are no journals, since they may be those of an apply under way.
    async fn open(&mut self, claim: Claim) -> io::Result<Answer<BTreeMap<String, Bytes>>> {
        let state = claim.state.clone();
        if let Err(sentence) | Ok(Some(sentence)) = self.claim(vec![claim]).await? {
            return Ok(Err(sentence));
        }
        if self.granted.get(&state) == Some(&Hold::None) {
            return Ok(Ok(BTreeMap::new()));
        }
        let journals = self.supervisor.ask(self.ledger.journals(&state)).await?;
        if let Ok(journals) = &journals {
            self.inherited.entry(state).or_insert_with(|| journals.keys().cloned().collect());
        }
        Ok(journals)
    }

    async fn fetch(&mut self, wish: Wish) -> io::Result<Answer<Json>> {
        let key = blake3::hash(&serde_json::to_vec(&wish)?);
        if let Some(answer) = self.fetched.get(&key) {
            return Ok(answer.clone());
        }
        let login = match wish {
            Wish::Modules(_) => self.supervisor.ask(self.ledger.login_for_modules()).await?,
            Wish::Providers { .. } => Ok(None),
        };
        let login = match login {
            Ok(login) => login,
            Err(sentence) => return Ok(Err(sentence)),
        };
        let target = self.supervisor.dir.fetched().join(&key.to_hex()[..16]);
        tokio::fs::create_dir(&target).await?;
        let answer = self.supervisor.fetch(wish, target, login.as_ref()).await?;
        self.fetched.insert(key, answer.clone());
        Ok(answer)
    }

    fn note(&mut self, mut event: Progress) {
        let log = self.supervisor.log;
        let mask = |Project { summary, .. }: &mut Project| {
            let addresses = summary.destroyed.iter_mut().chain(&mut summary.replaced);
            addresses.chain([&mut summary.reason]).for_each(|line| *line = log.shown(line));
            summary.text = log.shown_text(&summary.text);
            summary.url = None;
        };
        match &mut event {
            Progress::Hook(hook) => hook.status = log.shown(&hook.status),
            Progress::Selected(projects) => {
                projects.iter_mut().for_each(mask);
                self.projects = projects.clone();
            }
            Progress::Ended(project) => {
                mask(project);
                let name = &project.summary.name;
                match self.projects.iter_mut().find(|it| it.summary.name == *name) {
                    Some(known) => *known = Project::clone(project),
                    None => self.projects.push(Project::clone(project)),
                }
            }
        }
        self.ledger.progress(event);
    }
}
