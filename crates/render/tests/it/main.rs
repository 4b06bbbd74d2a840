//! Snapshots of what people and programs are shown. `UPDATE_EXPECT=1` rewrites them.

mod diagnostics;
mod diffs;
mod fixtures;
mod plans;
mod progress;
mod secrets;
mod state;
mod stream;
