//! Splits a command's output into lines as it arrives, and keeps the end for an error message.

use std::collections::VecDeque;

/// A longer line is passed on in pieces.
const MAX_LINE_LEN: usize = 64 << 10;
const TAIL_LEN: usize = 8 << 10;

pub(crate) type Output<'a> = &'a (dyn Fn(&str) + Send + Sync);

pub(crate) struct Lines<'a> {
    output: Output<'a>,
    line: Vec<u8>,
    after_carriage_return: bool,
    tail: VecDeque<u8>,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(output: Output<'a>) -> Self {
        Self { output, line: Vec::new(), after_carriage_return: false, tail: VecDeque::new() }
    }

    /// A carriage return ends a line too, which is how progress bars redraw.
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                b'\n' | b'\r' if self.after_carriage_return && self.line.is_empty() => {}
                b'\n' | b'\r' => self.end_line(),
                _ => {
                    let starts_character = byte & 0xc0 != 0x80;
                    if self.line.len() >= MAX_LINE_LEN + if starts_character { 0 } else { 3 } {
                        self.end_line();
                    }
                    self.line.push(byte);
                }
            }
            self.after_carriage_return = byte == b'\r';
        }
    }

    /// Passes on an unfinished last line, and returns the end of the output as a paragraph, if there was any.
    pub(crate) fn finish(mut self) -> String {
        if !self.line.is_empty() {
            self.end_line();
        }
        match String::from_utf8_lossy(self.tail.make_contiguous()).trim_end() {
            "" => String::new(),
            tail => format!("Its output ended with:\n{tail}"),
        }
    }

    fn end_line(&mut self) {
        (self.output)(&String::from_utf8_lossy(&self.line));
        self.tail.extend(self.line.drain(..).chain([b'\n']));
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_LEN));
    }
}
