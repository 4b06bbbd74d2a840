//! Carries out a preview, planning each dependant again on the outputs that really came about.

use std::sync::atomic::{AtomicBool, Ordering};

use purlin_model::{
    Departure, DepartureKind, Plan, PlanMode, Project, Stage, Status, Tally, Target,
};
use purlin_syntax::Diagnostic;
use purlin_workdir::{Outcome, PlanRequest, Planned, Resumed};

use crate::bounds::departures;
use crate::preview::{Part, status_of};
use crate::readers::removed_outputs;
use crate::run::Run;
use crate::schedule::{self, Pace};
use crate::{Checkout, Member, Preview, ProjectEvent, Report};

/// Decides whether a project's plan, which the watcher has just been shown, may go outside the
/// preview. It may block, and is never asked about a saved preview.
pub type Approval<'a> = &'a (dyn Fn(&Project) -> Result<bool, Diagnostic> + Sync);

const DEFERRED_WORK: &str = "deferred work remains";

impl Checkout {
    /// Applies the projects that were planned without an error, apart from those that a failure holds up.
    pub fn apply(&self, preview: Preview, approval: Approval<'_>) -> Report {
        preview.forecast.end();
        let is_destroy = preview.mode() == PlanMode::Destroy;
        // By member: whether its state is now other than its dependants' previews found it.
        let moved: Vec<_> = self.members.iter().map(|_| AtomicBool::new(false)).collect();
        let pace =
            Pace { is_parallel: self.rules.parallel_apply, is_reversed: is_destroy, skips: true };
        let mut statuses = schedule::in_order(self, pace, &|at| {
            let member = &self.members[at];
            let Some(Part { run, mut planned }) = preview.parts[at].lock().take() else {
                return preview.statuses[at].clone().expect("a selected project has a status");
            };
            if let Some(reason) = self.held_back(at, &planned.plan, &preview) {
                return schedule::skip(self, member, reason);
            }
            preview.forecast.tell_secrets(at, &run.relay.secrets);
            if is_destroy {
                // Destroy provisioners get these values from state, without their marks.
                run.relay.secrets.learn_concealed(&planned.plan);
            }
            let has_moved = |other: usize| moved[other].load(Ordering::Acquire);
            let follows_change =
                (0..at).any(|it| has_moved(it) && preview.forecast.comes_before(it, at));
            // A state that it reads can also have changed while the preview waited.
            let is_dependant =
                !member.needs.is_empty() && (preview.is_saved || planned.plan.is_applyable());
            let job = Job {
                project: &member.project,
                run: &run,
                request: &preview.request,
                approval: (!preview.is_saved).then_some(approval),
                moved: &moved[at],
            };
            self.turn(member, &run, async || {
                let status =
                    job.apply(&mut planned, !is_destroy && (follows_change || is_dependant)).await;
                run.unlock(&mut planned);
                run.report(planned.owed_replacements().as_slice());
                status
            })
        });
        // A project that failed in the preview did so whatever became of those before it.
        for (status, earlier) in statuses.iter_mut().zip(preview.statuses) {
            if matches!(earlier, Some(Status::Failed(_))) {
                *status = earlier;
            }
        }
        self.report(&statuses)
    }

    /// Nothing is taken away while a project that may need it cannot be planned.
    fn held_back(&self, at: usize, plan: &Plan, preview: &Preview) -> Option<String> {
        let is_unordered = |(member, status): &(&Member, &Option<Status>)| {
            let survey = &member.survey;
            matches!(status, Some(Status::Failed(_)))
                && (survey.variables.is_none()
                    || survey.lacks_modules
                    || !survey.unknown_states.is_empty())
        };
        if plan.mode == PlanMode::Destroy
            && let Some((other, _)) = self.members.iter().zip(&preview.statuses).find(is_unordered)
        {
            return Some(format!(
                "{} failed, and what it depends on cannot be told",
                other.project.name
            ));
        }
        let output = removed_outputs(plan).next()?;
        let (reader, _) = self.members.iter().zip(&preview.statuses).find(|(member, status)| {
            member.needs.contains(&at) && matches!(status, Some(Status::Failed(_)))
        })?;
        Some(format!(
            "it removes the output \"{output}\", and {} failed to plan without it",
            reader.project.name
        ))
    }
}

/// One project's apply.
pub(crate) struct Job<'a> {
    pub(crate) project: &'a Project,
    pub(crate) run: &'a Run,
    pub(crate) request: &'a PlanRequest,
    /// `None` for a saved preview.
    pub(crate) approval: Option<Approval<'a>>,
    pub(crate) moved: &'a AtomicBool,
}

