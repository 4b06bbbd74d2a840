//! The blocks of a test file that stand in for providers, resources and modules.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use purlin_model::{ResourceMode, Target};
use purlin_syntax::{Block, Body, Content, StaticShape};
use purlin_value::{Kind, Value};

use super::references::check_provider_name;
use super::{Decoder, duplicate, take_blocks};
use crate::{Mock, MockValues, Overrides, ProviderBlock};

const MOCK_PROVIDER: StaticShape = StaticShape::new(
    &["alias", "for_each"],
    &[("mock_resource", 1), ("mock_data", 1), ("override_resource", 0), ("override_data", 0)],
);
const MOCK_TYPE: StaticShape = StaticShape::new(&["defaults"], &[]);
const OVERRIDE_RESOURCE: StaticShape = StaticShape::new(&["target", "values"], &[]);
const OVERRIDE_MODULE: StaticShape = StaticShape::new(&["target", "outputs"], &[]);

impl Decoder {
    pub(super) fn mock_provider(&mut self, block: &Block) {
        let name = block.labels[0].name.clone();
        let Some(()) = self.problems.take(check_provider_name(&name, block.header)) else { return };
        let mut content = self.content(&block.body, &MOCK_PROVIDER);
        let (provider, for_each) = self.alias_and_for_each(name, &mut content);
        let overrides = self.overrides(&mut content).resources;
        let mut defaults = BTreeMap::new();
        for block in &content.blocks {
            let mode = if &*block.kind.name == "mock_data" {
                ResourceMode::Data
            } else {
                ResourceMode::Managed
            };
            let (type_name, content) =
                (&block.labels[0].name, self.content(&block.body, &MOCK_TYPE));
            let values = self.mock_values(&content, "defaults", block);
            self.add_once(&mut defaults, (mode, type_name.clone()), values, type_name, block);
        }
        self.declare_provider(ProviderBlock {
            provider,
            body: Body::empty(block.header),
            for_each,
            version: None,
            mock: Some(Arc::new(Mock { defaults, overrides })),
            test_names: None,
            span: block.header,
        });
    }

    pub(super) fn overrides(&mut self, content: &mut Content) -> Overrides {
        let mut overrides = Overrides::default();
        for (kind, mode, shape, argument) in [
            ("override_resource", Some(ResourceMode::Managed), &OVERRIDE_RESOURCE, "values"),
            ("override_data", Some(ResourceMode::Data), &OVERRIDE_RESOURCE, "values"),
            ("override_module", None, &OVERRIDE_MODULE, "outputs"),
        ] {
            for block in take_blocks(content, kind) {
                let mut content = self.content(&block.body, shape);
                let values = self.mock_values(&content, argument, &block);
                match self.override_target(&mut content, mode, &block) {
                    Some(Target::Resource(addr)) => {
                        self.add_once(
                            &mut overrides.resources,
                            addr.block(),
                            values,
                            &addr,
                            &block,
                        );
                    }
                    Some(Target::Module(addr)) => {
                        self.add_once(&mut overrides.modules, addr.path(), values, &addr, &block);
                    }
                    _ => {}
                }
            }
        }
        overrides
    }

    /// `mode` is `None` where a module is wanted.
    fn override_target(
        &mut self,
        content: &mut Content,
        mode: Option<ResourceMode>,
        block: &Block,
    ) -> Option<Target> {
        let expr = self.required(content, "target", block)?.bare();
        let target = self.address(Target::from_expr(&expr), expr.span)?;
        let problem = if target.resource().map(|resource| resource.mode) != mode {
            let wanted = mode.map_or("module", ResourceMode::noun);
            format!("The target of \"{}\" must be a {wanted}.", block.kind.name)
        } else if super::refactoring::has_keys(&target) {
            "An override applies to every instance, so its target takes no keys.".to_owned()
        } else {
            return Some(target);
        };
        self.error(expr.span, "Invalid override target", problem);
        None
    }

    fn mock_values(&mut self, content: &Content, name: &str, block: &Block) -> MockValues {
        let mut found =
            MockValues { values: Value::empty_object(), expr: None, span: block.header };
        let Some(expr) = content.get(name).map(|attribute| attribute.literal()) else {
            return found;
        };
        match self.constant(&expr) {
            Some(values) if matches!(values.kind(), Kind::Object(_)) => {
                (found.values, found.expr) = (values, Some(expr));
            }
            Some(_) => {
                self.error(expr.span, "Unsuitable value", format!("\"{name}\" must be an object."))
            }
            None => {}
        }
        found
    }

    fn add_once<K: Ord>(
        &mut self,
        table: &mut BTreeMap<K, MockValues>,
        key: K,
        values: MockValues,
        subject: &dyn Display,
        block: &Block,
    ) {
        if let Some(first) = table.insert(key, values) {
            let what = format!("\"{}\" block for {subject}", block.kind.name);
            self.problems.push(duplicate(what, block.header, first.span));
        }
    }
}
