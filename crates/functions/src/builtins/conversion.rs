//! Functions that change a value's type or marks, or catch errors.

use purlin_value::{Marks, Type, Value, convert};

use super::{any, anything};
use crate::call::Call;
use crate::function::Returns::Inferred;
use crate::{CallError, Function};

/// A function that converts its argument to a type.
macro_rules! converter {
    ($name:literal, $description:literal, $ty:expr) => {
        Function::new(
            $name,
            $description,
            [any("v").or_null().or_dynamic().or_marked()],
            Inferred(|call| converted(call, $ty).map(|_| $ty)),
            |call| converted(call, $ty),
        )
        .nullable()
    };
}

pub(super) fn functions() -> Vec<Function> {
    let value = || [anything("value").or_marked()];
    vec![
        converter!("tobool", "Converts a value to a bool.", Type::Bool),
        converter!("tolist", "Converts a value to a list.", Type::list(Type::Dynamic)),
        converter!("tomap", "Converts a value to a map.", Type::map(Type::Dynamic)),
        converter!("tonumber", "Converts a value to a number.", Type::Number),
        converter!(
            "toset",
            "Converts a value to a set, which has no order and no duplicates.",
            Type::set(Type::Dynamic)
        ),
        converter!("tostring", "Converts a value to a string.", Type::String),
        Function::new(
            "ephemeralasnull",
            "Replaces every ephemeral part of a value by null.",
            value(),
            Type::Dynamic,
            |call| Ok(ephemeral_as_null(&call[0])),
        )
        .nullable(),
        Function::new(
            "issensitive",
            "Tells whether a value is sensitive.",
            value(),
            Type::Bool,
            |call| {
                let is_sensitive = call[0].marks().contains(Marks::SENSITIVE);
                Ok(if call[0].is_known() {
                    is_sensitive.into()
                } else {
                    Value::unknown(Type::Bool)
                })
            },
        ),
        Function::new(
            "nonsensitive",
            "Lets a sensitive value be shown.",
            value(),
            Type::Dynamic,
            |call| Ok(call[0].clone().without_marks(Marks::SENSITIVE)),
        )
        .nullable(),
        Function::new(
            "sensitive",
            "Hides a value from plans and logs.",
            value(),
            Type::Dynamic,
            |call| Ok(call[0].clone().with_marks(Marks::SENSITIVE)),
        )
        .nullable(),
        Function::new(
            "can",
            "Tells whether an expression evaluates without an error.",
            [any("expression").or_dynamic()],
            Type::Bool,
            needs_evaluator,
        ),
        Function::new(
            "try",
            "Returns the first of its arguments that evaluates without an error.",
            [],
            Type::Dynamic,
            needs_evaluator,
        )
        .variadic(any("expressions")),
        Function::new("list", "Removed.", [], Type::Dynamic, |_| {
            Err(CallError::new("this function no longer exists; write tolist([a, b]) instead"))
        })
        .variadic(anything("vals"))
        .removed(),
        Function::new("map", "Removed.", [], Type::Dynamic, |_| {
            Err(CallError::new("this function no longer exists; write tomap({ a = b }) instead"))
        })
        .variadic(anything("vals"))
        .removed(),
    ]
}

fn converted(call: &Call, ty: Type) -> Result<Value, CallError> {
    let failure = |error| {
        CallError::at(0, format!("cannot convert this {} to {ty}", call[0].ty())).detail(error)
    };
    convert(&call[0], &ty).map_err(failure)
}

fn ephemeral_as_null(value: &Value) -> Value {
    let kept_marks = value.marks().without(Marks::EPHEMERAL);
    if !value.is_known() {
        // It may yet become null, so nothing that was known about it holds.
        Value::unknown(value.ty().clone()).with_marks(kept_marks)
    } else if value.marks().contains(Marks::EPHEMERAL) {
        Value::null(value.ty().clone()).with_marks(kept_marks)
    } else {
        value.with_children(value.children().iter().map(ephemeral_as_null).collect())
    }
}

/// `try` and `can` take expressions, so only their signatures are here.
fn needs_evaluator(_: &Call) -> Result<Value, CallError> {
    Err(CallError::new("this function takes expressions, so only the evaluator can call it"))
}
