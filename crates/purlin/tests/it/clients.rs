//! Real programs that drive Purlin or read its output.

use purlin_testkit::Tools;
use serde_json::json;

use crate::support::{PURLIN, Project};

const UNIT: &str = r#"
variable "upstream" { default = "" }
variable "name" {}
variable "trace" {}
resource "null_resource" "unit" {
  triggers = { name = "${var.upstream}/${var.name}", trace = var.trace }
  provisioner "local-exec" { command = "echo +${self.triggers.name} >> '${self.triggers.trace}'" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo -${self.triggers.name} >> '${self.triggers.trace}'"
  }
}
output "name" { value = null_resource.unit.triggers.name }
"#;

const ROOT: &str = r#"
terraform { source = "${get_parent_terragrunt_dir()}/../unit" }
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_terragrunt_dir()}/state.json" }
}
inputs = { name = path_relative_to_include(), trace = "${get_parent_terragrunt_dir()}/trace" }
"#;

#[test]
fn terragrunt_runs_units_in_the_order_of_their_dependencies() {
    let Some(project) = Project::with_tools("") else { return };
    let Some(terragrunt) = Tools::find().and_then(|tools| tools.program("terragrunt")) else {
        return;
    };
    project.write("unit/main.tf", UNIT);
    project.write("live/root.hcl", ROOT);
    let include = "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }\n";
    project.write("live/network/terragrunt.hcl", include);
    for (name, upstream) in [("database", "network"), ("app", "database")] {
        let dependency = format!(
            "dependency \"up\" {{\n config_path = \"../{upstream}\"\n mock_outputs = {{ name = \"mock\" }}\n}}\n\
             inputs = {{ upstream = dependency.up.outputs.name }}\n"
        );
        project.write(&format!("live/{name}/terragrunt.hcl"), [include, &dependency].concat());
    }
    let all = |line: &str| {
        let line = format!("run --all --non-interactive --no-color --working-dir live -- {line}");
        project
            .program(&terragrunt, &line)
            .env("TG_TF_PATH", PURLIN)
            .env("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true")
    };
    all("plan").succeeds().shows("mock/app");
    all("apply").succeeds();
    all("plan -detailed-exitcode").succeeds();
    all("output -json").succeeds().shows("\"/network/database/app\"");
    all("destroy").succeeds();
    assert_eq!(
        project.read("live/trace").split_whitespace().collect::<Vec<_>>(),
        [
            "+/network",
            "+/network/database",
            "+/network/database/app",
            "-/network/database/app",
            "-/network/database",
            "-/network"
        ]
    );
}

const POLICY: &str = r#"
package main

deny contains sprintf("%s would be destroyed", [change.address]) if {
  some change in input.resource_changes
  "delete" in change.change.actions
}
deny contains sprintf("%s is too short", [resource.address]) if {
  walk(input.planned_values, [_, resource])
  resource.type == "random_password"
  resource.values.length < 16
}
warn contains sprintf("%s has an unknown input", [change.address]) if {
  some change in input.resource_changes
  change.change.after_unknown.input == true
}
warn contains sprintf("%s reads %v", [resource.address, resource.expressions.input.references]) if {
  some resource in input.configuration.root_module.resources
}
warn contains sprintf("%s hides a result", [resource.address]) if {
  some resource in input.prior_state.values.root_module.resources
  resource.sensitive_values.result
}
deny contains "length is set too low" if input.variables.length.value < 16
"#;

const GUARDED: &str = r#"
variable "length" { type = number }
resource "random_password" "db" { length = var.length }
resource "terraform_data" "user" { input = random_password.db.id }
module "child" {
  source = "./child"
  length = var.length
}
"#;

#[test]
fn conftest_gives_the_same_verdict_as_on_opentofus_plan() {
    let Some(project) = Project::with_tools(GUARDED) else { return };
    let Some(conftest) = Tools::find().and_then(|tools| tools.program("conftest")) else { return };
    project.write(
        "child/main.tf",
        "variable \"length\" {}\nresource \"random_password\" \"p\" { length = var.length }",
    );
    project.write("policy/main.rego", POLICY);
    project.write("terraform.tfvars", "length = 20");
    project.peer("tofu", "init").succeeds();
    project.purlin("apply -auto-approve").succeeds();

    for (length, code, failures) in [(20, 0, 0), (8, 1, 5)] {
        project.write("terraform.tfvars", format!("length = {length}"));
        project.purlin("plan -out=ours").succeeds();
        project.peer("tofu", "plan -out=theirs").succeeds();
        let [ours, theirs] =
            [project.purlin("show -json ours"), project.peer("tofu", "show -json theirs")].map(
                |show| {
                    project.write("plan.json", show.succeeds().stdout);
                    let result =
                        &project.program(&conftest, "test -o json plan.json").exits(code).json()[0];
                    ["failures", "warnings"].map(|kind| {
                        let findings = result[kind].as_array().into_iter().flatten();
                        let mut messages: Vec<_> =
                            findings.map(|finding| finding["msg"].to_string()).collect();
                        messages.sort();
                        messages
                    })
                },
            );
        assert_eq!(json!(ours), json!(theirs));
        assert!(ours[0].len() == failures && ours[1].len() >= 2, "{ours:?}");
    }
}
