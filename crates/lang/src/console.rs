//! Values as `console` and `output` print them.

use std::fmt::Write;

use purlin_value::{Kind, Marks, Type, Value, go_quote};

/// The only attribute of the object that stands for the result of `type`. It starts with a Unicode
/// noncharacter, which is reserved for such private use.
const TYPE_ATTRIBUTE: &str = "\u{fdd0}type";

/// A value in the format of `tofu console`, without a final line break.
pub fn console_text(value: &Value) -> String {
    let mut out = String::new();
    match wrapped_type(value.ty()) {
        Some(ty) => write_type(ty, 0, &mut out),
        None => write_value(value, 0, &mut out),
    }
    out
}

/// The result of `type(value)`.
pub(crate) fn type_of(value: &Value) -> Value {
    Value::object([(TYPE_ATTRIBUTE, Value::null(value.ty().clone()))])
}

/// Whether a result of `type` is somewhere inside the value, where it cannot be shown.
pub(crate) fn hides_type(value: &Value) -> bool {
    wrapped_type(value.ty()).is_none()
        && value.children().iter().any(|it| wrapped_type(it.ty()).is_some() || hides_type(it))
}

fn wrapped_type(ty: &Type) -> Option<&Type> {
    ty.as_object().filter(|object| object.len() == 1)?.get(TYPE_ATTRIBUTE)
}

fn write_value(value: &Value, indent: usize, out: &mut String) {
    match value.kind() {
        Kind::Unknown => out.push_str("(known after apply)"),
        _ if value.marks().contains(Marks::SENSITIVE) => out.push_str("(sensitive value)"),
        _ if value.marks().contains(Marks::EPHEMERAL) => out.push_str("(ephemeral value)"),
        Kind::Null => write_null(value.ty(), out),
        Kind::Bool(truth) => _ = write!(out, "{truth}"),
        Kind::Number(number) => _ = write!(out, "{number}"),
        Kind::String(text) => write_string(text, indent, out),
        Kind::Tuple(_) | Kind::Object(_) => write_children(value, indent, out),
        Kind::List(_) | Kind::Set(_) | Kind::Map(_) => {
            _ = write!(out, "to{}(", collection_keyword(value.ty()));
            write_children(value, indent, out);
            out.push(')');
        }
    }
}

fn write_null(ty: &Type, out: &mut String) {
    _ = match ty.element() {
        Some(element) => write!(out, "to{}(null) /* of {element} */", collection_keyword(ty)),
        None if ty.is_dynamic() => write!(out, "null"),
        None if ty.is_primitive() => write!(out, "to{ty}(null)"),
        None => write!(out, "null /* {ty} */"),
    };
}

fn write_string(text: &str, indent: usize, out: &mut String) {
    if !text.contains('\n') {
        return go_quote(text, out);
    }
    let mut marker = "EOT".to_owned();
    while text.split('\n').any(|line| line.trim() == marker) {
        marker.push('_');
    }
    out.push_str(if indent > 0 { "<<-" } else { "<<" });
    out.push_str(&marker);
    for line in text.split('\n').chain([&*marker]) {
        new_line(indent, out);
        out.push_str(line);
    }
}

fn write_children(value: &Value, indent: usize, out: &mut String) {
    let keys = value.fields().map(|fields| fields.keys());
    out.push(if keys.is_some() { '{' } else { '[' });
    for (at, child) in value.children().iter().enumerate() {
        new_line(indent + 2, out);
        if let Some(keys) = keys {
            write_string(&keys[at], indent + 2, out);
            out.push_str(" = ");
        }
        write_value(child, indent + 2, out);
        out.extend(keys.is_none().then_some(','));
    }
    if !value.is_empty() {
        new_line(indent, out);
    }
    out.push(if keys.is_some() { '}' } else { ']' });
}

fn write_type(ty: &Type, indent: usize, out: &mut String) {
    match ty {
        _ if wrapped_type(ty).is_some() => out.push_str("type"),
        Type::Object(object) => {
            let members = object.iter().map(|(name, ty)| (Some(&**name), ty));
            write_members(("object({", "})"), members, indent, out);
        }
        Type::Tuple(types) => {
            write_members(("tuple([", "])"), types.iter().map(|ty| (None, ty)), indent, out);
        }
        Type::List(element) | Type::Set(element) | Type::Map(element) => {
            out.push_str(collection_keyword(ty));
            if matches!(**element, Type::Object(_) | Type::Tuple(_)) {
                write_members(("(", ")"), [(None, &**element)].into_iter(), indent, out);
            } else {
                out.push('(');
                write_type(element, indent, out);
                out.push(')');
            }
        }
        _ => _ = write!(out, "{ty}"),
    }
}

fn write_members<'a>(
    (open, close): (&str, &str),
    members: impl ExactSizeIterator<Item = (Option<&'a str>, &'a Type)>,
    indent: usize,
    out: &mut String,
) {
    out.push_str(open);
    let is_empty = members.len() == 0;
    for (name, ty) in members {
        new_line(indent + 4, out);
        out.extend(name.into_iter().flat_map(|name| [name, ": "]));
        write_type(ty, indent + 4, out);
        out.push(',');
    }
    if !is_empty {
        new_line(indent, out);
    }
    out.push_str(close);
}

pub(crate) fn collection_keyword(ty: &Type) -> &'static str {
    match ty {
        Type::List(_) => "list",
        Type::Set(_) => "set",
        _ => "map",
    }
}

fn new_line(indent: usize, out: &mut String) {
    out.push('\n');
    out.extend(std::iter::repeat_n(' ', indent));
}
