//! The view that maps and objects share.

use crate::types::find_key;
use crate::{Str, Value};

/// The entries of a map or the attributes of an object, sorted by key.
#[derive(Clone, Copy, Default)]
pub struct Fields<'a> {
    pub(crate) keys: &'a [Str],
    pub(crate) values: &'a [Value],
}

pub type FieldsIter<'a> = std::iter::Zip<std::slice::Iter<'a, Str>, std::slice::Iter<'a, Value>>;

impl<'a> Fields<'a> {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        find_key(self.keys, key).map(|index| &self.values[index])
    }

    pub fn keys(&self) -> &'a [Str] {
        self.keys
    }

    /// The values, in the order of their keys.
    pub fn values(&self) -> &'a [Value] {
        self.values
    }

    pub fn iter(&self) -> FieldsIter<'a> {
        self.keys.iter().zip(self.values)
    }
}

impl<'a> IntoIterator for Fields<'a> {
    type Item = (&'a Str, &'a Value);
    type IntoIter = FieldsIter<'a>;

    fn into_iter(self) -> FieldsIter<'a> {
        self.iter()
    }
}
