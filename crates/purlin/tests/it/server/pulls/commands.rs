//! What pushes and comments do to a pull request's jobs, summary and statuses.

use purlin_api::Status as JobStatus;
use serde_json::json;

use super::fixtures::*;
use super::*;
use crate::support::wait_until;

#[test]
fn a_pull_request_that_touches_no_project_is_green_and_gets_no_comment() {
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, "");
    let pull = forge.open("topic", &[("README.md", "More\n")]);
    has(&pull.reaches(PLAN, Check::Success).description, "0/0");
    has(&pull.reaches(APPLY, Check::Success).description, "0/0");
    assert_eq!(pull.comments(), []);
    has(&pull.ask(AUTHOR, "atlantis apply"), "no plan to apply");
    pull.comment(AUTHOR, "atlantis plan");
    pull.shows("No project is affected");
}

#[test]
fn a_push_stops_the_plan_in_flight_and_an_early_apply_is_refused() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, &site.repo_config(GATED_RUNS));
    shut_gate(&site);
    let pull = change(&forge, "old", &["a"]);
    wait_until("the first plan", || trace(&site, "runs").len() == 1);
    pull.push(&[("a/old.tf", &traced("new"))]);
    pull.until("the second plan", || (trace(&site, "runs").len() == 2).then_some(()));
    pull.comment(AUTHOR, "atlantis apply");
    wait_until("the apply to be queued", || server.jobs(&pull).len() == 3);
    open_gate(&site);

    has(&pull.until("a refusal", || pull.replies().pop()), "newer than the command");
    assert!(!pull.shows("terraform_data.new").contains("terraform_data.old"));
    let ends = Vec::from_iter(server.jobs(&pull).iter().map(|it| it.status));
    assert_eq!(ends, [JobStatus::Aborted, JobStatus::Success, JobStatus::Skipped]);
    apply(&pull);
    assert_eq!(trace(&site, "made"), ["new"]);
    has(&pull.ask(AUTHOR, "atlantis apply"), "no plan to apply");
}

#[test]
fn an_apply_reads_the_head_and_the_base_afresh() {
    let (forge, site) = (github(README), Site::sqlite());
    let repos = site.repo_config("repos: [{id: /.*/, apply_requirements: [undiverged]}]");
    let server = site.serve(&forge, &format!("{repos} -pull-poll=0s -checkout-strategy=merge"));
    let pull = planned(&forge, "topic", &["a"]);
    forge.push("main", &[("README.md", "Moved\n")]);
    has(&pull.ask(AUTHOR, "atlantis apply"), "undiverged");

    forge.push("next", README);
    pull.retarget("next");
    wait_until("a plan for the new base", || {
        let jobs = server.jobs(&pull);
        jobs.len() == 3 && jobs[2].status == JobStatus::Success
    });

    forge.set_webhooks(Webhooks::Lost);
    pull.push(&[("a/topic.tf", &traced("unseen"))]);
    forge.set_webhooks(Webhooks::Sent);
    has(&pull.ask(AUTHOR, "atlantis apply"), "newer than the command");
    assert_eq!(trace(&site, "made"), [""; 0]);
}

#[test]
fn a_draft_is_planned_when_it_is_ready() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "");
    forge.push("topic", &[("a/main.tf", &traced("a"))]);
    let pull = forge.open_branch("topic", "Draft: soon");
    has(&pull.ask(AUTHOR, &format!("@{BOT} help")), "unlock");
    assert!(server.jobs(&pull).is_empty());
    pull.retitle("Now");
    pull.reaches(PLAN, Check::Success);

    pull.close();
    has(&pull.ask(AUTHOR, "atlantis plan"), "closed");
    pull.reopen();
    wait_until("the lock to be taken again", || server.holders() == "a#1");
}

#[test]
fn cancel_stops_a_plan() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, &site.repo_config(GATED_RUNS));
    shut_gate(&site);
    let pull = change(&forge, "topic", &["a", "b"]);
    wait_until("the plan", || trace(&site, "runs").len() == 1);
    has(&pull.ask(AUTHOR, "atlantis cancel"), "Cancelled");
    pull.until("its end", || (server.jobs(&pull)[0].status == JobStatus::Aborted).then_some(()));
    has(&pull.ask(AUTHOR, "atlantis cancel"), "nothing to cancel");
    open_gate(&site);

    // What was never planned must not pass for applied.
    pull.comment(AUTHOR, "atlantis plan -d a");
    pull.shows("1 planned");
    pull.says(PLAN, Check::Pending, "Not all");
    pull.comment(AUTHOR, "atlantis plan");
    pull.reaches(PLAN, Check::Success);
}

#[test]
fn one_apply_takes_the_plans_of_several_jobs_and_merges_when_asked() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-automerge");
    let pull = planned(&forge, "topic", &["a", "b", "c"]);
    pull.comment(AUTHOR, "atlantis plan -d b");
    wait_until("the plan", || server.jobs(&pull).get(1).is_some_and(|it| !it.status.is_open()));
    pull.comment(AUTHOR, "atlantis apply --auto-merge-disabled");
    pull.reaches(APPLY, Check::Success);
    assert_eq!((trace(&site, "made").len(), pull.state()), (3, PullState::Open));

    pull.comment(AUTHOR, "atlantis apply");
    pull.until("the merge", || (pull.state() == PullState::Merged).then_some(()));
    wait_until("the locks to be released", || server.holders().is_empty());
    assert_eq!(trace(&site, "made").len(), 3);
}

