use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use purlin_testkit::Tools;
use purlin_testkit::server::{Answer, Seen, Server};
use serde_json::Value as Json;

use super::suite::{self, Subject};
use super::{RECORD, with_backend};
use crate::support::{Project, held_resource, wait_until};

#[derive(Default)]
struct Slot {
    state: Vec<u8>,
    lock: Option<Json>,
}

/// Keeps a state and a lock at each path. It lets anyone write, as the simplest servers do.
fn states() -> impl Fn(&Seen) -> Option<Answer> + Send + Sync {
    let slots = Mutex::new(BTreeMap::<String, Slot>::new());
    move |request| {
        let mut slots = slots.lock().unwrap();
        let slot = slots.entry(request.path.clone()).or_default();
        let sent = serde_json::from_slice::<Json>(&request.body).unwrap_or_default();
        let conflict = |holder| Some(Answer { status: 423, ..Answer::json(holder) });
        match (&*request.method, &slot.lock) {
            ("GET", _) if slot.state.is_empty() => return None,
            ("GET", _) => return Some(Answer::bytes(&*slot.state)),
            ("POST" | "PUT", _) => slot.state = request.body.clone(),
            ("LOCK", Some(holder)) => return conflict(holder),
            ("UNLOCK", Some(holder)) if holder["ID"] != sent["ID"] => return conflict(holder),
            ("LOCK", None) => slot.lock = Some(sent),
            ("UNLOCK", _) => slot.lock = None,
            _ => return Some(Answer::status(405)),
        }
        Some(Answer::status(200))
    }
}

pub(crate) fn serving_states(server: Server) -> Server {
    server.handle("/", states());
    server
}

pub(crate) fn addresses(url: &str) -> String {
    format!("address = \"{url}\"\nlock_address = \"{url}\"\nunlock_address = \"{url}\"\n")
}

fn project_with(settings: &str) -> Project {
    Project::new(&with_backend(&format!("\"http\" {{\n{settings}\n}}")))
}

#[test]
fn passes_the_suite() {
    let Some(_) = Tools::find() else { return };
    let server = serving_states(Server::plain());
    let port = server.host().rsplit(':').next().unwrap().parse().unwrap();
    suite::run(port, &|name, port| Subject {
        kind: "http",
        settings: addresses(&format!("http://127.0.0.1:{port}/{name}"))
            + "headers = { X-Team = \"a\", B = 1 }\nskip_cert_verification = false",
        env: Vec::new(),
        has_workspaces: false,
        lock_outlives_holder: true,
    });
}

#[test]
fn requests_are_those_that_opentofu_makes() {
    let [ours, theirs] = ["purlin", "tofu"].map(|program| {
        let server = serving_states(Server::plain());
        let settings = addresses(&server.url("/state?project=1"))
            + "retry_max = 3\nheaders = { X-Team = \"a\" }";
        let project = Project::with_tools(&with_backend(&format!("\"http\" {{\n{settings}\n}}")))?;
        project.purlin("init").succeeds();
        let line = "apply -auto-approve";
        let apply =
            if program == "tofu" { project.peer(program, line) } else { project.purlin(line) };
        let apply = apply.env("TF_HTTP_USERNAME", "me").env("TF_HTTP_PASSWORD", "secret");
        apply.env("TF_HTTP_UPDATE_METHOD", "PUT").succeeds();
        assert!(!project.read(RECORD).contains("secret"));
        let changes = server.requests().into_iter().filter(|request| request.method != "GET");
        let mut shapes: Vec<_> = changes
            .map(|request| {
                let mut names: Vec<_> = request
                    .query
                    .split('&')
                    .map(|pair| pair.split('=').next().unwrap().to_owned())
                    .collect();
                names.sort();
                let headers = ["authorization", "content-type", "x-team"]
                    .map(|name| request.header(name).to_owned());
                (request.header("content-md5").len(), request.method, names, headers)
            })
            .collect();
        shapes.dedup();
        Some(shapes)
    });
    assert_eq!(ours, theirs);
}

