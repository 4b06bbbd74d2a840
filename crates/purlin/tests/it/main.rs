//! Tests of the `purlin` program as its users run it.

mod arguments;
mod backends;
mod commands;
mod docs;
mod init;
mod interrupts;
mod json_formats;
mod locking;
mod prompts;
mod saved_plans;
mod scenarios;
mod state_safety;
mod support;
mod terraform;
mod testing;
