//! How long provider processes live, and how many calls they get at once.

use std::io::{BufRead, BufReader};

use purlin_testkit::lab;
use serde_json::Value as Json;

use super::{Site, thing};
use crate::support::{Project, wait_until};

fn most_alive(site: &Site) -> u64 {
    site.lab.events_at("start").iter().filter_map(|event| event["alive"].as_u64()).max().unwrap()
}

fn alias(name: &str) -> String {
    format!("provider \"lab\" {{\n alias = \"{name}\"\n label = \"{name}\"\n}}\n")
}

#[test]
fn twenty_aliases_used_in_turn_need_at_most_three_processes() {
    let link = |number: usize| {
        let previous =
            number.checked_sub(1).map_or("null".into(), |before| format!("lab_thing.t{before}.id"));
        let name = format!("t{number}");
        alias(&name) + &thing(&name, &format!("provider = lab.{name}\nvalue = {previous}"))
    };
    let site = Site::new(&(0..20).map(link).collect::<String>());
    for line in ["validate", "apply -auto-approve", "plan", "destroy -auto-approve"] {
        site.lab.forget();
        site.purlin(line).succeeds();
        assert!(most_alive(&site) <= 3, "{line}: {} at once", most_alive(&site));
        assert_eq!(site.lab.alive(), 0);
        let is_misrouted = |event: &Json| event["label"] != event["name"];
        assert!(
            !["read", "create", "delete"].iter().any(|stage| site
                .lab
                .events_at(stage)
                .iter()
                .any(is_misrouted))
        );
    }
}

#[test]
fn a_provider_stops_after_its_last_user_while_others_go_on() {
    let main = [
        alias("early"),
        alias("unused"),
        thing("a", "provider = lab.early"),
        thing("b", "value = lab_thing.a.id"),
    ];
    let site = Site::new(&main.concat());
    site.purlin("plan -out=plan").succeeds();
    site.lab.forget();
    site.lab.inject(&["create b wait"]);
    let apply = site.purlin("apply plan").spawn();
    wait_until("the stop", || {
        site.lab.events_at("stop").iter().any(|event| event["label"] == "early")
    });
    site.lab.inject(&[]);
    apply.exits(0);
    assert_eq!(site.lab.calls(&["configure"]), ["configure early", "configure"]);
}

#[test]
fn each_instance_of_a_provider_serves_its_own_objects_and_orphans() {
    let main = |keys: &str| {
        format!(
            "provider \"lab\" {{\n alias = \"by\"\n for_each = toset([\"x\", \"y\"])\n label = each.key\n}}\n\
             resource \"lab_thing\" \"t\" {{\n for_each = toset({keys})\n provider = lab.by[each.key]\n name = each.key\n}}"
        )
    };
    let site = Site::new(&main(r#"["y", "x"]"#));
    site.apply();
    site.write("main.tf", main(r#"["x"]"#));
    site.apply();
    let events = ["create", "read", "delete"].map(|stage| site.lab.events_at(stage)).concat();
    assert!(
        events.len() == 5 && events.iter().all(|event| event["label"] == event["name"]),
        "{events:?}"
    );
}

#[test]
fn a_provider_is_configured_from_another_providers_object() {
    let inner = "provider \"lab\" {\n alias = \"inner\"\n label = lab_thing.a.id\n}\n";
    let site = Site::new(&[inner, &thing("a", ""), &thing("b", "provider = lab.inner")].concat());
    site.apply();
    site.purlin("destroy -auto-approve").succeeds();
    assert_eq!(
        site.lab.calls(&["create", "delete"]),
        ["create a", "create b", "delete b", "delete a"]
    );
    assert_eq!(
        [&site.lab.events_at("create")[1]["label"], &site.lab.events_at("delete")[0]["label"]],
        ["a-1"; 2]
    );
}

#[test]
fn parallelism_bounds_the_calls_in_flight() {
    let site =
        Site::new("resource \"lab_thing\" \"t\" {\n count = 8\n name = \"t${count.index}\"\n}");
    site.lab.inject(&["create * hang"]);
    let mut apply = site.purlin("apply -auto-approve -parallelism=3").spawn();
    wait_until("three creates", || site.lab.events_at("create").len() >= 3);
    apply.signal(libc::SIGINT);
    apply.exits(1);
    assert_eq!(site.lab.events_at("create").len(), 3);
}

#[test]
fn a_reattached_provider_needs_no_init_and_is_left_running() {
    let site = Site::around(Project::new(&thing("a", "")));
    let server =
        site.program(lab::executable(), "-debug").env("TMPDIR", site.home().to_str().unwrap());
    let mut server = server.spawn();
    let output = BufReader::new(server.child().stdout.take().unwrap());
    let address = output.lines().next().unwrap().unwrap();
    for line in ["apply -auto-approve", "plan -detailed-exitcode", "destroy -auto-approve"] {
        site.purlin(line).env("TF_REATTACH_PROVIDERS", &address).succeeds();
    }
    assert_eq!(
        site.lab.calls(&["start", "create", "delete", "stop"]),
        ["start", "create a", "delete a"]
    );
}