#[test]
fn settings_come_from_variables_flags_files_questions_and_the_environment() {
    let server = serving_states(Server::plain());
    let url = |name: &str| server.url(&format!("/{name}"));
    let project = project_with("");
    let applies_to = |name: &str, flags: &str| {
        project
            .purlin(&format!("apply -auto-approve {flags}"))
            .env("TF_HTTP_ADDRESS", &url("environment"))
            .succeeds();
        assert_eq!(
            server.requests().last().map(|it| (&*it.method, &it.path[1..])),
            Some(("POST", name))
        );
    };
    project.purlin("init -input=false").fails_with("\"address\" is required");
    project.purlin("init -backend-config=adress=x").fails_with("\"address\"");
    project.purlin("init").env("TF_HTTP_ADDRESS", &url("environment")).succeeds();
    applies_to("environment", "");

    project.purlin("init -reconfigure").input(&format!("{}\n", url("asked"))).succeeds();
    applies_to("asked", "");

    project.write("dev.tfbackend", format!("address = {:?}\nretry_max = 1", url("file")));
    project
        .purlin("init -backend-config=dev.tfbackend")
        .fails_with("Backend configuration changed");
    project
        .purlin(
            "init -reconfigure -backend-config=dev.tfbackend '-backend-config=headers={A=\"b\"}'",
        )
        .succeeds();
    project.purlin("init").succeeds();
    applies_to("file", "");
    assert_eq!(server.requests().last().unwrap().header("a"), "b");

    project.write(
        "variables.tf",
        format!("variable \"name\" {{}}\nlocals {{ url = \"{}\" }}", url("${var.name}")),
    );
    project.write("main.tf", with_backend("\"http\" { address = local.url }"));
    project.purlin("init -reconfigure -var=name=variable").succeeds();
    applies_to("variable", "-var=name=variable");
    project.purlin("plan -var=name=other").fails_with("Backend initialization required");
}

#[test]
fn a_failure_shows_no_secret_and_records_nothing() {
    let server = Server::plain();
    server.route("/state", Answer { status: 401, ..Answer::bytes("secret") });
    let project = project_with(&format!(
        "address = \"http://me:secret@{}/state?token=secret\"",
        server.host()
    ));
    project.purlin("init").fails_with("401").hides("secret");
    assert_eq!(server.requests().len(), 1);
    assert!(!project.path(RECORD).exists());
}

#[test]
fn a_state_that_is_cut_short_or_unreadable_is_never_replaced() {
    let server = Server::plain();
    let project = project_with(&format!(
        "address = {:?}\nretry_max = 1\nretry_wait_min = 0",
        server.url("/state")
    ));
    project.purlin("init").succeeds();
    for (answer, attempts) in [
        (Answer::bytes("{\"version\": 4}").truncated(), 2),
        (Answer::status(503), 2),
        (Answer::bytes("<html>"), 1),
    ] {
        server.route("/state", answer);
        let before = server.requests().len();
        project.purlin("apply -auto-approve").fails_with("Cannot read the state");
        assert_eq!(server.requests().len() - before, attempts);
    }
}

#[test]
fn the_servers_certificate_is_verified() {
    let server = serving_states(Server::start());
    let project = project_with(&format!("address = {:?}", server.url("/state")));
    project.purlin("init").fails_with("certificate");
    let authority = std::fs::read_to_string(server.ca_file()).unwrap();
    project.purlin("init").env("TF_HTTP_CLIENT_CA_CERTIFICATE_PEM", &authority).succeeds();
    project.purlin("init -reconfigure -backend-config=skip_cert_verification=true").succeeds();
}

#[test]
fn only_the_workspace_in_use_moves_to_a_backend_without_workspaces() {
    let server = serving_states(Server::plain());
    let project = Project::new("resource \"terraform_data\" \"a\" {}");
    for line in ["apply -auto-approve", "workspace new blue", "apply -auto-approve"] {
        project.purlin(line).succeeds();
    }
    let lineage = project.json("terraform.tfstate.d/blue/terraform.tfstate")["lineage"].clone();
    project.write(
        "main.tf",
        with_backend(&format!("\"http\" {{ address = {:?} }}", server.url("/state"))),
    );
    project.purlin("init -force-copy").succeeds().shows("left behind");
    assert_eq!(project.purlin("state pull").succeeds().json()["lineage"], lineage);
    assert!(project.read("terraform.tfstate").contains("terraform_data"));
}

