//! Finding one type for several. The choices are OpenTofu's, because they decide values: the arms
//! of `c ? [1] : ["a", "b"]` both become lists of strings.

use std::cmp::Ordering;
use std::mem::discriminant;

use rustc_hash::FxHashSet;

use super::possible::{Risk, possible};
use crate::Type;

pub(super) fn unify_with<'t>(
    types: impl IntoIterator<Item = &'t Type>,
    risk: Risk,
) -> Option<Type> {
    let mut types = types.into_iter();
    let first = types.next()?;
    let mut seen = FxHashSet::default();
    let mut distinct: Vec<_> = types.filter(|ty| *ty != first && seen.insert(*ty)).collect();
    if distinct.is_empty() {
        return Some(first.clone());
    }
    distinct.insert(0, first);
    Candidates { types: distinct, risk }.unify()
}

/// Two or more different types.
struct Candidates<'t> {
    types: Vec<&'t Type>,
    risk: Risk,
}

#[derive(PartialEq)]
enum Family {
    Primitive,
    Sequence,
    Mapping,
}

impl Candidates<'_> {
    fn unify(&self) -> Option<Type> {
        let mut typed = self.types.iter().copied().filter(|ty| !ty.is_dynamic());
        let first = typed.next()?;
        let any_dynamic = self.has(Type::is_dynamic);
        if !first.is_primitive() && typed.clone().all(|ty| discriminant(ty) == discriminant(first))
        {
            return if any_dynamic { Some(Type::Dynamic) } else { self.unify_alike(first) };
        }
        let (is_object, is_tuple) = (|ty: &Type| ty.as_object().is_some(), is_tuple);
        if self.has(is_object) && self.has(is_tuple) {
            return None;
        }
        if !typed.all(|ty| family(ty) == family(first)) {
            return any_dynamic.then_some(Type::Dynamic);
        }
        let flattened = if self.has(is_object) {
            self.flatten(is_object, Type::map)
        } else if self.has(is_tuple) && !self.has(|ty| matches!(ty, Type::Set(_))) {
            self.flatten(is_tuple, Type::list)
        } else {
            None
        };
        flattened.or_else(|| self.most_general())
    }

    /// Unifies types that are all of one kind, that of `first`.
    fn unify_alike(&self, first: &Type) -> Option<Type> {
        if self.types.iter().all(|ty| ty.same_shape(first)) {
            let across = |index: usize| {
                unify_with(self.types.iter().map(|ty| &ty.children()[index]), self.risk)
            };
            let children = (0..first.children().len()).map(across).collect::<Option<_>>()?;
            let unified = first.with_children(children);
            if self.all_convert_to(&unified) {
                return Some(unified);
            }
        }
        match first {
            Type::Tuple(_) => self.as_collection(Type::list),
            Type::Object(_) => self.as_collection(Type::map),
            _ => None,
        }
    }

    /// A collection that can hold the children of every type.
    fn as_collection(&self, wrap: fn(Type) -> Type) -> Option<Type> {
        let element = unify_with(self.types.iter().flat_map(|ty| ty.children()), self.risk)?;
        Some(wrap(element)).filter(|collection| self.all_convert_to(collection))
    }

    /// Unifies tuples with lists, or objects with maps, by first making a collection of the former.
    fn flatten(&self, structural: fn(&Type) -> bool, wrap: fn(Type) -> Type) -> Option<Type> {
        let types = self.types.iter().copied().filter(|ty| structural(ty)).collect();
        let collection = Candidates { types, risk: self.risk }.as_collection(wrap)?;
        let replaced = self.types.iter().map(|ty| if structural(ty) { &collection } else { ty });
        unify_with(replaced, self.risk).filter(Type::is_collection)
    }

    /// The first type that all convert to, trying each only after those more general than it.
    fn most_general(&self) -> Option<Type> {
        let types = &self.types;
        let outranks = |a: &Type, b: &Type| generality(a, b).is_gt();
        let mut above: Vec<_> = types
            .iter()
            .map(|ty| types.iter().filter(|other| outranks(other, ty)).count())
            .collect();
        let mut queue: Vec<_> = (0..types.len()).filter(|index| above[*index] == 0).collect();
        let mut next = 0;
        while let Some(candidate) = queue.get(next).map(|index| types[*index]) {
            if self.all_convert_to(candidate) {
                return Some(candidate.clone());
            }
            for index in (0..types.len()).filter(|index| outranks(candidate, types[*index])) {
                above[index] -= 1;
                queue.extend((above[index] == 0).then_some(index));
            }
            next += 1;
        }
        None
    }

    fn all_convert_to(&self, to: &Type) -> bool {
        self.types.iter().all(|ty| possible(ty, to, self.risk))
    }

    fn has(&self, test: fn(&Type) -> bool) -> bool {
        self.types.iter().any(|ty| test(ty))
    }
}

fn is_tuple(ty: &Type) -> bool {
    matches!(ty, Type::Tuple(_))
}

/// Types convert only within a family.
fn family(ty: &Type) -> Family {
    match ty {
        Type::List(_) | Type::Set(_) | Type::Tuple(_) => Family::Sequence,
        Type::Map(_) | Type::Object(_) => Family::Mapping,
        _ => Family::Primitive,
    }
}

/// Which of two types makes the better target. Unrelated types tie.
fn generality(a: &Type, b: &Type) -> Ordering {
    let rank = |ty: &Type| match ty {
        Type::Dynamic => 0,
        Type::Bool | Type::Number | Type::Set(_) | Type::Object(_) => 1,
        Type::Tuple(_) => 2,
        Type::String | Type::List(_) | Type::Map(_) => 3,
    };
    if a.same_shape(b) {
        let orders = a.children().iter().zip(b.children()).map(|(a, b)| generality(a, b));
        let (more, less) = orders.fold((false, false), |(m, l), o| (m | o.is_gt(), l | o.is_lt()));
        more.cmp(&less)
    } else if a.is_dynamic() || b.is_dynamic() || family(a) == family(b) {
        rank(a).cmp(&rank(b))
    } else {
        Ordering::Equal
    }
}
