//! Types and type constraints.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::text::{Str, normalize, sorted_by_key};

/// The type of a value, or a constraint on one. Cloning is cheap.
#[derive(Clone, Eq)]
pub enum Type {
    /// Any type in a constraint; a type not yet decided in a null or an unknown.
    Dynamic,
    Bool,
    Number,
    String,
    List(Arc<Type>),
    Set(Arc<Type>),
    Map(Arc<Type>),
    Tuple(Arc<[Type]>),
    Object(Arc<ObjectType>),
}

impl Type {
    pub fn list(element: Type) -> Type {
        Type::List(Arc::new(element))
    }

    pub fn set(element: Type) -> Type {
        Type::Set(Arc::new(element))
    }

    pub fn map(element: Type) -> Type {
        Type::Map(Arc::new(element))
    }

    pub fn tuple(elements: impl IntoIterator<Item = Type>) -> Type {
        Type::Tuple(elements.into_iter().collect())
    }

    pub fn object<K: Into<Str>>(attributes: impl IntoIterator<Item = (K, Type)>) -> Type {
        Type::Object(Arc::new(ObjectType::new(attributes)))
    }

    /// An object constraint from each attribute's name, type and whether it may be left out.
    pub fn object_with_optional<K: Into<Str>>(
        attributes: impl IntoIterator<Item = (K, Type, bool)>,
    ) -> Type {
        Type::Object(Arc::new(ObjectType::with_optional(attributes)))
    }

    pub fn is_dynamic(&self) -> bool {
        matches!(self, Type::Dynamic)
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self, Type::Bool | Type::Number | Type::String)
    }

    /// Whether this is a list, a set or a map.
    pub fn is_collection(&self) -> bool {
        self.element().is_some()
    }

    /// The element type of a list, a set or a map.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => Some(element),
            _ => None,
        }
    }

    pub fn as_object(&self) -> Option<&Arc<ObjectType>> {
        match self {
            Type::Object(object) => Some(object),
            _ => None,
        }
    }

    /// Whether `Dynamic` appears at any depth.
    pub fn has_dynamic(&self) -> bool {
        match self {
            Type::Dynamic => true,
            Type::Object(object) => object.summary.has_dynamic,
            _ => self.children().iter().any(Type::has_dynamic),
        }
    }

    /// Whether an optional attribute appears at any depth.
    pub fn has_optional(&self) -> bool {
        match self {
            Type::Object(object) => object.summary.has_optional,
            _ => self.children().iter().any(Type::has_optional),
        }
    }

    /// How many types this one is made of, counting a shared one each time it appears.
    pub fn parts(&self) -> usize {
        self.summary().parts as usize
    }

    #[inline]
    pub(crate) fn summary(&self) -> Summary {
        match self {
            Type::Dynamic => Summary { has_dynamic: true, ..Summary::PRIMITIVE },
            Type::Bool | Type::Number | Type::String => Summary::PRIMITIVE,
            Type::Object(object) => object.summary,
            _ => Summary::around(self.children()),
        }
    }

    /// The type of the values that this constraint yields: every attribute is present in those.
    pub fn without_optional(&self) -> Type {
        if !self.has_optional() {
            return self.clone();
        }
        self.with_children(self.children().iter().map(Type::without_optional).collect())
    }

    /// The type's name inside a sentence, such as `an object` or `a list`.
    pub fn with_article(&self) -> String {
        match self {
            Type::Dynamic => "a value of any type".to_owned(),
            Type::Object(_) => "an object".to_owned(),
            _ => format!("a {}", self.to_string().trim_end_matches(" of dynamic")),
        }
    }

    /// The types directly inside this one.
    pub(crate) fn children(&self) -> &[Type] {
        match self {
            Type::Dynamic | Type::Bool | Type::Number | Type::String => &[],
            Type::List(element) | Type::Set(element) | Type::Map(element) => {
                std::slice::from_ref(element)
            }
            Type::Tuple(elements) => elements,
            Type::Object(object) => &object.types,
        }
    }

    /// A type of the same shape around as many other children, with no optional attributes of its own.
    pub(crate) fn with_children(&self, mut children: Vec<Type>) -> Type {
        match self {
            Type::Dynamic | Type::Bool | Type::Number | Type::String => self.clone(),
            Type::List(_) => Type::list(children.swap_remove(0)),
            Type::Set(_) => Type::set(children.swap_remove(0)),
            Type::Map(_) => Type::map(children.swap_remove(0)),
            Type::Tuple(_) => Type::Tuple(children.into()),
            Type::Object(object) => {
                Type::Object(Arc::new(ObjectType::from_sorted(object.names.clone(), children)))
            }
        }
    }

    /// Whether the two types differ at most in their children.
    pub(crate) fn same_shape(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Tuple(a), Type::Tuple(b)) => a.len() == b.len(),
            (Type::Object(a), Type::Object(b)) => a.same_names(b),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

