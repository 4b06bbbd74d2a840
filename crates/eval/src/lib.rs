//! Turns configuration into desired resource instances and the edges between them.
//!
//! Invariant: never reads state or starts a provider.
//!
//! [`Program::compile`] resolves every reference once and checks the block-level graph. An
//! [`Evaluation`] then runs the program for one phase, asking its [`Host`] for the value of each
//! resource instance: a placeholder while validating, the planned object, or the final one.

mod program;
mod run;

pub use program::{
    CallNodes, Environment, Extra, NodeId, NodeSet, Program, ProvisionerExpr, ResourceBlock,
};
pub use run::{
    After, Asker, Countdown, Evaluation, Failed, Focus, FunctionSource, Host, ImportRequest,
    Instance, Instances, Interest, Outcome, Phase, Presence, ProviderSettings, ProvisionerInput,
    Ready, Secrets, Settings, Standing, Trigger, is_unmet_condition,
};
