//! Atlantis's command line, variables and file start the server, with TLS too.

use std::fs;
use std::net::TcpStream;

use purlin_testkit::forge::WEBHOOK_SECRET;
use serde_json::json;

use super::{BOT, Check, PLAN, Watch, github};
use crate::server::{ADMIN_TOKEN, Site};

#[test]
fn atlantis_flags_start_a_working_server() {
    let (site, forge) = (Site::sqlite(), github(&[("README.md", "")]));
    let token = forge.token();
    let config =
        format!("gh-webhook-secret: {WEBHOOK_SECRET}\nvcs-status-name: file\nredis-db: 1\n");
    site.project().write("config.yaml", config);
    // A run can read neither the file with the secret nor the command line with the token.
    let hook = format!(
        "read pid < $SHARED/pid && ! cat /proc/$pid/cmdline && ! cat {:?}",
        site.project().path("config.yaml")
    );
    let repos = format!("repos:\n- id: /.*/\n  pre_workflow_hooks:\n  - run: '{hook}'\n");
    site.project().write("repos.yaml", repos);
    let line = format!(
        "--bind 127.0.0.1 --atlantis-url https://atlantis.example --gh-hostname {} --gh-user {BOT} \
         --gh-token {token} --repo-config repos.yaml --config config.yaml --automerge --log-level info \
         --data-dir=~/.atlantis --fail-on-pre-workflow-hook-error --default-tf-version v1.5.7",
        forge.url()
    );
    let launch = site.server(&line).env("ATLANTIS_VCS_STATUS_NAME", "atlantis");
    launch.clone().fails_with("Pull requests need -repo-allowlist").hides(&token);
    let mut server = launch.env("ATLANTIS_REPO_ALLOWLIST", "127.0.0.1/acme/*").start();
    fs::write(site.shared("pid"), format!("{}\n", server.pid())).unwrap();
    forge.send_webhooks_to(server.port);

    let pull = forge.open("a", &[("net/main.tf", r#"resource "terraform_data" "a" {}"#)]);
    assert!(pull.reaches(PLAN, Check::Success).url.starts_with("https://atlantis.example/"));
    assert!(site.project().home().join(".atlantis/purlin.db").exists());
    let log = server.printed();
    assert!(
        log.contains("-default-tf-version has no effect")
            && log.contains("redis-db in config.yaml")
    );
    assert!(!log.contains(&token) && !log.contains(WEBHOOK_SECRET), "{log}");
}

#[test]
fn a_server_and_a_worker_refuse_what_would_be_unsafe_to_ignore() {
    let site = Site::sqlite();
    site.server("--enable-policy-checks").fails_with("-enable-policy-checks is not supported");
    let worker = site.worker("--port 4141 --repo-allowlist a").env("ATLANTIS_AUTOMERGE", "s3cret");
    worker.fails_with("Invalid value for ATLANTIS_AUTOMERGE").hides("s3cret");
}

#[test]
fn the_server_speaks_tls() {
    let site = Site::sqlite();
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (own, other) = (certify(), certify());
    site.project().write("cert.pem", own.cert.pem());
    site.project().write("key.pem", own.signing_key.serialize_pem());
    site.project().write("other.pem", other.signing_key.serialize_pem());
    let launch = |key: &str| site.server(&format!("--ssl-cert-file=cert.pem --ssl-key-file={key}"));
    launch("cert.pem").fails_with("holds no PEM key");
    launch("other.pem").fails_with("Cannot use -ssl-key-file");

    let server = launch("key.pem").start();
    assert!(server.url.starts_with("https://"));
    let _silent = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let list = || server.purlin("env list");
    list().fails_with("certificate");
    list().env("SSL_CERT_FILE", &site.project().path("cert.pem").to_string_lossy()).succeeds();
}

#[test]
fn atlantis_passwords_open_pages_and_locks_and_nothing_else() {
    let site = Site::sqlite();
    let launch = |password: &str| {
        let launch = site.server("--web-basic-auth --web-username=team -workers=0");
        launch.env("ATLANTIS_WEB_PASSWORD", password).env("ATLANTIS_API_SECRET", "for scripts")
    };
    let mut server = launch("for people").start();
    // `team:for people`, and `atlantis:atlantis`.
    let basic = ("Authorization", "Basic dGVhbTpmb3IgcGVvcGxl");
    let default = ("Authorization", "Basic YXRsYW50aXM6YXRsYW50aXM=");
    let send =
        |(name, value), method, path| server.request(method, path).header(name, value).send();
    for header in [basic, ("X-Atlantis-Token", "for scripts")] {
        send(header, "GET", "/api/v1/locks").is(200);
        send(header, "POST", "/apply/lock").is(200).shows("atlantis:");
        send(header, "DELETE", "/apply/unlock").is(200);
        send(header, "POST", "/api/plan").is(404).shows("/api/plan is not supported");
        let create = server.request("POST", "/api/v1/environments").header(header.0, header.1);
        create.json(&json!({"name": "web", "repo": "/srv/web"})).send().is(403);
    }
    for header in [default, ("X-Atlantis-Token", "for people"), ("X-Atlantis-Token", "")] {
        send(header, "GET", "/api/v1/locks").is(401);
    }

    let admin = server.request("POST", "/sign-in").form(&[("token", ADMIN_TOKEN)]).send().is(303);
    let cookie = admin.header("set-cookie").split(';').next().unwrap();
    send(basic, "GET", "/audit").is(403);
    server
        .request("GET", "/audit")
        .header(basic.0, basic.1)
        .header("Cookie", cookie)
        .send()
        .is(200);

    let sign_in = |password| {
        server.request("POST", "/sign-in").form(&[("user", "team"), ("password", password)]).send()
    };
    sign_in("atlantis").is(401);
    let reply = sign_in("for people").is(303);
    let cookie = reply.header("set-cookie").split(';').next().unwrap();
    server.request("GET", "/locks").header("Cookie", cookie).send().is(200);
    server.stop();
    let server = launch("a new one").start();
    server.request("GET", "/locks").header("Cookie", cookie).send().is(401);
}
