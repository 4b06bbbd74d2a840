//! Msgpack to values.

use std::borrow::Cow;
use std::sync::Arc;

use super::reader::{Reader, Token};
use super::{
    MAX, MAX_LENGTH, MAX_REFINEMENT_BYTES, MIN, MIN_LENGTH, NULLNESS, PREFIX, REFINED_UNKNOWN,
};
use crate::codec::{Attributes, collect, descend, element_type, required, unexpected_attribute};
use crate::{Bound, Number, ObjectType, PathError, PathStep, Refinement, Type, Value, normalize};

type Decoded = Result<Value, PathError>;

/// Decodes a value of a type. An object must have exactly the type's attributes.
pub fn decode(bytes: &[u8], ty: &Type) -> Decoded {
    value(&mut Reader(bytes), ty, 0)
}

fn value(reader: &mut Reader<'_>, ty: &Type, depth: usize) -> Decoded {
    match (reader.token()?, ty) {
        (Token::Array(length), Type::List(_) | Type::Set(_) | Type::Tuple(_)) => {
            sequence(reader, length, ty, descend(depth)?)
        }
        (Token::Map(length), Type::Map(_)) => map(reader, length, ty, descend(depth)?),
        (Token::Map(length), Type::Object(shape)) => object(reader, length, shape, descend(depth)?),
        (Token::Array(2), Type::Dynamic) => {
            let ty = Type::from_json(&text(reader)?)?;
            value(reader, &ty, if ty.is_dynamic() { descend(depth)? } else { depth })
        }
        (token, _) => leaf(token, ty),
    }
}

fn leaf(token: Token<'_>, ty: &Type) -> Decoded {
    Ok(match (token, ty) {
        (Token::Nil, _) => Value::null(ty.clone()),
        (Token::Extension(_, [] | [_]), _) => Value::unknown(ty.clone()),
        (Token::Extension(REFINED_UNKNOWN, body), _) => refined_unknown(body, ty)
            .ok_or_else(|| PathError::new("an unknown value has invalid refinements"))?,
        (Token::Bool(value), Type::Bool) => Value::bool(value),
        (Token::Number(number), Type::Number) => Value::number(number),
        (Token::Bytes(bytes), Type::Number) => Value::number(Number::parse(&lossy(bytes))?),
        (Token::Bytes(bytes), Type::String) => Value::string(lossy(bytes)),
        (_, Type::Dynamic) => return Err(PathError::new("a type and a value are required")),
        _ => return Err(required(ty)),
    })
}

fn sequence(reader: &mut Reader<'_>, length: usize, ty: &Type, depth: usize) -> Decoded {
    let mut items = Vec::with_capacity(length.min(1024));
    for index in 0..length {
        let item = value(reader, element_type(ty, index)?, depth);
        items.push(item.map_err(|error| error.within(PathStep::Index(index.into())))?);
    }
    collect(ty, Vec::new(), items)
}

fn map(reader: &mut Reader<'_>, length: usize, ty: &Type, depth: usize) -> Decoded {
    let (mut keys, mut items) = (Vec::new(), Vec::new());
    for index in 0..length {
        let key = text(reader)?;
        let item = value(reader, element_type(ty, index)?, depth);
        items.push(item.map_err(|error| error.within(PathStep::Index(Value::string(&key))))?);
        keys.push(key.into());
    }
    collect(ty, keys, items)
}

fn object(
    reader: &mut Reader<'_>,
    length: usize,
    shape: &Arc<ObjectType>,
    depth: usize,
) -> Decoded {
    if length != shape.len() {
        let message =
            format!("an object with {} attributes is required, not {length}", shape.len());
        return Err(PathError::new(message));
    }
    let mut attributes = Attributes::new(shape);
    for _ in 0..length {
        let name = text(reader)?;
        let index = attributes.find(&name).ok_or_else(|| unexpected_attribute(&name))?;
        let item = value(reader, &shape.types()[index], depth);
        attributes.set(index, item.map_err(|error| error.within(PathStep::Attr(name.into())))?);
    }
    Ok(Value::object_of(shape, attributes.into_values()))
}

fn refined_unknown(body: &[u8], ty: &Type) -> Option<Value> {
    let reader = &mut Reader(Some(body).filter(|body| body.len() <= MAX_REFINEMENT_BYTES)?);
    let Token::Map(entries) = reader.token().ok()? else { return None };
    let read = |reader: &mut Reader<'_>, ty| match reader.token().ok()? {
        // Refinements are known, which also keeps them from nesting.
        Token::Extension(..) => None,
        token => leaf(token, &ty).ok(),
    };
    let length = |reader: &mut Reader<'_>| read(reader, Type::Number)?.as_i64()?.try_into().ok();
    let bound = |reader: &mut Reader<'_>| {
        let Token::Array(2) = reader.token().ok()? else { return None };
        let (value, inclusive) = (read(reader, Type::Number)?, read(reader, Type::Bool)?);
        Some(Bound { value: value.as_number()?.clone(), inclusive: inclusive.as_bool()? })
    };
    let mut limits = Refinement::NONE;
    for _ in 0..entries {
        let Token::Number(key) = reader.token().ok()? else { return None };
        match key.to_i64()? {
            NULLNESS => match reader.token().ok()? {
                Token::Bool(true) if !ty.is_dynamic() => return Some(Value::null(ty.clone())),
                Token::Bool(is_null) => limits.not_null = !is_null,
                _ => return None,
            },
            PREFIX => limits.prefix = Some(normalize(&text(reader).ok()?).into()),
            MIN => limits.min = Some(bound(reader)?),
            MAX => limits.max = Some(bound(reader)?),
            MIN_LENGTH => limits.min_length = length(reader)?,
            MAX_LENGTH => limits.max_length = Some(length(reader)?),
            _ => reader.skip().ok()?,
        }
    }
    Some(Value::unknown(ty.clone()).refine(limits))
}

fn text<'a>(reader: &mut Reader<'a>) -> Result<Cow<'a, str>, PathError> {
    match reader.token()? {
        Token::Bytes(bytes) => Ok(lossy(bytes)),
        _ => Err(required(&Type::String)),
    }
}

/// Providers can send any bytes as a string. OpenTofu replaces each bad one as it writes state.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let pieces = bytes.utf8_chunks().flat_map(|chunk| {
            std::iter::once(chunk.valid()).chain(chunk.invalid().iter().map(|_| "\u{fffd}"))
        });
        Cow::Owned(pieces.collect())
    })
}
