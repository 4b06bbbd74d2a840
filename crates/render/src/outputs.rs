//! Root outputs, as `output` prints them and as an apply ends with them.

use std::collections::BTreeMap;

use purlin_lang::console_text;
use purlin_model::OutputValue;
use purlin_value::Str;

use crate::text::{one_line, printable, put};
use crate::{Ink, Secrets, Style};

/// The `Outputs:` section after an apply, or nothing if there are none.
pub fn outputs_section(
    values: &BTreeMap<Str, OutputValue>,
    secrets: Secrets,
    style: Style,
) -> String {
    if values.is_empty() {
        return String::new();
    }
    format!("\n{}\n\n{}", style.painted(Ink::BoldGreen, "Outputs:"), outputs(values, secrets))
}

/// A `name = value` line for each output.
pub fn outputs(values: &BTreeMap<Str, OutputValue>, secrets: Secrets) -> String {
    let mut out = String::new();
    for (name, value) in values {
        let is_hidden = value.sensitive && secrets != Secrets::Show;
        put!(
            out,
            "{} = {}",
            one_line(name),
            if is_hidden { "<sensitive>\n".to_owned() } else { output(value) }
        );
    }
    out
}

/// The value of an output that the user asked for by name, which shows it even if it is sensitive.
pub fn output(output: &OutputValue) -> String {
    format!("{}\n", printable(&console_text(&output.value)))
}
