//! `resource`, `data` and `ephemeral` blocks.

use purlin_model::{ResourceMode, ResourceName};
use purlin_syntax::ast::{Expr, ExprKind};
use purlin_syntax::{Attribute, Block, Body, Content, Diagnostic, StaticShape};
use purlin_value::Str;

use super::arguments::take;
use super::references::{invalid_provider_name, is_provider_name, keyword};
use super::{Decoder, take_blocks, unsupported};
use crate::reference::references;
use crate::{IgnoreChanges, ProviderRef, ProviderUse, Repetition, Resource};

const ARGUMENTS: &[&str] = &["count", "for_each", "provider", "depends_on"];
const RESOURCE: StaticShape = StaticShape::new(
    ARGUMENTS,
    &[("lifecycle", 0), ("connection", 0), ("provisioner", 1), ("locals", 0), ("_", 0)],
);
const DATA: StaticShape = StaticShape::new(ARGUMENTS, &[("lifecycle", 0), ("locals", 0), ("_", 0)]);
const LIFECYCLE: StaticShape = StaticShape::new(
    &[
        "create_before_destroy",
        "prevent_destroy",
        "destroy",
        "ignore_changes",
        "replace_triggered_by",
        "enabled",
    ],
    &[("precondition", 0), ("postcondition", 0), ("action_trigger", 0)],
);

impl Decoder {
    pub(super) fn resource(
        &mut self,
        block: &Block,
        mode: ResourceMode,
        check: Option<Str>,
    ) -> Option<ResourceName> {
        self.check_name(&block.labels[0], &format!("{} type", mode.noun()));
        self.check_name(&block.labels[1], &format!("{} name", mode.noun()));
        let name = ResourceName {
            mode,
            type_name: block.labels[0].name.clone(),
            name: block.labels[1].name.clone(),
        };
        let shape = if mode == ResourceMode::Data { &DATA } else { &RESOURCE };
        let (mut content, body) = self.meta_arguments(&block.body, shape);
        let mut resource = if self.overriding {
            let base = self.base(self.module.resources.get(&name).cloned(), &name, block.header)?;
            Resource { body: base.body.overridden_by(body), ..base }
        } else {
            Resource { check: check.clone(), ..new_resource(name.clone(), body, block) }
        };
        if check.is_some() {
            self.refuse_in_check(&content);
        }
        self.choose_provider(&mut content, &mut resource);
        resource.depends_on.extend(self.depends_on(&content));
        let mut lifecycle = self.lifecycle_content(&mut content, &LIFECYCLE);
        self.repetition(&mut content, &mut lifecycle, &mut resource.repetition);
        self.lifecycle(lifecycle, &mut resource);
        if mode == ResourceMode::Managed {
            self.provisioners(&mut content, &mut resource.provisioners, &mut resource.connection);
        }
        self.refuse_remaining_blocks(&content, block);
        self.declare(
            |module| &mut module.resources,
            mode.noun(),
            name.clone(),
            resource,
            |resource| resource.span,
        );
        Some(name)
    }

    fn refuse_in_check(&mut self, content: &Content) {
        let arguments =
            ["count", "for_each"].into_iter().filter_map(|name| Some(&content.get(name)?.name));
        let blocks = content
            .blocks
            .iter()
            .map(|block| &block.kind)
            .filter(|kind| &*kind.name == "lifecycle");
        for name in arguments.chain(blocks) {
            let detail =
                format!("A data source inside a \"check\" block cannot have \"{}\".", name.name);
            self.error(name.span, "Invalid scoped data source", detail);
        }
    }

    fn choose_provider(&mut self, content: &mut Content, resource: &mut Resource) {
        if let Some(attribute) = take(content, "provider") {
            if let Some(provider) = self.provider_argument(&attribute) {
                resource.provider = provider;
            }
        } else if !self.overriding && !is_provider_name(&resource.provider.provider.name) {
            self.problems
                .push(invalid_provider_name(&resource.provider.provider.name, resource.span));
        }
    }

    pub(super) fn provider_argument(&mut self, attribute: &Attribute) -> Option<ProviderUse> {
        let bare = attribute.bare();
        let is_template = matches!(bare.kind, ExprKind::Malformed(_));
        self.provider_use(if is_template { attribute.expr.clone() } else { bare }, attribute)
    }

    pub(super) fn lifecycle_content(
        &mut self,
        content: &mut Content,
        shape: &StaticShape,
    ) -> Content {
        self.single_block(content, "lifecycle")
            .map(|block| self.content(&block.body, shape))
            .unwrap_or_default()
    }

