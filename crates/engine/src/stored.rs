//! Turns stored objects into values and back, and brings them up to date.

use std::sync::Arc;

use bytes::Bytes;
use purlin_eval::{Failed, Instances, ResourceBlock};
use purlin_model::{
    Attributes, BlockAddr, DeposedKey, Identity, InstanceAddr, InstanceKey, ModuleAddr,
    MoveRequest, Object, ObjectAddr, Operation, RemoteObject, ResourceAddr, ResourceMode, Schema,
    State,
};
use purlin_syntax::Diagnostic;
use purlin_value::{Marks, Value, json};

use crate::marks::{mark_sensitive, sensitive_paths, with_schema_marks};
use crate::object;
use crate::progress::object_id;
use crate::site::Site;

/// An object in the form of its current schema.
#[derive(Clone)]
pub(crate) struct Live {
    /// With sensitive marks. Null if the object is gone.
    pub(crate) value: Value,
    pub(crate) private: Bytes,
    pub(crate) identity: Option<Identity>,
    pub(crate) tainted: bool,
    pub(crate) dependencies: Arc<[BlockAddr]>,
    pub(crate) create_before_destroy: bool,
}

impl Live {
    pub(crate) fn new(remote: RemoteObject) -> Self {
        let RemoteObject { value, private, identity } = remote;
        Self {
            value,
            private,
            identity,
            tainted: false,
            dependencies: Arc::default(),
            create_before_destroy: false,
        }
    }

    /// `value` is the object's attributes, without marks.
    pub(crate) fn of(object: &Object, value: &Value) -> Self {
        Self {
            value: mark_sensitive(value, object.sensitive_paths.iter().cloned()),
            private: object.private.clone(),
            identity: object.identity.clone(),
            tainted: object.tainted,
            dependencies: object.dependencies.clone(),
            create_before_destroy: object.create_before_destroy,
        }
    }

    pub(crate) fn remote(&self) -> RemoteObject {
        RemoteObject {
            value: self.value.unmark_deep().0,
            private: self.private.clone(),
            identity: self.identity.clone(),
        }
    }
}

impl Site<'_> {
    pub(crate) async fn upgrade(&self, object: &Object) -> Result<Live, Failed> {
        if object.schema_version > self.schema.version {
            return Err(self.fail(
                Diagnostic::error("Resource instance managed by newer provider version")
                    .detail(format!(
                        "{} was stored by a newer version of its provider than the one in use.",
                        self.addr
                    ))
                    .hint("Upgrade the provider."),
            ));
        }
        let value = self
            .call(self.provider.upgrade_state(self.ty(), object.schema_version, &object.attributes))
            .await?;
        let mut live = Live::of(object, &value);
        if let Some(stored) = &object.identity {
            live.identity = self.call(self.provider.upgrade_identity(self.ty(), stored)).await?;
        }
        Ok(live)
    }

    /// Has the provider take over an object that moved here from another resource type.
    pub(crate) async fn convert(
        &self,
        object: &Object,
        from: &InstanceAddr,
    ) -> Result<Live, Failed> {
        let request = MoveRequest {
            provider: &object.provider.config.provider,
            type_name: &from.resource.type_name,
            schema_version: object.schema_version,
            attributes: &object.attributes,
            private: &object.private,
            identity: object.identity.as_ref(),
        };
        let RemoteObject { value, private, identity } =
            self.call(self.provider.move_state(self.ty(), request)).await?;
        if value.is_null() {
            return Err(self.fault(
                "Provider produced invalid object",
                &format!("gave no object in exchange for {from}"),
            ));
        }
        Ok(Live { private, identity, ..Live::of(object, &value) })
    }

    pub(crate) async fn refresh(&self, live: &Live) -> Result<Live, Failed> {
        let read = self.provider.read(self.ty(), live.remote(), self.meta.clone());
        let id = object_id(&self.mark(&live.value));
        let reply = self.watch(Operation::Refresh, id.clone(), read, |_| id).await?;
        let RemoteObject { value, private, identity } = self.accept(reply)?;
        if !value.is_wholly_known() {
            return Err(
                self.fault("Provider produced invalid object", "left values unknown in a refresh")
            );
        }
        let value = self.mark(&self.normalize(&value).mark_paths(&live.value.marked_paths()));
        Ok(Live {
            value,
            private,
            identity: identity.or_else(|| live.identity.clone()),
            ..live.clone()
        })
    }

    /// `None` if the object is gone.
    pub(crate) fn encode(&self, live: &Live) -> Result<Option<Arc<Object>>, Failed> {
        if live.value.is_null() {
            return Ok(None);
        }
        let value = object::null_write_only(&self.schema.block, &live.value);
        let text = json::encode(&value, self.schema.block.ty()).map_err(|error| {
            self.fail(
                Diagnostic::error("Object cannot be stored")
                    .detail(format!("{}: {}.", self.addr, error.message)),
            )
        })?;
        Ok(Some(Arc::new(Object {
            provider: self.provider_addr.clone(),
            schema_version: self.schema.version,
            attributes: Attributes::Json(text.into()),
            sensitive_paths: sensitive_paths(&value).collect(),
            private: live.private.clone(),
            identity: live.identity.clone(),
            tainted: live.tainted,
            dependencies: live.dependencies.clone(),
            create_before_destroy: live.create_before_destroy,
        })))
    }
}

