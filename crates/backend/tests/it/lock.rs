//! The lock, between two of our own runs and against the real peers.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use purlin_backend::{LockInfo, LockRequest, OpenError};
use purlin_testkit::Tools;

use crate::support::*;

async fn holder(root: &Root) -> LockInfo {
    match root.store().open(Some(lock_request())).await {
        Err(OpenError::Locked(Some(holder))) => *holder,
        other => panic!("not locked: {:?}", other.err()),
    }
}

/// An apply that holds the lock until the file `held` goes.
fn held_apply(root: &Root, tools: &Tools, peer: &str) -> Child {
    let config = r#"
        resource "terraform_data" "slow" {
          provisioner "local-exec" { command = "touch held; while [ -e held ]; do sleep 0.05; done" }
        }
    "#;
    root.write("main.tf", config);
    let child =
        root.peer(tools, peer, "apply -auto-approve").stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| root.path("held").exists());
    child
}

#[tokio::test]
async fn one_process_excludes_itself_through_reads_and_writes() {
    let root = Root::holding(&["a"]).await;
    let (session, _) = root.open().await;
    assert_eq!(holder(&root).await.who, "tester@here");
    // Closing any descriptor of the file would end a lock that belongs to the process.
    assert_eq!(names(&root.store().read().unwrap().state), ["a"]);
    session.save(&state(&["b"])).unwrap();
    let id = holder(&root).await.id;
    assert!(root.store().force_unlock(&id).unwrap_err().detail.contains("still running"));
    drop(session);
    assert_eq!(names(&root.open().await.1.state), ["b"]);
}

#[tokio::test]
async fn we_exclude_the_peers() {
    let Some(tools) = Tools::find() else { return };
    let root = Root::new();
    root.write("main.tf", r#"resource "terraform_data" "a" {}"#);
    let (session, _) = root.open().await;
    let id = holder(&root).await.id;
    for names in [&["b"], &["a"]] {
        for peer in ["tofu", "terraform"] {
            let printed = exits(1, root.peer(&tools, peer, "plan"));
            assert!(printed.contains(&id) && printed.contains("tester@here"), "{printed}");
        }
        session.save(&state(names)).unwrap();
    }
    drop(session);
    exits(0, root.peer(&tools, "tofu", "plan -detailed-exitcode"));
}

#[tokio::test]
async fn the_peers_exclude_us_until_they_finish() {
    let Some(tools) = Tools::find() else { return };
    for peer in ["tofu", "terraform"] {
        let root = Root::new();
        let mut apply = held_apply(&root, &tools, peer);
        assert_eq!(holder(&root).await.operation, "OperationTypeApply");
        let patient = LockRequest { timeout: Duration::from_secs(120), ..lock_request() };
        let store = root.store();
        let release = async { std::fs::remove_file(root.path("held")).unwrap() };
        let (opened, ()) = tokio::join!(biased; store.open(Some(patient)), release);
        assert_eq!(names(&opened.unwrap().1.state), ["slow"]);
        assert!(apply.wait().unwrap().success());
    }
}

#[tokio::test]
async fn a_dead_holder_locks_nothing() {
    let Some(tools) = Tools::find() else { return };
    let root = Root::new();
    let mut apply = held_apply(&root, &tools, "tofu");
    let id = holder(&root).await.id;
    apply.kill().unwrap();
    apply.wait().unwrap();
    assert!(root.store().force_unlock("another").is_err());
    root.store().force_unlock(&id).unwrap();
    assert!(!root.path(".terraform.tfstate.lock.info").exists());
    root.open().await;
}

/// OpenTofu keeps retrying the file that it first opened, which our writes replace.
#[tokio::test]
async fn a_waiting_opentofu_continues_from_our_result() {
    let Some(tools) = Tools::find() else { return };
    let root = Root::holding(&["a"]).await;
    let blocks =
        ["a", "b", "c", "d"].map(|it| format!("resource \"terraform_data\" \"{it}\" {{}}\n"));
    root.write("main.tf", blocks.concat());
    let (session, _) = root.open().await;
    let mut apply = root.peer(&tools, "tofu", "apply -auto-approve -lock-timeout=2m");
    let mut apply = apply.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(apply.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("Acquiring state lock")));
    session.save(&state(&["a", "b"])).unwrap();
    session.save(&state(&["a", "b", "c"])).unwrap();
    drop(session);
    let printed: String = lines.collect();
    assert!(apply.wait().unwrap().success() && printed.contains("1 added"), "{printed}");
    assert_eq!(names(&root.state_in(STATE)), ["a", "b", "c", "d"]);
}
