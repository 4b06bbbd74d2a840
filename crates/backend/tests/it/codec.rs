//! State files. `tofu.tfstate` and `terraform.tfstate` are what OpenTofu 1.11.5 and Terraform
//! 1.15.5 made of `fixtures/config`; `rare.tfstate` holds what that cannot produce.

use expect_test::expect;
use purlin_backend::{decode_state, encode_state, state_digest};
use purlin_model::{InstanceKey, ModuleAddr, ModuleStep, OutputValue, State};
use purlin_testkit::Tools;
use purlin_value::{MAX_DEPTH, Value};
use serde_json::Value as Json;

use crate::support::*;

fn decoded(name: &str) -> State {
    decode_state(&fixture(name), name).unwrap()
}

fn rewritten(bytes: &[u8]) -> String {
    encode_state(&decode_state(bytes, "state").unwrap()).unwrap()
}

/// Without what says nothing: the writer's version, the order of checks, and Terraform's schema
/// version for an identity that is absent.
fn content(bytes: &[u8]) -> Json {
    let mut state: Json = serde_json::from_slice(bytes).unwrap();
    state["terraform_version"].take();
    let checks = state["check_results"].as_array_mut().unwrap();
    checks.sort_by_key(|check| check["config_addr"].to_string());
    for objects in checks.iter_mut().filter_map(|check| check["objects"].as_array_mut()) {
        objects.sort_by_key(Json::to_string);
    }
    for resource in state["resources"].as_array_mut().unwrap() {
        for object in resource["instances"].as_array_mut().unwrap() {
            if object.get("identity").is_none() {
                object.as_object_mut().unwrap().remove("identity_schema_version");
            }
        }
    }
    state
}

#[test]
fn a_rewrite_loses_nothing() {
    for name in ["tofu.tfstate", "terraform.tfstate"] {
        let original = fixture(name);
        assert_eq!(content(rewritten(&original).as_bytes()), content(&original), "{name}");
    }
}

#[test]
fn the_bytes_are_opentofus() {
    let original = String::from_utf8(fixture("tofu.tfstate")).unwrap();
    // OpenTofu writes the checks in no fixed order.
    let before_checks = |text: &str| text.split_once("check_results").unwrap().0.to_owned();
    assert_eq!(before_checks(&rewritten(original.as_bytes())), before_checks(&original));
}

/// A journal finds its place in a state by this digest.
#[test]
fn a_digest_survives_a_rewrite_and_notices_a_change() {
    for name in ["tofu.tfstate", "terraform.tfstate", "rare.tfstate"] {
        let state = decoded(name);
        let mut again = decode_state(encode_state(&state).unwrap().as_bytes(), name).unwrap();
        assert_eq!(state_digest(&again), state_digest(&state), "{name}");
        again.objects.pop_last();
        assert_ne!(state_digest(&again), state_digest(&state), "{name}");
    }
}

