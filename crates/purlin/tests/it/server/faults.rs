//! Servers, workers and the database die, and no work is lost or done twice.
//!
//! What really ran is told by provisioners, which write their deployment's ID to a shared file.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, sleep};
use std::time::{Duration, SystemTime};

use purlin_api::{Deployment, EnvironmentStatus, Status};
use purlin_testkit::lab::REQUIREMENT;
use serde_json::{Value as Json, json};

use super::{Api, Process, Reply, Site};
use crate::support::wait_until;

const LEASE: Duration = Duration::from_secs(3);

fn worker(site: &Site) -> Process {
    site.worker(&format!("-workers=2 -lease={}s", LEASE.as_secs())).start()
}

fn server_without_workers(site: &Site) -> Process {
    site.server(&format!("-workers=0 -lease={}s", LEASE.as_secs())).start()
}

fn lines_of(site: &Site, name: &str) -> Vec<String> {
    fs::read_to_string(site.shared(name)).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// Makes `a`, then `b`, then `c`. The first run to reach `beat` beats until it is killed.
fn chain() -> String {
    let resources = r#"
        resource "lab_thing" "a" { name = "a" }
        resource "lab_thing" "b" {
          name  = "b"
          value = lab_thing.a.id
        }
        resource "lab_thing" "c" {
          name  = "c"
          value = lab_thing.b.id
        }
        resource "terraform_data" "beat" {
          input = lab_thing.a.id
          provisioner "local-exec" {
            command = <<-END
              beat() { echo $PURLIN_DEPLOYMENT_ID >> $SHARED/beats && sleep 0.02; }
              if [ -e $SHARED/beats ]; then for n in 1 2 3 4 5 6 7 8; do beat; done; exit; fi
              while beat; do :; done
            END
          }
        }
    "#;
    format!("{REQUIREMENT}{resources}")
}

/// Strikes when `a` is made and `b` is being made. `revive` comes only after the next deployment.
fn interrupt_an_apply(site: &Site, server: &Api, strike: impl FnOnce(), revive: impl FnOnce()) {
    let lab = site.lab();
    server.create("web", &site.repo("infra", &chain()), json!({"auto_approve": true}));
    lab.inject(&["create b wait"]);
    let first = server.begin("web", "deploy");
    wait_until("the apply", || lab.events_at("create").len() == 2 && site.shared("beats").exists());
    strike();

    let lost = server.reaches(&first, Status::InternalFailure);
    assert!(lost.in_doubt.contains(&"create lab_thing.b".to_owned()), "{lost:#?}");
    assert!(lost.message.unwrap().contains("create lab_thing.b"));
    assert_eq!(server.environment("web").status, EnvironmentStatus::Failed);
    server.get("/environments/web/state").shows("a-1");
    assert_eq!(lab.calls(&["create"]), ["create a", "create b"], "the apply was repeated");

    lab.inject(&[]);
    let second = server.run("web", "deploy", Status::Success).id;
    let mut beats = lines_of(site, "beats");
    beats.dedup();
    assert_eq!(beats, [first.as_str(), &second], "two applies ran at once");

    let records = || {
        let paths = ["/environments/web/states".to_owned(), format!("/deployments/{first}/log")];
        paths.map(|path| server.get(&path).body)
    };
    let before = records();
    revive();
    assert_eq!(records(), before);
    assert_eq!(lab.ids().len(), 3, "{:?}", lab.ids());
}

#[test]
fn an_apply_whose_worker_is_killed_is_not_repeated() {
    let Some(site) = Site::postgres() else { return };
    site.lab();
    let (server, mut doomed, mut heir) = (server_without_workers(&site), worker(&site), None);
    let strike = || {
        doomed.kill();
        heir = Some(worker(&site));
    };
    interrupt_an_apply(&site, &server, strike, || ());
}

#[test]
fn a_worker_that_comes_back_late_writes_nothing() {
    let Some(site) = Site::postgres() else { return };
    site.lab();
    let (server, mut heir) = (server_without_workers(&site), None);
    let late = std::cell::RefCell::new(worker(&site));
    let strike = || {
        late.borrow_mut().signal(libc::SIGSTOP);
        heir = Some(worker(&site));
    };
    let revive = || {
        late.borrow_mut().signal(libc::SIGCONT);
        // It ends only once it has done all that it means to about its run.
        late.borrow_mut().stop();
    };
    interrupt_an_apply(&site, &server, strike, revive);
}

#[test]
fn a_lone_server_recovers_the_apply_that_it_died_in() {
    let site = Site::sqlite();
    site.lab();
    let mut server = site.server("").start();
    interrupt_an_apply(&site, &server.clone(), || server.restart(), || ());
}

#[test]
fn a_forced_cancel_ends_what_an_interrupt_does_not() {
    let site = Site::sqlite();
    let (lab, server) = (site.lab(), site.server("").start());
    server.create("web", &site.repo("infra", &chain()), json!({"auto_approve": true}));
    lab.inject(&["create b wait"]);
    let id = server.begin("web", "deploy");
    wait_until("the apply", || lab.events_at("create").len() == 2 && site.shared("beats").exists());
    server.purlin("env cancel web").succeeds().shows("ABORTING");
    server.purlin("env cancel web -force").succeeds();

    let killed = server.reaches(&id, Status::Aborted);
    assert!(killed.in_doubt.contains(&"create lab_thing.b".to_owned()), "{killed:#?}");
    assert!(killed.message.unwrap().starts_with("admin had it killed."));
    server.get("/environments/web/state").shows("a-1");
    lab.inject(&[]);
    server.run("web", "deploy", Status::Success);
}

#[test]
fn a_plan_whose_worker_is_killed_is_taken_over() {
    let Some(site) = Site::postgres() else { return };
    let (lab, server, mut doomed) = (site.lab(), server_without_workers(&site), worker(&site));
    let main = format!("{REQUIREMENT}resource \"lab_thing\" \"a\" {{ name = \"a\" }}\n");
    server.create("web", &site.repo("infra", &main), json!({"auto_approve": true}));
    lab.inject(&["plan a wait"]);
    let id = server.begin("web", "deploy");
    wait_until("the plan", || !lab.events_at("plan").is_empty());
    doomed.kill();
    lab.inject(&[]);
    let _heir = worker(&site);
    server.reaches(&id, Status::Success);
    assert_eq!(lab.ids(), ["a-1"]);
}

const ENVIRONMENTS: usize = 10;
const DEPLOYMENTS: usize = 200;
/// For each environment, so that workers always compete for it.
const MOST_OPEN: usize = 3;

/// Every deploy replaces both resources, one after the other.
const TWO_STEPS: &str = r#"
    locals {
      note    = "echo $PURLIN_DEPLOYMENT_ID $STEP %s >> $SHARED/${terraform.workspace}"
      command = "${format(local.note, "begins")}; sleep 0.1; ${format(local.note, "ends")}"
    }
    resource "terraform_data" "a" {
      triggers_replace = timestamp()
      provisioner "local-exec" { command = "STEP=a; ${local.command}" }
    }
    resource "terraform_data" "b" {
      triggers_replace = terraform_data.a.id
      provisioner "local-exec" { command = "STEP=b; ${local.command}" }
    }
"#;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillServer,
    KillWorker,
    PauseWorker,
    RestartDatabase,
}

