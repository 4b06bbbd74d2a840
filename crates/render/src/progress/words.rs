//! What each operation is called as it starts, runs and ends.

use std::fmt::{self, Display};

use purlin_model::{ObjectId, Operation};

pub(crate) struct Words {
    /// As in `Creating...`, and `Still creating...`.
    pub(crate) doing: &'static str,
    /// As in `Creation complete`.
    pub(crate) noun: &'static str,
}

pub(crate) fn words(operation: Operation) -> Words {
    let (doing, noun) = match operation {
        Operation::Refresh => ("Refreshing state", "Refresh"),
        Operation::Read => ("Reading", "Read"),
        Operation::Import => ("Importing", "Import"),
        Operation::Create => ("Creating", "Creation"),
        Operation::Update => ("Modifying", "Modifications"),
        Operation::Delete => ("Destroying", "Destruction"),
        Operation::Forget => ("Forgetting", "Removal from state"),
        Operation::Open => ("Opening", "Open"),
        Operation::Renew => ("Renewing", "Renew"),
        Operation::Close => ("Closing", "Close"),
    };
    Words { doing, noun }
}

/// The lines in a provisioner's output that have something in them. A program that redraws its line
/// with carriage returns gets a line for each version.
pub(crate) fn output_lines(output: &str) -> impl Iterator<Item = &str> {
    output.split(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty())
}

/// Shows as ` [id=vpc-123]`, or as nothing.
pub(crate) struct Id<'a>(pub(crate) Option<&'a ObjectId>);

impl Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(id) if !id.value.is_empty() => write!(f, " [{}={}]", id.attribute, id.value),
            _ => Ok(()),
        }
    }
}
