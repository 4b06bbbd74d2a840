//! The configurations that the generator can express.
//!
//! Any value of these types can be written as source: a reference to something that is missing,
//! later or in another module is left out. So edits and shrinking need keep nothing consistent.

use std::fmt;

/// Stays with an item when it is renamed or moved.
pub(super) type Id = usize;

/// A configuration, and how it is applied.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Revision {
    /// Of all modules. An item can refer only to earlier ones, which rules out cycles.
    pub items: Vec<Item>,
    /// `moved`, `removed` and `import` blocks, with the call whose module holds them.
    pub refactorings: Vec<(Option<Id>, String)>,
    pub arguments: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Resource,
    Data,
    Call,
    Local,
    Variable,
    Output,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Item {
    pub id: Id,
    pub kind: Kind,
    pub name: String,
    /// The call whose module holds the item.
    pub parent: Option<Id>,
    pub repeat: Repeat,
    /// Raising it changes the item's value.
    pub version: usize,
    /// Raising it replaces a resource.
    pub generation: usize,
    pub references: Vec<Reference>,
    pub secret: bool,
    pub create_before_destroy: bool,
    pub prevent_destroy: bool,
    pub ignore_changes: Option<&'static str>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Repeat {
    #[default]
    Once,
    Enabled(bool),
    Count(usize),
    /// One letter for each key.
    ForEach(&'static str),
    /// `count = length(other)` or `for_each = other`.
    Like(Id),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Reference {
    pub target: Id,
    pub place: Place,
    pub style: Style,
    /// Chooses among keys, attributes and spellings.
    pub choice: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Value,
    TriggersReplace,
    DependsOn,
    ReplaceTriggeredBy,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Whole,
    LiteralKey,
    OwnKey,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    Create,
    /// Only the first instance fails.
    CreateFirst,
    CreateTolerated,
    Destroy,
    Postcondition,
    /// A condition that holds.
    Harmless,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    None,
    Index(usize),
    Name(char),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::None => Ok(()),
            Key::Index(index) => write!(f, "[{index}]"),
            Key::Name(name) => write!(f, "[\"{name}\"]"),
        }
    }
}

impl Item {
    pub(super) fn is_block(&self) -> bool {
        matches!(self.kind, Kind::Resource | Kind::Data | Kind::Call)
    }

    /// How its own module refers to it.
    pub(super) fn address(&self) -> String {
        let prefix = match self.kind {
            Kind::Resource => "terraform_data",
            Kind::Data => "data.terraform_remote_state",
            Kind::Call => "module",
            Kind::Local => "local",
            Kind::Variable => "var",
            Kind::Output => "output",
        };
        format!("{prefix}.{}", self.name)
    }
}

impl Revision {
    pub(super) fn item(&self, id: Id) -> Option<&Item> {
        self.items.iter().find(|item| item.id == id)
    }

    pub(super) fn parent(&self, item: &Item) -> Option<&Item> {
        self.item(item.parent?)
    }

    pub(super) fn children(&self, parent: Option<Id>) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.parent == parent)
    }

    /// Removes an item and whatever it holds.
    pub(super) fn remove(&mut self, id: Id) {
        self.items.retain(|item| item.id != id);
        let children: Vec<_> = self.children(Some(id)).map(|child| child.id).collect();
        children.into_iter().for_each(|child| self.remove(child));
    }

    /// The item in whose block the expression of `item` stands: for a variable, the call.
    pub(super) fn holder<'a>(&'a self, item: &'a Item) -> Option<&'a Item> {
        if item.kind == Kind::Variable { self.parent(item) } else { Some(item) }
    }

    /// What an expression in the block of `holder` can refer to.
    pub(super) fn visible<'a>(&'a self, holder: &Item) -> impl Iterator<Item = &'a Item> {
        let (id, mut earlier) = (holder.id, true);
        self.children(holder.parent).filter(move |item| {
            earlier &= item.id != id;
            item.kind == Kind::Variable || earlier && item.kind != Kind::Output
        })
    }

    /// The item whose instances those of `item` follow.
    pub(super) fn leader(&self, item: &Item) -> Option<&Item> {
        let Repeat::Like(id) = item.repeat else { return None };
        self.visible(item).find(|other| other.id == id && self.has_keys(other))
    }

    /// Never `Like`.
    pub(super) fn repeat(&self, item: &Item) -> Repeat {
        match item.repeat {
            Repeat::Like(_) => self.leader(item).map_or(Repeat::Once, |other| self.repeat(other)),
            repeat => repeat,
        }
    }

    pub(super) fn has_keys(&self, item: &Item) -> bool {
        matches!(self.repeat(item), Repeat::Count(_) | Repeat::ForEach(_))
    }

    pub(super) fn keys(&self, item: &Item) -> Vec<Key> {
        match self.repeat(item) {
            Repeat::Enabled(false) => Vec::new(),
            Repeat::Count(count) => (0..count).map(Key::Index).collect(),
            Repeat::ForEach(names) => names.chars().map(Key::Name).collect(),
            _ => vec![Key::None],
        }
    }

    /// For each instance of `item`, the keys of the calls around it and then its own.
    pub(super) fn instances(&self, item: &Item) -> Vec<Vec<Key>> {
        let modules = self.parent(item).map_or(vec![Vec::new()], |call| self.instances(call));
        let keys = self.keys(item);
        modules
            .iter()
            .flat_map(|path| keys.iter().map(|key| [path, &[*key][..]].concat()))
            .collect()
    }

    pub(super) fn instance_address(&self, item: &Item, keys: &[Key]) -> String {
        let (key, outer) = keys.split_last().unwrap();
        let module = self.parent(item).map(|call| self.instance_address(call, outer) + ".");
        format!("{}{}{key}", module.unwrap_or_default(), item.address())
    }
}
