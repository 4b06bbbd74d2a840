//! `provider::terraform::*`: functions between values and source text.

use std::sync::Arc;

use purlin_lang::{attributes_to_source, evaluate_constant, to_source};
use purlin_model::{FunctionError, FunctionSchema, ParamSchema};
use purlin_syntax::{Sources, is_identifier, parse_file};
use purlin_value::{Kind, Str, Type, Value};

struct Function {
    name: &'static str,
    summary: &'static str,
    param: (&'static str, Type),
    returns: Type,
    run: fn(&Value) -> Result<Value, String>,
}

static FUNCTIONS: [Function; 3] = [
    Function {
        name: "decode_tfvars",
        summary: "Reads the text of a .tfvars file as an object.",
        param: ("content", Type::String),
        returns: Type::Dynamic,
        run: decode_tfvars,
    },
    Function {
        name: "encode_expr",
        summary: "Writes a value as an expression.",
        param: ("expr", Type::Dynamic),
        returns: Type::String,
        run: encode_expr,
    },
    Function {
        name: "encode_tfvars",
        summary: "Writes an object as the text of a .tfvars file.",
        param: ("input", Type::Dynamic),
        returns: Type::String,
        run: encode_tfvars,
    },
];

pub(super) fn names() -> Vec<Str> {
    FUNCTIONS.iter().map(|function| function.name.into()).collect()
}

pub(super) fn schema(name: &str) -> Option<Arc<FunctionSchema>> {
    let function = find(name)?;
    let param = ParamSchema {
        name: function.param.0.to_owned(),
        ty: function.param.1.clone(),
        allow_null: false,
        allow_unknown: false,
        description: String::new(),
    };
    Some(Arc::new(FunctionSchema {
        params: vec![param],
        variadic: None,
        returns: function.returns.clone(),
        summary: function.summary.to_owned(),
        description: function.summary.to_owned(),
        deprecation_message: String::new(),
    }))
}

pub(super) fn call(name: &str, args: &[Value]) -> Result<Value, FunctionError> {
    let (Some(function), [argument]) = (find(name), args) else {
        let message = format!("there is no function {name:?} of {} arguments", args.len());
        return Err(FunctionError { message, argument: None });
    };
    let result = match argument.is_wholly_known() {
        true => (function.run)(argument),
        false => Err("part of the value is not known until apply".to_owned()),
    };
    result.map_err(|message| FunctionError { message, argument: Some(0) })
}

fn find(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

// Marks do not reach a provider, so any argument may be a secret: no message here quotes one.

fn decode_tfvars(content: &Value) -> Result<Value, String> {
    let file = Sources::default().add("", content.as_str().ok_or("a string is required")?);
    let (body, mut diagnostics) = parse_file(&file);
    let (attributes, more) = body.attributes();
    diagnostics.extend(more);
    let object = Value::object(attributes.iter().map(|attribute| {
        (&*attribute.name.name, evaluate_constant(&attribute.expr, &mut diagnostics))
    }));
    let Some(error) = diagnostics.iter().find(|diagnostic| diagnostic.is_error()) else {
        return Ok(object);
    };
    let line = error.span.map_or(1, |span| file.position(span.start).line);
    Err(format!("line {line} is not valid in a .tfvars file: {}", error.summary))
}

fn encode_expr(value: &Value) -> Result<Value, String> {
    Ok(to_source(value).into())
}

fn encode_tfvars(value: &Value) -> Result<Value, String> {
    let Kind::Object(fields) = value.kind() else {
        return Err(format!("an object is required, not {}", value.ty().with_article()));
    };
    if !fields.keys().iter().all(|name| is_identifier(name)) {
        return Err("every attribute's name must be valid as the name of a variable".to_owned());
    }
    Ok(attributes_to_source(fields).into())
}
