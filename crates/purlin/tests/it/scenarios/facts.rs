//! Reduces plans, states and files to what is compared: named JSON values, one a line when recorded.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

pub(super) type Facts = BTreeMap<String, Json>;

/// The commonest provider, which goes without saying.
const BUILTIN: &str = "terraform.io/builtin/terraform";

/// Reads JSON with sorted keys. A number that would lose digits becomes a string that holds them.
pub(super) fn parse(text: &str) -> Option<Json> {
    let text = text.trim();
    let inner = |raw: &RawValue| parse(raw.get());
    match text.bytes().next()? {
        b'{' => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            fields.into_iter().map(|(key, raw)| Some((key, inner(raw)?))).collect()
        }
        b'[' => serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(inner).collect(),
        b'-' | b'0'..=b'9' => {
            serde_json::from_str::<&RawValue>(text).ok()?;
            let number = text.parse::<serde_json::Number>().ok();
            let exact = number.filter(|number| number.to_string() == text);
            Some(exact.map_or_else(|| format!("<number {text}>").into(), Json::Number))
        }
        _ => serde_json::from_str(text).ok(),
    }
}

/// Text of several lines becomes a list of them, so that a difference points at one.
pub(super) fn text(text: &str) -> Json {
    if text.trim_end().contains('\n') { text.split('\n').collect() } else { text.into() }
}

pub(super) fn of_plan(plan: &Json, in_full: bool) -> Facts {
    let mut facts = Facts::new();
    for (label, field) in [("change", "resource_changes"), ("drift", "resource_drift")] {
        for item in items(&plan[field]) {
            let address = item["address"].as_str().unwrap_or_default();
            let mut view = change(&item["change"]);
            let mut said = vec!["address", "change", "deposed"];
            if spelt_address(item, "module_address", "index") == address {
                said.extend(["module_address", "mode", "type", "name", "index"]);
            }
            said.extend((item["provider_name"] == BUILTIN).then_some("provider_name"));
            view.extend(fields(item).filter(|(key, _)| !said.contains(&&**key)));
            add(&mut facts, format!("{label} {address}{}", deposed(item)), object(view));
        }
    }
    for (name, output) in fields(&plan["output_changes"]) {
        facts.insert(format!("change output.{name}"), object(change(&output)));
    }
    for check in items(&plan["checks"]) {
        let address = check["address"]["to_display"].as_str().unwrap_or_default();
        facts.insert(format!("check {address}"), check["status"].clone());
    }
    if in_full {
        for field in ["variables", "planned_values", "configuration"] {
            facts.insert(format!("plan {field}"), plan[field].clone());
        }
        facts.insert("plan prior_state".into(), plan["prior_state"]["values"].clone());
    }
    facts
}

fn change(change: &Json) -> Facts {
    let mut view = Facts::new();
    for key in ["actions", "before", "after", "importing"] {
        view.insert(key.into(), change[key].clone());
    }
    if !change["after"].is_null() && change["after"] == change["before"] {
        view.insert("after".into(), "<as before>".into());
    }
    for key in ["after_unknown", "before_sensitive", "after_sensitive"] {
        view.insert(key.into(), true_paths(&change[key], "").join(" ").into());
    }
    view.insert("replace_paths".into(), sorted(&change["replace_paths"]));
    view.retain(|key, value| matches!(&**key, "before" | "after") || value != "");
    view.retain(|_, value| !value.is_null());
    view
}

fn true_paths(flags: &Json, path: &str) -> Vec<String> {
    let inner: Vec<_> = match flags {
        Json::Bool(true) => return vec![if path.is_empty() { "/" } else { path }.to_owned()],
        Json::Array(items) => {
            (0..).map(|index: u32| index.to_string()).zip(items.clone()).collect()
        }
        _ => fields(flags).collect(),
    };
    inner.iter().flat_map(|(key, flags)| true_paths(flags, &format!("{path}/{key}"))).collect()
}

pub(super) fn of_files(files: &BTreeMap<String, String>) -> Facts {
    let mut facts = Facts::new();
    for (name, content) in files {
        let key = format!("file {name}");
        if let Some(state) = name.ends_with(".tfstate").then(|| parse(content)).flatten() {
            facts.insert(key, json!({ "version": state["version"] }));
            let label =
                if name == "terraform.tfstate" { "state" } else { &format!("state in {name}") };
            add_state(&mut facts, label, &state);
        } else if name.ends_with(".terraform.lock.hcl") {
            let lines: Vec<_> = content.lines().filter(|line| !line.starts_with('#')).collect();
            facts.insert(key, text(lines.join("\n").trim()));
        } else {
            facts.insert(key, text(content));
        }
    }
    facts
}

fn add_state(facts: &mut Facts, label: &str, state: &Json) {
    for (name, output) in fields(&state["outputs"]) {
        facts.insert(format!("{label} output.{name}"), output);
    }
    for resource in items(&state["resources"]) {
        for instance in items(&resource["instances"]) {
            let mut view: Facts = fields(resource).chain(fields(instance)).collect();
            let address = spelt_address(&object(view.clone()), "module", "index_key");
            let said =
                ["module", "mode", "type", "name", "each", "index_key", "instances", "deposed"];
            for key in ["dependencies", "sensitive_attributes"] {
                view.insert(key.into(), sorted(&instance[key]));
            }
            view.retain(|key, value| {
                let is_usual = value.is_null()
                    || (key == "schema_version" && value == 0)
                    || (key == "provider" && *value == format!("provider[\"{BUILTIN}\"]"));
                !is_usual && !said.contains(&&**key) && !key.starts_with("identity")
            });
            add(facts, format!("{label} {address}{}", deposed(instance)), object(view));
        }
    }
}

/// The address that an object's fields spell.
fn spelt_address(item: &Json, module: &str, index: &str) -> String {
    let mode = item["mode"].as_str().filter(|mode| *mode != "managed");
    let parts = [item[module].as_str(), mode, item["type"].as_str(), item["name"].as_str()];
    let key = item.get(index).map(|key| format!("[{key}]")).unwrap_or_default();
    parts.into_iter().flatten().collect::<Vec<_>>().join(".") + &key
}

fn deposed(item: &Json) -> &'static str {
    if item.get("deposed").is_some() { " (deposed)" } else { "" }
}

/// Deposed objects share an address and come in no fixed order, so further ones are only counted.
fn add(facts: &mut Facts, key: String, value: Json) {
    if facts.insert(key.clone(), value).is_some() {
        facts.insert(key.clone(), "<several>".into());
        let count = facts.entry(format!("{key}, count")).or_insert(1.into());
        *count = (count.as_u64().unwrap() + 1).into();
    }
}

/// Null for an empty list.
fn sorted(list: &Json) -> Json {
    let mut items = items(list).to_vec();
    items.sort_by_key(Json::to_string);
    if items.is_empty() { Json::Null } else { items.into() }
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn fields(object: &Json) -> impl Iterator<Item = (String, Json)> + use<> {
    object.as_object().cloned().into_iter().flatten()
}

fn object(fields: Facts) -> Json {
    fields.into_iter().collect()
}
