//! What users were told by one command, or by several in a row.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::LazyLock;

use regex::Regex;

#[derive(Default)]
pub(super) struct Transcript {
    pub(super) text: String,
    pub(super) was_killed: bool,
    /// How many operations the provider was asked for.
    pub(super) started: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Create,
    Update,
    Destroy,
}

static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "Destroying|(?:Creation|Modifications|Destruction) complete";
    Regex::new(&format!(r"(?m)^(lab_thing[^:\n]*): ({words})[^\[\n]*(?:\[id=([^\]]+)\])?\n"))
        .unwrap()
});

/// What a recovery names, and what a run names that got no answer from its provider.
static DOUBTS: LazyLock<[(Operation, Regex); 3]> = LazyLock::new(|| {
    let address = r#"(lab_thing\.[a-z]+\["[a-z]"\])"#;
    let pattern = |verb: &str, unanswered: String| {
        Regex::new(&format!(r"(?m)^ +{address}.* \({verb}\)$|{unanswered}")).unwrap()
    };
    [
        (Operation::Create, pattern("create", format!("no answer about {address}"))),
        (Operation::Update, pattern("update", format!("^{address}: Modifications errored"))),
        (Operation::Destroy, pattern("destroy", format!("^{address}.*: Destruction errored"))),
    ]
});

impl Transcript {
    pub(super) fn has(&self, text: &str) -> bool {
        self.text.contains(text)
    }

    pub(super) fn append(&mut self, next: Self) {
        self.text += &format!("\n--- The next command:\n{}", next.text);
    }

    /// The number of operations in the plan, once that has been printed.
    pub(super) fn planned(&self) -> Option<usize> {
        let line = self.text.lines().find(|line| line.starts_with("Plan: "))?;
        Some(line.split(' ').filter_map(|word| word.parse::<usize>().ok()).sum())
    }

    /// Each operation that was printed as complete, with its object's id.
    pub(super) fn completed(&self) -> Vec<(Operation, &str)> {
        let (mut completed, mut destroying) = (Vec::new(), BTreeMap::new());
        for line in PROGRESS.captures_iter(&self.text) {
            let part = |index| line.get(index).unwrap().as_str();
            match part(2) {
                "Destroying" => drop(destroying.insert(part(1), part(3))),
                "Creation complete" => completed.push((Operation::Create, part(3))),
                "Modifications complete" => completed.push((Operation::Update, part(3))),
                _ => completed.push((Operation::Destroy, destroying[part(1)])),
            }
        }
        completed
    }

    /// Each operation whose result was said to be unknown, with its instance's address.
    pub(super) fn in_doubt(&self) -> BTreeSet<(Operation, &str)> {
        let mut named = BTreeSet::new();
        for (operation, pattern) in &*DOUBTS {
            for found in pattern.captures_iter(&self.text) {
                named.insert((*operation, found.get(1).or(found.get(2)).unwrap().as_str()));
            }
        }
        named
    }

    /// The arguments of a `purlin` command that a hint advises.
    pub(super) fn advice(&self, command: &str) -> Option<&str> {
        let (_, rest) = self.text.rsplit_once(&format!("\"purlin {command} "))?;
        rest.split('"').next()
    }
}

impl Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
