//! A state: its outputs, and its objects by module.

use purlin_model::{
    Attributes, OPENTOFU_VERSION, Object, ObjectAddr, OutputValue, Schema, Schemas, State,
};
use purlin_syntax::Diagnostic;
use purlin_value::{Marks, Value};

use super::checks;
use super::modules::ModuleTree;
use super::writer::Json;

pub(super) fn write(json: &mut Json, state: &State, schemas: &Schemas) {
    json.object(|json| {
        write_values(json, state, state.written_by.as_deref().unwrap_or(OPENTOFU_VERSION), schemas);
        if !state.is_empty() {
            checks::write(json, &state.checks);
        }
    });
}

/// The state inside a plan, which leaves the results of checks to the plan.
pub(super) fn write_prior(json: &mut Json, state: &State, schemas: &Schemas) {
    json.object(|json| write_values(json, state, OPENTOFU_VERSION, schemas));
}

fn write_values(json: &mut Json, state: &State, written_by: &str, schemas: &Schemas) {
    json.key("format_version").string("1.0");
    if state.is_empty() {
        return;
    }
    json.key("terraform_version").string(written_by);
    json.key("values").object(|json| {
        json.map("outputs", &state.outputs, |json, output| {
            json.object(|json| {
                write_output_flags(json, output);
                json.key("value").known_parts(&output.value);
                json.key("type").ty(output.value.ty());
            });
        });
        let tree = ModuleTree::of(&state.objects, |(addr, _)| &addr.instance.module);
        tree.write(json.key("root_module"), "", &|json, (addr, object)| {
            write_object(json, addr, object, schemas)
        });
    });
}

pub(super) fn write_output_flags(json: &mut Json, output: &OutputValue) {
    json.key("sensitive").literal(output.sensitive);
    json.text("deprecated", output.deprecated.as_deref());
}

fn write_object(json: &mut Json, addr: &ObjectAddr, object: &Object, schemas: &Schemas) {
    let provider = &object.provider.config.provider;
    let Some(schema) = json.schema(schemas, provider, &addr.instance.resource) else { return };
    let value = match decode(addr, object, &schema) {
        Ok(value) => value,
        Err(reason) => {
            let problem =
                Diagnostic::error("Cannot show an object in the state").about(addr).detail(reason);
            return json.fail(
                problem.hint("Run \"purlin apply -refresh-only\" to have the provider upgrade it."),
            );
        }
    };
    json.key("address").shown(&addr.instance);
    json.instance(&addr.instance, provider);
    // OpenTofu reports no version for a deposed object.
    json.key("schema_version").literal(if addr.deposed.is_some() {
        0
    } else {
        object.schema_version
    });
    json.attribute_values(&value);
    json.key("sensitive_values").sensitive_mask(&value, Some(&schema.block));
    let mut dependencies: Vec<_> = object.dependencies.iter().map(ToString::to_string).collect();
    dependencies.sort_unstable();
    json.list("depends_on", &dependencies, |json, block| json.string(block));
    json.flag("tainted", object.tainted);
    json.text("deposed_key", addr.deposed.as_ref().map(|key| &*key.0));
}

fn decode(addr: &ObjectAddr, object: &Object, schema: &Schema) -> Result<Value, String> {
    let Attributes::Json(text) = &object.attributes else {
        return Err("It is stored in the format of Terraform 0.11.".to_owned());
    };
    let (stored, current) = (object.schema_version, schema.version);
    if stored != current && addr.deposed.is_none() {
        return Err(format!(
            "It has schema version {stored}, and the provider has version {current}."
        ));
    }
    let value = purlin_value::json::decode(text, schema.block.ty())
        .map_err(|problem| format!("It does not fit the provider's schema: {problem}."))?;
    let marks: Vec<_> =
        object.sensitive_paths.iter().map(|path| (path.clone(), Marks::SENSITIVE)).collect();
    Ok(value.mark_paths(&marks))
}
