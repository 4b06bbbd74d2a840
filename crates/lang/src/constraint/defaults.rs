//! Filling in the defaults of optional attributes. This happens before conversion, so the value
//! may have any shape.

use purlin_syntax::Diagnostic;
use purlin_value::{Fields, Kind, ObjectType, Str, Type, Value, convert, unify};

use crate::check_storable;

/// A tree in the shape of a type.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Defaults {
    /// Stands in for this attribute when it is null or missing.
    pub(super) value: Option<Value>,
    /// The same with the defaults below filled in. Made once, since nested ones can double it.
    filled: Option<Value>,
    /// One for each element or attribute type, or none at all if there are no defaults below.
    children: Vec<Defaults>,
}

static NONE: Defaults = Defaults { value: None, filled: None, children: Vec::new() };

impl Defaults {
    pub(super) fn around(children: Vec<Defaults>) -> Defaults {
        let any = children.iter().any(|child| *child != NONE);
        Defaults { children: if any { children } else { Vec::new() }, ..Defaults::default() }
    }

    /// Gives an attribute of type `ty` its default.
    pub(super) fn set(&mut self, ty: &Type, value: Value) -> Result<(), Diagnostic> {
        let filled = self.fill(ty, &value).unwrap_or_else(|| value.clone());
        check_storable(&filled)?;
        (self.value, self.filled) = (Some(value), Some(filled));
        Ok(())
    }

    pub(super) fn child(&self, at: usize) -> &Defaults {
        self.children.get(at).unwrap_or(&NONE)
    }

    /// The value with its defaults, or `None` if it needs none.
    pub(super) fn fill(&self, ty: &Type, value: &Value) -> Option<Value> {
        if self.children.is_empty() {
            return None;
        }
        let filled = match (ty, value.fields()) {
            (Type::Object(object), Some(fields)) => self.fill_attributes(object, fields, value)?,
            (Type::Object(_), None) => return None,
            _ => self.fill_elements(ty, value)?,
        };
        Some(filled.with_marks(value.marks()))
    }

    fn fill_elements(&self, ty: &Type, value: &Value) -> Option<Value> {
        let mut items: Option<Vec<Value>> = None;
        for (at, item) in value.children().iter().enumerate() {
            let (defaults, ty) = match ty {
                Type::Tuple(types) => (self.child(at), types.get(at)?),
                _ => (self.child(0), ty.element()?),
            };
            if let Some(filled) = defaults.fill(ty, item) {
                items.get_or_insert_with(|| value.children().to_vec())[at] = filled;
            }
        }
        Some(rebuild(value, value.fields().map(|fields| fields.keys()), items?))
    }

    fn fill_attributes(&self, ty: &ObjectType, fields: Fields, value: &Value) -> Option<Value> {
        let changes = ty.iter().zip(&self.children).filter_map(|((name, ty), defaults)| {
            Some((name.clone(), defaults.fill_attribute(ty, fields.get(name))?))
        });
        let changes: Vec<_> = changes.collect();
        if changes.is_empty() {
            return None;
        }
        let given = fields.iter().map(|(name, value)| (name.clone(), value.clone()));
        let object = Value::object(given.chain(changes));
        Some(match value.ty() {
            Type::Map(_) => {
                rebuild(value, object.fields().map(|it| it.keys()), object.children().to_vec())
            }
            _ => object,
        })
    }

    fn fill_attribute(&self, ty: &Type, given: Option<&Value>) -> Option<Value> {
        match (given, &self.value) {
            (Some(given), Some(default)) if !given.is_known() && !default.is_null() => {
                (given.could_be_null() && !given.ty().is_dynamic())
                    .then(|| given.clone().not_null())
            }
            (Some(given), _) if !given.is_null() => self.fill(ty, given),
            (Some(given), Some(default)) if given == default => None,
            _ => self.filled.clone(),
        }
    }
}

/// A collection of the same kind as `original`, or a tuple or object if the items no longer fit one.
fn rebuild(original: &Value, keys: Option<&[Str]>, mut items: Vec<Value>) -> Value {
    let common = original.ty().element().and_then(|_| common_type(&mut items));
    let keys = keys.map(|keys| keys.iter().cloned());
    match (keys, common) {
        (Some(keys), Some(ty)) => Value::map(ty, keys.zip(items)),
        (Some(keys), None) => Value::object(keys.zip(items)),
        (None, Some(ty)) if matches!(original.kind(), Kind::Set(_)) => Value::set(ty, items),
        (None, Some(ty)) => Value::list(ty, items),
        (None, None) => Value::tuple(items),
    }
}

/// Converts all items to one type, or leaves them alone.
fn common_type(items: &mut Vec<Value>) -> Option<Type> {
    let ty = unify(&items.iter().map(|item| item.ty().clone()).collect::<Vec<_>>())?;
    let converted: Vec<_> =
        items.iter().map(|item| convert(item, &ty).ok()).collect::<Option<_>>()?;
    let mut types = converted.iter().map(Value::ty).filter(|ty| !ty.is_dynamic());
    if types.next().is_some_and(|first| types.any(|other| other != first)) {
        return None;
    }
    *items = converted;
    Some(ty)
}
