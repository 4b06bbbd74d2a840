//! Checks from the events of an apply that nothing began before what it depends on had finished.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::run::Record;
use super::state::{list, resources_in, text};

/// One planned call to the provider.
pub(super) struct Operation<'a> {
    pub address: &'a str,
    pub action: &'a str,
    /// The ID of the object that the instance had before, if any.
    pub old_id: &'a str,
    /// All the actions of its change, in order.
    actions: &'a [Json],
    /// Positions among the events.
    pub started: Option<usize>,
    pub completed: Option<usize>,
}

impl Operation<'_> {
    fn deletes(&self) -> bool {
        self.action == "delete"
    }

    fn replaces(&self, first: &str) -> bool {
        self.actions.len() == 2 && self.actions[0] == first
    }
}

/// In the order of the plan.
pub(super) fn operations(record: &Record) -> Result<Vec<Operation<'_>>, String> {
    let mut operations = Vec::new();
    for change in list(&record.plan["resource_changes"]) {
        let (address, actions) = (text(&change["address"]), list(&change["change"]["actions"]));
        let old_id = text(&change["change"]["before"]["id"]);
        for action in
            actions.iter().map(text).filter(|action| !["no-op", "forget"].contains(action))
        {
            operations.push(Operation {
                address,
                action,
                old_id,
                actions,
                started: None,
                completed: None,
            });
        }
    }
    for (position, event) in record.events.iter().enumerate() {
        let hook = &event["hook"];
        let mut matching = operations.iter_mut().filter(|operation| {
            hook["resource"]["addr"] == operation.address && hook["action"] == operation.action
        });
        match text(&event["type"]) {
            "apply_start" if hook["action"] != "noop" => {
                let is_next = |it: &&mut Operation| {
                    it.started.is_none() && (!it.deletes() || hook["id_value"] == it.old_id)
                };
                let operation = matching.find(is_next);
                operation.ok_or(format!("not planned: {}", event["@message"]))?.started =
                    Some(position);
            }
            // The event does not say which of an instance's objects is gone, so take the oldest call.
            "apply_complete" => {
                let running = matching.filter(|it| it.started.is_some() && it.completed.is_none());
                if let Some(operation) = running.min_by_key(|operation| operation.started) {
                    operation.completed = Some(position);
                }
            }
            _ => {}
        }
    }
    Ok(operations)
}

/// Returns how many pairs of operations had to be in order.
pub(super) fn check(record: &Record, waits: &str) -> Result<usize, String> {
    let waits = waits.lines().filter_map(|line| line.split_once(' '));
    let waits: BTreeMap<_, Vec<_>> =
        waits.map(|(it, rest)| (it, rest.split(' ').collect())).collect();
    let stored = resources_in(&record.plan["prior_state"]["values"]["root_module"]);
    // Only the state, as planning left it, knows what an old object depends on.
    let depended = |user: &Operation, used: &Operation| {
        let object = stored.iter().find(|it| it["values"]["id"] == user.old_id);
        // OpenTofu overlooks what a deposed object depends on.
        let object = object.filter(|object| object["deposed_key"].is_null());
        let blocks = object.map_or(&[][..], |object| list(&object["depends_on"]));
        let block = block_of(used.address);
        blocks.iter().any(|other| *other == block)
            && block != block_of(user.address)
            && share_module_instances(user.address, used.address)
    };
    let precedes = |a: &Operation, b: &Operation| match (a.deletes(), b.deletes()) {
        _ if std::ptr::eq(a.actions, b.actions) => a.replaces(a.action) && a.action != b.action,
        (false, false) => waits.get(b.address).is_some_and(|list| list.contains(&a.address)),
        (true, true) => depended(a, b),
        (true, false) => a.replaces("delete") && depended(a, b),
        (false, true) => b.replaces("create") && depended(a, b),
    };
    let mut operations = operations(record)?;
    // An update is dropped if the values that were unknown turn out to be the old ones.
    operations.retain(|operation| operation.action != "update" || operation.started.is_some());
    let mut pairs = 0;
    for later in &operations {
        let Some(started) = later.started else { continue };
        for earlier in operations.iter().filter(|earlier| precedes(earlier, later)) {
            if earlier.completed.is_none_or(|completed| completed > started) {
                let [a, b] = [earlier, later].map(|it| format!("{} of {}", it.action, it.address));
                return Err(format!("{b} began before {a} had finished"));
            }
            pairs += 1;
        }
    }
    Ok(pairs)
}

fn block_of(address: &str) -> String {
    address.split(['[', ']']).step_by(2).collect()
}

/// Whether two instances are in the same instance of each module that holds both.
fn share_module_instances(a: &str, b: &str) -> bool {
    let difference = a.split('.').zip(b.split('.')).find(|(a, b)| a != b);
    difference.is_some_and(|(a, b)| block_of(a) != block_of(b))
}
