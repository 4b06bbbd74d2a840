//! What each call sends to the lab provider, and what it makes of the answer.

use std::sync::Arc;
use std::time::SystemTime;

use purlin_model::{
    ApplyRequest, Attributes, Identity, MoveRequest, Nesting, PlanRequest, ResourceMode,
};
use purlin_value::{Path, Refinement, Type, Value};
use serde_json::json;

use crate::support::{Bench, assert_fails, assert_has, object, ok, text, unknown_text, with};

#[tokio::test]
async fn the_schema_has_every_nesting_and_flag() {
    let bench = Bench::lab();
    let lab = bench.start().await;
    let nested = lab.managed("lab_nested").schema;
    let modes = [("list", Nesting::List), ("map", Nesting::Map), ("set", Nesting::Set)];
    for (name, nesting) in modes {
        assert_eq!(nested.block.attributes()[name].nested.as_ref().unwrap().nesting, nesting);
        assert_eq!(nested.block.blocks()[&*format!("{name}_block")].nesting, nesting);
    }
    assert_eq!(nested.block.blocks()["group_block"].nesting, Nesting::Group);
    assert_eq!(nested.block.blocks()["list_block"].max_items, 3);
    assert_eq!(nested.block.ty().as_object().unwrap().get("any_block"), Some(&Type::Dynamic));

    let thing = lab.managed("lab_thing").schema;
    let attributes = thing.block.attributes();
    assert!(attributes["password"].write_only && attributes["secret"].sensitive);
    assert!(attributes["old"].docs.deprecated && attributes["name"].required);
    assert_eq!((thing.version, thing.identity.as_ref().unwrap().version), (1, 1));
    assert_eq!(lab.schema.function_names(), ["echo".into(), "join".into()]);
    assert!(lab.schema.resource(ResourceMode::Data, "lab_thing").is_none());
}

