//! Values to msgpack. Writing to a `ByteBuf` cannot fail, so its results are dropped.

use rmp::encode::{self as put, ByteBuf};

use super::{
    MAX, MAX_LENGTH, MAX_REFINEMENT_BYTES, MIN, MIN_LENGTH, NULLNESS, PREFIX, REFINED_UNKNOWN,
};
use crate::codec::{child_type, fit};
use crate::{Kind, Number, PathError, Refinement, Type, Value};

const PLAIN_UNKNOWN: [u8; 3] = [0xd4, 0, 0];
const MAX_PREFIX_BYTES: usize = 256;

/// Encodes a value so that [`decode`](super::decode) with the same type restores it. Marks are
/// ignored.
pub fn encode(value: &Value, ty: &Type) -> Result<Vec<u8>, PathError> {
    let mut out = ByteBuf::with_capacity(256);
    write_value(&*fit(value, ty)?, ty, &mut out);
    Ok(out.into_vec())
}

fn write_value(value: &Value, ty: &Type, out: &mut ByteBuf) {
    if ty.is_dynamic() && !value.ty().is_dynamic() {
        _ = put::write_array_len(out, 2);
        _ = put::write_bin(out, value.ty().to_json().as_bytes());
        return write_value(value, value.ty(), out);
    }
    match value.kind() {
        Kind::Null => _ = put::write_nil(out),
        Kind::Unknown => write_unknown(value.refinement(), out),
        Kind::Bool(value) => _ = put::write_bool(out, value),
        Kind::Number(number) => write_number(number, out),
        Kind::String(text) => _ = put::write_str(out, text),
        Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
            _ = put::write_array_len(out, items.len() as u32);
            for (index, item) in items.iter().enumerate() {
                write_value(item, child_type(ty, index), out);
            }
        }
        Kind::Map(fields) | Kind::Object(fields) => {
            _ = put::write_map_len(out, fields.len() as u32);
            for (index, (key, item)) in fields.iter().enumerate() {
                _ = put::write_str(out, key);
                write_value(item, child_type(ty, index), out);
            }
        }
    }
}

fn write_number(number: &Number, out: &mut ByteBuf) {
    if let Some(integer) = number.to_i64() {
        _ = put::write_sint(out, integer);
    } else if let Some(float) = number.to_exact_f64().filter(|_| !number.is_integer()) {
        _ = put::write_f64(out, float);
    } else {
        _ = put::write_str(out, &number.to_string());
    }
}

fn write_unknown(limits: &Refinement, out: &mut ByteBuf) {
    let body = (*limits != Refinement::NONE).then(|| refinement_map(limits));
    // Saying less about an unknown is always safe; an empty or oversized map is refused.
    match body.filter(|body| (2..=MAX_REFINEMENT_BYTES).contains(&body.len())) {
        Some(body) => {
            _ = put::write_ext_meta(out, body.len() as u32, REFINED_UNKNOWN);
            out.as_mut_vec().extend(body);
        }
        None => out.as_mut_vec().extend(PLAIN_UNKNOWN),
    }
}

fn refinement_map(limits: &Refinement) -> Vec<u8> {
    const EMPTY_MAP: u8 = 0x80;
    let mut map = ByteBuf::from_vec(vec![EMPTY_MAP]);
    let mut entry = |key, write: &dyn Fn(&mut ByteBuf)| {
        // A short map's first byte counts its entries.
        map.as_mut_vec()[0] += 1;
        _ = put::write_sint(&mut map, key);
        write(&mut map);
    };
    if limits.not_null {
        entry(NULLNESS, &|out| _ = put::write_bool(out, false));
    }
    if let Some(prefix) = &limits.prefix {
        let cut = prefix.floor_char_boundary(MAX_PREFIX_BYTES - 1);
        let short = (prefix.len() > MAX_PREFIX_BYTES)
            .then(|| Refinement::NONE.with_prefix(&prefix[..cut]).prefix)
            .flatten();
        entry(PREFIX, &|out| _ = put::write_str(out, short.as_ref().unwrap_or(prefix)));
    }
    for (key, bound) in [(MIN, &limits.min), (MAX, &limits.max)] {
        let Some(bound) = bound else { continue };
        entry(key, &|out| {
            _ = put::write_array_len(out, 2);
            write_number(&bound.value, out);
            _ = put::write_bool(out, bound.inclusive);
        });
    }
    let min_length = Some(limits.min_length).filter(|length| *length > 0);
    for (key, length) in [(MIN_LENGTH, min_length), (MAX_LENGTH, limits.max_length)] {
        let Some(length) = length else { continue };
        entry(key, &|out| _ = put::write_uint(out, length as u64));
    }
    map.into_vec()
}
