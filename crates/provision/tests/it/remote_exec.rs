use std::fs;
use std::os::unix::fs::PermissionsExt;

use purlin_testkit::sshd::Sshd;
use serde_json::json;

use crate::support::{Workstation, to, until};

#[tokio::test]
async fn inline_lines_are_one_private_script_on_a_terminal_and_are_then_erased() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    let connection = to(&server, json!({ "script_path": "it's $(a) script" }));
    let inline = ["false", "word=kept", "echo $word >&2", "test -t 1 && printf terminal"];
    let outcome = here.run("remote-exec", json!({ "inline": inline }), &connection).await;
    outcome.succeeds().shows("Connected!\nkept\nterminal\n");
    let script = fs::metadata(server.path("home/it's $(a) script")).unwrap();
    assert_eq!((script.len(), script.permissions().mode() & 0o777), (0, 0o700));
}

#[tokio::test]
async fn scripts_run_in_order_in_one_connection_until_one_fails() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    here.write("first", "echo one > trace");
    here.write("second", "#!/bin/sh -e\ncat trace; (exit 7); echo unreached");
    here.write("third", "rm trace");
    let config = json!({ "scripts": ["first", "second", "third"] });
    let outcome = here.run("remote-exec", config, &to(&server, json!({}))).await;
    outcome.fails_with("(exit status: 7): Its output ended with:\none\n");
    assert_eq!((server.read("home/trace"), server.connections()), ("one\n".into(), 1));
    here.run("remote-exec", json!({ "script": "third" }), &to(&server, json!({}))).await.succeeds();
    assert!(!server.path("home/trace").exists());
}

#[tokio::test]
async fn a_script_that_is_killed_or_cannot_be_copied_fails() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    here.inline("kill -9 0", &to(&server, json!({}))).await.fails_with("signal: KILL");
    let nowhere = to(&server, json!({ "script_path": "absent/folder/script" }));
    here.inline("true", &nowhere)
        .await
        .fails_with("did not start: On the host, scp failed: No such file");
}

#[tokio::test]
async fn an_interrupt_hangs_up_on_the_script() {
    let (Some(server), mut here) = (Sshd::start(), Workstation::new()) else { return };
    here.interrupt_at = "ready";
    let script =
        "trap ': > hung-up; exit' HUP; echo ready; while [ -e \"$0\" ]; do sleep 0.05; done";
    here.inline(script, &to(&server, json!({}))).await.fails_with("interrupted");
    until(|| server.path("home/hung-up").exists()).await;
}

#[tokio::test]
async fn bad_arguments_are_refused_before_connecting() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    for (name, config, message) in [
        ("remote-exec", json!({}), "exactly one of these arguments: inline, script, scripts"),
        ("remote-exec", json!({ "inline": ["a"], "script": "b" }), "exactly one"),
        ("remote-exec", json!({ "inline": ["a", null] }), "null or empty"),
        ("remote-exec", json!({ "scripts": [""] }), "null or empty"),
        ("remote-exec", json!({ "script": "absent" }), "Cannot read script number 1"),
        ("file", json!({ "destination": "d" }), "exactly one of these arguments: source, content"),
        ("file", json!({ "destination": "d", "source": "absent" }), "Cannot read the source"),
        ("file", json!({ "destination": "", "content": "" }), "must not be empty"),
    ] {
        here.run(name, config, &to(&server, json!({}))).await.fails_with(message);
    }
    assert_eq!(server.connections(), 0);
}
