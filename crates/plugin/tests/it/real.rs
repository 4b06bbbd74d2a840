//! Real providers, which speak protocol 5.

use std::fs;

use purlin_model::{ApplyRequest, Attributes, ProviderFactory, Recall, ResourceMode};
use purlin_testkit::Tools;
use purlin_value::{Path, json};
use serde_json::json;

use crate::support::{Bench, assert_fails, assert_has, ok, text};

fn real(name: &str) -> Option<Bench> {
    let mut path = Tools::find()?.mirror().join("registry.opentofu.org/hashicorp").join(name);
    // Down through the version and the platform.
    while path.is_dir() {
        path = fs::read_dir(path).unwrap().next().unwrap().unwrap().path();
    }
    Some(Bench::of(&format!("hashicorp/{name}"), path))
}

#[tokio::test]
async fn every_schema_decodes() {
    for name in
        ["archive", "cloudinit", "external", "http", "local", "null", "random", "time", "tls"]
    {
        let Some(bench) = real(name) else { return };
        let schema = bench.plugins().schema(&bench.address).await.unwrap();
        let modes = [ResourceMode::Managed, ResourceMode::Data, ResourceMode::Ephemeral];
        let types = modes
            .into_iter()
            .flat_map(|mode| schema.resource_types(mode).into_iter().map(move |ty| (mode, ty)));
        let attributes =
            types.map(|(mode, ty)| schema.resource(mode, &ty).unwrap().block.attributes().len());
        assert!(attributes.min().unwrap() > 0, "{name}");
    }
}

#[tokio::test]
async fn objects_are_created_stored_read_and_deleted() {
    for (name, type_name, config) in [
        ("null", "null_resource", json!({ "triggers": { "a": "é" } })),
        ("random", "random_password", json!({ "length": 12 })),
        ("local", "local_file", json!({ "filename": "made", "content": "text" })),
        ("time", "time_offset", json!({ "offset_days": 1 })),
        ("tls", "tls_private_key", json!({ "algorithm": "ED25519" })),
    ] {
        let Some(bench) = real(name) else { return };
        let provider = bench.configured().await;
        ok(provider.validate_config(provider.config(json!({})), Recall::Never).await);
        let kind = provider.managed(type_name);
        ok(provider
            .validate_resource(ResourceMode::Managed, kind.ty(), kind.object(config.clone()))
            .await);
        let created = provider.create(&kind, config).await;
        assert!(created.value.is_wholly_known() && !text(&created.value, "id").is_empty());
        assert_eq!(bench.folder.path().join("made").exists(), name == "local");

        let stored =
            Attributes::Json(json::encode(&created.value, kind.schema.block.ty()).unwrap().into());
        assert_eq!(
            ok(provider.upgrade_state(kind.ty(), kind.schema.version, &stored).await),
            created.value
        );
        let read = ok(provider.read(kind.ty(), created.clone(), None).await);
        assert_eq!(read.value, created.value);

        let planned = provider.plan_delete(&kind, read).await.object;
        let request =
            ApplyRequest { prior: created.value, planned, config: kind.absent().value, meta: None };
        assert!(ok(provider.apply(kind.ty(), request).await).object.value.is_null());
        assert!(!bench.folder.path().join("made").exists());
        provider.close().await;
    }
}

#[tokio::test]
async fn diagnostics_imports_and_ephemeral_resources() {
    let Some(bench) = real("random") else { return };
    let random = bench.configured().await;
    let password = random.managed("random_password");
    let empty = password.object(json!({ "length": 0 }));
    let refused = random.validate_resource(ResourceMode::Managed, password.ty(), empty).await;
    assert_fails(&refused, "at least 1");
    assert_eq!(refused.problems[0].path, Some(Path::new().attr("length")));

    let imported = ok(random.import(password.ty(), "hunter2").await);
    assert_eq!(text(&imported[0].1.value, "result"), "hunter2");

    let ephemeral = random.kind(ResourceMode::Ephemeral, "random_password");
    let config = ephemeral.object(json!({ "length": 9 }));
    ok(random.validate_resource(ResourceMode::Ephemeral, ephemeral.ty(), config.clone()).await);
    let (value, lease) = ok(random.open_ephemeral(ephemeral.ty(), config).await);
    assert_eq!((text(&value, "result").len(), lease.renew_at), (9, None));
    ok(random.close_ephemeral(ephemeral.ty(), lease.private).await);
}

#[tokio::test]
async fn data_sources_and_functions() {
    let Some(bench) = real("local") else { return };
    fs::write(bench.folder.path().join("file"), "text").unwrap();
    let local = bench.configured().await;
    let file = local.kind(ResourceMode::Data, "local_file");
    let config = file.object(json!({ "filename": "file" }));
    ok(local.validate_resource(ResourceMode::Data, file.ty(), config.clone()).await);
    assert_eq!(text(&ok(local.read_data(file.ty(), config, None).await), "content"), "text");

    let exists = ok(local.function("direxists").await).unwrap();
    let call = |path: &str| local.call_function("direxists", &exists, vec![path.into()]);
    assert_eq!(call(".").await.unwrap(), true.into());
    assert_has(&call("file").await.unwrap_err().message, "not a directory");
    assert!(ok(local.function("absent").await).is_none());
}

#[tokio::test]
async fn an_interrupt_ends_a_sleep() {
    let Some(bench) = real("time") else { return };
    let time = bench.configured().await;
    let sleep = time.managed("time_sleep");
    let keep_interrupting = async {
        loop {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            time.interrupt().await;
        }
    };
    let config = sleep.object(json!({ "create_duration": "1h" }));
    let planned = ok(time.plan_create(&sleep, &config).await).object;
    let request = ApplyRequest { prior: sleep.absent().value, planned, config, meta: None };
    tokio::select! {
        reply = time.apply(sleep.ty(), request) => assert_fails(&reply, "canceled"),
        () = keep_interrupting => {}
    }
}
