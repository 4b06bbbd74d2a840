use std::fs;

use crate::support::Project;

const COUNTED: &str = r#"
variable "n" { default = 1 }
resource "terraform_data" "a" { input = var.n }
output "n" { value = terraform_data.a.output }
"#;

fn carry(from: &Project, to: &Project, name: &str) {
    to.write(name, fs::read(from.path(name)).unwrap());
}

#[test]
fn a_plan_carries_its_configuration_to_another_path() {
    let here =
        Project::new("module \"m\" { source = \"./m\" }\noutput \"n\" { value = module.m.n }");
    here.write("m/main.tf", COUNTED);
    here.purlin("init").succeeds();
    here.purlin("plan -out=saved").succeeds();
    let there = Project::new("this is not even HCL");
    carry(&here, &there, "saved");
    there.purlin("show saved").succeeds().shows("Plan: 1 to add");
    there.purlin("apply saved").succeeds();
    assert_eq!(there.json("terraform.tfstate")["outputs"]["n"]["value"], 1);
}

#[test]
fn another_checkout_needs_the_same_providers_installed() {
    let main = r#"resource "null_resource" "a" {}"#;
    let (Some(here), Some(there)) = (Project::with_tools(main), Project::with_tools(main)) else {
        return;
    };
    here.purlin("init").succeeds();
    here.purlin("plan -out=saved").succeeds();
    carry(&here, &there, "saved");
    there.purlin("apply saved").fails_with("init");
    there.purlin("init").succeeds();
    let lock = there.read(".terraform.lock.hcl");
    there.write(".terraform.lock.hcl", lock.replace("version = \"", "version = \"1"));
    there.purlin("apply saved").fails_with("lock file");
    there.write(".terraform.lock.hcl", lock);
    there.purlin("apply saved").succeeds().shows("1 added");
}

#[test]
fn a_stale_plan_is_refused() {
    let project = Project::new(COUNTED);
    project.purlin("plan -out=first").succeeds();
    project.purlin("apply first").succeeds();
    project.purlin("apply first").fails_with("stale");

    project.purlin("plan -out=second -var n=2").succeeds();
    let state = project.read("terraform.tfstate");
    let id = project.json("terraform.tfstate")["resources"][0]["instances"][0]["attributes"]["id"]
        .to_string();
    project.write("terraform.tfstate", state.replace(&id, "\"edited by hand\""));
    project.purlin("apply second").fails_with("stale");
    project.write("terraform.tfstate", state);
    project.purlin("apply second").succeeds();
}

#[test]
fn a_plan_belongs_to_its_workspace() {
    let project = Project::new(COUNTED);
    project.purlin("plan -out=saved").succeeds();
    project.purlin("apply saved").env("TF_WORKSPACE", "prod").fails_with("workspace");
}

#[test]
fn a_damaged_plan_is_refused() {
    let project = Project::new(COUNTED);
    project.purlin("plan -out=saved").succeeds();
    let whole = fs::read(project.path("saved")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() - 1], &[], b"PK\x03\x04"] {
        project.write("saved", damaged);
        project.purlin("apply saved").fails_with("plan");
    }
    project.purlin("state list").exits(1);
}

#[test]
fn a_plan_that_failed_can_be_shown_and_not_applied() {
    let failing = "resource \"terraform_data\" \"b\" { count = length(terraform_data.a.id) }";
    let project = Project::new(&format!("{COUNTED}{failing}"));
    project.purlin("plan -out=saved").exits(1);
    assert_eq!(project.purlin("show -json saved").succeeds().json()["errored"], true);
    project.purlin("apply saved").fails_with("incomplete");
}

#[test]
fn variables_can_be_repeated_and_not_changed() {
    let project = Project::new(COUNTED);
    project.purlin("plan -out=saved -var n=2").succeeds();
    project.purlin("apply -var n=3 saved").fails_with("\"n\"");
    project.purlin("apply -var n=2 saved").succeeds();
}

#[test]
fn a_plan_holds_no_ephemeral_value_and_is_private() {
    let project = Project::new(
        "variable \"token\" { ephemeral = true }\nresource \"terraform_data\" \"a\" {}",
    );
    project.write("secret.tfvars", "token = \"hunter2\"");
    project.purlin("plan -out=saved -var-file=secret.tfvars").succeeds();
    assert!(
        !String::from_utf8_lossy(&fs::read(project.path("saved")).unwrap()).contains("hunter2")
    );
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&fs::metadata(project.path("saved")).unwrap()) & 0o077,
        0
    );
    project.purlin("apply saved").fails_with("token");
    project.purlin("apply -var token=other saved").succeeds();
}

#[test]
fn a_variable_that_the_environment_changes_is_warned_of() {
    let project = Project::new("variable \"v\" {}\noutput \"v\" { value = var.v }");
    project.purlin("plan -var=v=planned -out=saved").succeeds();
    project
        .purlin("apply saved")
        .env("TF_VAR_v", "other")
        .succeeds()
        .shows("differs from the saved plan")
        .shows("planned");
}
