//! The built-in functions, declared by parameter tables.
//!
//! Invariant: reaches files, the clock and randomness only through a trait.
