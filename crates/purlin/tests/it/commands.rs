use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::support::{Printed, Project};

const PAIR: &str = r#"
resource "terraform_data" "a" { input = "x" }
resource "terraform_data" "b" { input = terraform_data.a.output }
output "b" { value = terraform_data.b.output }
"#;

fn event_types(printed: &Printed) -> BTreeSet<String> {
    assert_eq!(printed.stderr, "");
    let events = printed.stdout.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
    events.filter_map(|event| Some(event["type"].as_str()?.to_owned())).collect()
}

#[test]
fn event_streams_have_the_same_kinds_of_message_as_opentofus() {
    let (Some(ours), Some(theirs)) = (Project::with_tools(PAIR), Project::with_tools(PAIR)) else {
        return;
    };
    for line in [
        "init -json",
        "plan -json -out=saved",
        "apply -json saved",
        "refresh -json",
        "destroy -json -auto-approve",
    ] {
        let expected = event_types(&theirs.peer("tofu", line).succeeds());
        assert_eq!(event_types(&ours.purlin(line).succeeds()), expected, "{line}");
    }
}

#[test]
fn errors_are_json_when_that_is_asked_for() {
    let project = Project::new("output \"a\" { value = var.absent }");
    assert!(event_types(&project.purlin("plan -json").exits(1)).contains("diagnostic"));
    project.purlin("apply -json").exits(1).shows("-auto-approve");
    let report = project.purlin("validate -json").exits(1).json();
    assert_eq!(report["diagnostics"][0]["range"]["filename"], "main.tf");
}

#[test]
fn warnings_stay_out_of_data() {
    let project = Project::new("");
    assert_eq!(project.purlin("output -raw a").succeeds().shows("No outputs found").stdout, "");
}

#[test]
fn a_folder_without_configuration_can_only_be_destroyed() {
    let project = Project::new(PAIR);
    project.purlin("apply -auto-approve").succeeds();
    std::fs::remove_file(project.path("main.tf")).unwrap();
    project.purlin("apply -auto-approve").fails_with("No configuration files");
    project.purlin("destroy -auto-approve").succeeds().shows("Destroy complete! Resources: 2");
}

#[test]
fn targets_can_come_from_files() {
    let project = Project::new(PAIR);
    project.write("a.txt", "\u{feff}\n# The first.\r  terraform_data.a\r\n");
    project.write("b.txt", "terraform_data.b # The second.\n");
    project.write("bad.txt", "terraform_data.a\nnonsense\n");
    project.purlin("plan -target-file=a.txt").succeeds().shows("Plan: 1 to add");
    project.purlin("plan -exclude-file=b.txt").succeeds().shows("Plan: 1 to add");
    project.purlin("plan -target-file=bad.txt").fails_with("bad.txt:2");
    project.write("none.txt", "# Nothing.\n");
    project.purlin("plan -target-file=none.txt").succeeds().shows("does not limit the plan");
}

#[test]
fn generated_configuration_goes_to_a_new_file() {
    let import = "import {\n  to = random_integer.a\n  id = \"5,1,9\"\n  provider = random\n}\nprovider \"random\" {}";
    let Some(project) = Project::with_tools(import) else { return };
    project.purlin("init").succeeds();
    project.purlin("plan -generate-config-out=main.tf").fails_with("already exists");
    project.purlin("plan -generate-config-out=new.tf").succeeds();
    assert!(project.read("new.tf").contains("resource \"random_integer\" \"a\""));
    project.purlin("apply -auto-approve").succeeds().shows("1 imported, 0 added");
}

