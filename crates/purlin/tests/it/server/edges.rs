//! What changes behind a deployment's back: its state, its secrets, its TTL and its job.

use std::sync::Arc;

use parking_lot::Mutex;
use purlin_api::{Deployment, EnvironmentStatus as Env, Status, Trigger};
use purlin_testkit::server::{Answer, Server};
use serde_json::json;

use super::{Api, Site};
use crate::support::wait_until;

const PLAIN: &str = "resource \"terraform_data\" \"a\" {}\n";

/// Its creation makes `$SHARED/reached`, and lasts until that is removed.
const SLOW: &str = r#"
resource "terraform_data" "slow" {
  provisioner "local-exec" {
    command = "cd $SHARED; touch reached; while [ -e reached ]; do sleep 0.05; done"
  }
}
"#;

/// A remote state, which the command line can fill behind the server's back.
struct Remote {
    store: Server,
    stored: Arc<Mutex<Vec<u8>>>,
}

impl Remote {
    fn new() -> Self {
        let (store, stored) = (Server::plain(), Arc::new(Mutex::new(Vec::new())));
        let kept = stored.clone();
        store.handle("/state", move |seen| {
            let mut kept = kept.lock();
            if seen.method == "POST" {
                kept.clone_from(&seen.body);
            }
            Some(if kept.is_empty() { Answer::status(404) } else { Answer::bytes(&kept[..]) })
        });
        Self { store, stored }
    }

    fn backend(&self) -> String {
        let address = self.store.url("/state");
        format!("terraform {{\n backend \"http\" {{ address = {address:?} }}\n}}\n")
    }

    /// Gives the state that results.
    fn fill(&self, site: &Site) -> Vec<u8> {
        std::fs::write(site.project().path("main.tf"), self.backend() + PLAIN).unwrap();
        site.project().purlin("init").succeeds();
        site.project().purlin("apply -auto-approve").succeeds();
        self.stored.lock().clone()
    }
}

/// Has a schedule ask for a destroy, which must be refused.
fn refuses_a_timed_destroy(server: &Api, name: &str) {
    server.update(name, json!({"destroy_cron": "* * * * * *"}));
    let first = || server.deployments(name).into_iter().find(|it| it.trigger == Trigger::Schedule);
    wait_until("the schedule", || first().is_some());
    let refused = server.reaches(&first().unwrap().id, Status::Failure);
    assert!(refused.message.unwrap().contains("did not make"));
}

#[test]
fn a_state_that_is_filled_during_an_approval_is_not_taken_over() {
    let (site, remote) = (Site::sqlite(), Remote::new());
    let server = site.server("").start();
    let settings = json!({"workspace": "default", "ttl": "1s", "force_destroy": true});
    server.create("preview", &site.repo("infra", &(remote.backend() + PLAIN)), settings);
    let waiting = server.run("preview", "deploy", Status::WaitingForUser).id;
    let production = remote.fill(&site);

    server.approve(&waiting);
    assert!(server.reaches(&waiting, Status::Failure).message.unwrap().contains("-adopt"));
    assert_eq!(server.environment("preview").expires_at, None);
    server.purlin("env destroy preview").succeeds().shows("its state was not opened");
    assert_eq!(server.environment("preview").status, Env::NeverDeployed);
    assert_eq!(*remote.stored.lock(), production);
}

#[test]
fn what_appears_in_a_state_that_was_left_empty_is_not_destroyed() {
    let (site, remote) = (Site::sqlite(), Remote::new());
    let server = site.server("").start();
    let settings = json!({"workspace": "default", "force_destroy": true});
    server.create("preview", &site.repo("infra", &remote.backend()), settings);
    server.run("preview", "deploy", Status::Success);
    let production = remote.fill(&site);
    refuses_a_timed_destroy(&server, "preview");
    assert_eq!(*remote.stored.lock(), production);
}

#[test]
fn a_timed_destroy_adopts_nothing() {
    let (site, remote) = (Site::sqlite(), Remote::new());
    let (server, production) = (site.server("").start(), remote.fill(&site));
    let settings = json!({"workspace": "default", "force_destroy": true, "adopt": true});
    server.create("preview", &site.repo("infra", &remote.backend()), settings);
    server.run("preview", "deploy", Status::WaitingForUser);
    refuses_a_timed_destroy(&server, "preview");
    assert_eq!(*remote.stored.lock(), production);
}

