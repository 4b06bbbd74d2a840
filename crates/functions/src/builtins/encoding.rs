//! Functions that encode and decode text and documents.

use std::sync::Arc;

use purlin_value::{ObjectType, Refinement, Type, Value, json};

use super::{any, anything, decoded_text, string};
use crate::call::Call;
use crate::charset::Charset;
use crate::function::Returns::Inferred;
use crate::limits::{MAX_ELEMENTS, MAX_TEXT, check_elements, check_text};
use crate::{CallError, Function, base64, csv, gzip, yaml};

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "base64decode",
            "Decodes Base64 to text.",
            [string("str").or_marked()],
            Type::String,
            |call| Ok(decoded_text(call.base64(0)?)?.with_marks(call.marks())),
        ),
        Function::new(
            "base64encode",
            "Encodes text as Base64.",
            [string("str")],
            Type::String,
            |call| Ok(base64::encode(call.str(0)).into()),
        ),
        Function::new(
            "base64gunzip",
            "Decodes Base64 and decompresses the result with gzip.",
            [string("str").or_marked()],
            Type::String,
            gunzip,
        ),
        Function::new(
            "base64gzip",
            "Compresses text with gzip and encodes the result as Base64.",
            [string("str")],
            Type::String,
            |call| Ok(base64::encode(gzip::compress(call.str(0).as_bytes())).into()),
        ),
        Function::new(
            "csvdecode",
            "Reads CSV with a header line into a list of objects.",
            [string("str")],
            Type::Dynamic,
            csv_decode,
        ),
        Function::new(
            "jsondecode",
            "Reads a JSON document.",
            [string("str")],
            Inferred(json_type),
            json_decode,
        )
        .nullable(),
        Function::new(
            "jsonencode",
            "Writes a value as JSON.",
            [anything("val")],
            Type::String,
            json_encode,
        ),
        Function::new(
            "textdecodebase64",
            "Decodes Base64 that holds text in the named character encoding.",
            [string("source"), string("encoding")],
            Type::String,
            text_decode,
        ),
        Function::new(
            "textencodebase64",
            "Writes text in the named character encoding, and encodes that as Base64.",
            [string("string"), string("encoding")],
            Type::String,
            text_encode,
        ),
        Function::new(
            "urldecode",
            "Undoes the escaping of a URL's query.",
            [string("str")],
            Type::String,
            url_decode,
        ),
        Function::new(
            "urlencode",
            "Escapes text for use in a URL's query.",
            [string("str")],
            Type::String,
            url_encode,
        ),
        Function::new(
            "yamldecode",
            "Reads a single YAML document.",
            [string("src")],
            Type::Dynamic,
            |call| yaml::decode(call.str(0)),
        )
        .nullable(),
        Function::new(
            "yamlencode",
            "Writes a value as YAML.",
            [any("value").or_null().or_dynamic()],
            Type::String,
            |call| {
                Ok(if call[0].is_wholly_known() {
                    yaml::encode(&call[0])?.into()
                } else {
                    Value::unknown(Type::String)
                })
            },
        )
        .nullable(),
    ]
}

fn gunzip(call: &Call) -> Result<Value, CallError> {
    let bytes = gzip::decompress(&call.base64(0)?, MAX_TEXT + 1);
    let bytes =
        bytes.map_err(|error| CallError::at(0, "does not hold valid gzip data").detail(error))?;
    check_text(0, bytes.len(), 1)?;
    Ok(decoded_text(bytes)?.with_marks(call.marks()))
}

/// Checks a document's number of elements before any is built: each takes many times its text.
fn check_separators(text: &str, separators: &[u8], escape: Option<u8>) -> Result<(), CallError> {
    if text.len() <= MAX_ELEMENTS {
        return Ok(());
    }
    let (mut bytes, mut is_quoted, mut count) = (text.bytes(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            _ if Some(byte) == escape => _ = bytes.next(),
            _ => count += usize::from(!is_quoted && separators.contains(&byte)),
        }
    }
    check_elements(count)
}

fn json_decode(call: &Call) -> Result<Value, CallError> {
    check_separators(call.str(0), b",[{", Some(b'\\'))?;
    json::decode_document(call.str(0))
        .map_err(|error| CallError::at(0, "cannot be decoded").detail(error))
}

