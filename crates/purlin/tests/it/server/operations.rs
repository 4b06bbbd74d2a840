//! What an operator does over the years: backups, new keys, pruning, and a narrower allowlist.

use std::fs;
use std::time::{Duration, SystemTime};

use purlin_api::{Status, Trigger};
use purlin_testkit::Tools;
use purlin_testkit::relay::Relay;
use serde_json::json;

use super::access::{audit, token};
use super::{SECRET_KEY, Site, on_both_databases};
use crate::support::wait_until;

on_both_databases!(a_backup_is_restored, the_key_is_changed, old_logs_and_tokens_are_removed);

const MAIN: &str = r#"
variable "word" { default = "" }
resource "terraform_data" "a" { input = var.word }
output "word" { value = terraform_data.a.output }
"#;
const NEW_KEY: &str = "the key that takes the first one's place";

/// With the commands of the manual.
fn a_backup_is_restored(site: Site) {
    let Some(tools) = Tools::find() else { return };
    let run =
        |name, line: &str| site.project().program(tools.program(name).unwrap(), line).succeeds();
    let mut server = site.server("").start();
    server.create("web", &site.repo("infra", MAIN), json!({"secrets": {"word": "sesame"}}));
    let waiting = server.run("web", "deploy", Status::WaitingForUser).id;
    match site.database_url() {
        Some(url) => run("pg_dump", &format!("--format=custom --file=backup {url}")),
        None => run("sqlite3", "data/purlin.db \"VACUUM INTO 'backup'\""),
    };
    server.cancel(&waiting);
    server.stop();

    fs::remove_dir_all(server.data_dir()).unwrap();
    let mut restored = site.server("");
    match site.database_url() {
        Some(url) => {
            site.database().unwrap().query("CREATE DATABASE restored");
            let url = format!("{}/restored", url.strip_suffix("/postgres").unwrap());
            run("pg_restore", &format!("--no-owner --exit-on-error --dbname={url} backup"));
            restored = restored.env("PURLIN_DATABASE", &url);
        }
        None => {
            site.project()
                .write("data/purlin.db", fs::read(site.project().path("backup")).unwrap());
        }
    }
    let server = restored.start();
    server.approve(&waiting);
    server.reaches(&waiting, Status::Success);
    server.get("/environments/web/outputs").shows("sesame");
}

fn the_key_is_changed(site: Site) {
    let mut old = site.server("").start();
    old.create("web", &site.repo("infra", MAIN), json!({"secrets": {"word": "sesame"}}));
    let applied = old.run("web", "deploy", Status::WaitingForUser).id;
    old.approve(&applied);
    old.reaches(&applied, Status::Success);
    old.update("web", json!({"secrets": {"word": "barley"}}));
    let waiting = old.run("web", "deploy", Status::WaitingForUser).id;
    if site.database().is_none() {
        old.stop();
    }

    let new = || site.server("").env("PURLIN_SECRET_KEY", NEW_KEY);
    new().env("PURLIN_OLD_SECRET_KEY", "neither one nor the other").fails_with("secret key");
    let mut server = new().env("PURLIN_OLD_SECRET_KEY", SECRET_KEY).start();
    if old.is_alive() {
        // What it sealed now, nobody could open.
        old.post("/environments", json!({"name": "late", "repo": "/late"})).is(503).shows("key");
        old.request("GET", "/readyz").send().is(503);
        old.kill();
    }
    server.restart();
    assert!(server.log(&applied).contains("1 added"));
    server.get("/environments/web/state").is(200).shows("sesame");
    server.approve(&waiting);
    server.reaches(&waiting, Status::Success);
    server.get("/environments/web/outputs").shows("barley");
    server.stop();
    site.server("").fails_with("secret key");
}

fn old_logs_and_tokens_are_removed(site: Site) {
    let mut server = site.server("").start();
    let (repo, ci) = (site.repo("infra", MAIN), token(&server, "ci", "viewer"));
    server.create("web", &repo, json!({"auto_approve": true, "force_destroy": true}));
    let ended = server.run("web", "deploy", Status::Success).id;
    server.update("web", json!({"auto_approve": false}));
    let waiting = server.run("web", "destroy", Status::WaitingForUser).id;
    server.stop();

    site.server("-keep-logs=0").fails_with("1s or more");
    let mut server = site.server("-keep-logs=1h -token-lifetime=1h").start();
    server.with_token(&ci).get(&format!("/deployments/{ended}/plan")).is(200);
    server.stop();

    let server = site.server("-keep-logs=1s -token-lifetime=1s").start();
    wait_until("the log to go", || server.log(&ended).contains("-keep-logs"));
    server.get(&format!("/deployments/{ended}/plan")).is(404);
    wait_until("the token to go", || server.with_token(&ci).get("/environments").status == 401);
    assert!(audit(&server).contains(&"server token.expire ci".to_owned()));
    assert!(server.log(&waiting).contains("1 to destroy"));
    server.approve(&waiting);
    server.reaches(&waiting, Status::Success);
}

