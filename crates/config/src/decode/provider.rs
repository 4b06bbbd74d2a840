//! `provider` blocks, and the entries of `required_providers`.

use std::collections::BTreeMap;

use purlin_model::{Constraints, ProviderAddr};
use purlin_syntax::ast::{Expr, ExprKind, StepKind};
use purlin_syntax::{Attribute, Block, Content, Diagnostic, Span, StaticShape, is_identifier};
use purlin_value::Str;

use super::arguments::take;
use super::references::{check_provider_name, invalid_provider_name, is_provider_name, split};
use super::{Decoder, duplicate};
use crate::statics::constant;
use crate::{ProviderBlock, ProviderRef, RequiredProvider};

const PROVIDER: StaticShape = StaticShape::new(
    &["alias", "version", "for_each", "count", "depends_on", "source"],
    &[("lifecycle", 0), ("locals", 0), ("_", 0)],
);
const REQUIREMENT_KEYS: [&str; 3] = ["source", "version", "configuration_aliases"];

impl Decoder {
    pub(super) fn provider(&mut self, block: &Block) {
        let name = block.labels[0].name.clone();
        let Some(()) = self.problems.take(check_provider_name(&name, block.header)) else { return };
        let (mut content, body) = self.meta_arguments(&block.body, &PROVIDER);
        let (provider, for_each) = self.alias_and_for_each(name, &mut content);
        let version = take(&mut content, "version").and_then(|attribute| {
            let detail =
                "Move the version constraint to the provider's entry in \"required_providers\".";
            self.warn(attribute.expr.span, "Version in a provider block is deprecated", detail);
            self.provider_constraints(&attribute.literal())
        });
        for Attribute { name, .. } in &content.attributes {
            let detail = format!("\"{}\" is not allowed in a \"provider\" block.", name.name);
            self.error(name.span, "Reserved argument name", detail);
        }
        self.refuse_remaining_blocks(&content, block);
        let (mock, test_names) = (None, None);
        self.declare_provider(ProviderBlock {
            provider,
            body,
            for_each,
            version,
            mock,
            test_names,
            span: block.header,
        });
    }

    pub(super) fn alias_and_for_each(
        &mut self,
        name: Str,
        content: &mut Content,
    ) -> (ProviderRef, Option<Expr>) {
        let alias = self.string(content, "alias");
        if let Some(attribute) = take(content, "alias")
            && alias.as_ref().is_some_and(|alias| !is_identifier(alias))
        {
            self.error(
                attribute.expr.span,
                "Invalid provider alias",
                "An alias must be a valid name, such as \"west\".",
            );
        }
        let for_each = take(content, "for_each").map(|attribute| attribute.expr);
        if let Some(for_each) = for_each.as_ref().filter(|_| alias.is_none()) {
            self.error(
                for_each.span,
                "Missing provider alias",
                "A provider block with for_each must have an alias.",
            );
        }
        (ProviderRef { name, alias }, for_each)
    }

    pub(super) fn declare_provider(&mut self, mut block: ProviderBlock) {
        let found = self.module.providers.get(&block.provider).cloned();
        // A default configuration always exists, if only by implication.
        if self.overriding && (found.is_some() || block.provider.alias.is_some()) {
            let Some(base) =
                self.base(found, format_args!("the provider {}", block.provider), block.span)
            else {
                return;
            };
            if let Some(for_each) = &block.for_each {
                self.ignore_override("for_each", for_each.span);
            }
            let (body, version) =
                (base.body.overridden_by(block.body), block.version.or(base.version));
            block = ProviderBlock { body, version, ..base };
        }
        self.declare(
            |module| &mut module.providers,
            "provider configuration",
            block.provider.clone(),
            block,
            |block| block.span,
        );
    }

    pub(super) fn required_providers(&mut self, block: &Block) {
        if !self.overriding {
            match self.required_providers_block {
                Some(first) => {
                    return self.problems.push(duplicate(
                        "\"required_providers\" block",
                        block.header,
                        first,
                    ));
                }
                None => self.required_providers_block = Some(block.header),
            }
        }
        let (attributes, problems) = block.body.attributes();
        self.problems.extend(problems);
        for attribute in attributes {
            if let Some(required) = self.required_provider(&attribute) {
                self.module.required_providers.insert(attribute.name.name, required);
            }
        }
    }

