//! What can be known about an unknown value.

use std::cmp::Ordering;

use unicode_segmentation::UnicodeSegmentation;

use crate::value::Repr;
use crate::{Kind, Number, Str, Type, Value, conforms, normalize};

/// An unknown list of a known length becomes a list of unknowns, unless it is longer than this.
const MAX_EXPANDED_LENGTH: usize = 1 << 20;

/// Limits on what an unknown may turn out to be. All but `not_null` apply if it is not null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Refinement {
    pub not_null: bool,
    /// How a string starts.
    pub prefix: Option<Str>,
    /// The bounds of a number.
    pub min: Option<Bound>,
    pub max: Option<Bound>,
    /// The inclusive bounds of a collection's length.
    pub min_length: usize,
    pub max_length: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bound {
    pub value: Number,
    pub inclusive: bool,
}

static UNREFINED: Refinement = Refinement::NONE;

impl Refinement {
    pub const NONE: Refinement = Refinement {
        not_null: false,
        prefix: None,
        min: None,
        max: None,
        min_length: 0,
        max_length: None,
    };

    pub const NOT_NULL: Refinement = {
        let mut refinement = Refinement::NONE;
        refinement.not_null = true;
        refinement
    };

    /// Sets the prefix to as much of `text` as is certain to stay the same whatever follows it.
    #[must_use]
    pub fn with_prefix(self, text: &str) -> Refinement {
        Refinement { prefix: Some(safe_prefix(&normalize(text)).into()), ..self }
    }

    #[must_use]
    pub fn with_min(self, value: Number, inclusive: bool) -> Refinement {
        Refinement { min: Some(Bound { value, inclusive }), ..self }
    }

    #[must_use]
    pub fn with_max(self, value: Number, inclusive: bool) -> Refinement {
        Refinement { max: Some(Bound { value, inclusive }), ..self }
    }

    #[must_use]
    pub fn with_length(self, min_length: usize, max_length: Option<usize>) -> Refinement {
        Refinement { min_length, max_length, ..self }
    }

    /// Both sets of limits at once, without those that say nothing about a value of type `ty`.
    fn intersect(&self, other: &Refinement, ty: &Type) -> Refinement {
        let mut both = Refinement { not_null: self.not_null || other.not_null, ..Refinement::NONE };
        match ty {
            Type::String => {
                let prefixes = [&self.prefix, &other.prefix].into_iter().flatten();
                both.prefix = prefixes.filter(|p| !p.is_empty()).max_by_key(|p| p.len()).cloned();
            }
            Type::Number => {
                both.min = tighter(&self.min, &other.min, Ordering::Greater);
                both.max = tighter(&self.max, &other.max, Ordering::Less);
            }
            Type::List(_) | Type::Set(_) | Type::Map(_) => {
                both.min_length = self.min_length.max(other.min_length);
                both.max_length = self.max_length.into_iter().chain(other.max_length).min();
            }
            _ => {}
        }
        both
    }

    /// The known value that these limits leave as the only choice.
    fn only_value(&self, ty: &Type) -> Option<Value> {
        if !self.not_null {
            return None;
        }
        if let (Some(min), Some(max)) = (&self.min, &self.max) {
            return (min.inclusive && min == max).then(|| Value::number(min.value.clone()));
        }
        let length = self.max_length.filter(|max| *max == self.min_length)?;
        let element = ty.element()?.clone();
        let unknowns = std::iter::repeat_n(Value::unknown(element.clone()), length);
        match ty {
            Type::List(_) if length <= MAX_EXPANDED_LENGTH => Some(Value::list(element, unknowns)),
            Type::Set(_) if length <= 1 => Some(Value::set(element, unknowns)),
            Type::Map(_) if length == 0 => Some(Value::map::<Str>(element, [])),
            _ => None,
        }
    }
}

impl Bound {
    /// Whether `number` is on the `inward` side of this bound.
    fn admits(&self, number: &Number, inward: Ordering) -> bool {
        number.compare(&self.value) == inward || self.inclusive && *number == self.value
    }
}

fn tighter(a: &Option<Bound>, b: &Option<Bound>, inward: Ordering) -> Option<Bound> {
    let limits =
        |bound: &&Bound| !bound.value.is_infinite() || bound.value.compare(&Number::ZERO) == inward;
    let bounds = [a, b].into_iter().flatten().filter(limits);
    bounds.reduce(|a, b| if a.admits(&b.value, inward) { b } else { a }).cloned()
}

