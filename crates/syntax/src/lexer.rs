//! Cuts native syntax into tokens. Never fails: bad text becomes a token that no rule accepts.

/// Whether `text` can be written as a bare name.
pub fn is_identifier(text: &str) -> bool {
    !text.is_empty() && identifier_len(text) == text.len()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
}

impl Token {
    pub(crate) fn text(self, source: &str) -> &str {
        &source[self.start as usize..self.end as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Name,
    Number,
    Newline,
    /// A `#` or `//` comment with its line break, for which it stands.
    LineComment,
    /// Any other comment.
    Comment,

    OpenBrace,
    CloseBrace,
    OpenBracket,
    CloseBracket,
    OpenParen,
    CloseParen,
    OpenQuote,
    CloseQuote,
    /// `<<EOT` and its line break.
    OpenHeredoc,
    /// The closing line, without its line break.
    CloseHeredoc,
    /// `${` or `${~`.
    OpenInterpolation,
    /// `%{` or `%{~`.
    OpenDirective,
    /// `}` or `~}`, after either of the above.
    CloseSequence,
    /// Literal text in a template. A strip marker reaches only the token beside it.
    Text,

    Assign,
    Arrow,
    Colon,
    DoubleColon,
    Comma,
    Dot,
    Ellipsis,
    Question,
    Bang,
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Plus,
    Minus,
    Star,
    Slash,
    Percent,

    /// An empty token where a line ends inside quotes.
    UnclosedQuote,
    UnclosedComment,
    BadCharacter,
    End,
}

impl Kind {
    /// The token that closes this one, if it opens something.
    pub(crate) fn closer(self) -> Option<Kind> {
        match self {
            Kind::OpenBrace => Some(Kind::CloseBrace),
            Kind::OpenBracket => Some(Kind::CloseBracket),
            Kind::OpenParen => Some(Kind::CloseParen),
            Kind::OpenQuote => Some(Kind::CloseQuote),
            Kind::OpenHeredoc => Some(Kind::CloseHeredoc),
            Kind::OpenInterpolation | Kind::OpenDirective => Some(Kind::CloseSequence),
            _ => None,
        }
    }

    pub(crate) fn is_closer(self) -> bool {
        use Kind::*;
        matches!(
            self,
            CloseBrace | CloseBracket | CloseParen | CloseQuote | CloseHeredoc | CloseSequence
        )
    }

    pub(crate) fn ends_line(self) -> bool {
        matches!(self, Kind::Newline | Kind::LineComment)
    }
}

/// What kind of text a source is at its top level.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    Code,
    Template,
}

/// The tokens of `text`, of which the last is always [`Kind::End`].
pub(crate) fn tokenize(text: &str, start: Start) -> Vec<Token> {
    let mut lexer = Lexer {
        text,
        at: if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 },
        tokens: Vec::with_capacity(text.len() / 6 + 4),
        mode: match start {
            Start::Code => Mode::Code,
            Start::Template => Mode::Template,
        },
        enclosing: Vec::new(),
    };
    while lexer.at < text.len() {
        match lexer.mode {
            Mode::Code | Mode::Sequence => lexer.code(),
            Mode::Quoted => lexer.quoted(),
            Mode::Heredoc { marker } => lexer.heredoc(marker),
            Mode::Template => lexer.template(),
        }
    }
    lexer.emit(Kind::End, 0);
    lexer.tokens
}

#[derive(Clone, Copy, PartialEq)]
enum Mode<'a> {
    Code,
    /// Code that the next `}` ends.
    Sequence,
    Quoted,
    Heredoc {
        marker: &'a str,
    },
    Template,
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
    tokens: Vec<Token>,
    mode: Mode<'a>,
    enclosing: Vec<Mode<'a>>,
}

