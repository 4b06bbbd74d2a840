//! Writes HCL in which users' text stays text. `fmt` does the indenting and aligning.

use std::collections::HashSet;
use std::fmt::{self, Write};

/// A list that is longer than this gets a line for each element.
const WIDEST_LIST: usize = 72;

/// A string, made of literal pieces and of expressions.
#[derive(Clone, Default)]
pub(crate) struct Text(Vec<Part>);

#[derive(Clone)]
pub(crate) enum Part {
    Literal(String),
    Value(Expression),
}

#[derive(Clone)]
pub(crate) struct Expression {
    pub(crate) code: String,
    /// If not, it is a number or a bool, which equals no string.
    pub(crate) is_string: bool,
    /// Its value while every variable has its default.
    pub(crate) by_default: Option<String>,
}

impl Text {
    pub(crate) fn literal(text: &str) -> Self {
        let mut whole = Self::default();
        whole.push_str(text);
        whole
    }

    /// An expression that gives a string.
    pub(crate) fn code(code: String, by_default: Option<String>) -> Self {
        Self(vec![Part::Value(Expression { code, is_string: true, by_default })])
    }

    /// An expression that gives a number or a bool.
    pub(crate) fn typed_code(code: String) -> Self {
        Self(vec![Part::Value(Expression { code, is_string: false, by_default: None })])
    }

    pub(crate) fn join<'a>(texts: impl IntoIterator<Item = &'a Text>, separator: &str) -> Self {
        let mut whole = Self::default();
        for (at, text) in texts.into_iter().enumerate() {
            whole.push_str(if at == 0 { "" } else { separator });
            whole.push(text);
        }
        whole
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.0
    }

    pub(crate) fn push_str(&mut self, text: &str) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some(Part::Literal(last)) => last.push_str(text),
            _ => self.0.push(Part::Literal(text.to_owned())),
        }
    }

    pub(crate) fn push(&mut self, more: &Text) {
        for part in &more.0 {
            match part {
                Part::Literal(text) => self.push_str(text),
                value => self.0.push(value.clone()),
            }
        }
    }

    pub(crate) fn end_line(&mut self) {
        if !self.ends_line() {
            self.push_str("\n");
        }
    }

    fn ends_line(&self) -> bool {
        matches!(self.0.last(), Some(Part::Literal(last)) if last.ends_with('\n'))
    }

    pub(crate) fn as_literal(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub(crate) fn by_default(&self) -> Option<String> {
        let value = |part: &Part| match part {
            Part::Literal(text) => Some(text.clone()),
            Part::Value(value) => value.by_default.clone(),
        };
        self.0.iter().map(value).collect()
    }

    /// An expression on one line.
    pub(crate) fn inline(&self) -> String {
        match &self.0[..] {
            [Part::Value(only)] => only.code.clone(),
            _ => format!("\"{}\"", self.template(escape)),
        }
    }

    /// Like [`Text::inline`], for a place that does not turn a number into a string.
    pub(crate) fn string(&self) -> String {
        match &self.0[..] {
            [Part::Value(only)] if !only.is_string => format!("tostring({})", only.code),
            _ => self.inline(),
        }
    }

    /// The whole value of an argument of a top-level block: a heredoc if it has several lines.
    pub(crate) fn argument(&self) -> String {
        let body = self.template(str::to_owned);
        let fits = !body.contains(|c| is_hidden(c) && !matches!(c, '\n' | '\t'));
        match body.trim_end_matches('\n').contains('\n') && fits {
            true if self.ends_line() => heredoc(&body, "    "),
            true => format!("chomp({}\n)", heredoc(&(body + "\n"), "    ")),
            false => self.inline(),
        }
    }

    /// Like [`Text::argument`], for a variable's default, which cannot call a function.
    pub(crate) fn constant(&self) -> String {
        if self.ends_line() { self.argument() } else { self.inline() }
    }

    fn template(&self, escape: fn(&str) -> String) -> String {
        let mut template = String::new();
        for (at, part) in self.0.iter().enumerate() {
            match part {
                Part::Value(value) => template += &format!("${{{}}}", value.code),
                Part::Literal(text) => {
                    // A dollar sign just before an interpolation would escape it.
                    let is_last = at + 1 == self.0.len();
                    let kept = if is_last { text } else { text.trim_end_matches('$') };
                    template += &escape(kept).replace("${", "$${").replace("%{", "%%{");
                    if kept.len() < text.len() {
                        template += &format!("${{\"{}\"}}", &text[kept.len()..]);
                    }
                }
            }
        }
        template
    }
}

fn heredoc(body: &str, indent: &str) -> String {
    let taken: HashSet<_> = body.lines().map(str::trim).collect();
    let mut markers = (1..).map(|n| if n == 1 { "EOT".to_owned() } else { format!("EOT{n}") });
    let marker = markers.find(|it| !taken.contains(&**it)).expect("the markers never run out");
    // `<<-` removes whatever indentation all lines share, also where it belongs to the text.
    if body.lines().all(|line| line.is_empty() || line.starts_with(char::is_whitespace)) {
        return format!("<<{marker}\n{body}{marker}");
    }
    let mut text = format!("<<-{marker}\n");
    for line in body.split_inclusive('\n') {
        text += if line.trim().is_empty() { "" } else { indent };
        text += line;
    }
    format!("{text}{}{marker}", &indent[2..])
}

/// Whether an editor would hide or change it.
fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            _ if is_hidden(c) => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub(crate) fn quote(text: &str) -> String {
    Text::literal(text).inline()
}

