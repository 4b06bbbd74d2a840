//! A pull request's whole life, on each forge.

use std::time::Duration;

use purlin_testkit::forge::{APP_ID, APP_NAME, Right};

use super::fixtures::{README, resource};
use super::*;

macro_rules! on_every_forge {
    ($($test:ident),* $(,)?) => {
        on_every_forge!(github GitHub: $($test)*);
        on_every_forge!(gitlab GitLab: $($test)*);
        on_every_forge!(gitea Gitea: $($test)*);
    };
    ($module:ident $kind:ident: $($test:ident)*) => {
        mod $module {
            $(#[test] fn $test() { super::$test(super::Kind::$kind); })*
        }
    };
}

on_every_forge!(
    the_monorepo_is_planned_applied_and_merged_while_another_waits,
    strangers_stale_approvals_and_forks_achieve_nothing,
    lost_and_repeated_webhooks_and_a_rate_limit_change_nothing,
    a_renamed_repository_keeps_its_states_locks_plans_and_comment,
);

const PROJECTS: [&str; 6] = ["user", "network", "parent-a", "parent-b", "child-a", "child-b"];
const APPROVED: &str = "repos: [{id: /.*/, apply_requirements: [approved]}]";

/// Waits for the merge and for the branch to go.
#[track_caller]
fn is_merged(forge: &Forge, pull: &Pull) {
    pull.until("the merge", || (pull.state() == PullState::Merged).then_some(()));
    pull.until("the branch to be deleted", || forge.tip(&pull.branch).is_none().then_some(()));
}

fn the_monorepo_is_planned_applied_and_merged_while_another_waits(kind: Kind) -> Option<()> {
    let (forge, site) = (Forge::start(kind, README)?, Site::sqlite());
    forge.protect(1, &[PLAN, APPLY]);
    let repos = site.repo_config(
        "repos: [{id: /.*/, apply_requirements: [approved, mergeable], \
         delete_source_branch_on_merge: true}]",
    );
    let flags = format!("{repos} -checkout-strategy=merge -gh-allow-mergeable-bypass-apply");
    let server = site.serve(&forge, &flags);

    // No project has a state yet, and each but the first reads another's.
    let files = monorepo("automerge: true");
    let mut files = borrowed(&files);
    let first = forge.open("first", &files);
    let planned = first.reaches(PLAN, Check::Success);
    assert_eq!(planned.description, "6/6 projects planned successfully.");
    first.shows("6 projects: 6 planned.");
    for name in PROJECTS {
        first.reaches(&format!("{PLAN}: {name}"), Check::Success);
    }

    let extra = resource("extra");
    files.push(("children/a/extra.tf", &extra));
    let second = forge.open("second", &files);
    assert!(second.shows("waiting").contains(&format!("#{}", first.number)));
    second.reaches(PLAN, Check::Pending);

    assert!(first.ask(AUTHOR, "atlantis apply").contains("must be approved"));
    first.approve(REVIEWER);
    first.comment(AUTHOR, "atlantis apply");
    first.reaches(APPLY, Check::Success);
    first.shows("6 projects: 6 applied.");
    is_merged(&forge, &first);

    // Unasked, on the new base, and against the states that the first left.
    second.reaches(PLAN, Check::Success);
    let summary = second.shows("6 projects: 5 with no changes, 1 planned.");
    assert!(summary.contains("terraform_data.extra") && summary.contains("1 to add"), "{summary}");
    second.approve(REVIEWER);
    second.comment(AUTHOR, "purlin apply");
    is_merged(&forge, &second);
    assert_eq!(forge.read("main", "children/a/extra.tf"), extra);
    assert!(!server.printed().contains(&forge.token()));
    Some(())
}

fn strangers_stale_approvals_and_forks_achieve_nothing(kind: Kind) -> Option<()> {
    let (forge, site) = (Forge::start(kind, README)?, Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(APPROVED));
    let fork = forge.open_from_fork("gift", &[("gift/main.tf", &resource("gift"))]);
    let pull = forge.open("topic", &[("app/main.tf", &resource("seen"))]);
    pull.reaches(PLAN, Check::Success);

    pull.approve(OUTSIDER);
    assert!(pull.ask(AUTHOR, "atlantis apply").contains("someone with write access"));
    pull.approve(REVIEWER);
    assert!(pull.ask(OUTSIDER, "atlantis apply").contains("write access"));
    pull.push(&[("app/main.tf", &resource("unseen"))]);
    pull.reaches(PLAN, Check::Success);
    assert!(pull.ask(AUTHOR, "atlantis apply").contains("another commit"));
    assert!(!pull.summary().contains("applied"));

    pull.approve(REVIEWER);
    pull.comment(AUTHOR, "atlantis apply");
    pull.reaches(APPLY, Check::Success);
    assert_eq!(pull.state(), PullState::Open);

    // Not even for someone with write access.
    let refusals = || fork.replies().iter().filter(|reply| reply.contains("fork")).count();
    let earlier = refusals();
    fork.comment(AUTHOR, "atlantis plan");
    fork.until("a refusal", || (refusals() > earlier).then_some(()));
    assert_eq!((fork.summary(), fork.statuses().remove(PLAN)), (String::new(), None));
    Some(())
}

fn lost_and_repeated_webhooks_and_a_rate_limit_change_nothing(kind: Kind) -> Option<()> {
    let (forge, site) = (Forge::start(kind, README)?, Site::sqlite());
    let _server = site.serve(&forge, "-pull-poll=1s");
    forge.set_webhooks(Webhooks::SentTwice);
    let first = forge.open("first", &[("one/main.tf", &resource("one"))]);
    first.reaches(PLAN, Check::Success);
    forge.rate_limit(Duration::from_secs(2));
    first.ask(AUTHOR, "atlantis help");

    forge.set_webhooks(Webhooks::Lost);
    let second = forge.open("second", &[("one/main.tf", &resource("two"))]);
    second.shows("waiting");
    assert_eq!(first.replies().len(), 1);
    first.close();
    second.reaches(PLAN, Check::Success);
    second.comment(AUTHOR, "atlantis apply");
    second.reaches(APPLY, Check::Success);
    Some(())
}

fn a_renamed_repository_keeps_its_states_locks_plans_and_comment(kind: Kind) -> Option<()> {
    let (forge, site) = (Forge::start(kind, README)?, Site::sqlite());
    let server = site.serve(&forge, "");
    let pull = forge.open("topic", &[("a/main.tf", &resource("a")), ("b/main.tf", &resource("b"))]);
    pull.reaches(PLAN, Check::Success);
    pull.comment(AUTHOR, "atlantis apply -d a");
    pull.shows("1 applied");

    let name = format!("{}-renamed", forge.repo());
    forge.rename(&name);
    pull.comment(AUTHOR, "atlantis apply");
    pull.shows("2 applied");
    let holders = Vec::from_iter(server.locks().into_iter().map(|it| it.pull));
    assert_eq!(holders, [0, 1].map(|_| format!("{name}#{}", pull.number)));
    pull.comment(AUTHOR, "atlantis plan");
    pull.shows("2 with no changes");
    assert_eq!(pull.replies(), [""; 0]);
    Some(())
}

#[test]
fn a_fork_is_planned_once_forks_are_allowed() {
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, "-allow-fork-prs");
    let fork = forge.open_from_fork("gift", &[("gift/main.tf", &resource("gift"))]);
    fork.comment(AUTHOR, "atlantis plan");
    fork.shows("terraform_data.gift");
}

