use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use purlin_testkit::azurite::{ACCOUNT, Azurite, CONTAINER, KEY, SAS, TOKEN};
use purlin_testkit::server::{Answer, Server};
use serde_json::json;

use super::clouds::{
    APPLY, NO_CHANGES, PROGRAMS, Trial, locks_are_forced_open_across, port_of,
    survives_lost_answers,
};
use super::suite::{self, Subject};

const APPLICATION: &str = "ARM_TENANT_ID=tenant ARM_CLIENT_ID=client";
const AZ: &str = r#"#!/bin/sh
case "$*" in
  "account show"*) echo '{"id": "sub"}' ;;
  *management*) echo '{"accessToken": "manager-token", "expires_on": 4000000000}' ;;
esac
"#;

fn place(key: &str) -> String {
    format!(
        "storage_account_name = \"{ACCOUNT}\"\ncontainer_name = \"{CONTAINER}\"\nkey = \"{key}\"\n"
    )
}

fn trial(front: &Server, key: &str, settings: &str) -> Trial {
    Trial::new("azurerm", &(place(key) + settings), front.env()).with("ARM_USE_CLI=false")
}

/// Stands in for Microsoft Entra, a managed identity's endpoint and Resource Manager too.
fn with_identities(front: Server) -> Server {
    let grant = |resource: String| {
        let token = if resource.contains("management") { "manager-token" } else { TOKEN };
        Answer::json(
            &json!({ "access_token": token, "token_type": "Bearer", "expires_in": 3600, "expires_on": "4000000000", "resource": resource }),
        )
    };
    let tenant = "https://login.microsoftonline.com/tenant";
    let endpoints = json!({
        "issuer": format!("{tenant}/v2.0"),
        "authorization_endpoint": format!("{tenant}/oauth2/v2.0/authorize"),
        "token_endpoint": format!("{tenant}/oauth2/v2.0/token"),
    });
    front.route("/tenant/v2.0/.well-known/openid-configuration", Answer::json(&endpoints));
    front.route("/common/discovery/instance", Answer::json(&json!({ "tenant_discovery_endpoint": format!("{tenant}/v2.0/.well-known/openid-configuration") })));
    front.handle("/tenant/oauth2/v2.0/token", move |request| request.parameter("scope").map(grant));
    front.handle("/identity", move |request| {
        request
            .parameter("resource")
            .filter(|_| request.header("x-identity-header") == "pass")
            .map(grant)
    });
    front.handle("/actions", |request| {
        (request.header("authorization") == "Bearer pass")
            .then(|| Answer::json(&json!({ "value": request.parameter("audience") })))
    });
    let keys = format!(
        "/subscriptions/sub/resourceGroups/group/providers/Microsoft.Storage/storageAccounts/{ACCOUNT}/listKeys"
    );
    front.handle(&keys, |request| {
        (request.header("authorization") == "Bearer manager-token")
            .then(|| Answer::json(&json!({ "keys": [{ "value": KEY }] })))
    });
    front
}

#[test]
fn passes_the_suite() {
    let Some(front) = Azurite::shared().map(Azurite::front) else { return };
    suite::run(port_of(&front), &|name, port| Subject {
        kind: "azurerm",
        settings: place(&format!("a b/{name}")) + &format!("access_key = \"{KEY}\""),
        env: [front.env(), vec![("HTTPS_PROXY".into(), format!("http://127.0.0.1:{port}"))]]
            .concat(),
        has_workspaces: true,
        lock_outlives_holder: true,
    });
}

#[test]
fn either_program_forces_open_the_lock_of_the_other() {
    let Some(front) = Azurite::shared().map(Azurite::front) else { return };
    locks_are_forced_open_across(&trial(&front, "forced", &format!("access_key = \"{KEY}\"")));
}

