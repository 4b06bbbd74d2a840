//! Providers that fail, crash, hang or contradict themselves.

use super::twins::Twins;
use super::{Site, thing};
use crate::support::wait_until;

const NESTED: &str = "resource \"lab_nested\" \"n\" {\n name = \"n\"\n list_block {}\n}\n";

fn things(names: &[&str], arguments: &str) -> String {
    names.iter().map(|name| thing(name, arguments)).collect()
}

#[test]
fn a_plan_must_agree_with_the_configuration() {
    let Some(twins) = Twins::new(&(thing("a", "value = \"v\"") + NESTED)) else { return };
    for (fault, place) in [
        ("plan a alter", "lab_thing.a"),
        ("plan a unknown", "lab_thing.a"),
        ("plan a null", "lab_thing.a"),
        ("plan a garbage", "lab_thing"),
        ("plan n no-blocks", "list_block"),
        ("plan n null-blocks", "list_block"),
    ] {
        twins.inject(&[fault]);
        twins.run("plan", 1).shows(place).shows("purlin/lab");
    }
    twins.inject(&["plan a resize"]);
    twins.apply("").shows("99");
}

#[test]
fn the_final_plan_must_agree_with_the_saved_one() {
    let Some(twins) = Twins::new(&things(&["a", "b", "c"], "value = 1")) else { return };
    twins.run("apply -auto-approve", 0);
    twins.write(&(things(&["a", "b", "c"], "value = 2") + &thing("d", "")));
    twins.plan("");
    twins.inject(&["plan a resize", "plan b replace", "plan d resize"]);
    twins.run("apply plan", 1).shows("lab_thing.a").shows("lab_thing.b").shows("size");
    assert_eq!(twins.ours.lab.calls(&["create", "update", "delete"]), ["update c"]);
}

#[test]
fn a_result_must_agree_with_the_final_plan_and_is_kept_even_so() {
    let names = ["a", "b", "c", "d"];
    let Some(twins) = Twins::new(&(things(&names, "value = 1") + NESTED)) else { return };
    twins.inject(&["create a alter", "create b unknown", "create c null", "create n no-blocks"]);
    let printed = twins.run("apply -auto-approve", 1);
    printed.shows("lab_thing.a").shows("lab_thing.b").shows("lab_thing.c").shows("list_block");
    assert_eq!(twins.ours.stored("a")["attributes"]["value"], "altered");

    twins.inject(&[]);
    twins.write(&things(&names, "value = 2"));
    twins.run("apply -auto-approve", 0);
    twins.write(&things(&names, "value = 3"));
    twins.inject(&["update a alter", "update b unknown", "update c null"]);
    twins.run("apply -auto-approve", 1);
}

#[test]
fn a_contradiction_does_not_show_a_sensitive_value() {
    let site = Site::new(&thing("a", "value = var.secret"));
    site.write("secret.tf", "variable \"secret\" { sensitive = true }");
    for fault in ["plan a alter", "create a alter"] {
        site.lab.inject(&[fault]);
        site.purlin("apply -auto-approve")
            .env("TF_VAR_secret", "hunter2")
            .fails_with("value")
            .hides("hunter2");
    }
}

#[test]
fn the_legacy_type_system_excuses_the_plan_and_the_result() {
    let Some(twins) = Twins::new(&things(&["a", "b"], "value = 1")) else { return };
    twins.inject(&["plan * legacy", "create * legacy", "plan a alter", "create b alter"]);
    twins.apply("");
    twins.write(&things(&["a", "b"], "value = 1\nlifecycle { ignore_changes = [size] }"));
    twins.inject(&["plan * legacy", "update * legacy", "plan * resize"]);
    twins.apply("");
    assert_eq!(twins.ours.stored("a")["attributes"]["size"], 1);
}

