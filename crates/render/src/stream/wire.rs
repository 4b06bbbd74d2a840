//! The shapes of the stream's messages.

use purlin_model::{
    Action, Change, InstanceAddr, InstanceKey, OutputChange, OutputValue, Reason, Tally,
};
use purlin_value::json;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::text::put;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Info,
    Warn,
    Error,
}

#[derive(Serialize)]
struct Message<'a, T> {
    #[serde(rename = "@level")]
    level: Level,
    #[serde(rename = "@message")]
    text: &'a str,
    #[serde(rename = "@module")]
    module: &'static str,
    #[serde(rename = "@timestamp")]
    timestamp: String,
    #[serde(flatten)]
    fields: T,
}

pub(super) fn write_message(out: &mut String, level: Level, text: &str, fields: impl Serialize) {
    let timestamp = format!("{:.6}", jiff::Timestamp::now());
    let message = Message { level, text, module: "tofu.ui", timestamp, fields };
    put!(
        out,
        "{}\n",
        serde_json::to_string(&message).expect("a message's fields are a map with string keys")
    );
}

/// A message's `type`, and the one field that holds its content.
pub(super) struct Body<T> {
    kind: &'static str,
    field: &'static str,
    content: T,
}

impl<T> Body<T> {
    pub(super) fn new(kind: &'static str, field: &'static str, content: T) -> Self {
        Self { kind, field, content }
    }
}

impl<T: Serialize> Serialize for Body<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry(self.field, &self.content)?;
        map.serialize_entry("type", self.kind)?;
        map.end()
    }
}

#[derive(Serialize)]
pub(super) struct Extended<'a, T> {
    #[serde(flatten)]
    pub(super) fields: &'a serde_json::Map<String, serde_json::Value>,
    #[serde(flatten)]
    pub(super) body: Body<T>,
}

#[derive(Serialize)]
pub(super) struct Resource<'a> {
    pub(super) addr: String,
    module: String,
    resource: String,
    implied_provider: &'a str,
    resource_type: &'a str,
    resource_name: &'a str,
    resource_key: serde_json::Value,
}

impl<'a> Resource<'a> {
    pub(super) fn new(addr: &'a InstanceAddr) -> Self {
        let (module, resource) =
            (addr.module.to_string(), format!("{}{}", addr.resource, addr.key));
        let resource_type = &*addr.resource.type_name;
        Self {
            addr: if module.is_empty() {
                resource.clone()
            } else {
                [&*module, &*resource].join(".")
            },
            module,
            resource,
            implied_provider: resource_type
                .split_once('_')
                .map_or(resource_type, |(prefix, _)| prefix),
            resource_type,
            resource_name: &addr.resource.name,
            resource_key: match &addr.key {
                InstanceKey::None | InstanceKey::Unknown => serde_json::Value::Null,
                InstanceKey::Int(index) => (*index).into(),
                InstanceKey::String(key) => (**key).into(),
            },
        }
    }
}

#[derive(Serialize)]
pub(super) struct JsonChange<'a> {
    resource: Resource<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_resource: Option<Resource<'a>>,
    pub(super) action: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    importing: Option<Importing<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generated_config: Option<&'a str>,
}

#[derive(Serialize)]
struct Importing<'a> {
    id: &'a str,
}

impl<'a> JsonChange<'a> {
    pub(super) fn new(change: &'a Change) -> Self {
        Self {
            resource: Resource::new(&change.addr.instance),
            previous_resource: change.moved_from.as_ref().map(Resource::new),
            action: match change.action {
                Action::NoOp if change.moved_from.is_some() => "move",
                Action::NoOp if change.import.is_some() => "import",
                action => action_name(action),
            },
            reason: change.reason.map(reason_name),
            importing: change.import.as_ref().map(|import| Importing { id: &import.id }),
            generated_config: change
                .import
                .as_ref()
                .and_then(|import| import.generated_config.as_deref()),
        }
    }
}

fn action_name(action: Action) -> &'static str {
    match action {
        Action::NoOp => "noop",
        Action::Create => "create",
        Action::Read => "read",
        Action::Open => "open",
        Action::Update => "update",
        Action::DeleteThenCreate | Action::CreateThenDelete | Action::ForgetThenCreate => "replace",
        Action::Delete => "delete",
        Action::Forget => "remove",
    }
}

/// The stream has shorter names than a plan for the reasons to replace.
fn reason_name(reason: Reason) -> &'static str {
    match reason {
        Reason::ReplaceBecauseTainted => "tainted",
        Reason::ReplaceBecauseCannotUpdate => "cannot_update",
        Reason::ReplaceByRequest => "requested",
        Reason::ReplaceByTriggers => "replace_triggered_by",
        _ => crate::json::reason_name(reason),
    }
}

#[derive(Serialize)]
pub(super) struct Summary {
    add: usize,
    change: usize,
    import: usize,
    remove: usize,
    forget: usize,
    operation: &'static str,
    /// Only for a plan that was allowed to defer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) complete: Option<bool>,
}

impl Summary {
    pub(super) fn new(
        Tally { import, add, change, destroy, forget }: Tally,
        operation: &'static str,
    ) -> Self {
        Self { add, change, import, remove: destroy, forget, operation, complete: None }
    }
}

#[derive(Default, Serialize)]
pub(super) struct JsonOutput<'a> {
    sensitive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    deprecated: Option<&'a str>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    ty: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'static str>,
}

impl<'a> JsonOutput<'a> {
    pub(super) fn planned(change: &OutputChange) -> Self {
        let sensitive = change.before_sensitive || change.after_sensitive;
        Self { sensitive, action: Some(action_name(change.action)), ..Self::default() }
    }

    /// A value that JSON cannot hold is left out; writing the state has reported it.
    pub(super) fn stored(output: &'a OutputValue) -> Self {
        let raw = |text| RawValue::from_string(text).ok();
        let value = Some(&output.value).filter(|_| !output.sensitive);
        Self {
            sensitive: output.sensitive,
            deprecated: output.deprecated.as_deref(),
            ty: raw(output.value.ty().to_json()),
            value: value.and_then(|value| raw(json::encode_plain(value).ok()?)),
            action: None,
        }
    }
}
