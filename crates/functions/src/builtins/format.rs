//! `format` and `formatlist`.

use purlin_value::{Refinement, Type, Value};

use super::{anything, is_sequence, string};
use crate::call::Call;
use crate::limits::check_text;
use crate::{CallError, Function, printf};

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "format",
            "Fills the verbs of a format, such as %s and %05.1f, with values.",
            [string("format")],
            Type::String,
            format,
        )
        .variadic(anything("args")),
        Function::new(
            "formatlist",
            "Formats once for each element of the arguments that are lists.",
            [string("format")],
            Type::list(Type::String),
            format_list,
        )
        .variadic(anything("args")),
    ]
}

fn format(call: &Call) -> Result<Value, CallError> {
    let (format, args) = (call.str(0), Vec::from_iter(&call.args[1..]));
    if args.iter().all(|arg| arg.is_wholly_known()) {
        return printf::format(format, &args).map(Value::from);
    }
    let prefix = format.split_once('%').map_or("", |(prefix, _)| prefix);
    Ok(Value::unknown(Type::String).refine(Refinement::NONE.with_prefix(prefix)))
}

fn format_list(call: &Call) -> Result<Value, CallError> {
    let Some(rows) = row_count(call)? else { return Ok(Value::unknown(Type::list(Type::String))) };
    let (mut items, mut bytes) = (Vec::with_capacity(rows), 0);
    for row in 0..rows {
        let args: Vec<_> = call.args[1..]
            .iter()
            .map(|arg| arg.elements().map_or(arg, |items| &items[row]))
            .collect();
        if args.iter().all(|arg| arg.is_wholly_known()) {
            let text = printf::format(call.str(0), &args)?;
            check_text(bytes, 1, text.len())?;
            bytes += text.len();
            items.push(text.into());
        } else {
            items.push(Value::unknown(Type::String).not_null());
        }
    }
    Ok(Value::list(Type::String, items))
}

/// The length that the lists among the arguments share, unless unknowns keep them from being listed.
fn row_count(call: &Call) -> Result<Option<usize>, CallError> {
    let (mut rows, mut can_list) = (None, true);
    for (index, arg) in call.args.iter().enumerate().filter(|(_, arg)| !arg.is_null()) {
        if is_sequence(arg.ty()) {
            let length = arg.length().as_i64();
            can_list &= arg.is_known() && length.is_some();
            if length.is_some_and(|length| *rows.get_or_insert(length) != length) {
                return Err(CallError::at(
                    index,
                    "must have as many elements as the lists before it",
                ));
            }
        }
        can_list &= !arg.ty().is_dynamic();
    }
    Ok(can_list.then(|| rows.unwrap_or(1) as usize))
}
