//! Plants the server's kinds of secret, and searches its pages, API, comments, log and folder.

use std::collections::BTreeSet;

use purlin_api::Status;
use purlin_testkit::forge::WEBHOOK_SECRET;
use purlin_testkit::lab::REQUIREMENT;
use regex::Regex;
use serde_json::json;

use super::pulls::{APPLY, AUTHOR, Check, PLAN, Watch, github};
use super::{Api, Site};
use crate::secrets::{Search, secret};

const PLACES: [&str; 6] = ["Admin", "Key", "RunEnv", "Environment", "Sensitive", "Ephemeral"];

/// `edition` 2 fails with an error that quotes its arguments.
fn main_tf(edition: u32) -> String {
    format!(
        r#"{REQUIREMENT}
        variable "Environment" {{ default = "" }}
        variable "Sensitive" {{ sensitive = true }}
        variable "Ephemeral" {{ ephemeral = true }}
        resource "lab_thing" "a" {{
          name     = "edition{edition}"
          value    = "${{var.Environment}} ${{var.Sensitive}}"
          password = var.Ephemeral
          provisioner "local-exec" {{ command = "env" }}
        }}
        output "a" {{
          value     = var.Sensitive
          sensitive = true
        }}"#
    )
}

#[test]
fn none_is_in_a_page_a_comment_a_log_or_a_file() {
    let (site, forge) = (Site::sqlite(), github(&[("README.md", "")]));
    site.lab().inject(&["create edition2 quote"]);
    let flags =
        "-bind=127.0.0.1 -run-env=CLOUD -run-env=TF_VAR_Sensitive -run-env=TF_VAR_Ephemeral";
    let launch = site.server(&format!("{flags} -log-level=debug -repo-allowlist='*'")).on(&forge);
    let launch = launch.env("PURLIN_ADMIN_TOKEN", &secret("Admin"));
    let launch = launch.env("PURLIN_SECRET_KEY", &secret("Key")).env("CLOUD", &secret("RunEnv"));
    let launch = launch.env("TF_VAR_Sensitive", &secret("Sensitive"));
    let mut server = launch.env("TF_VAR_Ephemeral", &secret("Ephemeral")).start();
    forge.send_webhooks_to(server.port);
    let (api, mut shown) = (server.with_token(&secret("Admin")), Vec::new());

    let repo = site.repo("infra", &main_tf(1));
    let secrets = json!({"Environment": secret("Environment")});
    api.create("a", &repo, json!({"auto_approve": true, "secrets": secrets}));
    api.run("a", "deploy", Status::Success);
    repo.commit(&[("main.tf", &main_tf(2))]);
    let failed = api.run("a", "deploy", Status::Failure);
    assert!(api.log(&failed.id).contains("Given {"));

    let backend =
        format!("terraform {{\n backend \"local\" {{ path = {:?} }}\n}}\n", site.shared("state"));
    let pull = forge.open("a", &[("a/main.tf", &main_tf(2)), ("a/backend.tf", &backend)]);
    pull.reaches(PLAN, Check::Success);
    pull.comment(AUTHOR, "atlantis apply");
    pull.reaches(APPLY, Check::Failure);
    pull.shows("Given {");
    shown.extend(pull.comments().into_iter().map(|it| ("a comment".to_owned(), it.body)));
    shown.push(("the statuses".to_owned(), format!("{:?}", pull.statuses())));
    let pages = crawl(&api);
    for wanted in ["/deployments/", "/jobs/", "/api/v1/jobs/"] {
        assert!(pages.iter().any(|(path, _)| path.starts_with(wanted)), "no {wanted}");
    }
    shown.extend(pages);
    server.stop();
    shown.push(("the server's log".to_owned(), server.printed()));

    let mut search = Search::default();
    for (source, text) in &shown {
        search.text(source, text, &PLACES);
        assert!(!text.contains(&forge.token()) && !text.contains(WEBHOOK_SECRET), "{source}");
    }
    // The shared folder has the provider's objects and the pull request's state.
    search.files(&site.project().path(".."), &["shared"], &PLACES);
    search.found_nothing();
}

/// Every page that links lead to, and what the API has at the same path.
fn crawl(api: &Api) -> Vec<(String, String)> {
    let link = Regex::new(r##"href="(/[^"#]*)"##).unwrap();
    let (mut seen, mut pages) = (BTreeSet::new(), Vec::new());
    let mut paths = Vec::from(["/", "/pulls", "/locks", "/audit"].map(str::to_owned));
    while let Some(path) = paths.pop() {
        if !seen.insert(path.clone()) {
            continue;
        }
        let page = api.request("GET", &path).bearer(&secret("Admin")).send().body;
        paths.extend(link.captures_iter(&page).map(|it| it[1].replace("&amp;", "&")));
        for path in [path.clone(), format!("{path}/log"), format!("{path}/plan")] {
            let reply = api.get(&path);
            pages.extend((reply.status == 200).then(|| (format!("/api/v1{path}"), reply.body)));
        }
        pages.push((path, page));
    }
    pages
}
