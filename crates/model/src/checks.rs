//! The results of conditions: preconditions, postconditions, validations and `check` blocks.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use purlin_value::Str;

use crate::{InstanceKey, ModuleAddr, ModulePath, ResourceName};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckResults(pub BTreeMap<CheckedBlock, BlockCheck>);

impl CheckResults {
    /// The results of an apply, for the instances that its plan found. Those not reached are unknown.
    pub fn within(mut self, planned: &CheckResults) -> Self {
        let unknown = InstanceCheck { status: CheckStatus::Unknown, failure_messages: Vec::new() };
        let merge = |(block, planned): (&CheckedBlock, &BlockCheck)| {
            let mut found = self.0.remove(block).map(|check| check.instances).unwrap_or_default();
            let result_of = |place: &_| {
                (Clone::clone(place), found.remove(place).unwrap_or_else(|| unknown.clone()))
            };
            let instances: BTreeMap<_, _> = planned.instances.keys().map(result_of).collect();
            let status =
                instances.values().map(|instance| instance.status).max().unwrap_or(planned.status);
            (block.clone(), BlockCheck { status, instances })
        };
        Self(planned.0.iter().map(merge).collect())
    }
}

/// A block that has conditions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CheckedBlock {
    pub module: ModulePath,
    pub subject: CheckSubject,
}

impl Display for CheckedBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.module.is_root() {
            write!(f, "{}.", self.module)?;
        }
        self.subject.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CheckSubject {
    Resource(ResourceName),
    Output(Str),
    Check(Str),
    Variable(Str),
}

impl Display for CheckSubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource(name) => name.fmt(f),
            Self::Output(name) => write!(f, "output.{name}"),
            Self::Check(name) => write!(f, "check.{name}"),
            Self::Variable(name) => write!(f, "var.{name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BlockCheck {
    pub status: CheckStatus,
    pub instances: BTreeMap<(ModuleAddr, InstanceKey), InstanceCheck>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InstanceCheck {
    pub status: CheckStatus,
    pub failure_messages: Vec<String>,
}

/// Ordered so that the greatest of several is their summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckStatus {
    Pass,
    Unknown,
    Fail,
    Error,
}