pub(crate) fn list(elements: impl IntoIterator<Item = String>) -> String {
    let elements: Vec<_> = elements.into_iter().collect();
    match elements.join(", ") {
        line if line.len() <= WIDEST_LIST => format!("[{line}]"),
        _ => format!("[\n{},\n]", elements.join(",\n")),
    }
}

pub(crate) fn strings<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> String {
    list(texts.into_iter().map(|text| quote(text.as_ref())))
}

pub(crate) fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, String)>) -> String {
    let member = |(key, value): (K, String)| match key.as_ref() {
        key if is_plain_name(key) => format!("{key} = {value}\n"),
        key => format!("{} = {value}\n", quote(key)),
    };
    match members.into_iter().map(member).collect::<String>() {
        members if members.is_empty() => "{}".to_owned(),
        members => format!("{{\n{members}}}"),
    }
}

pub(crate) fn member(of: &str, key: &str) -> String {
    if is_plain_name(key) { format!("{of}.{key}") } else { format!("{of}[{}]", quote(key)) }
}

fn is_plain_name(name: &str) -> bool {
    purlin_syntax::is_identifier(name) && !matches!(name, "for" | "null" | "true" | "false")
}

pub(crate) fn comments<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> String {
    let mut comments = String::new();
    for text in texts {
        for line in text.as_ref().trim_end().split('\n') {
            comments += format!("# {}", line.replace(is_hidden, " ")).trim_end();
            comments.push('\n');
        }
    }
    comments
}

pub(crate) struct Block {
    header: String,
    body: String,
    wants_gap: bool,
}

impl Block {
    pub(crate) fn new(kind: &str, labels: &[&str]) -> Self {
        let labels: String = labels.iter().map(|label| format!(" {}", quote(label))).collect();
        Self { header: format!("{kind}{labels}"), body: String::new(), wants_gap: false }
    }

    pub(crate) fn set(&mut self, name: &str, value: impl fmt::Display) -> &mut Self {
        self.text(format_args!("{name} = {value}\n"))
    }

    pub(crate) fn set_some(&mut self, name: &str, value: Option<impl fmt::Display>) -> &mut Self {
        match value {
            Some(value) => self.set(name, value),
            None => self,
        }
    }

    /// Adds whole lines: comments, or a nested block.
    pub(crate) fn text(&mut self, text: impl fmt::Display) -> &mut Self {
        let gap = if std::mem::take(&mut self.wants_gap) { "\n" } else { "" };
        write!(self.body, "{gap}{text}").expect("a string takes any text");
        self
    }

    /// Leaves a blank line, if anything comes before and after it.
    pub(crate) fn gap(&mut self) -> &mut Self {
        self.wants_gap = !self.body.is_empty();
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.body.is_empty()
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {{\n{}}}\n", self.header, self.body)
    }
}

/// Joins a file's parts with blank lines.
pub(crate) fn file(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Hands out identifiers that differ from each other, also where the case of letters is ignored.
#[derive(Default)]
pub(crate) struct Names(HashSet<String>);

impl Names {
    /// For variables, which cannot have the name of an argument of a `module` block.
    pub(crate) fn for_variables() -> Self {
        let arguments =
            "source version providers count for_each lifecycle depends_on locals provider";
        Self(arguments.split(' ').map(str::to_owned).collect())
    }

    /// The free identifier that is nearest to `wanted`.
    pub(crate) fn claim(&mut self, wanted: &str) -> String {
        let mut stem = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        if !is_plain_name(&stem) {
            stem.insert(0, '_');
        }
        let mut names = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}_{n}") });
        names.find(|name| self.0.insert(name.to_lowercase())).expect("the names never run out")
    }

    /// Without hyphens, so that a shell can set `TF_VAR_name`.
    pub(crate) fn claim_variable(&mut self, wanted: &str) -> String {
        self.claim(&wanted.replace('-', "_"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use purlin_syntax::Sources;
    use purlin_syntax::ast::{Expr, ExprKind, TemplatePart};

    use super::*;

    /// What an expression gives, where `v` is "<v>".
    fn evaluate(expr: &Expr) -> String {
        let part = |part: &TemplatePart| match part {
            TemplatePart::Literal(text) => text.to_string(),
            TemplatePart::Interpolation(expr) => evaluate(expr),
            _ => panic!("text became a directive"),
        };
        match &expr.kind {
            ExprKind::String(text) => text.to_string(),
            ExprKind::Template(parts) => parts.iter().map(part).collect(),
            ExprKind::Call { args, .. } => evaluate(&args[0]).trim_end_matches('\n').into(),
            _ => "<v>".to_owned(),
        }
    }

    const PIECES: &[&str] = &[
        "$", "%", "{", "}", "${", "%{", "~", "\"", "\\", "\n", "\n", "\n", "\r", " ", "\t", "EOT",
        "EOT2", "a", "\u{a0}", "\u{feff}", "\0", "#", "<v>",
    ];

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]

        #[test]
        fn any_text_reads_back_the_same(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..14),
        ) {
            let mut text = Text::default();
            for piece in &pieces {
                match *piece {
                    "<v>" => text.push(&Text::code("v".to_owned(), None)),
                    piece => text.push_str(piece),
                }
            }
            let sources = Sources::default();
            let written = sources.add("", format!("a = {}\n", text.argument()));
            let formatted = purlin_syntax::format(&written).unwrap();
            let value = sources.add("", formatted.strip_prefix("a = ").unwrap());
            let expr = purlin_syntax::parse_expression(&value).0;
            prop_assert_eq!(evaluate(&expr), pieces.concat(), "{}", formatted);
        }
    }
}
