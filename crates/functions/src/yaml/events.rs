//! A safe view of libyaml's parser. OpenTofu's descends from it, so both accept the same documents.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use unsafe_libyaml::*;

pub(super) enum Event {
    StreamStart,
    StreamEnd,
    DocumentStart,
    DocumentEnd,
    Alias { anchor: String },
    Scalar { anchor: Option<String>, tag: Option<String>, value: String, style: Style },
    SequenceStart { anchor: Option<String>, tag: Option<String> },
    SequenceEnd,
    MappingStart { anchor: Option<String>, tag: Option<String> },
    MappingEnd,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Plain,
    Quoted,
    Block,
}

pub(super) struct Parser<'a> {
    /// Owned. It points at itself, which a `Box` would not allow.
    raw: *mut yaml_parser_t,
    text: PhantomData<&'a str>,
    /// Where the last event or error was, from 0.
    pub(super) line: u64,
    /// The offset in bytes of the error, once there is one.
    pub(super) error_offset: Option<usize>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str) -> Parser<'a> {
        let raw = Box::into_raw(Box::<yaml_parser_t>::new_uninit()).cast();
        // SAFETY: `raw` has room for a parser and never moves, and `text` outlives it.
        // Initialising cannot fail, since running out of memory aborts.
        unsafe {
            _ = yaml_parser_initialize(raw);
            yaml_parser_set_input_string(raw, text.as_ptr(), text.len() as u64);
        }
        Parser { raw, text: PhantomData, line: 0, error_offset: None }
    }

    /// An error is one of libyaml's fixed phrases, which quote nothing of the document.
    pub(super) fn next(&mut self) -> Result<Event, &'static str> {
        let mut event = MaybeUninit::uninit();
        // SAFETY: the parser is initialised. A failure leaves a string literal in `problem`, and a
        // success fills `event`, which is copied before it is deleted.
        unsafe {
            if yaml_parser_parse(self.raw, event.as_mut_ptr()).fail {
                let parser = &*self.raw;
                self.line = parser.problem_mark.line;
                self.error_offset = Some(parser.problem_mark.index as usize);
                let problem =
                    (!parser.problem.is_null()).then(|| CStr::from_ptr(parser.problem.cast()));
                return Err(problem.and_then(|it| it.to_str().ok()).unwrap_or("it is malformed"));
            }
            let event = event.assume_init_mut();
            self.line = event.start_mark.line;
            let copy = copy_event(event);
            yaml_event_delete(event);
            Ok(copy)
        }
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `new` made `raw` from a box and initialised it, and nothing else holds it.
        unsafe {
            yaml_parser_delete(self.raw);
            drop(Box::from_raw(self.raw));
        }
    }
}

/// # Safety
///
/// The parser must have filled `event`, and it must not have been deleted.
unsafe fn copy_event(event: &yaml_event_t) -> Event {
    // SAFETY: the event's type says which member of the union is set. Names are null or end with a
    // zero byte, and a scalar has `length` bytes.
    unsafe {
        let name = |text: *mut u8| {
            (!text.is_null()).then(|| CStr::from_ptr(text.cast()).to_string_lossy().into_owned())
        };
        let data = &event.data;
        match event.type_ {
            YAML_STREAM_START_EVENT => Event::StreamStart,
            YAML_DOCUMENT_START_EVENT => Event::DocumentStart,
            YAML_DOCUMENT_END_EVENT => Event::DocumentEnd,
            YAML_ALIAS_EVENT => {
                Event::Alias { anchor: name(data.alias.anchor).unwrap_or_default() }
            }
            YAML_SCALAR_EVENT => {
                let scalar = &data.scalar;
                let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                Event::Scalar {
                    anchor: name(scalar.anchor),
                    tag: name(scalar.tag),
                    value: String::from_utf8_lossy(bytes).into_owned(),
                    style: match scalar.style {
                        YAML_PLAIN_SCALAR_STYLE => Style::Plain,
                        YAML_LITERAL_SCALAR_STYLE | YAML_FOLDED_SCALAR_STYLE => Style::Block,
                        _ => Style::Quoted,
                    },
                }
            }
            YAML_SEQUENCE_START_EVENT => Event::SequenceStart {
                anchor: name(data.sequence_start.anchor),
                tag: name(data.sequence_start.tag),
            },
            YAML_SEQUENCE_END_EVENT => Event::SequenceEnd,
            YAML_MAPPING_START_EVENT => Event::MappingStart {
                anchor: name(data.mapping_start.anchor),
                tag: name(data.mapping_start.tag),
            },
            YAML_MAPPING_END_EVENT => Event::MappingEnd,
            _ => Event::StreamEnd,
        }
    }
}
