//! When ephemeral resources are opened, renewed and closed.

use super::{Site, thing};
use crate::support::wait_until;

const USE: &str = "password = ephemeral.lab_lease.key.token";

fn lease(name: &str, arguments: &str) -> String {
    format!("ephemeral \"lab_lease\" \"{name}\" {{\n  name = \"{name}\"\n  {arguments}\n}}\n")
}

#[test]
fn each_phase_opens_its_own_and_closes_them_users_first() {
    let outer = lease("outer", "");
    let key = lease("key", "input = ephemeral.lab_lease.outer.token");
    let site = Site::new(&[outer, key, thing("a", USE)].concat());
    let stages = ["open", "plan", "create", "close"];
    site.purlin("plan -out=plan").succeeds().hides("lease-for");
    assert_eq!(
        site.lab.calls(&stages),
        ["open outer", "open key", "plan a", "close key", "close outer"]
    );
    site.lab.forget();
    site.purlin("apply plan").succeeds().hides("lease-for");
    let expected = ["open outer", "open key", "plan a", "create a", "close key", "close outer"];
    assert_eq!(site.lab.calls(&stages), expected);
    assert_eq!(site.lab.object("a-1")["password"], "lease-for-key");
    assert!(!site.read("terraform.tfstate").contains("lease-for"));
}

#[test]
fn a_lease_is_renewed_while_in_use_and_closed_before_unrelated_work_ends() {
    let site = Site::new(
        &[lease("key", "renew_ms = 20"), thing("a", USE), thing("unrelated", "")].concat(),
    );
    site.purlin("plan -out=plan").succeeds();
    site.lab.forget();
    site.lab.inject(&["create a wait", "create unrelated wait"]);
    let apply = site.purlin("apply plan").spawn();
    wait_until("three renewals", || site.lab.events_at("renew").len() >= 3);
    assert!(site.lab.events_at("close").is_empty());
    site.lab.inject(&["create unrelated wait"]);
    wait_until("the close", || !site.lab.events_at("close").is_empty());
    site.lab.inject(&[]);
    apply.exits(0);
    // The private data counts the renewals, so this shows that the latest was used each time.
    assert_eq!(site.lab.events_at("close")[0]["renewals"], site.lab.events_at("renew").len());
}

#[test]
fn a_lease_that_configures_a_provider_outlasts_all_of_that_providers_work() {
    let provider =
        "provider \"lab\" {\n alias = \"inner\"\n token = ephemeral.lab_lease.key.token\n}\n";
    let base = lease("key", "") + provider;
    let things = thing("a", "provider = lab.inner")
        + &thing("b", "provider = lab.inner\nvalue = lab_thing.a.id");
    let site = Site::new("");
    for (main, flags, work) in [
        (base.clone() + &things, "", ["create a", "create b"]),
        (base.clone(), "", ["delete b", "delete a"]),
        (base.clone() + &things, "", ["create a", "create b"]),
        (base + &things, "-destroy", ["delete b", "delete a"]),
    ] {
        site.write("main.tf", main);
        site.lab.forget();
        site.purlin(&format!("plan -out=plan {flags}")).succeeds();
        let planned = site.lab.calls(&["read", "plan", "plan-delete", "close"]);
        assert_eq!(planned.last().unwrap(), "close key");
        site.lab.forget();
        site.purlin("apply plan").succeeds();
        assert_eq!(
            site.lab.calls(&["open", "create", "delete", "close"]),
            ["open key", work[0], work[1], "close key"]
        );
        assert!(
            site.lab
                .events_at("configure")
                .iter()
                .any(|event| event["config"]["token"] == "lease-for-key")
        );
    }
}

#[test]
fn a_lease_used_through_a_module_a_local_and_a_provisioner_stays_open() {
    let module = "module \"m\" { source = \"./m\" }\nlocals { token = module.m.token }\n";
    let provisioner = "provisioner \"local-exec\" {\n command = \"echo $T; cp .lab/log seen\"\n environment = { T = local.token }\n}";
    let site = Site::new("");
    site.write("main.tf", [module, &thing("a", provisioner)].concat());
    let output =
        "output \"token\" {\n value = ephemeral.lab_lease.key.token\n ephemeral = true\n}\n";
    site.write("m/main.tf", [purlin_testkit::lab::REQUIREMENT, &lease("key", ""), output].concat());
    site.purlin("init").succeeds();
    site.purlin("plan -out=plan").succeeds();
    site.lab.forget();
    site.purlin("apply plan").succeeds().hides("lease-for");
    assert!(site.read("seen").contains("\"open\"") && !site.read("seen").contains("\"close\""));
    assert_eq!(site.lab.calls(&["close"]), ["close key"]);
}

#[test]
fn a_lease_with_unknown_arguments_waits_for_the_apply() {
    let site = Site::new(
        &[thing("first", ""), lease("key", "input = lab_thing.first.id"), thing("a", USE)].concat(),
    );
    site.apply();
    assert_eq!(
        site.lab.calls(&["open", "create", "close"]),
        ["create first", "open key", "create a", "close key"]
    );
}

#[test]
fn whatever_was_opened_is_closed_after_a_failure_or_an_interrupt() {
    let site = Site::new(&(lease("key", "") + &thing("a", USE)));
    for (fault, opened) in [("plan a error", 1), ("create a error", 2), ("close key error", 1)] {
        site.lab.forget();
        site.lab.inject(&[fault]);
        site.purlin("apply -auto-approve").fails_with("Injected error");
        assert_eq!(
            site.lab.calls(&["open", "close"]),
            ["open key", "close key"].repeat(opened),
            "{fault}"
        );
    }

    site.lab.forget();
    site.lab.inject(&["create a hang"]);
    let mut apply = site.purlin("apply -auto-approve").spawn();
    wait_until("the create", || !site.lab.events_at("create").is_empty());
    apply.signal(libc::SIGINT);
    apply.exits(1);
    assert_eq!(site.lab.calls(&["open", "close"]), ["open key", "close key"].repeat(2));

    site.lab.inject(&["open key error"]);
    site.purlin("plan").fails_with("Injected error");
    let failing = "lifecycle {\n postcondition {\n condition = self.token == \"\"\n error_message = \"No.\"\n}\n}";
    site.write("main.tf", lease("key", failing) + &thing("a", USE));
    site.lab.forget();
    site.lab.inject(&[]);
    site.purlin("plan").fails_with("No.").hides("lease-for");
    assert_eq!(site.lab.calls(&["open", "plan", "close"]), ["open key", "close key"]);
}

#[test]
fn a_failed_renewal_is_reported() {
    let site = Site::new(&(lease("key", "renew_ms = 1") + &thing("a", USE)));
    site.lab.inject(&["renew key error", "plan a wait"]);
    let plan = site.purlin("plan").spawn();
    wait_until("a renewal", || !site.lab.events_at("renew").is_empty());
    site.lab.inject(&["renew key error"]);
    plan.exits(1).shows("At renew of key");
    assert_eq!(site.lab.calls(&["close"]), ["close key"]);
}