/// Drops the last character, which later text could combine with, unless it is a common delimiter.
fn safe_prefix(text: &str) -> &str {
    const DELIMITERS: &str = "-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'";
    match text.grapheme_indices(true).next_back() {
        Some((start, last)) if last.len() > 1 || !DELIMITERS.contains(last) => &text[..start],
        _ => text,
    }
}

impl Value {
    /// What is known about an unknown. Known values carry no refinement: see [`Value::range`].
    pub fn refinement(&self) -> &Refinement {
        match &self.repr {
            Repr::Refined(refined) => &refined.1,
            _ => &UNREFINED,
        }
    }

    /// Narrows an unknown, which becomes known if that leaves one choice. Known values and unknowns
    /// of no type stay as they are.
    #[must_use]
    pub fn refine(self, refinement: Refinement) -> Value {
        if self.is_known() || self.ty().is_dynamic() {
            return self;
        }
        let both = self.refinement().intersect(&refinement, self.ty());
        if both == *self.refinement() {
            return self;
        }
        let only = both.only_value(self.ty());
        only.unwrap_or_else(|| Value::refined(self.ty().clone(), both)).with_marks(self.marks())
    }

    /// Records that an unknown will not be null.
    #[must_use]
    pub fn not_null(self) -> Value {
        self.refine(Refinement::NOT_NULL)
    }

    pub fn could_be_null(&self) -> bool {
        if self.is_known() { self.is_null() } else { !self.refinement().not_null }
    }

    /// The limits of any value: an unknown's refinement, or the tightest that a known one fits.
    pub fn range(&self) -> Refinement {
        let known = Refinement::NOT_NULL;
        match self.kind() {
            Kind::Null | Kind::Unknown => self.refinement().clone(),
            Kind::String(text) => Refinement { prefix: Some(text.clone()), ..known },
            Kind::Number(n) => known.with_min(n.clone(), true).with_max(n.clone(), true),
            Kind::List(_) | Kind::Set(_) | Kind::Map(_) if self.has_known_length() => {
                known.with_length(self.len(), Some(self.len()))
            }
            _ => known,
        }
    }

    /// The number of elements or attributes, with the value's own marks. It is unknown for an unknown
    /// collection, and for a set whose unknowns may turn out to be equal.
    pub fn length(&self) -> Value {
        let length = match self.ty() {
            Type::Tuple(_) | Type::Object(_) => self.ty().children().len().into(),
            _ if self.has_known_length() => self.len().into(),
            _ => {
                let (min, max) = self.length_bounds();
                let max = max.map_or(i64::MAX.into(), Number::from);
                let bounds = Refinement::NOT_NULL.with_min(min.into(), true).with_max(max, true);
                Value::unknown(Type::Number).refine(bounds)
            }
        };
        length.with_marks(self.marks())
    }

    pub(crate) fn has_known_length(&self) -> bool {
        match self.kind() {
            Kind::Unknown => false,
            Kind::Set(items) => items.len() == 1 || self.is_wholly_known(),
            _ => true,
        }
    }

    fn length_bounds(&self) -> (usize, Option<usize>) {
        if !self.is_known() {
            return (self.refinement().min_length, self.refinement().max_length);
        }
        (if self.has_known_length() { self.len() } else { 1 }, Some(self.len()))
    }

    /// Whether this unknown's type and refinement leave room for it to become `other`.
    pub fn could_become(&self, other: &Value) -> bool {
        let limits = self.refinement();
        if other.is_null() {
            return !limits.not_null;
        }
        if !conforms(other.ty(), self.ty()) {
            return false;
        }
        match other.kind() {
            Kind::String(text) => limits.prefix.as_ref().is_none_or(|p| text.starts_with(&**p)),
            Kind::Number(number) => {
                limits.min.as_ref().is_none_or(|min| min.admits(number, Ordering::Greater))
                    && limits.max.as_ref().is_none_or(|max| max.admits(number, Ordering::Less))
            }
            _ if other.ty().is_collection() => {
                let (min, max) = other.length_bounds();
                max.is_none_or(|max| max >= limits.min_length)
                    && limits.max_length.is_none_or(|limit| min <= limit)
            }
            _ => true,
        }
    }
}
