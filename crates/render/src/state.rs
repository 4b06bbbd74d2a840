//! State, as `show` and `state show` print it.

use purlin_model::{
    Attributes, Block, ModuleAddr, ModuleStep, Object, ObjectAddr, ResourceMode, ResourceName,
    Schemas, State,
};
use purlin_syntax::Diagnostic;
use purlin_value::{Marks, Type, Value, go_quote};
use rustc_hash::FxHashSet;

use crate::diff::{Diff, Layout};
use crate::text::{one_line, put, put_printable};
use crate::{Secrets, Style};

/// Every object, module by module, and then the outputs.
pub fn state(
    state: &State,
    schemas: &Schemas,
    secrets: Secrets,
    style: Style,
) -> Result<String, Diagnostic> {
    if state.is_empty() {
        return Ok("The state is empty.\n".to_owned());
    }
    let mut objects: Vec<_> = state.objects.iter().collect();
    // OpenTofu orders sibling modules as text, so `[10]` comes before `[2]`.
    objects.sort_by_cached_key(|(addr, _)| {
        addr.instance
            .module
            .0
            .iter()
            .map(|step| format!("{}{}", step.name, step.key))
            .collect::<Vec<_>>()
    });
    let mut out = String::new();
    let mut modules = FxHashSet::default();
    for (addr, object) in objects {
        out.push_str(gap(&addr.instance.module, &mut modules));
        out.push_str(&state_object(addr, object, schemas, secrets, style)?);
    }
    if !state.outputs.is_empty() {
        out.push_str("\n\nOutputs:\n\n");
    }
    for (name, output) in &state.outputs {
        let value = output.value.clone().with_marks(if output.sensitive {
            Marks::SENSITIVE
        } else {
            Marks::NONE
        });
        put!(out, "{} = ", one_line(name));
        Diff::of_value(&value, &nothing(), value.ty(), secrets).write_before(
            &mut out,
            Layout::Plain,
            style,
        );
        out.push('\n');
    }
    Ok(out)
}

/// The empty lines before an object: two if it opens a module inside one that has objects, none if
/// it opens any other module, and otherwise one.
fn gap<'a>(module: &'a ModuleAddr, seen: &mut FxHashSet<&'a [ModuleStep]>) -> &'static str {
    if !seen.insert(&module.0) {
        return "\n";
    }
    if (0..module.0.len()).any(|depth| seen.contains(&module.0[..depth])) { "\n\n" } else { "" }
}

/// One object, under a comment with its address.
pub fn state_object(
    addr: &ObjectAddr,
    object: &Object,
    schemas: &Schemas,
    secrets: Secrets,
    style: Style,
) -> Result<String, Diagnostic> {
    let (resource, provider) = (&addr.instance.resource, &object.provider.config.provider);
    let unreadable = |why: String| {
        Diagnostic::error("Cannot show an object in the state").about(addr).detail(why)
    };
    let schema =
        schemas.resource(provider, resource.mode, &resource.type_name).ok_or_else(|| {
            unreadable(format!(
                "The provider {provider} has no {} \"{}\".",
                resource.mode.noun(),
                resource.type_name
            ))
        })?;
    let value = decode(object, &schema.block).map_err(|why| {
        unreadable(why).hint("Run \"purlin apply -refresh-only\" to have the provider upgrade it.")
    })?;

    let mut out = String::new();
    match &addr.deposed {
        Some(key) => put_printable!(&mut out, "# {}: (deposed object {key})", addr.instance),
        None => {
            put_printable!(&mut out, "# {addr}:{}", if object.tainted { " (tainted)" } else { "" })
        }
    }
    out.push('\n');
    write_block_header(&mut out, resource);
    Diff::of_object(&value, &nothing(), Some(&schema.block), secrets).write_before(
        &mut out,
        Layout::Plain,
        style,
    );
    out.push('\n');
    Ok(out)
}

fn nothing() -> Value {
    Value::null(Type::Dynamic)
}

fn decode(object: &Object, schema: &Block) -> Result<Value, String> {
    let Attributes::Json(json) = &object.attributes else {
        return Err("It is stored in the format of Terraform 0.11.".to_owned());
    };
    let value = purlin_value::json::decode(json, schema.ty())
        .map_err(|problem| format!("It does not fit the provider's schema: {problem}."))?;
    let marks: Vec<_> =
        object.sensitive_paths.iter().map(|path| (path.clone(), Marks::SENSITIVE)).collect();
    Ok(value.mark_paths(&marks))
}

/// Writes `resource "type" "name" `.
pub(crate) fn write_block_header(out: &mut String, resource: &ResourceName) {
    out.push_str(if resource.mode == ResourceMode::Managed { "resource " } else { "data " });
    for label in [&resource.type_name, &resource.name] {
        go_quote(label, out);
        out.push(' ');
    }
}
