//! One type for each kind of address.
//!
//! Addresses sort step by step, so that everything inside a module is one contiguous range.

mod module;
mod parse;
mod provider;
mod resource;

pub use module::{InstanceKey, ModuleAddr, ModulePath, ModuleStep};
pub use parse::AddrError;
pub use provider::{ProviderAddr, ProviderConfigAddr, ProviderInstanceAddr};
pub use resource::{
    BlockAddr, DeposedKey, InstanceAddr, ObjectAddr, ResourceAddr, ResourceMode, ResourceName,
    Target,
};
