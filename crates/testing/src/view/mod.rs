//! Results as text, as a `-json` stream and as JUnit XML.

mod json;
mod junit;
mod text;

pub use json::JsonView;
pub use junit::junit_xml;
pub use text::{file_line, leftovers, run_line, summary_line, verbose_text};
