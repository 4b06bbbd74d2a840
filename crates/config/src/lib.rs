//! Turns the files of a root module and the modules it calls into a checked configuration.
//!
//! Invariant: reads files only through a trait, and knows no provider's schema.
