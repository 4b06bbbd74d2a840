//! Resource identities, which Terraform stores and OpenTofu 1.11 does not.

use serde_json::json;

use super::{Site, thing};
use crate::support::Project;

#[track_caller]
fn assert_stored(site: &Site, name: &str, id: &str) {
    let stored = site.stored(name);
    assert_eq!(
        json!([stored["identity_schema_version"], stored["identity"]]),
        json!([1, { "id": id }])
    );
}

#[test]
fn an_identity_goes_with_every_call_and_through_a_saved_plan() {
    let site = Site::new(&thing("a", ""));
    site.apply();
    assert_stored(&site, "a", "a-1");
    site.write("main.tf", thing("a", "value = 1"));
    for flags in ["", "-destroy"] {
        site.lab.forget();
        site.purlin(&format!("plan -out=plan {flags}")).succeeds();
        site.purlin("apply plan").succeeds();
        let stages = if flags.is_empty() {
            ["read", "plan", "update"]
        } else {
            ["read", "plan-delete", "delete"]
        };
        for stage in stages {
            let events = site.lab.events_at(stage);
            assert!(!events.is_empty(), "{stage}");
            assert!(events.iter().all(|event| event["identity"]["id"] == "a-1"), "{events:?}");
        }
    }
}

#[test]
fn an_identity_survives_failures_and_changes_only_with_the_object() {
    let site = Site::new(&thing("a", ""));
    site.apply();
    site.write("main.tf", thing("a", "value = 1"));
    site.lab.inject(&["update a error", "delete a error"]);
    for line in ["apply", "destroy", "apply -refresh=false"] {
        site.purlin(&format!("{line} -auto-approve")).fails_with("Injected error");
        assert_stored(&site, "a", "a-1");
    }
    site.lab.inject(&[]);
    site.purlin("taint lab_thing.a").succeeds();
    assert_stored(&site, "a", "a-1");
    site.apply();
    assert_stored(&site, "a", "a-2");
}

#[test]
fn an_identity_comes_with_an_import_a_move_or_an_upgrade() {
    let site = Site::new(&thing("a", ""));
    site.lab
        .put("a-7", &json!({ "id": "a-7", "name": "a", "size": 1, "revision": 1, "token": "t" }));
    site.purlin("import lab_thing.a a-7").succeeds();
    assert_eq!(site.lab.events_at("read")[0]["identity"]["id"], "a-7");
    assert_stored(&site, "a", "a-7");

    site.edit_state(|stored| {
        stored["identity_schema_version"] = 0.into();
        stored["identity"] = json!({ "key": "a-7" });
    });
    site.lab.forget();
    site.apply();
    assert_eq!(site.lab.events_at("read")[0]["identity"]["id"], "a-7");
    assert_stored(&site, "a", "a-7");

    let moved = "moved {\n from = lab_thing.a\n to = lab_nested.n\n}\n";
    site.write("main.tf", format!("{moved}resource \"lab_nested\" \"n\" {{ name = \"a\" }}"));
    site.apply();
    assert_eq!(site.lab.events_at("move")[0]["identity"]["id"], "a-7");
    assert!(site.stored("n")["identity"].is_null());
}

#[test]
fn identities_pass_between_purlin_and_terraform() {
    let Some(project) = Project::with_tools(&thing("a", "")) else { return };
    let site = Site::around(project);
    site.peer("terraform", "init").succeeds();
    site.peer("terraform", "apply -auto-approve").succeeds();
    site.write("main.tf", thing("a", "value = 1"));
    site.apply();
    site.peer("terraform", "plan -detailed-exitcode").succeeds();
    let reads = site.lab.events_at("read");
    assert!(
        reads.len() == 2 && reads.iter().all(|event| event["identity"]["id"] == "a-1"),
        "{reads:?}"
    );
}
