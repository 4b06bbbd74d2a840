//! Checks moves against the options and against what the configuration expanded to.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use purlin_eval::{Evaluation, Presence};
use purlin_model::{InstanceAddr, ModuleAddr, ModulePath, Target};
use purlin_syntax::{Diagnostic, Diagnostics};

use super::PlanOptions;
use crate::moves::{Declared, Moves, validate_moves};

/// A move changes state, so a partial plan must take in both of its ends.
pub(super) fn check_targets(moves: &Moves, options: &PlanOptions) -> Option<Diagnostic> {
    let covered =
        |list: &[Target], addr: &InstanceAddr| list.iter().any(|address| address.contains(addr));
    let left_out = |addr: &&InstanceAddr| {
        (!options.targets.is_empty() && !covered(&options.targets, addr))
            || covered(&options.excludes, addr)
    };
    let missed: BTreeSet<_> = moves
        .iter()
        .flat_map(|(from, to)| [from, to])
        .filter(left_out)
        .map(InstanceAddr::resource_addr)
        .collect();
    let (summary, flag, advice) = match options.targets.is_empty() {
        true => ("Moved resource instances excluded", "-exclude", "Drop"),
        false => ("Moved resource instances excluded by targeting", "-target", "Add"),
    };
    let list: String = missed.iter().map(|addr| format!("\n  {flag}='{addr}'")).collect();
    let detail = format!(
        "Instances in state have moved, and a plan must include both their old and new addresses. {advice} these options:{list}"
    );
    (!missed.is_empty()).then(|| Diagnostic::error(summary).detail(detail))
}

/// The evaluation must have finished.
pub(super) fn check_declared(run: &Evaluation) -> Diagnostics {
    validate_moves(run.program().config(), &Expanded(run))
}

struct Expanded<'a>(&'a Evaluation);

impl Declared for Expanded<'_> {
    fn module_instances(&self, path: &ModulePath) -> Vec<ModuleAddr> {
        path.0.iter().fold(vec![ModuleAddr::root()], |parents, name| {
            let children = |parent: ModuleAddr| {
                let keys = self
                    .0
                    .call_keys(&parent, name)
                    .now_or_never()
                    .and_then(Result::ok)
                    .unwrap_or_default();
                keys.into_iter().map(move |key| parent.child(name.clone(), key))
            };
            parents.into_iter().flat_map(children).collect()
        })
    }

    fn has_module_instance(&self, addr: &ModuleAddr) -> bool {
        self.0.has_module(addr).now_or_never() == Some(Ok(true))
    }

    fn has_resource_instance(&self, addr: &InstanceAddr) -> bool {
        let presence = self.0.presence(&addr.resource_addr()).now_or_never();
        matches!(presence, Some(Ok(Presence::Declared(instances))) if instances.contains(&addr.key))
    }
}
