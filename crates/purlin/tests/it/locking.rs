use std::io::{BufRead, BufReader};

use crate::support::{Project, held_resource};

#[test]
fn purlin_keeps_opentofu_out() {
    let Some(project) = Project::with_tools(&held_resource("")) else { return };
    let apply = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    project.peer("tofu", "plan -no-color").fails_with("Error acquiring the state lock");
    project.write("release", "");
    apply.exits(0);
    project.peer("tofu", "plan -detailed-exitcode").succeeds();
}

#[test]
fn opentofu_keeps_purlin_out() {
    let Some(project) = Project::with_tools(&held_resource("")) else { return };
    let apply = project.peer("tofu", "apply -auto-approve").spawn();
    project.wait_for("reached");
    for line in
        ["plan", "apply -auto-approve", "taint terraform_data.slow", "state rm terraform_data.slow"]
    {
        project.purlin(line).fails_with("lock").shows("OperationTypeApply");
    }
    project.purlin("plan -lock=false").succeeds();
    project.write("release", "");
    apply.exits(0);
    project.purlin("plan -detailed-exitcode").succeeds();
}

#[test]
fn a_run_can_wait_for_the_lock_and_then_sees_the_new_state() {
    let project = Project::new(&held_resource(""));
    let apply = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    let mut plan = project.purlin("plan -lock-timeout=10m -detailed-exitcode").spawn();
    let mut lines = BufReader::new(plan.child().stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("state lock")));
    project.write("release", "");
    apply.exits(0);
    plan.exits(0);
}
