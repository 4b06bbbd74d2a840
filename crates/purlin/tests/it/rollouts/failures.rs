//! When a rollout stops, and what it reports.

use std::io::{BufRead, BufReader};

use super::*;
use crate::support::held_resource;

fn failing(project: &Project, keys: &str, flags: &str) -> Printed {
    keys.split(',').for_each(|key| project.write(&format!("fail-{key}"), ""));
    project.purlin(&format!("{APPLY} {flags}")).exits(1)
}

#[test]
fn by_default_any_failure_stops_and_the_next_apply_takes_up_the_rest() {
    let project = webs("batch = 2");
    let printed = failing(&project, "a", "").shows("Rollout \"web\" stopped");
    assert_eq!(outcomes(&printed), "a failed, b changed, c not attempted, d not attempted");
    project.purlin("state list").succeeds().shows("web[\"b\"]").hides("web[\"c\"]");
    fs::remove_file(project.path("fail-a")).unwrap();
    assert_eq!(outcomes(&apply(&project, "")), "a changed, b unchanged, c changed, d changed");
}

#[test]
fn the_limit_is_compared_in_integers_against_all_units() {
    for (limit, rest) in [(33, "not attempted"), (34, "changed")] {
        let project = webs(&format!("max_fail_percentage = {limit}"));
        apply(&project, "-var=keys=a");
        let printed = failing(&project, "b", "-var=keys=a,b,c -concise");
        assert_eq!(outcomes(&printed), format!("a unchanged, b failed, c {rest}"));
    }
    let printed = failing(&webs("max_fail_percentage = 25"), "a,c", "");
    assert_eq!(outcomes(&printed), "a failed, b changed, c failed, d not attempted");
}

#[test]
fn a_failed_canary_stops_whatever_the_limit() {
    let project = webs("canary = 2\nmax_fail_percentage = 100\npause = \"1h\"");
    let printed = failing(&project, "b", "").shows("a canary did not succeed");
    assert_eq!(outcomes(&printed), "a changed, b failed, c not attempted, d not attempted");
}

#[test]
fn a_tolerated_failure_holds_back_only_its_own_dependents() {
    let reads = "input = terraform_data.web[each.key].id";
    let resources = server("web", "") + &server("app", reads) + &server("dns", reads);
    let project =
        fleet(&resources, "terraform_data.web, terraform_data.app", "max_fail_percentage = 50");
    let printed = failing(&project, "a", "").shows("Rollout \"web\" had failures");
    assert_eq!(outcomes(&printed), "a failed, b changed, c changed, d changed");
    let stored = project.purlin("state list").succeeds();
    stored.shows("app[\"d\"]").shows("dns[\"d\"]").hides("app[\"a\"]").hides("dns[\"a\"]");
}

#[test]
fn a_unit_that_an_outside_failure_holds_back_counts_against_the_limit() {
    let resources = server("host", "") + &server("web", "input = terraform_data.host[each.key].id");
    let printed = failing(&fleet(&resources, "terraform_data.web", ""), "b", "").shows("Held back");
    assert_eq!(outcomes(&printed), "a changed, b not attempted, c not attempted, d not attempted");
}

const RELEASED: &str =
    "resource \"terraform_data\" \"app\" { input = \"${var.key}${var.release}\" }\n";
const IS_SOUND: &str = "condition = terraform_data.app.output != \"b2\"\nerror_message = \"Down.\"";

#[test]
fn every_kind_of_condition_fails_its_unit() {
    for guard in [
        format!("check \"up\" {{\nassert {{\n{IS_SOUND}\n}}\n}}"),
        format!(
            "resource \"terraform_data\" \"idle\" {{\nlifecycle {{\npostcondition {{\n{IS_SOUND}\n}}\n}}\n}}"
        ),
        format!("output \"o\" {{\nvalue = 1\nprecondition {{\n{IS_SOUND}\n}}\n}}"),
    ] {
        let project = modules(&format!("{RELEASED}{guard}"), "");
        apply(&project, "");
        let printed = project.purlin(&format!("{APPLY} -var=release=2")).exits(1).shows("Down.");
        assert_eq!(outcomes(&printed), "a changed, b failed, c not attempted, d not attempted");
    }
}

#[test]
fn a_targeted_plan_says_that_checks_do_not_count() {
    let project = modules(&format!("{RELEASED}check \"up\" {{\nassert {{\n{IS_SOUND}\n}}\n}}"), "");
    let printed = apply(&project, "-var=release=2 -target=module.web");
    printed.shows("Rollout without its checks").hides("Down.");
}

#[test]
fn an_interrupt_ends_a_pause() {
    let project = webs("pause = \"1h\"");
    let mut running = project.purlin(APPLY).spawn();
    let mut lines =
        BufReader::new(running.child().stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("Pausing for 1h0m0s")));
    running.signal(libc::SIGINT);
    let stdout = Vec::from_iter(lines).join("\n");
    let printed = Printed { stdout, ..running.exits(1) };
    assert_eq!(outcomes(&printed), "a changed, b not attempted, c not attempted, d not attempted");
    assert_eq!(project.purlin("state list").succeeds().stdout, "terraform_data.web[\"a\"]\n");
}

#[test]
fn an_interrupt_in_the_last_batch_stops_the_rollout() {
    let slow = held_resource("").replace("depends_on = []", "for_each = local.keys");
    let project = fleet(&slow, "terraform_data.slow", "strategy = \"parallel\"\nmax_parallel = 1");
    let mut running = project.purlin(APPLY).spawn();
    project.wait_for("reached");
    running.signal(libc::SIGINT);
    running.exits(1).shows("Rollout \"web\" stopped: ").shows("3 not attempted");
}

#[test]
fn a_host_that_does_not_answer_is_no_canary_and_fails_the_run() {
    let resources = r#"
        resource "machine_host" "h" {
          for_each  = local.keys
          address   = each.key
          lock_file = "${abspath(path.module)}/lock"
        }
        resource "machine_exec" "e" {
          for_each = machine_host.h
          host     = each.value.id
          command  = "echo ${each.key == "a" ? 1 : var.release} >release"
        }"#;
    for over in ["machine_host.h, machine_exec.e", "machine_exec.e"] {
        let project = fleet(resources, over, "canary = 1\nbatch = 3");
        let path = project.folders_as_hosts(&["a", "b", "c", "d"]);
        project.purlin(APPLY).env("PATH", &path).succeeds();
        fs::remove_dir_all(project.path("a")).unwrap();
        let printed = project.purlin(&format!("{APPLY} -var=release=2")).env("PATH", &path);
        let printed = printed.fails_with("Host unreachable").shows("changes 3 of 4 units");
        assert_eq!(outcomes(&printed), "a not attempted, b changed, c changed, d changed");
        assert_eq!(crate::history::last(&project)["outcome"], "failed");
    }
}
