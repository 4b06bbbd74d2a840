use purlin_testkit::Tools;
use purlin_testkit::gcs::{BUCKET, Gcs, TOKEN};
use purlin_testkit::server::{Answer, Seen};
use serde_json::{Value as Json, json};

use super::clouds::{
    APPLY, NO_CHANGES, PROGRAMS, Trial, locks_are_forced_open_across, port_of,
    survives_lost_answers,
};
use super::suite::{self, Subject};

const KEY: &str = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=";

fn start() -> Option<Gcs> {
    Tools::find().map(|_| Gcs::start())
}

fn anonymous(gcs: &Gcs, settings: &str) -> Trial {
    Trial::new("gcs", &format!("bucket = \"{BUCKET}\"\n{settings}"), gcs.env())
}

fn trial(gcs: &Gcs, settings: &str) -> Trial {
    anonymous(gcs, settings).with(&format!("GOOGLE_OAUTH_ACCESS_TOKEN={TOKEN}"))
}

fn grant(token: &str) -> Answer {
    Answer::json(&json!({ "access_token": token, "token_type": "Bearer", "expires_in": 3600 }))
}

fn last(gcs: &Gcs, path: &str) -> Seen {
    gcs.server.requests().into_iter().rfind(|request| request.path.contains(path)).expect(path)
}

#[test]
fn passes_the_suite() {
    let Some(gcs) = start() else { return };
    suite::run(port_of(&gcs.server), &|name, port| Subject {
        kind: "gcs",
        settings: format!(
            "bucket = \"{BUCKET}\"\nprefix = \"/a b/{name}\"\naccess_token = \"{TOKEN}\"\n\
             storage_custom_endpoint = \"http://127.0.0.1:{port}/storage/v1/\""
        ),
        env: gcs.env(),
        has_workspaces: true,
        lock_outlives_holder: true,
    });
    assert!(gcs.names().contains(&"a b/spaces/green.tfstate".to_owned()));
}

#[test]
fn either_program_forces_open_the_lock_of_the_other() {
    let Some(gcs) = start() else { return };
    locks_are_forced_open_across(&trial(&gcs, ""));
}

#[test]
fn lost_answers_do_no_harm() {
    let Some(gcs) = start() else { return };
    survives_lost_answers(&trial(&gcs, ""), &gcs.server);
    let history = ["0000000001", "head"].map(|name| format!("purlin-history/default/{name}.json"));
    assert_eq!(gcs.names(), ["default.tfstate", &history[0], &history[1]]);
}

#[test]
fn encryption_keys_are_sent_as_opentofu_sends_them() {
    let Some(gcs) = start() else { return };
    let keyed = trial(&gcs, "encryption_key = \"key\"");
    keyed.project.write("key", KEY);
    for line in ["init", APPLY] {
        keyed.purlin(line).succeeds();
    }
    keyed.run("tofu", NO_CHANGES).succeeds();
    trial(&gcs, "").purlin("init").fails_with("CustomerEncryptionKeyIsIncorrect");
    trial(&gcs, "encryption_key = \"hidden\"")
        .purlin("init")
        .fails_with("32 bytes")
        .hides("hidden");

    for program in PROGRAMS {
        let managed = trial(
            &gcs,
            &format!("prefix = \"{program}\"\nkms_encryption_key = \"projects/p/cryptoKeys/k\""),
        );
        managed.run(program, "init").succeeds();
        managed.run(program, "apply -auto-approve -lock=false").succeeds();
        assert_eq!(
            last(&gcs, "/upload").parameter("kmsKeyName").unwrap(),
            "projects/p/cryptoKeys/k"
        );
    }
}

