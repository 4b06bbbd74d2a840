//! The exit codes that scripts tell apart. `docs/reference/exit-codes.md` says what each means.

pub(crate) const FAILED: u8 = 1;
pub(crate) const HAS_CHANGES: u8 = 2;

pub(crate) const CANNOT_FORMAT: u8 = 2;
pub(crate) const UNFORMATTED: u8 = 3;

pub(crate) const TIMED_OUT: u8 = 3;
pub(crate) const NOT_APPROVED: u8 = 4;
