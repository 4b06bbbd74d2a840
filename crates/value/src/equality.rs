//! The two kinds of equality: the language's, which may be unknown, and structural.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashSet;

use crate::{Kind, Type, Value, conforms};

impl Value {
    /// The language's `==`. The result has every mark found in either side.
    pub fn equals(&self, other: &Value) -> Value {
        let result = match self.try_equals(other) {
            Some(equal) => Value::bool(equal),
            None => Value::unknown(Type::Bool).not_null(),
        };
        result.with_marks(self.deep_marks() | other.deep_marks())
    }

    /// The language's `==` without regard to marks, or `None` if that is not known yet.
    pub fn try_equals(&self, other: &Value) -> Option<bool> {
        match (self.kind(), other.kind()) {
            (Kind::Unknown, Kind::Unknown) => None,
            (Kind::Unknown, _) => (!self.could_become(other)).then_some(false),
            (_, Kind::Unknown) => (!other.could_become(self)).then_some(false),
            (Kind::Null, _) | (_, Kind::Null) => Some(self.is_null() && other.is_null()),
            (Kind::Bool(a), Kind::Bool(b)) => Some(a == b),
            (Kind::Number(a), Kind::Number(b)) => Some(a == b),
            (Kind::String(a), Kind::String(b)) => Some(a == b),
            _ => compounds_equal(self, other),
        }
    }

    /// Whether the type is final. That of an untyped null is; that of an untyped unknown is not.
    pub fn has_wholly_known_type(&self) -> bool {
        self.is_wholly_known()
            || !self.ty().has_dynamic()
            || self.is_known() && self.children().iter().all(Value::has_wholly_known_type)
    }
}

fn compounds_equal(a: &Value, b: &Value) -> Option<bool> {
    if a.is_wholly_known() && a.shares_contents(b) {
        return Some(true);
    }
    if !a.has_wholly_known_type() || !b.has_wholly_known_type() {
        return (!conforms(a.ty(), b.ty()) && !conforms(b.ty(), a.ty())).then_some(false);
    }
    if a.ty() != b.ty() {
        return Some(false);
    }
    if let (Kind::Set(left), Kind::Set(right)) = (a.kind(), b.kind()) {
        return sets_equal(left, right);
    }
    if !same_keys(a, b) {
        return Some(false);
    }
    let mut results = a.children().iter().zip(b.children()).map(|(a, b)| a.try_equals(b));
    if a.elements().is_some() {
        // The first pair that is not plainly equal decides, even if a later one differs.
        return results.find(|result| *result != Some(true)).unwrap_or(Some(true));
    }
    // OpenTofu visits fields in random order, so it may give either answer when one differs and
    // another is unknown. The known answer is the one that holds at apply.
    let mut known = true;
    let differ = results.any(|result| {
        known &= result.is_some();
        result == Some(false)
    });
    if differ { Some(false) } else { known.then_some(true) }
}

fn sets_equal(a: &[Value], b: &[Value]) -> Option<bool> {
    if !a.iter().chain(b).all(Value::is_known) {
        return None;
    }
    // As in OpenTofu, an element with an unknown inside it is a member of no other set.
    if a.len() != b.len() || !a.iter().chain(b).all(Value::is_wholly_known) {
        return Some(false);
    }
    // Elements that differ only past a number's tenth digit stay in the order that they came in.
    Some(a == b || a.iter().collect::<FxHashSet<_>>() == b.iter().collect())
}

/// Whether two compounds of one type have their children in the same places.
fn same_keys(a: &Value, b: &Value) -> bool {
    match (a.kind(), b.kind()) {
        (Kind::Map(a), Kind::Map(b)) => a.keys() == b.keys(),
        _ => a.len() == b.len(),
    }
}

/// Structural equality: types, marks and refinements count, and an unknown equals its like.
impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        if self.marks() != other.marks() {
            return false;
        }
        match (self.kind(), other.kind()) {
            (Kind::Bool(a), Kind::Bool(b)) => a == b,
            (Kind::Number(a), Kind::Number(b)) => a == b,
            (Kind::String(a), Kind::String(b)) => a == b,
            (Kind::Null, Kind::Null) => self.ty() == other.ty(),
            (Kind::Unknown, Kind::Unknown) => {
                self.ty() == other.ty() && self.refinement() == other.refinement()
            }
            (Kind::Null | Kind::Unknown, _) | (_, Kind::Null | Kind::Unknown) => false,
            _ => {
                self.shares_contents(other)
                    || self.ty() == other.ty()
                        && same_keys(self, other)
                        && self.children() == other.children()
            }
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let kind = self.kind();
        std::mem::discriminant(&kind).hash(state);
        match kind {
            Kind::Null | Kind::Unknown => {}
            Kind::Bool(value) => value.hash(state),
            Kind::Number(number) => number.hash(state),
            Kind::String(text) => text.hash(state),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => items.hash(state),
            Kind::Map(fields) | Kind::Object(fields) => {
                fields.keys().hash(state);
                fields.values().hash(state);
            }
        }
    }
}
