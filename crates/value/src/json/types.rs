//! Types as JSON, such as `["list","string"]`.

use rustc_hash::FxHashSet;

use super::reader::{Reader, Token};
use super::write_string;
use crate::codec::descend;
use crate::{PathError, Str, Type};

impl Type {
    pub fn to_json(&self) -> String {
        let mut out = String::new();
        write_type(self, &mut out);
        out
    }

    pub fn from_json(text: &str) -> Result<Type, PathError> {
        Reader::whole(text, |reader| read_type(reader, 0))
    }
}

pub(super) fn write_type(ty: &Type, out: &mut String) {
    let (open, close) = match ty {
        Type::Dynamic => ("\"dynamic\"", ""),
        Type::Bool => ("\"bool\"", ""),
        Type::Number => ("\"number\"", ""),
        Type::String => ("\"string\"", ""),
        Type::List(_) => ("[\"list\",", "]"),
        Type::Set(_) => ("[\"set\",", "]"),
        Type::Map(_) => ("[\"map\",", "]"),
        Type::Tuple(_) => ("[\"tuple\",[", "]]"),
        Type::Object(_) => ("[\"object\",{", "}"),
    };
    out.push_str(open);
    for (index, child) in ty.children().iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        if let Type::Object(object) = ty {
            write_string(&object.names()[index], out);
            out.push(':');
        }
        write_type(child, out);
    }
    out.push_str(close);
    if let Type::Object(object) = ty {
        let mut any = false;
        for index in (0..object.len()).filter(|index| object.is_optional(*index)) {
            out.push_str(if any { "," } else { ",[" });
            write_string(&object.names()[index], out);
            any = true;
        }
        out.push_str(if any { "]]" } else { "]" });
    }
}

pub(super) fn read_type(reader: &mut Reader<'_>, depth: usize) -> Result<Type, PathError> {
    let ty = match reader.token()? {
        Token::String(name) => match &*name {
            "dynamic" => Some(Type::Dynamic),
            "bool" => Some(Type::Bool),
            "number" => Some(Type::Number),
            "string" => Some(Type::String),
            _ => None,
        },
        Token::Array if reader.next_element()? => read_compound(reader, descend(depth)?)?,
        _ => None,
    };
    ty.ok_or_else(|| reader.expected("a type"))
}

fn read_compound(reader: &mut Reader<'_>, depth: usize) -> Result<Option<Type>, PathError> {
    let (Token::String(kind), true) = (reader.token()?, reader.next_element()?) else {
        return Ok(None);
    };
    let ty = match &*kind {
        "list" => read_type(reader, depth).map(Type::list),
        "set" => read_type(reader, depth).map(Type::set),
        "map" => read_type(reader, depth).map(Type::map),
        "tuple" => read_tuple(reader, depth),
        "object" => return read_object(reader, depth),
        _ => return Ok(None),
    };
    ty.and_then(|ty| close(reader, ty))
}

fn close(reader: &mut Reader<'_>, ty: Type) -> Result<Option<Type>, PathError> {
    Ok((!reader.next_element()?).then_some(ty))
}

fn read_tuple(reader: &mut Reader<'_>, depth: usize) -> Result<Type, PathError> {
    let mut elements = Vec::new();
    let open = opens(reader, Token::Array)?;
    while open && reader.next_element()? {
        elements.push(read_type(reader, depth)?);
    }
    Ok(Type::tuple(elements))
}

fn read_object(reader: &mut Reader<'_>, depth: usize) -> Result<Option<Type>, PathError> {
    let mut attributes = Vec::new();
    let open = opens(reader, Token::Object)?;
    while open && let Some(name) = reader.next_key()? {
        attributes.push((Str::from(name), read_type(reader, depth)?));
    }
    if !reader.next_element()? {
        return Ok(Some(Type::object(attributes)));
    }
    read_optional(reader, attributes).and_then(|ty| close(reader, ty))
}

fn read_optional(reader: &mut Reader<'_>, attributes: Vec<(Str, Type)>) -> Result<Type, PathError> {
    let mut optional = FxHashSet::default();
    let open = opens(reader, Token::Array)?;
    while open && reader.next_element()? {
        let Token::String(name) = reader.token()? else { return Err(reader.expected("a name")) };
        optional.insert(name);
    }
    Ok(Type::object_with_optional(attributes.into_iter().map(|(name, ty)| {
        let is_optional = optional.contains(&*name);
        (name, ty, is_optional)
    })))
}

/// Reads an opening bracket, or the `null` that Go writes for some empty arrays and objects.
fn opens(reader: &mut Reader<'_>, bracket: Token<'_>) -> Result<bool, PathError> {
    match (reader.token()?, bracket) {
        (Token::Null, _) => Ok(false),
        (Token::Array, Token::Array) | (Token::Object, Token::Object) => Ok(true),
        _ => Err(reader.expected("a type")),
    }
}
