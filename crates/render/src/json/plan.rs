//! A plan: its changes, the values that they lead to, and what it was made from.

use std::collections::BTreeMap;

use purlin_config::Config;
use purlin_model::{
    Action, Change, InstanceKey, OPENTOFU_VERSION, OutputChange, Plan, PlanMode, Reason,
    ResourceMode, Schemas,
};
use purlin_value::Value;

use super::modules::ModuleTree;
use super::writer::Json;
use super::{checks, config, state};
use crate::plan::deferral_name;

pub(super) fn write(json: &mut Json, plan: &Plan, config: &Config, schemas: &Schemas) {
    json.object(|json| {
        json.key("format_version").string("1.2");
        json.key("terraform_version").string(OPENTOFU_VERSION);
        write_variables(json, plan, config);
        json.key("planned_values").object(|json| write_planned_values(json, plan, schemas));
        // A move alone is drift only when nothing else would report it.
        let is_drift =
            |it: &&Change| it.action != Action::NoOp || plan.mode == PlanMode::RefreshOnly;
        write_changes(json, "resource_drift", plan.drift.iter().filter(is_drift), schemas);
        write_changes(json, "resource_changes", plan.changes.iter(), schemas);
        json.list("deferred_changes", &plan.deferred.changes, |json, deferred| {
            json.object(|json| {
                json.key("reason").string(deferral_name(deferred.reason));
                json.key("resource_change")
                    .object(|json| write_change(json, &deferred.change, schemas));
            });
        });
        json.list("rollouts", &plan.graph.rollouts, |json, rollout| {
            json.literal(crate::rollout::json::planned(rollout))
        });
        json.map("output_changes", &plan.outputs, write_output_change);
        if !plan.prior_state.is_empty() {
            state::write_prior(json.key("prior_state"), &plan.prior_state, schemas);
        }
        config::write(json.key("configuration"), config, schemas);
        write_relevant_attributes(json, plan);
        checks::write(json, &plan.checks);
        if let Ok(time) = jiff::Timestamp::try_from(plan.timestamp) {
            json.key("timestamp").shown(format_args!("{time:.0}"));
        }
        // OpenTofu has no such member.
        if plan.deferred.allowed {
            json.key("complete").literal(plan.is_complete());
        }
        json.key("errored").literal(plan.errored);
    });
}

fn write_variables(json: &mut Json, plan: &Plan, config: &Config) {
    let declared = config.root.module.variables.iter();
    let defaults = declared.filter_map(|(name, variable)| Some((name, variable.default.as_ref()?)));
    let values: BTreeMap<_, _> = defaults.chain(&plan.variables).collect();
    json.map("variables", values, |json, value| {
        json.object(|json| json.key("value").known_parts(value))
    });
}

fn write_planned_values(json: &mut Json, plan: &Plan, schemas: &Schemas) {
    let outputs = plan.outputs.iter().filter(|(_, output)| output.action != Action::Delete);
    json.map("outputs", outputs, |json, output| {
        json.object(|json| {
            json.key("sensitive").literal(is_sensitive(output));
            if output.after.is_wholly_known() {
                json.key("type").ty(output.after.ty());
                json.key("value").known_parts(&output.after);
            }
        });
    });
    let remaining =
        plan.changes.iter().filter(|it| it.addr.deposed.is_none() && it.action != Action::Delete);
    let mut remaining: Vec<_> = remaining.map(|it| (it.addr.instance.to_string(), it)).collect();
    remaining.sort_by(|(a, _), (b, _)| a.cmp(b));
    let tree = ModuleTree::of(remaining, |(_, change)| &change.addr.instance.module);
    tree.write(json.key("root_module"), "", &|json, (address, change)| {
        let (addr, provider) = (&change.addr.instance, &change.provider.config.provider);
        let Some(schema) = json.schema(schemas, provider, &addr.resource) else { return };
        json.key("address").string(address);
        json.instance(addr, provider);
        json.key("schema_version").literal(schema.version);
        json.attribute_values(&change.after);
        json.key("sensitive_values").sensitive_mask(&change.after, None);
    });
}

fn write_changes<'a>(
    json: &mut Json,
    key: &str,
    changes: impl Iterator<Item = &'a Change>,
    schemas: &Schemas,
) {
    let is_dropped_data = |it: &Change| {
        it.action == Action::Delete && it.addr.instance.resource.mode == ResourceMode::Data
    };
    let mut changes: Vec<_> = changes.filter(|change| !is_dropped_data(change)).collect();
    // Shallower modules come first, and in each its ephemeral resources. The rest is in order already.
    changes.sort_by_key(|&change| {
        let addr = &change.addr.instance;
        (addr.module.0.len(), &addr.module, addr.resource.mode != ResourceMode::Ephemeral)
    });
    json.list(key, changes, |json, change| json.object(|json| write_change(json, change, schemas)));
}