#[test]
fn rare_and_old_fields_are_kept() {
    let text = rewritten(&fixture("rare.tfstate")).replace(r#"{"mod"#, "\n{\"mod");
    expect![[r#"
        {"version":4,"terraform_version":"1.11.5","serial":7,"lineage":"rare","outputs":{"old":{"value":null,"type":"dynamic","deprecated":"Use another."}},"resources":[
        {"mode":"managed","type":"cloud_disk","name":"identified","provider":"provider[\"example.com/acme/cloud\"]","instances":[{"schema_version":3,"attributes":{"id":"a \u003cb\u003e","size":1.50,"tags":{"k":"v"}},"sensitive_attributes":[[{"type":"get_attr","value":"tags"},{"type":"index","value":{"value":"k","type":"string"}}]],"identity_schema_version":2,"identity":{"zone":"z"},"private":"AP8="}]},
        {"module":"module.old","mode":"managed","type":"cloud_disk","name":"flat","provider":"module.old.provider[\"registry.opentofu.org/-/cloud\"].west","instances":[{"index_key":0,"schema_version":0,"attributes_flat":{"id":"b","tags.%":"0"},"sensitive_attributes":[]}]}],"check_results":null}
    "#]].assert_eq(&text);
}

#[test]
fn the_peers_plan_no_changes_after_a_rewrite() {
    let Some(tools) = Tools::find() else { return };
    for peer in ["tofu", "terraform"] {
        let root = Root::new();
        for name in ["main.tf", "only.tofu", "part/main.tf"] {
            root.write(name, fixture(&format!("config/{name}")));
        }
        exits(0, root.peer(&tools, peer, "init"));
        exits(0, root.peer(&tools, peer, "apply -auto-approve"));
        let original = root.read(STATE);
        root.write(STATE, rewritten(&original));
        assert_eq!(content(&root.read(STATE)), content(&original), "{peer}");
        exits(0, root.peer(&tools, peer, "plan -detailed-exitcode"));
    }
}

#[test]
fn bad_states_are_explained_without_their_values() {
    let instances = |instances: &str| {
        format!(
            r#"{{"version":4,"resources":[{{"mode":"managed","type":"a","name":"b",
            "provider":"provider[\"example.com/c/a\"]","instances":[{instances}]}}]}}"#
        )
    };
    let cases = [
        " \n".to_owned(),
        "\u{feff}{\"version\":4}".to_owned(),
        "{}".to_owned(),
        r#"{"version":3,"modules":[]}"#.to_owned(),
        r#"{"version":5,"resources":{}}"#.to_owned(),
        r#"{"encrypted_data":"hush","encryption_version":"v0"}"#.to_owned(),
        r#"{"version":4,"resources":["#.to_owned(),
        r#"{"version":4}{"version":4}"#.to_owned(),
        r#"{"version":4,"serial":"hush"}"#.to_owned(),
        r#"{"version":4,"resources":[],"resources":[]}"#.to_owned(),
        r#"{"version":4,"outputs":{"o":{"value":"hush","type":"number"}}}"#.to_owned(),
        instances("{},{}"),
        instances(r#"{"index_key":1.5}"#),
        instances(r#"{"status":"odd"}"#),
        instances(r#"{"private":"hush!"}"#),
        instances(r#"{"dependencies":["a"]}"#),
        instances(r#"{"sensitive_attributes":[[{"type":"odd","value":"hush"}]]}"#),
        instances("{}").replace("managed", "odd"),
        instances("{}").replace("provider[", "odd["),
    ];
    let explain =
        |text: String| decode_state(text.as_bytes(), "f").unwrap_err().detail.clone() + "\n";
    expect![[r#"
        f: it is not a JSON object.
        f: it starts with a byte order mark. Save it as UTF-8 without one.
        f: it has no "version" field, so it is not a state file.
        f: it has format version 3, from Terraform 0.11 or earlier. Purlin reads version 4, which an apply by OpenTofu or Terraform will write.
        f: it has format version 5, which is newer than the 4 that Purlin reads.
        f: it is encrypted, and no encryption is set for it.
        f: the JSON is cut short at line 1, column 26.
        f: the JSON is invalid at line 1, column 14.
        f: a field is missing, repeated or of the wrong type at line 1, column 28.
        f: a field is missing, repeated or of the wrong type at line 1, column 40.
        f: the output "o" has a value that does not fit its type.
        f: a.b appears twice.
        f: a.b has an invalid "index_key".
        f: in a.b, the status "odd" is unknown.
        f: in a.b, the private data is not base64.
        f: in a.b, "a" is not a resource address.
        f: in a.b, a sensitive path is invalid.
        f: a.b has the unknown mode "odd".
        f: "odd[\"example.com/c/a\"]" is not a provider address.
    "#]].assert_eq(&cases.map(explain).concat());
}

#[test]
fn a_state_cut_anywhere_is_refused() {
    let whole = fixture("rare.tfstate");
    for len in 1..whole.trim_ascii_end().len() {
        assert!(decode_state(&whole[..len], "state").is_err(), "{len} bytes");
    }
}

fn assert_read_back(state: &State) {
    let read = decode_state(encode_state(state).unwrap().as_bytes(), "state").unwrap();
    assert!(read.objects == state.objects && read.outputs == state.outputs);
}

#[test]
fn any_key_is_read_back() {
    for key in [
        "",
        "${a} %{b} $${c} $",
        "\\u0041\"]",
        "\0\u{1b}\u{7f}\r\n\t",
        "\u{feff}\u{2028}\u{10ffff}",
    ] {
        let key = InstanceKey::String(key.into());
        let mut addr = addr("a");
        addr.instance.module =
            ModuleAddr([ModuleStep { name: "é-1".into(), key: key.clone() }].into());
        addr.instance.key = key.clone();
        let mut object = (*object("a")).clone();
        std::sync::Arc::make_mut(&mut object.provider).config.alias = Some("each".into());
        std::sync::Arc::make_mut(&mut object.provider).key = key;
        assert_read_back(&State { objects: [(addr, object.into())].into(), ..State::default() });
    }
}

#[test]
fn the_deepest_output_is_read_back() {
    let check = || {
        let wrappers: [fn(Value) -> Value; 2] =
            [|it| Value::object([("a", it)]), |it| Value::tuple([it])];
        for wrap in wrappers {
            let value = (0..MAX_DEPTH).fold(Value::int(1), |inner, _| wrap(inner));
            let output = OutputValue { value, sensitive: false, deprecated: None };
            assert_read_back(&State { outputs: [("o".into(), output)].into(), ..State::default() });
        }
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(check).unwrap().join().unwrap();
}
