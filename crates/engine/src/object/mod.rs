//! The rules about providers' objects: what to propose, what a provider may answer, and what the
//! schema says of each part. All are pure, and none panics on a value that does not fit its schema.

mod compatible;
mod ignore;
mod legacy;
mod matching;
mod parts;
mod plan_check;
mod proposed;
mod replace;
mod report;
mod secrets;
#[cfg(test)]
mod tests;

pub(crate) use compatible::check_compatible;
pub(crate) use ignore::{ignore_all_changes, ignore_changes};
pub(crate) use legacy::normalize_legacy;
pub use parts::empty_object;
pub(crate) use parts::{Role, build, is_single, map_objects, no_blocks};
pub(crate) use plan_check::check_plan;
pub(crate) use proposed::{planned_data_object, proposed_new};
pub(crate) use replace::replace_paths;
pub use secrets::null_write_only;
pub(crate) use secrets::{misplaced_ephemeral, sensitive_paths};
