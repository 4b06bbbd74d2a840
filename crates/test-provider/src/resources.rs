//! The calls that concern managed resources.

use purlin_plugin::proto::{self, DynamicValue, IdentityData, RawState};
use purlin_value::{Value, json};
use serde_json::{Value as Json, json};

use crate::objects;
use crate::provider::Lab;
use crate::schema::{self, IDENTITY, IDENTITY_VERSION, META, THING_VERSION};
use crate::wire::{decode, encode, error, loggable, path, text};

impl Lab {
    pub(crate) async fn upgrade(
        &self,
        request: proto::UpgradeRequest,
    ) -> proto::UpgradeStateResponse {
        let ty = schema::of(&request.type_name).ty();
        let mut stored = parse(request.stored);
        let given = json!({ "version": request.version });
        let mut call =
            self.call("upgrade", stored["name"].as_str().unwrap_or_default(), given).await;
        if request.type_name == "lab_thing" && request.version < THING_VERSION {
            let fields = stored.as_object_mut().expect("a state is an object");
            let text = fields.remove("text").unwrap_or_default();
            fields.insert("value".into(), text);
        }
        // As strict as the real SDKs, which refuse an attribute that they no longer have.
        let state = match json::decode(&stored.to_string(), ty) {
            Ok(object) => call.result(object, ty),
            Err(reason) => {
                call.diagnostics.push(error("Unreadable state", reason.to_string()));
                None
            }
        };
        proto::UpgradeStateResponse { state, diagnostics: call.diagnostics }
    }

    pub(crate) async fn upgrade_identity(
        &self,
        request: proto::UpgradeRequest,
    ) -> proto::UpgradeIdentityResponse {
        let stored = parse(request.stored);
        let field = if request.version < IDENTITY_VERSION { "key" } else { "id" };
        let id = stored[field].as_str().expect("the identity fits its version");
        let call =
            self.call("upgrade-identity", name_in(id), json!({ "version": request.version })).await;
        let identity = self.identity(&request.type_name, id);
        proto::UpgradeIdentityResponse { identity, diagnostics: call.diagnostics }
    }

    pub(crate) async fn read(&self, request: proto::ReadRequest) -> proto::ReadResponse {
        self.require_configuration();
        let block = schema::of(&request.type_name);
        let current = decode(request.state, block.ty());
        let id = text(&current, "id");
        let call = self
            .call("read", name_in(id), given(&request.private, request.identity, request.meta))
            .await;
        let found = self.folder.load(id).map(|stored| objects::from_file(block, stored));
        proto::ReadResponse {
            identity: found.as_ref().and_then(|_| self.identity(&request.type_name, id)),
            state: call.result(found.unwrap_or(Value::null(block.ty().clone())), block.ty()),
            private: "read".into(),
            deferred: call.deferral(request.capabilities),
            diagnostics: call.diagnostics,
        }
    }

    pub(crate) async fn plan(&self, request: proto::PlanRequest) -> proto::PlanResponse {
        self.require_configuration();
        let block = schema::of(&request.type_name);
        let [prior, proposed, config] =
            [request.prior, request.proposed, request.config].map(|sent| decode(sent, block.ty()));
        let (stage, named) =
            if proposed.is_null() { ("plan-delete", &prior) } else { ("plan", &proposed) };
        let mut given = given(&request.private, request.identity, request.meta);
        given["prior"] = loggable(&prior);
        given["proposed"] = loggable(&proposed);
        given["config"] = loggable(&config);
        let call = self.call(stage, text(named, "name"), given).await;

        let planned = objects::plan(block, &prior, &proposed);
        // As real providers do, it names `name` even when that has not changed.
        let mut forcing = vec!["name"];
        forcing.extend(["value", "password"].into_iter().filter(|_| call.has("replace")));
        forcing.retain(|_| !prior.is_null() && !proposed.is_null());
        proto::PlanResponse {
            identity: self.identity(&request.type_name, text(&planned, "id")),
            state: call.result(planned, block.ty()),
            requires_replace: forcing.into_iter().map(path).collect(),
            private: "planned".into(),
            legacy_type_system: call.has("legacy"),
            deferred: call.deferral(request.capabilities),
            diagnostics: call.diagnostics,
        }
    }

