//! Applying after the merge, and environments beside pull requests.

use purlin_api::EnvironmentStatus;
use serde_json::json;

use super::fixtures::*;
use super::*;
use crate::support::wait_until;

#[test]
fn the_plan_that_was_merged_is_applied_before_the_next_is_made() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-apply-after-merge -checkout-strategy=merge");
    let first = planned(&forge, "first", &["a"]);
    has(&first.reaches(APPLY, Check::Success).description, "after the merge");
    has(&first.ask(AUTHOR, "atlantis apply"), "when it is merged");
    let second = change(&forge, "second", &["a"]);
    second.shows("waiting");

    first.merge();
    first.shows("1 applied");
    assert!(!second.shows("1 planned").contains("terraform_data.first will be"));
    second.close();
    wait_until("the lock to be released", || server.holders().is_empty());
    assert_eq!(trace(&site, "made"), ["first"]);
}

#[test]
fn a_merged_pull_request_keeps_its_locks_until_it_is_applied() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-apply-after-merge");
    let pull = planned(&forge, "topic", &["a"]);
    server.call("PUT", "/apply-lock").send().is(200);
    pull.merge();
    has(&pull.until("a refusal", || pull.replies().pop()), "Applies are locked");
    assert_eq!(server.holders(), "a#1");

    server.call("DELETE", "/apply-lock").send().is(200);
    pull.comment(AUTHOR, "atlantis plan");
    pull.until("the plan", || {
        server.jobs(&pull).get(2).filter(|it| !it.status.is_open()).map(drop)
    });
    pull.comment(AUTHOR, "atlantis apply");
    pull.shows("1 applied");
    wait_until("the lock to be released", || server.holders().is_empty());
}

#[test]
fn a_merge_applies_only_for_a_team_that_may_apply() {
    let (forge, site) = (github(README), Site::sqlite());
    forge.add_to_team("ops", REVIEWER);
    let _server = site.serve(&forge, "-apply-after-merge -gh-team-allowlist=*:plan,ops:apply");
    let [first, second] = ["a", "b"].map(|name| planned(&forge, name, &[name]));
    first.merge_as(AUTHOR);
    has(&first.until("a refusal", || first.replies().pop()), "is in no team that may run apply");
    second.merge_as(REVIEWER);
    second.shows("1 applied");
    assert_eq!(trace(&site, "made"), ["b"]);
    first.comment(REVIEWER, "atlantis apply");
    first.shows("1 applied");
}

#[test]
fn an_environment_follows_its_pull_request_and_is_archived_once_it_is_destroyed() {
    let main = |release: u32| {
        format!(
            r#"variable "pull_request" {{}}
               resource "terraform_data" "app" {{
                 provisioner "local-exec" {{
                   when    = destroy
                   command = "echo app >> $SHARED/gone; {AT_GATE}"
                 }}
               }}
               output "name" {{ value = "${{var.pull_request}}-{release}" }}
            "#
        )
    };
    const STATUS: &str = "atlantis/environment: web";
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-pull-environment=web -disable-autoplan -repo-allowlist=*");
    let repo = forge.clone_url().replace("://", &format!("://{BOT}:{}@", forge.token()));
    server
        .post("/environments", json!({"name": "web", "repo": repo, "auto_approve": true}))
        .is(201);
    let output = || server.get("/environments/web-pr-1").json()["outputs"]["name"]["value"].clone();

    let pull = forge.open("topic", &[("main.tf", &main(1))]);
    pull.reaches(STATUS, Check::Success);
    assert_eq!(output(), "1-1");
    pull.push(&[("main.tf", &main(2))]);
    pull.reaches(STATUS, Check::Success);
    assert_eq!(output(), "1-2");

    shut_gate(&site);
    pull.close();
    wait_until("the destroy", || trace(&site, "gone") == ["app"]);
    assert!(!server.environment("web-pr-1").archived);
    open_gate(&site);
    let gone = server.until("web-pr-1", |it| it.archived);
    assert_eq!((gone.status, gone.objects), (EnvironmentStatus::Inactive, 0));
    assert_eq!(server.environment("web").status, EnvironmentStatus::NeverDeployed);
}

#[test]
fn the_forges_secret_also_signs_pushes_and_the_push_secret_gives_no_command() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-workers=0 -repo-allowlist=*");
    let env = json!({"name": "web", "repo": forge.clone_url(), "deploy_on_push": true});
    server.post("/environments", env).is(201);
    forge.push("main", &[("main.tf", "\n")]);
    wait_until("the deployment", || server.deployments("web").len() == 1);

    let forge = Forge::start(Kind::GitLab, README).unwrap();
    let launch = Site::sqlite().server("-bind=127.0.0.1 -workers=0").on(&forge);
    let server = launch.env("PURLIN_PUSH_SECRET", "for pushes").start();
    let project = json!({"path_with_namespace": forge.repo()});
    let event = server.request("POST", "/events").header("X-Gitlab-Event", "Merge Request Hook");
    let event = event.json(&json!({"project": project, "object_attributes": {"iid": 1}}));
    event.header("X-Gitlab-Token", "for pushes").send().is(200).shows("PURLIN_PUSH_SECRET");
}
