//! The stored form of values, with their types, marks and refinements.

use std::sync::Arc;

use purlin_value::{Bound, Kind, Marks, Number, Path, PathStep, Refinement, Str, Type, Value};

use super::{Reader, Wire, Writer, wire_enums, wire_structs};

wire_structs! {
    Refinement { not_null, prefix, min, max, min_length, max_length }
    Bound { value, inclusive }
}

wire_enums! {
    PathStep { 0 => Attr(name), 1 => Index(key) }
    StoredNumber { 0 => Whole(number), 1 => Float(number), 2 => Decimal(text) }
}

const BOOL: u8 = 0;
const NUMBER: u8 = 1;
const STRING: u8 = 2;
const LIST: u8 = 3;
const SET: u8 = 4;
const MAP: u8 = 5;
const TUPLE: u8 = 6;
const OBJECT: u8 = 7;
const DYNAMIC: u8 = 8;
const NULL: u8 = 9;
const UNKNOWN: u8 = 10;
const REFINED: u8 = 11;

/// A value's first byte holds one of the numbers above, and these bits for its marks.
const MARK_BITS: [(Marks, u8); 3] =
    [(Marks::SENSITIVE, 0x10), (Marks::EPHEMERAL, 0x20), (Marks::FAILED, 0x40)];

impl Wire for Value {
    fn put(&self, writer: &mut Writer) {
        let marked = MARK_BITS.iter().filter(|(mark, _)| self.marks().contains(*mark));
        let marks: u8 = marked.map(|(_, bit)| bit).sum();
        let tag = match self.kind() {
            Kind::Null => NULL,
            Kind::Unknown if *self.refinement() == Refinement::NONE => UNKNOWN,
            Kind::Unknown => REFINED,
            _ => type_key(self.ty()).0,
        };
        (tag | marks).put(writer);
        if !matches!(tag, BOOL | NUMBER | STRING | TUPLE) {
            self.ty().put(writer);
        }
        match self.kind() {
            Kind::Unknown if tag == REFINED => self.refinement().put(writer),
            Kind::Null | Kind::Unknown => {}
            Kind::Bool(value) => value.put(writer),
            Kind::Number(number) => number.put(writer),
            Kind::String(text) => writer.slice(text.as_bytes()),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => writer.list(items),
            Kind::Map(fields) => {
                writer.list(fields.keys());
                fields.values().iter().for_each(|value| value.put(writer));
            }
            Kind::Object(fields) => fields.values().iter().for_each(|value| value.put(writer)),
        }
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        let first = u8::take(reader)?;
        let marks = MARK_BITS.iter().filter(|(_, bit)| first & bit != 0).map(|(mark, _)| *mark);
        Some(reader.nested(|reader| take_value(first & 0x0f, reader))?.with_marks(marks.collect()))
    }
}

fn take_value(tag: u8, reader: &mut Reader) -> Option<Value> {
    let ty = match tag {
        BOOL => return bool::take(reader).map(Value::bool),
        NUMBER => return Number::take(reader).map(Value::number),
        STRING => return reader.text().map(Value::string),
        TUPLE => return Vec::take(reader).map(Value::tuple),
        _ => Type::take(reader)?,
    };
    Some(match (tag, &ty) {
        (NULL, _) => Value::null(ty),
        (UNKNOWN, _) => Value::unknown(ty),
        (REFINED, _) => Value::unknown(ty).refine(Refinement::take(reader)?),
        (LIST, Type::List(element)) => {
            Value::list((**element).clone(), elements(element, Vec::take(reader)?)?)
        }
        (SET, Type::Set(element)) => {
            Value::set((**element).clone(), elements(element, Vec::take(reader)?)?)
        }
        (MAP, Type::Map(element)) => {
            let keys = Vec::<Str>::take(reader)?;
            let values = elements(element, reader.items(keys.len())?)?;
            Value::map((**element).clone(), keys.into_iter().zip(values))
        }
        (OBJECT, Type::Object(shape)) => Value::object_of(shape, reader.items(shape.len())?),
        _ => return None,
    })
}

/// The items, if they are all the kind of value that their collection holds.
fn elements(declared: &Type, items: Vec<Value>) -> Option<Vec<Value>> {
    let types = std::iter::once(declared).chain(items.iter().map(Value::ty));
    let mut tags = types.map(|ty| type_key(ty).0).filter(|tag| *tag != DYNAMIC);
    tags.next().is_none_or(|first| tags.all(|tag| tag == first)).then_some(items)
}

