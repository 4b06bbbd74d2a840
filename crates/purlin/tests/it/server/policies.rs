//! Rego policies decide over real plans.

use purlin_api::Status;
use serde_json::json;

use super::{Api, Reply, Site, on_both_databases};

on_both_databases!(policies_allow_hold_and_deny);

const MAIN: &str = r#"
variable "size" { type = number }
resource "terraform_data" "a" { input = var.size }
"#;

const SIZES: &str = r#"package purlin

size := input.resource_changes[0].change.after.input

allow if input.purlin.deployment.kind == "deploy"

hold contains sprintf("%s is large.", [input.purlin.environment.name]) if size > 10

deny contains sprintf("%v is too large.", [size]) if size > 100
"#;

fn put(server: &Api, name: &str, source: &str) -> Reply {
    let policy = json!({"name": name, "source": source});
    server.call("PUT", &format!("/policies/{name}")).json(&policy).send()
}

fn policies_allow_hold_and_deny(site: Site) {
    site.project().write("sizes.rego", SIZES);
    let server = site.server("-policy=sizes.rego").start();
    let repo = site.repo("infra", MAIN);
    server.create("web", &repo, json!({"vars": {"size": "1"}}));
    // No approval is needed, though the environment asks for it.
    server.run("web", "deploy", Status::Success);

    server.update("web", json!({"vars": {"size": "50"}, "auto_approve": true}));
    let held = server.run("web", "deploy", Status::WaitingForUser);
    assert!(held.message.unwrap().contains("sizes: web is large."));
    server.approve(&held.id);
    server.reaches(&held.id, Status::Success);

    server.update("web", json!({"vars": {"size": "500"}}));
    let denied = server.run("web", "deploy", Status::Failure);
    assert!(denied.message.unwrap().contains("sizes: 500 is too large."));
    server.call("POST", &format!("/deployments/{}/approve", denied.id)).send().is(409);

    server.call("DELETE", "/policies/sizes").send().is(204);
    let allowed = server.run("web", "deploy", Status::Success);
    assert_eq!(allowed.changes.unwrap().change, 1, "the denied plan was applied");
}

#[test]
fn a_policy_that_fails_denies_and_none_reveals_a_secret() {
    let site = Site::sqlite();
    let server = site.server("-run-env=TF_VAR_given=given-word").start();
    let main = r#"
        variable "word" {}
        variable "given" {}
        resource "terraform_data" "a" { input = [var.word, var.given, sensitive("marked-word")] }
    "#;
    let settings = json!({"auto_approve": true, "secrets": {"word": "stored-word"}});
    server.create("web", &site.repo("infra", main), settings);
    let input = "input.resource_changes[0].change.after.input";
    put(&server, "loud", &format!("package purlin\ndeny contains x if some x in {input}")).is(200);
    put(
        &server,
        "broken",
        &format!("package purlin\nallow if {{\n print({input})\n abs({input})\n}}"),
    )
    .is(200);

    let denied = server.run("web", "deploy", Status::Failure);
    let message = denied.message.unwrap();
    assert!(
        message.contains("The policy broken, line 4") && message.contains("loud: "),
        "{message}"
    );
    for text in [message, server.log(&denied.id), server.printed()] {
        assert!(!text.contains("-word"), "{text}");
    }
    assert_eq!(server.environment("web").objects, 0);
}

#[test]
fn the_example_in_the_manual_works() {
    let page = include_str!("../../../../../docs/policies.md");
    let example = page.split("```").find_map(|block| block.strip_prefix("rego\n")).unwrap();
    let site = Site::sqlite();
    let (server, repo) = (site.server("").start(), site.repo("infra", MAIN));
    put(&server, "a", &example.replace("aws_db_instance", "terraform_data")).is(200);
    for (name, status) in [("production", Status::WaitingForUser), ("web", Status::Success)] {
        server.create(name, &repo, json!({"vars": {"size": "1"}, "force_destroy": true}));
        server.run(name, "deploy", status);
    }
    let denied = server.run("web", "destroy", Status::Failure);
    assert!(denied.message.unwrap().contains("terraform_data.a is a database."));
}

#[test]
fn only_sound_policies_are_stored_and_only_by_admins() {
    let site = Site::sqlite();
    site.project().write("bad.rego", "package purlin\n\ndeny if }\n");
    site.server("-policy=bad.rego").fails_with("The policy bad, line 3");
    site.server("-policy=absent.rego").fails_with("absent.rego cannot be read");

    let server = site.server("").start();
    put(&server, "a", "package purlin\n\ndeny if }\n").is(400).shows("line 3");
    put(&server, "a", "package main\ndeny := true").is(400).shows("package must be purlin");
    put(&server, "a:b", SIZES).is(400).shows("cannot name a policy");
    server.call("PUT", "/policies/a").json(&json!({"name": "b", "source": SIZES})).send().is(400);
    server.call("DELETE", "/policies/a").send().is(404);

    put(&server, "a", "package purlin\ndeny := true").is(200);
    put(&server, "a", SIZES).is(200);
    let token = server.post("/tokens", json!({"name": "ci", "role": "deployer"})).json();
    let deployer = server.with_token(token["token"].as_str().unwrap());
    put(&deployer, "a", "package purlin\nallow := true").is(403);
    deployer.call("DELETE", "/policies/a").send().is(403);
    deployer.get("/policies").is(403);
    assert_eq!(server.get("/policies").json()["items"], json!([{"name": "a", "source": SIZES}]));
    assert_eq!(server.get("/audit").body.matches("policy.put").count(), 2);
}
