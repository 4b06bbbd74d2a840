//! What each exit code means.

use crate::CRASHED;
use crate::commands::exit_code::*;

/// The code, the commands that give it, and its meaning.
pub(super) const ALL: &[(u8, &str, &str)] = &[
    (0, "Every command", "It succeeded."),
    (FAILED, "Every command", "It failed or was interrupted, or its arguments are wrong."),
    (HAS_CHANGES, "`plan -detailed-exitcode`", "The plan has changes, or defers some."),
    (HAS_CHANGES, "`drift`, `env drift -detailed-exitcode`", "Objects have drifted."),
    (CANNOT_FORMAT, "`fmt`", "A file cannot be read, parsed or written."),
    (UNFORMATTED, "`fmt -check`", "A file needs formatting."),
    (
        TIMED_OUT,
        "`env deploy`, `env destroy`, `env drift`",
        "`-timeout` passed. The deployment goes on.",
    ),
    (
        NOT_APPROVED,
        "`env deploy`, `env destroy`",
        "`-timeout` passed while the plan waited for approval.",
    ),
    (CRASHED, "Every command", "Purlin crashed, which is a bug."),
    (127, "`purlin` alone", "No command was given."),
];
