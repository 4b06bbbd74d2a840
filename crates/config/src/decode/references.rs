//! Reads the arguments that name things and are never evaluated.

use std::sync::LazyLock;

use purlin_syntax::ast::{Expr, ExprKind, Step, StepKind};
use purlin_syntax::{Attribute, Content, Diagnostic, FileId, Sources, Span, parse_expression};
use purlin_value::{Path, PathStep, Str};

use super::Decoder;

use crate::{ProviderRef, ProviderUse};

/// Where nothing is evaluated this is a name like any other, and that of a well-known provider.
static NULL: LazyLock<Str> = LazyLock::new(|| "null".into());

/// A name and the steps after it, if the expression has that form.
pub(super) fn split(expr: &Expr) -> Option<(&Str, &[Step])> {
    let (base, steps) = match &expr.kind {
        ExprKind::Access { base, steps } => (&**base, &steps[..]),
        _ => (expr, &[][..]),
    };
    match &base.kind {
        ExprKind::Variable(root) => Some((root, steps)),
        ExprKind::Null => Some((&NULL, steps)),
        _ => None,
    }
}

pub(super) fn keyword(expr: &Expr) -> Option<&str> {
    split(expr).filter(|(_, steps)| steps.is_empty()).map(|(word, _)| &**word)
}

/// Whether the expression is a name followed only by attributes and literal keys.
fn is_static(expr: &Expr) -> bool {
    let is_fixed = |step: &Step| match &step.kind {
        StepKind::Attr(_) => true,
        StepKind::Index(key) => {
            matches!(
                key.kind,
                ExprKind::Number(_) | ExprKind::String(_) | ExprKind::Bool(_) | ExprKind::Null
            )
        }
        StepKind::Splat(_) => false,
    };
    split(expr).is_some_and(|(_, steps)| steps.iter().all(is_fixed))
}

impl Decoder {
    pub(super) fn depends_on(&mut self, content: &Content) -> Vec<Expr> {
        let references = self.references(content, "depends_on");
        if let Some(first) = references.first().filter(|_| self.overriding) {
            self.error(first.span, "Unsupported override", "\"depends_on\" cannot be overridden.");
        }
        references
    }

    /// An argument that lists plain references.
    pub(super) fn references(&mut self, content: &Content, name: &str) -> Vec<Expr> {
        let Some(attribute) = content.get(name) else { return Vec::new() };
        let elements = self.list(attribute.bare()).into_iter();
        elements.filter_map(|element| self.static_reference(element, attribute)).collect()
    }

    /// An entry of `ignore_changes`.
    pub(super) fn attribute_path(
        &mut self,
        expr: Expr,
        attribute: &Attribute,
    ) -> Option<(Path, Span)> {
        let expr = self.static_reference(expr, attribute)?;
        let (root, steps) = split(&expr)?;
        let mut path = Path::new().attr(root.clone());
        for step in steps {
            path.push(match &step.kind {
                StepKind::Attr(name) => PathStep::Attr(name.clone()),
                StepKind::Index(key) => PathStep::Index(self.constant(key)?),
                StepKind::Splat(_) => return None,
            });
        }
        Some((path, expr.span))
    }

    fn static_reference(&mut self, expr: Expr, attribute: &Attribute) -> Option<Expr> {
        let expr = self.unquote(expr, attribute);
        if !is_static(&expr) {
            let detail = format!(
                "Each entry of \"{}\" must be a plain reference: names and literal keys, with nothing to compute.",
                attribute.name.name
            );
            self.error(expr.span, "Invalid expression", detail);
            return None;
        }
        Some(expr)
    }

    /// One of a few words, such as `when = destroy`.
    pub(super) fn choice(
        &mut self,
        content: &Content,
        name: &str,
        words: [&'static str; 2],
    ) -> Option<&'static str> {
        let attribute = content.get(name)?;
        let expr = self.unquote(attribute.bare(), attribute);
        let found = words.into_iter().find(|word| keyword(&expr) == Some(word));
        if found.is_none() {
            let detail = format!("It must be the word {} or {}.", words[0], words[1]);
            self.error(expr.span, format!("Invalid \"{name}\" keyword"), detail);
        }
        found
    }

    /// `name`, `name.alias` or `name.alias[key]`.
    pub(super) fn provider_use(
        &mut self,
        expr: Expr,
        attribute: &Attribute,
    ) -> Option<ProviderUse> {
        let expr = match expr.kind {
            // In JSON, a reference can also be written as "${...}".
            ExprKind::Wrapped(inner) if attribute.is_json() => *inner,
            _ => self.unquote(expr, attribute),
        };
        let parts = split(&expr).and_then(|(name, steps)| {
            match steps.iter().map(|step| &step.kind).collect::<Vec<_>>()[..] {
                [] => Some((name, None, None)),
                [StepKind::Attr(alias)] => Some((name, Some(alias), None)),
                [StepKind::Attr(alias), StepKind::Index(key)] => {
                    Some((name, Some(alias), Some(key)))
                }
                _ => None,
            }
        });
        let Some((name, alias, key)) = parts else {
            let detail = "Write the provider's local name, then optionally an alias and a key: aws, aws.west or aws.by_region[key].";
            self.error(expr.span, "Invalid provider reference", detail);
            return None;
        };
        self.problems.take(check_provider_name(name, expr.span))?;
        let provider = ProviderRef { name: name.clone(), alias: alias.cloned() };
        Some(ProviderUse { provider, key: key.cloned(), span: expr.span })
    }

    /// Reads a reference in quotes, as Terraform 0.11 required. Anything else is returned as it is.
    fn unquote(&mut self, expr: Expr, attribute: &Attribute) -> Expr {
        let ExprKind::String(text) = &expr.kind else { return expr };
        let (mut inner, problems) = parse_expression(&Sources::default().add("", text.clone()));
        if attribute.is_json() || problems.has_errors() || !is_static(&inner) {
            return expr;
        }
        let warning = Diagnostic::warning("Quoted references are deprecated").at(expr.span);
        self.problems.push(
            warning
                .detail("References and keywords are written without quotes.")
                .hint(format!("Write {text}.")),
        );
        relocate(&mut inner, expr.span.file, expr.span.start + 1);
        inner
    }
}

/// Moves the spans of a static reference that was parsed on its own to its place in a file.
fn relocate(expr: &mut Expr, file: FileId, offset: u32) {
    let moved = |span: Span| Span { file, start: span.start + offset, end: span.end + offset };
    expr.span = moved(expr.span);
    if let ExprKind::Access { base, steps } = &mut expr.kind {
        relocate(base, file, offset);
        for step in steps {
            step.span = moved(step.span);
            if let StepKind::Index(key) = &mut step.kind {
                relocate(key, file, offset);
            }
        }
    }
}

/// Whether the text can be a provider's name, in any case.
pub(super) fn is_provider_name(name: &str) -> bool {
    name.split('-').all(|word| !word.is_empty() && word.chars().all(char::is_alphanumeric))
}

pub(super) fn check_provider_name(name: &str, span: Span) -> Result<(), Diagnostic> {
    if is_provider_name(name) && !name.chars().any(char::is_uppercase) {
        return Ok(());
    }
    Err(invalid_provider_name(name, span))
}

pub(super) fn invalid_provider_name(name: &str, span: Span) -> Diagnostic {
    Diagnostic::error("Invalid provider local name").at(span).detail(format!(
        "\"{name}\" cannot name a provider: use lower-case letters and digits, with single dashes between them."
    ))
}
