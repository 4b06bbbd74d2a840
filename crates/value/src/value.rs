//! Values: how they are stored, built and read.

use std::sync::Arc;

use crate::text::{normalize, normalize_shared, sorted_by_key};
use crate::{Fields, Marks, Number, ObjectType, Refinement, Str, Type, set};

/// A value of the language: known, null or unknown, and perhaps marked.
///
/// Accessors see through marks and do not hand them down: whoever takes an element out of a marked
/// collection must mark the element. `==` compares structure; [`Value::equals`] is the language's.
#[derive(Clone)]
pub struct Value {
    pub(crate) repr: Repr,
    pub(crate) marks: Marks,
    /// The marks of everything inside.
    pub(crate) inner_marks: Marks,
    /// Whether this value, or any inside it, is unknown.
    has_unknown: bool,
    /// That of its type.
    depth: u16,
}

#[derive(Clone)]
pub(crate) enum Repr {
    /// A null or an unrefined unknown, as `has_unknown` says. One variant keeps values at 32 bytes.
    Absent(Type),
    Refined(Arc<(Type, Refinement)>),
    Bool(bool),
    Number(Number),
    String(Str),
    Compound(Arc<Compound>),
}

pub(crate) struct Compound {
    ty: Type,
    /// A map's keys. An object's are in its type.
    keys: Box<[Str]>,
    items: Box<[Value]>,
    size: usize,
}

