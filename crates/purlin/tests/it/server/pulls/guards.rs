//! Ways in which a pull request must not come to be applied, or to look applied.

use super::fixtures::*;
use super::*;

#[test]
fn what_was_applied_and_then_dropped_is_planned_to_be_undone() {
    let (forge, site) = (github(&[("a/main.tf", "\n")]), Site::sqlite());
    let _server = site.serve(&forge, "");
    let pull = planned(&forge, "topic", &["a"]);
    apply(&pull);
    forge.force_push("topic", &[("README.md", "Nothing else.\n")]);
    pull.shows("terraform_data.topic will be destroyed");
    pull.reaches(APPLY, Check::Pending);
}

#[test]
fn the_servers_requirements_bind_plans_that_are_older() {
    let (forge, site) = (github(README), Site::sqlite());
    let mut server = site.serve(&forge, &site.repo_config("repos: [{id: /.*/}]"));
    let pull = planned(&forge, "topic", &["a"]);
    site.repo_config("repos: [{id: /.*/, apply_requirements: [approved]}]");
    server.stop();
    server.restart();
    has(&pull.ask(AUTHOR, "atlantis apply"), "must be approved");
}

#[test]
fn a_plan_that_a_later_project_rewrote_is_not_applied() {
    let yaml = "version: 3\nprojects:\n\
                - {name: a, dir: a, workflow: scripted}\n\
                - {name: b, dir: b, depends_on: [a], workflow: meddling}\n";
    let repos = "repos: [{id: /.*/, allowed_overrides: [workflow]}]\n\
                 workflows: {scripted: {plan: {steps: [init, plan, run: ls]}}, \
                 meddling: {plan: {steps: [init, plan, run: \
                 'cd ../a && terraform plan -destroy -out=a-default.tfplan']}}}";
    let (forge, site) = (github(&[("atlantis.yaml", yaml)]), Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(repos));
    let pull = planned(&forge, "topic", &["a", "b"]);
    pull.comment(AUTHOR, "atlantis apply");
    pull.reaches(APPLY, Check::Failure);
    pull.shows("changed after it was shown");
}

#[test]
fn steps_can_neither_reach_a_plans_digest_nor_swap_the_plan_at_the_last_moment() {
    let repos = r#"
workflows:
  default:
    plan:
      steps: [init, plan, run: ln -s $SHARED/manifest ../.git/purlin.json]
    apply:
      steps: [run: terraform plan -destroy -out=$PLANFILE, apply]
"#;
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(repos));
    let pull = planned(&forge, "topic", &["a"]);
    assert!(!site.shared("manifest").exists());
    apply(&pull);
    assert_eq!(trace(&site, "made"), ["topic"]);
}

#[test]
fn a_merge_while_waiting_for_a_lock_is_still_planned() {
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, "-apply-after-merge");
    let first = planned(&forge, "first", &["a"]);
    let second = change(&forge, "second", &["a"]);
    second.shows("waiting");
    second.merge();
    second.until("a refusal", || second.replies().pop());
    first.close();
    second.shows("terraform_data.second will be created");
}

#[test]
fn one_project_does_not_stand_for_a_cancelled_plan_of_all() {
    let (forge, site) = (github(README), Site::sqlite());
    let mut idle = site.serve(&forge, "-workers=0");
    let pull = change(&forge, "topic", &["a", "b"]);
    pull.reaches(PLAN, Check::Pending);
    has(&pull.ask(AUTHOR, "atlantis cancel"), "Cancelled");
    idle.stop();
    let _server = site.serve(&forge, "");
    pull.comment(AUTHOR, "atlantis plan -d a");
    pull.shows("terraform_data.topic will be created");
    pull.says(PLAN, Check::Pending, "Not all");
}
