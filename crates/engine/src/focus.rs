//! Which instances a `-precise` run starts from. The evaluator finds what those need.

use purlin_eval::{Focus, Interest};
use purlin_model::{Action, InstanceAddr, InstanceKey, ModuleAddr, Plan, ResourceAddr, Target};
use purlin_value::Str;
use rustc_hash::FxHashSet;

/// What `-target` names.
pub(crate) struct Targeted(pub(crate) Vec<Target>);

impl Focus for Targeted {
    fn call(&self, module: &ModuleAddr, name: &str) -> Interest {
        let leads_there = |target: &Target| {
            let steps = &target.module().0;
            steps.starts_with(&module.0)
                && steps.get(module.0.len()).is_some_and(|step| &*step.name == name)
        };
        wanted_if(self.0.iter().any(|it| leads_there(it) || it.contains_module(module)))
    }

    fn resource(&self, addr: &ResourceAddr) -> Interest {
        wanted_if(self.0.iter().any(|target| match target {
            Target::Instance(named) => named.resource_addr() == *addr,
            _ => target.contains(&addr.instance(InstanceKey::None)),
        }))
    }

    fn instance(&self, addr: &InstanceAddr) -> Interest {
        wanted_if(self.0.iter().any(|target| target.contains(addr)))
    }

    fn root_output(&self, _: &str) -> Interest {
        Interest::IfPossible
    }
}

/// All but what `-exclude` names.
pub(crate) struct Excluding(pub(crate) Vec<Target>);

impl Focus for Excluding {
    fn call(&self, module: &ModuleAddr, name: &str) -> Interest {
        let call = Target::Module(module.child(name.into(), InstanceKey::None));
        // An output that rests on no resource can be read even from an excluded module.
        wanted_if(!self.0.iter().any(|it| *it == call || it.contains_module(module)))
    }

    fn resource(&self, addr: &ResourceAddr) -> Interest {
        let mut wholes = self.0.iter().filter(|it| !matches!(it, Target::Instance(_)));
        never_if(wholes.any(|exclude| exclude.contains(&addr.instance(InstanceKey::None))))
    }

    fn instance(&self, addr: &InstanceAddr) -> Interest {
        never_if(self.0.iter().any(|exclude| exclude.contains(addr)))
    }

    fn root_output(&self, _: &str) -> Interest {
        Interest::IfPossible
    }
}

/// What a plan took in.
#[derive(Default)]
pub(crate) struct InPlan {
    calls: FxHashSet<(ModuleAddr, Str)>,
    resources: FxHashSet<ResourceAddr>,
    instances: FxHashSet<InstanceAddr>,
    outputs: FxHashSet<Str>,
}

impl InPlan {
    pub(crate) fn of(plan: &Plan) -> Self {
        let outputs = plan.outputs.keys().cloned().collect();
        let mut planned = Self { outputs, ..Self::default() };
        for change in plan.changes.iter().filter(|change| is_desired(change.action)) {
            let addr = &change.addr.instance;
            planned.instances.insert(addr.clone());
            if planned.resources.insert(addr.resource_addr()) {
                let modules = std::iter::successors(Some(addr.module.clone()), ModuleAddr::parent);
                planned.calls.extend(
                    modules.filter_map(|it| Some((it.parent()?, it.0.last()?.name.clone()))),
                );
            }
        }
        planned
    }
}

impl Focus for InPlan {
    fn call(&self, module: &ModuleAddr, name: &str) -> Interest {
        wanted_if(self.calls.contains(&(module.clone(), name.into())))
    }

    fn resource(&self, addr: &ResourceAddr) -> Interest {
        wanted_if(self.resources.contains(addr))
    }

    fn instance(&self, addr: &InstanceAddr) -> Interest {
        wanted_if(self.instances.contains(addr))
    }

    fn root_output(&self, name: &str) -> Interest {
        wanted_if(self.outputs.contains(name))
    }
}

fn is_desired(action: Action) -> bool {
    !matches!(action, Action::Open | Action::Delete | Action::Forget)
}

fn wanted_if(is_wanted: bool) -> Interest {
    if is_wanted { Interest::Wanted } else { Interest::IfNeeded }
}

fn never_if(is_excluded: bool) -> Interest {
    if is_excluded { Interest::Never } else { Interest::Wanted }
}