impl<'a> Lexer<'a> {
    fn code(&mut self) {
        let rest = self.rest();
        let (kind, len) = match rest.as_bytes() {
            [b' ' | b'\t', ..] => {
                self.at += rest.bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
                return;
            }
            [b'\n', ..] => (Kind::Newline, 1),
            [b'\r', b'\n', ..] => (Kind::Newline, 2),
            [b'0'..=b'9', ..] => (Kind::Number, number_len(rest.as_bytes())),
            [b'#', ..] | [b'/', b'/', ..] => match rest.find('\n') {
                Some(end) => (Kind::LineComment, end + 1),
                None => (Kind::Comment, rest.len()),
            },
            [b'/', b'*', ..] => match rest[2..].find("*/") {
                Some(end) => (Kind::Comment, end + 4),
                None => (Kind::UnclosedComment, rest.len()),
            },
            [b'"', ..] => return self.enter(Kind::OpenQuote, 1, Mode::Quoted),
            [b'{', ..] => return self.enter(Kind::OpenBrace, 1, Mode::Code),
            [b'}', ..] if self.mode == Mode::Code => return self.leave(Kind::CloseBrace, 1),
            [b'}', ..] => return self.leave(Kind::CloseSequence, 1),
            [b'~', b'}', ..] => return self.leave(Kind::CloseSequence, 2),
            [b'<', b'<', ..] => match heredoc_opener(rest) {
                Some((marker, len)) => {
                    return self.enter(Kind::OpenHeredoc, len, Mode::Heredoc { marker });
                }
                None => (Kind::Less, 1),
            },
            bytes => match identifier_len(rest) {
                0 => punctuation(bytes).unwrap_or((Kind::BadCharacter, rest.ceil_char_boundary(1))),
                len => (Kind::Name, len),
            },
        };
        self.emit(kind, len);
    }

    fn quoted(&mut self) {
        let rest = self.rest().as_bytes();
        match rest[0] {
            b'"' => self.leave(Kind::CloseQuote, 1),
            b'\r' | b'\n' => self.leave(Kind::UnclosedQuote, 0),
            b'$' | b'%' => self.sigil(),
            _ => {
                let mut len = 0;
                loop {
                    len += match rest[len..] {
                        [] | [b'"' | b'\r' | b'\n' | b'$' | b'%', ..] => break,
                        [b'\\', next, ..] if !matches!(next, b'\r' | b'\n') => 2,
                        _ => 1,
                    };
                }
                self.emit(Kind::Text, len);
            }
        }
    }

    fn heredoc(&mut self, marker: &str) {
        let line = &self.rest()[..line_text_len(self.rest().as_bytes())];
        let starts_line = self.text.as_bytes()[self.at - 1] == b'\n';
        if let Some(content) = line.strip_suffix('\n')
            && starts_line
            && content.trim() == marker
        {
            self.leave(Kind::CloseHeredoc, content.trim_end_matches('\r').len());
        } else if !line.is_empty() {
            self.emit(Kind::Text, line.len());
        } else if self.rest().starts_with('\r') {
            self.emit(Kind::BadCharacter, 1);
        } else {
            self.sigil();
        }
    }

    fn template(&mut self) {
        let rest = self.rest();
        match line_text_len(rest.as_bytes()) {
            // OpenTofu takes everything after a lone carriage return as text.
            0 if rest.starts_with('\r') => self.emit(Kind::Text, rest.len()),
            0 => self.sigil(),
            len => self.emit(Kind::Text, len),
        }
    }

