//! Declares and reads the arguments of provisioner and connection blocks.

use purlin_model::{Attribute, Block};
use purlin_value::Value;

pub(crate) fn block<'a>(attributes: impl IntoIterator<Item = (&'a str, Attribute)>) -> Block {
    Block::new(attributes.into_iter().map(|(name, attribute)| (name.into(), attribute)), [])
}

/// A decoded block, in which null means unset.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(pub(crate) &'a Value);

impl<'a> Arguments<'a> {
    pub(crate) fn get(self, name: &str) -> Option<&'a Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// An empty string counts as unset.
    pub(crate) fn text(self, name: &str) -> Option<&'a str> {
        self.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn flag(self, name: &str) -> Option<bool> {
        self.get(name)?.as_bool()
    }
}
