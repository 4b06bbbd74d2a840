//! Values from providers: what decodes has the type that it claims, and can be sent back.

use purlin_value::msgpack::{decode, encode};
use purlin_value::{Type, Value, conforms, json};

/// The input carries its own type, as a value of a dynamic attribute does.
pub(crate) fn check(input: &[u8]) {
    let Ok(value) = decode(input, &Type::Dynamic) else { return };
    check_types(&value);
    check_round_trip(&value, &Type::Dynamic);
    if let Ok(stored) = json::encode(&value, &Type::Dynamic) {
        let read = json::decode(&stored, &Type::Dynamic).expect("a stored value is read");
        assert_eq!(json::encode(&read, &Type::Dynamic).ok(), Some(stored), "a state would change");
    }
}

pub(crate) fn check_round_trip(value: &Value, ty: &Type) {
    let round_trip = |value: &Value| {
        let sent = encode(value, ty).expect("every value has a form in msgpack");
        decode(&sent, ty).expect("an encoded value decodes")
    };
    let read = round_trip(value);
    // An unknown may come back saying less.
    if value.is_wholly_known() {
        // The protocol does not carry a number's precision, so the first trip can change its digits.
        let expected = if has_inexact_number(value) { &round_trip(&read) } else { value };
        assert_eq!(read.try_equals(expected), Some(true), "{value:?} came back as {read:?}");
    }
}

fn has_inexact_number(value: &Value) -> bool {
    value.as_number().is_some_and(|number| number.to_i64().is_none())
        || value.children().iter().any(has_inexact_number)
}

fn check_types(value: &Value) {
    assert_eq!(value.type_depth(), Value::null(value.ty().clone()).type_depth());
    for child in value.children() {
        let fits = value.ty().element().is_none_or(|element| conforms(child.ty(), element));
        assert!(fits, "{child:?} is in a {}", value.ty());
        check_types(child);
    }
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    crate::samples::values().iter().flat_map(|value| encode(value, &Type::Dynamic)).collect()
}