/// The value of an instance that no provider is asked about. It is unknown if it does not fit today's schema.
pub fn stored_value(state: &State, addr: &ObjectAddr, schema: &Schema) -> Option<Value> {
    let (object, ty) = (state.objects.get(addr)?, schema.block.ty());
    let decoded = match &object.attributes {
        Attributes::Json(text) => json::decode_lenient(text, ty).ok(),
        Attributes::Flat(_) => None,
    };
    Some(with_schema_marks(
        schema,
        &Live::of(object, &decoded.unwrap_or_else(|| Value::unknown(ty.clone()))).value,
    ))
}

/// The value of an instance of which nothing can be told.
pub(crate) fn unknown_object(block: &ResourceBlock) -> Value {
    let is_ephemeral = block.addr.resource.mode == ResourceMode::Ephemeral;
    let marks = if is_ephemeral { Marks::EPHEMERAL } else { Marks::NONE };
    Value::unknown(block.schema.block.ty().clone()).with_marks(marks)
}

pub(crate) fn new_deposed_key() -> DeposedKey {
    DeposedKey(format!("{:08x}", uuid::Uuid::new_v4().as_fields().0).into())
}

/// The stored objects of one resource, deposed ones included.
pub(crate) fn objects_of<'a>(
    state: &'a State,
    addr: &ResourceAddr,
) -> impl Iterator<Item = (&'a ObjectAddr, &'a Arc<Object>)> {
    let from_first = state.objects.range(addr.instance(InstanceKey::None).current()..);
    from_first.take_while(|(found, _)| {
        found.instance.resource == addr.resource && found.instance.module == addr.module
    })
}

/// The keys under which state has current objects for a block, in one module instance.
pub(crate) fn stored_keys(
    state: &State,
    block: &ResourceBlock,
    module: &ModuleAddr,
) -> Vec<InstanceKey> {
    let addr = ResourceAddr { module: module.clone(), resource: block.addr.resource.clone() };
    objects_of(state, &addr)
        .filter(|(found, _)| found.deposed.is_none())
        .map(|(found, _)| found.instance.key.clone())
        .collect()
}

/// The current objects of a block, in one module instance, that are not among the declared ones.
pub(crate) fn undeclared(
    state: &State,
    block: &ResourceBlock,
    module: &ModuleAddr,
    declared: &Instances,
) -> Vec<ObjectAddr> {
    let addr = ResourceAddr { module: module.clone(), resource: block.addr.resource.clone() };
    let keys = stored_keys(state, block, module).into_iter().filter(|key| !declared.contains(key));
    keys.map(|key| addr.instance(key).current()).collect()
}