#[test]
fn an_object_can_be_imported_once_and_then_shown() {
    let project = Project::new(r#"resource "terraform_data" "a" {}"#);
    project.purlin("import terraform_data.absent x").fails_with("terraform_data.absent");
    project.purlin("import terraform_data.a -x1").succeeds();
    project.purlin("import terraform_data.a x2").exits(1);
    project.purlin("state show terraform_data.a").succeeds().shows("\"-x1\"");
    project.purlin("show terraform.tfstate").succeeds().shows("\"-x1\"");
    assert_eq!(project.purlin("state list -id=-x1").succeeds().stdout, "terraform_data.a\n");
}

#[test]
fn graphs_point_at_what_is_waited_for() {
    let project = Project::new(PAIR);
    project.purlin("graph").succeeds().shows(r#""terraform_data.b" -> "terraform_data.a""#);
    project.purlin("plan -out=saved").succeeds();
    project.purlin("graph -plan=saved").succeeds().shows(r#""terraform_data.b" -> "#);
}

#[test]
fn fmt_filters_checks_and_shows_differences() {
    let project = Project::new("locals {\na=1\n}\n");
    assert_eq!(project.purlin("fmt -").input("a=1\n").succeeds().stdout, "a = 1\n");
    project.purlin("fmt -check -").input("a=1\n").exits(3);
    project.purlin("fmt -check -diff").exits(3).shows("+++ new/main.tf").shows("+  a = 1");
    project.purlin("fmt absent.tf").exits(2);
    assert_eq!(project.purlin("fmt ./main.tf").succeeds().stdout, "main.tf\n");
    project.purlin("fmt -check").succeeds();
}

#[test]
fn a_workspace_can_start_from_a_state() {
    let project = Project::new(PAIR);
    project.purlin("apply -auto-approve").succeeds();
    project.purlin("workspace new -state=absent copy").fails_with("absent");
    project.purlin("workspace new -state=terraform.tfstate copy").succeeds();
    project.purlin("plan -detailed-exitcode").succeeds();
}

#[test]
fn an_id_made_from_a_secret_is_not_shown() {
    let main = r#"resource "random_pet" "a" { prefix = sensitive("hunter22") }"#;
    let Some(project) = Project::with_tools(main) else { return };
    project.purlin("init").succeeds();
    project.purlin("apply -auto-approve").succeeds().shows("Creation complete").hides("hunter22");
    project.purlin("plan").succeeds().shows("Refreshing state").hides("hunter22");
}

#[test]
fn a_commands_own_path_does_not_pick_its_interpreter() {
    let main = r#"resource "terraform_data" "a" {
  provisioner "local-exec" {
    interpreter = ["sh", "-c"]
    command     = "echo \"found $PATH\""
    environment = { PATH = "/nowhere" }
  }
}"#;
    Project::new(main).purlin("apply -auto-approve").succeeds().shows("found /nowhere");
}

#[test]
fn more_provider_functions_can_be_called_at_once_than_there_are_threads() {
    let main = r#"
terraform {
  required_providers {
    time = { source = "hashicorp/time" }
  }
}
resource "terraform_data" "a" {
  count = 1000
  input = provider::time::unix_timestamp_parse(count.index).second
}"#;
    let Some(project) = Project::with_tools(main) else { return };
    project.purlin("init").succeeds();
    project.purlin("plan").succeeds().shows("1000 to add");
}

#[test]
fn prevent_destroy_that_cannot_be_evaluated_protects() {
    let project =
        Project::new("variable \"n\" {}\nmodule \"m\" {\n source = \"./m\"\n count = var.n\n}");
    let module = r#"
variable "keep" { default = true }
resource "terraform_data" "a" {
  lifecycle { prevent_destroy = var.keep }
}"#;
    project.write("m/main.tf", module);
    project.purlin("init").succeeds();
    project.purlin("apply -auto-approve -var=n=1").succeeds();
    project.purlin("plan -var=n=0").fails_with("prevent_destroy");
}

#[test]
fn the_environment_limits_how_deep_templates_go() {
    let project = Project::new(r#"output "a" { value = templatefile("down.tftpl", { n = 5 }) }"#);
    project.write(
        "down.tftpl",
        r#"%{ if n > 0 }${templatefile("down.tftpl", { n = n - 1 })}%{ endif }."#,
    );
    project.purlin("plan").succeeds().shows("......");
    project.purlin("plan").env("TF_TEMPLATE_RECURSION_DEPTH", "3").exits(1);
}
