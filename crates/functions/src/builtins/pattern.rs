//! Functions that match regular expressions.

use std::sync::Arc;

use purlin_value::{Type, Value};

use super::string;
use crate::call::Call;
use crate::function::Returns::Inferred;
use crate::limits::{check_elements, check_text};
use crate::regex::{Match, Regex};
use crate::{CallError, Function};

pub(super) fn functions() -> Vec<Function> {
    let params = || [string("pattern"), string("string")];
    vec![
        Function::new(
            "regex",
            "Returns the first match of a regular expression: its text, or a tuple or object of its groups.",
            params(),
            Inferred(match_type),
            first_match,
        ),
        Function::new(
            "regexall",
            "Lists every match of a regular expression.",
            params(),
            Inferred(|call| match_type(call).map(Type::list)),
            all_matches,
        ),
        Function::new(
            "replace",
            "Replaces every occurrence of a string, or of a regular expression written between slashes.",
            [string("str"), string("substr"), string("replace")],
            Type::String,
            replace,
        ),
    ]
}

fn compile(call: &Call, index: usize, pattern: &str) -> Result<Arc<Regex>, CallError> {
    Regex::cached(pattern).map_err(|problem| {
        call.reject(index, format!("is not a valid regular expression, as {problem}"))
    })
}

fn match_type(call: &Call) -> Result<Type, CallError> {
    let Some(pattern) = call[0].as_str() else { return Ok(Type::Dynamic) };
    type_of_groups(&*compile(call, 0, pattern)?)
}

fn type_of_groups(regex: &Regex) -> Result<Type, CallError> {
    let groups = regex.group_names();
    match groups.iter().flatten().count() {
        _ if groups.is_empty() => Ok(Type::String),
        0 => Ok(Type::tuple(groups.iter().map(|_| Type::String))),
        named if named < groups.len() => {
            Err(CallError::at(0, "must not mix named and unnamed groups"))
        }
        _ => Ok(Type::object(groups.iter().flatten().map(|name| (name.as_str(), Type::String)))),
    }
}

fn first_match(call: &Call) -> Result<Value, CallError> {
    let regex = compile(call, 0, call.str(0))?;
    let ty = type_of_groups(&regex)?;
    let found = regex
        .matches(call.str(1))
        .next()
        .ok_or_else(|| call.reject(1, "does not match the pattern"))?;
    Ok(match_value(&regex, &found, &ty))
}

fn all_matches(call: &Call) -> Result<Value, CallError> {
    let regex = compile(call, 0, call.str(0))?;
    let ty = type_of_groups(&regex)?;
    let mut items = Vec::new();
    for found in regex.matches(call.str(1)) {
        items.push(match_value(&regex, &found, &ty));
        check_elements(items.len() * regex.group_names().len().max(1))?;
    }
    Ok(Value::list(ty, items))
}

fn match_value(regex: &Regex, found: &Match, ty: &Type) -> Value {
    let group = |number| found.group(number).map_or(Value::null(Type::String), Value::from);
    let groups = (1..=regex.group_names().len()).map(group);
    match ty {
        Type::Tuple(_) => Value::tuple(groups),
        Type::Object(_) => {
            Value::object(regex.group_names().iter().flatten().map(String::as_str).zip(groups))
        }
        _ => group(0),
    }
}

fn replace(call: &Call) -> Result<Value, CallError> {
    let (text, old, new) = (call.str(0), call.str(1), call.str(2));
    if let Some(pattern) = old.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        return Ok(compile(call, 1, pattern)?.replace_all(text, new)?.into());
    }
    check_text(text.len(), text.matches(old).count(), new.len().saturating_sub(old.len()))?;
    Ok(text.replace(old, new).into())
}