#[test]
fn a_request_whose_answer_is_lost_is_not_taken_for_anothers() {
    let server = Server::plain();
    let answered = Mutex::new(Vec::new());
    let states = states();
    server.handle("/", move |request| {
        let (answer, mut answered) = (states(request), answered.lock().unwrap());
        let is_first = request.method != "GET" && !answered.contains(&request.method);
        answered.push(request.method.clone());
        if is_first { Some(Answer::status(502)) } else { answer }
    });
    let project = project_with(&addresses(&server.url("/state")));
    project.purlin("init").succeeds();
    project.purlin("apply -auto-approve").succeeds().hides("Warning");
    project.purlin("plan -detailed-exitcode").succeeds();
}

#[test]
fn a_server_may_give_the_state_back_in_another_layout() {
    let server = Server::plain();
    let states = states();
    server.handle("/", move |request| {
        let answer = states(request)?;
        Some(serde_json::from_slice(&answer.body).map_or(answer, |state| Answer::json(&state)))
    });
    let project = project_with(&format!("address = {:?}", server.url("/state")));
    project.write("slow.tf", held_resource("terraform_data.a"));
    project.purlin("init").succeeds();
    let running = project.purlin("apply -auto-approve").spawn();
    wait_until("a snapshot", || server.requests().iter().any(|request| request.method == "POST"));
    project.wait_for("reached");
    project.write("release", "");
    running.exits(0);
    project.purlin("plan -detailed-exitcode").succeeds();
}

#[test]
fn a_run_that_ends_early_leaves_no_lock() {
    let server = serving_states(Server::plain());
    let project = project_with(&addresses(&server.url("/state")));
    let count =
        |method| server.requests().iter().filter(|request| request.method == method).count();
    project.purlin("init").succeeds();
    project.purlin("apply").input("no\n").exits(1);
    project.purlin("state rm terraform_data.b").exits(1);
    project.write("more.tf", held_resource(""));
    let mut running = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    running.signal(libc::SIGINT);
    project.write("release", "");
    running.output();
    for broken in ["output \"a\" { value = tonumber(\"x\") }", "{"] {
        project.write("more.tf", broken);
        project.purlin("plan").exits(1);
    }
    assert!(count("LOCK") >= 4);
    assert_eq!(count("LOCK"), count("UNLOCK"));
}

#[test]
fn an_interrupted_edit_leaves_no_lock() {
    let (server, states) = (Server::plain(), states());
    server.handle("/", move |request| {
        if request.method == "LOCK" {
            std::thread::sleep(Duration::from_millis(300));
        }
        states(request)
    });
    let project = project_with(&addresses(&server.url("/state")));
    project.purlin("init").succeeds();
    project.purlin("apply -auto-approve").succeeds();
    let before = server.requests().len();
    let mut running = project.purlin("taint terraform_data.a").spawn();
    wait_until("the lock", || server.requests().len() > before);
    running.signal(libc::SIGINT);
    running.output();
    assert_eq!(server.requests().last().unwrap().method, "UNLOCK");
    project.purlin("plan").succeeds();
}

#[test]
fn an_init_with_nothing_to_do_makes_no_request() {
    let server = serving_states(Server::plain());
    let main = with_backend(&format!("\"http\" {{\n{}}}", addresses(&server.url("/state"))));
    let (Some(ours), Some(theirs)) = (Project::with_tools(&main), Project::with_tools(&main))
    else {
        return;
    };
    let requests_of = |line| {
        let before = server.requests().len();
        ours.purlin(line).succeeds();
        server.requests().len() - before
    };
    assert!(requests_of("init") > 0);
    assert_eq!(requests_of("init"), 0);
    assert_eq!(requests_of("init -upgrade"), 1);

    // A provider that only the state has is installed once a run has missed it, and later dropped.
    theirs.write("more.tf", "resource \"null_resource\" \"a\" {}");
    theirs.purlin("init").succeeds();
    theirs.purlin("apply -auto-approve").succeeds();
    ours.purlin("plan").fails_with("init");
    assert_eq!([requests_of("init"), requests_of("init")], [1, 1]);
    ours.purlin("apply -auto-approve").succeeds().shows("1 destroyed");
    assert_eq!([requests_of("init"), requests_of("init")], [1, 0]);
    assert!(!ours.read(".terraform.lock.hcl").contains("hashicorp/null"));
}

