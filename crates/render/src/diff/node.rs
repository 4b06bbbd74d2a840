//! A value as it is displayed.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

pub(super) type Field<'a> = (Cow<'a, str>, Node<'a>);

#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) form: Form<'a>,
    /// A hash of the content, whatever its sensitivity.
    pub(super) digest: u64,
    pub(super) sensitive: bool,
    /// Holds a secret that is marked somewhere else.
    pub(super) echo: bool,
    pub(super) forces_replacement: bool,
    /// Counts as changed however it compares: a write-only cause of replacement is at or in it.
    pub(super) changes_unseen: bool,
    /// The field of a block that holds its nested blocks of one type.
    pub(super) is_block_group: bool,
    /// A block that OpenTofu prints on two lines even if it is empty, since it has an empty group.
    pub(super) has_empty_group: bool,
}

#[derive(Clone)]
pub(super) enum Form<'a> {
    Null,
    Unknown,
    WriteOnly,
    /// A number or a bool.
    Literal(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// A string, and the JSON document that it holds.
    Json(Cow<'a, str>, Box<Node<'a>>),
    Items(Sequence, Vec<Node<'a>>),
    /// Sorted by key.
    Fields(Record, Vec<Field<'a>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sequence {
    List,
    Set,
    /// Of blocks or nested attributes, which are compared by position.
    NestedList,
    NestedSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Record {
    Block,
    Object,
    Map,
    NestedObject,
    NestedMap,
}

impl<'a> Node<'a> {
    pub(super) fn new(form: Form<'a>) -> Self {
        let mut hasher = FxHasher::default();
        std::mem::discriminant(&form).hash(&mut hasher);
        match &form {
            Form::Null | Form::Unknown | Form::WriteOnly => {}
            Form::Literal(text) | Form::Text(text) | Form::Json(text, _) => text.hash(&mut hasher),
            Form::Items(_, items) => items.iter().for_each(|item| item.digest.hash(&mut hasher)),
            Form::Fields(_, fields) => {
                fields.iter().for_each(|(key, node)| (key, node.digest).hash(&mut hasher))
            }
        }
        Self {
            form,
            digest: hasher.finish(),
            sensitive: false,
            echo: false,
            forces_replacement: false,
            changes_unseen: false,
            is_block_group: false,
            has_empty_group: false,
        }
    }

    pub(super) fn is_hidden(&self) -> bool {
        self.sensitive || self.echo
    }

    /// Whether applying would leave the two alike, sensitivity included.
    pub(super) fn is_same(&self, other: &Node<'_>) -> bool {
        self.matches(other, |a, b| {
            a.sensitive == b.sensitive && !a.changes_unseen && !b.changes_unseen
        })
    }

    pub(super) fn has_same_content(&self, other: &Node<'_>) -> bool {
        self.matches(other, |_, _| true)
    }

    fn matches(&self, other: &Node<'_>, flags_agree: fn(&Node<'_>, &Node<'_>) -> bool) -> bool {
        if self.digest != other.digest || !flags_agree(self, other) {
            return false;
        }
        match (&self.form, &other.form) {
            (Form::Null, Form::Null) | (Form::WriteOnly, Form::WriteOnly) => true,
            (Form::Literal(a), Form::Literal(b)) | (Form::Text(a), Form::Text(b)) => a == b,
            (Form::Json(a, _), Form::Json(b, _)) => a == b,
            (Form::Items(_, a), Form::Items(_, b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.matches(b, flags_agree))
            }
            (Form::Fields(_, a), Form::Fields(_, b)) => {
                a.len() == b.len()
                    && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && a.1.matches(&b.1, flags_agree))
            }
            _ => false,
        }
    }

    pub(super) fn items(&self) -> &[Node<'a>] {
        match &self.form {
            Form::Items(_, items) => items,
            _ => &[],
        }
    }

    pub(super) fn fields(&self) -> &[Field<'a>] {
        match &self.form {
            Form::Fields(_, fields) => fields,
            _ => &[],
        }
    }

    pub(super) fn field_mut(&mut self, key: &str) -> Option<&mut Node<'a>> {
        let Form::Fields(_, fields) = &mut self.form else { return None };
        let index = fields.binary_search_by(|(name, _)| (**name).cmp(key)).ok()?;
        Some(&mut fields[index].1)
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Node<'a>> {
        self.items().iter().chain(self.fields().iter().map(|(_, node)| node))
    }

    pub(super) fn children_mut(&mut self) -> impl Iterator<Item = &mut Node<'a>> {
        let (items, fields): (&mut [Node<'a>], &mut [Field<'a>]) = match &mut self.form {
            Form::Items(_, items) => (items, &mut []),
            Form::Fields(_, fields) => (&mut [], fields),
            _ => (&mut [], &mut []),
        };
        items.iter_mut().chain(fields.iter_mut().map(|(_, node)| node))
    }
}
