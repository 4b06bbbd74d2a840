//! Plants a different secret in each kind of place, and searches all that commands print and leave.
//! `server::secrets` does the same for the server.

mod access;
mod search;
mod values;

pub(crate) use self::search::{Search, secret};
use crate::support::Run;

/// All that a command prints with its logs on.
#[track_caller]
fn printed_by(run: Run, code: i32) -> String {
    let printed = run.env("TF_LOG", "trace").exits(code);
    printed.stdout + &printed.stderr
}