    pub(crate) async fn apply(&self, request: proto::ApplyRequest) -> proto::ApplyResponse {
        self.require_configuration();
        let block = schema::of(&request.type_name);
        let [prior, planned, config] =
            [request.prior, request.planned, request.config].map(|sent| decode(sent, block.ty()));
        assert!(config.is_wholly_known(), "the configuration is known by the time of an apply");
        let (stage, named) = match (prior.is_null(), planned.is_null()) {
            (true, _) => ("create", &planned),
            (_, true) => ("delete", &prior),
            _ => ("update", &planned),
        };
        let mut given = given(&request.private, request.identity, request.meta);
        given["config"] = loggable(&config);
        let call = self.call(stage, text(named, "name"), given).await;

        let mut object = Value::null(block.ty().clone());
        match stage {
            _ if call.failed() => {}
            "delete" => self.folder.remove(text(&prior, "id")),
            _ => {
                let id = match text(&prior, "id") {
                    "" => self.folder.new_id(text(&planned, "name")),
                    id => id.into(),
                };
                object = objects::complete(block, &prior, &planned, &id);
                self.folder.save(&id, &objects::to_file(block, &object, &config));
            }
        }
        call.after_change().await;
        proto::ApplyResponse {
            identity: self.identity(&request.type_name, text(&object, "id")),
            state: call.result(object, block.ty()),
            private: "applied".into(),
            legacy_type_system: call.has("legacy"),
            diagnostics: call.diagnostics,
        }
    }

    /// Returns only the id, as real providers do; the read that follows fills in the rest.
    pub(crate) async fn import(&self, request: proto::ImportRequest) -> proto::ImportResponse {
        self.require_configuration();
        let block = schema::of(&request.type_name);
        let call = self.call("import", name_in(&request.id), json!({})).await;
        let object = proto::ImportedObject {
            state: call.result(objects::from_file(block, json!({ "id": request.id })), block.ty()),
            private: "imported".into(),
            identity: self.identity(&request.type_name, &request.id),
            type_name: request.type_name,
        };
        let objects = Vec::from_iter((!call.failed()).then_some(object));
        proto::ImportResponse {
            objects,
            deferred: call.deferral(request.capabilities),
            diagnostics: call.diagnostics,
        }
    }

    pub(crate) async fn move_state(&self, request: proto::MoveRequest) -> proto::MoveResponse {
        let block = schema::of(&request.type_name);
        let source = parse(request.source_state);
        let id = source["id"].as_str().unwrap_or_default();
        let given = json!({
            "from": [request.source_provider, request.source_type_name],
            "version": request.source_version,
            "private": String::from_utf8_lossy(&request.source_private),
            "identity": parse(request.source_identity),
        });
        let call = self.call("move", name_in(id), given).await;
        let moved = objects::from_file(block, json!({ "id": id, "name": name_in(id) }));
        proto::MoveResponse {
            state: call.result(moved, block.ty()),
            private: "moved".into(),
            identity: self.identity(&request.type_name, id),
            diagnostics: call.diagnostics,
        }
    }

    fn identity(&self, type_name: &str, id: &str) -> Option<IdentityData> {
        let has_one = type_name == "lab_thing" && !id.is_empty() && !self.minimal;
        has_one
            .then(|| IdentityData { value: encode(&Value::object([("id", id.into())]), &IDENTITY) })
    }
}

/// What the log keeps of the data that travels with an object.
fn given(private: &[u8], identity: Option<IdentityData>, meta: Option<DynamicValue>) -> Json {
    json!({
        "private": String::from_utf8_lossy(private),
        "identity": loggable(&decode(identity.and_then(|identity| identity.value), &IDENTITY)),
        "meta": loggable(&decode(meta, META.ty())),
    })
}

fn parse(stored: Option<RawState>) -> Json {
    match stored {
        None => Json::Null,
        Some(stored) if stored.json.is_empty() => json!(stored.flatmap),
        Some(stored) => serde_json::from_slice(&stored.json).expect("stored state is JSON"),
    }
}

fn name_in(id: &str) -> &str {
    id.rsplit_once('-').map_or(id, |(name, _)| name)
}
