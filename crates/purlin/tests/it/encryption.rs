//! Encrypted states, plans and journals, with OpenTofu as the other reader and writer of states.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use purlin_testkit::moto::Moto;

use crate::history::{FILES, outline};
use crate::support::{Project, Run, held_resource};

const APPLY: &str = "apply -auto-approve";
const UNCHANGED: &str = "plan -detailed-exitcode";

/// Its value is in no file of the configuration, so it can be looked for in every file.
const SECRET: &str = "swordfish";
const RESOURCE: &str = r#"
variable "edition" { default = 1 }
resource "terraform_data" "a" { input = "${lower("SWORDFISH")}-${var.edition}" }
output "a" { value = terraform_data.a.output }
"#;

/// Gives the key that is its argument, for decryption only if its metadata comes back.
const KEY_PROGRAM: &str = r#"
echo '{"magic":"OpenTofu-External-Key-Provider","version":1}'
input=$(cat)
echo "$input" >>calls
key=$(printf %s "$1" | base64)
case $input in *token*) opening=", \"decryption_key\": \"$key\"" ;; esac
echo "{\"keys\": {\"encryption_key\": \"$key\"$opening}, \"meta\": {\"external_data\": {\"token\": 1}}}"
"#;

/// A key provider and a method named `name`, whose key of 16 bytes repeats `letter`.
fn external(name: &str, letter: char) -> String {
    format!(
        r#"key_provider "external" "{name}" {{ command = ["sh", "key.sh", "{}"] }}
        method "aes_gcm" "{name}" {{ keys = key_provider.external.{name} }}
        "#,
        letter.to_string().repeat(16)
    )
}

const TARGETS: &str = "state { method = method.aes_gcm.m }\nplan { method = method.aes_gcm.m }\n";

fn configure(project: &Project, settings: &str) {
    project.write("key.sh", KEY_PROGRAM);
    project
        .write("encryption.tf", format!("terraform {{\n  encryption {{\n{settings}\n  }}\n}}\n"));
}

fn encrypted(main: &str) -> Project {
    let project = Project::new(main);
    configure(&project, &(external("m", 'a') + TARGETS));
    project
}

/// The files in a folder that hold the secret.
fn leaks(folder: &Path) -> Vec<String> {
    let in_entry = |entry: fs::DirEntry| match fs::read(entry.path()) {
        Ok(bytes) if bytes.windows(SECRET.len()).any(|part| part == SECRET.as_bytes()) => {
            vec![entry.file_name().into_string().unwrap()]
        }
        _ => leaks(&entry.path()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(in_entry).collect()
}

#[track_caller]
fn assert_no_leak(project: &Project) {
    assert_eq!([leaks(&project.path("")), leaks(&project.home())].concat(), [""; 0]);
}

/// Each tool reads what the other wrote.
#[track_caller]
fn check_both_ways(project: &Project, prepare: impl Fn(Run) -> Run) {
    prepare(project.peer("tofu", APPLY)).succeeds();
    prepare(project.purlin("apply -auto-approve -var edition=2")).succeeds().shows("1 changed");
    assert_eq!(project.json("terraform.tfstate")["encryption_version"], "v0");
    assert_no_leak(project);
    prepare(project.peer("tofu", "plan -detailed-exitcode -var edition=2")).succeeds();
}

#[test]
fn a_passphrase_from_a_variable_works_both_ways() {
    let Some(project) = Project::with_tools(RESOURCE) else { return };
    project.write("vars.tf", "variable \"p\" { sensitive = true }\nlocals { p = \"${var.p}!\" }");
    configure(
        &project,
        r#"key_provider "pbkdf2" "k" {
          passphrase               = local.p
          iterations               = 200000
          encrypted_metadata_alias = "stable"
        }
        method "aes_gcm" "m" {
          keys = key_provider.pbkdf2.k
          aad  = [1, 2, 255]
        }
        state { method = method.aes_gcm.m }"#,
    );
    check_both_ways(&project, |run| run.env("TF_VAR_p", "swordfish, horse and staple"));
    assert!(project.json("terraform.tfstate")["meta"]["stable"].is_string());
}

#[test]
fn a_chained_key_of_192_bits_works_both_ways() {
    let Some(project) = Project::with_tools(RESOURCE) else { return };
    let chained = r#"key_provider "pbkdf2" "k" {
          chain         = key_provider.external.first
          iterations    = 200000
          hash_function = "sha256"
          key_length    = 24
          salt_length   = 8
        }
        method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
        "#;
    configure(&project, &(external("first", 'a') + chained + TARGETS));
    check_both_ways(&project, |run| run);
}

