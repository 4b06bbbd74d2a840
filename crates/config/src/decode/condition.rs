//! Conditions, and the `check` blocks that group them.

use purlin_model::ResourceMode;
use purlin_syntax::{Block, Content, StaticShape};

use super::{Decoder, take_blocks};
use crate::reference::references;
use crate::{Check, Condition};

const CONDITION: StaticShape = StaticShape::new(&["condition", "error_message"], &[]);
const CHECK: StaticShape = StaticShape::new(&[], &[("data", 2), ("assert", 0)]);

impl Decoder {
    pub(super) fn check(&mut self, block: &Block) {
        let name = &block.labels[0];
        self.check_name(name, "check name");
        let mut content = self.content(&block.body, &CHECK);
        let data = self.single_block(&mut content, "data");
        let data =
            data.and_then(|data| self.resource(&data, ResourceMode::Data, Some(name.name.clone())));
        if content.blocks.is_empty() {
            self.error(
                block.header,
                "Check without assertions",
                "A \"check\" block needs at least one \"assert\" block.",
            );
        }
        let asserts = self.conditions(&mut content, "assert");
        let check = Check { name: name.name.clone(), data, asserts, span: block.header };
        self.declare(
            |module| &mut module.checks,
            "check",
            name.name.clone(),
            check,
            |check| check.span,
        );
    }

    pub(super) fn conditions(&mut self, content: &mut Content, kind: &str) -> Vec<Condition> {
        take_blocks(content, kind).iter().filter_map(|block| self.condition(block)).collect()
    }

    fn condition(&mut self, block: &Block) -> Option<Condition> {
        if self.overriding {
            self.refuse_override(block);
            return None;
        }
        let mut content = self.content(&block.body, &CONDITION);
        let condition = self.required(&mut content, "condition", block);
        let error_message = self.required(&mut content, "error_message", block);
        let condition = condition?.expr;
        if references(&condition).is_empty() {
            let detail =
                "A condition must refer to something in the configuration, or it checks nothing.";
            self.error(condition.span, format!("Invalid {} condition", block.kind.name), detail);
            return None;
        }
        Some(Condition { condition, error_message: error_message?.expr, span: block.header })
    }
}
