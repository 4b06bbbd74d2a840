use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use purlin_testkit::minio::{self, Minio};
use purlin_testkit::moto::Moto;
use purlin_testkit::server::{Answer, Seen, Server};
use serde_json::{Value as Json, json};

use super::clouds::{
    APPLY, NO_CHANGES, PROGRAMS, Trial, locks_are_forced_open_across, survives_lost_answers,
};
use super::suite::{self, Subject};

const LOCKED: &str = "Error acquiring the state lock";
const KEY: &str = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=";

/// A bucket and a table of one name, behind a server that records requests.
pub(super) struct Account {
    pub front: Server,
    moto: &'static Moto,
    name: &'static str,
}

impl Account {
    pub(super) fn new(name: &'static str) -> Option<Self> {
        let (moto, front) = (Moto::shared()?, Server::plain());
        moto.create_bucket(name);
        moto.create_lock_table(name);
        front.handle("/", |request| Some(moto.answer(request)));
        Some(Self { front, moto, name })
    }

    /// It has no credentials.
    pub(super) fn anonymous(&self, key: &str, settings: &str) -> Trial {
        let settings = format!(
            "bucket = \"{}\"\nkey = \"{key}\"\nregion = \"us-east-1\"\nskip_credentials_validation = true\n{settings}",
            self.name
        );
        Trial::new("s3", &settings, self.front.env())
            .with(&format!("AWS_ENDPOINT_URL={}", self.front.url("")))
    }

    fn trial(&self, key: &str, settings: &str) -> Trial {
        self.anonymous(key, settings).with("AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=secret")
    }

    fn doubly_locked(&self, key: &str) -> Trial {
        self.trial(key, &format!("use_lockfile = true\ndynamodb_table = \"{}\"", self.name))
    }

    fn row(&self, id: &str) -> Json {
        let key = json!({ "LockID": { "S": format!("{}/{id}", self.name) } });
        self.moto.dynamodb("GetItem", &json!({ "TableName": self.name, "Key": key }))["Item"].take()
    }

    fn put_row(&self, id: &str, attribute: &str, value: &str) {
        let item =
            json!({ "LockID": { "S": format!("{}/{id}", self.name) }, attribute: { "S": value } });
        self.moto.dynamodb("PutItem", &json!({ "TableName": self.name, "Item": item }));
    }
}

#[test]
fn passes_the_suite_on_minio_with_a_lock_file() {
    let Some(store) = Minio::start() else { return };
    let settings = |name: &str, port: u16, secret: &str| {
        format!(
            "bucket = \"{}\"\nkey = \"a b+é/{name}.tfstate\"\nregion = \"main\"\nuse_lockfile = true\n\
             endpoints = {{ s3 = \"http://127.0.0.1:{port}\" }}\naccess_key = \"{}\"\nsecret_key = \"{secret}\"\n\
             use_path_style = true\nskip_region_validation = true\nskip_credentials_validation = true\n\
             state_tags = {{ team = \"a b\" }}",
            minio::BUCKET,
            minio::ACCESS_KEY,
        )
    };
    suite::run(store.port(), &|name, port| Subject {
        kind: "s3",
        settings: settings(name, port, minio::SECRET_KEY),
        env: Vec::new(),
        has_workspaces: true,
        lock_outlives_holder: true,
    });
    let stranger = Trial::new("s3", &settings("shared", store.port(), "guessed"), Vec::new());
    stranger.purlin("init").fails_with("SignatureDoesNotMatch").hides("guessed");
}

#[test]
fn passes_the_suite_on_moto_with_dynamodb() {
    let Some(Account { moto, front, .. }) = Account::new("suite") else { return };
    suite::run(moto.port, &|name, port| Subject {
        kind: "s3",
        settings: format!(
            "bucket = \"suite\"\nkey = \"{name}\"\ndynamodb_table = \"suite\"\nworkspace_key_prefix = \"of/{name}\""
        ),
        env: [
            front.env(),
            moto.env(),
            vec![("AWS_ENDPOINT_URL".into(), format!("http://127.0.0.1:{port}"))],
        ]
        .concat(),
        has_workspaces: true,
        lock_outlives_holder: true,
    });
}