#[test]
fn a_key_from_kms_works_both_ways() {
    let (Some(project), Some(moto)) = (Project::with_tools(RESOURCE), Moto::shared()) else {
        return;
    };
    let settings = |key: &str| {
        format!(
            r#"key_provider "aws_kms" "k" {{
              kms_key_id                  = "{key}"
              key_spec                    = "AES_256"
              skip_credentials_validation = true
              skip_requesting_account_id  = true
            }}
            method "aes_gcm" "m" {{ keys = key_provider.aws_kms.k }}
            {TARGETS}"#
        )
    };
    let prepare = |mut run: Run| {
        run.command.envs(moto.env());
        run
    };
    configure(&project, &settings(&moto.create_kms_key()));
    check_both_ways(&project, prepare);
    configure(&project, &settings("alias/none"));
    prepare(project.purlin(APPLY)).fails_with("GenerateDataKey failed");
}

#[test]
fn a_state_in_a_bucket_works_both_ways() {
    let (Some(project), Some(moto)) = (Project::with_tools(RESOURCE), Moto::shared()) else {
        return;
    };
    moto.create_bucket("encrypted");
    let settings = "bucket = \"encrypted\"\nkey = \"k\"\nuse_path_style = true\nuse_lockfile = true\n\
                    skip_credentials_validation = true\nskip_requesting_account_id = true";
    project.write("backend.tf", format!("terraform {{\n backend \"s3\" {{\n{settings}\n}}\n}}"));
    configure(&project, &(external("m", 'a') + TARGETS));
    let run = |mut run: Run| {
        run.command.envs(moto.env());
        run
    };
    run(project.purlin("init")).succeeds();
    run(project.peer("tofu", APPLY)).succeeds();
    run(project.purlin("apply -auto-approve -var edition=2")).succeeds().shows("1 changed");
    run(project.peer("tofu", "plan -detailed-exitcode -var edition=2")).succeeds();
    assert_no_leak(&project);
    configure(&project, "");
    run(project.purlin("state pull")).fails_with("it is encrypted");
}

#[test]
fn a_result_that_cannot_be_stored_is_kept_encrypted() {
    let project = encrypted(RESOURCE);
    project.purlin(APPLY).succeeds();
    project
        .purlin("apply -auto-approve -var edition=2 -backup=none/b")
        .fails_with("errored.tfstate");
    assert_eq!(project.json("errored.tfstate")["encryption_version"], "v0");
    assert_no_leak(&project);
    project.purlin("state push errored.tfstate").succeeds();
    project.purlin("output").succeeds().shows("swordfish-2");
}

#[test]
fn overrides_and_the_environment_merge_as_in_opentofu() {
    let Some(project) = Project::with_tools(RESOURCE) else { return };
    configure(
        &project,
        "key_provider \"external\" \"m\" { command = [\"true\"] }\nstate { enforced = true }",
    );
    project.purlin(APPLY).fails_with("Missing encryption method");
    project.write(
        "override.tf",
        "terraform {\n encryption {\n key_provider \"external\" \"m\" { command = [\"false\"] }\n}\n}",
    );
    let json = r#"{
      "key_provider": {"external": {"m": {"command": ["sh", "key.sh", "aaaaaaaaaaaaaaaa"]}}},
      "method": {"aes_gcm": {"m": {"keys": "key_provider.external.m"}}},
      "state": {"method": "method.aes_gcm.m"}
    }"#;
    check_both_ways(&project, |run| run.env("TF_ENCRYPTION", json));
    let hcl = external("m", 'a') + TARGETS;
    project.purlin("output").env("TF_ENCRYPTION", &hcl).succeeds().shows("swordfish-2");
    let lifted = "method \"unencrypted\" \"u\" {}\nstate { method = method.unencrypted.u }";
    project.purlin(APPLY).env("TF_ENCRYPTION", lifted).fails_with("forbidden");
}

#[test]
fn a_wrong_or_missing_key_overwrites_nothing() {
    let project = encrypted(RESOURCE);
    project.purlin(APPLY).succeeds();
    project.write("pulled", project.purlin("state pull").succeeds().shows(SECRET).stdout);
    let stored = project.read("terraform.tfstate");
    for (settings, expected) in [
        (external("m", 'b') + TARGETS, "the key or aad is wrong"),
        (external("other", 'a') + &TARGETS.replace(".m ", ".other "), "gave no decryption_key"),
        (String::new(), "it is encrypted"),
    ] {
        configure(&project, &settings);
        for line in [APPLY, "init", "state rm terraform_data.a", "state push -force pulled"] {
            project.purlin(line).fails_with(expected);
        }
        assert_eq!(project.read("terraform.tfstate"), stored);
    }
    configure(&project, &(external("m", 'a') + TARGETS));
    project.purlin("plan -out=terraform.tfstate").fails_with("is a state file");
    project.write("terraform.tfstate", stored.replace("\"serial\":", "\"serial\":9"));
    project.purlin(APPLY).fails_with("another serial");
}

