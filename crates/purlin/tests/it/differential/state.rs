//! Reads state files, and rewrites them so that two runs can be compared.

use serde_json::{Map, Value as Json, json};

pub(super) struct Object<'a> {
    pub address: String,
    pub stored: &'a Json,
}

impl Object<'_> {
    /// Empty for a data source.
    pub(super) fn id(&self) -> &str {
        text(&self.stored["attributes"]["id"])
    }
}

pub(super) fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// Of a module in the output of `show -json`, and of those inside it.
pub(super) fn resources_in(module: &Json) -> Vec<&Json> {
    let nested = list(&module["child_modules"]).iter().flat_map(resources_in);
    list(&module["resources"]).iter().chain(nested).collect()
}

pub(super) fn objects(state: &Json) -> Vec<Object<'_>> {
    let mut objects = Vec::new();
    for resource in list(&state["resources"]) {
        let mode = if resource["mode"] == "data" { "data" } else { "" };
        let parts =
            [text(&resource["module"]), mode, text(&resource["type"]), text(&resource["name"])];
        let name = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(".");
        for stored in list(&resource["instances"]) {
            let key = stored.get("index_key").map(|key| format!("[{key}]"));
            objects.push(Object { address: name.clone() + &key.unwrap_or_default(), stored });
        }
    }
    objects
}

/// Objects by address, with the random IDs and deposed keys that are not in `prior` replaced.
pub(super) fn comparable(state: &Json, prior: &Json) -> Json {
    let old = objects(prior);
    let mut source = state.to_string();
    for object in objects(state) {
        if !object.id().is_empty() && old.iter().all(|old| old.id() != object.id()) {
            source = source.replace(object.id(), &format!("<{}>", object.address.replace('"', "")));
        }
    }
    let state: Json = serde_json::from_str(&source).unwrap();
    let mut by_address = Map::new();
    for object in objects(&state) {
        let mut stored = object.stored.clone();
        let mut address = object.address.clone();
        if let Some(key) = stored.get_mut("deposed") {
            address += &format!(" deposed {}", object.id());
            if old.iter().all(|old| old.stored["deposed"] != *key) {
                *key = "new".into();
            }
        }
        sort(&mut stored["sensitive_attributes"]);
        assert!(by_address.insert(address, stored).is_none(), "an object is stored twice");
    }
    let outputs = state["outputs"].as_object().cloned().unwrap_or_default();
    json!({"objects": by_address, "outputs": outputs, "checks": checks(&state["check_results"])})
}

/// OpenTofu lists checks in no fixed order.
fn checks(results: &Json) -> Json {
    let mut results = Json::from(list(results));
    results.as_array_mut().unwrap().iter_mut().for_each(|result| sort(&mut result["objects"]));
    sort(&mut results);
    results
}

pub(super) fn sort(json: &mut Json) {
    if let Some(items) = json.as_array_mut() {
        items.sort_by_cached_key(Json::to_string);
    }
}
