use purlin_value::{Marks, Refinement, Type, Value};

use crate::value;

fn between(min: i64, max: i64) -> Refinement {
    Refinement::NOT_NULL.with_min(min.into(), true).with_max(max.into(), true)
}

#[test]
fn refining_narrows_and_collapses() {
    let length = |n| Refinement::NOT_NULL.with_length(n, Some(n));
    let prefix = |text| Refinement::NONE.with_prefix(text);
    let number = Value::unknown(Type::Number).refine(between(1, 5));
    let unknown = Value::unknown;
    for (value, limits, expected) in [
        (number.clone(), between(3, 9), "unknown(number, not null, >= 3, <= 5)"),
        (number, between(5, 9), "5"),
        (unknown(Type::String), prefix("ami-"), r#"unknown(string, starts "ami-")"#),
        (unknown(Type::String), prefix("cafe"), r#"unknown(string, starts "caf")"#),
        (unknown(Type::String), prefix("a"), "unknown(string)"),
        (unknown(Type::list(Type::Bool)), length(1), "list[unknown(bool)]"),
        (unknown(Type::map(Type::Bool)), length(0), "map{}"),
        (
            unknown(Type::set(Type::Bool)),
            length(2),
            "unknown(set(bool), not null, length >= 2, length <= 2)",
        ),
        (Value::dynamic(), Refinement::NOT_NULL, "unknown(any)"),
    ] {
        assert_eq!(format!("{:?}", value.refine(limits)), expected);
    }
}

#[test]
fn equality_uses_what_is_known() {
    let string = Value::unknown(Type::String);
    let id = string.clone().refine(Refinement::NOT_NULL.with_prefix("id-"));
    let small = Value::unknown(Type::Number).refine(between(1, 5));
    let pair = |a: &Value, b: &str| Value::tuple([a.clone(), value(b)]);
    for (a, b, expected) in [
        (string.clone(), value("null"), None),
        (string.clone(), value("1"), Some(false)),
        (string.clone(), string.clone(), None),
        (id.clone(), value("null"), Some(false)),
        (id.clone(), value(r#""""#), Some(false)),
        (id, value(r#""id-1""#), None),
        (small.clone(), value("5"), None),
        (small, value("6"), Some(false)),
        (Value::null(Type::Bool), value("null"), Some(true)),
        (Value::list(Type::Bool, []), value("[]"), Some(false)),
        (pair(&string, "1"), value(r#"["a",2]"#), None),
        (pair(&Value::dynamic(), "1"), value("[1]"), Some(false)),
        (value(r#"{"a":[null]}"#), value(r#"{"a":[null]}"#), Some(true)),
    ] {
        assert_eq!((a.try_equals(&b), b.try_equals(&a)), (expected, expected), "{a:?} == {b:?}");
    }
}

#[test]
fn equality_carries_inner_marks() {
    let list = Value::tuple([Value::int(1).with_marks(Marks::SENSITIVE)]);
    assert_eq!(list.equals(&value("[1]")), Value::bool(true).with_marks(Marks::SENSITIVE));
}

#[test]
fn a_set_with_unknowns_has_an_unknown_length() {
    let set = Value::set(Type::String, [Value::dynamic(), Value::dynamic(), "a".into()]);
    assert_eq!(format!("{:?}", set.length()), "unknown(number, not null, >= 1, <= 3)");
    assert_eq!(format!("{:?}", set.unknown_as_null()), r#"set["a", null(string)]"#);
}
