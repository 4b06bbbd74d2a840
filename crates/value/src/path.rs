//! Paths to the values inside a value, and errors located by one.

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::{Kind, NumberError, Str, Value, go_quote};

/// The way from a value to one inside it. It displays as `.a[0]["k"]`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Path(pub Vec<PathStep>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PathStep {
    Attr(Str),
    /// A position in a list or a tuple, a key of a map, or an element of a set.
    Index(Value),
}

impl Path {
    pub const fn new() -> Path {
        Path(Vec::new())
    }

    /// This path and one more step.
    #[must_use]
    pub fn join(&self, step: PathStep) -> Path {
        self.iter().cloned().chain([step]).collect()
    }

    #[must_use]
    pub fn attr(&self, name: impl Into<Str>) -> Path {
        self.join(PathStep::Attr(name.into()))
    }

    #[must_use]
    pub fn index(&self, key: impl Into<Value>) -> Path {
        self.join(PathStep::Index(key.into()))
    }
}

impl Deref for Path {
    type Target = Vec<PathStep>;

    fn deref(&self) -> &Vec<PathStep> {
        &self.0
    }
}

impl DerefMut for Path {
    fn deref_mut(&mut self) -> &mut Vec<PathStep> {
        &mut self.0
    }
}

impl From<Vec<PathStep>> for Path {
    fn from(steps: Vec<PathStep>) -> Path {
        Path(steps)
    }
}

impl FromIterator<PathStep> for Path {
    fn from_iter<I: IntoIterator<Item = PathStep>>(steps: I) -> Path {
        Path(steps.into_iter().collect())
    }
}

impl<'a> IntoIterator for &'a Path {
    type Item = &'a PathStep;
    type IntoIter = std::slice::Iter<'a, PathStep>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|step| step.fmt(f))
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}

impl fmt::Display for PathStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PathStep::Attr(name) => write!(f, ".{name}"),
            PathStep::Index(key) => match key.kind() {
                Kind::Number(number) if !key.is_marked() => write!(f, "[{number}]"),
                Kind::String(text) if !key.is_marked() => {
                    let mut quoted = String::new();
                    go_quote(text, &mut quoted);
                    write!(f, "[{quoted}]")
                }
                _ => f.write_str("[...]"),
            },
        }
    }
}

/// A problem at some place inside a value. It never holds a marked value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathError {
    pub path: Path,
    pub message: String,
}

impl PathError {
    /// A problem with the value itself.
    pub fn new(message: impl Into<String>) -> PathError {
        PathError::at(Path::new(), message)
    }

    pub fn at(path: Path, message: impl Into<String>) -> PathError {
        PathError { path, message: message.into() }
    }

    /// The same problem, as seen from one step further out.
    #[must_use]
    pub fn within(mut self, step: PathStep) -> PathError {
        self.path.insert(0, step);
        self
    }

    /// The same problem, as seen from `parent`, whose child at `index` has it. The keys and
    /// attribute names of a marked value are part of the secret, so the path stops there.
    #[must_use]
    pub(crate) fn within_child(self, parent: &Value, index: usize) -> PathError {
        match parent.kind() {
            _ if parent.is_marked() => PathError::new(self.message),
            Kind::Set(_) => self.within(PathStep::Index(Value::dynamic())),
            _ => self.within(parent.step_to(index)),
        }
    }
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for PathError {}

impl From<NumberError> for PathError {
    fn from(error: NumberError) -> PathError {
        PathError::new(error.to_string())
    }
}
