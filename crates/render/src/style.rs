//! Colour and line width.

use unicode_width::UnicodeWidthStr;

/// What the reader's screen can do. The default suits a pipe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    pub colour: bool,
    /// The terminal's columns. Without them, prose is not wrapped.
    pub width: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    Bold,
    Faint,
    Green,
    Yellow,
    Red,
    Cyan,
    BoldGreen,
    BoldYellow,
    BoldRed,
}

impl Ink {
    fn code(self) -> &'static str {
        match self {
            Self::Bold => "\x1b[1m",
            Self::Faint => "\x1b[90m",
            Self::Green => "\x1b[32m",
            Self::Yellow => "\x1b[33m",
            Self::Red => "\x1b[31m",
            Self::Cyan => "\x1b[36m",
            Self::BoldGreen => "\x1b[1;32m",
            Self::BoldYellow => "\x1b[1;33m",
            Self::BoldRed => "\x1b[1;31m",
        }
    }
}

impl Style {
    pub const PLAIN: Style = Style { colour: false, width: None };

    pub fn painted(self, ink: Ink, text: &str) -> String {
        let mut out = String::new();
        self.paint(&mut out, ink, text);
        out
    }

    /// The text with a line break after each line, and more where the width needs them. Indented
    /// lines are code or tables, and stay whole.
    pub fn wrapped(self, text: &str) -> String {
        let mut out = String::with_capacity(text.len() + 1);
        for line in text.lines() {
            match self.width {
                Some(width) if !line.starts_with([' ', '\t']) => wrap_line(&mut out, line, width),
                _ => out.push_str(line),
            }
            out.push('\n');
        }
        out
    }

    pub(crate) fn paint(self, out: &mut String, ink: Ink, text: &str) {
        self.paint_with(out, ink, |out| out.push_str(text));
    }

    pub(crate) fn paint_with(self, out: &mut String, ink: Ink, write: impl FnOnce(&mut String)) {
        if !self.colour {
            return write(out);
        }
        out.push_str(ink.code());
        write(out);
        out.push_str("\x1b[0m");
    }
}

/// Stays short of the last column, where some terminals add a break of their own.
fn wrap_line(out: &mut String, line: &str, width: usize) {
    let mut column = 0;
    for (index, word) in line.split(' ').enumerate() {
        if index > 0 && column + 1 + word.width() >= width {
            out.push('\n');
            column = 0;
        } else if index > 0 {
            out.push(' ');
            column += 1;
        }
        out.push_str(word);
        column += word.width();
    }
}
