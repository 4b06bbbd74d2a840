//! A provisioner block bound to its schema, in a resource or a `removed` block.

use std::sync::Arc;

use purlin_config::{Provisioner, Removed, When};
use purlin_lang::BlockExpr;
use purlin_syntax::{Body, Diagnostic, Span};
use purlin_value::Path;

use super::compile::Compiler;
use super::*;

pub struct ProvisionerExpr {
    pub config: Provisioner,
    pub provisioner: Arc<dyn purlin_model::Provisioner>,
    pub(crate) module: ModuleId,
    pub(crate) body: BlockExpr,
    pub(crate) connection: Option<BlockExpr>,
    /// Those of a destroy provisioner. The others' are among the resource's.
    pub(crate) references: References,
}

impl ProvisionerExpr {
    pub fn span_of(&self, path: Option<&Path>) -> Span {
        path.and_then(|path| self.body.span_of(path)).unwrap_or(self.config.span)
    }
}

impl<'a> Compiler<'a> {
    /// Adds the references of creation provisioners to `collector`.
    pub(super) fn provisioners(
        &mut self,
        module: ModuleId,
        blocks: &[Provisioner],
        connection: Option<&Body>,
        collector: &mut Collector<'a>,
    ) -> Vec<ProvisionerExpr> {
        let known = self.environment.provisioners;
        let mut compiled = Vec::new();
        for config in blocks {
            let Some(provisioner) = known.get(&config.kind.name) else {
                self.problems.push(
                    Diagnostic::error("Unknown provisioner")
                        .at(config.kind.span)
                        .detail(format!("The provisioners are: {}.", known.names().join(", ")))
                        .suggest(&config.kind.name, known.names()),
                );
                continue;
            };
            let body = BlockExpr::compile(&config.body, provisioner.schema(), self.problems);
            let connection = connection
                .into_iter()
                .chain(&config.connection)
                .cloned()
                .reduce(|a, b| a.overridden_by(b));
            let connection = connection
                .map(|body| BlockExpr::compile(&body, known.connection_schema(), self.problems));
            let mut own =
                Collector::new(self.layout, module, Names { each_value: false, ..collector.names });
            let target = if config.when == When::Destroy { &mut own } else { &mut *collector };
            std::iter::once(&body).chain(&connection).for_each(|block| target.block(block));
            let references = own.finish(self.problems);
            compiled.push(ProvisionerExpr {
                config: config.clone(),
                provisioner,
                module,
                body,
                connection,
                references,
            });
        }
        compiled
    }

    pub(super) fn removed_blocks(
        &mut self,
        module: ModuleId,
    ) -> Vec<(Arc<Removed>, Vec<ProvisionerExpr>)> {
        let layout = self.layout;
        let names = Names { count: true, each_key: true, self_object: true, ..Names::default() };
        let compile = |removed: &Arc<Removed>| {
            let mut collector = Collector::new(layout, module, names);
            (
                removed.clone(),
                self.provisioners(
                    module,
                    &removed.provisioners,
                    removed.connection.as_ref(),
                    &mut collector,
                ),
            )
        };
        layout.module(module).config.module.removed.iter().map(compile).collect()
    }
}