/// What one walk over a type finds. An object type keeps its own, so that the walk stops there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Summary {
    has_dynamic: bool,
    pub(crate) has_optional: bool,
    pub(crate) depth: u16,
    parts: u32,
}

impl Summary {
    const PRIMITIVE: Summary =
        Summary { has_dynamic: false, has_optional: false, depth: 0, parts: 1 };

    fn around(children: &[Type]) -> Summary {
        let mut whole = Summary::PRIMITIVE;
        for child in children.iter().map(Type::summary) {
            whole.has_dynamic |= child.has_dynamic;
            whole.has_optional |= child.has_optional;
            whole.depth = whole.depth.max(child.depth);
            whole.parts = whole.parts.saturating_add(child.parts);
        }
        Summary { depth: whole.depth.saturating_add(1), ..whole }
    }
}

/// Whether `given` is `constraint` with some type in place of each `Dynamic`.
pub fn conforms(given: &Type, constraint: &Type) -> bool {
    let (inner, wanted) = (given.children(), constraint.children());
    constraint.is_dynamic()
        || given.same_shape(constraint)
            && (std::ptr::eq(inner, wanted)
                || inner.iter().zip(wanted).all(|(a, b)| conforms(a, b)))
}

impl PartialEq for Type {
    fn eq(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::List(a), Type::List(b))
            | (Type::Set(a), Type::Set(b))
            | (Type::Map(a), Type::Map(b)) => Arc::ptr_eq(a, b) || a == b,
            (Type::Tuple(a), Type::Tuple(b)) => Arc::ptr_eq(a, b) || a == b,
            (Type::Object(a), Type::Object(b)) => Arc::ptr_eq(a, b) || a == b,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Type::Object(object) => object.hash(state),
            _ => self.children().hash(state),
        }
    }
}

/// A short name for messages, such as `list of string`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Dynamic => f.write_str("dynamic"),
            Type::Bool => f.write_str("bool"),
            Type::Number => f.write_str("number"),
            Type::String => f.write_str("string"),
            Type::List(element) => write!(f, "list of {element}"),
            Type::Set(element) => write!(f, "set of {element}"),
            Type::Map(element) => write!(f, "map of {element}"),
            Type::Tuple(_) => f.write_str("tuple"),
            Type::Object(_) => f.write_str("object"),
        }
    }
}

/// The attributes of an object type, sorted by name.
#[derive(Clone, Eq)]
pub struct ObjectType {
    names: Arc<[Str]>,
    types: Box<[Type]>,
    /// Empty when no attribute is optional.
    optional: Box<[bool]>,
    summary: Summary,
}

impl ObjectType {
    pub fn new<K: Into<Str>>(attributes: impl IntoIterator<Item = (K, Type)>) -> ObjectType {
        let (names, types) = sorted_by_key(attributes);
        ObjectType::from_sorted(names.into(), types)
    }

    /// A constraint from each attribute's name, type and whether it may be left out.
    pub fn with_optional<K: Into<Str>>(
        attributes: impl IntoIterator<Item = (K, Type, bool)>,
    ) -> ObjectType {
        let (names, rest) = sorted_by_key(
            attributes.into_iter().map(|(name, ty, optional)| (name, (ty, optional))),
        );
        let (types, optional): (Vec<_>, Vec<_>) = rest.into_iter().unzip();
        let mut object = ObjectType::from_sorted(names.into(), types);
        if optional.contains(&true) {
            object.optional = optional.into();
            object.summary.has_optional = true;
        }
        object
    }

    pub(crate) fn from_sorted(names: Arc<[Str]>, types: Vec<Type>) -> ObjectType {
        ObjectType {
            names,
            optional: Box::default(),
            summary: Summary::around(&types),
            types: types.into(),
        }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn names(&self) -> &[Str] {
        &self.names
    }

    /// The attributes' types, in the order of their names.
    pub fn types(&self) -> &[Type] {
        &self.types
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Str, &Type)> + ExactSizeIterator {
        self.names.iter().zip(&self.types)
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        find_key(&self.names, name)
    }

    pub fn get(&self, name: &str) -> Option<&Type> {
        self.index_of(name).map(|index| &self.types[index])
    }

    /// Whether the attribute at this position may be left out.
    pub fn is_optional(&self, index: usize) -> bool {
        self.optional.get(index) == Some(&true)
    }

    fn same_names(&self, other: &ObjectType) -> bool {
        Arc::ptr_eq(&self.names, &other.names) || self.names == other.names
    }
}

impl PartialEq for ObjectType {
    fn eq(&self, other: &ObjectType) -> bool {
        self.same_names(other) && self.types == other.types && self.optional == other.optional
    }
}

impl Hash for ObjectType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.names.hash(state);
        self.types.hash(state);
    }
}

/// Finds `key` among sorted, normalised keys.
pub(crate) fn find_key(keys: &[Str], key: &str) -> Option<usize> {
    let key = normalize(key);
    keys.binary_search_by(|candidate| (**candidate).cmp(&key)).ok()
}
