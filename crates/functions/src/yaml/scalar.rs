//! Decides what a YAML scalar means: YAML 1.1's words and timestamps, and YAML 1.2's numbers.

use purlin_value::{Number, Type, Value};

use crate::base64;
use crate::time::{Dialect, Timestamp};

pub(super) const STANDARD_TAGS: &str = "tag:yaml.org,2002:";
pub(super) const UNSUPPORTED_TAG: &str = "the tag is not supported here";
const MISMATCH: &str = "the scalar does not fit its tag";

pub(super) fn resolve(
    tag: Option<&str>,
    text: &str,
    is_quoted: bool,
) -> Result<Value, &'static str> {
    let tag = tag.map(|tag| tag.strip_prefix(STANDARD_TAGS).ok_or(UNSUPPORTED_TAG)).transpose()?;
    match tag {
        Some("str") => return Ok(text.into()),
        Some("binary") => return base64::decode(text).map(|_| text.into()).ok_or(MISMATCH),
        None | Some("bool" | "int" | "float" | "null" | "timestamp") => {}
        Some(_) => return Err(UNSUPPORTED_TAG),
    }
    // In OpenTofu the look of a scalar outranks the remaining tags: `!!int "5"` is a string.
    let could_be_special =
        text.chars().next().is_none_or(|first| "+-.0123456789~yYnNtTfFoO".contains(first));
    if is_quoted && could_be_special {
        return Ok(text.into());
    }
    if let Some(value) = word(text) {
        return Ok(value);
    }
    if is_number(text) {
        return number(text).ok_or("a number is out of range");
    }
    let timestamp =
        || Timestamp::parse(text, Dialect::Yaml).map(|time| Value::from(time.to_string()));
    match tag {
        None if matches!(text, ".nan" | ".NaN" | ".NAN") => Err("NaN is not a supported number"),
        None => Ok(timestamp().unwrap_or_else(|| text.into())),
        Some("int" | "float") => number(&text.replace('_', "")).ok_or(MISMATCH),
        Some("timestamp") => timestamp().ok_or(MISMATCH),
        Some("null") => Ok(Value::null(Type::Dynamic)),
        Some(_) => Err(MISMATCH),
    }
}

fn word(text: &str) -> Option<Value> {
    Some(match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            false.into()
        }
        "" | "~" | "null" | "Null" | "NULL" => Value::null(Type::Dynamic),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Number::INFINITY.into(),
        "-.inf" | "-.Inf" | "-.INF" => Number::NEG_INFINITY.into(),
        _ => return None,
    })
}

fn is_number(text: &str) -> bool {
    let all_digits =
        |digits: &str, radix| !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    match text.split_at_checked(2) {
        Some(("0o", digits)) => all_digits(digits, 8),
        Some(("0x", digits)) => all_digits(digits, 16),
        _ if text.starts_with('.') => Number::parse(text).is_ok(),
        // Rust's floats are YAML's, but for the words `inf` and `nan`.
        _ => {
            text.ends_with(|c: char| c == '.' || c.is_ascii_digit()) && text.parse::<f64>().is_ok()
        }
    }
}

/// A decimal number, or an integer of up to 64 bits with the prefix `0b`, `0o` or `0x`.
fn number(text: &str) -> Option<Value> {
    let (prefix, digits) =
        text.strip_prefix(['-', '+']).unwrap_or(text).split_at_checked(2).unwrap_or_default();
    let radix = match prefix {
        "0b" | "0B" => 2,
        "0o" | "0O" => 8,
        "0x" | "0X" => 16,
        _ => return Number::parse(text).ok().map(Value::from),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    Some(if text.starts_with('-') {
        0_i64.checked_sub_unsigned(magnitude)?.into()
    } else {
        Number::from(magnitude).into()
    })
}