#[test]
fn a_state_migrates_to_a_bucket_of_the_same_name_at_another_endpoint() {
    let (Some(account), Some(other)) = (Account::new(minio::BUCKET), Minio::start()) else {
        return;
    };
    let trial = account.trial("state", "use_lockfile = true");
    for line in ["init", APPLY, "workspace new blue", APPLY] {
        trial.purlin(line).succeeds();
    }
    trial.purlin("init -migrate-state -input=false -backend-config=acl=private").succeeds();
    let elsewhere = format!(
        "endpoints = {{ s3 = \"http://127.0.0.1:{}\" }}\naccess_key = {:?}\nsecret_key = {:?}",
        other.port(),
        minio::ACCESS_KEY,
        minio::SECRET_KEY
    );
    trial.project.write("other.tfbackend", elsewhere);
    trial.purlin("init -force-copy -backend-config=other.tfbackend").succeeds();
    for line in [NO_CHANGES, "workspace select default", NO_CHANGES] {
        trial.purlin(line).succeeds();
    }
}

#[test]
fn objects_are_written_as_opentofu_writes_them() {
    let Some(account) = Account::new("headers") else { return };
    for settings in [
        "encrypt = true\nacl = \"private\"\nstate_tags = { a = \"b:c\" }\nlock_tags = { d = \"e\" }",
        "encrypt = true\nkms_key_id = \"alias/state\"\nskip_s3_checksum = true",
        &format!("encrypt = true\nsse_customer_key = \"{KEY}\""),
    ] {
        let trial = account.trial("state", &format!("use_lockfile = true\n{settings}"));
        trial.purlin("init").succeeds();
        let [ours, theirs] = PROGRAMS.map(|program| {
            let before = account.front.requests().len();
            trial.run(program, "apply -auto-approve -replace=terraform_data.a").succeeds();
            let requests = account.front.requests().split_off(before).into_iter();
            let objects = requests.filter(|request| {
                matches!(&*request.method, "GET" | "PUT") && !request.query.contains("list-type")
            });
            let shapes = objects.map(|mut request| {
                let has_checksum = request.headers.contains_key("x-amz-checksum-sha256");
                let kept = ["x-amz-server-side", "x-amz-acl", "x-amz-tagging", "content-type"];
                request.headers.retain(|name, _| kept.iter().any(|start| name.starts_with(start)));
                // The history's objects are to be treated as the state is.
                let path = request.path.split(".purlin-history/").next().unwrap().to_owned();
                (request.method, path, request.headers, has_checksum)
            });
            shapes.collect::<BTreeSet<(_, _, BTreeMap<_, _>, _)>>()
        });
        assert_eq!(ours, theirs, "{settings}");
    }
}

#[test]
fn the_usual_hosts_are_reached_through_the_given_proxy_and_authority() {
    let Some(account) = Account::new("hosted") else { return };
    let (proxy, bundle) = (account.front.proxy(), account.front.ca_file());
    let settings = format!(
        "dynamodb_table = \"hosted\"\nhttps_proxy = \"{proxy}\"\ncustom_ca_bundle = {bundle:?}"
    );
    let trial = account
        .trial("state", &settings)
        .with("AWS_ENDPOINT_URL= SSL_CERT_FILE= HTTPS_PROXY=http://127.0.0.1:1");
    let [ours, theirs] = PROGRAMS.map(|program| {
        let before = account.front.requests().len();
        for line in ["init", APPLY] {
            trial.run(program, line).succeeds();
        }
        let requests = account.front.requests().split_off(before).into_iter();
        requests
            .filter(|request| request.method == "CONNECT")
            .map(|request| request.path)
            .collect::<BTreeSet<_>>()
    });
    assert!(ours.contains("hosted.s3.us-east-1.amazonaws.com:443"));
    assert_eq!(ours, theirs);
}

