//! `terraform_data`: a resource that only keeps a value in the state.

use purlin_model::{Attributes, Problem};
use purlin_syntax::Diagnostic;
use purlin_value::{Path, Type, Value, json};
use uuid::Uuid;

use super::about_argument;
use super::schema::DATA;

pub(super) fn validate(config: &Value) -> Vec<Problem> {
    let is_set = |name: &&str| config.get(name).is_some_and(|value| !value.is_null());
    let refuse = |name| {
        let detail = format!("The resource computes {name:?}, so it cannot be set.");
        about_argument(name, Diagnostic::error("Read-only attribute").detail(detail))
    };
    ["id", "output"].into_iter().filter(is_set).map(refuse).collect()
}

/// The planned object, and the paths that force a replacement.
pub(super) fn plan(prior: &Value, proposed: Value) -> (Value, Vec<Path>) {
    let [id, input, _, triggers] = proposed.children() else { return (proposed, Vec::new()) };
    let unknown_output = || Value::unknown(input.ty().clone());
    let requires_replace = match prior.children() {
        [_, old_input, _, old_triggers] if old_triggers == triggers => {
            if old_input == input {
                return (proposed, Vec::new());
            }
            return (
                object(id.clone(), input.clone(), unknown_output(), triggers.clone()),
                Vec::new(),
            );
        }
        [] => Vec::new(),
        _ => vec![Path::new().attr("triggers_replace")],
    };
    let id = Value::unknown(Type::String).not_null();
    let output = if input.is_null() { input.clone() } else { unknown_output() };
    (object(id, input.clone(), output, triggers.clone()), requires_replace)
}

pub(super) fn apply(planned: Value) -> Value {
    let [id, input, output, triggers] = planned.children() else { return planned };
    let new_id =
        || Value::string(Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()));
    let id = if id.is_known() { id.clone() } else { new_id() };
    let output = if output.is_known() { output } else { input };
    object(id, input.clone(), output.clone(), triggers.clone())
}

pub(super) fn import(id: &str) -> Value {
    object(id.into(), unset(), unset(), unset())
}

pub(super) fn decode(stored: &Attributes) -> Result<Value, Diagnostic> {
    decode_as(stored, DATA.block.ty())
}

/// Takes over a `null_resource`, whose `triggers` become `triggers_replace`.
pub(super) fn move_from(type_name: &str, stored: &Attributes) -> Result<Value, Diagnostic> {
    if type_name != "null_resource" {
        return Err(Diagnostic::error("Unsupported move").detail(format!(
            "A {type_name} cannot become a terraform_data; only a null_resource can."
        )));
    }
    let ty = Type::object([("id", Type::String), ("triggers", Type::map(Type::String))]);
    let old = decode_as(stored, &ty)?;
    let id = old.get("id").cloned().unwrap_or_else(|| Value::null(Type::String));
    let triggers = old.get("triggers").and_then(Value::fields).map_or_else(unset, |fields| {
        Value::object(fields.iter().map(|(name, value)| (name.clone(), value.clone())))
    });
    Ok(object(id, unset(), unset(), triggers))
}

fn decode_as(stored: &Attributes, ty: &Type) -> Result<Value, Diagnostic> {
    let reason = match stored {
        Attributes::Json(text) => match json::decode_lenient(text, ty) {
            Ok(value) => return Ok(value),
            Err(error) => error.to_string(),
        },
        Attributes::Flat(_) => "it is in the flat form of Terraform 0.11".to_owned(),
    };
    let detail = format!("The stored object cannot be read: {reason}.");
    Err(Diagnostic::error("Invalid object in state").detail(detail))
}

/// The attributes, in the order of their names.
fn object(id: Value, input: Value, output: Value, triggers_replace: Value) -> Value {
    let shape = DATA.block.ty().as_object().expect("a block's type is an object");
    Value::object_of(shape, [id, input, output, triggers_replace])
}

fn unset() -> Value {
    Value::null(Type::Dynamic)
}