#[test]
fn fallbacks_carry_a_state_in_across_and_out() {
    let project = Project::new(RESOURCE);
    project.purlin("apply -auto-approve -var edition=0").succeeds();
    project.purlin(APPLY).succeeds();
    let methods = external("a", 'a') + &external("b", 'b') + "method \"unencrypted\" \"u\" {}\n";
    let set = |method: &str, fallback: &str| {
        let state = format!("method = method.{method}\nfallback {{ method = method.{fallback} }}");
        configure(&project, &format!("{methods}state {{\n{state}\n}}"));
    };
    set("aes_gcm.a", "aes_gcm.b");
    project.purlin(APPLY).fails_with("is unencrypted");
    for (method, fallback) in [("aes_gcm.a", "unencrypted.u"), ("aes_gcm.b", "aes_gcm.a")] {
        set(method, fallback);
        project.purlin(APPLY).succeeds().shows("0 added, 0 changed");
        assert_no_leak(&project);
        set(method, method);
        project.purlin(UNCHANGED).succeeds();
    }
    set("unencrypted.u", "aes_gcm.b");
    project.purlin(APPLY).succeeds().shows("Unencrypted method configured");
    fs::remove_file(project.path("encryption.tf")).unwrap();
    project.purlin(UNCHANGED).succeeds();
}

#[test]
fn commands_that_move_state_keep_it_encrypted() {
    let project = Project::new(RESOURCE);
    project.purlin(APPLY).succeeds();
    let state =
        "state {\n method = method.aes_gcm.m\n fallback { method = method.unencrypted.u }\n}";
    configure(&project, &(external("m", 'a') + "method \"unencrypted\" \"u\" {}\n" + state));
    project.write("backend.tf", "terraform {\n backend \"local\" { path = \"moved\" }\n}");
    project.purlin("init -force-copy").succeeds();
    assert_no_leak(&project);

    configure(&project, &(external("m", 'a') + TARGETS));
    let pulled = project.purlin("state pull").succeeds().stdout;
    project.purlin("workspace new -state=moved copy").succeeds();
    project.purlin("state mv terraform_data.a terraform_data.b").succeeds();
    project.purlin("state push -force -").input(&pulled).succeeds();
    project.purlin("state push -force moved").succeeds();
    project.purlin(UNCHANGED).succeeds();
    project.purlin("show moved").succeeds().shows(SECRET);
    assert_no_leak(&project);

    // As in OpenTofu, what was pulled can be edited in place.
    project.write("pulled", pulled);
    project.purlin("state rm -state=pulled terraform_data.a").succeeds();
    assert_eq!(project.json("pulled")["resources"], serde_json::json!([]));
}

#[test]
fn a_saved_plan_opens_only_with_its_key() {
    let project = encrypted(RESOURCE);
    project.purlin("plan -out=saved").succeeds();
    assert_no_leak(&project);
    project.purlin("show saved").succeeds().shows(SECRET);
    let mut changed = fs::read(project.path("saved")).unwrap();
    *changed.last_mut().unwrap() ^= 1;
    project.write("changed", changed);
    project.purlin("apply changed").fails_with("Cannot decrypt the plan");

    configure(&project, &(external("m", 'a') + "state { method = method.aes_gcm.m }"));
    project.purlin("apply saved").fails_with("saved is encrypted");
    project.purlin("plan -out=plain").succeeds().shows("The plan is not encrypted");
    fs::remove_file(project.path("encryption.tf")).unwrap();
    project.purlin("apply plain").fails_with("Encryption settings are missing");

    configure(&project, &(external("m", 'a') + TARGETS));
    project.purlin("apply plain").fails_with("is unencrypted");
    fs::remove_file(project.path("plain")).unwrap();
    project.purlin("apply saved").succeeds().shows("1 added");
    assert_no_leak(&project);
}

#[test]
fn a_killed_run_leaves_a_journal_that_needs_the_key() {
    let project = encrypted(&(RESOURCE.to_owned() + &held_resource("terraform_data.a")));
    let mut apply = project.purlin(APPLY).spawn();
    project.wait_for("reached");
    apply.signal(libc::SIGKILL);
    project.write("release", "");
    apply.output();
    assert_no_leak(&project);
    assert_eq!(project.read("calls").lines().count(), 1, "one key serves the whole run");

    configure(&project, &(external("m", 'b') + TARGETS));
    project.purlin(APPLY).fails_with("Cannot decrypt");
    configure(&project, &(external("m", 'a') + TARGETS));
    project.purlin("plan").succeeds().hides("terraform_data.a will be created");
    assert_no_leak(&project);
}

