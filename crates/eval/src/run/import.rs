//! Evaluates `import` blocks.

use std::sync::Arc;

use purlin_config::Import;
use purlin_model::{InstanceAddr, InstanceKey, ProviderConfigAddr, Target};
use purlin_syntax::Diagnostic;
use purlin_syntax::ast::Expr;
use purlin_value::{Kind, Marks, Str, Type, Value, convert};

use super::frame::{Frame, Slot};
use super::repetition::Keys;
use super::scope::{Bound, Repeat};
use super::steps::Waits;
use super::{Evaluation, Failed, Phase};
use crate::program::Decl;
use crate::{NodeId, Program};

#[derive(Clone)]
pub struct ImportRequest {
    pub addr: InstanceAddr,
    pub id: Str,
    pub block: Arc<Import>,
}

impl Program {
    pub fn import_block(&self, node: NodeId) -> Option<&Arc<Import>> {
        match self.layout.decl(node) {
            Decl::Import(import) => Some(import),
            _ => None,
        }
    }

    /// The configuration that imports an object for which there is no resource block.
    pub fn import_provider(&self, import: &Import) -> Result<ProviderConfigAddr, Diagnostic> {
        self.layout.import_provider(import)
    }
}

impl Evaluation {
    /// What the `import` blocks that are done ask for.
    pub fn imports(&self) -> Vec<ImportRequest> {
        self.0.imports.lock().values().cloned().collect()
    }

    pub(super) async fn import(
        &self,
        frame: &Frame,
        node: NodeId,
        block: &Arc<Import>,
    ) -> Result<Slot, Failed> {
        if self.phase() != Phase::Plan {
            return Ok(Slot::Done);
        }
        let mut scope = Bound::of_node(self, frame, node);
        scope.resolve(false, &mut Waits::default()).await?;
        let keys = match &block.for_each {
            Some(expr) => scope.for_each(expr, true)?,
            None => Some(Keys::fixed(vec![InstanceKey::None])),
        };
        // Without a resource block, there is nothing to defer.
        let may_wait = self.defers() && self.0.program.find_resource(&block.block).is_some();
        let Some(keys) = keys.filter(|keys| !(may_wait && scope.import_waits(block, keys))) else {
            scope.note_sources();
            return Ok(Slot::Deferred);
        };
        for (position, key) in keys.keys.iter().enumerate() {
            scope.repeat = Repeat { key: key.clone(), value: keys.known_each(position) };
            let (addr, id) = (scope.import_address(&block.to)?, scope.import_id(&block.id)?);
            let request = ImportRequest { addr: addr.clone(), id, block: block.clone() };
            let earlier = self.0.imports.lock().insert(addr.clone(), request);
            if let Some(earlier) = earlier {
                let problem = Diagnostic::error("Duplicate import")
                    .detail(format!("{addr} is imported more than once."));
                let (first, second) =
                    (earlier.block.span.min(block.span), earlier.block.span.max(block.span));
                return Err(self.fail(problem.at(second).related(first, "also imported here")));
            }
        }
        Ok(Slot::Done)
    }
}

impl Bound<'_> {
    fn import_address(&self, to: &Expr) -> Result<InstanceAddr, Failed> {
        let mut failed = false;
        let mut key = |expr: &Expr| {
            let value =
                self.plain_value(expr, "A key in the address").inspect_err(|_| failed = true);
            InstanceKey::from_value(&value.ok()?)
        };
        match Target::from_expr_with(to, &mut key).and_then(Target::into_instance) {
            Ok(addr) => Ok(addr),
            Err(_) if failed => Err(Failed),
            Err(error) => Err(self.run.fail(
                Diagnostic::error("Invalid import address").at(to.span).detail(error.to_string()),
            )),
        }
    }

    fn import_id(&self, expr: &Expr) -> Result<Str, Failed> {
        match convert(&self.plain_value(expr, "The id")?, &Type::String).as_ref().map(Value::kind) {
            Ok(Kind::String(id)) if !id.is_empty() => Ok(id.clone()),
            _ => {
                let detail = "The id must be a string that is not empty.";
                Err(self
                    .run
                    .fail(Diagnostic::error("Invalid import id").at(expr.span).detail(detail)))
            }
        }
    }

    /// A value that a plan can show.
    fn plain_value(&self, expr: &Expr, what: &str) -> Result<Value, Failed> {
        let value = self.value_of(expr)?;
        let fault = if !value.is_known() && !self.run.allows_deferral() {
            "depends on values that are known only after apply, which needs -allow-deferral"
        } else if !value.is_known() {
            "depends on values that are known only after apply"
        } else if value.marks().intersects(Marks::SENSITIVE | Marks::EPHEMERAL) {
            "is shown in the plan, so it cannot be sensitive or ephemeral"
        } else {
            return Ok(value);
        };
        Err(self.run.fail(
            Diagnostic::error("Invalid import block")
                .at(expr.span)
                .detail(format!("{what} {fault}.")),
        ))
    }
}