fn write_change(json: &mut Json, change: &Change, schemas: &Schemas) {
    let (addr, provider) = (&change.addr.instance, &change.provider.config.provider);
    let Some(schema) = json.schema(schemas, provider, &addr.resource) else { return };
    json.key("address").shown(addr);
    if let Some(previous) = &change.moved_from {
        json.key("previous_address").shown(previous);
    }
    if !addr.module.is_root() {
        json.key("module_address").shown(&addr.module);
    }
    json.instance(addr, provider);
    if addr.key == InstanceKey::Unknown {
        json.key("index_unknown").literal(true);
    }
    json.text("deposed", change.addr.deposed.as_ref().map(|key| &*key.0));
    json.key("change").object(|json| {
        write_transition(json, change.action, &change.before, &change.after, "{}");
        json.key("before_sensitive").sensitive_mask(&change.before, Some(&schema.block));
        json.key("after_sensitive").sensitive_mask(&change.after, Some(&schema.block));
        json.list("replace_paths", &change.replace_paths, Json::path);
        if let Some(import) = &change.import {
            json.key("importing").object(|json| json.text("id", &*import.id));
            json.text("generated_config", import.generated_config.as_deref());
        }
    });
    json.text("action_reason", change.reason.map(reason_name));
}

fn write_output_change(json: &mut Json, output: &OutputChange) {
    json.object(|json| {
        write_transition(json, output.action, &output.before, &output.after, "false");
        json.key("before_sensitive").literal(is_sensitive(output));
        json.key("after_sensitive").literal(is_sensitive(output));
    });
}

/// An output that is sensitive on either side of its change counts as sensitive on both.
fn is_sensitive(output: &OutputChange) -> bool {
    output.before_sensitive || output.after_sensitive
}

/// `no_unknowns` is the mask of a value that is wholly known.
fn write_transition(
    json: &mut Json,
    action: Action,
    before: &Value,
    after: &Value,
    no_unknowns: &str,
) {
    json.key("actions").array(action_names(action), |json, name| json.string(name));
    json.key("before").known_parts(before);
    if after.is_known() {
        json.key("after").known_parts(after);
    }
    json.key("after_unknown");
    if after.is_wholly_known() { json.literal(no_unknowns) } else { json.unknown_mask(after) }
}

fn write_relevant_attributes(json: &mut Json, plan: &Plan) {
    let attributes = plan.relevant_attributes.iter().map(|(addr, path)| (addr.to_string(), path));
    let mut attributes: Vec<_> = attributes.collect();
    attributes.sort_by(|(a, _), (b, _)| a.cmp(b));
    json.list("relevant_attributes", attributes, |json, (address, path)| {
        json.object(|json| {
            json.key("resource").string(&address);
            json.key("attribute").path(path);
        });
    });
}

fn action_names(action: Action) -> &'static [&'static str] {
    match action {
        Action::NoOp => &["no-op"],
        Action::Create => &["create"],
        Action::Read => &["read"],
        Action::Open => &["open"],
        Action::Update => &["update"],
        Action::DeleteThenCreate => &["delete", "create"],
        Action::CreateThenDelete => &["create", "delete"],
        Action::ForgetThenCreate => &["forget", "create"],
        Action::Delete => &["delete"],
        Action::Forget => &["forget"],
    }
}

pub(crate) fn reason_name(reason: Reason) -> &'static str {
    match reason {
        Reason::ReplaceBecauseTainted => "replace_because_tainted",
        Reason::ReplaceBecauseCannotUpdate => "replace_because_cannot_update",
        Reason::ReplaceByRequest => "replace_by_request",
        Reason::ReplaceByTriggers => "replace_by_triggers",
        Reason::DeleteBecauseNoResourceConfig => "delete_because_no_resource_config",
        Reason::DeleteBecauseNoModule => "delete_because_no_module",
        Reason::DeleteBecauseWrongRepetition => "delete_because_wrong_repetition",
        Reason::DeleteBecauseCountIndex => "delete_because_count_index",
        Reason::DeleteBecauseEachKey => "delete_because_each_key",
        Reason::DeleteBecauseEnabledFalse => "delete_because_enabled_false",
        Reason::DeleteBecauseNoMoveTarget => "delete_because_no_move_target",
        Reason::ReadBecauseConfigUnknown => "read_because_config_unknown",
        Reason::ReadBecauseDependencyPending => "read_because_dependency_pending",
        Reason::ReadBecauseCheckNested => "read_because_check_nested",
    }
}