#[test]
fn a_lease_with_no_label_or_an_old_one_is_forced_open_too() {
    const LEASE: &str = "11111111-1111-4111-8111-111111111111";
    let Some(azurite) = Azurite::shared() else { return };
    let front = azurite.front();
    let trial = trial(&front, "unlabelled", &format!("access_key = \"{KEY}\""));
    trial.purlin("init").succeeds();
    let lease = || {
        let headers = [
            ("x-ms-lease-action", "acquire"),
            ("x-ms-lease-duration", "-1"),
            ("x-ms-proposed-lease-id", LEASE),
        ];
        azurite.put("unlabelled", "lease", &headers);
    };
    let label = |id: &str| {
        let text = BASE64_STANDARD.encode(json!({ "ID": id }).to_string());
        let headers = [("x-ms-lease-id", LEASE), ("x-ms-meta-terraformlockid", &*text)];
        azurite.put("unlabelled", "metadata", &headers);
    };
    let shown = || {
        let refusal = trial.purlin("plan").fails_with("Lock Info").stderr;
        refusal.rsplit(" ID:").next().unwrap().split_whitespace().next().unwrap().to_owned()
    };
    let unlock = |id: &str| trial.purlin(&format!("force-unlock -force {id}"));

    lease();
    unlock(&shown()).succeeds();
    trial.purlin(APPLY).succeeds();

    // Its holder was alive, and had only just begun.
    lease();
    let early = shown();
    label(LEASE);
    unlock(&early).fails_with(LEASE);

    label("22222222-2222-4222-8222-222222222222");
    unlock(&shown()).succeeds();
    trial.run("tofu", NO_CHANGES).succeeds();
}

#[test]
fn lost_answers_do_no_harm() {
    let Some(front) = Azurite::shared().map(Azurite::front) else { return };
    survives_lost_answers(&trial(&front, "lost", &format!("access_key = \"{KEY}\"")), &front);
}

#[test]
fn a_signature_serves_in_a_described_cloud_with_snapshots() {
    let Some(azurite) = Azurite::shared() else { return };
    let front = azurite.front();
    let cloud = json!({ "authentication": { "audiences": ["a"] }, "suffixes": { "storage": "core.windows.net" } });
    front.route("/metadata/endpoints", Answer::json(&cloud));
    let settings = format!("metadata_host = \"{}\"\nsnapshot = true", front.host());
    let trial = trial(&front, "snapshots", &settings).with(&format!("ARM_SAS_TOKEN={SAS}"));
    for line in ["init", APPLY] {
        trial.purlin(line).succeeds();
    }
    let count = || azurite.list("snapshots").matches("<Snapshot>").count();
    let before = count();
    trial.purlin("apply -auto-approve -replace=terraform_data.a").succeeds();
    assert_eq!(count(), before + 1);
    trial.run("tofu", NO_CHANGES).succeeds();
    assert!(front.count("/metadata/endpoints") > 0);

    for line in ["workspace new blue", APPLY, "workspace select default"] {
        trial.purlin(line).succeeds();
    }
    for program in PROGRAMS {
        trial.run(program, "workspace delete -force blue").fails_with("SnapshotsPresent");
    }
}

#[test]
fn identities_prove_themselves_as_with_opentofu() {
    let Some(front) = Azurite::shared().map(Azurite::front).map(with_identities) else { return };
    let url = front.url("");
    let entra = "use_azuread_auth = true";
    let lookup = "resource_group_name = \"group\"";
    for (settings, env) in [
        (entra, format!("{APPLICATION} ARM_CLIENT_SECRET=a+b")),
        (lookup, format!("{APPLICATION} ARM_CLIENT_SECRET_FILE_PATH=proof ARM_SUBSCRIPTION_ID=sub")),
        (entra, format!("{APPLICATION} ARM_USE_OIDC=true ARM_OIDC_TOKEN_FILE_PATH=proof")),
        (entra, format!("{APPLICATION} ARM_USE_OIDC=1 ACTIONS_ID_TOKEN_REQUEST_URL={url}/actions?a=b ACTIONS_ID_TOKEN_REQUEST_TOKEN=pass")),
        (entra, "ARM_USE_AKS_WORKLOAD_IDENTITY=true AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=client AZURE_FEDERATED_TOKEN_FILE=proof".into()),
        (entra, format!("ARM_USE_MSI=true ARM_CLIENT_ID=client IDENTITY_ENDPOINT={url}/identity IDENTITY_HEADER=pass")),
        (lookup, "ARM_USE_CLI=true".into()),
    ] {
        let [ours, theirs] = PROGRAMS.map(|program| {
            let trial = trial(&front, "identities", settings).with(&env);
            trial.project.write("proof", "proof");
            trial.project.write("bin/az", AZ);
            std::fs::set_permissions(trial.project.path("bin/az"), PermissionsExt::from_mode(0o755)).unwrap();
            let (before, path) = (front.requests().len(), format!("{}:/usr/bin:/bin", trial.project.path("bin").display()));
            trial.run(program, "init").env("PATH", &path).succeeds();
            let request = front.requests().split_off(before).into_iter().find(|request| request.parameter("client_id").is_some())?;
            let scope = request.parameter("scope").map(|scope| scope.split(' ').next().unwrap().to_owned());
            Some((scope, ["client_id", "client_secret", "client_assertion", "client_assertion_type", "resource"].map(|name| request.parameter(name))))
        });
        assert_eq!(ours, theirs, "{env}");
    }
}

