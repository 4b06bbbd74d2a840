//! A database that an earlier release made keeps working.

use std::fs;

use purlin_api::{EnvironmentStatus, Status};
use regex::Regex;
use serde_json::json;

use super::{SECRET_KEY, Site, on_both_databases};

on_both_databases!(version_1_opens, version_2_takes_a_new_key);

const MAIN: &str = r#"
variable "word" {}
variable "size" {}
resource "terraform_data" "a" {
  input = var.size
  provisioner "local-exec" {
    when    = destroy
    command = "echo $word $COLOUR ${self.input} > $SHARED/destroyed"
  }
}
output "word" { value = var.word }
"#;

const NEW: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/server/upgrades/new");

/// That of the deployer `ci` in the fixture.
const TOKEN: &str = include_str!("upgrades/v1.token");

/// Gives the site a fixture's tables and rows, as the release that made it would have left them.
fn restore(site: &Site, fixture: &[u8]) {
    site.project().write("data/purlin.db", fixture);
    let Some(database) = site.database() else { return };
    let sqlite = purlin_testkit::Tools::find().unwrap().program("sqlite3").unwrap();
    let dump = site.project().program(sqlite, "data/purlin.db '.dump --nosys'").succeeds().stdout;
    let dump = Regex::new("X'([0-9a-f]*)'").unwrap().replace_all(&dump, r"'\x$1'");
    let dump = dump
        .replace("PRAGMA foreign_keys=OFF;", "")
        .replace("char(10)", "chr(10)")
        .replace(" BLOB", " BYTEA")
        .replace(" TEXT", " TEXT COLLATE \"C\"")
        .replace(" INTEGER PRIMARY KEY AUTOINCREMENT", " BIGSERIAL PRIMARY KEY");
    database.query(&dump);
    let sequences = "SELECT setval(CAST(oid AS regclass), 1000) FROM pg_class WHERE relkind = 'S'";
    database.query(sequences);
}

fn version_2_takes_a_new_key(site: Site) {
    restore(&site, include_bytes!("upgrades/v2.db"));
    let server = site.server("").env("PURLIN_SECRET_KEY", "another key altogether");
    let server = server.env("PURLIN_OLD_SECRET_KEY", SECRET_KEY).start();
    let pulls = server.get("/pulls").is(200).json();
    let applied = pulls["items"][1]["id"].as_str().unwrap();
    server.get(&format!("/pulls/{applied}/state?project=a")).is(200).shows("\"first\"");
    server.get(&format!("/pulls/{applied}/jobs")).is(200).shows("apply");
    server.get("/locks").is(200).shows(applied);
}

#[test]
fn a_migrated_database_is_refused_by_a_release_that_knows_less() {
    let Some(_) = purlin_testkit::Tools::find() else { return };
    let site = Site::sqlite();
    restore(&site, include_bytes!("upgrades/v2.db"));
    site.server("").start().stop();
    assert_eq!(query(&site, "SELECT version FROM purlin_schema").trim(), "3");
    query(&site, "UPDATE purlin_schema SET version = 4");
    site.server("").fails_with("has version 4, and this Purlin knows up to 3");
}

fn version_1_opens(site: Site) {
    restore(&site, include_bytes!("upgrades/v1.db"));
    let admin = site.server("").start();
    let server = admin.with_token(TOKEN);

    let web = server.environment("web");
    assert_eq!((web.status, web.objects), (EnvironmentStatus::WaitingForUser, 1));
    assert_eq!(web.settings.vars["size"], "2");
    server.get("/environments/web/outputs").is(200).shows("sesame");
    let [applied, waiting] = &server.deployments("web")[..] else { panic!() };
    assert!(server.log(&applied.id).contains("1 added"));
    server.get(&format!("/deployments/{}/plan", waiting.id)).is(200).shows("terraform_data.a");
    admin.get("/audit").shows("environment.create");

    // Its repository is long gone, and its policy still holds plans.
    server.cancel(&waiting.id);
    let destroy = server.run("web", "destroy", Status::WaitingForUser).id;
    server.approve(&destroy);
    server.reaches(&destroy, Status::Success);
    assert_eq!(fs::read_to_string(site.shared("destroyed")).unwrap(), "sesame red 1\n");
}

#[test]
#[ignore = "writes upgrades/new.db and new.token, to be renamed for a new version of the schema"]
fn make_a_fixture() {
    let site = Site::sqlite();
    site.project()
        .write("ask.rego", "package purlin\nhold if input.purlin.deployment.number > 1\n");
    let mut server = site.server("-policy=ask.rego").start();
    let token = server.post("/tokens", json!({"name": "ci", "role": "deployer"})).json();
    let settings = json!({
        "vars": {"size": "1"}, "env": {"COLOUR": "red"}, "secrets": {"word": "sesame"},
        "auto_approve": true, "force_destroy": true, "deploy_on_push": true, "paths": ["*.tf"],
    });
    server.create("web", &site.repo("infra", MAIN), settings);
    server.run("web", "deploy", Status::Success);
    server.update("web", json!({"vars": {"size": "2"}}));
    server.run("web", "deploy", Status::WaitingForUser);
    server.stop();

    fs::write(format!("{NEW}.token"), token["token"].as_str().unwrap()).unwrap();
    keep_database(&site);
}

/// Writes `upgrades/new.db` from a server that has stopped.
pub(super) fn keep_database(site: &Site) {
    query(site, &format!("PRAGMA page_size = 512; VACUUM INTO '{NEW}.db'"));
}

/// In the SQLite database of a server that has stopped.
pub(super) fn query(site: &Site, text: &str) -> String {
    let sqlite = purlin_testkit::Tools::find().unwrap().program("sqlite3").unwrap();
    site.project().program(sqlite, &format!("data/purlin.db {text:?}")).succeeds().stdout
}