#[tokio::test]
async fn private_data_identity_and_meta_travel_through_every_call() {
    let bench = Bench::lab();
    let lab = bench.configured().await;
    let thing = lab.managed("lab_thing");
    let meta = Some(object(&lab.schema.provider_meta().unwrap().block, json!({ "module": "m" })));
    let created = lab.create(&thing, json!({ "name": "a" })).await;
    let prior = ok(lab.read(thing.ty(), created, meta.clone()).await);
    let config = thing.object(json!({ "name": "a", "value": "new" }));
    let proposed = with(&prior.value, "value", "new".into());
    let request =
        PlanRequest { prior: prior.clone(), proposed, config: config.clone(), meta: meta.clone() };
    let planned = ok(lab.plan(thing.ty(), request).await);
    assert_eq!(planned.requires_replace, [Path::new().attr("name")]);
    let request = ApplyRequest { prior: prior.value, planned: planned.object, config, meta };
    let updated = ok(lab.apply(thing.ty(), request).await).object;
    assert_eq!(
        updated.identity,
        Some(Identity { schema_version: 1, json: r#"{"id":"a-1"}"#.into() })
    );

    for (stage, private) in [("read", "applied"), ("plan", "read"), ("update", "planned")] {
        let event = bench.lab.events_at(stage).pop().unwrap();
        let sent = json!([event["private"], event["identity"], event["meta"]]);
        assert_eq!(sent, json!([private, { "id": "a-1" }, { "module": "m" }]), "{stage}");
    }
    assert_eq!(bench.lab.events_at("configure")[0]["version"], "1.13.0");
}

#[tokio::test]
async fn unknowns_dynamic_values_and_large_messages_survive_the_trip() {
    let bench = Bench::lab();
    let lab = bench.configured().await;
    let thing = lab.managed("lab_thing");
    let refined = unknown_text().refine(Refinement::default().with_prefix("ami-")).not_null();
    let huge_number = Value::number("123456789012345678901234567890.5".parse().unwrap());
    let data = Value::tuple([refined, huge_number, Value::dynamic(), "x".repeat(5 << 20).into()]);
    let config = with(&thing.object(json!({ "name": "a" })), "data", data.clone());
    let planned = ok(lab.plan_create(&thing, &config).await).object;
    assert!(planned.value.get("data") == Some(&data));
    assert_eq!(planned.value.get("id"), Some(&unknown_text().not_null()));
    assert_eq!(planned.identity, None);
}

#[tokio::test]
async fn validation_points_at_the_attribute_and_advertises_write_only_support() {
    let bench = Bench::lab();
    let lab = bench.start().await;
    let thing = lab.managed("lab_thing");
    let validate =
        |fields| lab.validate_resource(ResourceMode::Managed, thing.ty(), thing.object(fields));
    ok(validate(json!({ "name": "a", "password": "p" })).await);
    let refused = validate(json!({ "name": "not a name" })).await;
    assert_fails(&refused, "Invalid name");
    assert_eq!(refused.problems[0].path, Some(Path::new().attr("name")));

    bench.lab.inject(&["validate a warning"]);
    let warned = validate(json!({ "name": "a" })).await;
    assert!(warned.value.is_some() && warned.problems.len() == 1 && !warned.has_errors());
}

#[tokio::test]
async fn a_failed_apply_still_gives_the_object_that_it_made() {
    let bench = Bench::lab();
    let lab = bench.configured().await;
    let thing = lab.managed("lab_thing");
    bench.lab.inject(&["create a partial", "create b error", "create c legacy"]);
    let partial = lab.try_create(&thing, json!({ "name": "a" })).await;
    assert_fails(&partial, "Injected error");
    assert_eq!(text(&partial.value.unwrap().object.value, "id"), "a-1");
    let failed = lab.try_create(&thing, json!({ "name": "b" })).await;
    assert!(failed.has_errors() && failed.value.unwrap().object.value.is_null());
    assert!(ok(lab.try_create(&thing, json!({ "name": "c" })).await).legacy);
}

#[tokio::test]
async fn invalid_answers_are_errors_that_name_the_provider() {
    let bench = Bench::lab();
    let lab = bench.configured().await;
    let thing = lab.managed("lab_thing");
    for (fault, message) in [
        ("plan a garbage", "does not fit the schema of lab_thing"),
        ("plan a defer", "asked to defer"),
        ("plan a leak", "the write-only \"password\""),
    ] {
        bench.lab.inject(&[fault]);
        let reply = lab.plan_create(&thing, &thing.object(json!({ "name": "a" }))).await;
        assert_fails(&reply, message);
        assert_fails(&reply, "purlin/lab");
        assert!(
            reply.value.is_none_or(|plan| plan.object.value.get("password").unwrap().is_null())
        );
    }
}

#[tokio::test]
async fn stored_objects_are_upgraded_pruned_or_refused() {
    let bench = Bench::lab();
    let lab = bench.start().await;
    let thing = lab.managed("lab_thing");
    let flat = Attributes::Flat(Arc::new([("text".into(), "v".into())].into()));
    let stored = |json: &str| Attributes::Json(json.into());
    for (version, attributes) in [
        (0, stored(r#"{"text": "v"}"#)),
        (0, flat),
        (1, stored(r#"{"value": "v", "gone": 1, "rules": [{"port": 1, "gone": 1}]}"#)),
    ] {
        let upgraded = ok(lab.upgrade_state(thing.ty(), version, &attributes).await);
        assert_eq!(text(&upgraded, "value"), "v");
    }
    assert_fails(&lab.upgrade_state(thing.ty(), 2, &stored("{}")).await, "newer provider");

    let identity = |schema_version, json: &str| Identity { schema_version, json: json.into() };
    let upgraded = ok(lab.upgrade_identity(thing.ty(), &identity(0, r#"{"key":"a-1"}"#)).await);
    assert_eq!(upgraded, Some(identity(1, r#"{"id":"a-1"}"#)));
    assert_fails(&lab.upgrade_identity(thing.ty(), &identity(2, "{}")).await, "newer provider");
}

#[tokio::test]
async fn imports_and_moves_bring_private_data_and_identity() {
    let bench = Bench::lab();
    let lab = bench.configured().await;
    let thing = lab.managed("lab_thing");
    let (type_name, imported) = ok(lab.import(thing.ty(), "a-1").await).remove(0);
    assert_eq!((&*type_name, &*imported.private), ("lab_thing", &b"imported"[..]));

    let source = MoveRequest {
        provider: &"hashicorp/null".parse().unwrap(),
        type_name: "null_resource",
        schema_version: 3,
        attributes: &Attributes::Json(r#"{"id":"a-1"}"#.into()),
        private: &imported.private,
        identity: imported.identity.as_ref(),
    };
    let moved = ok(lab.move_state(thing.ty(), source).await);
    assert_eq!((&*moved.private, moved.identity), (&b"moved"[..], imported.identity));
    let event = &bench.lab.events_at("move")[0];
    assert_eq!(
        json!([event["from"], event["version"], event["private"], event["identity"]]),
        json!([["registry.opentofu.org/hashicorp/null", "null_resource"], 3, "imported", { "id": "a-1" }])
    );
}

#[tokio::test]
async fn a_lease_is_renewed_and_closed_with_its_latest_private_data() {
    let bench = Bench::lab();
    let lab = bench.configured().await;
    let lease = lab.kind(ResourceMode::Ephemeral, "lab_lease");
    let config = lease.object(json!({ "name": "k", "renew_ms": 3_600_000 }));
    let (value, opened) = ok(lab.open_ephemeral(lease.ty(), config).await);
    assert_eq!(text(&value, "token"), "lease-for-k");
    assert!(opened.renew_at.unwrap() > SystemTime::now());
    let renewed = ok(lab.renew_ephemeral(lease.ty(), opened.private).await);
    ok(lab.close_ephemeral(lease.ty(), renewed.private).await);
    assert_eq!(bench.lab.events_at("close")[0]["renewals"], 1);
}

#[tokio::test]
async fn functions_check_their_arguments_and_can_appear_once_configured() {
    let bench = Bench::lab();
    let lab = bench.start().await;
    let join = ok(lab.function("join").await).unwrap();
    let call = |last: Value| lab.call_function("join", &join, vec!["+".into(), "a".into(), last]);
    assert_eq!(call("b".into()).await.unwrap(), "a+b".into());
    assert_eq!(call(unknown_text()).await.unwrap(), unknown_text());
    for (last, message) in [("".into(), "must not be empty"), (Value::null(Type::String), "null")] {
        let error = call(last).await.unwrap_err();
        assert_has(&error.message, message);
        assert_eq!(error.argument, Some(2));
    }

    assert!(ok(lab.function("label").await).is_none());
    ok(lab.configure(lab.config(json!({ "label": "main" }))).await);
    let label = ok(lab.function("label").await).unwrap();
    assert_eq!(lab.call_function("label", &label, Vec::new()).await.unwrap(), "main".into());
}

#[tokio::test]
async fn only_a_provider_that_asks_for_it_plans_a_delete() {
    for (minimal, expected) in [(false, 1), (true, 0)] {
        let mut bench = Bench::lab();
        if minimal {
            bench.set_env("LAB_MINIMAL", "1");
        }
        let lab = bench.configured().await;
        let thing = lab.managed("lab_thing");
        assert_eq!(thing.schema.identity.is_none(), minimal);
        assert_eq!(ok(lab.function("label").await).is_none(), minimal);
        let planned =
            lab.plan_delete(&thing, lab.create(&thing, json!({ "name": "a" })).await).await;
        assert_eq!(planned.object.private, if minimal { "applied" } else { "planned" });
        assert_eq!(bench.lab.events_at("plan-delete").len(), expected);
    }
}
