//! Pull requests that an earlier release stored keep opening.

use super::fixtures::*;
use super::*;

#[test]
fn version_2_opens() {
    check(include_bytes!("../upgrades/v2.db"));
}

#[test]
fn version_3_opens() {
    check(include_bytes!("../upgrades/v3.db"));
}

fn check(fixture: &[u8]) {
    let site = Site::sqlite();
    site.project().write("data/purlin.db", fixture);
    let server = site.server("").start();

    let pulls = server.get("/pulls").is(200).json();
    let [planned, applied] = [0, 1].map(|at| pulls["items"][at]["id"].as_str().unwrap());
    server.get(&format!("/pulls/{applied}/state?project=a")).is(200).shows("\"first\"");
    let jobs = server.get(&format!("/pulls/{planned}/jobs")).is(200).json();
    let job = jobs["items"][0]["id"].as_str().unwrap();
    server.get(&format!("/jobs/{job}/plan")).is(200).shows("terraform_data.second");
    server.get(&format!("/jobs/{job}/log")).is(200).shows("1 to add");
    server.get("/locks").is(200).shows(applied).shows(planned);
}

#[test]
#[ignore = "writes upgrades/new.db, to be renamed for a new version of the schema"]
fn make_a_fixture() {
    let (forge, site) = (github(README), Site::sqlite());
    let mut server = site.serve(&forge, "");
    apply(&planned(&forge, "first", &["a"]));
    planned(&forge, "second", &["b"]);
    server.stop();
    crate::server::upgrades::keep_database(&site);
}
