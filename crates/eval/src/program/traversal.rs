//! Checks the literal steps after a resource's name against its schema, so that a misspelt
//! attribute is an error even where it is never evaluated.

use purlin_config::{Repetition, Resource};
use purlin_model::Schema;
use purlin_syntax::ast::{Step, StepKind};
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Path, PathStep, Type, Value};

use super::is_literal;

/// The first error or warning in `resource` followed by `steps`.
pub(super) fn check_resource_access(
    resource: &Resource,
    schema: Option<&Schema>,
    named: Span,
    steps: &[Step],
) -> Option<Diagnostic> {
    let path = literal_path(steps);
    let name = &resource.name;
    let repetition = match resource.repetition {
        Repetition::Count(_) => Some(("count", "count.index")),
        Repetition::ForEach(_) => Some(("for_each", "each.key")),
        _ => None,
    };
    let skip = match (path.first()?, repetition) {
        (PathStep::Index(_), Some(_)) => 1,
        (PathStep::Attr(_), None) => 0,
        (PathStep::Index(_), None) => {
            let detail = format!("{name} sets neither count nor for_each, so it takes no key.");
            return Some(
                Diagnostic::error("Unexpected resource instance key").at(named).detail(detail),
            );
        }
        (PathStep::Attr(_), Some((argument, example))) => {
            return Some(
                Diagnostic::error("Missing resource instance key")
                    .at(named)
                    .detail(format!("{name} sets {argument}, so an attribute must be read from one of its instances."))
                    .hint(format!("Add a key, as in {name}[{example}].")),
            );
        }
    };
    check_path(schema?, &path[skip..], |index| steps[skip + index].span)
}

/// The first error or warning in a path through an object of this schema.
pub(super) fn check_path(
    schema: &Schema,
    path: &[PathStep],
    span: impl Fn(usize) -> Span,
) -> Option<Diagnostic> {
    let mut value = Value::unknown(schema.block.ty().clone());
    for (index, step) in path.iter().enumerate() {
        let next = match step {
            PathStep::Attr(name) => purlin_lang::attribute(&value, name, span(index)),
            PathStep::Index(key) => purlin_lang::index(&value, key, span(index)),
        };
        match next {
            Ok(next) if *next.ty() == Type::Dynamic => break,
            Ok(next) => value = next,
            Err(problem) => return Some(problem),
        }
    }
    let PathStep::Attr(name) = path.first()? else { return None };
    schema.block.attributes().get(name)?.docs.deprecated.then(|| {
        Diagnostic::warning("Deprecated attribute").at(span(0)).detail(format!(
            "The provider has deprecated \"{name}\". Its documentation says what to use instead."
        ))
    })
}

/// The leading steps that are names or literal keys.
pub(super) fn literal_path(steps: &[Step]) -> Path {
    let literal = |step: &Step| match &step.kind {
        StepKind::Attr(name) => Some(PathStep::Attr(name.clone())),
        StepKind::Index(key) if is_literal(key) => {
            Some(PathStep::Index(purlin_lang::evaluate_constant(key, &mut Diagnostics::new())))
        }
        _ => None,
    };
    steps.iter().map_while(literal).collect()
}