#[test]
fn deferred_rounds_stay_encrypted_and_survive_a_kill() {
    let layers = r#"resource "terraform_data" "b" {
      for_each = toset([terraform_data.a.id])
      input    = terraform_data.a.output
    }
    resource "terraform_data" "c" { for_each = toset([for it in terraform_data.b : it.id]) }
    "#;
    let project = encrypted(&format!("{RESOURCE}{layers}{}", held_resource("terraform_data.c")));
    project.purlin("plan -allow-deferral -out=saved").succeeds();
    project.purlin("why terraform_data.b saved").succeeds().shows("terraform_data.a.id");
    project.purlin("apply saved").succeeds().shows("Still deferred");
    let mut apply = project.purlin("apply -auto-approve -allow-deferral").spawn();
    project.wait_for("reached");
    apply.signal(libc::SIGKILL);
    project.write("release", "");
    apply.output();
    assert_no_leak(&project);

    let resumed = project.purlin("apply -auto-approve -allow-deferral").succeeds();
    resumed.shows("terraform_data.slow").hides("will be created");
    project.purlin(UNCHANGED).succeeds();
    assert_no_leak(&project);
}

/// The fixtures are of the first versions of both formats, and must never be regenerated.
#[test]
fn stored_plans_and_journals_still_open() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/encryption");
    let fixture = |name| fs::read(fixtures.join(name)).unwrap();
    const JOURNAL: &str = ".purlin/e1d8092a6a1707ae-0.journal";
    let project = encrypted(RESOURCE);
    project.write("saved", fixture("v1.plan"));
    project.purlin("show saved").succeeds().shows("swordfish-1");
    project.write(JOURNAL, fixture("v2.journal"));
    project.purlin("plan").succeeds().shows("Recovered an interrupted run");
    project.purlin("state show terraform_data.a").succeeds().shows("swordfish-1");
}

#[test]
fn each_remote_state_gets_its_own_key() {
    let source = |name: &str| {
        format!(
            "data \"terraform_remote_state\" \"{name}\" {{\n  backend = \"local\"\n  \
             config = {{ path = \"{name}.tfstate\" }}\n}}\n\
             output \"{name}\" {{ value = data.terraform_remote_state.{name}.outputs.a }}\n"
        )
    };
    let main = source("a") + &source("b") + "module \"child\" { source = \"./child\" }";
    let Some(project) = Project::with_tools(&main) else { return };
    project.write("child/main.tf", source("c"));
    for letter in ['a', 'b', 'c'] {
        let other = Project::new(RESOURCE);
        configure(&other, &(external("m", letter) + TARGETS));
        other.purlin(APPLY).succeeds();
        project.write(&format!("{letter}.tfstate"), other.read("terraform.tfstate"));
    }
    project.purlin("init").succeeds();
    project.purlin("plan").fails_with("it is encrypted");
    let keys = ['a', 'b', 'c'].map(|letter| {
        let with_alias = "{\n encrypted_metadata_alias = \"key_provider.external.m\"\n command";
        external(&letter.to_string(), letter)
            .replace("{ command", with_alias)
            .replace("] }", "]\n}")
    });
    let remotes = r#"remote_state_data_sources {
      default { method = method.aes_gcm.a }
      remote_state_data_source "b" { method = method.aes_gcm.b }
      remote_state_data_source "child.c" { method = method.aes_gcm.c }
    }"#;
    configure(&project, &(keys.concat() + remotes));
    project.purlin(APPLY).succeeds().shows("b = \"swordfish-1\"");
    project.peer("tofu", UNCHANGED).succeeds();
}

