//! The language's types and values: unknowns, marks, numbers, conversion, JSON and msgpack.
//!
//! Invariant: knows nothing of resources, and no accessor panics. Values are immutable, and cloning
//! one or asking for its type, its marks or whether it holds unknowns takes constant time.

pub mod json;
pub mod msgpack;

mod codec;
mod convert;
mod debug;
mod equality;
mod fields;
mod marks;
mod number;
mod path;
mod refinement;
mod set;
mod text;
mod types;
mod value;
mod walk;

pub use dashu_int::IBig as BigInt;

pub use crate::convert::{can_convert, convert, unify};
pub use crate::fields::{Fields, FieldsIter};
pub use crate::marks::Marks;
pub use crate::number::{Notation, Number, NumberError};
pub use crate::path::{Path, PathError, PathStep};
pub use crate::refinement::{Bound, Refinement};
pub use crate::text::{Str, go_quote, is_printable, normalize};
pub use crate::types::{ObjectType, Type, conforms};
pub use crate::value::{Kind, Value};

/// How deeply a decoded value or type may nest.
pub const MAX_DEPTH: usize = 500;