#[test]
fn odd_keys_and_prefixes_name_the_same_objects() {
    let Some(account) = Account::new("odd") else { return };
    let trial = account.trial("./a//state", "workspace_key_prefix = \"\"");
    for line in ["init", APPLY] {
        trial.purlin(line).succeeds();
    }
    trial.run("tofu", NO_CHANGES).succeeds();
    for line in ["workspace new blue", APPLY] {
        trial.purlin(line).succeeds();
    }
    assert!(account.front.count("/odd/blue/a/state") > 0);
    trial.purlin("workspace list").succeeds().shows("* blue");
}

#[test]
fn either_of_two_locks_is_enough_to_refuse() {
    let Some(account) = Account::new("both") else { return };
    let trial = account.doubly_locked("state");
    trial.purlin("init").succeeds();
    account.put_row("state", "Info", r#"{"ID":"row-id","Who":"someone"}"#);
    trial.purlin("plan").fails_with(LOCKED).shows("row-id");
    trial.purlin("force-unlock -force other").fails_with("row-id");
    trial.purlin("force-unlock -force row-id").succeeds();
    account.moto.put_object("both", "state.tflock", r#"{"ID":"file-id"}"#);
    trial.purlin("plan").fails_with(LOCKED).shows("file-id");
    trial.purlin("force-unlock -force file-id").succeeds();
    trial.purlin(APPLY).succeeds();
}

#[test]
fn a_state_with_the_wrong_digest_is_refused() {
    let Some(account) = Account::new("digest") else { return };
    let trial = account.trial("state", "dynamodb_table = \"digest\"\nmax_retries = 0");
    for line in ["init", APPLY] {
        trial.purlin(line).succeeds();
    }
    let digest = account.row("state-md5")["Digest"]["S"].take();
    account.put_row("state-md5", "Digest", &"0".repeat(32));
    trial.purlin(APPLY).fails_with(digest.as_str().unwrap());
    assert!(account.row("state").is_null());
}

#[test]
fn either_program_forces_open_the_lock_of_the_other() {
    let Some(account) = Account::new("forced") else { return };
    locks_are_forced_open_across(&account.doubly_locked("a<&>b"));
}

#[test]
fn lost_answers_do_no_harm() {
    let Some(account) = Account::new("lost") else { return };
    survives_lost_answers(&account.doubly_locked("state"), &account.front);
    assert!(account.row("state-md5")["Digest"]["S"].is_string());
}

#[test]
fn a_store_that_refuses_conditions_or_cuts_listings_short_still_serves() {
    let Some(account) = Account::new("plain") else { return };
    account.front.handle("/plain", |request| {
        let mut request = request.clone();
        if request.query.contains("list-type") {
            request.query += "&max-keys=1";
        }
        let is_conditional =
            ["if-match", "if-none-match"].iter().any(|name| request.headers.contains_key(*name));
        Some(if is_conditional { Answer::status(501) } else { Moto::shared()?.answer(&request) })
    });
    let trial = account.trial("state", "");
    for line in ["init", "workspace new a", APPLY, "workspace new b", "workspace new c"] {
        trial.purlin(line).succeeds();
    }
    assert_eq!(
        trial.purlin("workspace list").succeeds().stdout.trim_end(),
        "  default\n  a\n  b\n* c"
    );
}

#[test]
fn settings_that_cannot_work_are_named() {
    let Some(account) = Account::new("wrong") else { return };
    for (settings, message) in [
        ("workspace_key_prefix = \"a/\"", "\"workspace_key_prefix\" must not"),
        ("kms_key_id = \"hidden\"", "\"kms_key_id\" must be"),
        ("sse_customer_key = \"hidden\"", "32 bytes"),
        ("secret_key = \"hidden\"", "must be set together"),
        ("endpoint = \"a.test\"\nendpoints = { s3 = \"b.test\" }", "Only one of \"endpoint\""),
        ("role_arn = \"a\"\nassume_role = { role_arn = \"b\" }", "Only one of \"role_arn\""),
        ("assume_role = { role_arn = \"a\", duration = \"1m\" }", "\"assume_role.duration\""),
        ("retry_mode = \"eager\"", "\"retry_mode\""),
        ("max_retries = -1", "\"max_retries\""),
        ("profile = \"absent\"", "profile \"absent\""),
        ("custom_ca_bundle = \"absent.pem\"", "absent.pem"),
    ] {
        account.trial("state", settings).purlin("init").fails_with(message).hides("hidden");
    }
    let trial = account.trial("state", "dynamodb_table = \"absent\"");
    trial.purlin("init -backend-config=region=nowhere-1").fails_with("skip_region_validation");
    trial.purlin("init -backend-config=bucket=absent").fails_with("NoSuchBucket");
    trial.purlin("init -backend-config=kms_key_id=alias/a").succeeds().shows("encrypt = true");
    trial.purlin("plan").fails_with("table \"absent\"");
}

#[test]
fn the_history_waits_for_credentials_and_costs_the_same_at_any_length() {
    let Some(account) = Account::new("history") else { return };
    let (trial, front) = (account.trial("state", "use_path_style = true"), &account.front);
    let is_denied = Arc::new(AtomicBool::new(true));
    let denies = is_denied.clone();
    front.handle("/history/state.purlin-history/", move |request| {
        (request.method == "PUT" && denies.load(Ordering::Relaxed)).then(|| Answer::status(403))
    });
    trial.purlin("init").succeeds();
    trial.purlin(APPLY).succeeds().shows("Cannot write the history").shows("PURLIN_HISTORY=local");
    trial.purlin("history").succeeds().shows("Waiting entry").shows("terraform_data.a");
    is_denied.store(false, Ordering::Relaxed);
    trial.purlin(NO_CHANGES).succeeds().hides("Warning");
    for _ in 0..3 {
        let before = front.count("purlin-history");
        trial.purlin(APPLY).succeeds();
        assert_eq!(front.count("purlin-history") - before, 4);
    }
    trial.purlin("history -verify").succeeds().shows("4 entries");
    front.handle("/history/state.purlin-history/default/0000000004", |_| Some(Answer::status(404)));
    trial.purlin("history -verify").fails_with("Entry 4 has been removed");

    let before = front.count("purlin-history");
    trial.purlin(APPLY).env("PURLIN_HISTORY", "local").succeeds().hides("Warning");
    trial.purlin("history -verify").env("PURLIN_HISTORY", "local").succeeds().shows("1 entry");
    assert_eq!(front.count("purlin-history"), before);
}

#[test]
fn a_write_that_timed_out_is_repeated_with_its_condition() {
    let Some(account) = Account::new("timeout") else { return };
    let trial = account.trial("state", "use_path_style = true");
    trial.purlin("init").succeeds();
    let is_write = |request: &Seen| request.method == "PUT" && request.path == "/timeout/state";
    let has_failed = AtomicBool::new(false);
    account.front.handle("/", move |request| {
        let fault = Answer::bytes("<Error><Code>RequestTimeout</Code></Error>");
        (is_write(request) && !has_failed.swap(true, Ordering::Relaxed))
            .then_some(Answer { status: 400, ..fault })
    });
    trial.purlin(APPLY).succeeds();
    let writes = Vec::from_iter(account.front.requests().into_iter().filter(is_write));
    assert_eq!(writes[1].header("if-none-match"), "*");
}

#[test]
fn a_wrong_clock_is_corrected_by_the_servers_or_else_named() {
    let Some(account) = Account::new("skewed") else { return };
    let refusal = || {
        let body = "<Error><Code>RequestTimeTooSkewed</Code></Error>";
        Answer { status: 403, ..Answer::bytes(body) }
            .header("Date", "Thu, 01 Jan 2099 12:30:00 GMT")
    };
    let is_late = |request: &Seen| !request.header("x-amz-date").starts_with("20990101T12");
    account.front.handle("/", move |request| is_late(request).then(refusal));
    let trial = account.doubly_locked("state");
    trial.purlin("init").succeeds();
    let before = account.front.requests().len();
    trial.purlin(APPLY).succeeds().hides("Warning");
    let requests = account.front.requests().split_off(before);
    assert!(requests.iter().filter(|it| is_late(it)).count() < requests.len() / 3);

    account.front.handle("/", move |_| Some(refusal()));
    trial.purlin("plan").fails_with("clock");
}