#[test]
fn a_secret_that_was_replaced_stays_masked() {
    let site = Site::sqlite();
    let main = "variable \"key\" {}\nresource \"terraform_data\" \"a\" { input = var.key }\n";
    let server = site.server("").start();
    let settings =
        json!({"auto_approve": true, "force_destroy": true, "secrets": {"key": "hush-one"}});
    server.create("web", &site.repo("infra", main), settings);
    server.run("web", "deploy", Status::Success);
    for (kind, secret) in [("deploy", "hush-two"), ("destroy", "hush-three")] {
        server.update("web", json!({"secrets": {"key": secret}}));
        let id = server.run("web", kind, Status::Success).id;
        for part in ["plan", "log"] {
            server.get(&format!("/deployments/{id}/{part}")).shows("***").hides("hush");
        }
    }
}

#[test]
fn extending_a_ttl_calls_off_the_destroy_that_it_queued() {
    let site = Site::sqlite();
    let (server, repo) = (site.server("").start(), site.repo("infra", PLAIN));
    server.create("web", &repo, json!({"auto_approve": true, "force_destroy": true}));
    server.run("web", "deploy", Status::Success);
    repo.commit(&[("slow.tf", SLOW)]);
    server.begin("web", "deploy");
    wait_until("the apply", || site.shared("reached").exists());
    server.update("web", json!({"ttl": "1s"}));
    let last =
        || server.deployments("web").pop().filter(|it| it.trigger == Trigger::Ttl).map(|it| it.id);
    wait_until("the TTL", || last().is_some());

    server.update("web", json!({"ttl": "1h"}));
    std::fs::remove_file(site.shared("reached")).unwrap();
    server.reaches(&last().unwrap(), Status::Skipped);
    assert_eq!(server.environment("web").objects, 2);
}

#[test]
fn a_ttl_follows_the_state() {
    let site = Site::sqlite();
    let (server, repo) = (site.server("").start(), site.repo("infra", PLAIN));
    repo.commit(&[("empty/main.tf", "output \"a\" { value = 1 }\n")]);
    let settings = |dir| json!({"dir": dir, "auto_approve": true, "force_destroy": true});
    for (name, dir) in [("moved", "empty"), ("source", "."), ("pushed", ".")] {
        server.create(name, &repo, settings(dir));
    }

    server.update("moved", json!({"ttl": "1h"}));
    server.run("moved", "deploy", Status::Success);
    let moved = server.update("moved", json!({"workspace": "other"}));
    assert_eq!((moved.expires_at, moved.outputs.len()), (None, 0));

    server.run("source", "deploy", Status::Success);
    let state = server.get("/environments/source/state").json();
    server.call("PUT", "/environments/pushed/state").json(&state).send().is(200);
    server.update("pushed", json!({"ttl": "1s"}));
    assert_eq!(server.until("pushed", |it| it.status == Env::Inactive).objects, 0);
}

#[test]
fn a_deploy_does_not_rejoin_a_push_that_may_be_skipped() {
    let site = Site::sqlite();
    let repo = site.repo("infra", PLAIN);
    let server = site.server("-workers=0").env("PURLIN_PUSH_SECRET", "the forge's").start();
    server.create("web", &repo, json!({"deploy_on_push": true, "paths": ["docs"]}));
    let project = json!({"git_http_url": repo.url(), "default_branch": "main"});
    let push = json!({"ref": "refs/heads/main", "after": "1".repeat(40), "project": project});
    let event = server.request("POST", "/events").header("X-Gitlab-Event", "Push Hook");
    event.header("X-Gitlab-Token", "the forge's").json(&push).send().is(200);

    let deploy =
        || server.post("/environments/web/deployments", json!({"kind": "deploy", "rejoin": true}));
    assert_eq!(deploy().is(201).parse::<Deployment>().number, 2);
    assert_eq!(deploy().is(200).parse::<Deployment>().number, 2);
}

#[test]
fn a_job_that_a_busy_worker_holds_goes_to_an_idle_one() {
    let Some(site) = Site::postgres() else { return };
    let server = site.server("-workers=0").start();
    server.create("web", &site.repo("infra", PLAIN), json!({"auto_approve": true}));
    // Stands for a worker that is alive and has no slot, so that apalis never hands the job on.
    let hoard = "INSERT INTO apalis.workers (id, worker_type, storage_name, last_seen) \
                 VALUES ('busy', 'purlin-environments', '', now() + interval '1 hour'); \
                 UPDATE apalis.jobs SET status = 'Running', lock_by = 'busy'";
    let id = server.begin("web", "deploy");
    site.database().unwrap().query(hoard);

    let _idle = site.worker("").start();
    server.reaches(&id, Status::Success);
}
