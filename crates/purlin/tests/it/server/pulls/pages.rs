//! What the pages and the API show of pull requests.

use purlin_api::JobLog;
use purlin_testkit::browser::Browser;

use super::fixtures::*;
use super::*;
use crate::server::pages::inspect;
use crate::server::{ADMIN_TOKEN, on_both_databases};

on_both_databases!(the_links_in_a_summary_lead_to_pages_behind_sign_in);

fn the_links_in_a_summary_lead_to_pages_behind_sign_in(site: Site) {
    let forge = github(README);
    let server = site.serve(&forge, "");
    forge.push("topic", &[("a/main.tf", "resource \"terraform_data\" \"a\" { input = \"<i>\" }")]);
    let pull = forge.open_branch("topic", "<b>Bold</b>");
    let link = pull.reaches(PLAN, Check::Success).url;
    has(&pull.summary(), &link);
    let job = link.strip_prefix(&server.url).unwrap();
    let seen = server.request("GET", job).header("Accept", "text/html").send().is(303);
    assert!(seen.header("location").starts_with("/sign-in"));

    let page = |path: &str| server.request("GET", path).bearer(ADMIN_TOKEN).send().is(200);
    page(job).shows("terraform_data.a").shows("&lt;i&gt;").hides("<i>").hides(&forge.token());
    page(&format!("{job}/plan")).shows("1 to add");
    let log: JobLog = server.get(&format!("{job}/log?wait=30")).is(200).parse();
    assert!(log.complete && !log.text.is_empty(), "{log:?}");
    page("/pulls").shows("1 planned").hides("<b>Bold");
    page(&format!("/pulls/{}", log.job.pull_id)).shows(job).hides("<b>Bold");
    page("/locks").shows(&log.job.pull);

    let socket = || server.request("GET", &format!("{job}/ws")).header("Upgrade", "websocket");
    socket().send().is(401);
    socket().bearer(ADMIN_TOKEN).header("Origin", "https://other.example").send().is(403);

    let other = planned(&forge, "other", &["b"]);
    let first = server.get("/pulls?limit=1").json();
    assert_eq!(first["items"][0]["number"], other.number);
    let rest = server.get(&format!("/pulls?after={}", first["next"].as_str().unwrap())).json();
    assert_eq!(rest["items"].as_array().unwrap().len(), 1);

    let status = server.request("GET", "/status").send().is(200).json();
    assert!(status["shutting_down"] == false && status["in_progress_operations"] == 0, "{status}");
    server.get("/openapi.json").shows("/api/v1/jobs/{id}/log").shows("StateLock");
    server.get("/jobs/nothing").is(404);
}

#[test]
fn a_plan_is_followed_and_its_lock_released_in_a_browser() {
    let Some(mut browser) = Browser::start() else { return };
    let (forge, site) = (github(README), Site::sqlite());
    let flags =
        format!("-web-basic-auth -web-password=for-people {}", site.repo_config(GATED_RUNS));
    let server = site.serve(&forge, &flags);
    shut_gate(&site);
    forge.push("topic", &[("a/main.tf", &resource("a"))]);
    let pull = forge.open_branch("topic", "<img src=x onerror=alert(1)>");

    browser.open(&pull.reaches(PLAN, Check::Pending).url);
    browser.fill("user", "atlantis");
    inspect(&mut browser, "sign-in-with-password");
    browser.fill("password", "for-people");
    browser.click("Sign in with a password");
    browser.sees("#log", "Running the hook");
    browser.until(
        "(window.heard = '', window.socket = new WebSocket(location.href.replace('http', 'ws') + '/ws'),
          socket.binaryType = 'arraybuffer',
          socket.onmessage = (event) => heard += new TextDecoder().decode(event.data), true)",
    );
    browser.until("heard.includes('\\rChecked out')");
    open_gate(&site);
    // Without a reload, which would lose the socket.
    browser.sees("#plan", "1 to add");
    browser.until("heard.includes('1 to add') && socket.readyState === WebSocket.CLOSED");
    inspect(&mut browser, "job");

    browser.click("Pull requests");
    browser.sees("tbody", "1 planned");
    inspect(&mut browser, "pulls");
    browser.click("acme/infra#1");
    browser.sees("h1", "<img src=x");
    inspect(&mut browser, "pull");

    browser.click("Locks");
    browser.fill("reason", "the holidays");
    browser.click("Lock all applies");
    browser.sees("main", "the holidays");
    inspect(&mut browser, "locks");
    browser.click("a");
    browser.sees("main", "a/terraform.tfstate");
    inspect(&mut browser, "lock");
    browser.click("Discard the plan and unlock");
    browser.sees("main", "No pull request holds a state.");
    pull.shows("discarded");
    assert_eq!(server.get("/apply-lock").json()["lock"]["by"], "atlantis:atlantis");
}

#[test]
fn links_and_redirects_stay_below_the_path_of_the_url() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-atlantis-url=https://tools.example/infra/");
    let link = planned(&forge, "topic", &["a"]).statuses()[PLAN].url.clone();
    let job = link.strip_prefix("https://tools.example/infra/jobs/").unwrap();
    // With and without a proxy that takes the path off.
    for base in ["", "/infra"] {
        let get = |path: &str| server.request("GET", &format!("{base}{path}"));
        let turned = get("/locks").header("Accept", "text/html").send().is(303);
        assert_eq!(turned.header("location"), "/infra/sign-in?next=%2Flocks");
        let form = server.request("POST", &format!("{base}/sign-in"));
        let form = form.header("Origin", "https://tools.example");
        let entered = form.form(&[("token", ADMIN_TOKEN), ("next", "/locks")]).send().is(303);
        assert_eq!(entered.header("location"), "/infra/locks");
        for path in ["/", "/pulls", "/locks", &format!("/jobs/{job}")] {
            let page = get(path).bearer(ADMIN_TOKEN).send().is(200).shows("=\"/infra/locks\"").body;
            assert_eq!(page.matches("=\"/").count(), page.matches("=\"/infra/").count(), "{page}");
        }
    }
}

#[test]
fn a_path_that_would_hide_a_route_is_left_out_of_the_url() {
    let (forge, site) = (github(README), Site::sqlite());
    let server = site.serve(&forge, "-atlantis-url=https://tools.example/events -pull-poll=0");
    has(&server.printed(), "Links leave out the path");
    has(&planned(&forge, "topic", &["a"]).statuses()[PLAN].url, "https://tools.example/jobs/");
}
