use std::fs;
use std::os::unix::fs::symlink;

use purlin_testkit::sshd::Sshd;
use serde_json::json;

use crate::support::{Workstation, to};

#[tokio::test]
async fn text_files_and_folders_arrive_where_opentofu_puts_them() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    here.write("tree/inner/a b", "text");
    symlink("inner", here.path("tree/link")).unwrap();
    for folder in ["whole", "contents", "-x; y"] {
        fs::create_dir(server.path("home").join(folder)).unwrap();
    }
    for (config, path, content) in [
        (
            json!({ "content": "é\n", "destination": server.path("home/absolute") }),
            "absolute",
            "é\n",
        ),
        (json!({ "content": "", "destination": "-x; y/$empty" }), "-x; y/$empty", ""),
        (json!({ "source": "~/tree/inner/a b", "destination": "renamed" }), "renamed", "text"),
        (json!({ "source": "tree", "destination": "whole" }), "whole/tree/inner/a b", "text"),
        (json!({ "source": "tree/", "destination": "contents" }), "contents/link/a b", "text"),
        (json!({ "source": "tree", "destination": "new" }), "new/inner/a b", "text"),
    ] {
        here.run("file", config, &to(&server, json!({}))).await.succeeds();
        assert_eq!(server.read(&format!("home/{path}")), content);
    }
}

#[tokio::test]
async fn a_file_larger_than_the_window_arrives_whole() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    let content: Vec<_> = (0..5_000_003_u32).map(|position| (position % 251) as u8).collect();
    here.write("large", &content);
    let config = json!({ "source": "large", "destination": "large" });
    here.run("file", config, &to(&server, json!({}))).await.succeeds();
    assert!(fs::read(server.path("home/large")).unwrap() == content);
}

#[tokio::test]
async fn a_failed_copy_gives_the_reason_without_the_path() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    fs::create_dir(server.path("home/secret")).unwrap();
    here.write("secret-loop/file", "");
    symlink(".", here.path("secret-loop/again")).unwrap();
    for (settings, config, message) in [
        ("", json!({ "content": "x", "destination": "secret" }), "scp failed: Is a directory"),
        ("", json!({ "content": "x", "destination": "secret\nname" }), "line break"),
        ("", json!({ "source": "secret-loop", "destination": "d" }), "Cannot read the source"),
        ("ForceCommand exit 127", json!({ "content": "x", "destination": "d" }), "no scp program"),
        (
            "ForceCommand echo Log in as admin; cat",
            json!({ "content": "x", "destination": "d" }),
            "as admin",
        ),
    ] {
        server.configure(settings);
        let outcome = here.run("file", config, &to(&server, json!({}))).await.fails_with(message);
        assert!(!outcome.problems.contains("secret"));
    }
}
