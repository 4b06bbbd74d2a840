//! The object to propose to a provider: the configuration, with computed attributes carried over.

use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_value::{Type, Value};

use super::matching::Groups;
use super::parts::{
    Member, Role, build, counterpart, empty_object, is_single, members, objects, rebuild, same,
};

/// Merges the prior object into the configuration. Either may be null.
pub(crate) fn proposed_new(block: &Block, prior: &Value, config: &Value) -> Value {
    if config.is_null() || !config.is_known() && !prior.is_null() {
        prior.clone()
    } else if !config.is_known() {
        empty_object(block)
    } else {
        merge_object(block, prior, config)
    }
}

/// What a data source that cannot be read yet is known to give: computed attributes are unknown.
pub(crate) fn planned_data_object(block: &Block, config: &Value) -> Value {
    proposed_new(block, &Value::unknown(block.ty().clone()), config)
}

fn merge_object(block: &Block, prior: &Value, config: &Value) -> Value {
    let merged = build(block, |member| {
        let configured = member.of(config);
        match (member.role, member.nested()) {
            (Role::Attribute(attribute), _) if attribute.computed && configured.is_null() => {
                let before = member.of(prior);
                if was_configured(attribute, &before) { configured } else { before }.into_owned()
            }
            (_, Some(nested)) => merge_nested(member, nested, &member.of(prior), &configured),
            (_, None) => configured.into_owned(),
        }
    });
    merged.with_marks(config.marks())
}

fn merge_nested(member: Member<'_>, nested: &NestedBlock, prior: &Value, config: &Value) -> Value {
    let block = &nested.block;
    let merge = |prior: &Value, config: &Value| match member.role {
        Role::Block(_) => proposed_new(block, prior, config),
        Role::Attribute(_) if config.is_null() => config.clone(),
        Role::Attribute(_) => merge_object(block, prior, config),
    };
    if !config.is_known() || config.is_null() && nested.nesting != Nesting::Group {
        return config.clone();
    }
    let elements = config.children().iter();
    let merged = match nested.nesting {
        Nesting::Single | Nesting::Group => return merge(prior, config),
        Nesting::Set => {
            let none = Value::null(block.ty().clone());
            let mut priors = PriorElements::new(block, prior.children());
            elements.map(|element| merge(priors.take(element).unwrap_or(&none), element)).collect()
        }
        // Only in a list does OpenTofu pass an unknown prior on to the elements.
        Nesting::List if !prior.is_known() => {
            let unknown = Value::unknown(block.ty().clone());
            elements.map(|element| merge(&unknown, element)).collect()
        }
        Nesting::List | Nesting::Map => elements
            .enumerate()
            .map(|(index, element)| match counterpart(config, index, prior) {
                Some(before) => merge(before, element),
                None => element.clone(),
            })
            .collect(),
    };
    rebuild(config, merged)
}

/// Whether an optional nested attribute's prior value holds something that only configuration sets.
/// Then its absence from the configuration is a removal, not a wish to have it computed.
fn was_configured(attribute: &Attribute, prior: &Value) -> bool {
    attribute.optional && attribute.nested.as_ref().is_some_and(|n| holds_configured(n, prior))
}

fn holds_configured(nested: &NestedBlock, value: &Value) -> bool {
    objects(nested, value).iter().any(|object| {
        nested.block.attributes().values().zip(object.children()).any(|(attribute, value)| {
            let inner = || attribute.nested.as_ref().is_some_and(|n| holds_configured(n, value));
            !value.is_null() && (!attribute.computed || inner())
        })
    })
}

/// The elements of a prior set, each to be paired with at most one configured element.
struct PriorElements<'a> {
    block: &'a Block,
    elements: &'a [Value],
    groups: Groups,
    taken: Vec<bool>,
}

impl<'a> PriorElements<'a> {
    fn new(block: &'a Block, elements: &'a [Value]) -> Self {
        let must_match = members(block).filter(
            |member| matches!(member.role, Role::Attribute(a) if !a.computed && a.nested.is_none()),
        );
        let groups = Groups::new(elements, must_match.map(|member| member.index()).collect());
        Self { block, elements, groups, taken: vec![false; elements.len()] }
    }

    fn take(&mut self, config: &Value) -> Option<&'a Value> {
        let index = *self.groups.like(config).iter().find(|index| {
            !self.taken[**index] && could_come_from(self.block, &self.elements[**index], config)
        })?;
        self.taken[index] = true;
        Some(&self.elements[index])
    }
}

/// Whether `prior` could be `config` with computed attributes filled in.
fn could_come_from(block: &Block, prior: &Value, config: &Value) -> bool {
    if prior.is_empty() || config.is_null() {
        return prior.is_empty();
    }
    members(block).all(|member| {
        let (prior, config) = (member.of(prior), member.of(config));
        if same(&prior, &config) {
            return true;
        }
        match (member.role, member.nested()) {
            // There is no telling which elements of an inner set belong together.
            _ if matches!(config.ty(), Type::Set(_)) => false,
            (_, Some(nested)) if is_single(nested) => {
                could_come_from(&nested.block, &prior, &config)
            }
            (_, Some(nested)) => prior.children().iter().enumerate().all(|(index, before)| {
                let element = counterpart(&prior, index, &config);
                let element = element.or((!config.is_known()).then_some(&config));
                element.is_some_and(|element| could_come_from(&nested.block, before, element))
            }),
            (role, None) => matches!(role, Role::Attribute(a) if a.computed && config.is_null()),
        }
    })
}
