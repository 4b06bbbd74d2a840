//! Diagnostics as text.

use purlin_syntax::{Diagnostic, Sources, Span};
use unicode_width::UnicodeWidthStr;

use super::Quotable;
use super::group::{Group, Problem};
use super::quote::Quote;
use crate::text::{one_line, plural, printable, put, shortened};
use crate::{Ink, Style};

const MAX_QUOTED_LINES: usize = 4;
/// Generated files have very long lines. This holds for the span, and for the text on either side.
const MAX_QUOTED_COLUMNS: usize = 120;
const MAX_LISTED_INSTANCES: usize = 3;
const MAX_LISTED_PROBLEMS: usize = 10;
const MAX_LISTED_DETAIL_COLUMNS: usize = 240;

pub(super) fn full(groups: &[Group<'_>], quotable: Quotable<'_>, style: Style) -> String {
    let mut page = Page { out: String::new(), quotable, style };
    for (problem, others) in groups.iter().filter_map(|group| group.split_first()) {
        page.diagnostic(problem[0]);
        page.other_instances(problem);
        page.other_problems(problem[0], others);
    }
    page.out
}

pub(super) fn compact(groups: &[Group<'_>], sources: &Sources, style: Style) -> String {
    let mut out = format!("\n{}\n\n", style.painted(Ink::BoldYellow, "Warnings:"));
    for group in groups {
        let first = group[0][0];
        put!(out, "- {}\n", one_line(&first.summary));
        let more = group.iter().map(Vec::len).sum::<usize>() - 1;
        match whereabouts(first, sources) {
            Some(place) if more > 0 => put!(out, "  {place} (and {more} more)\n"),
            Some(place) => put!(out, "  {place}\n"),
            None => {}
        }
    }
    out + "\nRun without -compact-warnings to read them in full.\n"
}

/// The place and the address, as far as they are known.
fn whereabouts(diagnostic: &Diagnostic, sources: &Sources) -> Option<String> {
    let text = match (diagnostic.span, &diagnostic.address) {
        (Some(span), Some(address)) => format!("{}, in {address}", sources.place(span)),
        (Some(span), None) => sources.place(span),
        (None, address) => address.clone()?,
    };
    Some(one_line(&text).into_owned())
}

struct Page<'a> {
    out: String,
    quotable: Quotable<'a>,
    style: Style,
}

impl Page<'_> {
    fn diagnostic(&mut self, diagnostic: &Diagnostic) {
        let (label, ink) = if diagnostic.is_error() {
            ("Error:", Ink::BoldRed)
        } else {
            ("Warning:", Ink::BoldYellow)
        };
        let summary = self.style.painted(Ink::Bold, &printable(diagnostic.summary.trim_end()));
        put!(self.out, "\n{} {summary}\n", self.style.painted(ink, label));

        let sources = self.quotable.sources;
        let spans = diagnostic.span.iter().chain(diagnostic.related.iter().map(|(span, _)| span));
        let last_line =
            spans.filter_map(|span| Some(sources.get(span.file)?.position(span.end).line)).max();
        let gutter = last_line.unwrap_or(0).max(10).ilog10() as usize + 2;
        if let Some(place) = whereabouts(diagnostic, sources) {
            self.place(&place, gutter);
        }
        diagnostic.span.inspect(|&span| self.quote(span, gutter, ink));
        for (reference, statement) in &diagnostic.values {
            self.margin("", '=', gutter);
            put!(
                self.out,
                "{} {}\n",
                self.style.painted(Ink::Bold, &one_line(reference)),
                one_line(statement)
            );
        }
        for (span, label) in &diagnostic.related {
            self.place(&one_line(&format!("{}: {label}", sources.place(*span))), gutter);
            self.quote(*span, gutter, Ink::Cyan);
        }
        self.paragraph(&diagnostic.detail);
        if let Some(hint) = &diagnostic.hint {
            let hint = self.style.wrapped(&printable(&format!("Hint: {hint}")));
            put!(
                self.out,
                "\n{}",
                hint.replacen("Hint:", &self.style.painted(Ink::Cyan, "Hint:"), 1)
            );
        }
    }

    fn place(&mut self, text: &str, gutter: usize) {
        put!(self.out, "{:gutter$}{} {text}\n", "", self.style.painted(Ink::Faint, "-->"));
    }

    fn quote(&mut self, span: Span, gutter: usize, ink: Ink) {
        let Some(file) = self.quotable.sources.get(span.file) else { return };
        let Some(quote) = Quote::new(&file, span, self.quotable.withheld) else { return };
        let is_one_line = !quote.code.contains('\n');
        let mut lines = quote.lines();
        for (number, parts) in lines.by_ref().take(MAX_QUOTED_LINES) {
            let [before, marked, after] = parts.map(|part| {
                shortened(&one_line(part).replace('\t', "    "), MAX_QUOTED_COLUMNS).into_owned()
            });
            self.margin(&number.to_string(), '|', gutter);
            put!(self.out, "{before}{}{after}\n", self.style.painted(Ink::Bold, &marked));
            if is_one_line {
                self.margin("", '|', gutter);
                let carets = self.style.painted(ink, &"^".repeat(marked.width().max(1)));
                put!(self.out, "{}{carets}\n", " ".repeat(before.width()));
            }
        }
        if lines.next().is_some() {
            self.margin("", '|', gutter);
            self.out.push_str("...\n");
        }
    }

    fn margin(&mut self, number: &str, bar: char, gutter: usize) {
        self.style
            .paint_with(&mut self.out, Ink::Faint, |out| put!(out, "{number:>gutter$} {bar}"));
        self.out.push(' ');
    }

    fn paragraph(&mut self, text: &str) {
        if !text.trim().is_empty() {
            put!(self.out, "\n{}", self.style.wrapped(&printable(text.trim_end())));
        }
    }

    fn other_instances(&mut self, problem: &Problem<'_>) {
        let more = problem.len() - 1;
        if more == 0 {
            return;
        }
        let mut addresses: Vec<_> =
            problem.iter().filter_map(|instance| instance.address.as_deref()).collect();
        addresses.dedup();
        addresses.retain(|&address| Some(address) != problem[0].address.as_deref());
        let list = match &addresses[..addresses.len().min(MAX_LISTED_INSTANCES)] {
            [] => ".".to_owned(),
            listed => format!(
                ": {}{}",
                listed.join(", "),
                if listed.len() < more { ", ..." } else { "." }
            ),
        };
        self.paragraph(&format!("The same problem occurs {more} more time{}{list}", plural(more)));
    }

    /// Gives each problem a line, with its detail if that is news.
    fn other_problems(&mut self, first: &Diagnostic, others: &[Problem<'_>]) {
        let count: usize = others.iter().map(Vec::len).sum();
        if count == 0 {
            return;
        }
        let noun = if first.is_error() { "error" } else { "warning" };
        put!(self.out, "\nAnd {count} similar {noun}{}:\n", plural(count));
        for other in others.iter().take(MAX_LISTED_PROBLEMS).map(|problem| problem[0]) {
            put!(self.out, "  {}", whereabouts(other, self.quotable.sources).unwrap_or_default());
            if other.detail != first.detail && !other.detail.is_empty() {
                let detail = other.detail.split_whitespace().collect::<Vec<_>>().join(" ");
                put!(self.out, ": {}", shortened(&one_line(&detail), MAX_LISTED_DETAIL_COLUMNS));
            }
            self.out.push('\n');
        }
        if others.len() > MAX_LISTED_PROBLEMS {
            put!(self.out, "  ... (-consolidate-{noun}s=false shows them all)\n");
        }
    }
}