#[test]
fn deferred_work_gets_a_fresh_plan_and_holds_the_merge() {
    let seed = r#"
        resource "terraform_data" "seed" {}
        output "id" { value = terraform_data.seed.id }
    "#;
    let later = r#"
        data "terraform_remote_state" "a" {
          backend = "local"
          config  = { path = "../a/terraform.tfstate" }
        }
        resource "terraform_data" "later" {
          for_each = toset([data.terraform_remote_state.a.outputs.id])
        }
    "#;
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-automerge");
    let pull = forge.open("topic", &[("a/main.tf", seed), ("b/main.tf", later)]);
    pull.shows("deferred");
    pull.comment(AUTHOR, "atlantis apply");
    pull.until("a fresh plan", || {
        server.jobs(&pull).get(2).filter(|it| it.status == JobStatus::Success).map(drop)
    });
    pull.shows("terraform_data.later[\"");
    pull.reaches(APPLY, Check::Pending);
    assert_eq!(pull.state(), PullState::Open);
    pull.comment(AUTHOR, "atlantis apply");
    pull.until("the merge", || (pull.state() == PullState::Merged).then_some(()));
}

#[test]
fn a_failure_is_red_and_is_not_merged() {
    let failing = r#"resource "terraform_data" "a" {
        provisioner "local-exec" { command = "false" }
    }"#;
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, "-automerge");
    let pull = forge.open("topic", &[("a/main.tf", failing), ("b/main.tf", "nonsense {}")]);
    pull.reaches(PLAN, Check::Failure);
    pull.shows("discarded");

    pull.push(&[("b/main.tf", &traced("b"))]);
    pull.reaches(PLAN, Check::Success);
    pull.comment(AUTHOR, "atlantis apply");
    pull.reaches(APPLY, Check::Failure);
    has(&pull.ask(AUTHOR, "atlantis apply"), "Plan it again");
    assert_eq!(pull.state(), PullState::Open);
}

#[test]
fn import_and_state_rm_change_the_state_and_discard_the_plan() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-allow-commands=all");
    let pull = planned(&forge, "topic", &["a"]);
    has(&pull.ask(AUTHOR, "atlantis version"), env!("CARGO_PKG_VERSION"));
    let state = || server.get(&format!("/pulls/{}/state?project=a", server.pull(&pull).id));

    has(&pull.ask(AUTHOR, "atlantis import -d a terraform_data.topic found-1"), "Done");
    state().is(200).shows("found-1");
    has(&pull.ask(AUTHOR, "atlantis apply"), "Plan it again");
    has(&pull.ask(AUTHOR, "atlantis state rm -d a terraform_data.topic"), "Done");
    state().is(200).hides("found-1");
    has(&pull.ask(AUTHOR, "atlantis state rm -d a terraform_data.topic"), "Not done");
}

#[test]
fn teams_limit_commands_and_other_repositories_are_ignored() {
    let (forge, site) = (github(README), Site::sqlite());
    forge.add_to_team("ops", REVIEWER);
    let server = site.serve(&forge, "-gh-team-allowlist=*:plan,ops:apply");
    let pull = planned(&forge, "topic", &["a"]);
    has(&pull.ask(AUTHOR, "atlantis apply"), "no team");
    pull.comment(REVIEWER, "atlantis apply");
    pull.reaches(APPLY, Check::Success);
    drop(server);

    let server = Site::sqlite().serve(&forge, "-repo-allowlist=127.0.0.1/other/*");
    change(&forge, "other", &["a"]);
    wait_until("the webhook", || server.printed().contains("a webhook was ignored"));
    assert_eq!(server.get("/pulls").json()["items"], json!([]));
}

#[test]
fn policies_deny_or_hold_a_plan() {
    let source = r#"package purlin
        deny contains "Not here." if input.purlin.project.dir == "secret"
        hold contains "Ask first." if {
            input.purlin.pull_request.base_branch == "main"
            some change in input.resource_changes
            change.name == "topic"
        }"#;
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "");
    let policy = json!({"name": "rules", "source": source});
    server.call("PUT", "/policies/rules").json(&policy).send().is(200);
    let denied = change(&forge, "denied", &["secret"]);
    denied.reaches("atlantis/policy_check", Check::Failure);
    denied.shows("Not here.");
    has(&denied.ask(AUTHOR, "atlantis apply"), "no plan");

    let held = planned(&forge, "topic", &["a"]);
    held.shows("Ask first.");
    has(&held.ask(AUTHOR, "atlantis apply"), "must be approved");
    held.approve(REVIEWER);
    apply(&held);
    assert_eq!(trace(&site, "made"), ["topic"]);
}

