//! What a body may hold. JSON cannot tell an argument from a block without this.

/// The names that a body accepts.
pub trait Shape {
    /// What `name` stands for, if the body accepts it.
    fn member(&self, name: &str) -> Option<Member>;

    /// Every accepted name. Asked only to suggest one after a mistake.
    fn names(&self) -> Vec<&str>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    Argument,
    Block {
        labels: usize,
    },
    /// An argument that may also be written as blocks without labels. In JSON it is an argument.
    Either,
}

impl Member {
    pub(crate) fn accepts_argument(self) -> bool {
        matches!(self, Member::Argument | Member::Either)
    }

    /// How many labels it takes, if it may be a block.
    pub(crate) fn labels(self) -> Option<usize> {
        match self {
            Member::Argument => None,
            Member::Block { labels } => Some(labels),
            Member::Either => Some(0),
        }
    }
}

/// A shape written as a table.
#[derive(Clone, Copy, Debug)]
pub struct StaticShape<'a> {
    pub arguments: &'a [&'a str],
    /// Each block type, with its number of labels.
    pub blocks: &'a [(&'a str, usize)],
}

impl<'a> StaticShape<'a> {
    pub const fn new(arguments: &'a [&'a str], blocks: &'a [(&'a str, usize)]) -> Self {
        Self { arguments, blocks }
    }
}

/// A name in both lists is a [`Member::Either`].
impl Shape for StaticShape<'_> {
    fn member(&self, name: &str) -> Option<Member> {
        let block = self.blocks.iter().find(|(kind, _)| *kind == name);
        match (self.arguments.contains(&name), block) {
            (true, Some(_)) => Some(Member::Either),
            (true, None) => Some(Member::Argument),
            (false, block) => block.map(|&(_, labels)| Member::Block { labels }),
        }
    }

    fn names(&self) -> Vec<&str> {
        self.arguments.iter().copied().chain(self.blocks.iter().map(|(kind, _)| *kind)).collect()
    }
}