#[test]
fn a_service_account_signs_its_assertion() {
    let Some(gcs) = start() else { return };
    gcs.server.route("/token", grant(TOKEN));
    let trial = anonymous(&gcs, "").with("GOOGLE_CREDENTIALS=account.json");
    trial.openssl("genrsa -out key.pem 2048");
    let account = json!({
        "type": "service_account",
        "client_email": "robot@example.test",
        "private_key": trial.project.read("key.pem"),
        "private_key_id": "k1",
        "token_uri": "https://oauth2.googleapis.com/token",
    });
    trial.project.write("account.json", account.to_string());
    let [ours, theirs] = PROGRAMS.map(|program| {
        trial.run(program, "init").succeeds();
        let request = last(&gcs, "/token");
        let [header, claims] = trial.verified(&request.parameter("assertion").unwrap());
        assert!(claims["iat"].as_u64() < claims["exp"].as_u64());
        (request.parameter("grant_type"), header, claims["iss"].clone(), claims["aud"].clone())
    });
    assert_eq!(ours, theirs);
}

#[test]
fn the_other_sources_of_credentials_serve_both_programs() {
    let Some(gcs) = start() else { return };
    gcs.server.handle("/token", |request| Some(grant(&request.parameter("refresh_token")?)));
    gcs.server.handle("/v1/token", |request| Some(grant(&request.parameter("subject_token")?)));
    gcs.server.handle("/computeMetadata/", |request| {
        (request.path.ends_with("/token") && request.header("metadata-flavor") == "Google")
            .then(|| grant(TOKEN))
    });
    gcs.server.handle("/v1/projects/-/serviceAccounts/robot", |request| {
        let token = json!({ "accessToken": TOKEN, "expireTime": "2099-01-01T00:00:00Z" });
        (request.header("authorization") == "Bearer caller").then(|| Answer::json(&token))
    });
    let user = |token: &str| json!({ "type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": token });
    let impersonated = json!({
        "type": "impersonated_service_account",
        "source_credentials": user("caller"),
        "service_account_impersonation_url": "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/robot@example.test:generateAccessToken",
    });
    let federated = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/q",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": { "file": "subject" },
    });
    let delegated = "access_token = \"caller\"\nimpersonate_service_account = \"robot@example.test\"\nimpersonate_service_account_delegates = [\"go@example.test\"]";
    for (settings, file) in [
        ("", user(TOKEN)),
        ("", impersonated),
        ("", federated),
        ("", Json::Null),
        (delegated, Json::Null),
    ] {
        let [ours, theirs] = PROGRAMS.map(|program| {
            let trial = anonymous(&gcs, settings);
            trial.project.write("subject", TOKEN);
            if !file.is_null() {
                trial.project.write(
                    "../home/.config/gcloud/application_default_credentials.json",
                    file.to_string(),
                );
            }
            trial.run(program, "init").succeeds();
            let request = (settings == delegated).then(|| last(&gcs, "/serviceAccounts/"))?;
            serde_json::from_slice::<Json>(&request.body).ok()
        });
        assert_eq!(ours, theirs);
    }
}

#[test]
fn failures_are_named_without_secrets() {
    let Some(gcs) = start() else { return };
    for (settings, message) in [
        ("", "found no credentials"),
        ("access_token = \"hidden\"", "Invalid Credentials"),
        ("credentials = \"hidden\"", "neither JSON"),
        (
            r#"credentials = "{\"type\": \"service_account\", \"private_key\": \"hidden\"}""#,
            "RSA key",
        ),
        ("encryption_key = \"hidden\"\nkms_encryption_key = \"k\"", "Only one of"),
    ] {
        anonymous(&gcs, settings).purlin("init").fails_with(message).hides("hidden");
    }
    trial(&gcs, "").purlin("init -backend-config=bucket=absent").fails_with("does not exist");
}

#[test]
fn a_busy_metadata_server_is_asked_again() {
    let Some(gcs) = start() else { return };
    let answers = std::sync::Mutex::new(vec![Answer::status(503), Answer::status(429)]);
    gcs.server
        .handle("/computeMetadata/", move |_| answers.lock().unwrap().pop().or(Some(grant(TOKEN))));
    anonymous(&gcs, "").purlin("init").succeeds();
}