#[test]
fn a_mistake_in_a_file_of_settings_shows_no_secret() {
    let project = project_with("");
    for line in ["password = \"secret\" x", "pasword = \"secret\"", "headers = \"secret\""] {
        project.write("dev.tfbackend", format!("\n{line}"));
        let init = project.purlin("init -backend-config=dev.tfbackend");
        init.fails_with("dev.tfbackend:2").hides("secret");
    }
}

/// A project whose apply could store nothing, and its server, which now works again.
fn after_failed_apply() -> Option<(Project, Server)> {
    let (server, states, is_down) = (Server::plain(), states(), Arc::new(AtomicBool::new(true)));
    server.handle("/", {
        let is_down = is_down.clone();
        move |request| match &*request.method {
            "POST" if is_down.load(SeqCst) => Some(Answer::status(500)),
            _ => states(request),
        }
    });
    let block = format!("\"http\" {{\n{}retry_max = 0\n}}", addresses(&server.url("/state")));
    let project = Project::with_tools(&with_backend(&block))?;
    project.write("slow.tf", held_resource("terraform_data.a"));
    project.purlin("init").succeeds();
    let running = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    wait_until("an upload", || server.requests().iter().any(|request| request.method == "POST"));
    project.write("release", "");
    running.exits(1).shows("errored.tfstate");
    is_down.store(false, SeqCst);
    Some((project, server))
}

#[test]
fn the_journal_is_spent_once_opentofu_has_pushed_the_errored_state() {
    let Some((project, _server)) = after_failed_apply() else { return };
    project.peer("tofu", "state push errored.tfstate").succeeds();
    project.purlin("plan -detailed-exitcode").succeeds().hides("Warning");
}

#[test]
fn an_errored_state_cannot_undo_the_runs_after_its_recovery() {
    let Some((project, _server)) = after_failed_apply() else { return };
    project.purlin("apply -auto-approve -replace=terraform_data.a").succeeds().shows("Recovered");
    project.purlin("state push errored.tfstate").fails_with("serial");
}

#[test]
fn an_errored_state_can_be_pushed_after_its_recovery() {
    let Some((project, _server)) = after_failed_apply() else { return };
    project.purlin("plan").succeeds().shows("Recovered");
    project.peer("tofu", "state push errored.tfstate").succeeds();
}

#[test]
fn a_journal_is_replayed_only_onto_its_own_store() {
    let Some((project, server)) = after_failed_apply() else { return };
    project
        .purlin(&format!("init -reconfigure -backend-config=address={}", server.url("/other")))
        .succeeds();
    project.purlin("plan -detailed-exitcode").exits(2).hides("Warning");
    project.purlin("init -reconfigure").succeeds();
    project.purlin("plan -detailed-exitcode").succeeds().shows("Recovered");
}

#[test]
fn a_journal_is_not_replayed_onto_what_another_has_written() {
    let Some((project, _server)) = after_failed_apply() else { return };
    project.peer("tofu", "apply -auto-approve").succeeds();
    let theirs = project.purlin("state pull").succeeds().stdout;
    project.purlin("state push errored.tfstate").fails_with("-force").shows("does not match");
    assert_eq!(project.purlin("state pull").succeeds().stdout, theirs);
}

#[test]
fn a_server_that_asks_for_a_wait_gets_it() {
    let server = serving_states(Server::plain());
    let first = std::sync::OnceLock::new();
    server.handle("/", move |_| {
        let is_early =
            first.get_or_init(std::time::Instant::now).elapsed() < Duration::from_secs(1);
        is_early.then(|| Answer::status(429).header("Retry-After", "1"))
    });
    let settings = addresses(&server.url("/state")) + "retry_max = 1\nretry_wait_min = 0";
    project_with(&settings).purlin("init").succeeds();
}
