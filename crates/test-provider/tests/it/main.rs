//! Runs OpenTofu against the lab provider, so that the lab is a fair judge of Purlin.

use std::fs;
use std::path::{Path, PathBuf};

use purlin_testkit::lab::{self, Lab};
use purlin_testkit::{Tools, isolated};
use serde_json::json;
use tempfile::TempDir;

struct Tofu {
    folder: TempDir,
    program: PathBuf,
    lab: Lab,
}

impl Tofu {
    fn init(main: &str) -> Option<Self> {
        let tools = Tools::find()?;
        let folder = TempDir::new().unwrap();
        let mirror = folder.path().join("mirror");
        lab::install(Path::new(env!("CARGO_BIN_EXE_terraform-provider-lab")), &mirror);
        fs::write(folder.path().join("tofurc"), tools.cli_config(&[&mirror])).unwrap();
        let tofu = Self { program: tools.program("tofu")?, lab: Lab::of(folder.path()), folder };
        tofu.write(main);
        tofu.run("init", 0);
        Some(tofu)
    }

    fn write(&self, main: &str) {
        fs::write(self.folder.path().join("main.tf"), [lab::REQUIREMENT, main].concat()).unwrap();
    }

    /// Returns what it printed, with single spaces between the words.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> String {
        let mut words: Vec<_> = line.split(' ').collect();
        words.insert(1, "-no-color");
        let mut command = isolated(&self.program, self.folder.path());
        command.env("TF_CLI_CONFIG_FILE", self.folder.path().join("tofurc"));
        let output = command.args(words).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{printed}");
        printed.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn shows(&self, line: &str, code: i32, texts: &[&str]) {
        let printed = self.run(line, code);
        for text in texts {
            assert!(printed.contains(text), "no {text:?} in: {printed}");
        }
    }
}

const EVERYTHING: &str = r#"
terraform {
  provider_meta "lab" { module = "root" }
}
provider "lab" { label = "main" }
ephemeral "lab_lease" "key" { name = "key" }
resource "lab_thing" "a" {
  name     = "a"
  value    = provider::lab::join("+", "x", provider::lab::label())
  data     = provider::lab::echo({ n = [1, true] })
  password = ephemeral.lab_lease.key.token
  rules {
    port = 1
    note = null
  }
}
resource "lab_nested" "n" {
  name = "n"
  one  = { key = "1", password = "p" }
  list = [{ key = "2" }, { key = "3", size = 3 }]
  set  = [{ key = "4" }, { key = "5", secret = "s" }]
  map  = { m = { key = "6" } }
  single_block { key = "7" }
  list_block { key = lab_thing.a.id }
  set_block { key = "8" }
  map_block "m" { key = "9" }
  any_block { data = 1 }
  any_block { data = ["x"] }
}
data "lab_lookup" "a" {
  name  = "a"
  input = lab_thing.a.id
}
output "found" { value = data.lab_lookup.a.value }
"#;

#[test]
fn every_feature_applies_settles_drifts_and_is_destroyed() {
    let Some(tofu) = Tofu::init(EVERYTHING) else { return };
    tofu.shows("apply -auto-approve", 0, &["2 added", r#"found = "x+main""#]);
    assert_eq!(tofu.lab.object("a-1")["password"], "lease-for-key");
    assert_eq!(tofu.lab.events_at("create")[0]["meta"], json!({ "module": "root" }));
    assert_eq!(tofu.lab.events_at("open").len(), tofu.lab.events_at("close").len());
    tofu.run("plan -detailed-exitcode", 0);

    let mut drifted = tofu.lab.object("a-1");
    drifted["value"] = "drifted".into();
    tofu.lab.put("a-1", &drifted);
    tofu.lab.remove("n-1");
    tofu.shows("apply -auto-approve", 0, &["1 added, 1 changed"]);
    assert_eq!(tofu.lab.ids(), ["a-1", "n-2"]);
    tofu.shows("destroy -auto-approve", 0, &["2 destroyed"]);
    assert_eq!((tofu.lab.ids().len(), tofu.lab.alive()), (0, 0));
}

#[test]
fn objects_are_imported_moved_and_upgraded() {
    let main = r#"
        resource "lab_thing" "imported" { name = "i" }
        resource "lab_thing" "moved" { name = "m" }
        resource "lab_thing" "old" {
          name  = "o"
          value = "kept"
        }
        import {
          to = lab_thing.imported
          id = "i-1"
        }
        moved {
          from = lab_nested.before
          to   = lab_thing.moved
        }
    "#;
    let Some(tofu) = Tofu::init(main) else { return };
    let stored = |ty: &str, name: &str, attributes| {
        let provider = format!("provider[\"{}\"]", lab::SOURCE);
        let instances = json!([{ "schema_version": 0, "attributes": attributes }]);
        json!({ "mode": "managed", "type": ty, "name": name, "provider": provider, "instances": instances })
    };
    let resources = [
        stored("lab_nested", "before", json!({ "id": "m-1", "name": "m" })),
        stored("lab_thing", "old", json!({ "id": "o-1", "name": "o", "text": "kept" })),
    ];
    let state = json!({ "version": 4, "terraform_version": "1.11.5", "lineage": "l", "resources": resources });
    fs::write(tofu.folder.path().join("terraform.tfstate"), state.to_string()).unwrap();
    for (name, value) in [("i", None), ("m", None), ("o", Some("kept"))] {
        let id = format!("{name}-1");
        let object = json!({ "id": id, "name": name, "value": value, "size": 1, "revision": 1, "token": "t" });
        tofu.lab.put(&id, &object);
    }
    tofu.shows("apply -auto-approve", 0, &["1 imported, 0 added, 0 changed, 0 destroyed"]);
    assert_eq!(tofu.lab.calls(&["move"]), ["move m"]);
}

#[test]
fn faults_are_seen_for_what_they_are() {
    let thing = |name| {
        format!("resource \"lab_thing\" \"{name}\" {{\n name = \"{name}\"\n value = \"v\"\n}}\n")
    };
    let Some(tofu) = Tofu::init(&["a", "b", "c", "d", "e", "f"].map(thing).concat()) else {
        return;
    };
    tofu.lab.inject(&["plan a alter", "plan b null", "plan c leak", "validate d warning"]);
    let invalid = [
        "planned an invalid value for lab_thing.a.value",
        "planned for absence",
        "Injected warning",
    ];
    tofu.shows("plan", 1, &invalid);

    tofu.lab.inject(&["plan f noise"]);
    tofu.run("plan -out=plan", 0);
    let faults = [
        "plan a resize",
        "create b alter",
        "create c partial",
        "create d error",
        "create e unknown",
    ];
    tofu.lab.inject(&[&faults[..], &["create f alter", "create f legacy"]].concat());
    let errors =
        ["inconsistent final plan", "inconsistent result", "At create of c", "At create of d"];
    tofu.shows("apply plan", 1, &[&errors[..], &["lab_thing.f: Creation complete"]].concat());
    assert_eq!(tofu.lab.ids(), ["b-1", "c-1", "e-1", "f-1"]);

    tofu.lab.inject(&["read f crash"]);
    tofu.shows("plan", 1, &["Plugin did not respond"]);
}
