//! `module` blocks.

use std::collections::BTreeMap;

use purlin_syntax::ast::{Expr, ExprKind};
use purlin_syntax::{Attribute, Block, Body, StaticShape};

use super::arguments::take;
use super::references::check_provider_name;
use super::{Decoder, duplicate};
use crate::{ModuleCall, PassedProvider, ProviderRef, Repetition};

pub(super) const CALL: StaticShape = StaticShape::new(
    &["source", "version", "count", "for_each", "depends_on", "providers"],
    &[("lifecycle", 0), ("locals", 0), ("provider", 1), ("_", 0)],
);
const LIFECYCLE: StaticShape = StaticShape::new(&["enabled"], &[]);

impl Decoder {
    pub(super) fn call(&mut self, block: &Block) {
        let name = &block.labels[0].name;
        self.check_name(&block.labels[0], "module name");
        let (mut content, body) = self.meta_arguments(&block.body, &CALL);
        let mut call = if self.overriding {
            let found = self.module.calls.get(name).cloned();
            let Some(base) = self.base(found, format_args!("module.{name}"), block.header) else {
                return;
            };
            ModuleCall { body: base.body.overridden_by(body), ..base }
        } else {
            new_call(body, block)
        };
        // What else the body holds is reported once the child's variables are known.
        let (arguments, _) = call.body.attributes();
        call.arguments =
            arguments.into_iter().map(|argument| (argument.name.name.clone(), argument)).collect();
        if let Some(source) = self.required(&mut content, "source", block) {
            call.source = source.expr;
        }
        call.version = take(&mut content, "version").map(|version| version.expr).or(call.version);
        call.depends_on.extend(self.depends_on(&content));
        let mut lifecycle = self.lifecycle_content(&mut content, &LIFECYCLE);
        self.repetition(&mut content, &mut lifecycle, &mut call.repetition);
        let providers = content
            .get("providers")
            .map(|attribute| self.passed_providers(attribute))
            .unwrap_or_default();
        if !providers.is_empty() {
            call.providers = providers;
        }
        self.refuse_remaining_blocks(&content, block);
        self.declare(
            |module| &mut module.calls,
            "module call",
            name.clone(),
            call,
            |call| call.span,
        );
    }

    pub(super) fn passed_providers(&mut self, attribute: &Attribute) -> Vec<PassedProvider> {
        let ExprKind::Object(entries) = attribute.bare().kind else {
            self.error(
                attribute.expr.span,
                "Invalid expression",
                "\"providers\" must be a map written in braces.",
            );
            return Vec::new();
        };
        let mut seen = BTreeMap::new();
        let mut passed = Vec::new();
        for (key, value) in entries {
            let in_child = self.name_in_child(key, attribute);
            let (Some(in_child), Some(chosen)) = (in_child, self.provider_use(value, attribute))
            else {
                continue;
            };
            match seen.insert(in_child.clone(), chosen.span) {
                Some(first) => self.problems.push(duplicate(
                    format!("provider \"{in_child}\""),
                    chosen.span,
                    first,
                )),
                None => passed.push((in_child, chosen)),
            }
        }
        passed
    }

    fn name_in_child(&mut self, key: Expr, attribute: &Attribute) -> Option<ProviderRef> {
        // The parser has turned a key that is a bare name into a string.
        if let ExprKind::String(name) = &key.kind
            && !name.contains('.')
        {
            self.problems.take(check_provider_name(name, key.span))?;
            return Some(ProviderRef { name: name.clone(), alias: None });
        }
        let found = self.provider_use(key, attribute)?;
        if let Some(key) = &found.key {
            let detail =
                "A module receives one instance of a provider, so its name there takes no key.";
            self.error(key.span, "Invalid provider reference", detail);
        }
        Some(found.provider)
    }
}

fn new_call(body: Body, block: &Block) -> ModuleCall {
    ModuleCall {
        name: block.labels[0].name.clone(),
        arguments: BTreeMap::new(),
        body,
        repetition: Repetition::Single,
        providers: Vec::new(),
        depends_on: Vec::new(),
        source: Expr { kind: ExprKind::Invalid, span: block.header },
        version: None,
        span: block.header,
    }
}
