//! Turns the last pass's draft into a plan.

use std::collections::{BTreeMap, BTreeSet};

use purlin_eval::{NodeId, Program};
use purlin_model::{Action, Change, Graph, InstanceAddr, ModuleAddr, OutputChange, Plan, PlanMode};
use purlin_syntax::Diagnostics;
use purlin_value::{Path, Str};

use super::{Draft, Job, graph, rollout};

impl Job {
    pub(super) fn assemble(&self, draft: Draft, problems: &mut Diagnostics) -> Plan {
        let Draft {
            mut entries,
            steps,
            mut drift,
            outputs,
            module_outputs,
            checks,
            prior_state,
            deferred,
            census,
        } = draft;
        let (program, options) = (&self.compiled.program, &self.options);
        entries.sort_unstable_by(|a, b| a.change.addr.cmp(&b.change.addr));
        drift.sort_unstable_by(|a, b| a.addr.cmp(&b.addr));
        let rollouts = self.rollouts.iter().filter(|_| options.mode != PlanMode::RefreshOnly);
        let rollouts =
            rollouts.map(|it| rollout::draft(it, &entries, &census, &deferred)).collect();
        let graph = match problems.has_errors() {
            true => Graph::default(),
            false => problems
                .take(graph::build(
                    program,
                    &prior_state,
                    &entries,
                    steps,
                    rollouts,
                    options.ordering,
                ))
                .unwrap_or_default(),
        };
        if options.mode == PlanMode::Normal
            && !(options.targets.is_empty() && options.excludes.is_empty())
        {
            let config = &self.context.config;
            problems
                .extend(graph.rollouts.iter().filter_map(|it| rollout::skipped_checks(config, it)));
        }
        let (mut variables, mut ephemeral_variables) = (BTreeMap::new(), BTreeSet::new());
        for (name, variable) in &self.context.config.root.module.variables {
            let given = options.inputs.get(name).map(|input| input.value.clone());
            if !variable.ephemeral {
                variables.extend(
                    given.or_else(|| variable.default.clone()).map(|value| (name.clone(), value)),
                );
            } else if given.is_some() {
                ephemeral_variables.insert(name.clone());
            }
        }
        let changes: Vec<_> = entries.into_iter().map(|entry| entry.change).collect();
        Plan {
            mode: options.mode,
            timestamp: self.timestamp,
            variables,
            ephemeral_variables,
            targets: options.targets.clone(),
            excludes: options.excludes.clone(),
            relevant_attributes: relevant_attributes(program, &changes, &outputs, module_outputs),
            changes,
            drift,
            outputs,
            checks,
            prior_state,
            base_digest: None,
            graph,
            errored: problems.has_errors(),
            deferred,
            precise: options.precise,
        }
    }
}

/// Child modules' outputs are not stored, so OpenTofu takes each of them for a change.
fn relevant_attributes(
    program: &Program,
    changes: &[Change],
    outputs: &BTreeMap<Str, OutputChange>,
    module_outputs: Vec<(ModuleAddr, NodeId)>,
) -> Vec<(InstanceAddr, Path)> {
    let mut changed: Vec<_> = changes
        .iter()
        .filter(|change| change.action != Action::NoOp)
        .map(|change| &change.addr.instance)
        .collect();
    changed.dedup_by(|a, b| a.resource == b.resource && a.module == b.module);
    let resources = changed
        .into_iter()
        .filter_map(|addr| Some((addr.module.clone(), program.find_resource(&addr.block())?.node)));
    let is_changed =
        |name: &Str| outputs.get(name).is_some_and(|change| change.action != Action::NoOp);
    let outputs = program
        .root_outputs()
        .filter(|(name, _)| is_changed(name))
        .map(|(_, node)| (ModuleAddr::root(), node));
    program.contributors(resources.chain(outputs).chain(module_outputs))
}
