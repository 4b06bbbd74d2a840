//! Locks on states, the line for them, and the lock on all applies.

use serde_json::json;

use super::fixtures::*;
use super::*;
use crate::server::{ADMIN_TOKEN, on_both_databases};

on_both_databases!(locks_are_taken_all_at_once_and_in_turn);

fn locks_are_taken_all_at_once_and_in_turn(site: Site) {
    let forge = github(README);
    let mut server = site.serve(&forge, "");
    let first = planned(&forge, "first", &["a"]);
    let second = change(&forge, "second", &["a", "b"]);
    has(&second.shows("holds the lock"), "#1");
    let third = change(&forge, "third", &["b"]);
    has(&third.shows("ahead in line"), "#2");
    let fourth = change(&forge, "fourth", &["a"]);
    has(&fourth.shows("holds the lock"), "#1");
    assert_eq!(server.holders(), "a#1");

    // Neither a restart nor a push costs a place.
    server.restart();
    let head = second.push(&[("a/more.tf", &traced("more"))]);
    second.until("the new head to wait", || {
        let summary = second.summary();
        (summary.contains(&head[..10]) && summary.contains("holds the lock")).then_some(())
    });
    first.close();
    second.reaches(PLAN, Check::Success);
    assert_eq!(server.holders(), "a#2 b#2");
    first.shows("discarded");
    fourth.shows("#2");
    fourth.close();
    fourth.shows("discarded");

    has(&second.ask(AUTHOR, "atlantis unlock"), "Unlocked");
    third.reaches(PLAN, Check::Success);
    assert_eq!(server.holders(), "b#3");
    has(&second.ask(AUTHOR, "atlantis apply"), "no plan");
    assert_eq!(trace(&site, "made"), [""; 0]);
}

#[test]
fn a_lock_outlasts_a_push_only_if_it_is_needed_or_was_applied() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "");
    let pull = planned(&forge, "topic", &["a", "b", "c"]);
    pull.comment(AUTHOR, "atlantis apply -d a");
    pull.shows("1 applied");
    let head = forge.force_push("topic", &[("c/topic.tf", &traced("topic"))]);
    pull.until("the new head", || (pull.head() == head).then_some(()));
    // Its folder is gone, so what was applied there cannot be undone by a plan.
    pull.reaches(PLAN, Check::Failure);
    pull.shows("An earlier commit was applied to a");
    assert_eq!(server.holders(), "a#1 c#1");
}

#[test]
fn repo_locks_can_wait_for_the_apply_or_be_off() {
    let yaml = "version: 3\nprojects:\n\
                - {dir: late, repo_locks: {mode: on_apply}}\n\
                - {dir: free, repo_locks: {mode: disabled}}\n";
    let files = [("atlantis.yaml", yaml), ("late/main.tf", "\n"), ("free/main.tf", "\n")];
    let (forge, site) = (github(&files), Site::sqlite());
    let repos = site.repo_config("repos: [{id: /.*/, allowed_overrides: [repo_locks]}]");
    let server = site.serve(&forge, &repos);
    let first = planned(&forge, "first", &["late", "free"]);
    let second = planned(&forge, "second", &["late"]);
    assert_eq!(server.holders(), "");

    apply(&first);
    assert_eq!(server.holders(), "late#1");
    second.comment(AUTHOR, "atlantis apply");
    second.shows("holds the lock");
    first.merge();
    // Its old plan is stale, so it gets a new one, and nothing is applied unasked.
    second.shows("1 planned");
    assert_eq!(trace(&site, "made"), ["first", "first"]);
}

#[test]
fn a_lock_is_released_by_its_route_and_its_plan_goes_with_it() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "");
    let first = planned(&forge, "first", &["a"]);
    let second = change(&forge, "second", &["a"]);
    second.shows("waiting");
    let lock = server.locks().remove(0);
    assert_eq!(lock.waiting, [format!("{}#2", forge.repo())]);
    let page = server.request("GET", &format!("/lock?id={}", lock.id)).bearer(ADMIN_TOKEN);
    page.send().is(200).shows("a/terraform.tfstate").shows(&lock.pull);

    let release = || server.request("DELETE", &format!("/locks?id={}", lock.id));
    release().send().is(401);
    release().bearer(ADMIN_TOKEN).send().is(200);
    second.reaches(PLAN, Check::Success);
    first.shows("discarded");
    first.reaches(PLAN, Check::Pending);
    let atlantis_id = "/locks?id=acme%252Finfra%252Fa%252Fdefault";
    server.request("DELETE", atlantis_id).bearer(ADMIN_TOKEN).send().is(200).shows("#2");
    server.call("DELETE", "/locks/nothing").send().is(404);
    server.get("/audit").shows("lock.release");
}

#[test]
fn the_apply_lock_stops_every_apply() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "");
    server.call("PUT", "/apply-lock").json(&json!({"reason": "the holidays"})).send().is(200);
    let pull = planned(&forge, "topic", &["a"]);
    has(&pull.ask(AUTHOR, "atlantis apply"), "the holidays");
    server.request("GET", "/locks").bearer(ADMIN_TOKEN).send().shows("the holidays");
    server.request("DELETE", "/apply/unlock").bearer(ADMIN_TOKEN).send().is(200);
    apply(&pull);
    server.request("POST", "/apply/lock").bearer(ADMIN_TOKEN).send().is(200);
    assert_eq!(server.get("/apply-lock").json()["lock"]["by"], "admin");
}

#[test]
fn a_state_that_an_environment_owns_is_refused() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-repo-allowlist=*");
    let env = json!({"name": "web", "repo": forge.clone_url(), "dir": "a", "workspace": "default"});
    server.post("/environments", env).is(201);
    let pull = change(&forge, "topic", &["a"]);
    pull.reaches(PLAN, Check::Failure);
    pull.shows("belongs to the environment web");
    assert_eq!(server.holders(), "");
}
