//! What a project's `terraform_remote_state` blocks see of the other projects.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use purlin_model::{Action, OutputValue, Plan, PlanMode};
use purlin_syntax::Diagnostic;
use purlin_value::{Marks, Value};
use purlin_workdir::{StateId, Upstream};

use crate::secrets::Secrets;
use crate::{Member, Outputs};

/// The plans of one preview, as they are made.
pub(crate) struct Forecast {
    /// The selected members, by their states.
    owners: BTreeMap<StateId, usize>,
    slots: Vec<Slot>,
    /// In a destroy, dependants go first, and so find the outputs as they are.
    shows_plans: bool,
    is_over: AtomicBool,
    /// Each member that has read another's state, with that other.
    reads: Mutex<BTreeSet<(usize, usize)>>,
}

struct Slot {
    name: String,
    needs: Vec<usize>,
    group: i64,
    /// Which states it reads will show only while it is planned.
    may_read_more: bool,
    plan: OnceLock<Arc<Plan>>,
    /// What its outputs hold or pass on, before the plan and after.
    secrets: OnceLock<Vec<Value>>,
}

impl Forecast {
    pub(crate) fn new(members: &[Member], shows_plans: bool) -> Self {
        let selected = members.iter().enumerate().filter(|(_, member)| member.is_selected);
        let slot = |member: &Member| Slot {
            name: member.project.name.clone(),
            needs: member.needs.clone(),
            group: member.group,
            may_read_more: !member.survey.unknown_states.is_empty() || member.survey.lacks_modules,
            plan: OnceLock::new(),
            secrets: OnceLock::new(),
        };
        Self {
            owners: selected
                .filter_map(|(at, member)| Some((member.own_state()?.clone(), at)))
                .collect(),
            slots: members.iter().map(slot).collect(),
            shows_plans,
            is_over: false.into(),
            reads: Mutex::default(),
        }
    }

    pub(crate) fn publish(&self, at: usize, plan: Arc<Plan>, known: &Secrets) {
        let secret = plan.outputs.values().filter(|output| known.hides(output));
        let secrets = secret.flat_map(|output| [output.before.clone(), output.after.clone()]);
        let _ = self.slots[at].secrets.set(secrets.collect());
        let _ = self.slots[at].plan.set(plan);
    }

    /// Its state can hold the secrets of those that it needs, even if this run does not read them.
    pub(crate) fn tell_secrets(&self, reader: usize, known: &Secrets) {
        self.slots[reader].needs.iter().for_each(|&owner| self.slots[owner].tell_secrets(known));
    }

    pub(crate) fn reads(&self) -> BTreeSet<(usize, usize)> {
        self.reads.lock().clone()
    }

    /// From here on, every project reads only what is stored.
    pub(crate) fn end(&self) {
        self.is_over.store(true, Ordering::Release);
    }

    /// Whether a project that this one may read leaves an output unknown.
    pub(crate) fn has_unknowns_for(&self, reader: usize) -> bool {
        let is_vague =
            |plan: &Arc<Plan>| plan.outputs.values().any(|it| !it.after.is_wholly_known());
        let has_unknowns = |at: usize| self.slots[at].plan.get().is_some_and(is_vague);
        let Slot { needs, may_read_more, .. } = &self.slots[reader];
        self.shows_plans
            && match may_read_more {
                true => (0..reader).any(|at| has_unknowns(at) && self.comes_before(at, reader)),
                false => needs.iter().copied().any(has_unknowns),
            }
    }

    pub(crate) fn comes_before(&self, earlier: usize, later: usize) -> bool {
        let (mut pending, mut seen) = (vec![later], HashSet::new());
        while let Some(at) = pending.pop() {
            if self.slots[at].needs.contains(&earlier)
                || self.slots[earlier].group < self.slots[at].group
            {
                return true;
            }
            pending.extend(self.slots[at].needs.iter().filter(|&&need| seen.insert(need)));
        }
        false
    }
}

impl Slot {
    fn tell_secrets(&self, known: &Secrets) {
        self.secrets.get().into_iter().flatten().for_each(|secret| known.learn(secret));
    }
}

/// One project's view.
pub(crate) struct Reader {
    pub(crate) forecast: Arc<Forecast>,
    pub(crate) at: usize,
    pub(crate) secrets: Arc<Secrets>,
}

impl Upstream for Reader {
    fn planned(&self, state: &StateId) -> Result<Option<Outputs>, Diagnostic> {
        let forecast = &*self.forecast;
        let Some(&owner) = forecast.owners.get(state).filter(|&&owner| owner != self.at) else {
            return Ok(None);
        };
        let slot @ Slot { name, plan, .. } = &forecast.slots[owner];
        if !forecast.comes_before(owner, self.at) {
            return Err(Diagnostic::error("Projects are not ordered")
                .detail(format!(
                    "This reads the state of the project \"{name}\". Which state it reads was not known before planning, so nothing makes it wait for that project."
                ))
                .hint(format!("Add \"{name}\" to this project's depends_on in purlin.yaml.")));
        }
        forecast.reads.lock().insert((self.at, owner));
        slot.tell_secrets(&self.secrets);
        let is_shown = |plan: &&Arc<Plan>| forecast.shows_plans && plan.mode != PlanMode::Destroy;
        let Some(plan) = plan.get().filter(is_shown) else { return Ok(None) };
        let is_stored = plan.prior_state.stamp.is_some()
            && plan.outputs.values().all(|change| change.action == Action::NoOp);
        Ok((!is_stored && !forecast.is_over.load(Ordering::Acquire)).then(|| outputs_after(plan)))
    }

    fn conceal(&self, state: Option<&StateId>, outputs: &mut Outputs) {
        let owner = state.and_then(|state| self.forecast.owners.get(state));
        let plan = owner.and_then(|&owner| self.forecast.slots[owner].plan.get());
        for (name, output) in outputs {
            // An output that passes on a third project's secret is stored as an ordinary one.
            let passes_secret =
                plan.and_then(|plan| plan.outputs.get(name)).is_some_and(|it| it.after_sensitive);
            if output.sensitive || passes_secret {
                self.secrets.learn(&output.value);
                output.value = output.value.clone().with_marks(Marks::CONCEALED);
            }
        }
    }
}

pub(crate) fn outputs_after(plan: &Plan) -> Outputs {
    let mut outputs = plan.prior_state.outputs.clone();
    for (name, change) in &plan.outputs {
        let (value, sensitive) = (change.after.clone(), change.after_sensitive);
        // A null output is not stored.
        match value.is_null() {
            true => outputs.remove(name),
            false => {
                outputs.insert(name.clone(), OutputValue { value, sensitive, deprecated: None })
            }
        };
    }
    outputs
}
