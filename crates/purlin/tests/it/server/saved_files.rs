//! The operator's files, as Notepad and PowerShell save them.

use super::pulls::{BOT, Check, PLAN, Watch, github};
use super::{SECRET_KEY, Site};
use crate::saved_files::Form;

const FORMS: [Form; 2] = [Form::Marked, Form::Utf16];
const POLICY: &str = "package purlin\n\nallow := true\n";

#[test]
fn keys_certificates_and_policies() {
    let site = Site::sqlite();
    // The database is sealed with the key as a variable gives it.
    site.server("").start().stop();
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    site.project().write("trusted.pem", own.cert.pem());
    let flags =
        "-secret-key-file=key -policy=first.rego -ssl-cert-file=cert.pem -ssl-key-file=key.pem";
    for form in FORMS {
        let write = |name, text: &str| site.project().write(name, form.of(text));
        write("key", &format!("{SECRET_KEY}\n"));
        write("first.rego", POLICY);
        write("cert.pem", &own.cert.pem());
        write("key.pem", &own.signing_key.serialize_pem());
        let server = site.server(flags).without("PURLIN_SECRET_KEY").start();
        let client = |line| server.purlin(line).env("SSL_CERT_FILE", "trusted.pem").succeeds();
        client("policy put second first.rego");
        client("policy list").shows("first").shows("second");
    }
    site.project().write("key", [0xc3; 40]);
    site.server(flags).without("PURLIN_SECRET_KEY").fails_with("not UTF-8");
}

#[test]
fn settings_rules_and_the_forges_token() {
    for form in FORMS {
        let (site, forge) = (Site::sqlite(), github(&[("README.md", "")]));
        let write = |name, text: &str| site.project().write(name, form.of(text));
        let secret = purlin_testkit::forge::WEBHOOK_SECRET;
        write("config.yaml", &format!("gh-webhook-secret: {secret}\nrepo-config: repos.yaml\n"));
        let hook = "pre_workflow_hooks: [{run: touch $SHARED/hooked}]";
        write("repos.yaml", &format!("repos:\n- id: /.*/\n  {hook}\n"));
        write("token", &format!("{}\n", forge.token()));
        let flags = format!(
            "-bind=127.0.0.1 -config=config.yaml -repo-allowlist=127.0.0.1/* -gh-hostname={} \
             -gh-user={BOT} -gh-token-file=token",
            forge.url()
        );
        let server = site.server(&flags).start();
        forge.send_webhooks_to(server.port);
        let pull = forge.open("a", &[("a/main.tf", r#"resource "terraform_data" "a" {}"#)]);
        pull.reaches(PLAN, Check::Success);
        assert!(site.shared("hooked").exists());
    }
}
