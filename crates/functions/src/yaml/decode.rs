//! Builds a value from a YAML document's events.

use std::borrow::Cow;

use purlin_value::{MAX_DEPTH, Str, Type, Value, convert};
use rustc_hash::FxHashMap;

use super::events::{Event, Parser, Style};
use super::scalar::{self, STANDARD_TAGS};
use crate::CallError;
use crate::limits::MAX_ELEMENTS;

/// Aliases share memory, but whatever walks the value pays for each copy.
const MAX_ALIASED_SIZE: usize = 5_000_000;
const BYTES_PER_NODE: usize = 32;
const MAX_REREAD_BYTES: usize = 64 << 20;

pub(crate) fn decode(text: &str) -> Result<Value, CallError> {
    let mut text = Cow::from(text.strip_prefix('\u{FEFF}').unwrap_or(text));
    let mut reread = 0;
    loop {
        let parser = Parser::new(&text);
        let anchors = FxHashMap::default();
        let mut decoder = Decoder { parser, anchors, nodes: 0, size: 0, aliased_size: 0 };
        let problem = match decoder.document() {
            Ok(value) => return Ok(value),
            Err(problem) => problem,
        };
        let (line, offset) = (decoder.parser.line + 1, decoder.parser.error_offset);
        drop(decoder);
        // OpenTofu accepts `\'` in double quotes, and only the parser knows where those are.
        let is_escaped_quote = |at: &usize| text.get(*at..).is_some_and(|it| it.starts_with("\\'"));
        match offset.filter(is_escaped_quote) {
            Some(at) if problem.what.contains("escape") && reread < MAX_REREAD_BYTES => {
                reread += at;
                text.to_mut().remove(at);
            }
            _ => {
                let error =
                    CallError::at(0, format!("is not valid YAML at line {line}: {}", problem.what));
                return Err(problem.subject.into_iter().fold(error, CallError::detail));
            }
        }
    }
}

struct Problem {
    what: &'static str,
    /// Text from the document, which may be sensitive.
    subject: Option<String>,
}

impl From<&'static str> for Problem {
    fn from(what: &'static str) -> Problem {
        Problem { what, subject: None }
    }
}

struct Decoder<'a> {
    parser: Parser<'a>,
    anchors: FxHashMap<String, Anchor>,
    nodes: usize,
    /// Roughly how many nodes have been read, counting each alias in full.
    size: usize,
    aliased_size: usize,
}

#[derive(Default)]
struct Anchor {
    /// How many nodes with this anchor have begun and not ended.
    open: usize,
    value: Option<Value>,
    size: usize,
}

