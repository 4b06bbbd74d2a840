//! The pages, in headless Chromium. With `PURLIN_SCREENSHOTS=DIR`, pictures of them are saved.

use std::path::PathBuf;

use purlin_api::Status;
use purlin_testkit::browser::Browser;
use purlin_testkit::lab::REQUIREMENT;
use serde_json::json;

use super::access::token;
use super::{ADMIN_TOKEN, Api, Site};
use crate::support::wait_until;

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const PASSWORD: &str = "a-sensitive-value";

fn shop(version: &str, extra: &str) -> String {
    format!(
        r#"{REQUIREMENT}
        variable "password" {{ sensitive = true }}
        variable "note" {{}}
        resource "lab_thing" "network" {{ name = "network" }}
        resource "lab_thing" "database" {{
          name   = "database"
          value  = lab_thing.network.id
          secret = var.password
        }}
        resource "lab_thing" "app" {{
          name  = "app"
          value = "{version}"
          data  = [lab_thing.database.id, var.note]
        }}
        output "version" {{ value = lab_thing.app.value }}
        output "note" {{ value = var.note }}
        output "password" {{
          value     = var.password
          sensitive = true
        }}
        {extra}"#
    )
}

fn sign_in(browser: &mut Browser, server: &Api, path: &str, token: &str) {
    browser.open(&format!("{}{path}", server.url));
    browser.fill("token", token);
    browser.click("Sign in");
    browser.sees("nav", "Sign out");
}

/// Checks what must hold of every page, on a desk and on a phone.
#[track_caller]
pub(super) fn inspect(browser: &mut Browser, name: &str) {
    for (size, width, scheme) in [("phone", 375, "dark"), ("desk", 1100, "light")] {
        browser.resize(width, 900);
        browser.prefer(scheme);
        assert_eq!(browser.until("document.documentElement.scrollWidth"), width, "{name}");
        if let Some(dir) = std::env::var_os("PURLIN_SCREENSHOTS") {
            browser.screenshot(&PathBuf::from(dir).join(format!("{name}-{size}.png")));
        }
    }
    let html = browser.until("document.body.innerHTML");
    assert!(!html.as_str().unwrap().contains(PASSWORD), "{name}");
    browser.until("document.images.length === 0");
    assert_eq!(browser.complaints(), [""; 0]);
}

fn buttons(browser: &mut Browser) -> serde_json::Value {
    browser.until(
        "[...document.querySelectorAll('main button:enabled')]
           .filter((it) => it.checkVisibility()).map((it) => it.innerText)",
    )
}

