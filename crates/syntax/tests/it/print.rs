//! Trees and diagnostics as text. Trees are printed without spans, so equal text is equal meaning.

use std::sync::Arc;

use purlin_syntax::ast::*;
use purlin_syntax::*;

pub(crate) fn source(text: &str) -> Arc<SourceFile> {
    Sources::default().add("test", text)
}

/// Prints for one file, and panics at any span that does not lie on that file's characters.
pub(crate) struct Printer<'a>(pub &'a SourceFile);

impl Printer<'_> {
    pub(crate) fn diagnostics(&self, diagnostics: &[Diagnostic]) -> String {
        diagnostics.iter().map(|diagnostic| self.diagnostic(diagnostic) + "\n").collect()
    }

    fn diagnostic(&self, it: &Diagnostic) -> String {
        let related =
            it.related.iter().map(|(span, label)| format!(" ({} {label})", self.place(*span)));
        let hint = it.hint.iter().map(|hint| format!(" Hint: {hint}"));
        let place = self.place(it.span.expect("every diagnostic has a place"));
        let rest: String = related.chain(hint).collect();
        format!("{:?} at {place} {}: {}{rest}", it.severity, it.summary, it.detail)
    }

    fn place(&self, span: Span) -> String {
        let Position { line, column } = self.0.position(span.start);
        format!("{line}:{column} `{}`", self.text(span).replace('\n', "\\n").replace('\r', "\\r"))
    }

    pub(crate) fn text(&self, span: Span) -> &str {
        &self.0.text[span.start as usize..span.end as usize]
    }

    /// Every argument, and then every block of up to two labels.
    pub(crate) fn body(&self, body: &Body) -> String {
        let blocks = (0..3).flat_map(|labels| body.content(&AnyBlock(labels)).0.blocks);
        let mut blocks: Vec<_> = blocks.collect();
        blocks.sort_by_key(|block| block.header);
        self.content(&Content { attributes: body.attributes().0, blocks })
    }

    pub(crate) fn content(&self, content: &Content) -> String {
        let attributes = content.attributes.iter().map(|attribute| {
            self.text(attribute.span);
            format!("{} = {}", attribute.name.name, self.expr(&attribute.expr))
        });
        let blocks = content.blocks.iter().map(|block| {
            self.text(block.header);
            let labels: Vec<_> = block.labels.iter().map(|label| &label.name).collect();
            format!("{}{labels:?} {{{}}}", block.kind.name, self.body(&block.body))
        });
        attributes.chain(blocks).collect::<Vec<_>>().join("; ")
    }

    pub(crate) fn expr(&self, expr: &Expr) -> String {
        self.text(expr.span);
        let list = |items: &[Expr]| joined(items, |item| self.expr(item));
        match &expr.kind {
            ExprKind::Null => "null".into(),
            ExprKind::Bool(value) => value.to_string(),
            ExprKind::Number(text) | ExprKind::Variable(text) => text.to_string(),
            ExprKind::String(text) => format!("{text:?}"),
            ExprKind::Template(parts) => format!("(template {})", self.parts(parts)),
            ExprKind::Wrapped(inner) | ExprKind::Parens(inner) => self.expr(inner),
            ExprKind::Access { base, steps } => {
                format!("(get {} {})", self.expr(base), self.steps(steps))
            }
            ExprKind::Call { name, args, expand_last } => {
                format!("{}({}{})", name.name, list(args), if *expand_last { "..." } else { "" })
            }
            ExprKind::Unary { op, operand } => format!("({op:?} {})", self.expr(operand)),
            ExprKind::Binary { op, left, right } => {
                format!("({op:?} {} {})", self.expr(left), self.expr(right))
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                format!("(if {})", joined(&[condition, then, otherwise], |it| self.expr(it)))
            }
            ExprKind::Tuple(items) => format!("[{}]", list(items)),
            ExprKind::Object(entries) => {
                let entry = |(key, value): &_| format!("{}={}", self.expr(key), self.expr(value));
                format!("{{{}}}", joined(entries, entry))
            }
            ExprKind::For(it) => format!(
                "({} {}{}{}{})",
                self.clause(&it.key_name, &it.value_name, &it.collection),
                joined(it.key.as_slice(), |key| self.expr(key) + " => "),
                self.expr(&it.value),
                if it.grouped { "..." } else { "" },
                joined(it.condition.as_slice(), |it| format!(" if {}", self.expr(it))),
            ),
            ExprKind::Invalid => "<invalid>".into(),
            ExprKind::Malformed(diagnostic) => format!("<{}>", self.diagnostic(diagnostic)),
        }
    }

    fn clause(&self, key: &Option<Ident>, value: &Ident, collection: &Expr) -> String {
        let key = joined(key.as_slice(), |key| format!("{},", key.name));
        format!("for {key}{} in {}:", value.name, self.expr(collection))
    }

    fn steps(&self, steps: &[Step]) -> String {
        joined(steps, |step| {
            self.text(step.span);
            match &step.kind {
                StepKind::Attr(name) => format!(".{name}"),
                StepKind::Index(key) => format!("[{}]", self.expr(key)),
                StepKind::Splat(steps) => format!("each({})", self.steps(steps)),
            }
        })
    }

    fn parts(&self, parts: &[TemplatePart]) -> String {
        joined(parts, |part| match part {
            TemplatePart::Literal(text) => format!("{text:?}"),
            TemplatePart::Interpolation(expr) => self.expr(expr),
            TemplatePart::If { condition, then, otherwise, span } => {
                self.text(*span);
                format!(
                    "(if {} [{}] [{}])",
                    self.expr(condition),
                    self.parts(then),
                    self.parts(otherwise)
                )
            }
            TemplatePart::For { key_name, value_name, collection, body, span } => {
                self.text(*span);
                format!("({} {})", self.clause(key_name, value_name, collection), self.parts(body))
            }
        })
    }
}

fn joined<T>(items: &[T], print: impl Fn(&T) -> String) -> String {
    items.iter().map(print).collect::<Vec<_>>().join(" ")
}

struct AnyBlock(usize);

impl Shape for AnyBlock {
    fn member(&self, _: &str) -> Option<Member> {
        Some(Member::Block { labels: self.0 })
    }

    fn names(&self) -> Vec<&str> {
        Vec::new()
    }
}
