//! The signatures of the built-in functions. Their descriptions are Purlin's own.

use std::collections::BTreeMap;

use purlin_functions::{Function, Param};

use super::writer::Json;

pub(super) fn write(json: &mut Json) {
    let named = purlin_functions::all()
        .flat_map(|it| [(it.name.to_owned(), it), (format!("core::{}", it.name), it)]);
    json.object(|json| {
        json.key("format_version").string("1.0");
        json.map("function_signatures", named.collect::<BTreeMap<_, _>>(), write_function);
    });
}

fn write_function(json: &mut Json, function: &Function) {
    json.object(|json| {
        json.text("description", function.description);
        json.key("return_type").ty(&function.return_type());
        json.list("parameters", &function.signature.params, write_param);
        if let Some(variadic) = &function.signature.variadic {
            write_param(json.key("variadic_parameter"), variadic);
        }
    });
}

fn write_param(json: &mut Json, param: &Param) {
    json.object(|json| {
        json.text("name", &*param.name);
        json.flag("is_nullable", param.allow_null);
        json.key("type").ty(&param.ty);
    });
}