/// A type's tag and where its parts lie in memory. Hashing a whole type would cost its size.
pub(super) type TypeKey = (u8, *const ());

fn type_key(ty: &Type) -> TypeKey {
    match ty {
        Type::Dynamic => (DYNAMIC, std::ptr::null()),
        Type::Bool => (BOOL, std::ptr::null()),
        Type::Number => (NUMBER, std::ptr::null()),
        Type::String => (STRING, std::ptr::null()),
        Type::List(element) => (LIST, Arc::as_ptr(element).cast()),
        Type::Set(element) => (SET, Arc::as_ptr(element).cast()),
        Type::Map(element) => (MAP, Arc::as_ptr(element).cast()),
        Type::Tuple(elements) => (TUPLE, Arc::as_ptr(elements).cast()),
        Type::Object(shape) => (OBJECT, Arc::as_ptr(shape).cast()),
    }
}

/// Only the types of values are stored, and those have no optional attributes.
impl Wire for Type {
    fn put(&self, writer: &mut Writer) {
        let key = type_key(self);
        let define = |writer: &mut Writer| {
            key.0.put(writer);
            match self {
                Type::Dynamic | Type::Bool | Type::Number | Type::String => {}
                Type::List(element) | Type::Set(element) | Type::Map(element) => {
                    element.put(writer)
                }
                Type::Tuple(elements) => writer.list(elements),
                Type::Object(shape) => {
                    writer.list(shape.names());
                    shape.types().iter().for_each(|ty| ty.put(writer));
                }
            }
        };
        writer.shared(|writer| &mut writer.types, &key, define);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        reader.shared(|reader| &mut reader.types, |reader| reader.nested(take_type))
    }
}

fn take_type(reader: &mut Reader) -> Option<Type> {
    Some(match u8::take(reader)? {
        DYNAMIC => Type::Dynamic,
        BOOL => Type::Bool,
        NUMBER => Type::Number,
        STRING => Type::String,
        LIST => Type::list(Type::take(reader)?),
        SET => Type::set(Type::take(reader)?),
        MAP => Type::map(Type::take(reader)?),
        TUPLE => Type::tuple(Vec::take(reader)?),
        OBJECT => {
            let names = Vec::<Str>::take(reader)?;
            let types = reader.items(names.len())?;
            Type::object(names.into_iter().zip(types))
        }
        _ => return None,
    })
}

enum StoredNumber {
    Whole(i64),
    Float(f64),
    Decimal(String),
}

impl Wire for Number {
    fn put(&self, writer: &mut Writer) {
        // A float that is exact may still print with fewer digits, and fractions compare by those.
        let same_float = |float: &f64| Number::from_f64(*float).as_ref() == Some(self);
        let float = || self.to_exact_f64().filter(same_float).map(StoredNumber::Float);
        let digits = || self.to_bigint().map_or_else(|| self.to_string(), |big| big.to_string());
        let stored = self.to_i64().map(StoredNumber::Whole).or_else(float);
        stored.unwrap_or_else(|| StoredNumber::Decimal(digits())).put(writer);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        match StoredNumber::take(reader)? {
            StoredNumber::Whole(number) => Some(number.into()),
            StoredNumber::Float(number) => Number::from_f64(number),
            StoredNumber::Decimal(text) => Number::parse(&text).ok(),
        }
    }
}

impl Wire for Path {
    fn put(&self, writer: &mut Writer) {
        writer.list(self);
    }

    fn take(reader: &mut Reader) -> Option<Self> {
        Vec::take(reader).map(Path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::decode;

    fn stored(ty: &Type, items: &[Value]) -> Vec<u8> {
        let mut writer = Writer::default();
        type_key(ty).0.put(&mut writer);
        ty.put(&mut writer);
        if matches!(ty, Type::Map(_)) {
            writer.list(&[Str::from("a"), Str::from("b")]);
            items.iter().for_each(|item| item.put(&mut writer));
        } else {
            writer.list(items);
        }
        writer.bytes
    }

    #[test]
    fn a_collection_holds_one_kind_of_value() {
        let (text, number) = (Value::string("a"), Value::int(1));
        for collection in [Type::list, Type::set, Type::map] {
            let opens = |element, items: [&Value; 2]| {
                decode::<Value>(&stored(&collection(element), &items.map(Value::clone))).is_some()
            };
            assert!(opens(Type::String, [&text, &Value::dynamic()]));
            assert!(!opens(Type::String, [&text, &number]));
            assert!(!opens(Type::String, [&number, &number]));
            assert!(!opens(Type::Dynamic, [&text, &number]));
        }
    }
}
