//! Servers and workers die, and the forge fails, and nothing is lost or done twice.

use purlin_api::Status as JobStatus;

use super::fixtures::*;
use super::*;
use crate::server::on_both_databases;
use crate::support::wait_until;

on_both_databases!(an_apply_that_is_killed_is_recovered_and_not_repeated);

fn an_apply_that_is_killed_is_recovered_and_not_repeated(site: Site) {
    let main = format!(
        "resource \"terraform_data\" \"early\" {{ input = \"kept\" }}\n{}",
        traced("slow").replacen("{\n", "{\ndepends_on = [terraform_data.early]\n", 1)
    );
    let forge = github(README);
    let mut server = site.serve(&forge, "-lease=4s -automerge");
    let pull = forge.open("topic", &[("a/main.tf", &main)]);
    pull.reaches(PLAN, Check::Success);
    shut_gate(&site);
    pull.comment(AUTHOR, "atlantis apply");
    wait_until("the apply", || trace(&site, "made") == ["slow"]);
    has(&pull.ask(AUTHOR, "atlantis unlock"), "being changed");
    server.restart();

    pull.reaches(APPLY, Check::Failure);
    open_gate(&site);
    pull.until("a reply", || pull.replies().into_iter().find(|it| it.contains("cut off")));
    assert_eq!(server.jobs(&pull)[1].status, JobStatus::InternalFailure);
    server.get(&format!("/pulls/{}/state?project=a", server.pull(&pull).id)).is(200).shows("kept");
    assert_eq!((trace(&site, "made").len(), server.holders().as_str()), (1, "a#1"));

    pull.comment(AUTHOR, "atlantis plan");
    assert!(!pull.shows("1 planned").contains("terraform_data.early will be created"));
    apply(&pull);
}

#[test]
fn one_worker_applies_what_another_planned() {
    let Some(site) = Site::postgres() else { return };
    let (forge, flags) = (github(README), format!("-lease=4s {}", site.repo_config(GATED_RUNS)));
    let _servers = [(); 2].map(|()| site.serve(&forge, &format!("-workers=0 {flags}")));
    let _unfit = site.worker("").start();
    let mut doomed = site.worker(&flags).on(&forge).start();
    shut_gate(&site);
    let pull = change(&forge, "topic", &["a"]);
    pull.until("the plan", || (trace(&site, "runs").len() == 1).then_some(()));
    doomed.kill();
    open_gate(&site);

    let mut planner = site.worker(&flags).on(&forge).start();
    pull.reaches(PLAN, Check::Success);
    planner.stop();
    let _applier = site.worker(&flags).on(&forge).start();
    apply(&pull);
    assert_eq!((trace(&site, "made").len(), pull.comments().len()), (1, 2));
}

#[test]
fn a_pull_request_that_closes_during_its_apply_keeps_its_lock_until_the_end() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "");
    let first = planned(&forge, "first", &["a"]);
    let second = change(&forge, "second", &["a"]);
    second.shows("waiting");
    shut_gate(&site);
    first.comment(AUTHOR, "atlantis apply");
    wait_until("the apply", || trace(&site, "made") == ["first"]);
    first.close();
    wait_until("the server to know", || server.pull(&first).state == "closed");
    assert_eq!(server.holders(), "a#1");
    open_gate(&site);
    first.shows("1 applied");
    second.shows("1 to destroy");
}

#[test]
fn the_time_limit_fails_a_plan_and_frees_its_worker() {
    let (forge, site) = (github(README), Site::sqlite());
    let flags = format!("-run-timeout=4s -workers=1 {}", site.repo_config(GATED_RUNS));
    let server = site.serve(&forge, &flags);
    shut_gate(&site);
    let pull = change(&forge, "topic", &["a"]);
    pull.says(PLAN, Check::Failure, "time limit");
    pull.shows("time limit");
    assert_eq!(server.jobs(&pull)[0].status, JobStatus::Timeout);
    assert_eq!(server.request("GET", "/status").send().json()["in_progress_operations"], 0);
    has(&pull.ask(AUTHOR, "atlantis apply"), "no plan");
}

#[test]
fn writes_outlast_an_outage_and_a_restart_and_a_deleted_summary_comes_back() {
    let (forge, site) = (github(README), Site::sqlite());
    let mut server = site.serve(&forge, &site.repo_config(GATED_RUNS));
    shut_gate(&site);
    let pull = change(&forge, "topic", &["a"]);
    wait_until("the plan", || trace(&site, "runs").len() == 1);
    forge.break_down(Duration::from_secs(2));
    open_gate(&site);
    wait_until("its end", || server.jobs(&pull)[0].status == JobStatus::Success);
    server.restart();
    pull.reaches(PLAN, Check::Success);
    pull.shows("1 planned");

    pull.delete_comment(pull.comments()[0].id);
    apply(&pull);
    pull.shows("1 applied");
}

#[test]
fn what_an_expired_token_could_not_send_arrives_once_it_is_replaced() {
    let (forge, site) = (github(README), Site::sqlite());
    site.project().write("token", forge.token());
    let flags = format!("-bind=127.0.0.1 -gh-token-file=token {}", site.repo_config(GATED_RUNS));
    let server = site.server(&flags).on(&forge).without("ATLANTIS_GH_TOKEN").start();
    forge.send_webhooks_to(server.port);
    shut_gate(&site);
    let pull = change(&forge, "topic", &["a"]);
    wait_for(&site, "runs");
    site.project().write("token", "expired");
    open_gate(&site);

    let is_refused = |it: &&purlin_testkit::server::Seen| {
        it.header("authorization").ends_with("expired")
            && String::from_utf8_lossy(&it.body).contains("1/1 projects planned")
    };
    pull.until("a refusal", || forge.requests().iter().find(is_refused).map(drop));
    site.project().write("token", forge.token());
    pull.reaches(PLAN, Check::Success);
    pull.shows("1 planned");
}

#[test]
fn jobs_and_looks_wait_ever_longer_for_a_token_that_is_refused() {
    let (forge, site) = (github(README), Site::sqlite());
    site.project().write("token", forge.token());
    let flags = format!("-bind=127.0.0.1 -gh-token-file=token {}", site.repo_config(GATED_RUNS));
    let server = site.server(&flags).on(&forge).without("ATLANTIS_GH_TOKEN").start();
    forge.send_webhooks_to(server.port);
    shut_gate(&site);
    let queued = change(&forge, "queued", &["a"]);
    wait_for(&site, "runs");
    queued.comment(AUTHOR, "atlantis plan");
    wait_until("the second job", || server.jobs(&queued).len() == 2);

    let started = Instant::now();
    site.project().write("token", "expired");
    open_gate(&site);
    let unread = change(&forge, "unread", &["b"]);
    let refusals = |pull: &Pull| {
        let (path, all) = (format!("/pulls/{}", pull.number), forge.requests());
        let refused = all.iter().filter(|it| it.header("authorization").ends_with("expired"));
        refused.filter(|it| it.path.ends_with(&path)).count()
    };
    let counts = || [refusals(&queued), refusals(&unread)];
    queued.until("a fifth try", || counts().iter().any(|it| *it >= 5).then_some(()));
    assert!(started.elapsed() >= Duration::from_secs(1 + 2 + 4 + 8));
    queued.until("both", || counts().iter().all(|it| *it >= 5).then_some(()));
}