#[test]
fn a_deployment_is_approved_and_followed() {
    let Some(mut browser) = Browser::start() else { return };
    let site = Site::sqlite();
    let (lab, server) = (site.lab(), site.server("").start());
    let repo =
        site.repo("infra", &shop("1.4.0", r#"resource "lab_thing" "cron" { name = "cron" }"#));
    let settings = json!({
        "vars": {"note": MARKUP}, "secrets": {"password": PASSWORD},
        "force_destroy": true, "ttl": "3d", "drift_cron": "0 6 29 2 *",
    });
    server.create("staging", &repo, settings);

    sign_in(&mut browser, &server, "/", &token(&server, "on-call", "deployer"));
    browser.click("staging");
    browser.click("Deploy");
    // The plan and its buttons arrive without a reload.
    browser.sees("#plan", "Plan: 4 to add");
    browser.sees("#plan", MARKUP);
    browser.until("document.querySelectorAll('.graph rect').length === 4");
    browser.until("document.querySelectorAll('.graph path').length === 2");
    inspect(&mut browser, "first-plan");

    lab.inject(&["create app wait"]);
    browser.click("Approve");
    browser.sees("#log", "lab_thing.app: Creating");
    browser.sees(".badge", "In progress");
    browser.until("window.isSamePage = true");
    inspect(&mut browser, "applying");
    lab.inject(&[]);
    browser.sees(".badge", "Success");
    let done = server.environment("staging").last_deployment.unwrap();
    assert_eq!(done.approved_by.as_deref(), Some("on-call"));
    let log = json!(server.log(&done.id).trim());
    browser.until(&format!(
        "isSamePage && document.querySelector('#log').textContent.trim() === {log}"
    ));
    assert_eq!(buttons(&mut browser), json!([]));

    let more = r#"
        resource "lab_thing" "worker" {
          count = 2
          name  = "worker"
          value = lab_thing.app.revision
        }
        resource "lab_thing" "certificate" { name = "certificate" }
        resource "lab_thing" "balancer" {
          name = "balancer"
          data = [lab_thing.worker[*].id, lab_thing.certificate.id]
        }"#;
    repo.commit(&[("main.tf", &shop("1.5.0", more))]);
    browser.click("staging");
    browser.click("Deploy");
    browser.sees("#plan .warn", "update in-place");
    browser.sees(".facts", "1 to destroy");
    inspect(&mut browser, "plan");
    browser.click("Cancel");
    browser.sees(".badge", "Cancelled");

    let id = lab.ids().into_iter().find(|id| id.starts_with("app")).unwrap();
    let mut object = lab.object(&id);
    object["value"] = "edited by hand".into();
    lab.put(&id, &object);
    browser.click("staging");
    browser.click("Check drift");
    browser.sees("#plan", "edited by hand");
    browser.sees(".badge", "Success");
    inspect(&mut browser, "drift");
    browser.click("staging");
    browser.sees("#state", "1 drifted");
    browser.sees("#outputs", MARKUP);
    browser.sees("#outputs", "(sensitive)");
    inspect(&mut browser, "environment");

    browser.click("Lock…");
    browser.fill("reason", MARKUP);
    browser.click("Lock");
    browser.sees("main", "Locked by on-call");
    assert_eq!(buttons(&mut browser), json!(["Unlock"]));
    inspect(&mut browser, "locked");
    browser.click("Unlock");

    browser.click("Destroy…");
    inspect(&mut browser, "confirm");
    browser.click("Destroy");
    browser.click("Approve");
    browser.sees(".badge", "Success");
    assert!(lab.ids().is_empty());
}

#[test]
fn a_viewer_watches_a_large_apply_through_a_crash() {
    let Some(mut browser) = Browser::start() else { return };
    let site = Site::sqlite();
    let (lab, mut server) = (site.lab(), site.server("-lease=5s").start());
    let main = r#"
        resource "lab_thing" "a" { name = "a" }
        resource "terraform_data" "many" {
          count = 200
          input = lab_thing.a.id
        }"#;
    server.create("web", &site.repo("infra", &format!("{REQUIREMENT}{main}")), json!({}));
    let id = server.run("web", "deploy", Status::WaitingForUser).id;
    sign_in(&mut browser, &server, "/environments/web", &token(&server, "cleo", "viewer"));
    browser.sees("main", "Deploy #1 is waiting for approval.");
    assert_eq!(buttons(&mut browser), json!([]));
    browser.click("Deploy #1");
    browser.until("document.querySelector('.graph').textContent.includes('create × 200')");
    assert_eq!(buttons(&mut browser), json!([]));
    inspect(&mut browser, "large-plan");

    lab.inject(&["create a wait"]);
    server.approve(&id);
    wait_until("the apply", || !lab.events_at("create").is_empty());
    server.kill();
    browser.until("!document.querySelector('#offline').hidden");
    server.restart();
    browser.sees("section.notice", "create lab_thing.a");
    browser.until("document.querySelector('#offline').hidden");
    inspect(&mut browser, "in-doubt");
}

#[test]
fn lists_are_searched_and_paged() {
    let Some(mut browser) = Browser::start() else { return };
    let site = Site::sqlite();
    let (server, repo) = (site.server("-workers=0").start(), site.repo("infra", ""));
    browser.open(&server.url);
    browser.fill("token", "wrong");
    browser.click("Sign in");
    browser.sees("main", "That token is not valid.");
    inspect(&mut browser, "sign-in");
    sign_in(&mut browser, &server, "/", ADMIN_TOKEN);
    browser.sees("main", "There are none yet.");

    for name in (10..65).map(|it| format!("preview-{it}")).chain(["old".into(), "web".into()]) {
        server.create(&name, &repo, json!({}));
    }
    server.call("POST", "/environments/old/archive").send().is(200);
    let id = server.begin("preview-11", "deploy");
    browser.fill("q", "VIEW");
    browser.click("Search");
    browser.sees("tbody", "Deploy #1");
    inspect(&mut browser, "environments");
    browser.click("Next page");
    browser.sees("tbody", "preview-64");
    browser.until("document.querySelectorAll('tbody tr').length === 5");
    browser.click("Archived");
    browser.click("old");
    browser.sees("main", "It is archived.");
    assert_eq!(buttons(&mut browser), json!([]));

    browser.click("Audit");
    browser.sees("tbody", "environment.archive");
    inspect(&mut browser, "audit");
    browser.click("Next page");
    browser.sees("tbody", "session.begin");

    // A page that is left open keeps up, until its session ends.
    browser.open(&format!("{}/environments/preview-11", server.url));
    browser.sees("#history", "Queued");
    server.begin("preview-11", "deploy");
    server.cancel(&id);
    browser.sees("#history", "Cancelled");
    server.call("DELETE", "/tokens/admin").send().is(204);
    browser.sees("h1", "Sign in");
}
