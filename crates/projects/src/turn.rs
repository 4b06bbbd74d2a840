//! What a caller can do in one project, while it is that project's turn.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use purlin_model::{Plan, PlanMode, Project, Reason, Stage, Status};
use purlin_workdir::{InitOptions, Outcome, PlanRequest, Planned, Workdir};

use crate::apply::Job;
use crate::preview::status_of;
use crate::run::Run;
use crate::upstream::Forecast;
use crate::{Checkout, Member, ProjectEvent, Setup};

/// A project's turn in [`Checkout::take_turns`]. Its methods tell the watcher of any problem, and
/// their error is the status that the turn should end with.
pub struct Turn<'a> {
    pub(crate) checkout: &'a Checkout,
    pub(crate) at: usize,
    pub(crate) forecast: &'a Arc<Forecast>,
}

impl Turn<'_> {
    pub fn project(&self) -> &Project {
        &self.member().project
    }

    /// For the steps that follow.
    pub fn set_up(&self, setup: Setup) {
        *self.member().setup.lock() = setup;
    }

    pub fn init(&self, options: InitOptions) -> Result<(), Status> {
        self.with_run(async |run| {
            let turn = self.checkout.init_turn(self.member());
            let _turn = turn.lock().await;
            run.relay.send(ProjectEvent::Started(Stage::Init));
            run.workdir.init(options).await?;
            // Those with a place are about the configuration, and the plan will give them.
            let mut warnings = run.workdir.take_warnings();
            warnings.retain(|warning| warning.span.is_none());
            run.report(&warnings);
            Ok(())
        })
    }

    /// Plans as part of the preview, and gives the saved plan. It may rest on planned outputs, so
    /// only [`Self::apply`] and [`Self::renew`] can take it further.
    pub fn plan(&self, request: &PlanRequest) -> Result<(Status, Vec<u8>), Status> {
        self.with_run(async |run| {
            let planned = self.checkout.plan_ready(self.at, run, request, self.forecast).await?;
            let saved = tokio::task::block_in_place(|| run.workdir.seal(&planned))?;
            Ok((status_of(&planned.plan), saved))
        })
    }

    /// Makes a plan that another program saved part of the preview.
    pub fn adopt(&self, saved: Vec<u8>, request: &PlanRequest) -> Result<Status, Status> {
        self.with_run(async |run| {
            let planned = self.unseal(run, saved, request).await?;
            run.show(&planned)?;
            Ok(status_of(&planned.plan))
        })
    }

    /// Applies a saved plan, or one made on the real outputs that stays within it.
    pub fn apply(&self, saved: Vec<u8>, request: &PlanRequest) -> Result<Status, Status> {
        self.with_job(saved, request, async |job, planned, is_outdated| {
            job.apply(planned, is_outdated).await
        })
    }

    /// Gives the plan that [`Self::apply`] would apply, for another program to, and the status that
    /// the project will then have. Without a plan, nothing may be applied.
    pub fn renew(
        &self,
        saved: Vec<u8>,
        request: &PlanRequest,
    ) -> Result<(Status, Option<Vec<u8>>), Status> {
        self.with_job(saved, request, async |job, planned, is_outdated| {
            job.renew(planned, is_outdated).await
        })
    }

    /// Blocking work in the root module.
    pub fn visit<T>(&self, work: impl FnOnce(&Workdir) -> Outcome<T>) -> Result<T, Status> {
        let run = self.checkout.reader(self.at, self.forecast);
        run.conclude(work(&run.workdir))
    }

    fn member(&self) -> &Member {
        &self.checkout.members[self.at]
    }

    /// Each step has a root module of its own, since the setup may have changed.
    fn with_run<T>(&self, work: impl AsyncFnOnce(&Run) -> Outcome<T>) -> Result<T, Status> {
        let run = self.checkout.reader(self.at, self.forecast);
        let outcome = self.checkout.settings.runtime.block_on(async {
            let outcome = work(&run).await;
            run.workdir.close().await;
            outcome
        });
        run.conclude(outcome)
    }

    fn with_job<T>(
        &self,
        saved: Vec<u8>,
        request: &PlanRequest,
        work: impl AsyncFnOnce(&Job<'_>, &mut Planned, bool) -> Outcome<T>,
    ) -> Result<T, Status> {
        self.with_run(async |run| {
            let mut planned = self.unseal(run, saved, request).await?;
            let (plan, Member { project, needs, survey, .. }) = (&planned.plan, self.member());
            let is_destroy = plan.mode == PlanMode::Destroy;
            if is_destroy {
                run.relay.secrets.learn_concealed(plan);
            }
            let reads_states = !survey.remote_states.is_empty()
                || !survey.unknown_states.is_empty()
                || survey.lacks_modules;
            let is_outdated = !is_destroy && (reads_states || !needs.is_empty());
            let (request, moved) = (&as_it_was_made(plan, request), &AtomicBool::new(false));
            let job = Job { project, run, request, approval: None, moved };
            let outcome = work(&job, &mut planned, is_outdated).await;
            run.unlock(&mut planned);
            run.report(planned.owed_replacements().as_slice());
            outcome
        })
    }

    async fn unseal(&self, run: &Run, saved: Vec<u8>, request: &PlanRequest) -> Outcome<Planned> {
        let name = format!("The plan for {}", self.project().name);
        self.forecast.tell_secrets(self.at, &run.relay.secrets);
        let mut planned = run.workdir.unseal(saved, name, request.state.clone()).await?;
        run.unlock(&mut planned);
        self.forecast.publish(self.at, planned.plan.clone(), &run.relay.secrets);
        Ok(planned)
    }
}

/// The caller does not know the flags of a plan that another program made.
fn as_it_was_made(plan: &Plan, request: &PlanRequest) -> PlanRequest {
    let replaced = plan.changes.iter().filter(|it| it.reason == Some(Reason::ReplaceByRequest));
    let mut request = PlanRequest { mode: plan.mode, ..request.clone() };
    if request.replace.is_empty() {
        request.replace = replaced.map(|change| change.addr.instance.clone()).collect();
    }
    request
}
