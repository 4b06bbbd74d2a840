//! Parses Go's regular expression syntax straight into the tree that `regex-automata` compiles.
//!
//! The dialects look alike and differ in many corners: in Go's, `\d`, `\w`, `\s` and `\b` are ASCII,
//! a stray `{` is text, classes neither nest nor intersect, and there are `\Q..\E` and octal escapes.

use regex_syntax::hir::{Capture, Class, ClassUnicode, Dot, Hir, Look, Repetition};

use super::{SyntaxError, class};

const MAX_REPEAT: u32 = 1000;
const MAX_NESTING: usize = 100;
const TOO_DEEP: SyntaxError = "it nests deeper than the limit of 100 levels";

/// Returns the tree and the names of its capture groups.
pub(super) fn parse(pattern: &str) -> Result<(Hir, Vec<Option<String>>), SyntaxError> {
    let mut parser = Parser { rest: pattern, flags: Flags::default(), group_names: Vec::new() };
    let node = parser.alternatives(0)?;
    if !parser.rest.is_empty() {
        return Err("it closes a parenthesis that is not open");
    }
    Ok((node.tree, parser.group_names))
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
    lazy: bool,
}

struct Node {
    tree: Hir,
    /// The largest product of nested repeat counts.
    copies: u32,
    /// The longest chain of repeats inside one another.
    repeats: usize,
}

impl Node {
    fn leaf(tree: Hir) -> Node {
        Node { tree, copies: 1, repeats: 0 }
    }

    fn join(nodes: Vec<Node>, build: fn(Vec<Hir>) -> Hir) -> Node {
        let copies = nodes.iter().map(|node| node.copies).max().unwrap_or(1);
        let repeats = nodes.iter().map(|node| node.repeats).max().unwrap_or(0);
        Node { tree: build(nodes.into_iter().map(|node| node.tree).collect()), copies, repeats }
    }
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    group_names: Vec<Option<String>>,
}