#[test]
fn a_failure_keeps_whatever_exists_and_skips_only_its_dependents() {
    let main = |value: &str| {
        things(&["a", "b", "c"], value) + &thing("after", "value = lab_thing.a.revision")
    };
    let Some(twins) = Twins::new(&main("value = 1")) else { return };
    twins.inject(&["create a partial", "create b error"]);
    twins.run("apply -auto-approve", 1);
    assert_eq!(twins.ours.stored("a")["status"], "tainted");
    assert_eq!(twins.ours.lab.ids(), ["a-1", "c-1"]);
    twins.inject(&[]);
    twins.apply("");

    twins.write(&main("value = 2"));
    twins.inject(&["update a partial", "update b error"]);
    twins.run("apply -auto-approve", 1);
    twins.inject(&["delete b error", "delete c partial"]);
    twins.run("destroy -auto-approve", 1);
    assert_eq!(twins.ours.stored("b")["attributes"]["value"], "1");
}

#[test]
fn a_replacement_that_fails_halfway_loses_neither_object() {
    let main = thing("a", "lifecycle { create_before_destroy = true }");
    let Some(twins) = Twins::new(&main) else { return };
    twins.run("apply -auto-approve", 0);
    for faults in [&["create a error"][..], &["delete a error"], &["create a partial"]] {
        twins.inject(faults);
        twins.run("apply -auto-approve -replace=lab_thing.a", 1);
        twins.inject(&[]);
        twins.run("apply -auto-approve", 0);
        assert_eq!(twins.ours.lab.ids().len(), 1);
    }
}

#[test]
fn a_failure_before_the_apply_changes_nothing() {
    let lookup = "data \"lab_lookup\" \"d\" { name = \"d\" }\n";
    let site = Site::new(&(thing("a", "") + &thing("orphan", "") + lookup));
    site.apply();
    site.write("main.tf", thing("a", "value = 1") + lookup);
    let before = site.read("terraform.tfstate");
    let stages =
        ["check", "configure", "validate", "upgrade", "read", "plan", "plan-delete", "lookup"];
    let faults =
        stages.iter().flat_map(|stage| [format!("{stage} * error"), format!("{stage} * crash")]);
    for fault in faults.chain(
        ["read a garbage", "read a defer", "lookup d null", "lookup d unknown"].map(Into::into),
    ) {
        site.lab.inject(&[&fault]);
        let printed = site.purlin("apply -auto-approve").env("PURLIN_CACHE", "off").exits(1);
        assert!(
            !fault.ends_with("crash") || printed.stderr.contains("injected crash"),
            "{}",
            printed.stderr
        );
        assert_eq!(site.read("terraform.tfstate"), before, "{fault}");
    }
}

#[test]
fn a_crash_is_reported_by_name_and_what_was_done_is_saved() {
    let chain = thing("a", "")
        + &thing("b", "value = lab_thing.a.id")
        + &thing("c", "value = lab_thing.b.id");
    let site = Site::new(&chain);
    site.lab.inject(&["create b crash"]);
    site.purlin("apply -auto-approve")
        .fails_with("purlin/lab crashed")
        .shows("injected crash at create of b");
    assert_eq!(site.purlin("state list").succeeds().stdout, "lab_thing.a\n");
    site.lab.inject(&[]);
    site.apply().shows("2 added");

    site.lab.inject(&["delete b crash"]);
    site.purlin("destroy -auto-approve").fails_with("crashed");
    assert_eq!(site.purlin("state list").succeeds().stdout, "lab_thing.a\nlab_thing.b\n");
}

#[test]
fn an_interrupt_stops_the_provider_and_keeps_what_it_had_made() {
    let site = Site::new(&(thing("a", "") + &thing("b", "value = lab_thing.a.id")));
    for faults in
        [&["configure * hang"][..], &["plan a hang"], &["create a hang", "create a partial"]]
    {
        site.lab.forget();
        site.lab.inject(faults);
        let mut apply = site.purlin("apply -auto-approve").spawn();
        let stage = faults[0].split(' ').next().unwrap();
        wait_until(stage, || !site.lab.events_at(stage).is_empty());
        apply.signal(libc::SIGINT);
        apply.exits(1);
        assert_eq!(site.lab.alive(), 0);
    }
    assert_eq!(site.stored("a")["status"], "tainted");
    assert_eq!(site.lab.ids(), ["a-1"]);
}
