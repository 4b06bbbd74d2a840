//! Turns the files of a root module and the modules it calls into a checked configuration.
//!
//! Invariant: reads files only through a trait, and knows no provider's schema.

mod blocks;
mod calls;
mod decode;
mod files;
mod folder;
mod inputs;
mod lint;
mod load;
mod parse_cache;
mod providers;
mod reference;
mod requirements;
mod rollout;
mod saved;
mod statics;
mod testing;
mod tree;
mod walk;

pub use blocks::*;
pub use files::{DiskFiles, Files};
pub use folder::may_declare_encryption;
pub use inputs::{InputValue, Inputs, Origin, VarArgument, is_automatic_variables};
pub use load::{LoadOptions, Loader, ModuleLocator, ModuleRequest, Purpose, RootValues};
pub use parse_cache::ParseCache;
pub use providers::{KeySite, ResolvedProvider};
pub use requirements::VersionPolicy;
pub use rollout::{BatchSize, RolloutBlock, RolloutSettings};
pub use saved::SavedFiles;
pub use statics::StaticScope;
pub use testing::*;
pub use tree::{Config, ModuleNode};
