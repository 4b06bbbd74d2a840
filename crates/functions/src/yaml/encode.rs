//! Writes a value as block-style YAML, laid out byte for byte as OpenTofu's `yamlencode` does.

use purlin_value::{Fields, Kind, Value};

use crate::limits::{TextBuffer, TooLong};

const INDENT: usize = 2;
/// A quoted string is folded at the first space past this column.
const WIDTH: usize = 80;
/// A longer key, like one of several lines, is introduced by `?`.
const MAX_SIMPLE_KEY: usize = 128;

type Written = Result<(), TooLong>;

/// The value must be wholly known.
pub(crate) fn encode(value: &Value) -> Result<String, TooLong> {
    let mut writer = Writer::default();
    writer.node(value, Place::Root)?;
    writer.start_line(0)?;
    if writer.is_open_ended {
        writer.write("...\n")?;
    }
    Ok(writer.out.finish())
}

/// What precedes a node, with the indentation of the collection that holds it.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    /// After `-`, `?` or a `:` that starts its line. A collection can begin on the same line.
    AfterIndicator(usize),
    AfterKey(usize),
}

#[derive(Default)]
struct Writer {
    out: TextBuffer,
    column: usize,
    /// Whether the last scalar would take in whatever text came next.
    is_open_ended: bool,
}

impl Writer {
    fn node(&mut self, value: &Value, place: Place) -> Written {
        let indent = match place {
            Place::Root => 0,
            Place::AfterIndicator(outer) | Place::AfterKey(outer) => outer + INDENT,
        };
        match value.kind() {
            Kind::String(text) => self.string(text, indent.max(INDENT)),
            Kind::List([]) | Kind::Set([]) | Kind::Tuple([]) => self.token("[]"),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => match place {
                Place::AfterKey(outer) => self.sequence(items, outer, place),
                _ => self.sequence(items, indent, place),
            },
            Kind::Map(fields) | Kind::Object(fields) if fields.is_empty() => self.token("{}"),
            Kind::Map(fields) | Kind::Object(fields) => self.mapping(fields, indent, place),
            Kind::Bool(value) => self.plain(&value.to_string(), place),
            Kind::Number(number) => self.plain(&number.to_string(), place),
            Kind::Null | Kind::Unknown => self.plain("null", place),
        }
    }

    fn sequence(&mut self, items: &[Value], indent: usize, place: Place) -> Written {
        for (index, item) in items.iter().enumerate() {
            self.start_entry(index, indent, place)?;
            self.write("-")?;
            self.node(item, Place::AfterIndicator(indent))?;
        }
        Ok(())
    }

    fn mapping(&mut self, fields: Fields, indent: usize, place: Place) -> Written {
        for (index, (key, value)) in fields.iter().enumerate() {
            self.start_entry(index, indent, place)?;
            let place = if key.len() <= MAX_SIMPLE_KEY && !key.contains(is_break) {
                self.write("\"")?;
                self.rest_of_quoted(key, None)?;
                Place::AfterKey(indent)
            } else {
                self.write("?")?;
                self.string(key, indent + INDENT)?;
                self.start_line(indent)?;
                Place::AfterIndicator(indent)
            };
            self.write(":")?;
            self.node(value, place)?;
        }
        Ok(())
    }

    fn start_entry(&mut self, index: usize, indent: usize, place: Place) -> Written {
        if index == 0 && matches!(place, Place::AfterIndicator(_)) {
            self.write(" ")
        } else {
            self.start_line(indent)
        }
    }

    fn plain(&mut self, text: &str, place: Place) -> Written {
        self.token(text)?;
        self.is_open_ended = place == Place::Root;
        Ok(())
    }

    fn string(&mut self, text: &str, indent: usize) -> Written {
        let has_trailing_spaces = text.split(is_break).any(|line| line.ends_with(' '));
        if text.contains('\n') && text.chars().all(is_printable) && !has_trailing_spaces {
            return self.literal(text, indent);
        }
        self.token("\"")?;
        self.rest_of_quoted(text, Some(indent))
    }

    fn literal(&mut self, text: &str, indent: usize) -> Written {
        let chomping = match text.strip_suffix(is_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
            Some(_) => "",
        };
        self.token(if text.starts_with(|c| c == ' ' || is_break(c)) { "|2" } else { "|" })?;
        self.write(chomping)?;
        self.is_open_ended = chomping == "+";
        self.start_line(0)?;
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.start_line(indent)?;
            }
            self.write(line)?;
            if line.ends_with(is_break) {
                self.column = 0;
            }
        }
        Ok(())
    }

    /// Writes what follows the opening quote. It folds long lines if it is given an indentation.
    fn rest_of_quoted(&mut self, text: &str, indent: Option<usize>) -> Written {
        // A quirk of OpenTofu's writer.
        let escapes_everything = text.starts_with('\u{FEFF}');
        for (at, c) in text.char_indices() {
            let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
            let can_fold = c == ' '
                && self.column > WIDTH
                && !before.is_empty()
                && !before.ends_with(' ')
                && !after.is_empty();
            if escapes_everything || !is_printable(c) || is_break(c) || c == '"' || c == '\\' {
                self.write(&escape(c))?;
            } else if let Some(indent) = indent.filter(|_| can_fold) {
                self.start_line(indent)?;
                self.write(if after.starts_with(' ') { "\\" } else { "" })?;
            } else {
                self.write(c.encode_utf8(&mut [0; 4]))?;
            }
        }
        self.write("\"")
    }

    /// Writes the start of a scalar or an empty collection, apart from what precedes it.
    fn token(&mut self, text: &str) -> Written {
        self.is_open_ended = false;
        self.write(if self.column > 0 { " " } else { "" })?;
        self.write(text)
    }

    fn start_line(&mut self, indent: usize) -> Written {
        self.write(if self.column > 0 { "\n" } else { "" })?;
        self.column = 0;
        self.write(&" ".repeat(indent))
    }

    fn write(&mut self, text: &str) -> Written {
        self.column += text.chars().count();
        self.out.push(text)
    }
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Narrower than YAML's rule: tabs and emoji are escaped too.
fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FEFE}' | '\u{FF00}'..='\u{FFFD}')
}

fn escape(c: char) -> String {
    const NAMED: &str = "\0\x07\x08\t\n\x0B\x0C\r\x1B\"\\\u{85}\u{A0}\u{2028}\u{2029}";
    const NAMES: &str = "0abtnvfre\"\\N_LP";
    match (NAMED.chars().zip(NAMES.chars()).find(|(named, _)| *named == c), u32::from(c)) {
        (Some((_, name)), _) => format!("\\{name}"),
        (None, code @ ..=0xFF) => format!("\\x{code:02X}"),
        (None, code @ ..=0xFFFF) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}