impl Parser<'_> {
    fn alternatives(&mut self, depth: usize) -> Result<Node, SyntaxError> {
        if depth > MAX_NESTING {
            return Err(TOO_DEEP);
        }
        let mut branches = vec![self.sequence(depth)?];
        while self.eat("|") {
            branches.push(self.sequence(depth)?);
        }
        Ok(Node::join(branches, Hir::alternation))
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, SyntaxError> {
        let mut items: Vec<Node> = Vec::new();
        let mut after_repeat = false;
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let bounds = self.repeat_bounds();
            if let Some((min, max)) = bounds {
                if after_repeat {
                    return Err("one repeat operator follows another");
                }
                let item = items.pop().ok_or("a repeat operator has nothing to repeat")?;
                items.push(self.repeat(item, min, max)?);
            } else if self.eat("(") {
                items.extend(self.group(depth)?);
            } else if self.eat("\\Q") {
                let (quoted, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
                items.extend(quoted.chars().map(|c| Node::leaf(self.literal(c.into()))));
                self.rest = rest;
            } else {
                items.push(Node::leaf(self.atom()?));
            }
            after_repeat = bounds.is_some();
        }
        Ok(Node::join(items, Hir::concat))
    }

    fn repeat_bounds(&mut self) -> Option<(u32, Option<u32>)> {
        for (operator, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(operator) {
                return Some(bounds);
            }
        }
        let (min, rest) = split_count(self.rest.strip_prefix('{')?)?;
        let (max, rest) = match rest.strip_prefix(',') {
            Some(rest) => split_count(rest).map_or((None, rest), |(max, rest)| (Some(max), rest)),
            None => (Some(min), rest),
        };
        self.rest = rest.strip_prefix('}')?;
        Some((min, max))
    }

    fn repeat(&mut self, item: Node, min: u32, max: Option<u32>) -> Result<Node, SyntaxError> {
        if max.is_some_and(|max| max < min) {
            return Err("a repeat's maximum is less than its minimum");
        }
        let copies = item.copies.saturating_mul(max.unwrap_or(min.max(1))).max(1);
        if copies > MAX_REPEAT {
            return Err("it repeats more than the limit of 1000 times");
        }
        if item.repeats >= MAX_NESTING {
            return Err(TOO_DEEP);
        }
        let greedy = self.eat("?") == self.flags.lazy;
        let tree = Hir::repetition(Repetition { min, max, greedy, sub: Box::new(item.tree) });
        Ok(Node { tree, copies, repeats: item.repeats + 1 })
    }

    /// Parses what follows `(`. A group that only sets flags yields no node.
    fn group(&mut self, depth: usize) -> Result<Option<Node>, SyntaxError> {
        let outer_flags = self.flags;
        let index = if self.eat("?P<") || self.eat("?<") {
            let name = self.group_name()?;
            Some(self.add_group(Some(name)))
        } else if self.eat("?") {
            if self.set_flags()? == ')' {
                return Ok(None);
            }
            None
        } else {
            Some(self.add_group(None))
        };
        let mut node = self.alternatives(depth + 1)?;
        if !self.eat(")") {
            return Err("a parenthesis is never closed");
        }
        self.flags = outer_flags;
        if let Some(index) = index {
            node.tree = Hir::capture(Capture { index, name: None, sub: Box::new(node.tree) });
        }
        Ok(Some(node))
    }

    fn group_name(&mut self) -> Result<String, SyntaxError> {
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        };
        let (name, rest) = (self.rest.split_once('>').filter(|(name, _)| is_name(name))).ok_or(
            "a group's name may hold only letters, digits and _, and lookbehind is not supported",
        )?;
        self.rest = rest;
        Ok(name.to_owned())
    }

    fn add_group(&mut self, name: Option<String>) -> u32 {
        self.group_names.push(name);
        self.group_names.len() as u32
    }

    /// Applies the flags that follow `(?`, and returns the `:` or `)` that ends them.
    fn set_flags(&mut self) -> Result<char, SyntaxError> {
        let mut enable = true;
        let mut previous = None;
        loop {
            let next = self.next();
            match next {
                Some('i') => self.flags.ignore_case = enable,
                Some('m') => self.flags.multi_line = enable,
                Some('s') => self.flags.dot_matches_newline = enable,
                Some('U') => self.flags.lazy = enable,
                Some('-') if enable => enable = false,
                Some(end @ (':' | ')')) if previous != Some('-') => return Ok(end),
                _ => {
                    return Err(
                        "only the flags i, m, s and U may follow (?, and lookahead is not supported",
                    );
                }
            }
            previous = next;
        }
    }

    fn atom(&mut self) -> Result<Hir, SyntaxError> {
        let Flags { multi_line, dot_matches_newline, .. } = self.flags;
        let assertions = [
            ("^", if multi_line { Look::StartLF } else { Look::Start }),
            ("$", if multi_line { Look::EndLF } else { Look::End }),
            ("\\A", Look::Start),
            ("\\z", Look::End),
            ("\\b", Look::WordAscii),
            ("\\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = assertions.into_iter().find(|(text, _)| self.eat(text)) {
            return Ok(Hir::look(look));
        }
        if self.eat(".") {
            return Ok(Hir::dot(if dot_matches_newline {
                Dot::AnyChar
            } else {
                Dot::AnyCharExceptLF
            }));
        }
        let set = if self.eat("[") { Some(self.bracketed_class()?) } else { self.escaped_class()? };
        match set {
            Some(set) => Ok(Hir::class(Class::Unicode(set))),
            None => self.code_point().map(|code| self.literal(code)),
        }
    }

    fn literal(&self, code: u32) -> Hir {
        Hir::class(Class::Unicode(self.finish_class(class::range(code, code), false)))
    }

    fn bracketed_class(&mut self) -> Result<ClassUnicode, SyntaxError> {
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        // The first item is read before looking for the end, so a leading `]` is a member.
        loop {
            ranges.extend(self.class_item()?.iter());
            if self.eat("]") {
                return Ok(self.finish_class(ClassUnicode::new(ranges), negated));
            }
        }
    }

    fn class_item(&mut self) -> Result<ClassUnicode, SyntaxError> {
        if let Some((name, rest)) =
            self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"))
        {
            self.rest = rest;
            let positive = name.strip_prefix('^');
            let set =
                class::posix(positive.unwrap_or(name)).ok_or("it names an unknown [:class:]")?;
            return Ok(self.finish_class(set, positive.is_some()));
        }
        if let Some(set) = self.escaped_class()? {
            return Ok(set);
        }
        let first = self.code_point()?;
        let last =
            if !self.rest.starts_with("-]") && self.eat("-") { self.code_point()? } else { first };
        if last < first {
            return Err("a character range runs backwards");
        }
        Ok(class::range(first, last))
    }

    /// Parses `\d`, `\s`, `\w`, `\p{Name}` or one of their upper-case negations, if one comes next.
    fn escaped_class(&mut self) -> Result<Option<ClassUnicode>, SyntaxError> {
        let &[b'\\', letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'), ..] =
            self.rest.as_bytes()
        else {
            return Ok(None);
        };
        self.rest = &self.rest[2..];
        let (set, inverted) = match class::perl(letter.to_ascii_lowercase()) {
            Some(set) => (set, false),
            None => self.unicode_class().ok_or("it names an unknown Unicode category or script")?,
        };
        Ok(Some(self.finish_class(set, inverted != letter.is_ascii_uppercase())))
    }

    fn unicode_class(&mut self) -> Option<(ClassUnicode, bool)> {
        let (name, rest) = if self.eat("{") {
            self.rest.split_once('}')?
        } else {
            self.rest.split_at_checked(1)?
        };
        self.rest = rest;
        let positive = name.strip_prefix('^');
        Some((class::unicode(positive.unwrap_or(name))?, positive.is_some()))
    }

    /// Folds case before negating, so that `(?i)[^a]` excludes `A` too.
    fn finish_class(&self, mut set: ClassUnicode, negated: bool) -> ClassUnicode {
        if self.flags.ignore_case {
            set.case_fold_simple();
        }
        if negated {
            set.negate();
        }
        set
    }

    /// One character, plain or escaped. Not a `char`, since an escape can name a surrogate.
    fn code_point(&mut self) -> Result<u32, SyntaxError> {
        match self.next().ok_or("a square bracket is never closed")? {
            '\\' => self
                .escape()
                .ok_or("it has an unknown escape sequence, and backreferences are not supported"),
            c => Ok(c.into()),
        }
    }

    fn escape(&mut self) -> Option<u32> {
        let octal_digits =
            self.rest.bytes().take(3).take_while(|b| matches!(b, b'0'..=b'7')).count();
        if octal_digits > 1 || self.rest.starts_with('0') {
            return self.digits(octal_digits, 8);
        }
        Some(match self.next()? {
            'x' if self.eat("{") => {
                let code = self
                    .digits(self.rest.find('}')?, 16)
                    .filter(|&code| code <= char::MAX.into())?;
                self.eat("}");
                code
            }
            'x' => self.digits(2, 16)?,
            'a' => 0x07,
            't' => 0x09,
            'n' => 0x0A,
            'v' => 0x0B,
            'f' => 0x0C,
            'r' => 0x0D,
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => c.into(),
            _ => return None,
        })
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        let (digits, rest) =
            self.rest.split_at_checked(count).filter(|(digits, _)| !digits.starts_with('+'))?;
        self.rest = rest;
        u32::from_str_radix(digits, radix).ok()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }
}

/// Splits off a repeat count. With a leading zero it is no count, and the braces are text.
fn split_count(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let is_count = digits == "0" || digits.starts_with(|c| c != '0');
    is_count.then(|| (digits.parse().unwrap_or(u32::MAX), rest))
}