    fn required_provider(&mut self, attribute: &Attribute) -> Option<RequiredProvider> {
        let (name, span) = (&attribute.name.name, attribute.expr.span);
        let provider = ProviderAddr::implied(name);
        let mut required = RequiredProvider {
            provider,
            version: Constraints::default(),
            aliases: Vec::new(),
            span,
        };
        let literal = attribute.literal();
        let (ExprKind::Object(entries), ExprKind::Object(bare)) =
            (&literal.kind, attribute.bare().kind)
        else {
            // The older form, `aws = "~> 5.0"`.
            if !is_provider_name(name) {
                self.problems.push(invalid_provider_name(name, span));
            } else if !constant(&literal).is_ok_and(|value| value.ty().is_primitive()) {
                self.error(
                    span,
                    "Invalid provider requirement",
                    "Write an object, such as { source = \"hashicorp/aws\" }.",
                );
                return None;
            }
            return Some(RequiredProvider {
                version: self.provider_constraints(&literal)?,
                ..required
            });
        };
        self.problems.take(check_provider_name(name, span))?;
        for ((key, value), (_, bare)) in entries.iter().zip(bare) {
            match &*self.text(key, "A key")? {
                "source" => required.provider = self.provider_source(value)?,
                "version" => {
                    self.text(value, "A version")?;
                    required.version = self.provider_constraints(value)?;
                }
                "configuration_aliases" => required.aliases = self.configuration_aliases(name, bare),
                other => self.problems.push(
                    Diagnostic::error("Invalid provider requirement")
                        .at(key.span)
                        .detail("It can have only source, version and configuration_aliases. Settings go in a \"provider\" block.")
                        .suggest(other, REQUIREMENT_KEYS),
                ),
            }
        }
        Some(required)
    }

    fn text(&mut self, expr: &Expr, what: &str) -> Option<Str> {
        let text = constant(expr).ok().and_then(|value| value.as_str().map(Str::from));
        if text.is_none() {
            self.error(
                expr.span,
                "Invalid provider requirement",
                format!("{what} here must be a constant string."),
            );
        }
        text
    }

    fn provider_source(&mut self, expr: &Expr) -> Option<ProviderAddr> {
        let source = self.text(expr, "A source")?.parse::<ProviderAddr>();
        source
            .map_err(|error| self.error(expr.span, "Invalid provider source", error.to_string()))
            .ok()
    }

    fn provider_constraints(&mut self, expr: &Expr) -> Option<Constraints> {
        let text = self.version_constraints(expr)?.as_written();
        let constraints = Constraints::parse_provider(&text);
        constraints
            .map_err(|error| self.error(expr.span, "Invalid version constraint", error.to_string()))
            .ok()
    }

    fn configuration_aliases(&mut self, name: &str, list: Expr) -> Vec<Str> {
        let mut aliases = Vec::new();
        for entry in self.list(list) {
            let steps = split(&entry).filter(|(root, _)| ***root == *name).map(|(_, steps)| steps);
            match steps.map(|steps| steps.first().map(|step| &step.kind)) {
                Some(Some(StepKind::Attr(alias))) => aliases.push(alias.clone()),
                Some(None) => {}
                _ => self.error(
                    entry.span,
                    "Invalid configuration alias",
                    format!("Each entry has the form {name}.alias."),
                ),
            }
        }
        aliases
    }

    pub(super) fn provider_meta(&mut self, block: &Block) {
        let name = &block.labels[0].name;
        self.problems.take(check_provider_name(name, block.header));
        let (attributes, problems) = block.body.attributes();
        self.problems.extend(problems);
        attributes.iter().for_each(|attribute| _ = self.constant(&attribute.literal()));
        if self.overriding {
            self.ignore_override("provider_meta", block.header);
        } else if let Some(first) =
            self.module.provider_metas.insert(name.clone(), block.body.clone())
        {
            self.problems.push(duplicate("\"provider_meta\" block", block.header, first.span()));
        }
    }

    /// Two local names can stand for one provider, which shows only once all files are read.
    pub(super) fn check_provider_metas(&mut self) {
        let mut seen: BTreeMap<ProviderAddr, Span> = BTreeMap::new();
        for (name, body) in &self.module.provider_metas {
            if let Some(first) = seen.insert(self.module.provider_for(name), body.span()) {
                self.problems.push(duplicate("\"provider_meta\" block", body.span(), first));
            }
        }
    }
}