/// A view of a value to match on.
#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Null,
    Unknown,
    Bool(bool),
    Number(&'a Number),
    String(&'a Str),
    List(&'a [Value]),
    Set(&'a [Value]),
    Tuple(&'a [Value]),
    Map(Fields<'a>),
    Object(Fields<'a>),
}

impl Value {
    pub fn null(ty: Type) -> Value {
        Value::absent(ty, false)
    }

    pub fn unknown(ty: Type) -> Value {
        Value::absent(ty, true)
    }

    /// An unknown whose type is unknown too.
    pub const fn dynamic() -> Value {
        Value::leaf(Repr::Absent(Type::Dynamic), true)
    }

    pub const fn bool(value: bool) -> Value {
        Value::leaf(Repr::Bool(value), false)
    }

    /// A count, an index or the like. A literal must come from [`Number::parse`], which gives it
    /// more precision to divide with.
    pub fn int(value: i64) -> Value {
        Value::number(Number::from(value))
    }

    pub const fn number(value: Number) -> Value {
        Value::leaf(Repr::Number(value), false)
    }

    /// A string, normalised. `Value::from` shares a [`Str`] instead of copying it.
    pub fn string(text: impl AsRef<str>) -> Value {
        Value::leaf(Repr::String(normalize(text.as_ref()).into()), false)
    }

    /// A list of items that all have one type, but for untyped nulls and unknowns, which take it on.
    /// Where `element` holds `Dynamic`, the items decide.
    pub fn list(element: Type, items: impl IntoIterator<Item = Value>) -> Value {
        let mut items: Vec<_> = items.into_iter().collect();
        Value::compound(Type::list(settle_type(element, &mut items)), Vec::new(), items)
    }

    /// A set, typed like a [list](Value::list). The items' marks move to the set itself.
    pub fn set(element: Type, items: impl IntoIterator<Item = Value>) -> Value {
        let mut items: Vec<_> = items.into_iter().collect();
        let ty = Type::set(settle_type(element, &mut items));
        let marks = set::canonicalize(&mut items);
        Value::compound(ty, Vec::new(), items).with_marks(marks)
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
        let items: Vec<_> = items.into_iter().collect();
        Value::compound(Type::tuple(items.iter().map(|item| item.ty().clone())), Vec::new(), items)
    }

    /// A map, typed like a [list](Value::list). The last of several equal keys wins.
    pub fn map<K: Into<Str>>(element: Type, pairs: impl IntoIterator<Item = (K, Value)>) -> Value {
        let (keys, mut items) = sorted_by_key(pairs);
        Value::compound(Type::map(settle_type(element, &mut items)), keys, items)
    }

    /// An object. The last of several equal names wins.
    pub fn object<K: Into<Str>>(pairs: impl IntoIterator<Item = (K, Value)>) -> Value {
        let (names, items) = sorted_by_key(pairs);
        let ty = ObjectType::from_sorted(names.into(), types_of(&items));
        Value::compound(Type::Object(Arc::new(ty)), Vec::new(), items)
    }

    pub fn empty_object() -> Value {
        Value::object::<Str>([])
    }

    /// An object with the attribute names of `shape`, from values in the same order. It shares that
    /// type if the values match it. Attributes past the last value are null.
    pub fn object_of(shape: &Arc<ObjectType>, values: impl IntoIterator<Item = Value>) -> Value {
        let mut items: Vec<_> = values.into_iter().collect();
        items.truncate(shape.len());
        for missing in &shape.types()[items.len()..] {
            items.push(Value::null(missing.clone()));
        }
        Value::structure(Type::Object(shape.clone()), items)
    }

    /// A value of the same shape and marks around other [children](Value::children), in their order.
    /// Only a list or a set may change its length; anything else that would is returned as it is.
    pub fn with_children(&self, mut items: Vec<Value>) -> Value {
        let Repr::Compound(old) = &self.repr else { return self.clone() };
        let rebuilt = match &old.ty {
            Type::List(element) => Value::list(element_type(element, &items), items),
            Type::Set(element) => Value::set(element_type(element, &items), items),
            _ if items.len() != old.items.len() => return self.clone(),
            Type::Map(element) => {
                let element = settle_type(element_type(element, &items), &mut items);
                Value::compound(Type::map(element), old.keys.to_vec(), items)
            }
            shape => Value::structure(shape.clone(), items),
        };
        rebuilt.with_marks(self.marks)
    }

    /// Whether the items may be the elements of one list, set or map.
    pub fn have_common_type(items: &[Value]) -> bool {
        let mut types = items.iter().map(Value::ty).filter(|ty| !ty.is_dynamic());
        types.next().is_none_or(|first| types.all(|ty| ty == first))
    }

    /// A tuple or an object, from one item for each child of `shape`.
    pub(crate) fn structure(shape: Type, items: Vec<Value>) -> Value {
        let fits = !shape.has_optional() && items.iter().map(Value::ty).eq(shape.children());
        let ty = if fits { shape } else { shape.with_children(types_of(&items)) };
        Value::compound(ty, Vec::new(), items)
    }

    pub(crate) fn refined(ty: Type, refinement: Refinement) -> Value {
        let depth = ty.summary().depth;
        Value { depth, ..Value::leaf(Repr::Refined(Arc::new((ty, refinement))), true) }
    }

    fn absent(ty: Type, has_unknown: bool) -> Value {
        let summary = ty.summary();
        let ty = if summary.has_optional { ty.without_optional() } else { ty };
        Value { depth: summary.depth, ..Value::leaf(Repr::Absent(ty), has_unknown) }
    }

    const fn leaf(repr: Repr, has_unknown: bool) -> Value {
        Value { repr, marks: Marks::NONE, inner_marks: Marks::NONE, has_unknown, depth: 0 }
    }

    fn compound(ty: Type, keys: Vec<Str>, items: Vec<Value>) -> Value {
        let (mut inner_marks, mut has_unknown) = (Marks::NONE, false);
        let mut depth =
            ty.element().filter(|_| items.is_empty()).map_or(0, |it| it.summary().depth);
        let names = ty.as_object().map_or(&keys[..], |object| object.names());
        let mut size = size_of::<Value>() + names.iter().map(|name| name.len()).sum::<usize>();
        for item in &items {
            size = size.saturating_add(item.expanded_size());
            inner_marks |= item.deep_marks();
            has_unknown |= item.has_unknown;
            depth = depth.max(item.depth);
        }
        let repr =
            Repr::Compound(Arc::new(Compound { ty, keys: keys.into(), items: items.into(), size }));
        Value { repr, marks: Marks::NONE, inner_marks, has_unknown, depth: depth.saturating_add(1) }
    }

    pub fn kind(&self) -> Kind<'_> {
        match &self.repr {
            Repr::Absent(_) if !self.has_unknown => Kind::Null,
            Repr::Absent(_) | Repr::Refined(_) => Kind::Unknown,
            Repr::Bool(value) => Kind::Bool(*value),
            Repr::Number(number) => Kind::Number(number),
            Repr::String(text) => Kind::String(text),
            Repr::Compound(compound) => {
                let values = &*compound.items;
                match &compound.ty {
                    Type::List(_) => Kind::List(values),
                    Type::Set(_) => Kind::Set(values),
                    Type::Map(_) => Kind::Map(Fields { keys: &compound.keys, values }),
                    Type::Object(object) => Kind::Object(Fields { keys: object.names(), values }),
                    _ => Kind::Tuple(values),
                }
            }
        }
    }

    pub fn ty(&self) -> &Type {
        match &self.repr {
            Repr::Absent(ty) => ty,
            Repr::Refined(refined) => &refined.0,
            Repr::Bool(_) => &Type::Bool,
            Repr::Number(_) => &Type::Number,
            Repr::String(_) => &Type::String,
            Repr::Compound(compound) => &compound.ty,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind(), Kind::Null)
    }

    /// Whether the value itself is known; there may be unknowns inside. A null is known.
    pub fn is_known(&self) -> bool {
        !self.has_unknown || matches!(self.repr, Repr::Compound(_))
    }

    pub fn is_wholly_known(&self) -> bool {
        !self.has_unknown
    }

    /// Like [`Value::type_depth`], but 0 for any null or unknown.
    pub fn depth(&self) -> usize {
        if matches!(self.repr, Repr::Compound(_)) { self.type_depth() } else { 0 }
    }

    /// How many collections deep the type goes. Operations recurse, and a deeper type is not read
    /// back, so whoever lets users nest values must hold this to [`MAX_DEPTH`](crate::MAX_DEPTH).
    pub fn type_depth(&self) -> usize {
        self.depth.into()
    }

    /// Roughly the bytes that the value would take if none of its parts were shared, which is what
    /// walking or writing it costs. Sharing lets that double with every line of a program.
    pub fn expanded_size(&self) -> usize {
        match &self.repr {
            Repr::Compound(compound) => compound.size,
            Repr::String(text) => size_of::<Value>() + text.len(),
            Repr::Number(number) => size_of::<Value>() + number.extra_digits(),
            _ => size_of::<Value>(),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.repr {
            Repr::Bool(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.repr {
            Repr::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<&Number> {
        match &self.repr {
            Repr::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The number, if it is whole and fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.to_i64()
    }

    /// The elements of a known list, set or tuple.
    pub fn elements(&self) -> Option<&[Value]> {
        match self.kind() {
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => Some(items),
            _ => None,
        }
    }

    /// The entries of a known map or object.
    pub fn fields(&self) -> Option<Fields<'_>> {
        match self.kind() {
            Kind::Map(fields) | Kind::Object(fields) => Some(fields),
            _ => None,
        }
    }

    /// An attribute of a known object, or an element of a known map.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields()?.get(name)
    }

    /// The values directly inside this one: none in a primitive, a null or an unknown.
    pub fn children(&self) -> &[Value] {
        match &self.repr {
            Repr::Compound(compound) => &compound.items,
            _ => &[],
        }
    }

    /// The number of [children](Value::children). [`Value::length`] is the language's.
    pub fn len(&self) -> usize {
        self.children().len()
    }

    pub fn is_empty(&self) -> bool {
        self.children().is_empty()
    }

    /// Whether both are clones of one collection, which makes their contents equal.
    pub fn shares_contents(&self, other: &Value) -> bool {
        matches!((&self.repr, &other.repr), (Repr::Compound(a), Repr::Compound(b)) if Arc::ptr_eq(a, b))
    }
}

fn concrete(ty: Type) -> Type {
    if ty.has_optional() { ty.without_optional() } else { ty }
}

fn types_of(items: &[Value]) -> Vec<Type> {
    items.iter().map(|item| item.ty().clone()).collect()
}

/// The type of the first item that has one.
fn element_type(fallback: &Type, items: &[Value]) -> Type {
    items.iter().map(Value::ty).find(|ty| !ty.is_dynamic()).unwrap_or(fallback).clone()
}

/// Decides a collection's element type, and gives it to the untyped nulls and unknowns.
fn settle_type(declared: Type, items: &mut [Value]) -> Type {
    let element =
        concrete(if declared.has_dynamic() { element_type(&declared, items) } else { declared });
    let mut depth = None;
    for item in items {
        if let Repr::Absent(ty @ Type::Dynamic) = &mut item.repr {
            *ty = element.clone();
            item.depth = *depth.get_or_insert_with(|| element.summary().depth);
        }
    }
    element
}

impl From<bool> for Value {
    fn from(value: bool) -> Value {
        Value::bool(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Value {
        Value::int(value)
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Value {
        Value::number(Number::from(value))
    }
}

impl From<Number> for Value {
    fn from(value: Number) -> Value {
        Value::number(value)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::string(text)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::string(text)
    }
}

impl From<Str> for Value {
    fn from(text: Str) -> Value {
        Value::leaf(Repr::String(normalize_shared(text)), false)
    }
}
