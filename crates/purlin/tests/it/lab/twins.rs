//! Takes Purlin and OpenTofu through the same steps, and expects the provider to see no difference.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::Site;
use crate::support::{Printed, Project};

/// The calls whose arguments must agree. How often each is made may differ.
const COMPARED: [&str; 9] =
    ["read", "plan", "plan-delete", "create", "update", "delete", "import", "move", "lookup"];

pub(super) struct Twins {
    pub(super) ours: Site,
    theirs: Site,
}

impl Twins {
    /// `None` if the test should be skipped.
    pub(super) fn new(main: &str) -> Option<Self> {
        let theirs = Site::around(Project::with_tools(main)?);
        theirs.peer("tofu", "init").succeeds();
        Some(Self { ours: Site::new(main), theirs })
    }

    pub(super) fn each(&self, act: impl Fn(&Site)) {
        act(&self.ours);
        act(&self.theirs);
    }

    pub(super) fn write(&self, main: &str) {
        self.each(|site| site.write("main.tf", main));
    }

    pub(super) fn inject(&self, faults: &[&str]) {
        self.each(|site| site.lab.inject(faults));
    }

    /// Saves a plan as `plan`.
    #[track_caller]
    pub(super) fn plan(&self, flags: &str) -> Printed {
        let printed = self.run(&format!("plan -out=plan {flags}"), 0);
        let ours = self.ours.purlin("show -json plan").succeeds().json();
        let theirs = self.theirs.peer("tofu", "show -json plan").succeeds().json();
        for part in ["resource_changes", "resource_drift", "output_changes"] {
            assert_same(part, ours[part].clone(), theirs[part].clone());
        }
        printed
    }

    /// Plans and applies, and returns what the plan printed.
    #[track_caller]
    pub(super) fn apply(&self, flags: &str) -> Printed {
        let printed = self.plan(flags);
        self.run("apply plan", 0);
        printed
    }

    #[track_caller]
    pub(super) fn run(&self, line: &str, code: i32) -> Printed {
        self.each(|site| site.lab.forget());
        self.theirs.peer("tofu", line).exits(code);
        let printed = self.ours.purlin(line).exits(code);
        assert_same("calls", calls(&self.ours), calls(&self.theirs));
        assert_same("objects", objects(&self.ours), objects(&self.theirs));
        assert_same("state", state(&self.ours), state(&self.theirs));
        printed
    }
}

fn calls(site: &Site) -> Json {
    let events = COMPARED.into_iter().flat_map(|stage| site.lab.events_at(stage));
    let distinct: BTreeMap<_, _> =
        events.map(comparable).map(|event| (event.to_string(), event)).collect();
    distinct.into_values().collect()
}

fn objects(site: &Site) -> Json {
    site.lab.ids().iter().map(|id| site.lab.object(id)).collect()
}

fn state(site: &Site) -> Json {
    let exists = site.path("terraform.tfstate").metadata().is_ok_and(|file| file.len() > 0);
    let state = if exists {
        site.json("terraform.tfstate")
    } else {
        json!({ "resources": [], "outputs": {} })
    };
    // OpenTofu can leave a resource without instances behind, which means nothing.
    let resources = state["resources"].as_array().unwrap().iter();
    json!([Vec::from_iter(resources.filter(|it| it["instances"] != json!([]))), state["outputs"]])
}

/// Without what is random or unordered, and without identities, which OpenTofu 1.11 lacks.
fn comparable(json: Json) -> Json {
    let field = |(name, mut value): (String, Json)| {
        match &*name {
            // OpenTofu names the source of a move by its type's prefix, against the protocol.
            "pid" | "from" => return None,
            _ if name.contains("identity") => return None,
            "deposed" => value = true.into(),
            "sensitive_attributes" => value.as_array_mut()?.sort_by_key(Json::to_string),
            _ => {}
        }
        Some((name, comparable(value)))
    };
    match json {
        Json::Object(fields) => fields.into_iter().filter_map(field).collect(),
        Json::Array(items) => items.into_iter().map(comparable).collect(),
        other => other,
    }
}

#[track_caller]
fn assert_same(what: &str, ours: Json, theirs: Json) {
    let [ours, theirs] = [ours, theirs].map(|json| format!("{:#}\n", comparable(json)));
    let difference = similar::TextDiff::from_lines(&theirs, &ours);
    assert!(ours == theirs, "{what}:\n{}", difference.unified_diff().header("OpenTofu", "Purlin"));
}