#[test]
fn a_bot_that_cannot_see_rights_names_the_one_that_it_needs() {
    let Some(forge) = Forge::start(Kind::Gitea, README) else { return };
    forge.set_right(BOT, Right::Write);
    let _server = Site::sqlite().serve(&forge, "-disable-autoplan");
    let pull = forge.open("topic", &[("app/main.tf", &resource("a"))]);
    assert!(pull.ask(AUTHOR, "atlantis plan").contains("Administrator"));
    assert_eq!(pull.summary(), "");
}

#[test]
fn a_github_app_takes_a_pull_request_to_its_merge() {
    let (forge, site) = (github(README), Site::sqlite());
    let Some(key) = forge.app_key() else { return };
    let launch = site.server(&format!("-bind=127.0.0.1 -automerge -gh-app-id={APP_ID}")).on(&forge);
    let launch = launch.without("ATLANTIS_GH_USER").without("ATLANTIS_GH_TOKEN");
    let server = launch.env("ATLANTIS_GH_APP_KEY", key).start();
    forge.send_webhooks_to(server.port);

    let pull = forge.open("topic", &[("app/main.tf", &resource("a"))]);
    pull.shows("1 planned");
    pull.comment(AUTHOR, "atlantis apply");
    pull.until("the merge", || (pull.state() == PullState::Merged).then_some(()));
    assert_eq!(pull.comments()[0].author, APP_NAME);
}

#[test]
fn under_a_wildcard_a_repository_is_polled_once_any_webhook_has_come() {
    let (forge, site) = (github(README), Site::sqlite());
    forge.set_webhooks(Webhooks::Lost);
    let _server = site.serve(&forge, "-pull-poll=1s");
    let lost = forge.open("lost", &[("a/main.tf", &resource("a"))]);
    let other = forge.open("other", &[("README.md", "More\n")]);
    forge.set_webhooks(Webhooks::Sent);
    other.comment(REVIEWER, "Looks good.");
    lost.reaches(PLAN, Check::Success);
}