    /// Handles a `$` or `%` in a template.
    fn sigil(&mut self) {
        let rest = self.rest().as_bytes();
        let opener = if rest[0] == b'$' { Kind::OpenInterpolation } else { Kind::OpenDirective };
        match rest[1..] {
            [b'{', b'~', ..] => self.enter(opener, 3, Mode::Sequence),
            [b'{', ..] => self.enter(opener, 2, Mode::Sequence),
            [second, b'{', ..] if second == rest[0] => self.emit(Kind::Text, 3),
            // In OpenTofu, a blank between a sigil and a line break escapes a following `~`.
            [b' ' | b'\t' | b'\r', b'\n', ..] | [b' ' | b'\t', b'\r', b'\n', ..]
                if self.mode != Mode::Quoted =>
            {
                self.emit(Kind::Text, 2)
            }
            _ => self.emit(Kind::Text, 1),
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn emit(&mut self, kind: Kind, len: usize) {
        self.tokens.push(Token { kind, start: self.at as u32, end: (self.at + len) as u32 });
        self.at += len;
    }

    fn enter(&mut self, kind: Kind, len: usize, mode: Mode<'a>) {
        self.emit(kind, len);
        self.enclosing.push(std::mem::replace(&mut self.mode, mode));
    }

    fn leave(&mut self, kind: Kind, len: usize) {
        self.emit(kind, len);
        self.mode = self.enclosing.pop().unwrap_or(Mode::Code);
    }
}

fn punctuation(bytes: &[u8]) -> Option<(Kind, usize)> {
    Some(match bytes {
        [b'.', b'.', b'.', ..] => (Kind::Ellipsis, 3),
        [b'=', b'=', ..] => (Kind::Equal, 2),
        [b'=', b'>', ..] => (Kind::Arrow, 2),
        [b'!', b'=', ..] => (Kind::NotEqual, 2),
        [b'<', b'=', ..] => (Kind::LessOrEqual, 2),
        [b'>', b'=', ..] => (Kind::GreaterOrEqual, 2),
        [b'&', b'&', ..] => (Kind::And, 2),
        [b'|', b'|', ..] => (Kind::Or, 2),
        [b':', b':', ..] => (Kind::DoubleColon, 2),
        [b'[', ..] => (Kind::OpenBracket, 1),
        [b']', ..] => (Kind::CloseBracket, 1),
        [b'(', ..] => (Kind::OpenParen, 1),
        [b')', ..] => (Kind::CloseParen, 1),
        [b'=', ..] => (Kind::Assign, 1),
        [b':', ..] => (Kind::Colon, 1),
        [b',', ..] => (Kind::Comma, 1),
        [b'.', ..] => (Kind::Dot, 1),
        [b'?', ..] => (Kind::Question, 1),
        [b'!', ..] => (Kind::Bang, 1),
        [b'<', ..] => (Kind::Less, 1),
        [b'>', ..] => (Kind::Greater, 1),
        [b'+', ..] => (Kind::Plus, 1),
        [b'-', ..] => (Kind::Minus, 1),
        [b'*', ..] => (Kind::Star, 1),
        [b'/', ..] => (Kind::Slash, 1),
        [b'%', ..] => (Kind::Percent, 1),
        _ => return None,
    })
}

fn identifier_len(text: &str) -> usize {
    if !text.starts_with(|first| first == '_' || unicode_ident::is_xid_start(first)) {
        return 0;
    }
    text.find(|next| next != '-' && !unicode_ident::is_xid_continue(next)).unwrap_or(text.len())
}

/// Takes any mix of digits, dots and exponents that ends in a digit. The parser checks the order.
pub(crate) fn number_len(bytes: &[u8]) -> usize {
    let (mut at, mut len) = (0, 0);
    loop {
        match bytes[at..] {
            [b'0'..=b'9', ..] => (at, len) = (at + 1, at + 1),
            [b'.', ..] | [b'e' | b'E', b'0'..=b'9', ..] => at += 1,
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => at += 2,
            _ => return len,
        }
    }
}

/// The marker, and the length of `<<-EOT` with its line break.
fn heredoc_opener(text: &str) -> Option<(&str, usize)> {
    let rest = text.strip_prefix("<<-").unwrap_or(&text[2..]);
    let (marker, rest) = rest.split_at(identifier_len(rest));
    let rest = rest.strip_prefix('\n').or_else(|| rest.strip_prefix("\r\n"))?;
    (!marker.is_empty()).then_some((marker, text.len() - rest.len()))
}

/// The length of unquoted text up to a sigil, or through the end of the line.
fn line_text_len(bytes: &[u8]) -> usize {
    let stop = bytes.iter().position(|byte| matches!(byte, b'$' | b'%' | b'\r' | b'\n'));
    let stop = stop.unwrap_or(bytes.len());
    match bytes[stop..] {
        [b'\n', ..] => stop + 1,
        [b'\r', b'\n', ..] => stop + 2,
        _ => stop,
    }
}
