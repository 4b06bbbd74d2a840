use std::io::Read;
use std::process::{Command, Stdio};

use crate::support::{Project, held_resource, wait_until};

fn three_then_slow(type_name: &str) -> String {
    format!("resource \"{type_name}\" \"quick\" {{ count = 3 }}\n")
        + &held_resource(&format!("{type_name}.quick"))
}

#[test]
fn the_first_signal_stops_gracefully_and_keeps_what_was_done() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let last = "resource \"terraform_data\" \"last\" { depends_on = [terraform_data.slow] }";
        let project = Project::new(&(three_then_slow("terraform_data") + last));
        let mut apply = project.purlin("apply -auto-approve").spawn();
        project.wait_for("reached");
        apply.signal(signal);
        apply.exits(1).shows("Interrupt received").hides("Apply complete!");
        project.purlin("state list").succeeds().shows("quick[2]").hides("last");
        project.purlin("plan").succeeds().shows("Plan: 2 to add, 0 to change, 1 to destroy.");
    }
}

#[test]
fn the_second_signal_exits_at_once() {
    // Nobody reads the plan, which is larger than a pipe, so the run cannot end by itself.
    let project =
        Project::new("resource \"terraform_data\" \"a\" {\n count = 1000\n input = range(100)\n}");
    let mut plan = project.purlin("plan").spawn();
    plan.child().stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    wait_until("the exit", || {
        plan.signal(libc::SIGINT);
        plan.child().try_wait().unwrap().is_some()
    });
    plan.exits(1).shows("Interrupted again");
}

#[test]
fn a_signal_at_the_approval_prompt_changes_nothing() {
    let project = Project::new("resource \"terraform_data\" \"a\" {}");
    let mut run = project.purlin("apply");
    run.command.stdin(Stdio::piped());
    let mut apply = run.spawn();
    let _open_input = apply.child().stdin.take();
    let mut seen = Vec::new();
    while !seen.ends_with(b"Enter a value") {
        let mut byte = [0];
        apply.child().stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
    apply.signal(libc::SIGINT);
    apply.exits(1);
    project.purlin("plan -detailed-exitcode").exits(2);
}

#[test]
fn what_was_reported_survives_a_kill() {
    let project = Project::new(&three_then_slow("terraform_data"));
    let mut apply = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    apply.signal(libc::SIGKILL);
    project.write("release", "");
    apply.output();
    project.purlin("output -json").succeeds().shows("A journal is pending").json();
    let next = project.purlin("plan").succeeds().shows("Plan: 1 to add");
    let (_, report) = next.stdout.split_once("Operations were interrupted").unwrap();
    assert!(report.contains("terraform_data.slow (create)"));
    assert!(report.contains("Plan: 1 to add"), "the warning comes while the lock is held");
    project.purlin("state list").succeeds().shows("quick[0]").shows("quick[1]").shows("quick[2]");
    project.purlin("apply -auto-approve").succeeds();
    project.purlin("plan -detailed-exitcode").succeeds().hides("interrupted");
}

#[test]
fn no_provider_outlives_a_kill() {
    let last = "resource \"null_resource\" \"last\" { depends_on = [terraform_data.slow] }";
    let Some(project) = Project::with_tools(&(three_then_slow("null_resource") + last)) else {
        return;
    };
    project.purlin("init").succeeds();
    let mut apply = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    let parent = apply.child().id().to_string();
    let providers: Vec<_> =
        live_providers().into_iter().filter(|(_, its_parent)| *its_parent == parent).collect();
    assert!(!providers.is_empty());
    apply.signal(libc::SIGKILL);
    wait_until("the providers to end", || {
        live_providers().iter().all(|(alive, _)| providers.iter().all(|(id, _)| id != alive))
    });
}

/// The ID of each, and of its parent.
fn live_providers() -> Vec<(String, String)> {
    let listing =
        Command::new("ps").args(["-A", "-ww", "-o", "pid=,ppid=,args="]).output().unwrap().stdout;
    let listing = String::from_utf8_lossy(&listing);
    let rows = listing
        .lines()
        .filter(|row| row.contains("terraform-provider-null"))
        .map(str::split_whitespace);
    rows.map(|mut row| (row.next().unwrap().to_owned(), row.next().unwrap().to_owned())).collect()
}

#[test]
fn an_apply_outlasts_its_reader() {
    let project = Project::new(&three_then_slow("terraform_data"));
    let mut apply = project.purlin("apply -auto-approve").spawn();
    drop(apply.child().stdout.take());
    project.write("release", "");
    assert_eq!(apply.exits(0).stderr, "");
    project.purlin("plan -detailed-exitcode").succeeds();
}
