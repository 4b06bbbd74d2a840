//! Tests with the lab provider, which logs what it is asked and fails on request.

mod caches;
mod deferral;
mod ephemerals;
mod faults;
mod history;
mod identity;
mod lifetimes;
mod nesting;
mod prompts;
mod protocol;
mod rollouts;
mod secrets;
mod twins;
mod why;

use std::fs;
use std::ops::Deref;
use std::path::Path;

use purlin_testkit::lab::{self, Lab};
use serde_json::Value as Json;

use crate::support::{Printed, Project};

/// A project that can install the lab provider.
struct Site {
    project: Project,
    lab: Lab,
}

impl Deref for Site {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Site {
    /// Initialised by Purlin.
    fn new(main: &str) -> Self {
        let site = Self::around(Project::new(main));
        site.purlin("init").succeeds();
        site
    }

    fn around(project: Project) -> Self {
        project.write("lab.tf", lab::REQUIREMENT);
        let site = Self { lab: Lab::of(&project.path("")), project };
        site.install_from(lab::mirror());
        site
    }

    fn install_from(&self, mirror: &Path) {
        let config =
            format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}\n");
        fs::write(self.home().join(".tofurc"), config).unwrap();
    }

    #[track_caller]
    fn apply(&self) -> Printed {
        self.purlin("apply -auto-approve").succeeds()
    }

    /// The stored object of the resource block called `name`.
    fn stored(&self, name: &str) -> Json {
        let state = self.json("terraform.tfstate");
        let mut resources = state["resources"].as_array().unwrap().iter();
        resources
            .find(|resource| resource["name"] == name)
            .map_or(Json::Null, |it| it["instances"][0].clone())
    }

    /// Changes the stored object of the first resource.
    fn edit_state(&self, edit: impl Fn(&mut Json)) {
        let mut state = self.json("terraform.tfstate");
        edit(&mut state["resources"][0]["instances"][0]);
        self.write("terraform.tfstate", state.to_string());
    }

    fn drift(&self, id: &str, edit: impl Fn(&mut Json)) {
        let mut object = self.lab.object(id);
        edit(&mut object);
        self.lab.put(id, &object);
    }
}

/// A `lab_thing` whose block and object are both called `name`.
fn thing(name: &str, arguments: &str) -> String {
    format!("resource \"lab_thing\" \"{name}\" {{\n  name = \"{name}\"\n  {arguments}\n}}\n")
}
