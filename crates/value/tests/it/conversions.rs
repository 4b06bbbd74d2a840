use purlin_value::{Marks, Type, Value, convert, json, unify};

use crate::{replay, ty, value};

fn outcome(value: &Value, to: &str) -> String {
    convert(value, &ty(to)).map_or_else(|error| error.to_string(), |value| format!("{value:?}"))
}

#[test]
fn agrees_with_opentofu() {
    replay(include_str!("../data/conversions.txt"), |input| {
        let (kind, typed) = input.split_once(' ').unwrap();
        let from = json::decode(typed, &Type::Dynamic).unwrap();
        let converted = convert(&from, &ty(&format!(r#"["{kind}","dynamic"]"#))).ok()?;
        Some(json::encode(&converted, &Type::Dynamic).unwrap())
    });
}

#[test]
fn converts_or_says_why_not() {
    let object = r#"["object",{"a":"number","b":["list","bool"]},["b"]]"#;
    for (from, to, expected) in [
        ("1.50", r#""string""#, r#""1.5""#),
        (r#""1e3""#, r#""number""#, "1000"),
        (r#""0""#, r#""bool""#, "false"),
        (r#""x""#, r#""number""#, "a number is required"),
        ("true", r#""number""#, "a number is required, not a bool"),
        ("null", object, "null(object({a = number, b = list(bool)}))"),
        (r#"{"a":"1","c":2}"#, object, "{a = 1, b = null(list(bool))}"),
        ("{}", object, r#"attribute "a" is required"#),
        (r#"{"a":1,"b":[true,{}]}"#, object, ".b[1]: a bool is required, not an object"),
        (r#"{"k":["1","x"]}"#, r#"["map",["list","number"]]"#, ".k[1]: a number is required"),
        ("[1]", r#"["tuple",["number","bool"]]"#, "a tuple of length 2 is required, not 1"),
        ("[1,[]]", r#"["set","dynamic"]"#, "all elements of a set need one type"),
    ] {
        assert_eq!(outcome(&value(from), to), expected, "{from} to {to}");
    }
}

#[test]
fn a_map_needs_only_the_required_attributes() {
    let object = r#"["object",{"a":"number","b":["list","bool"]},["b"]]"#;
    let map = |key: &str| Value::map(Type::String, [(key, "1".into())]);
    assert_eq!(outcome(&map("a"), object), "{a = 1, b = null(list(bool))}");
    assert_eq!(outcome(&map("c"), object), r#"attribute "a" is required"#);
}

#[test]
fn marks_stay_and_marked_keys_stay_out_of_errors() {
    let secret = |text| value(text).with_marks(Marks::SENSITIVE);
    let list = Value::tuple([value("1"), secret("2")]);
    assert_eq!(outcome(&list, r#"["list","string"]"#), r#"list["1", (sensitive)]"#);
    assert_eq!(outcome(&list, r#"["set","string"]"#), "(sensitive)");
    for inner in [r#"{"hunter2":"x"}"#, r#"{"hunter2":[]}"#] {
        let message = outcome(&Value::tuple([secret(inner)]), r#"["list",["map","number"]]"#);
        assert!(message.starts_with("[0]: a number is required"), "{message}");
    }
}

#[test]
fn unknowns_keep_what_is_known_of_them() {
    let pair = Value::unknown(ty(r#"["tuple",["number","string"]]"#));
    assert_eq!(
        outcome(&pair, r#"["set","dynamic"]"#),
        "unknown(set(string), length >= 1, length <= 2)"
    );
    assert_eq!(
        outcome(&pair.not_null(), r#"["list","string"]"#),
        "list[unknown(string), unknown(string)]"
    );
    let set = Value::set(Type::String, ["a".into(), Value::dynamic()]);
    assert_eq!(outcome(&set, r#"["list","string"]"#), "unknown(list(string))");
}

#[test]
fn unifies_many_different_objects() {
    let types: Vec<_> = (0..5000).map(|n| Type::object([(n.to_string(), Type::Number)])).collect();
    assert_eq!(unify(&types), Some(Type::map(Type::Number)));
}
