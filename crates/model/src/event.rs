//! What a run tells its observer as it goes. No event holds a sensitive value.

use std::time::Duration;

use purlin_value::Str;

use crate::{InstanceAddr, ObjectAddr};

pub trait Observer: Send + Sync {
    /// Called from many threads; must return quickly.
    fn event(&self, event: Event<'_>);
}

/// An observer for runs that nobody watches.
pub struct Silent;

impl Observer for Silent {
    fn event(&self, _: Event<'_>) {}
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// An apply begins that has this many operations to do.
    Applying {
        operations: usize,
    },
    Started {
        addr: &'a ObjectAddr,
        operation: Operation,
        id: Option<&'a ObjectId>,
    },
    /// For an operation that changes something, sent only once its result is durable.
    Finished {
        addr: &'a ObjectAddr,
        operation: Operation,
        id: Option<&'a ObjectId>,
        elapsed: Duration,
    },
    Failed {
        addr: &'a ObjectAddr,
        operation: Operation,
        elapsed: Duration,
    },
    ProvisionerStarted {
        addr: &'a InstanceAddr,
        provisioner: &'a str,
    },
    ProvisionerOutput {
        addr: &'a InstanceAddr,
        provisioner: &'a str,
        line: &'a str,
    },
    ProvisionerFinished {
        addr: &'a InstanceAddr,
        provisioner: &'a str,
        succeeded: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Refresh,
    Read,
    Import,
    Create,
    Update,
    Delete,
    Forget,
    Open,
    Renew,
    Close,
}

/// The attribute by which people recognise an object, shown as `[id=vpc-123]`.
#[derive(Clone, Debug)]
pub struct ObjectId {
    pub attribute: &'static str,
    pub value: Str,
}