#[test]
fn a_plan_can_discard_approvals() {
    let (forge, site) = (github(README), Site::sqlite());
    let repos = site.repo_config("repos: [{id: /.*/, apply_requirements: [approved]}]");
    let _server =
        site.serve(&forge, &format!("{repos} -discard-approval-on-plan -disable-autoplan"));
    let pull = change(&forge, "topic", &["a"]);
    pull.approve(REVIEWER);
    pull.comment(AUTHOR, "atlantis plan");
    pull.reaches(PLAN, Check::Success);
    has(&pull.ask(AUTHOR, "atlantis apply"), "must be approved");
}

#[test]
fn no_approval_counts_while_the_forge_refuses_to_discard_them() {
    let (forge, site) = (github(README), Site::sqlite());
    forge.refuse_dismissals();
    let repos = site.repo_config("repos: [{id: /.*/, apply_requirements: [approved]}]");
    let _server =
        site.serve(&forge, &format!("{repos} -discard-approval-on-plan -disable-autoplan"));
    let pull = change(&forge, "topic", &["a"]);
    pull.approve(REVIEWER);
    has(&pull.ask(AUTHOR, "atlantis plan"), "Approvals were not discarded");
    pull.reaches(PLAN, Check::Success);
    has(&pull.ask(AUTHOR, "atlantis apply"), "must be approved again");
}

#[test]
fn labels_hold_the_autoplan_the_unlock_and_the_merge() {
    let (forge, site) = (github(README), Site::sqlite());
    let labels = "-disable-autoplan-label=manual -disable-unlock-label=keep";
    let server = site.serve(&forge, &format!("{labels} -automerge -disable-automerge-label=hold"));
    forge.push("topic", &[("a/main.tf", &traced("a"))]);
    let pull = forge.open_branch("topic", "Draft: soon");
    pull.set_labels(&["manual"]);
    pull.retitle("Now");
    pull.ask(AUTHOR, "atlantis help");
    assert!(server.jobs(&pull).is_empty());

    pull.set_labels(&["keep", "hold"]);
    pull.reaches(PLAN, Check::Success);
    has(&pull.ask(AUTHOR, "atlantis unlock"), "forbids unlocking");
    apply(&pull);
    has(&pull.ask(AUTHOR, "atlantis apply"), "no plan to apply");
    assert_eq!(pull.state(), PullState::Open);
    pull.set_labels(&[]);
    pull.comment(AUTHOR, "atlantis apply");
    pull.until("the merge", || (pull.state() == PullState::Merged).then_some(()));
}

#[test]
fn a_silent_server_leaves_commands_for_other_projects_to_others() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-silence-no-projects");
    let pull = forge.open("topic", &[("README.md", "More\n")]);
    pull.reaches(PLAN, Check::Success);
    for words in ["plan", "plan -p theirs", "apply -p theirs"] {
        pull.comment(AUTHOR, &format!("atlantis {words}"));
    }
    wait_until("them", || server.jobs(&pull).get(3).is_some_and(|it| !it.status.is_open()));
    // Its answer would come after any other.
    has(&pull.ask(AUTHOR, "atlantis help"), "Commands");
    assert_eq!(pull.summary(), "");
    pull.says(PLAN, Check::Success, "0/0");
}

#[test]
fn verbose_adds_the_log_for_one_command_and_a_reply_links_to_its_job() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "");
    let pull = planned(&forge, "topic", &["a"]);
    lacks(&pull.summary(), "Checked out");
    pull.comment(AUTHOR, "atlantis plan --verbose");
    has(&pull.shows("<code>--verbose</code>: log"), "Checked out");
    apply(&pull);
    lacks(&pull.shows("1 applied"), "Checked out");
    let reply = pull.ask(AUTHOR, "atlantis version --verbose");
    has(&reply, "Checked out");
    has(&reply, &format!("({}/jobs/{})", server.url, server.jobs(&pull)[3].id));
}

#[test]
fn cancel_lets_an_apply_end_what_it_has_begun() {
    let later = traced("later").replacen("{\n", "{\ndepends_on = [terraform_data.topic]\n", 1);
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-automerge");
    let pull = forge.open("topic", &[("a/main.tf", &traced("topic")), ("a/later.tf", &later)]);
    pull.reaches(PLAN, Check::Success);
    shut_gate(&site);
    pull.comment(AUTHOR, "atlantis apply");
    wait_until("the apply", || trace(&site, "made") == ["topic"]);
    has(&pull.ask(AUTHOR, "atlantis cancel"), "Cancelled");
    let job = server.jobs(&pull).remove(1).id;
    pull.until("the run to hear of it", || {
        let log = server.get(&format!("/jobs/{job}/log")).body.to_lowercase();
        (log.contains("interrupt") || log.contains("stopping")).then_some(())
    });
    open_gate(&site);
    pull.until("its end", || (server.jobs(&pull)[1].status == JobStatus::Aborted).then_some(()));
    pull.reaches(APPLY, Check::Failure);
    assert_eq!((trace(&site, "made").len(), server.holders().as_str()), (1, "a#1"));
}
