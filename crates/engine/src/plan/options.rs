//! What a caller asks of a plan.

use std::time::SystemTime;

use purlin_model::{InstanceAddr, PlanMode, Target};

use crate::Inputs;

#[derive(Clone)]
pub struct PlanOptions {
    pub mode: PlanMode,
    pub inputs: Inputs,
    pub refresh: bool,
    pub targets: Vec<Target>,
    pub excludes: Vec<Target>,
    pub replace: Vec<InstanceAddr>,
    pub ordering: Ordering,
    /// Whether an import with no resource block gets one written for it.
    pub generate_config: bool,
    /// Whether what cannot be planned yet is left for a later round, instead of being an error.
    pub allow_deferral: bool,
    /// Whether instance-level edges decide the plan's content too.
    pub precise: bool,
    /// The value of `plantimestamp()`, if it is not to be the present.
    pub timestamp: Option<SystemTime>,
}

impl Default for PlanOptions {
    fn default() -> Self {
        let (mode, inputs, targets, excludes, replace, ordering) = Default::default();
        Self {
            mode,
            inputs,
            refresh: true,
            targets,
            excludes,
            replace,
            ordering,
            generate_config: false,
            allow_deferral: false,
            precise: false,
            timestamp: None,
        }
    }
}

/// How much an operation waits for, when a reference picks one instance by a computed key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ordering {
    #[default]
    Instance,
    Block,
}
