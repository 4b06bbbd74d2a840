//! Applies that overlap, are killed or are interrupted.

use super::*;
use crate::support::held_resource;

/// Three projects in a row. Each creation is logged, and the second project's can be held.
fn chain() -> Project {
    let logs = |name: &str| runs(&format!("printf {name} >> ../log"));
    checkout(&[
        ("a/main.tf", &logs("a")),
        ("b/main.tf", &(reads("a") + &logs("b") + &held_resource("terraform_data.it"))),
        ("c/main.tf", &(reads("b") + &logs("c"))),
    ])
}

#[track_caller]
fn assert_each_was_made_once(project: &Project) {
    assert_eq!(project.read("log"), "abc");
    project.purlin("plan -all -detailed-exitcode").succeeds();
}

#[test]
fn two_applies_at_once_lose_nothing() {
    let project = chain();
    let first = project.purlin("apply -all -auto-approve").spawn();
    project.wait_for("b/reached");
    project.purlin("apply -all -auto-approve").fails_with("Error acquiring the state lock");
    let second = project.purlin("apply -all -auto-approve -lock-timeout=1m").spawn();
    project.write("b/release", "");
    first.exits(0);
    second.exits(0).shows("3 projects: 3 unchanged.");
    assert_each_was_made_once(&project);
}

#[test]
fn a_state_that_changes_while_the_preview_waits_is_planned_again() {
    let project = chain();
    project.write("z/main.tf", runs("printf z >> made"));
    project.write(
        "purlin.yaml",
        "version: 3\nprojects: [{dir: a}, {dir: b}, {dir: z, execution_order_group: 1}]",
    );
    let all = project.purlin("apply -all -auto-approve").spawn();
    project.wait_for("b/reached");
    project.purlin("-chdir=z apply -auto-approve").succeeds();
    project.write("b/release", "");
    assert_eq!(results(&all.exits(0)), "a:changed b:changed z:unchanged");
    assert_eq!(project.read("z/made"), "z");
}

#[test]
fn an_apply_that_is_killed_or_interrupted_can_be_run_again() {
    for signal in [libc::SIGKILL, libc::SIGINT] {
        let project = chain();
        let mut first = project.purlin("apply -all -auto-approve").spawn();
        project.wait_for("b/reached");
        first.signal(signal);
        assert!(!first.child().wait().unwrap().success());
        project.write("b/release", "");
        assert_eq!(project.read("log"), "ab");
        project.purlin("apply -all -auto-approve").succeeds();
        assert_each_was_made_once(&project);
    }
}

#[test]
fn projects_outgrow_a_low_limit_on_open_files() {
    let (names, main) =
        (Vec::from_iter((0..15).map(|n| format!("p{n}/main.tf"))), runs("sleep 0.5"));
    let project =
        checkout(&Vec::from_iter(names.iter().map(|name| (name.as_str(), main.as_str()))));
    let purlin = crate::support::PURLIN;
    let limited = format!("-c 'ulimit -Sn 32; exec \"$0\" apply -all -auto-approve' {purlin}");
    project.program("sh", &limited).succeeds().shows("15 projects: 15 changed.");
}
