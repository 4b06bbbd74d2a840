//! Declares and reads the arguments of provisioner and connection blocks.

use purlin_model::{Attribute, Block, Problem};
use purlin_syntax::Diagnostic;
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

    /// A problem unless exactly one of `names` is set. An unknown may yet turn out either way.
    pub(crate) fn require_one_of(self, provisioner: &str, names: &[&str]) -> Vec<Problem> {
        let given: Vec<_> = names.iter().filter_map(|name| self.get(name)).collect();
        if !given.is_empty() && given.iter().filter(|value| value.is_known()).count() <= 1 {
            return Vec::new();
        }
        let problem = Diagnostic::error(format!("Invalid {provisioner} provisioner"))
            .detail(format!("Set exactly one of these arguments: {}.", names.join(", ")));
        vec![problem.into()]
    }
}
