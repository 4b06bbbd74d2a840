//! What the engine asks of provisioners.

use std::sync::Arc;

use async_trait::async_trait;
use purlin_syntax::Diagnostics;
use purlin_value::Value;
use tokio_util::sync::CancellationToken;

use crate::{Block, Problem};

pub trait Provisioners: Send + Sync {
    fn get(&self, name: &str) -> Option<Arc<dyn Provisioner>>;
    fn names(&self) -> Vec<&'static str>;
    /// The arguments of a `connection` block.
    fn connection_schema(&self) -> &Block;
}

#[async_trait]
pub trait Provisioner: Send + Sync {
    fn schema(&self) -> &Block;
    /// Checks a configuration that may hold unknowns.
    fn validate(&self, config: &Value) -> Vec<Problem>;
    async fn run(&self, request: ProvisionRequest<'_>) -> Diagnostics;
}

/// Known values.
pub struct ProvisionRequest<'a> {
    /// Without marks.
    pub config: Value,
    /// With its marks: what is marked must stay out of the output.
    pub connection: Option<Value>,
    /// Takes each line that the provisioner prints.
    pub output: &'a (dyn Fn(&str) + Send + Sync),
    pub cancel: &'a CancellationToken,
}