#[test]
fn a_certificate_signs_its_assertion() {
    let Some(front) = Azurite::shared().map(Azurite::front).map(with_identities) else { return };
    let trial = trial(
        &front,
        "certificate",
        "use_azuread_auth = true\nclient_certificate_path = \"client.pfx\"",
    );
    let trial = trial.with(APPLICATION).with("ARM_CLIENT_CERTIFICATE_PASSWORD=pass");
    trial.openssl(
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=client -keyout key.pem -out client.pem",
    );
    trial.openssl(
        "pkcs12 -export -legacy -inkey key.pem -in client.pem -passout pass:pass -out client.pfx",
    );
    trial.openssl("x509 -in client.pem -outform der -out client.der");
    trial.openssl("dgst -sha1 -binary -out thumbprint client.der");
    trial.purlin("init").succeeds();
    let assertion =
        front.requests().iter().find_map(|request| request.parameter("client_assertion")).unwrap();
    let [header, claims] = trial.verified(&assertion);
    let thumbprint = std::fs::read(trial.project.path("thumbprint")).unwrap();
    assert_eq!(header["x5t"], BASE64_URL_SAFE_NO_PAD.encode(thumbprint));
    assert_eq!([&claims["iss"], &claims["sub"]], ["client"; 2]);
    assert_eq!(claims["aud"], "https://login.microsoftonline.com/tenant/oauth2/v2.0/token");
    trial.run("tofu", "init").succeeds();
    trial
        .purlin("plan")
        .env("ARM_CLIENT_CERTIFICATE_PASSWORD", "hidden")
        .fails_with("password is wrong")
        .hides("hidden");
}

#[test]
fn failures_are_named_without_secrets() {
    let Some(front) = Azurite::shared().map(Azurite::front).map(with_identities) else { return };
    for (settings, message) in [
        ("", "found no credentials"),
        ("access_key = \"hidden00\"", "403"),
        ("access_key = \"hidden!\"", "not Base64"),
        ("sas_token = \"sv=2020-10-02&sig=hidden\"", "403"),
        ("client_secret = \"hidden\"", "\"resource_group_name\""),
        ("environment = \"mars\"", "\"environment\""),
        ("environment = \"public\"\nmetadata_host = \"example.test\"", "Only one of"),
    ] {
        trial(&front, "failures", settings)
            .with(APPLICATION)
            .purlin("init")
            .fails_with(message)
            .hides("hidden");
    }
    let keyed = trial(&front, "failures", &format!("access_key = \"{KEY}\""));
    keyed.purlin("init -backend-config=container_name=absent").fails_with("ContainerNotFound");
    keyed
        .purlin("init -backend-config=storage_account_name=example.test/")
        .fails_with("lower-case");
}

#[test]
fn a_managed_identity_that_is_being_updated_is_asked_again() {
    let Some(front) = Azurite::shared().map(Azurite::front).map(with_identities) else { return };
    let answers = std::sync::Mutex::new(vec![Answer::status(404), Answer::status(410)]);
    front.handle("/identity", move |_| answers.lock().unwrap().pop());
    let identity = format!(
        "ARM_USE_MSI=true IDENTITY_ENDPOINT={} IDENTITY_HEADER=pass",
        front.url("/identity")
    );
    trial(&front, "updated", "use_azuread_auth = true").with(&identity).purlin("init").succeeds();
}