const FAULTS: [(Fault, usize); 4] = [
    (Fault::KillServer, 5),
    (Fault::KillWorker, 11),
    (Fault::PauseWorker, 2),
    (Fault::RestartDatabase, 2),
];

#[test]
fn chaos_loses_no_request_and_never_runs_two_applies_at_once() {
    let Some(site) = Site::postgres() else { return };
    let mut servers = [(); 2].map(|()| server_without_workers(&site));
    let mut workers = [(); 3].map(|()| worker(&site));
    let client = Client(servers.each_ref().map(|server| Api::clone(server)));
    let (repo, names) = (site.repo("infra", TWO_STEPS), (0..ENVIRONMENTS).map(|n| format!("e{n}")));
    let names: Vec<_> = names.collect();
    for (n, name) in names.iter().enumerate() {
        servers[0].create(name, &repo, json!({"auto_approve": n % 4 > 0}));
    }

    let accepted = thread::scope(|scope| {
        let (cue, cues) = sync_channel(0);
        scope.spawn(|| wreak(&site, &mut servers, &mut workers, cues));
        client.deploy_all(&names, cue)
    });

    let mut interrupted = 0;
    for (name, ids) in names.iter().zip(accepted) {
        let stored = servers[0].deployments(name);
        assert_eq!(Vec::from_iter(stored.iter().map(|it| &it.id)), Vec::from_iter(&ids));
        interrupted += check_evidence(&stored, &lines_of(&site, name));
    }
    println!("{interrupted} of {DEPLOYMENTS} applies were interrupted");
    assert!((1..DEPLOYMENTS / 2).contains(&interrupted), "so few or so many prove nothing");
    assert!(servers.iter_mut().chain(&mut workers).all(Process::is_alive));

    // No state is left locked or damaged.
    for name in &names {
        servers[1].update(name, json!({"auto_approve": true}));
    }
    for id in Vec::from_iter(names.iter().map(|name| servers[1].begin(name, "deploy"))) {
        let name = servers[1].reaches(&id, Status::Success).environment;
        assert_eq!(servers[1].environment(&name).objects, 2);
    }
}

