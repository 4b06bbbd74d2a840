//! The rules by which environments and deployments change.
//!
//! Invariant: each change is one transaction that holds the environment, and only the first of an
//! environment's open deployments ever runs.

mod deployments;
mod environments;
mod held;
mod ownership;
mod runs;
mod schedules;
mod settings;

pub(crate) use deployments::{approve, cancel, kill, pushed, request};
pub(crate) use environments::{archive, create, lock, push_state, unlock, update};
pub(crate) use ownership::claim_state;
pub(crate) use runs::{Claim, Ending, claim, finish, reap};
pub(crate) use schedules::{Keeper, fire};
