//! The verbs of `format`: `%[flags][width][.precision][[argument]]letter`.

use purlin_value::{BigInt, Kind, Notation, Number, Type, Value, convert, json};

use crate::CallError;
use crate::limits::TextBuffer;
use crate::unicode::graphemes;

const MAX_WIDTH: usize = 1_000_000;

/// The arguments must be wholly known. Errors count the format as argument 0.
pub(crate) fn format(mut format: &str, args: &[&Value]) -> Result<String, CallError> {
    let mut out = TextBuffer::default();
    let (mut position, mut highest) = (0, 0);
    while let Some((literal, rest)) = format.split_once('%') {
        out.push(literal)?;
        if let Some(rest) = rest.strip_prefix('%') {
            out.push("%")?;
            format = rest;
            continue;
        }
        let (verb, after) = Verb::parse(rest)?;
        let blame =
            |error: CallError| error.detail(format_args!("%{}", &rest[..rest.len() - after.len()]));
        position = verb.position.unwrap_or(position + 1);
        highest = highest.max(position);
        let arg = args
            .get(position - 1)
            .ok_or_else(|| blame(CallError::at(0, "has a verb with no argument")))?;
        out.push(&verb.apply(arg).map_err(|problem| blame(CallError::at(position, problem)))?)?;
        format = after;
    }
    out.push(format)?;
    if highest < args.len() {
        return Err(CallError::at(highest + 1, "is not used by any verb of the format"));
    }
    Ok(out.finish())
}

struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    /// Which argument to take, counting from 1, if not the next.
    position: Option<usize>,
    letter: char,
}

impl Verb<'_> {
    /// Parses what follows a `%`, and returns the rest.
    fn parse(text: &str) -> Result<(Verb<'_>, &str), CallError> {
        let invalid = || {
            CallError::at(0, "has an invalid verb; write %% for a percent sign")
                .detail(format!("%{text:.8}"))
        };
        let (verb, rest) = Verb::split(text).ok_or_else(invalid)?;
        if verb.width.max(verb.precision.unwrap_or(0)) > MAX_WIDTH {
            return Err(CallError::at(
                0,
                format!("has a width or precision above the limit of {MAX_WIDTH}"),
            ));
        }
        Ok((verb, rest))
    }

    fn split(text: &str) -> Option<(Verb<'_>, &str)> {
        let (flags, rest) = text.split_at(text.find(|c| !"0#-+ ".contains(c))?);
        let (width, mut rest) = split_number(rest);
        let (mut precision, mut position) = (None, None);
        if let Some((digits, after)) = rest.strip_prefix('.').map(split_number) {
            (precision, rest) = (Some(digits), after);
        }
        if let Some(inside) =
            rest.strip_prefix('[').filter(|inside| inside.starts_with(|c| matches!(c, '1'..='9')))
        {
            let (number, after) = split_number(inside);
            (position, rest) = (Some(number), after.strip_prefix(']')?);
        }
        let letter = rest.chars().next().filter(|&c| "vtbdoxXeEfgGsq".contains(c))?;
        Some((Verb { flags, width, precision, position, letter }, &rest[1..]))
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn apply(&self, arg: &Value) -> Result<String, &'static str> {
        let ty = match self.letter {
            'v' => return self.any(arg),
            't' => Type::Bool,
            's' | 'q' => Type::String,
            _ => Type::Number,
        };
        match convert(arg, &ty).as_ref().map(Value::kind) {
            Ok(Kind::Bool(value)) => Ok(value.to_string()),
            Ok(Kind::String(text)) => Ok(self.string(text)),
            Ok(Kind::Number(number)) if "eEfgG".contains(self.letter) => Ok(self.float(number)),
            Ok(Kind::Number(number)) => {
                Ok(self.integer(&number.to_bigint().ok_or("must be a whole number for its verb")?))
            }
            _ if arg.is_null() => Err("must not be null, unless its verb is %v"),
            _ => Err("does not convert to the type that its verb needs"),
        }
    }

    fn any(&self, arg: &Value) -> Result<String, &'static str> {
        Ok(self.pad(&match arg.kind() {
            Kind::String(text) if !self.has('#') => text.to_string(),
            Kind::Number(number) if !self.has('#') => number.format(Notation::General, None),
            _ => json::encode_plain(arg).map_err(|_| "cannot be written as JSON")?,
        }))
    }

    fn string(&self, mut text: &str) -> String {
        if let Some(precision @ 1..) = self.precision {
            text = &text[..graphemes(text).take(precision).map(str::len).sum()];
        }
        if self.letter == 's' {
            return self.pad(text);
        }
        let mut quoted = String::new();
        json::write_string(text, &mut quoted);
        self.pad(&quoted)
    }

    /// Pads text, which unlike a number takes zeros on either side.
    fn pad(&self, text: &str) -> String {
        let missing = self.width - graphemes(text).take(self.width).count();
        let padding = if self.has('0') { "0" } else { " " }.repeat(missing);
        if self.has('-') { [text, &padding].concat() } else { padding + text }
    }

    fn integer(&self, number: &BigInt) -> String {
        let (text, prefix) = match self.letter {
            'b' => (format!("{number:b}"), "0b"),
            'o' => (format!("{number:o}"), "0"),
            'x' => (format!("{number:x}"), "0x"),
            'X' => (format!("{number:X}"), "0X"),
            _ => (number.to_string(), ""),
        };
        if self.precision == Some(0) && text == "0" {
            return String::new();
        }
        let digits = text.trim_start_matches('-');
        let head = [self.sign(&text), if self.has('#') { prefix } else { "" }].concat();
        let digits = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len())) + digits;
        self.pad_number(&head, &digits, self.has('0') && !self.has('-') && self.precision.is_none())
    }

    fn float(&self, number: &Number) -> String {
        let mut text = match self.letter {
            'f' => number.format(Notation::Fixed, self.precision.or(Some(6))),
            'e' | 'E' => number.format(Notation::Scientific, self.precision.or(Some(6))),
            _ => number.format(Notation::General, self.precision),
        };
        if self.letter.is_ascii_uppercase() {
            text = text.replace('e', "E");
        }
        self.pad_number(
            self.sign(&text),
            text.trim_start_matches(['-', '+']),
            self.has('0') && !number.is_infinite(),
        )
    }

    /// Of the unformatted numbers, only `+Inf` starts with a plus.
    fn sign(&self, number: &str) -> &'static str {
        match (number.chars().next(), self.has('+'), self.has(' ')) {
            (Some('-'), _, _) => "-",
            (Some('+'), _, true) | (_, false, true) => " ",
            (Some('+'), _, _) | (_, true, _) => "+",
            _ => "",
        }
    }

    fn pad_number(&self, head: &str, digits: &str, with_zeros: bool) -> String {
        let missing = self.width.saturating_sub(head.len() + digits.len());
        match (with_zeros, self.has('-')) {
            (true, _) => [head, &"0".repeat(missing), digits].concat(),
            (false, true) => [head, digits, &" ".repeat(missing)].concat(),
            (false, false) => [&" ".repeat(missing), head, digits].concat(),
        }
    }
}

/// Splits off leading digits. None at all are zero.
fn split_number(text: &str) -> (usize, &str) {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (if digits.is_empty() { 0 } else { digits.parse().unwrap_or(usize::MAX) }, rest)
}