impl Decoder<'_> {
    fn document(&mut self) -> Result<Value, Problem> {
        let (Event::StreamStart, Event::DocumentStart) = (self.next()?, self.next()?) else {
            return Err("there is no document".into());
        };
        let value = self.next_node(0)?;
        match (self.next()?, self.next()?) {
            (Event::DocumentEnd, Event::StreamEnd) => Ok(value),
            _ => Err("there is more than one document".into()),
        }
    }

    fn next(&mut self) -> Result<Event, Problem> {
        Ok(self.parser.next()?)
    }

    fn next_node(&mut self, depth: usize) -> Result<Value, Problem> {
        let event = self.next()?;
        self.node(event, depth)
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<Value, Problem> {
        let (Event::Scalar { anchor, .. }
        | Event::SequenceStart { anchor, .. }
        | Event::MappingStart { anchor, .. }) = &event
        else {
            return self.content(&event, depth);
        };
        let Some(name) = anchor else { return self.content(&event, depth) };
        self.anchors.entry(name.clone()).or_default().open += 1;
        let size_before = self.size;
        let value = self.content(&event, depth)?;
        let anchor = self.anchors.entry(name.clone()).or_default();
        *anchor = Anchor {
            open: anchor.open - 1,
            value: Some(value.clone()),
            size: self.size - size_before,
        };
        Ok(value)
    }

    fn content(&mut self, event: &Event, depth: usize) -> Result<Value, Problem> {
        check_depth(depth)?;
        self.size += 1;
        self.nodes += 1;
        if self.nodes > MAX_ELEMENTS {
            return Err("it has more than the limit of 5000000 nodes".into());
        }
        match event {
            Event::Alias { anchor } => self.alias(anchor, depth),
            Event::SequenceStart { tag, .. } => {
                check_tag(tag, "seq").and_then(|()| self.sequence(depth))
            }
            Event::MappingStart { tag, .. } => {
                check_tag(tag, "map").and_then(|()| self.mapping(depth))
            }
            Event::Scalar { tag, value, style, .. } => {
                self.size += value.len() / BYTES_PER_NODE;
                let resolved = resolve(tag, value, *style)?;
                // A block scalar is resolved like a plain one and then made text, so `|- yes` is "true".
                if tag.is_none() && *style != Style::Plain {
                    to_text(&resolved)
                } else {
                    Ok(resolved)
                }
            }
            _ => Err("a value is missing".into()),
        }
    }

    fn alias(&mut self, name: &str, depth: usize) -> Result<Value, Problem> {
        let Some(Anchor { open: 0, value: Some(value), size }) = self.anchors.get(name) else {
            return Err(Problem {
                what: "an alias must come after its anchor's value",
                subject: Some(format!("*{name}")),
            });
        };
        check_depth(depth + value.depth())?;
        self.size += size;
        self.aliased_size += size;
        if self.aliased_size > MAX_ALIASED_SIZE {
            return Err("aliases expand to more than the limit of 5000000 nodes".into());
        }
        Ok(value.clone())
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Value::tuple(items)),
                event => items.push(self.node(event, depth + 1)?),
            }
        }
    }

    /// Of equal keys the last wins, whether it is merged in with `<<` or written out.
    fn mapping(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut pairs: Vec<(Str, Value)> = Vec::new();
        loop {
            match self.next()? {
                Event::MappingEnd => return Ok(Value::object(pairs)),
                Event::Scalar { tag: None, value, .. } if value == "<<" => {
                    let merged = self.next_node(depth + 1)?;
                    let fields =
                        merged.fields().ok_or("only a single mapping can be merged with <<")?;
                    pairs.extend(fields.iter().map(|(key, value)| (key.clone(), value.clone())));
                }
                Event::Scalar { tag, value, style, .. } => {
                    self.size += value.len() / BYTES_PER_NODE;
                    let key = to_text(&resolve(&tag, &value, style)?)?
                        .as_str()
                        .ok_or("a key must not be null")?
                        .into();
                    pairs.push((key, self.next_node(depth + 1)?));
                }
                _ => return Err("a key must be a scalar".into()),
            }
        }
    }
}

fn check_depth(depth: usize) -> Result<(), Problem> {
    if depth > MAX_DEPTH {
        Err("it nests deeper than the limit of 500 levels".into())
    } else {
        Ok(())
    }
}

fn check_tag(tag: &Option<String>, expected: &str) -> Result<(), Problem> {
    match tag {
        Some(tag) if tag.strip_prefix(STANDARD_TAGS) != Some(expected) => {
            Err(Problem { what: scalar::UNSUPPORTED_TAG, subject: Some(tag.clone()) })
        }
        _ => Ok(()),
    }
}

fn resolve(tag: &Option<String>, text: &str, style: Style) -> Result<Value, Problem> {
    let is_quoted = style == Style::Quoted;
    scalar::resolve(tag.as_deref(), text, is_quoted)
        .map_err(|what| Problem { what, subject: tag.clone() })
}

fn to_text(scalar: &Value) -> Result<Value, Problem> {
    convert(scalar, &Type::String).map_err(|_| "a scalar cannot be read as text".into())
}
