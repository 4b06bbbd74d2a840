//! Values as msgpack, in the form that the provider protocol uses. It can carry unknowns.
//!
//! Where the type says `Dynamic`, a value travels with its own type: `[type as JSON, value]`.

mod decode;
mod encode;
mod reader;

pub use self::decode::decode;
pub use self::encode::encode;

/// The extension type of an unknown with refinements: a map from the keys below.
const REFINED_UNKNOWN: i8 = 12;
const NULLNESS: i64 = 1;
const PREFIX: i64 = 2;
const MIN: i64 = 3;
const MAX: i64 = 4;
const MIN_LENGTH: i64 = 5;
const MAX_LENGTH: i64 = 6;

/// Both ends refuse longer refinements.
const MAX_REFINEMENT_BYTES: usize = 1024;