impl Job<'_> {
    pub(crate) async fn apply(&self, planned: &mut Planned, is_outdated: bool) -> Outcome<Status> {
        let (Run { workdir, relay }, preview) = (self.run, planned.plan.clone());
        let mut verdict = self.resume(planned, is_outdated).await?;
        let (mut tally, mut has_changed) = (Tally::default(), false);
        loop {
            if let Verdict::Stop(reason) = verdict {
                return Ok(Status::Incomplete(tally, reason.to_owned()));
            }
            has_changed |= planned.plan.is_applyable();
            self.moved.fetch_or(has_changed, Ordering::Release);
            planned.check_progress()?;
            let mut applied = workdir.apply(planned).await?;
            if !applied.errors.is_empty() {
                return Err(applied.errors);
            }
            tally = applied.tally;
            if self.approval.is_some() && planned.has_next_round() {
                workdir.next_round(planned, &applied).await?;
                verdict = self.judge(&preview, planned)?;
                continue;
            }
            relay.secrets.conceal_outputs(&mut applied.state.outputs, &planned.plan);
            relay.send(ProjectEvent::Applied(tally, &applied.state.outputs));
            let is_deferred = !planned.plan.is_complete() && preview.mode != PlanMode::RefreshOnly;
            return Ok(match verdict {
                _ if is_deferred => Status::Incomplete(tally, DEFERRED_WORK.to_owned()),
                Verdict::LeaveDeferred => Status::Incomplete(tally, DEFERRED_WORK.to_owned()),
                _ if has_changed => Status::Changed { tally, deferred: 0 },
                _ => Status::Unchanged,
            });
        }
    }

    /// Saves the plan that [`Self::apply`] would start with, if any, and tells how that would end.
    pub(crate) async fn renew(
        &self,
        planned: &mut Planned,
        is_outdated: bool,
    ) -> Outcome<(Status, Option<Vec<u8>>)> {
        let status = match self.resume(planned, is_outdated).await? {
            Verdict::Stop(reason) => {
                return Ok((Status::Incomplete(Tally::default(), reason.to_owned()), None));
            }
            Verdict::Proceed if planned.plan.is_complete() => status_of(&planned.plan),
            _ => Status::Incomplete(Tally::of(&planned.plan.changes), DEFERRED_WORK.to_owned()),
        };
        let saved = tokio::task::block_in_place(|| self.run.workdir.seal(planned))?;
        Ok((status, Some(saved)))
    }

    /// Locks the state, and brings the plan up to date.
    async fn resume(&self, planned: &mut Planned, is_outdated: bool) -> Outcome<Verdict> {
        let (Run { workdir, relay }, preview) = (self.run, planned.plan.clone());
        relay.send(ProjectEvent::Started(Stage::Apply));
        let resumed = workdir.resume(planned, self.request.state.clone()).await?;
        match &resumed.staleness {
            Some(stale) if self.approval.is_none() => return Err(stale.clone().into()),
            Some(_) => self.moved.store(true, Ordering::Release),
            None if is_outdated => {}
            None => return Ok(Verdict::Proceed),
        }
        self.plan_again(&preview, planned, &resumed).await
    }

    /// Replaces the plan with one made on what is stored now.
    async fn plan_again(
        &self,
        preview: &Plan,
        planned: &mut Planned,
        resumed: &Resumed,
    ) -> Outcome<Verdict> {
        let mut request = PlanRequest {
            // What the preview put off is taken up in rounds.
            allow_deferral: self.request.allow_deferral || !preview.is_complete(),
            targets: preview.targets.clone(),
            excludes: preview.excludes.clone(),
            ..self.request.clone()
        };
        self.run.workdir.plan_again(planned, resumed, &request).await?;
        let verdict = self.judge(preview, planned)?;
        if verdict != Verdict::LeaveDeferred {
            return Ok(verdict);
        }
        if request.targets.is_empty() {
            request.excludes.extend(deferred_parts(preview));
            self.run.workdir.plan_again(planned, resumed, &request).await?;
            self.run.workdir.take_warnings();
        }
        let is_within = planned.errors.is_empty() && departures(preview, &planned.plan).is_empty();
        Ok(if is_within { verdict } else { Verdict::Stop(DEFERRED_WORK) })
    }

    /// Says whether a new plan may be applied, after showing it if it goes outside the preview.
    fn judge(&self, preview: &Plan, planned: &Planned) -> Outcome<Verdict> {
        let found = departures(preview, &planned.plan);
        if found.is_empty() && planned.errors.is_empty() {
            // The preview gave the warnings.
            self.run.workdir.take_warnings();
            return Ok(Verdict::Proceed);
        }
        self.run.show(planned)?;
        self.run.report(&[]);
        self.run.relay.send(ProjectEvent::Departed(&found));
        let is_deferred = |departure: &Departure| departure.kind == DepartureKind::Deferred;
        Ok(match self.approval {
            Some(approves) if approves(self.project)? => Verdict::Proceed,
            Some(_) => Verdict::Stop("its new plan was not approved"),
            None if found.iter().all(is_deferred) => Verdict::LeaveDeferred,
            None => Verdict::Stop("new work remains, outside the saved preview"),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Proceed,
    /// All but what the preview deferred may be applied.
    LeaveDeferred,
    Stop(&'static str),
}

fn deferred_parts(plan: &Plan) -> impl Iterator<Item = Target> {
    let instances = plan.deferred.changes.iter().map(|deferred| &deferred.change.addr.instance);
    let known = instances.filter(|addr| !plan.deferred.is_in_unknown_expansion(addr));
    plan.deferred.expansions.iter().cloned().chain(known.cloned().map(Target::Instance))
}