    pub(super) fn repetition(
        &mut self,
        content: &mut Content,
        lifecycle: &mut Content,
        repetition: &mut Repetition,
    ) {
        let (count, for_each) = (take(content, "count"), take(content, "for_each"));
        let enabled = take(lifecycle, "enabled");
        let mut given: Vec<_> = [&count, &enabled, &for_each]
            .into_iter()
            .flatten()
            .map(|attribute| &attribute.name)
            .collect();
        given.sort_by_key(|name| name.span);
        if let [first, .., last] = given[..] {
            self.problems.push(
                Diagnostic::error(format!(
                    "Invalid combination of \"{}\" and \"{}\"",
                    first.name, last.name
                ))
                .at(first.span)
                .detail("A block can use only one of count, for_each and lifecycle.enabled.")
                .related(last.span, "also set here"),
            );
        }
        // When an override adds a second kind of repetition, count wins.
        match (count, for_each, enabled) {
            (Some(count), ..) => *repetition = Repetition::Count(count.expr),
            (_, Some(for_each), _) if !matches!(repetition, Repetition::Count(_)) => {
                *repetition = Repetition::ForEach(for_each.expr);
            }
            (_, _, Some(enabled)) if !self.overriding => {
                *repetition = Repetition::Enabled(enabled.expr)
            }
            (_, Some(unused), _) | (_, _, Some(unused)) => {
                self.ignore_override(&unused.name.name, unused.span)
            }
            (None, None, None) => {}
        }
    }

    fn lifecycle(&mut self, mut content: Content, resource: &mut Resource) {
        self.problems.extend(take_blocks(&mut content, "action_trigger").iter().map(unsupported));
        resource.preconditions.extend(self.conditions(&mut content, "precondition"));
        resource.postconditions.extend(self.conditions(&mut content, "postcondition"));
        self.refuse_self_references(resource);
        if resource.name.mode != ResourceMode::Managed {
            for Attribute { name, .. } in &content.attributes {
                let detail = format!("\"{}\" applies only to \"resource\" blocks.", name.name);
                self.error(name.span, "Invalid lifecycle argument", detail);
            }
            return;
        }
        resource.create_before_destroy =
            self.bool(&content, "create_before_destroy").or(resource.create_before_destroy);
        self.read_bool(&content, "destroy", &mut resource.destroy);
        if let Some(attribute) = take(&mut content, "prevent_destroy") {
            resource.prevent_destroy = Some(attribute.expr);
        }
        if let Some(attribute) = content.get("ignore_changes") {
            self.ignore_changes(attribute, &mut resource.ignore_changes);
        }
        match content.get("replace_triggered_by") {
            Some(attribute) if self.overriding => {
                self.ignore_override("replace_triggered_by", attribute.span)
            }
            Some(attribute) => resource.replace_triggered_by = self.triggers(attribute),
            None => {}
        }
    }

    fn refuse_self_references(&mut self, resource: &Resource) {
        let conditions = resource.preconditions.iter().chain(&resource.postconditions);
        for expr in
            conditions.flat_map(|condition| [&condition.condition, &condition.error_message])
        {
            if references(expr)
                .iter()
                .any(|reference| reference.resource().as_ref() == Some(&resource.name))
            {
                self.problems.push(
                    Diagnostic::error("Invalid reference in condition")
                        .at(expr.span)
                        .detail(format!(
                            "A condition of {} cannot refer to it by name.",
                            resource.name
                        ))
                        .hint("A postcondition can use \"self\"."),
                );
            }
        }
    }

    /// An override can widen this to `all`, or replace one list by another, and nothing else.
    fn ignore_changes(&mut self, attribute: &Attribute, ignored: &mut IgnoreChanges) {
        let expr = attribute.bare();
        if keyword(&expr) == Some("all") {
            return *ignored = IgnoreChanges::All;
        }
        if let ExprKind::Tuple(elements) = attribute.literal().kind
            && elements.iter().any(|element| element.kind == ExprKind::String("*".into()))
        {
            return self.error(
                expr.span,
                "Invalid ignore_changes wildcard",
                "Write ignore_changes = all.",
            );
        }
        let paths: Vec<_> = self
            .list(expr)
            .into_iter()
            .filter_map(|entry| self.attribute_path(entry, attribute))
            .collect();
        if !paths.is_empty() && !matches!(ignored, IgnoreChanges::All) {
            *ignored = IgnoreChanges::Paths(paths);
        }
    }

    fn triggers(&mut self, attribute: &Attribute) -> Vec<Expr> {
        let triggers = self.list(attribute.bare());
        for trigger in &triggers {
            let mut references = references(trigger);
            references.retain(|reference| !reference.is_instance_key());
            if !matches!(&references[..], [only] if only.resource().is_some()) {
                let detail = "Each entry must refer to exactly one resource, and otherwise only to count.index or each.key.";
                self.error(trigger.span, "Invalid replace_triggered_by expression", detail);
            }
        }
        triggers
    }
}

/// The local name of the provider that a resource type implies.
pub(crate) fn implied_provider(type_name: &str) -> &str {
    type_name.split_once('_').map_or(type_name, |(prefix, _)| prefix)
}

fn new_resource(name: ResourceName, body: Body, block: &Block) -> Resource {
    let provider = ProviderRef { name: implied_provider(&name.type_name).into(), alias: None };
    Resource {
        name,
        body,
        repetition: Repetition::Single,
        provider: ProviderUse { provider, key: None, span: block.header },
        depends_on: Vec::new(),
        preconditions: Vec::new(),
        postconditions: Vec::new(),
        create_before_destroy: None,
        prevent_destroy: None,
        destroy: true,
        ignore_changes: IgnoreChanges::Paths(Vec::new()),
        replace_triggered_by: Vec::new(),
        provisioners: Vec::new(),
        connection: None,
        check: None,
        span: block.header,
    }
}
