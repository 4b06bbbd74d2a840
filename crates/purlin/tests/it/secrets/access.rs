//! Secrets that give access: to backends, registries, repositories, proxies and hosts.

use purlin_testkit::relay::Relay;
use purlin_testkit::server::{Answer, Server};

use super::{Search, printed_by, secret};
use crate::backends::http::{addresses, serving_states};
use crate::support::Project;

const RESOURCE: &str = "resource \"terraform_data\" \"a\" {}\n";

/// A place, a configuration, a variable of the environment, and a command that is refused. `HOST`
/// stands for a server that refuses everything, `DEAD` for a port that hangs up, and `SECRET` for
/// the place's secret.
const REFUSED: &[(&str, &str, (&str, &str), &str)] = &[
    ("HttpUrl", HTTP, ("TF_HTTP_ADDRESS", "https://me:SECRET@HOST/a?key=SECRET"), "init"),
    (
        "HttpFlag",
        HTTP,
        ("TF_HTTP_ADDRESS", "https://HOST/a"),
        "init -backend-config=username=me -backend-config=password=SECRET",
    ),
    ("BadUrl", HTTP, ("TF_HTTP_ADDRESS", "https://me:SECRET@[/a"), "init"),
    ("Postgres", PG, ("PG_CONN_STR", "postgres://me:SECRET@127.0.0.1:DEAD/a"), "init"),
    ("BadPostgres", PG, ("PG_CONN_STR", "postgres://me:a/SECRET@127.0.0.1:DEAD/a"), "init"),
    (
        "Aws",
        S3,
        ("AWS_SECRET_ACCESS_KEY", "SECRET"),
        "init -backend-config=access_key=me -backend-config=secret_key=SECRET",
    ),
    ("Registry", PROVIDER, ("TF_TOKEN_example_test", "SECRET"), "init"),
    ("Proxy", PROVIDER, ("HTTPS_PROXY", "http://me:SECRET@127.0.0.1:DEAD"), "init"),
    ("Git", MODULE, ("TF_VAR_it", "git::https://me:SECRET@HOST/a.git"), "init"),
    ("GitToken", MODULE, ("TF_VAR_it", "git::https://SECRET@HOST/a.git"), "init -json"),
    ("Archive", MODULE, ("TF_VAR_it", "https://me:SECRET@HOST/a.zip?key=SECRET"), "init"),
    ("Connection", CONNECTION, ("TF_VAR_it", "SECRET"), "apply -auto-approve"),
];

const HTTP: &str = "terraform {\n backend \"http\" {}\n}\n";
const PG: &str = "terraform {\n backend \"pg\" {}\n}\n";
const S3: &str = r#"terraform {
  backend "s3" {
    bucket                      = "b"
    key                         = "k"
    region                      = "us-east-1"
    use_path_style              = true
    endpoints                   = { s3 = "https://HOST" }
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}"#;
const PROVIDER: &str =
    "terraform {\n required_providers {\n a = { source = \"example.test/acme/a\" }\n }\n}\n";
const MODULE: &str = "variable \"it\" {}\nmodule \"a\" { source = var.it }\n";
const CONNECTION: &str = r#"
variable "it" { ephemeral = true }
resource "terraform_data" "a" {
  connection {
    host        = "127.0.0.1"
    port        = DEAD
    timeout     = "1s"
    password    = var.it
    private_key = var.it
  }
  provisioner "remote-exec" { inline = ["true"] }
}"#;

#[test]
fn a_refusal_shows_none() {
    let (server, mut search) = (Server::start(), Search::default());
    server.handle("/", |request| match &*request.path {
        "/.well-known/terraform.json" => Some(Answer::bytes(r#"{"providers.v1": "/v1/"}"#)),
        _ => Some(Answer::status(403)),
    });
    let dead = Relay::to(0);
    dead.cut();
    for (place, main, (name, value), line) in REFUSED {
        let fill = |text: &str| {
            let text = text.replace("HOST", &server.host()).replace("DEAD", &dead.port.to_string());
            text.replace("SECRET", &secret(place))
        };
        let project = Project::new(&fill(main));
        project.write("../home/.tofurc", "");
        let mut run = project.purlin(&fill(line)).env("PURLIN_STATE_RETRY_SECONDS", "0");
        run.command.envs(server.env()).env_remove("https_proxy");
        run.command.env("GIT_SSL_CAINFO", server.ca_file());
        search.text(line, printed_by(run.env(name, &fill(value)), 1), &[place]);
        search.files(&project.path(".."), &[], &[place]);
    }
    let bearer = format!("Bearer {}", secret("Registry"));
    assert!(server.requests().iter().any(|request| request.header("authorization") == bearer));
    search.found_nothing();
}

#[test]
fn a_backends_password_is_in_no_lock_state_plan_or_history() {
    let (server, mut search) = (serving_states(Server::plain()), Search::default());
    let settings = addresses(&server.url("/state"));
    let project =
        Project::new(&format!("terraform {{\n backend \"http\" {{\n{settings}}}\n}}\n{RESOURCE}"));
    for line in ["init", "plan -out=saved", "show -json saved", "apply saved", "history -json"] {
        let run = project.purlin(line).env("TF_HTTP_USERNAME", "me");
        search.text(line, printed_by(run.env("TF_HTTP_PASSWORD", &secret("Http")), 0), &["Http"]);
    }
    for request in server.requests() {
        assert!(request.header("authorization").starts_with("Basic "));
        search.text(&request.method, request.body, &["Http"]);
    }
    search.files(&project.path(".."), &[], &["Http"]);
    search.found_nothing();
}
