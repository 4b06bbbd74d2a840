use serde_json::{Value as Json, json};

use crate::support::{Workstation, until};

#[tokio::test]
async fn a_command_gets_its_folder_environment_and_interpreter() {
    let here = Workstation::new();
    here.write("sub/name", "inner");
    let config = json!({
        "command": "cat name; echo \" $A $0\" >&2",
        "working_dir": "sub",
        "environment": { "A": "$(not run)" },
        "interpreter": ["sh", "-ec"],
    });
    let outcome = here.run("local-exec", config, &Json::Null).await.succeeds();
    outcome.shows("Executing: [\"sh\" \"-ec\" \"cat name;").shows("\ninner $(not run) sh\n");
}

#[tokio::test]
async fn a_failure_gives_the_status_and_the_output_but_not_the_command() {
    for (config, message) in [
        (
            json!({ "command": "echo sorry; exit 3 # secret", "quiet": true }),
            "3): Its output ended with:\nsorry",
        ),
        (json!({ "command": "" }), "must not be empty"),
        (json!({ "command": "true", "working_dir": "secret" }), "not a folder"),
        (json!({ "command": "true", "interpreter": ["/secret"] }), "Cannot run the interpreter"),
    ] {
        let outcome = Workstation::new().run("local-exec", config, &Json::Null).await;
        assert!(!outcome.fails_with(message).problems.contains("secret"));
    }
}

#[tokio::test]
async fn an_interrupt_lets_the_command_clean_up() {
    let mut here = Workstation::new();
    here.interrupt_at = "ready";
    let config = json!({ "command": "trap ': > cleaned; exit' TERM; echo ready; while :; do sleep 0.05; done", "quiet": true });
    here.run("local-exec", config, &Json::Null).await.fails_with("interrupted");
    assert!(here.path("cleaned").exists());
}

#[tokio::test]
async fn a_background_child_is_left_running() {
    let here = Workstation::new();
    here.write("hold", "");
    let config =
        json!({ "command": "(while [ -e hold ]; do sleep 0.05; done; echo late; touch done) &" });
    here.run("local-exec", config, &Json::Null).await.succeeds();
    std::fs::remove_file(here.path("hold")).unwrap();
    until(|| here.path("done").exists()).await;
}
