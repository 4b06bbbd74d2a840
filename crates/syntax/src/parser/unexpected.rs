//! Words for a token that no rule accepts. They never quote names or text, which may be secret.

use super::Parser;
use crate::Diagnostic;
use crate::lexer::{Kind, Token};

impl Parser<'_> {
    /// The error for the next token, where `wanted` should be.
    pub(super) fn unexpected(&mut self, wanted: &str) -> Diagnostic {
        let token = self.peek();
        let text = token.text(self.text);
        let diagnostic = match token.kind {
            Kind::BadCharacter => bad_character(text),
            Kind::UnclosedComment => {
                Diagnostic::error("Unclosed comment").detail("No \"*/\" ends this comment.")
            }
            Kind::UnclosedQuote => Diagnostic::error("Unclosed string")
                .detail("A quoted string must end on the line where it starts.")
                .hint("For a line break, write \\n or use a heredoc (<<EOT)."),
            Kind::Less if self.text[token.start as usize..].starts_with("<<") => {
                Diagnostic::error("Invalid heredoc")
                    .detail("\"<<\" or \"<<-\" must be followed by a name and at once a new line.")
            }
            kind => Diagnostic::error("Invalid syntax")
                .detail(format!("Expected {wanted}, but found {}.", describe(kind, text))),
        };
        let end = match token.kind {
            Kind::UnclosedComment => token.start + 2,
            Kind::Newline | Kind::LineComment | Kind::OpenHeredoc => token.start,
            _ => token.end,
        };
        diagnostic.at(self.origin.span(token.start, end))
    }

    /// The error for reaching the end of the text before `opener` is closed.
    pub(super) fn unclosed(&self, opener: Token) -> Diagnostic {
        let text = opener.text(self.text).trim_end();
        let (summary, detail) = match opener.kind {
            Kind::OpenQuote => ("Unclosed string", "No quote ends this string.".to_owned()),
            Kind::OpenHeredoc => (
                "Unclosed heredoc",
                format!(
                    "It must end with \"{}\" alone on a line, followed by a line break.",
                    text.trim_start_matches(['<', '-'])
                ),
            ),
            _ => ("Unclosed bracket", format!("This \"{text}\" is never closed.")),
        };
        let span = self.origin.span(opener.start, opener.start + text.len() as u32);
        let error = Diagnostic::error(summary).at(span).detail(detail);
        if opener.kind != Kind::OpenHeredoc {
            return error;
        }
        let end = self.text.len() as u32;
        error.related(self.origin.span(end, end), "the text ends here")
    }
}

fn describe(kind: Kind, text: &str) -> String {
    match kind {
        Kind::Name => "a name",
        Kind::Number => "a number",
        Kind::Newline | Kind::LineComment => "the end of the line",
        Kind::OpenQuote | Kind::CloseQuote => "a quote",
        Kind::OpenHeredoc => "a heredoc",
        Kind::CloseHeredoc => "the end of the heredoc",
        Kind::Text => "text",
        Kind::End => "the end of the text",
        _ => return format!("\"{text}\""),
    }
    .to_owned()
}

fn bad_character(text: &str) -> Diagnostic {
    let code = text.chars().next().map_or(0, u32::from);
    let diagnostic = Diagnostic::error("Invalid character")
        .detail(format!("The character U+{code:04X} cannot be used here."));
    diagnostic.hint(match text {
        "'" | "`" | "“" | "”" | "‘" | "’" => {
            "Strings go between straight double quotes (\")."
        }
        ";" => "Separate arguments with new lines, and elements with commas.",
        "&" | "|" | "^" | "~" => {
            "There are no bitwise operators. The logical ones are &&, || and !."
        }
        "$" => "\"${...}\" belongs inside a string. Elsewhere, write the expression alone.",
        "\r" => "A line must end with LF or CRLF.",
        _ if text.trim().is_empty() => "It looks like a space. Replace it with a plain one.",
        _ => "Remove it, or put it inside a string.",
    })
}
