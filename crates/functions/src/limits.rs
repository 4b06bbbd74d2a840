//! Bounds on results that can be far larger than their arguments.

use crate::CallError;

/// The most bytes in a string that a function builds or reads.
pub(crate) const MAX_TEXT: usize = 256 << 20;
/// The most elements that a function multiplies out of its arguments.
pub(crate) const MAX_ELEMENTS: usize = 5_000_000;

pub(crate) struct TooLong;

impl From<TooLong> for CallError {
    fn from(_: TooLong) -> CallError {
        CallError::new(format!("the text would be longer than the limit of {} MiB", MAX_TEXT >> 20))
    }
}

/// Checks a text made of `base` bytes and `count` pieces of `each` bytes, before it is built.
pub(crate) fn check_text(base: usize, count: usize, each: usize) -> Result<(), TooLong> {
    if count.saturating_mul(each).saturating_add(base) > MAX_TEXT { Err(TooLong) } else { Ok(()) }
}

pub(crate) fn check_elements(count: usize) -> Result<(), CallError> {
    if count > MAX_ELEMENTS {
        return Err(CallError::new(format!(
            "the result would have more than the limit of {MAX_ELEMENTS} elements"
        )));
    }
    Ok(())
}

/// A string that refuses to outgrow the limit.
#[derive(Default)]
pub(crate) struct TextBuffer(String);

impl TextBuffer {
    pub(crate) fn push(&mut self, text: &str) -> Result<(), TooLong> {
        check_text(self.0.len(), 1, text.len())?;
        self.0.push_str(text);
        Ok(())
    }

    pub(crate) fn finish(self) -> String {
        self.0
    }
}
