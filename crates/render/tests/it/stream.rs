//! The `-json` event stream.

use expect_test::expect;
use purlin_model::{PlanMode, Tally};
use purlin_render::{Quotable, Stream};
use purlin_syntax::{Diagnostic, Sources};
use serde_json::Value as Json;

use crate::fixtures::{Screen, send_events};

/// Each message's level, type and text, and under them its other fields.
fn messages(send: impl FnOnce(&Stream)) -> String {
    let screen = Screen::default();
    send(&Stream::new(screen.clone()));
    let describe = |line: &str| {
        let mut message: Json = serde_json::from_str(line).unwrap();
        let mut take = |key| {
            message.as_object_mut().unwrap().remove(key).unwrap().as_str().unwrap().to_owned()
        };
        take("@timestamp").parse::<jiff::Timestamp>().unwrap();
        assert_eq!(take("@module"), "tofu.ui");
        let head = format!("{} {}: {:?}", take("@level"), take("type"), take("@message"));
        // `a_resource_is_spelt_out` covers the rest of it.
        for pointer in ["/hook/resource", "/change/resource", "/change/previous_resource"] {
            message
                .pointer_mut(pointer)
                .into_iter()
                .for_each(|resource| *resource = resource["addr"].take());
        }
        message.sort_all_objects();
        format!("{head}\n  {message}\n")
    };
    screen.text().lines().map(describe).collect()
}

