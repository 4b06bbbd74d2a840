//! The `checks` member of plans and states.

use purlin_model::{
    CheckResults, CheckStatus, CheckSubject, CheckedBlock, InstanceCheck, InstanceKey, ModuleAddr,
};

use super::writer::Json;

pub(super) fn write(json: &mut Json, results: &CheckResults) {
    let blocks = by_text(&results.0, |(block, _)| block.to_string());
    json.list("checks", blocks, |json, (shown, (block, check))| {
        json.object(|json| {
            json.key("address").object(|json| write_block_address(json, block, &shown));
            json.key("status").string(status_name(check.status));
            let instances = by_text(&check.instances, |((module, key), _)| {
                format!("{module}{}{}{key}", if module.is_root() { "" } else { "." }, block.subject)
            });
            json.list("instances", instances, |json, (shown, ((module, key), check))| {
                json.object(|json| write_instance(json, module, key, &shown, check));
            });
        });
    });
}

fn write_block_address(json: &mut Json, block: &CheckedBlock, shown: &str) {
    let (kind, name, resource) = match &block.subject {
        CheckSubject::Resource(resource) => ("resource", &resource.name, Some(resource)),
        CheckSubject::Output(name) => ("output_value", name, None),
        CheckSubject::Check(name) => ("check", name, None),
        CheckSubject::Variable(name) => ("var", name, None),
    };
    json.key("kind").string(kind);
    json.text("mode", resource.map(|resource| resource.mode.as_str()));
    json.text("module", &*block.module.to_string());
    json.key("name").string(name);
    json.key("to_display").string(shown);
    json.text("type", resource.map(|resource| &*resource.type_name));
}

fn write_instance(
    json: &mut Json,
    module: &ModuleAddr,
    key: &InstanceKey,
    shown: &str,
    check: &InstanceCheck,
) {
    json.key("address").object(|json| {
        json.instance_key("instance_key", key);
        json.text("module", &*module.to_string());
        json.key("to_display").string(shown);
    });
    json.key("status").string(status_name(check.status));
    let mut messages: Vec<_> = check.failure_messages.iter().collect();
    messages.sort();
    json.list("problems", messages, |json, message| {
        json.object(|json| json.key("message").string(message))
    });
}

fn by_text<T>(items: impl IntoIterator<Item = T>, text: impl Fn(&T) -> String) -> Vec<(String, T)> {
    let mut items: Vec<_> = items.into_iter().map(|item| (text(&item), item)).collect();
    items.sort_by(|(a, _), (b, _)| a.cmp(b));
    items
}

fn status_name(status: CheckStatus) -> &'static str {
    match status {
        CheckStatus::Pass => "pass",
        CheckStatus::Unknown => "unknown",
        CheckStatus::Fail => "fail",
        CheckStatus::Error => "error",
    }
}