/// The file must hold each deployment's lines together, in order and once: all of them if it
/// succeeded, and else only some of the first. Returns how many did not succeed.
fn check_evidence(deployments: &[Deployment], lines: &[String]) -> usize {
    let mut rest = lines;
    for it in deployments {
        let whole =
            ["a begins", "a ends", "b begins", "b ends"].map(|end| format!("{} {end}", it.id));
        let count = rest.iter().zip(&whole).take_while(|(line, expected)| line == expected).count();
        rest = &rest[count..];
        let names = |step| it.in_doubt.iter().any(|doubt| doubt.ends_with(step));
        let is_truthful = match (it.status, count) {
            (Status::Success, _) => count == whole.len() && it.in_doubt.is_empty(),
            (Status::InternalFailure, 1) => names("terraform_data.a"),
            (Status::InternalFailure, 3) => names("terraform_data.b"),
            (status, _) => status == Status::InternalFailure,
        };
        assert!(is_truthful, "{count} lines are of {it:#?}\n{lines:#?}");
    }
    assert!(rest.is_empty(), "{:?} is out of turn in {lines:#?}", rest[0]);
    deployments.iter().filter(|it| it.status != Status::Success).count()
}

/// Brings about one fault at each cue.
fn wreak(site: &Site, servers: &mut [Process], workers: &mut [Process], cues: Receiver<()>) {
    let mut seed = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let mut below = |bound: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % bound
    };
    let mut faults = Vec::from_iter(FAULTS.iter().flat_map(|&(fault, times)| vec![fault; times]));
    while !faults.is_empty() && cues.recv().is_ok() {
        let fault = faults.swap_remove(below(faults.len()));
        let (server, worker) = (below(servers.len()), below(workers.len()));
        println!("{fault:?}, with server {server} and worker {worker}");
        sleep(Duration::from_millis(below(20) as u64));
        match fault {
            // Another test's connection can hold the port for a moment.
            Fault::KillServer => wait_until("a restart", || servers[server].try_restart()),
            Fault::KillWorker => workers[worker].restart(),
            Fault::PauseWorker => {
                workers[worker].signal(libc::SIGSTOP);
                sleep(LEASE + Duration::from_secs(2));
                workers[worker].signal(libc::SIGCONT);
            }
            Fault::RestartDatabase => site.database().unwrap().restart(),
        }
    }
    assert!(faults.is_empty());
}

/// Tries the servers in turn until one answers.
struct Client([Api; 2]);

impl Client {
    /// Asks for all deployments, approves those that wait, and gives each environment's IDs once
    /// all have ended.
    fn deploy_all(&self, names: &[String], cue: SyncSender<()>) -> Vec<Vec<String>> {
        let between_faults = DEPLOYMENTS / FAULTS.iter().map(|it| it.1).sum::<usize>();
        let mut accepted = vec![Vec::new(); names.len()];
        let mut open = vec![VecDeque::new(); names.len()];
        let (mut sent, mut approved) = (0, BTreeSet::new());
        while sent < DEPLOYMENTS || open.iter().any(|ids| !ids.is_empty()) {
            wait_until("a deployment to move on", || {
                let mut has_moved = false;
                for ((name, accepted), open) in names.iter().zip(&mut accepted).zip(&mut open) {
                    if open.len() < MOST_OPEN && accepted.len() < DEPLOYMENTS / names.len() {
                        sent += 1;
                        if sent % between_faults == 0 {
                            cue.send(()).unwrap();
                        }
                        let path = format!("/environments/{name}/deployments");
                        let body = json!({"kind": "deploy", "request_id": sent.to_string()});
                        accepted.push(self.ask(sent, "POST", &path, &body).id);
                        open.extend(accepted.last().cloned());
                        has_moved = true;
                    }
                    let Some(id) = open.front() else { continue };
                    let status =
                        self.ask(sent, "GET", &format!("/deployments/{id}"), &json!({})).status;
                    if status == Status::WaitingForUser {
                        assert!(approved.insert(id.clone()), "the approval of {id} was lost");
                        self.ask(sent, "POST", &format!("/deployments/{id}/approve"), &json!({}));
                    } else if !status.is_open() {
                        has_moved |= open.pop_front().is_some();
                    }
                }
                sleep(Duration::from_millis(50));
                has_moved
            });
        }
        accepted
    }

    fn ask(&self, mut turn: usize, method: &str, path: &str, body: &Json) -> Deployment {
        let mut reply: Option<Reply> = None;
        wait_until("a server to answer", || {
            turn += 1;
            let sent = self.0[turn % 2].call(method, path).json(body).try_send();
            reply = sent.ok().filter(|reply| reply.status != 503);
            reply.is_some()
        });
        reply.unwrap().parse()
    }
}
