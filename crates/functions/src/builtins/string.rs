//! Functions on strings.

use purlin_value::{Type, Value};

use super::{number, string, strings};
use crate::call::Call;
use crate::limits::{MAX_ELEMENTS, check_elements, check_text};
use crate::unicode::{graphemes, to_lower, to_title, to_upper};
use crate::{CallError, Function};

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "chomp",
            "Removes line breaks from the end of a string.",
            [string("str")],
            Type::String,
            |call| Ok(call.str(0).trim_end_matches(['\r', '\n']).into()),
        ),
        Function::new(
            "endswith",
            "Tells whether a string ends with a suffix.",
            [string("str"), string("suffix")],
            Type::Bool,
            |call| Ok(call.str(0).ends_with(call.str(1)).into()),
        ),
        Function::new(
            "indent",
            "Adds spaces to the start of every line but the first.",
            [number("spaces"), string("str")],
            Type::String,
            indent,
        ),
        Function::new(
            "join",
            "Joins the strings of one or more lists, with a separator between them.",
            [string("separator")],
            Type::String,
            join,
        )
        .variadic(strings("lists")),
        Function::new(
            "lower",
            "Turns every letter to lower case.",
            [string("str")],
            Type::String,
            |call| Ok(call.str(0).chars().map(to_lower).collect::<String>().into()),
        ),
        Function::new(
            "split",
            "Cuts a string at every separator.",
            [string("separator"), string("str")],
            Type::list(Type::String),
            split,
        ),
        Function::new(
            "startswith",
            "Tells whether a string starts with a prefix.",
            [string("str").or_unknown(), string("prefix")],
            Type::Bool,
            starts_with,
        ),
        Function::new(
            "strcontains",
            "Tells whether a string contains another.",
            [string("str"), string("substr")],
            Type::Bool,
            |call| Ok(call.str(0).contains(call.str(1)).into()),
        )
        .nullable(),
        Function::new(
            "strrev",
            "Reverses the characters of a string.",
            [string("str")],
            Type::String,
            |call| {
                Ok(Vec::from_iter(graphemes(call.str(0)))
                    .into_iter()
                    .rev()
                    .collect::<String>()
                    .into())
            },
        ),
        Function::new(
            "substr",
            "Takes characters from a string. A negative offset counts from the end, and a negative length takes the rest.",
            [string("str"), number("offset"), number("length")],
            Type::String,
            substr,
        ),
        Function::new(
            "title",
            "Capitalises the first letter of every word.",
            [string("str")],
            Type::String,
            title,
        ),
        Function::new(
            "trim",
            "Removes the given characters from both ends of a string.",
            [string("str"), string("cutset")],
            Type::String,
            |call| Ok(call.str(0).trim_matches(|c| call.str(1).contains(c)).into()),
        ),
        Function::new(
            "trimprefix",
            "Removes a prefix, if the string starts with it.",
            [string("str"), string("prefix")],
            Type::String,
            |call| {
                Ok(call
                    .str(0)
                    .strip_prefix(call.str(1))
                    .map_or_else(|| call[0].clone(), Value::from))
            },
        ),
        Function::new(
            "trimspace",
            "Removes white space from both ends of a string.",
            [string("str")],
            Type::String,
            |call| Ok(call.str(0).trim().into()),
        ),
        Function::new(
            "trimsuffix",
            "Removes a suffix, if the string ends with it.",
            [string("str"), string("suffix")],
            Type::String,
            |call| {
                Ok(call
                    .str(0)
                    .strip_suffix(call.str(1))
                    .map_or_else(|| call[0].clone(), Value::from))
            },
        ),
        Function::new(
            "upper",
            "Turns every letter to upper case.",
            [string("str")],
            Type::String,
            |call| Ok(call.str(0).chars().map(to_upper).collect::<String>().into()),
        ),
    ]
}

fn indent(call: &Call) -> Result<Value, CallError> {
    let (spaces, text) = (call.count(0)?, call.str(1));
    check_text(text.len(), text.matches('\n').count().max(1), spaces)?;
    Ok(text.replace('\n', &("\n".to_owned() + &" ".repeat(spaces))).into())
}

fn join(call: &Call) -> Result<Value, CallError> {
    if call.args.len() < 2 {
        return Err(CallError::new("at least one list is required"));
    }
    if !call.args.iter().all(Value::is_wholly_known) {
        return Ok(Value::unknown(Type::String));
    }
    let mut parts = Vec::new();
    for (index, list) in call.args.iter().enumerate().skip(1) {
        for item in list.children() {
            parts.push(item.as_str().ok_or_else(|| CallError::at(index, "must not contain null"))?);
        }
    }
    check_text(parts.iter().map(|part| part.len()).sum(), parts.len(), call.str(0).len())?;
    Ok(parts.join(call.str(0)).into())
}

fn split(call: &Call) -> Result<Value, CallError> {
    let separator = call.str(0);
    check_elements(call.str(1).matches(separator).take(MAX_ELEMENTS + 1).count())?;
    // An empty separator also matches at both ends, where no piece is wanted.
    let pieces =
        call.str(1).split(separator).filter(|piece| !separator.is_empty() || !piece.is_empty());
    Ok(Value::list(Type::String, pieces.map(Value::from)))
}

fn starts_with(call: &Call) -> Result<Value, CallError> {
    let wanted = call.str(1);
    let start = call[0].as_str().or(call[0].refinement().prefix.as_deref()).unwrap_or("");
    let is_decided = call[0].is_known() || start.len() >= wanted.len();
    Ok(if is_decided { start.starts_with(wanted).into() } else { Value::unknown(Type::Bool) })
}

fn substr(call: &Call) -> Result<Value, CallError> {
    let (text, offset, length) = (call.str(0), call.int(1)?, call.int(2)?);
    let skipped = usize::try_from(offset)
        .unwrap_or_else(|_| graphemes(text).count().saturating_sub(offset.unsigned_abs() as usize));
    // In OpenTofu a length of zero takes the rest too, if the offset is negative.
    let taken = usize::try_from(length)
        .ok()
        .filter(|&length| length > 0 || offset >= 0)
        .unwrap_or(usize::MAX);
    Ok(graphemes(text).skip(skipped).take(taken).collect::<String>().into())
}

fn title(call: &Call) -> Result<Value, CallError> {
    let ends_word =
        |c: char| c.is_whitespace() || (c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_');
    let text = call.str(0);
    let pairs = " ".chars().chain(text.chars()).zip(text.chars());
    Ok(pairs
        .map(|(previous, c)| if ends_word(previous) { to_title(c) } else { c })
        .collect::<String>()
        .into())
}
