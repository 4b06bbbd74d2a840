//! Faults that users have reported in OpenTofu and Terraform, each with its right result.

use std::fs;

use crate::support::Project;

fn project(report: &str) -> Project {
    let main = fs::read_to_string(super::root().join(format!("reports/{report}.tf"))).unwrap();
    let project = Project::new(&main);
    project.purlin("init").succeeds();
    project
}

#[test]
fn a_killed_apply_keeps_what_it_made_and_names_what_it_had_begun() {
    let project = project("kill-loses-state");
    let mut apply = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    apply.signal(libc::SIGKILL);
    fs::remove_file(project.path("reached")).unwrap();
    assert_eq!(apply.output().status.code(), None);

    let plan = project.purlin("plan").succeeds().shows("Plan: 1 to add, 0 to change");
    plan.shows("Warning: Operations were interrupted").shows("terraform_data.slow (create)");
    let listed = project.purlin("state list").succeeds();
    (0..3).fold(listed, |listed, index| listed.shows(&format!("terraform_data.quick[{index}]")));
}

#[test]
fn a_secret_that_a_provider_echoes_is_not_shown() {
    let project = project("sensitive-echoed-by-output");
    project.purlin("apply -auto-approve -var=token=hunter-old").succeeds().hides("hunter");
    let plan = project.purlin("plan -var=token=hunter-new -out=next.tfplan").succeeds();
    plan.shows("1 to change").hides("hunter");
    for line in ["show next.tfplan", "show", "state show terraform_data.holder"] {
        project.purlin(line).succeeds().shows("(sensitive value)").hides("hunter");
    }

    // Programs read the plan as OpenTofu writes it.
    let plan = project.purlin("show -json next.tfplan").succeeds().json();
    let change = &plan["resource_changes"][0]["change"];
    assert_eq!(change["before"]["output"], "hunter-old");
    assert_eq!(change["before_sensitive"], serde_json::json!({ "input": true }));
}

#[test]
fn a_trigger_on_an_attribute_that_does_not_exist_gets_a_warning() {
    let project = project("trigger-bad-attribute");
    for command in ["validate", "plan"] {
        project.purlin(command).succeeds().shows("Warning: ").shows("main.tf:3");
    }
}

#[test]
fn a_plan_warns_of_a_destroy_provisioner_that_will_be_skipped() {
    let project = project("cbd-skips-destroy-provisioner");
    project.purlin("apply -auto-approve").succeeds();
    project.purlin("plan -var rev=2").succeeds().shows("Warning: ").shows("main.tf:5");
    let applied = project.purlin("apply -auto-approve -var rev=2").succeeds();
    applied.shows("1 added, 0 changed, 1 destroyed");
    assert!(!project.path("drain.log").exists());
}
