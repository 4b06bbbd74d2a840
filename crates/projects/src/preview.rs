//! Plans every project, each on the outputs that those before it are planned to have.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use purlin_model::{Plan, PlanMode, Stage, Status, Tally};
use purlin_workdir::{Locking, Outcome, PlanRequest, Planned};

use crate::run::Run;
use crate::schedule::{self, Pace};
use crate::secrets::Secrets;
use crate::upstream::{Forecast, Reader};
use crate::{Checkout, ProjectEvent, Report};

/// The plans of all selected projects. It holds no lock.
pub struct Preview {
    /// The options that every project was planned with.
    pub(crate) request: PlanRequest,
    pub(crate) forecast: Arc<Forecast>,
    /// By member.
    pub(crate) statuses: Vec<Option<Status>>,
    /// By member, for those whose planning succeeded.
    pub(crate) parts: Vec<Mutex<Option<Part>>>,
    /// It came from a file, so nobody can approve more than it holds.
    pub(crate) is_saved: bool,
    pub(crate) report: Report,
}

pub(crate) struct Part {
    pub(crate) run: Run,
    pub(crate) planned: Planned,
}

impl Preview {
    pub fn report(&self) -> &Report {
        &self.report
    }

    pub fn mode(&self) -> PlanMode {
        self.request.mode
    }

    pub fn has_changes(&self) -> bool {
        self.report.iter().any(|(_, status)| matches!(status, Status::Changed { .. }))
    }
}

impl Checkout {
    /// `request` is for each project, and must name no file.
    pub fn preview(&mut self, request: PlanRequest) -> Preview {
        let is_destroy = request.mode == PlanMode::Destroy;
        let forecast = Arc::new(Forecast::new(&self.members, !is_destroy));
        let parts: Vec<_> = self.members.iter().map(|_| Mutex::new(None)).collect();
        self.reserve_workspaces(request.state.locking);
        // Also a destroy is planned forwards: only a project's plan tells which secrets it passes on.
        let pace =
            Pace { is_parallel: self.rules.parallel_plan, is_reversed: false, skips: !is_destroy };
        let mut statuses = schedule::in_order(self, pace, &|at| {
            let (run, mut kept) = (self.reader(at, &forecast), None);
            let status = self.turn(&self.members[at], &run, async || {
                let planned = self.plan_one(at, &run, &request, &forecast).await?;
                Ok(status_of(&kept.insert(planned).plan))
            });
            *parts[at].lock() = kept.map(|planned| Part { run, planned });
            status
        });
        forecast.reads().into_iter().for_each(|(reader, owner)| self.add_need(reader, owner));
        schedule::hold_up(self, is_destroy, &mut statuses);
        for (part, status) in parts.iter().zip(&statuses) {
            part.lock().take_if(|_| matches!(status, Some(Status::Skipped(_))));
        }
        Preview {
            request,
            forecast,
            report: self.report(&statuses),
            statuses,
            parts,
            is_saved: false,
        }
    }

    /// Lets the workspaces of one store be planned side by side, also before they exist.
    pub(crate) fn reserve_workspaces(&self, locking: Locking) {
        let workspaces: BTreeSet<_> = self.projects().map(|project| &project.workspace).collect();
        if workspaces.len() < 2 || matches!(locking, Locking::Off) {
            return;
        }
        let turn = Mutex::new(());
        schedule::map(self, |_, member| {
            let is_plain =
                member.project.workflow.is_none() && member.setup.lock().backend.is_empty();
            let runs = member.is_selected && is_plain;
            if runs && schedule::interruption(self).is_none() {
                // A failure is left for the project's own turn to meet and report.
                let _ = self.scout(member).reserve_workspace(locking, &turn);
            }
        });
    }

    async fn plan_one(
        &self,
        at: usize,
        run: &Run,
        request: &PlanRequest,
        forecast: &Forecast,
    ) -> Outcome<Planned> {
        self.init_if_needed(&self.members[at], run, true).await?;
        self.plan_ready(at, run, request, forecast).await
    }

    /// Plans a project that needs no `init`.
    pub(crate) async fn plan_ready(
        &self,
        at: usize,
        run: &Run,
        request: &PlanRequest,
        forecast: &Forecast,
    ) -> Outcome<Planned> {
        let member = &self.members[at];
        run.relay.send(ProjectEvent::Started(Stage::Plan));
        forecast.tell_secrets(at, &run.relay.secrets);
        let allow_deferral = request.allow_deferral || forecast.has_unknowns_for(at);
        let mut planned =
            run.workdir.plan(PlanRequest { allow_deferral, ..request.clone() }).await?;
        run.unlock(&mut planned);
        run.show(&planned)?;
        match request.mode {
            PlanMode::Destroy => run.report(&self.stranded_readers(member, &planned.plan)),
            _ => self.check_readers(member, &planned.plan)?,
        }
        forecast.publish(at, planned.plan.clone(), &run.relay.secrets);
        Ok(planned)
    }

    pub(crate) fn reader(&self, at: usize, forecast: &Arc<Forecast>) -> Run {
        let secrets = Arc::<Secrets>::default();
        let reader = Reader { forecast: forecast.clone(), at, secrets: secrets.clone() };
        self.run(&self.members[at], secrets, Some(Arc::new(reader)))
    }
}

pub(crate) fn status_of(plan: &Plan) -> Status {
    match plan.is_applyable() {
        true => Status::Changed {
            tally: Tally::of(&plan.changes),
            deferred: plan.deferred.changes.len(),
        },
        false => Status::Unchanged,
    }
}
