mod aws_credentials;
mod azurerm;
mod clouds;
mod gcs;
pub(crate) mod http;
mod pg;
mod s3;
mod suite;

use crate::support::Project;

const RECORD: &str = ".terraform/terraform.tfstate";

fn with_backend(block: &str) -> String {
    format!("terraform {{\n  backend {block}\n}}\nresource \"terraform_data\" \"a\" {{}}\n")
}

#[test]
fn either_program_uses_the_backend_that_the_other_initialised() {
    let block = r#""local" { workspace_dir = "wörk \"spaces\"" }"#;
    let (Some(ours), Some(theirs)) =
        (Project::with_tools(&with_backend(block)), Project::with_tools(&with_backend(block)))
    else {
        return;
    };
    let init = "init -backend-config=path=states/dev.tfstate";
    ours.purlin(init).succeeds();
    theirs.peer("tofu", init).succeeds();
    assert_eq!(ours.json(RECORD)["backend"], theirs.json(RECORD)["backend"]);

    ours.peer("tofu", "apply -auto-approve").succeeds();
    ours.purlin("plan -detailed-exitcode").succeeds();
    theirs.purlin("apply -auto-approve").succeeds();
    theirs.peer("tofu", "plan -detailed-exitcode").succeeds();
    assert!(theirs.path("states/dev.tfstate").exists());
}

#[test]
fn other_backends_are_refused_by_name() {
    for (main, name) in [
        (with_backend(r#""consul" {}"#), "\"consul\""),
        ("terraform {\n cloud {}\n}".to_owned(), "cloud"),
    ] {
        let project = Project::new(&main);
        for line in ["init", "plan", "state list"] {
            project.purlin(line).fails_with(name).shows("state push");
        }
        project.purlin("init -backend=false").succeeds();
        project.purlin("validate").succeeds();
    }
}

#[test]
fn migration_copies_every_workspace_after_approval() {
    let project = Project::new(&with_backend(r#""local" {}"#));
    for line in ["init", "apply -auto-approve", "workspace new dev", "apply -auto-approve"] {
        project.purlin(line).succeeds();
    }
    project.write(
        "main.tf",
        with_backend("\"local\" {\n path = \"new/default\"\n workspace_dir = \"new\"\n}"),
    );
    project.purlin("plan").fails_with("init");
    project.purlin("init").fails_with("-migrate-state");
    project.purlin("init -migrate-state -input=false").fails_with("-force-copy");
    project.purlin("init -migrate-state").input("yes\n").succeeds();
    project.purlin("plan -detailed-exitcode").succeeds();
    assert_eq!(
        project.json("new/default")["lineage"],
        project.json("terraform.tfstate")["lineage"]
    );
}

#[test]
fn declining_to_copy_several_states_names_a_way_on() {
    let project = Project::new(r#"resource "terraform_data" "a" {}"#);
    for line in ["apply -auto-approve", "workspace new b", "apply -auto-approve"] {
        project.purlin(line).succeeds();
    }
    let move_to = |name: &str| {
        let settings = format!("path = \"{name}.tfstate\"\nworkspace_dir = \"{name}\"");
        project
            .write("backend.tf", format!("terraform {{\nbackend \"local\" {{\n{settings}\n}}\n}}"));
    };
    move_to("first");
    project.purlin("init").input("no\n").fails_with("move the local states");
    project.purlin("init -force-copy").succeeds();
    move_to("second");
    project.purlin("init -migrate-state").input("no\n").fails_with("use -reconfigure");
}
