//! Where tokens and passwords come from, and who gets them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use purlin_testkit::server::Answer;
use serde_json::json;

use super::*;

fn private() -> Site {
    let site = Site::new();
    site.registry.require_token("s3cret");
    site
}

fn block(host: &str, token: &str) -> String {
    format!("credentials \"{host}\" {{\n token = \"{token}\"\n}}\n")
}

#[test]
fn each_source_of_tokens_outranks_the_one_before() {
    let site = private();
    let succeeds = |run: Run| drop((run.succeeds().hides("s3cret"), site.reset()));
    site.purlin("init").fails_with("TF_TOKEN_registry_opentofu_org");

    let helper = "credentials_helper \"vault\" {\n args = [\"-x\"]\n}\n";
    site.configure(helper);
    site.purlin("init").fails_with("401").shows("Credentials helper not found");
    let script = format!(
        "#!/bin/sh\ntest \"$*\" = '-x get {DEFAULT_HOST}' && echo '{{\"token\": \"s3cret\"}}'\n"
    );
    site.write_in_home(".terraform.d/plugins/terraform-credentials-vault_v1.0.0", &script);
    succeeds(site.purlin("init"));

    site.write_in_home(
        ".terraform.d/plugins/terraform-credentials-vault_v2.0.0",
        "#!/bin/sh\necho sealed >&2; exit 1\n",
    );
    site.purlin("init").fails_with("sealed");
    site.configure(&(block("Registry.OpenTofu.org:443", "s3cret") + helper));
    succeeds(site.purlin("init"));

    site.configure(&block(DEFAULT_HOST, "wr0ng"));
    site.purlin("init").fails_with("401").hides("wr0ng");
    succeeds(site.purlin("init").env("TF_TOKEN_registry_opentofu_org", "s3cret"));

    let seen = site.registry.requests();
    assert!(
        seen.iter()
            .filter(|it| it.path.starts_with("/files/"))
            .all(|it| it.header("authorization").is_empty())
    );
}

#[test]
fn a_mirror_gets_the_token_of_its_own_host() {
    let site = private();
    site.configure(&NETWORK_MIRROR.replace("example.test", "my-mirror.example.test"));
    site.purlin("init").env("TF_TOKEN_registry_opentofu_org", "s3cret").fails_with("401");
    site.purlin("init").env("TF_TOKEN_my__mirror_example_test", "s3cret").succeeds();
}

#[test]
fn a_host_block_takes_the_place_of_discovery() {
    let site = private();
    let services =
        format!("services = {{ \"providers.v1\" = \"{}\" }}", site.registry.url("/v1/providers"));
    site.configure(&format!(
        "host \"{DEFAULT_HOST}\" {{\n {services}\n}}\n{}",
        block(DEFAULT_HOST, "s3cret")
    ));
    site.purlin("init").succeeds();
    assert_eq!(site.registry.count("well-known"), 0);
}

#[test]
fn the_closest_oci_credentials_are_used() {
    let password = |label: &str, password: &str| {
        format!(
            "oci_credentials \"{label}\" {{\n username = \"me\"\n password = \"{password}\"\n}}\n"
        )
    };
    let docker =
        r#"{"auths": {"example.test/public": {"auth": "bWU6czNjcmV0"}, "other.test": {}}}"#;
    let tokens = "oci_credentials \"example.test\" {\n access_token = \"old\"\n refresh_token = \"s3cret\"\n}";
    let defaults = |setting: &str| format!("oci_default_credentials {{\n {setting}\n}}");
    for (cli_config, docker, works) in [
        (String::new(), "", false),
        (password("example.test", "s3cret"), "", true),
        (password("example.test/pub", "s3cret"), "", false),
        (
            password("example.test", "wr0ng") + &password("example.test/public/acme", "s3cret"),
            "",
            true,
        ),
        (password("example.test", "wr0ng"), docker, true),
        (password("example.test/public", "wr0ng"), docker, false),
        (tokens.to_owned(), "", true),
        (
            String::new(),
            r#"{"credHelpers": {"example.test": "safe"}, "credsStore": "absent"}"#,
            true,
        ),
        (defaults("docker_credentials_helper = \"safe\""), "", true),
        (defaults("discover_ambient_credentials = false"), docker, false),
        (defaults("docker_style_config_files = [\".docker/config.json\"]"), docker, true),
    ] {
        let site = Site::new();
        site.registry.require_oci_login("me", "s3cret");
        site.configure(&format!("{OCI_MIRROR}{cli_config}"));
        site.write_in_home(".docker/config.json", docker);
        let helper = "#!/bin/sh\nread url; test \"$1 $url\" = 'get https://example.test' && echo '{\"Username\": \"me\", \"Secret\": \"s3cret\"}'\n";
        site.write_in_home("bin/docker-credential-safe", helper);
        let run =
            site.purlin("init").env("PATH", site.project.home().join("bin").to_str().unwrap());
        if works { run.succeeds() } else { run.fails_with("oci_credentials") }
            .hides("s3cret")
            .hides("wr0ng");
    }
}

#[test]
fn an_oci_registry_may_ask_for_the_password_itself() {
    let site = Site::new();
    site.configure(&format!("{OCI_MIRROR}oci_credentials \"example.test\" {{\n username = \"me\"\n password = \"s3cret\"\n}}"));
    site.registry.handle("/v2/", |seen| {
        (seen.header("authorization") != "Basic bWU6czNjcmV0")
            .then(|| Answer::status(401).header("WWW-Authenticate", "Basic realm=\"x\""))
    });
    site.purlin("init").succeeds();
}

#[test]
fn an_oci_token_that_ends_before_the_download_is_renewed() {
    let site = Site::new();
    site.configure(OCI_MIRROR);
    let grants = AtomicUsize::new(1);
    site.registry.handle("/token", move |seen| {
        let token = grants.fetch_add(1, Relaxed).to_string();
        (seen.query == "scope=one&scope=two").then(|| Answer::json(&json!({ "token": token })))
    });
    let challenge = format!("Bearer realm=\"{}\",scope=\"one two\"", site.registry.url("/token"));
    site.registry.handle("/v2/", move |seen| {
        let token = seen.header("authorization");
        (token.is_empty() || (token == "Bearer 1" && seen.path.contains("/blobs/")))
            .then(|| Answer::status(401).header("WWW-Authenticate", &challenge))
    });
    let lock = format!("provider \"{DEFAULT_HOST}/acme/a\" {{\n  version = \"1.0.0\"\n}}\n");
    site.project.write(LOCK_FILE, lock);
    site.purlin("init").succeeds();
    assert_eq!([site.registry.count("/token"), site.registry.count("/blobs/")], [2, 2]);
}

#[test]
fn docker_hub_is_known_by_all_its_names() {
    for docker in [
        r#"{"auths": {"https://index.docker.io/v1/": {"auth": "bWU6czNjcmV0"}}}"#,
        r#"{"auths": {"docker.io/public": {"auth": "bWU6czNjcmV0"}}}"#,
        r#"{"credsStore": "safe"}"#,
    ] {
        let site = Site::new();
        site.registry.require_oci_login("me", "s3cret");
        site.configure(&OCI_MIRROR.replace("example.test", "docker.io"));
        site.write_in_home(".docker/config.json", docker);
        let helper = "#!/bin/sh\nread url; test $url = https://index.docker.io/v1/ && echo '{\"Username\": \"me\", \"Secret\": \"s3cret\"}'\n";
        site.write_in_home("bin/docker-credential-safe", helper);
        site.purlin("init")
            .env("PATH", site.project.home().join("bin").to_str().unwrap())
            .succeeds();
    }
}