fn csv_decode(call: &Call) -> Result<Value, CallError> {
    check_separators(call.str(0), b",\n", None)?;
    let invalid = |(line, problem): (usize, &str)| {
        CallError::at(0, "is not valid CSV").detail(format!("line {line}: {problem}"))
    };
    let records = csv::parse(call.str(0)).map_err(invalid)?;
    let (header, rows) =
        records.split_first().ok_or_else(|| CallError::at(0, "has no header line"))?;
    let shape =
        Arc::new(ObjectType::new(header.fields.iter().map(|name| (name.as_str(), Type::String))));
    if shape.len() < header.fields.len() {
        return Err(invalid((header.line, "two columns have the same name")));
    }
    if let Some(row) = rows.iter().find(|row| row.fields.len() != shape.len()) {
        return Err(invalid((row.line, "there must be as many fields as in the header")));
    }
    let mut columns = Vec::from_iter(0..shape.len());
    columns.sort_by_key(|&column| shape.index_of(&header.fields[column]));
    let object = |row: &csv::Record| {
        Value::object_of(&shape, columns.iter().map(|&column| row.fields[column].as_str().into()))
    };
    Ok(Value::list(Type::Object(shape.clone()), rows.iter().map(object)))
}

/// The first character of an unknown document can settle its type.
fn json_type(call: &Call) -> Result<Type, CallError> {
    match call[0].refinement().prefix.as_deref().and_then(|prefix| prefix.trim().chars().next()) {
        None | Some('{' | '[' | 'n') => Ok(Type::Dynamic),
        Some('"') => Ok(Type::String),
        Some('t' | 'f') => Ok(Type::Bool),
        Some('-' | '.' | '0'..='9') => Ok(Type::Number),
        Some(_) => Err(CallError::at(0, "does not start like JSON")),
    }
}

fn json_encode(call: &Call) -> Result<Value, CallError> {
    let value = &call[0];
    if value.is_wholly_known() {
        let text = json::encode_plain(value)
            .map_err(|error| CallError::at(0, "cannot be written as JSON").detail(error));
        return text.map(Value::from);
    }
    let prefix = match value.ty() {
        _ if value.could_be_null() => "",
        Type::String => "\"",
        Type::Map(_) | Type::Object(_) => "{",
        Type::List(_) | Type::Set(_) | Type::Tuple(_) => "[",
        Type::Bool | Type::Number | Type::Dynamic => "",
    };
    Ok(Value::unknown(Type::String).refine(Refinement::NONE.with_prefix(prefix)))
}

fn charset(call: &Call) -> Result<Charset, CallError> {
    Charset::named(call.str(1))
        .ok_or_else(|| call.reject(1, "is not the IANA name of a supported encoding"))
}

fn text_decode(call: &Call) -> Result<Value, CallError> {
    let text = charset(call)?
        .decode(&call.base64(0)?)
        .filter(|text| !text.contains(char::REPLACEMENT_CHARACTER));
    text.map(Value::from)
        .ok_or_else(|| CallError::at(0, "holds bytes that are not valid in the encoding"))
}

fn text_encode(call: &Call) -> Result<Value, CallError> {
    let bytes = charset(call)?
        .encode(call.str(0))
        .ok_or_else(|| CallError::at(0, "has characters that the encoding lacks"))?;
    Ok(base64::encode(bytes).into())
}

fn url_decode(call: &Call) -> Result<Value, CallError> {
    let mut decoded = Vec::new();
    let mut bytes = call.str(0).bytes();
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        let byte = match byte {
            b'+' => Some(b' '),
            b'%' => digit().zip(digit()).map(|(high, low)| (high * 16 + low) as u8),
            _ => Some(byte),
        };
        decoded.push(
            byte.ok_or_else(|| call.reject(0, "has a % without two hexadecimal digits after it"))?,
        );
    }
    decoded_text(decoded)
}

fn url_encode(call: &Call) -> Result<Value, CallError> {
    let mut encoded = String::new();
    for byte in call.str(0).bytes() {
        match byte {
            b' ' => encoded.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => {
                encoded.push(byte.into())
            }
            _ => encoded += &format!("%{byte:02X}"),
        }
    }
    Ok(encoded.into())
}
