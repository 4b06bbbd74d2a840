//! A required check is green only for what has been planned, approved and applied.

use super::fixtures::*;
use super::*;

const OWN_PLAN: &str = "atlantis/plan: a/default";
const OWN_APPLY: &str = "atlantis/apply: a/default";

#[test]
fn a_commit_that_another_pull_request_made_green_is_pending_again() {
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(GATED_RUNS));
    let first = planned(&forge, "topic", &["a"]);
    apply(&first);
    first.close();
    forge.set_status(&first.head(), "ci/test", Check::Success);

    shut_gate(&site);
    let second = forge.open_branch("topic", "Draft: again");
    for name in [PLAN, APPLY, OWN_PLAN, OWN_APPLY] {
        second.says(name, Check::Pending, "Not planned.");
    }
    second.retitle("Again");
    second.says(APPLY, Check::Pending, "Planning.");
    open_gate(&site);
    second.says(OWN_APPLY, Check::Success, "No changes.");
    assert_eq!(second.statuses()["ci/test"].state, Check::Success);
}

#[test]
fn a_projects_status_does_not_outlast_its_base() {
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(GATED_RUNS));
    let pull = planned(&forge, "topic", &["a"]);
    forge.push("next", &[("atlantis.yaml", "version: 3")]);
    shut_gate(&site);
    pull.retarget("next");
    pull.reaches(OWN_PLAN, Check::Pending);
    open_gate(&site);
    pull.reaches(OWN_PLAN, Check::Success);
}

#[test]
fn without_autoplan_nothing_passes_or_merges_until_all_that_changed_is_planned() {
    let reader = r#"resource "terraform_data" "c" { input = file("../a/topic.tf") }"#;
    let (forge, site) = (github(&[("c/main.tf", reader), ("d/main.tf", "")]), Site::sqlite());
    let _server = site.serve(&forge, "-disable-autoplan -automerge");
    let pull = change(&forge, "topic", &["a", "b"]);
    pull.comment(AUTHOR, "atlantis plan -d a");
    pull.shows("Still to be planned: b, c.");
    pull.comment(AUTHOR, "atlantis apply");
    pull.shows("1 applied");
    pull.says(PLAN, Check::Pending, "Not all");
    pull.says(APPLY, Check::Pending, "Not all");

    pull.comment(AUTHOR, "atlantis plan -d b");
    pull.shows("Still to be planned: c.");
    assert_eq!(pull.state(), PullState::Open);
    pull.comment(AUTHOR, "atlantis plan -d c");
    pull.says(PLAN, Check::Success, "3/3");
}

#[test]
fn an_apply_after_the_merge_passes_only_while_its_requirements_hold() {
    let (forge, site) = (github(README), Site::sqlite());
    let repos = site.repo_config("repos: [{id: /.*/, apply_requirements: [approved, undiverged]}]");
    let flags = format!("{repos} -apply-after-merge -checkout-strategy=merge -pull-poll=2s");
    let _server = site.serve(&forge, &flags);
    let pull = planned(&forge, "topic", &["a"]);
    pull.says(APPLY, Check::Pending, "must be approved");
    pull.approve(REVIEWER);
    pull.reaches(APPLY, Check::Success);

    for (webhooks, text) in [(Webhooks::Sent, "One\n"), (Webhooks::Lost, "Two\n")] {
        forge.set_webhooks(webhooks);
        forge.push("main", &[("README.md", text)]);
        pull.says(APPLY, Check::Pending, "must be undiverged");
        pull.comment(AUTHOR, "atlantis plan");
        pull.reaches(APPLY, Check::Success);
    }
    pull.request_changes(REVIEWER);
    pull.says(APPLY, Check::Pending, "must be approved");
}