#[test]
fn mistakes_are_named_and_no_passphrase_is_shown() {
    let project = Project::new(RESOURCE);
    let provider = |kind: &str, body: &str| {
        format!(
            "key_provider \"{kind}\" \"k\" {{\n{body}\n}}\n\
             method \"aes_gcm\" \"m\" {{ keys = key_provider.{kind}.k }}\n{TARGETS}"
        )
    };
    let long = "passphrase = \"hush hush hush hush\"";
    for (settings, expected) in [
        (provider("gcp_kms", ""), "\"gcp_kms\" encryption key provider is not supported"),
        ("method \"external\" \"m\" {}".into(), "\"external\" encryption method is not supported"),
        (provider("pbkdf2", "passphrase = \"hush\""), "(At TF_ENCRYPTION:2.)"),
        (provider("pbkdf2", "passphrase = \"hush\" x"), "TF_ENCRYPTION:2"),
        (provider("pbkdf2", &format!("{long}\niterations = 1")), "from 200000"),
        (provider("pbkdf2", &format!("{long}\nkey_length = 20")), "16, 24 or 32"),
        (provider("pbkdf2", "passphrase = var.none"), "undeclared variable"),
        (provider("pbkdf2", "chain = key_provider.pbkdf2.k"), "Circular"),
        (provider("pbkdf2", "chain = key_provider.pbkdf2.x"), "undeclared key provider"),
        (provider("pbkdf2", "chain = \"hush\""), "must be a key provider"),
        (provider("external", "command = []"), "a program"),
        (provider("external", "command = [\"./none\"]"), "cannot run ./none"),
        (provider("external", "command = [\"echo\", \"hush\"]"), "first line"),
        (provider("external", "command = [\"sh\", \"-c\", \"echo why >&2; false\"]"), "why"),
        (provider("aws_kms", "kms_key_id = \"k\""), "key_spec"),
        (TARGETS.into(), "undeclared encryption method"),
        (TARGETS.repeat(2), "Duplicate state block"),
    ] {
        project.purlin(APPLY).env("TF_ENCRYPTION", &settings).fails_with(expected).hides("hush");
        assert!(!project.path("terraform.tfstate").exists());
    }
    configure(&project, &provider("openbao", ""));
    project.purlin("validate").fails_with("\"openbao\"").shows("encryption.tf:3");
}

#[test]
fn stored_metadata_past_a_limit_gets_an_error_that_names_it() {
    let project = Project::new(RESOURCE);
    let keys = r#"key_provider "pbkdf2" "k" { passphrase = "hush hush hush hush" }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    "#;
    configure(&project, &format!("{keys}{TARGETS}"));
    for (iterations, length, limit) in [(100_000_001, 32, "100000000"), (200_000, 1025, "1024")] {
        let metadata = serde_json::json!({
            "salt": "AAAA", "iterations": iterations, "hash_function": "sha512", "key_length": length,
        });
        let state = serde_json::json!({
            "meta": { "key_provider.pbkdf2.k": BASE64_STANDARD.encode(metadata.to_string()) },
            "serial": 1, "lineage": "a", "encrypted_data": "AAAA", "encryption_version": "v0",
        });
        project.write("terraform.tfstate", state.to_string());
        project.purlin("plan").fails_with(limit);
    }
}

#[test]
fn a_passphrase_is_asked_for_once() {
    let project = Project::new(&format!("{RESOURCE}variable \"p\" {{}}"));
    configure(&project, &(external("m", '$').replace(&"$".repeat(16), "${var.p}") + TARGETS));
    let printed = project.purlin(APPLY).input("aaaaaaaaaaaaaaaa\n").succeeds();
    assert_eq!(printed.stdout.matches("Enter a value").count(), 1);
}

#[test]
fn the_history_is_encrypted_and_follows_a_change_of_key() {
    let project = encrypted(RESOURCE);
    project.write(&format!("{FILES}.jsonl"), include_str!("history/v1-sealed.jsonl"));
    project.write(&format!("{FILES}.head"), include_str!("history/v1-sealed.head"));
    let readable = || {
        let entries = outline(project.purlin("history -json"));
        entries.iter().filter(|entry| entry.starts_with("apply succeeded")).count()
    };
    let change = |methods: String, to: &str, from: &str| {
        let state = |rest| format!("{methods}state {{\nmethod = method.{to}\n{rest}\n}}");
        configure(&project, &state(format!("fallback {{ method = method.{from} }}")));
        project.purlin(APPLY).succeeds().hides("history");
        configure(&project, &state(String::new()));
    };
    change(external("m", 'a') + &external("n", 'b'), "aes_gcm.n", "aes_gcm.m");
    assert_eq!(readable(), 2);
    assert!(!project.read(&format!("{FILES}.jsonl")).contains("terraform_data"));

    configure(&project, &(external("m", 'c') + TARGETS));
    project.purlin("history").succeeds().shows("cannot be decrypted").hides("terraform_data");
    project.purlin("history -verify").succeeds().shows("2 entries");

    change(external("n", 'b') + "method \"unencrypted\" \"u\" {}\n", "unencrypted.u", "aes_gcm.n");
    fs::remove_file(project.path("encryption.tf")).unwrap();
    assert_eq!(readable(), 3);
}
