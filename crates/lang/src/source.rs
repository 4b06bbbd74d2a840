//! Writes values as source text, laid out as `fmt` would.

use std::fmt::Write;

use purlin_syntax::is_identifier;
use purlin_value::{Fields, Kind, Value, is_printable};
use unicode_segmentation::UnicodeSegmentation;

/// An expression that evaluates to `value`. Marks are ignored, so the text is as secret as the
/// value; an unknown is written as `null`.
pub fn to_source(value: &Value) -> String {
    let mut writer = SourceWriter { bare_for: true, ..SourceWriter::default() };
    writer.value(value);
    writer.finish()
}

/// A line of `name = expression` for each field, as in a `.tfvars` file.
pub fn attributes_to_source(fields: Fields<'_>) -> String {
    let mut writer = SourceWriter { bare_for: true, ..SourceWriter::default() };
    writer.fields(fields);
    writer.finish()
}

/// Collects lines of source, and indents and aligns them at the end.
#[derive(Default)]
pub struct SourceWriter {
    done: Vec<Line>,
    line: Line,
    /// OpenTofu's `encode_expr` leaves the key `for` unquoted, though it can then read as a loop.
    bare_for: bool,
}

#[derive(Default)]
struct Line {
    key: Option<String>,
    text: String,
    comment: Option<&'static str>,
    /// How many more brackets the line opens than it closes.
    opens: isize,
}

impl SourceWriter {
    /// Begins the line with `name =`, for an argument of a block.
    pub fn argument(&mut self, name: &str) {
        self.line.key = Some(name.to_owned());
    }

    /// Begins the line with `key =`, for an attribute of an object.
    pub fn key(&mut self, key: &str) {
        let bare = is_identifier(key) && (self.bare_for || key != "for");
        self.line.key = Some(if bare { key.to_owned() } else { quoted(key) });
    }

    pub fn value(&mut self, value: &Value) {
        let text = &mut self.line.text;
        match value.kind() {
            Kind::Null | Kind::Unknown => text.push_str("null"),
            Kind::Bool(value) => _ = write!(text, "{value}"),
            Kind::Number(number) => _ = write!(text, "{number}"),
            Kind::String(string) => text.push_str(&quoted(string)),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
                self.open("[");
                for (index, item) in items.iter().enumerate() {
                    self.text(if index == 0 { "" } else { ", " });
                    self.value(item);
                }
                self.close("]");
            }
            Kind::Map(fields) | Kind::Object(fields) => {
                self.open("{");
                if !fields.is_empty() {
                    self.end_line();
                }
                self.fields(fields);
                self.close("}");
            }
        }
    }

    fn fields(&mut self, fields: Fields<'_>) {
        for (key, value) in fields {
            self.key(key);
            self.value(value);
            self.end_line();
        }
    }

    /// Text that leaves no bracket open.
    pub fn text(&mut self, text: &str) {
        self.line.text.push_str(text);
    }

    /// Text that opens one bracket.
    pub fn open(&mut self, text: &str) {
        self.text(text);
        self.line.opens += 1;
    }

    /// Text that closes one bracket.
    pub fn close(&mut self, text: &str) {
        self.text(text);
        self.line.opens -= 1;
    }

    /// A comment for the end of the line.
    pub fn comment(&mut self, comment: &'static str) {
        self.line.comment = Some(comment);
    }

    pub fn end_line(&mut self) {
        self.done.push(std::mem::take(&mut self.line));
    }

    /// The text, with neighbouring comments aligned.
    pub fn finish(mut self) -> String {
        self.end_line();
        let mut out = String::new();
        for run in self.laid_out().chunk_by(|a, b| a.1.is_some() && b.1.is_some()) {
            let widest = run.iter().map(|(code, _)| width(code)).max().unwrap_or(0);
            for (code, comment) in run {
                out.push_str(code);
                if let Some(comment) = comment {
                    _ = write!(out, "{} # {comment}", " ".repeat(widest - width(code)));
                }
                out.push('\n');
            }
        }
        out.pop();
        out
    }

    /// Indents the lines, and aligns the `=` of neighbours whose values take one line.
    fn laid_out(&self) -> Vec<(String, Option<&'static str>)> {
        let aligns = |line: &Line| line.key.is_some() && line.opens == 0;
        let mut levels = Vec::new();
        let mut lines = Vec::with_capacity(self.done.len());
        for run in self.done.chunk_by(|a, b| aligns(a) && aligns(b)) {
            let widest = run.iter().filter_map(|line| line.key.as_deref()).map(width).max();
            for line in run {
                let mut code = "  ".repeat(indent(&mut levels, line.opens));
                if let Some((key, widest)) = line.key.as_ref().zip(widest) {
                    _ = write!(code, "{key}{} = ", " ".repeat(widest - width(key)));
                }
                lines.push((code + &line.text, line.comment));
            }
        }
        lines
    }
}

fn width(text: &str) -> usize {
    text.graphemes(true).count()
}

/// A line's indentation. The brackets that one line leaves open make one level together.
fn indent(levels: &mut Vec<isize>, opens: isize) -> usize {
    if opens > 0 {
        levels.push(opens);
        return levels.len() - 1;
    }
    let mut closes = -opens;
    while let Some(level) = levels.pop_if(|level| *level <= closes) {
        closes -= level;
    }
    if let Some(level) = levels.last_mut() {
        *level -= closes;
    }
    levels.len()
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for (at, c) in text.char_indices() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '$' | '%' if text[at + 1..].starts_with('{') => out.extend([c, c]),
            _ if is_printable(c) => out.push(c),
            '\0'..='\u{ffff}' => _ = write!(out, "\\u{:04x}", c as u32),
            _ => _ = write!(out, "\\U{:08x}", c as u32),
        }
    }
    out.push('"');
    out
}

#[cfg(test)]
mod tests {
    use purlin_value::json;

    use super::to_source;

    #[test]
    fn lays_out_as_opentofu_does() {
        let value = r#"[{"a":1,"long":[-1,-2.5,{"x":null}],"bb":{},"c d":"${x} %{y} $ \u0001é\t",
            "z":[[{"q":1}],[{"r":2,"for":3}]],"é😀":1,"zz":[]},{"b":true}]"#;
        let expected = r#"[{
  a     = 1
  bb    = {}
  "c d" = "$${x} %%{y} $ \u0001é\t"
  long = [-1, -2.5, {
    x = null
  }]
  z = [[{
    q = 1
    }], [{
    for = 3
    r   = 2
  }]]
  zz   = []
  "é😀" = 1
  }, {
  b = true
}]"#;
        assert_eq!(to_source(&json::decode_implied(value).unwrap()), expected);
    }
}
