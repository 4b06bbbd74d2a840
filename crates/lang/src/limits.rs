//! Bounds on one evaluation, so that runaway loops end in an error and not in the OOM killer.

use purlin_syntax::Diagnostic;
use purlin_value::Value;

/// Something that an evaluation can use up.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    /// Turns of loops.
    Turns,
    /// Calls of templates.
    Templates,
    /// Elements and blocks that loops produce.
    Elements,
    /// Bytes that templates produce.
    Text,
}

impl Limit {
    const fn max(self) -> usize {
        match self {
            Limit::Turns => 50_000_000,
            Limit::Templates => 500_000,
            Limit::Elements => 5_000_000,
            Limit::Text => 512 << 20,
        }
    }

    pub(crate) fn exceeded(self) -> Diagnostic {
        let max = self.max();
        Diagnostic::error("Expression too large").detail(match self {
            Limit::Turns => format!("One expression may loop at most {max} times."),
            Limit::Templates => {
                format!("One expression may render at most {max} templates. Does one call itself?")
            }
            Limit::Elements => format!("One expression's loops may make at most {max} elements."),
            Limit::Text => format!("One expression may make at most {} MiB of text.", max >> 20),
        })
    }
}

/// How much of each [`Limit`] has been used.
#[derive(Default)]
pub(crate) struct Budget([usize; 4]);

impl Budget {
    /// Whether there was that much left.
    pub(crate) fn spend(&mut self, limit: Limit, amount: usize) -> bool {
        let used = &mut self.0[limit as usize];
        *used = used.saturating_add(amount);
        *used <= limit.max()
    }
}

/// The largest [expanded size](purlin_value::Value::expanded_size) of a value that an expression makes.
pub(crate) const MAX_VALUE_SIZE: usize = 1 << 30;

pub(crate) fn value_too_large() -> Diagnostic {
    Diagnostic::error("Value too large").detail(format!(
        "A value may take at most {} MiB, counting a repeated part each time it appears.",
        MAX_VALUE_SIZE >> 20
    ))
}

/// The most parts in a type, or in a value that is planned or stored.
const MAX_PARTS: usize = 5_000_000;

/// A null, an unknown or an empty collection has no size that would keep its type from doubling.
pub(crate) fn check_bare_type(value: &Value) -> Result<(), Diagnostic> {
    if !value.is_empty() || value.type_depth() == 0 || value.ty().parts() <= MAX_PARTS {
        return Ok(());
    }
    Err(Diagnostic::error("Type too large").detail(format!(
        "A type may have at most {MAX_PARTS} parts, counting a repeated part each time it appears."
    )))
}

/// Checks a value that will be planned, shown or stored, all of which undo its sharing of parts.
pub fn check_storable(value: &Value) -> Result<(), Diagnostic> {
    if value.expanded_size() / size_of::<Value>() <= MAX_PARTS {
        return Ok(());
    }
    let (mut pending, mut parts) = (vec![value], 0);
    while let Some(next) = pending.pop() {
        parts += next.len();
        if parts > MAX_PARTS {
            return Err(Diagnostic::error("Value too large").detail(format!(
                "An argument, a group of blocks, a default or an output may hold at most \
                 {MAX_PARTS} elements, counting a repeated one each time it appears."
            )));
        }
        pending.extend(next.children().iter().filter(|child| !child.is_empty()));
    }
    Ok(())
}

/// How deep an evaluation may recurse, through all the templates that it calls.
pub(crate) const MAX_RECURSION: u32 = 20_000;

/// Runs one level of a recursion, on a new stack if this one is running out. A thread's own is too
/// small for the deepest tree that parses.
pub(crate) fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 8 << 20, level)
}
