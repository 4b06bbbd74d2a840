//! What travels with an object: private data, provider_meta, schema versions; and provider functions.

use serde_json::json;

use super::twins::Twins;
use super::{Site, thing};

#[test]
fn private_data_is_handed_on_through_an_objects_life() {
    let Some(twins) = Twins::new(&thing("a", "")) else { return };
    twins.apply("");
    twins.write(&thing("a", "value = 1\ndata = { n = [1.5, true] }"));
    twins.apply("").shows("1 to change");
    twins.inject(&["plan a replace"]);
    for arguments in ["value = 2", "value = 3\nlifecycle { create_before_destroy = true }"] {
        twins.write(&thing("a", arguments));
        twins.apply("").shows("forces replacement");
    }
    twins.apply("-refresh-only");
    twins.write("");
    twins.apply("").shows("1 to destroy");
}

#[test]
fn provider_meta_is_that_of_the_resources_own_module() {
    let meta = |name: &str| {
        format!("terraform {{\n provider_meta \"lab\" {{ module = \"{name}\" }}\n}}\n")
    };
    let calls =
        "module \"with\" { source = \"./with\" }\nmodule \"without\" { source = \"./without\" }\n";
    let Some(twins) = Twins::new("") else { return };
    twins.write(&(meta("root") + calls + &thing("a", "")));
    twins.each(|site| {
        let lookup = "data \"lab_lookup\" \"d\" { name = \"absent\" }\n";
        let requirement = purlin_testkit::lab::REQUIREMENT;
        site.write("with/main.tf", [requirement, &meta("child"), lookup, &thing("b", "")].concat());
        site.write("without/main.tf", [requirement, &thing("c", "")].concat());
    });
    twins.run("init", 0);
    twins.apply("");
    let mut sent: Vec<_> = twins.ours.lab.events_at("create");
    sent.sort_by_key(|event| event["name"].to_string());
    let sent: Vec<_> = sent.iter().map(|event| event["meta"]["module"].as_str()).collect();
    assert_eq!(sent, [Some("root"), Some("child"), None]);
    twins.apply("-destroy");
}

#[test]
fn state_of_an_older_schema_is_upgraded_and_of_a_newer_one_refused() {
    let Some(twins) = Twins::new(&thing("a", "value = \"kept\"")) else { return };
    twins.run("apply -auto-approve", 0);
    twins.each(|site| {
        site.edit_state(|stored| {
            stored["schema_version"] = 0.into();
            stored["attributes"] = json!({ "id": "a-1", "name": "a", "text": "kept", "size": 1 });
        });
    });
    twins.apply("-refresh=false");
    assert_eq!(twins.ours.stored("a")["schema_version"], 1);

    twins
        .each(|site| site.edit_state(|stored| stored["attributes"]["since_removed"] = true.into()));
    twins.apply("");
    twins.each(|site| site.edit_state(|stored| stored["schema_version"] = 2.into()));
    twins.run("apply -auto-approve", 1).shows("newer provider");
}

#[test]
fn an_object_moves_to_another_type_through_the_provider() {
    let Some(twins) = Twins::new("resource \"lab_nested\" \"old\" { name = \"a\" }") else {
        return;
    };
    twins.run("apply -auto-approve", 0);
    twins.write(&(thing("a", "") + "moved {\n from = lab_nested.old\n to = lab_thing.a\n}"));
    twins.inject(&["move a error"]);
    twins.run("plan", 1).shows("Injected error");
    twins.inject(&[]);
    twins.apply("").shows("Plan: 0 to add, 1 to change, 0 to destroy.");
    assert_eq!(twins.ours.stored("a")["attributes"]["id"], "a-1");
}

#[test]
fn objects_are_imported_by_block_and_by_command() {
    let Some(twins) = Twins::new(&(thing("a", "") + &thing("b", ""))) else { return };
    for name in ["a", "b"] {
        let id = format!("{name}-7");
        let object = json!({ "id": id, "name": name, "size": 1, "revision": 1, "token": "t" });
        twins.each(|site| site.lab.put(&id, &object));
    }
    twins.run("import lab_thing.a absent-1", 1);
    twins.run("import lab_thing.a a-7", 0);
    twins.each(|site| site.write("import.tf", "import {\n to = lab_thing.b\n id = \"b-7\"\n}"));
    twins.apply("").shows("Plan: 1 to import, 0 to add, 0 to change, 0 to destroy.");
}

#[test]
fn a_data_source_waits_for_what_it_depends_on() {
    let lookup = "data \"lab_lookup\" \"a\" {\n name = lab_thing.a.name\n}\n";
    let output = "output \"found\" { value = data.lab_lookup.a.value }\n";
    let Some(twins) = Twins::new("") else { return };
    for value in ["first", "second"] {
        twins.write(&[&thing("a", &format!("value = \"{value}\"")), lookup, output].concat());
        twins.apply("");
        assert_eq!(twins.ours.purlin("output -raw found").succeeds().stdout, value);
    }
}

#[test]
fn functions_take_unknown_and_sensitive_arguments_and_see_the_configuration() {
    let main = r#"
      provider "lab" { label = "main" }
      provider "lab" {
        alias = "other"
        label = "other"
      }
      output "labels" { value = [provider::lab::label(), provider::lab::other::label()] }
      output "late" { value = provider::lab::join("+", [lab_thing.a.id, 1]...) }
      output "any" { value = provider::lab::echo({ set = toset([2, 1]), none = null }) }
      output "marked" { value = issensitive(provider::lab::join("", "a", sensitive("b"))) }
    "#;
    let Some(twins) = Twins::new(&(thing("a", "value = provider::lab::echo(\"v\")") + main)) else {
        return;
    };
    twins.apply("");
    let outputs = twins.ours.purlin("output -json").succeeds().json();
    let values = ["labels", "late", "marked"].map(|name| &outputs[name]["value"]);
    assert_eq!(json!(values), json!([["main", "other"], "a-1+1", true]));
    let console = twins.ours.purlin("console").input("provider::lab::join(\"-\", \"a\", \"b\")\n");
    console.succeeds().shows("\"a-b\"");
}

#[test]
fn a_provider_that_serves_only_functions_reports_their_errors() {
    let site = Site::new("output \"o\" { value = provider::lab::join(\"\", \"a\", \"b\") }");
    site.apply().shows("\"ab\"");
    for (call, message) in
        [("join(\"\", \"a\", \"\")", "must not be empty"), ("absent()", "absent")]
    {
        site.write("main.tf", format!("output \"o\" {{ value = provider::lab::{call} }}"));
        site.purlin("plan").fails_with(message).shows("main.tf");
    }
}

#[test]
fn a_providers_diagnostics_point_at_the_argument() {
    let site = Site::new("resource \"lab_thing\" \"a\" {\n\n\n\n\n\n  name = \"not a name\"\n}");
    site.purlin("validate").fails_with("Invalid name").shows("name = \"not a name\"");
    site.write("main.tf", thing("a", "old = 1") + "output \"o\" { value = lab_thing.a.old }");
    site.lab.inject(&["create a warning"]);
    site.apply().shows("Injected warning").shows("eprecated");
}

#[test]
fn an_old_provider_works_without_the_newer_calls() {
    let site = Site::new(&thing("a", ""));
    for line in ["apply -auto-approve", "plan -detailed-exitcode", "destroy -auto-approve"] {
        site.purlin(line).env("LAB_MINIMAL", "1").succeeds();
    }
    assert_eq!(site.lab.calls(&["create", "plan-delete", "delete"]), ["create a", "delete a"]);
}
