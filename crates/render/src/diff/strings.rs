//! Lays out strings: quoted, as lines, or as the JSON that they hold.

use super::align::align;
use super::node::{Form, Node};
use super::pair::{Edit, Pair};
use super::print::{Place, Printer};
use crate::text::one_line;

impl Printer<'_> {
    /// `text` is the later version.
    pub(super) fn text(&mut self, text: &str, pair: Pair<'_>, place: Place) {
        if pair.any(|node| text_of(node).contains('\n')) {
            self.heredoc(text, pair, place);
        } else if pair.edit == Edit::Update {
            self.transition(pair, place);
        } else {
            purlin_value::go_quote(text, self.out);
            self.word("", pair, place);
        }
    }

    fn heredoc(&mut self, text: &str, pair: Pair<'_>, place: Place) {
        let after: Vec<_> = lines(text).collect();
        let before: Vec<_> = lines(pair.before.map_or(text, text_of)).collect();
        self.out.push_str("<<-EOT");
        if pair.edit == Edit::Update && before == after {
            self.out.push_str(whitespace_remark(place));
        } else {
            self.replacement_remark(place);
        }
        self.out.push('\n');
        for stretch in align(&before, &after) {
            before[stretch.removed].iter().for_each(|line| self.line(line, Edit::Remove, place));
            after[stretch.added].iter().for_each(|line| self.line(line, Edit::Add, place));
            stretch.common.inspect(|&(old, _)| self.line(before[old], Edit::Keep, place));
        }
        self.close("EOT", pair, place);
    }

    fn line(&mut self, line: &str, edit: Edit, place: Place) {
        let (line, end) = line.strip_suffix('\r').map_or((line, "\n"), |line| (line, "\r\n"));
        self.margin(place.depth + 1, edit);
        self.out.push_str(&one_line(line));
        self.out.push_str(end);
    }

    pub(super) fn json(&mut self, pair: Pair<'_>, place: Place) {
        let documents =
            Pair::new(pair.before.and_then(document_of), pair.after.and_then(document_of));
        let only_whitespace = pair.edit == Edit::Update && documents.edit == Edit::Keep;
        let remark = if only_whitespace { whitespace_remark(place) } else { "" };
        let outer =
            Place { forces_replacement: place.forces_replacement && !only_whitespace, ..place };
        let inner = Place {
            depth: place.depth + 1,
            unfold: place.unfold || only_whitespace,
            ..place.quiet()
        };
        self.out.push_str("jsonencode(");
        if !documents.any(|document| document.children().next().is_some()) {
            self.value(documents, inner);
            self.word(")", pair, outer);
            return self.out.push_str(remark);
        }
        self.out.push_str(remark);
        self.out.push('\n');
        self.margin(
            inner.depth,
            if documents.edit == Edit::Update { Edit::Update } else { Edit::Keep },
        );
        self.value(documents, inner);
        self.replacement_remark(outer);
        self.out.push('\n');
        self.close(")", pair, place);
    }
}

fn whitespace_remark(place: Place) -> &'static str {
    if place.forces_replacement {
        " # whitespace changes force replacement"
    } else {
        " # whitespace changes"
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    if text.contains('\n') { text.trim() } else { text }.split('\n')
}

fn text_of<'n>(node: &'n Node<'_>) -> &'n str {
    match &node.form {
        Form::Text(text) => text,
        _ => "",
    }
}

fn document_of<'n, 'a>(node: &'n Node<'a>) -> Option<&'n Node<'a>> {
    match &node.form {
        Form::Json(_, document) => Some(document),
        _ => None,
    }
}
