//! What the evaluator lends to each call.

use std::time::SystemTime;

use purlin_value::Value;

use crate::{Host, NoHost};

pub trait Context {
    fn host(&self) -> &dyn Host;

    /// False while validating and planning, when `timestamp`, `uuid` and `bcrypt` are unknown.
    fn impure_allowed(&self) -> bool;

    /// When the plan was made. With `None`, `plantimestamp` is unknown.
    fn plan_timestamp(&self) -> Option<SystemTime>;

    /// Parses `text` as a template and evaluates it with only `vars` in scope: a known map or object
    /// whose keys are identifiers. `name` is for messages.
    ///
    /// Must limit recursion, and must reject a reference to a missing variable even in a branch that
    /// is not taken. The error is shown only if no argument of the call is secret.
    fn render_template(&self, name: &str, text: &str, vars: &Value) -> Result<Value, String>;
}

/// A context with no files, no time and no templates.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoContext;

impl Context for NoContext {
    fn host(&self) -> &dyn Host {
        &NoHost
    }

    fn impure_allowed(&self) -> bool {
        false
    }

    fn plan_timestamp(&self) -> Option<SystemTime> {
        None
    }

    fn render_template(&self, _: &str, _: &str, _: &Value) -> Result<Value, String> {
        Err("templates are not available here".into())
    }
}