#[test]
fn operations() {
    expect![[r#"
        info refresh_start: "module.m[0].demo_thing.a[\"k\"]: Refreshing state... [id=a-1]"
          {"hook":{"id_key":"id","id_value":"a-1","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info refresh_complete: "module.m[0].demo_thing.a[\"k\"]: Refresh complete [id=a-1]"
          {"hook":{"id_key":"id","id_value":"a-1","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info apply_start: "data.demo_thing.d: Refreshing..."
          {"hook":{"action":"read","resource":"data.demo_thing.d"}}
        info apply_complete: "data.demo_thing.d: Refresh complete after 1m2s [id=a-1]"
          {"hook":{"action":"read","elapsed_seconds":62,"id_key":"id","id_value":"a-1","resource":"data.demo_thing.d"}}
        info apply_start: "module.m[0].demo_thing.a[\"k\"]: Modifying... [id=a-1]"
          {"hook":{"action":"update","id_key":"id","id_value":"a-1","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info apply_complete: "module.m[0].demo_thing.a[\"k\"]: Modifications complete after 1m2s [id=a-1]"
          {"hook":{"action":"update","elapsed_seconds":62,"id_key":"id","id_value":"a-1","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info apply_start: "module.m[0].demo_thing.a[\"k\"]: Destroying... [id=a-1]"
          {"hook":{"action":"delete","id_key":"id","id_value":"a-1","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info apply_complete: "module.m[0].demo_thing.a[\"k\"]: Destruction complete after 1m2s"
          {"hook":{"action":"delete","elapsed_seconds":62,"resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info apply_start: "module.m[0].demo_thing.a[\"k\"]: Creating..."
          {"hook":{"action":"create","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info provision_start: "module.m[0].demo_thing.a[\"k\"]: Provisioning with 'local-exec'..."
          {"hook":{"provisioner":"local-exec","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info provision_progress: "module.m[0].demo_thing.a[\"k\"]: (local-exec): \u{1b}[32mok\u{1b}[0m\u{1b}[2J"
          {"hook":{"output":"\u001b[32mok\u001b[0m\u001b[2J","provisioner":"local-exec","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info provision_errored: "module.m[0].demo_thing.a[\"k\"]: (local-exec) Provisioning errored"
          {"hook":{"provisioner":"local-exec","resource":"module.m[0].demo_thing.a[\"k\"]"}}
        info apply_errored: "module.m[0].demo_thing.a[\"k\"]: Creation errored after 1m2s"
          {"hook":{"action":"create","elapsed_seconds":62,"resource":"module.m[0].demo_thing.a[\"k\"]"}}
    "#]].assert_eq(&messages(|stream| send_events(stream)));
}

#[test]
fn a_resource_is_spelt_out() {
    let screen = Screen::default();
    send_events(&Stream::new(screen.clone()));
    let mut first: Json = serde_json::from_str(screen.text().lines().next().unwrap()).unwrap();
    first.sort_all_objects();
    expect![[r#"
        {
          "addr": "module.m[0].demo_thing.a[\"k\"]",
          "implied_provider": "demo",
          "module": "module.m[0]",
          "resource": "demo_thing.a[\"k\"]",
          "resource_key": "k",
          "resource_name": "a",
          "resource_type": "demo_thing"
        }
    "#]]
    .assert_eq(&format!("{:#}\n", first["hook"]["resource"]));
}

#[test]
fn a_plan() {
    expect![[r#"
        info planned_change: "module.m[0].demo_thing.created: Plan to create"
          {"change":{"action":"create","resource":"module.m[0].demo_thing.created"}}
        info planned_change: "data.demo_thing.read: Plan to read"
          {"change":{"action":"read","resource":"data.demo_thing.read"}}
        info planned_change: "demo_thing.updated: Plan to update"
          {"change":{"action":"update","resource":"demo_thing.updated"}}
        info planned_change: "demo_thing.forgotten: Plan to remove"
          {"change":{"action":"remove","resource":"demo_thing.forgotten"}}
        info planned_change: "demo_thing.replaced: Plan to replace"
          {"change":{"action":"replace","reason":"cannot_update","resource":"demo_thing.replaced"}}
        info planned_change: "demo_thing.swapped: Plan to replace"
          {"change":{"action":"replace","reason":"cannot_update","resource":"demo_thing.swapped"}}
        info planned_change: "demo_thing.moved: Plan to move"
          {"change":{"action":"move","previous_resource":"demo_thing.old","resource":"demo_thing.moved"}}
        info planned_change: "demo_thing.imported: Plan to import"
          {"change":{"action":"import","importing":{"id":"1"},"resource":"demo_thing.imported"}}
        info planned_change: "demo_thing.deposed: Plan to delete"
          {"change":{"action":"delete","resource":"demo_thing.deposed"}}
        info change_summary: "Plan: 1 to import, 3 to add, 1 to change, 3 to destroy, 1 to forget."
          {"changes":{"add":3,"change":1,"forget":1,"import":1,"operation":"plan","remove":3}}
        info outputs: "Outputs: 4"
          {"outputs":{"added":{"action":"create","sensitive":false},"changed":{"action":"update","sensitive":false},"gone":{"action":"delete","sensitive":false},"same":{"action":"noop","sensitive":false}}}
    "#]].assert_eq(&messages(|stream| stream.plan(&crate::plans::every_action())));
}

#[test]
fn the_rest_of_a_command() {
    let text = messages(|stream| {
        stream.version();
        stream.output("Initializing the backend...");
        let diagnostics = [Diagnostic::error("Broken").detail("Why."), Diagnostic::warning("Old")];
        stream.diagnostics(&diagnostics, Quotable { sources: &Sources::default(), withheld: &[] });
        stream.applied(Tally { destroy: 2, ..Tally::default() }, PlanMode::Destroy);
        stream.outputs(&crate::state::outputs());
    });
    expect![[r#"
        info version: "Purlin N, compatible with OpenTofu 1.11.5"
          {"tofu":"1.11.5","ui":"1.2"}
        info output: "Initializing the backend..."
          {}
        warn diagnostic: "Warning: Old"
          {"diagnostic":{"detail":"","severity":"warning","summary":"Old"}}
        error diagnostic: "Error: Broken"
          {"diagnostic":{"detail":"Why.","severity":"error","summary":"Broken"}}
        info change_summary: "Destroy complete! Resources: 2 destroyed."
          {"changes":{"add":0,"change":0,"forget":0,"import":0,"operation":"destroy","remove":2}}
        info outputs: "Outputs: 2"
          {"outputs":{"nested":{"sensitive":false,"type":["object",{"a":["tuple",["number","string"]],"text":"string"}],"value":{"a":[1,"\u001b"],"text":"x\ny"}},"token":{"sensitive":true,"type":"string"}}}
    "#]]
        .assert_eq(&text.replace(&format!("Purlin {}", env!("CARGO_PKG_VERSION")), "Purlin N"));
}