#[test]
fn a_mirror_that_no_run_uses_is_removed() {
    let site = Site::sqlite();
    let server = site.server("").start();
    let mirrors = || {
        let entries = fs::read_dir(server.data_dir().join("work-1/mirrors")).unwrap();
        Vec::from_iter(entries.map(|entry| entry.unwrap().path()))
    };
    let plan = |name| {
        server.create(name, &site.repo(name, MAIN), json!({}));
        server.run(name, "deploy", Status::WaitingForUser);
    };
    plan("first");
    let unused = mirrors().remove(0);
    let long_ago = SystemTime::now() - Duration::from_secs(31 * 86_400);
    plan("second");
    fs::File::open(&unused).unwrap().set_modified(long_ago).unwrap();
    plan("third");
    assert_eq!((mirrors().len(), unused.exists()), (2, false));
}

#[test]
fn a_schedule_deploys_only_what_the_allowlist_still_has() {
    let site = Site::sqlite();
    let mut server = site.server("").start();
    server.create("web", &site.repo("infra", MAIN), json!({"adopt": true, "force_destroy": true}));
    server.stop();

    let server = site.server("-repo-allowlist=forge.example/*").start();
    server.update("web", json!({"deploy_cron": "* * * * * *"}));
    wait_until("the schedule", || !server.deployments("web").is_empty());
    let first = server.deployments("web").remove(0);
    assert_eq!((first.trigger, first.status), (Trigger::Schedule, Status::Skipped));
    assert!(first.message.unwrap().contains("-repo-allowlist"));
    server.post("/environments/web/deployments", json!({"kind": "destroy"})).is(403);
}

#[test]
fn a_worker_whose_queue_falls_silent_connects_again() {
    let Some(site) = Site::postgres() else { return };
    let (url, port) = (site.database_url().unwrap(), site.database().unwrap().port);
    let (server, relay) = (site.server("-workers=0").start(), Relay::to(port));
    let url = url.replace(&format!(":{port}/"), &format!(":{}/", relay.port));
    let worker = site.worker("-lease=3s").env("PURLIN_DATABASE", &url).start();

    // The lock holds a statement of the queue's back, so that its reply is among what is lost.
    let guard = site.database().unwrap();
    let database = &*guard;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            database.query(
                "BEGIN; LOCK apalis.jobs; DO $$ BEGIN WHILE \
                 NOT EXISTS (SELECT FROM pg_class WHERE relname = 'go_on') \
                 LOOP PERFORM pg_sleep(0.05); END LOOP; END $$; COMMIT",
            )
        });
        let waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' \
                       AND query ~ 'get_jobs|SET last_seen|WITH stale'";
        wait_until("the queue's statement", || !database.query(waiting).is_empty());
        relay.silence();
        relay.restore();
        database.query("CREATE TABLE go_on ()");
    });
    drop(guard);
    server.create("web", &site.repo("infra", MAIN), json!({}));
    server.run("web", "deploy", Status::WaitingForUser);
    assert!(worker.events().iter().any(|it| it["cause"] == "it does not answer"));
}

#[test]
fn a_database_that_takes_no_writes_is_refused() {
    let Some(site) = Site::postgres() else { return };
    site.database()
        .unwrap()
        .query("ALTER DATABASE postgres SET default_transaction_read_only = on");
    site.server("").fails_with("standby");
}

#[test]
fn every_refusal_of_the_api_is_json() {
    let server = Site::sqlite().server("-workers=0").start();
    let refused = server.call("DELETE", "/environments").send().is(405);
    assert!(refused.header("allow").contains("POST"), "{refused:?}");
    for reply in [refused, server.get("/environments/%ff").is(400), server.get("/none").is(404)] {
        reply.parse::<purlin_api::Problem>();
    }
}

#[test]
fn a_stranger_sends_only_a_small_form() {
    let server = Site::sqlite().server("-workers=0").start();
    for (size, status) in [(16 << 10, 401), ((16 << 10) + 1, 413)] {
        let token = "a".repeat(size - "token=".len());
        server.request("POST", "/sign-in").form(&[("token", &token)]).send().is(status);
    }
}

#[test]
fn a_body_is_refused_just_past_its_limit() {
    let server = Site::sqlite().server("").env("PURLIN_PUSH_SECRET", "word").start();
    let padded = |text: &str, size: usize| text.to_owned() + &" ".repeat(size - text.len());
    let api = |size| {
        server
            .call("POST", "/tokens")
            .body(padded(r#"{"name": "ci", "role": "viewer"}"#, size))
            .send()
    };
    api((1 << 20) + 1).is(400).shows("at most 1 MiB");
    api(1 << 20).is(201);
    let webhook = |size| {
        let request = server.request("POST", "/events").header("X-Gitlab-Event", "Job Hook");
        request.header("X-Gitlab-Token", "word").body(padded("{}", size)).send()
    };
    webhook((25 << 20) + 1).is(413).shows("at most 25 MiB");
    webhook(25 << 20).is(200);
}