#[test]
fn a_status_without_a_result_passes_only_if_its_project_is_unaffected() {
    let yaml = "version: 3\nprojects:\n- {name: a, dir: a, autoplan: {enabled: false}}\n- dir: b\n\
                - {dir: c, autoplan: {enabled: false}, depends_on: [a]}\n";
    let broken = "output \"o\" { value = var.missing }";
    let files = [("atlantis.yaml", yaml), ("b/main.tf", broken), ("c/main.tf", broken)];
    let (forge, site) = (github(&files), Site::sqlite());
    let _server = site.serve(&forge, "");
    forge.push("topic", &[("a/main.tf", broken), ("unlisted/main.tf", broken)]);
    let pull = forge.open_branch("topic", "Draft: topic");
    let name = |id| format!("{PLAN}: {id}");
    let all =
        [("c", "c/default"), ("a", "a"), ("b", "b/default"), ("unlisted", "unlisted/default")];
    for (dir, id) in all {
        pull.comment(AUTHOR, &format!("atlantis plan -d {dir}"));
        pull.reaches(&name(id), Check::Failure);
    }

    pull.retitle("Topic");
    pull.says(&name("b/default"), Check::Success, "does not affect it");
    pull.reaches(PLAN, Check::Success);
    for id in ["a", "c/default", "unlisted/default"] {
        pull.says(&name(id), Check::Pending, "Not planned.");
    }
}

#[test]
fn the_status_of_a_project_that_is_gone_passes() {
    let yaml = "version: 3\nprojects:\n- {name: a, dir: a, branch: /^main$/}\n- dir: b\n";
    let (forge, site) = (github(&[("atlantis.yaml", yaml)]), Site::sqlite());
    let _server = site.serve(&forge, "");
    let pull = planned(&forge, "topic", &["a", "b"]);
    let name = format!("{PLAN}: a");
    pull.says(&name, Check::Success, "Planned.");
    forge.push("next", README);
    pull.retarget("next");
    pull.says(&name, Check::Success, "does not affect it");
    pull.says(PLAN, Check::Success, "1/1");
}

#[test]
fn a_deleted_projects_status_passes_only_once_it_is_destroyed() {
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, "");
    let first = planned(&forge, "first", &["a"]);
    apply(&first);
    first.merge();
    forge.remove("second", &["a"]);
    let pull = forge.open_branch("second", "Remove a");
    pull.shows("would be orphaned");
    let plan_destroy = || {
        pull.comment(AUTHOR, "atlantis plan -p a -- -destroy");
        pull.says(OWN_PLAN, Check::Success, "Planned.");
    };
    plan_destroy();
    pull.comment(AUTHOR, "atlantis plan");
    pull.says(PLAN, Check::Success, "0/0");
    pull.says(OWN_PLAN, Check::Pending, "Not planned.");

    plan_destroy();
    pull.comment(AUTHOR, "atlantis apply -p a");
    pull.says(OWN_APPLY, Check::Success, "Applied.");
    pull.comment(AUTHOR, "atlantis plan");
    pull.says(OWN_APPLY, Check::Success, "does not affect it");
}

#[test]
fn a_later_pipeline_gets_the_statuses_too() {
    for (webhooks, flags) in [(Webhooks::Sent, "-pull-poll=1h"), (Webhooks::Lost, "-pull-poll=1s")]
    {
        let (forge, site) = (Forge::start(Kind::GitLab, README).unwrap(), Site::sqlite());
        let _server = site.serve(&forge, flags);
        let pull = planned(&forge, "topic", &["a"]);
        let before = pull.statuses();
        assert_eq!(before[APPLY].state, Check::Pending);

        forge.set_webhooks(webhooks);
        pull.run_pipeline();
        pull.until("the same statuses", || {
            let mut after = pull.statuses();
            (after.remove("tests").is_some() && after == before).then_some(())
        });
        apply(&pull);
    }
}

#[test]
fn statuses_that_are_refused_are_not_posted_at_each_poll() {
    let (forge, site) = (Forge::start(Kind::GitLab, README).unwrap(), Site::sqlite());
    let _server = site.serve(&forge, "-pull-poll=1s");
    let pull = planned(&forge, "topic", &["a"]);
    forge.turn_on(purlin_testkit::forge::Setting::FullPipeline);
    pull.run_pipeline();
    let count = |method: &str| {
        let calls = forge.requests().into_iter();
        calls.filter(|it| it.method == method && it.path.contains("/statuses")).count()
    };
    let (mut posts, mut looks) = (count("POST"), count("GET"));
    pull.until("three looks with no post", || {
        if count("POST") > posts {
            (posts, looks) = (count("POST"), count("GET"));
        }
        (count("GET") >= looks + 3).then_some(())
    });
}
