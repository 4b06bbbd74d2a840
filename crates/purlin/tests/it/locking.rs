use std::io::{BufRead, BufReader};

use crate::support::{Project, held_resource};

const NOTE: &str = ".terraform.tfstate.lock.info";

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

#[test]
fn only_a_dead_holders_lock_can_be_forced() {
    let project = Project::new(&held_resource(""));
    let mut apply = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    let unlock = format!("force-unlock -force {}", project.json(NOTE)["ID"]);
    project.purlin(&unlock).fails_with("still running");
    apply.signal(libc::SIGKILL);
    project.write("release", "");
    apply.output();
    project.purlin("force-unlock -force other").fails_with("another ID");
    project.purlin(&unlock).succeeds();
    assert!(!project.path(NOTE).exists());
}

#[test]
fn a_broken_configuration_neither_waits_for_the_lock_nor_leaves_one() {
    let project = Project::new(&held_resource(""));
    let apply = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    project.write("main.tf", "resource {");
    project.purlin("plan -lock-timeout=1h").fails_with("main.tf");
    project.write("release", "");
    apply.exits(0);
    project.purlin("plan").fails_with("main.tf");
    assert!(!project.path(NOTE).exists());
}
