//! OpenTofu's machine-readable documents, value for value. Each ends with a line break.
//!
//! As in OpenTofu, they hold sensitive values in the clear, and say beside them which those are.

mod checks;
mod config;
mod functions;
mod modules;
mod plan;
mod schemas;
mod state;
mod values;
mod writer;

use std::collections::BTreeMap;
use std::io::Write;

use purlin_config::{Config, Module};
use purlin_model::{OutputValue, Plan, Schemas, State};
use purlin_syntax::{Diagnostic, Sources};
use purlin_value::{Str, Value};

use self::writer::{Spacing, document};

pub(crate) use plan::reason_name;

/// After an error, part of a large document may have been written.
type Written = Result<(), Diagnostic>;

/// `show -json` of a plan.
pub fn plan(out: &mut dyn Write, plan: &Plan, config: &Config, schemas: &Schemas) -> Written {
    document(out, Spacing::Compact, |json| plan::write(json, plan, config, schemas))
}

/// `show -json` of a state.
pub fn state(out: &mut dyn Write, state: &State, schemas: &Schemas) -> Written {
    document(out, Spacing::Compact, |json| state::write(json, state, schemas))
}

/// `show -json -config`.
pub fn config(out: &mut dyn Write, config: &Config, schemas: &Schemas) -> Written {
    document(out, Spacing::Compact, |json| config::write(json, config, schemas))
}

/// `show -json -module=DIR`: what can be told of one module without its providers and children.
pub fn module(out: &mut dyn Write, module: &Module, sources: &Sources) -> Written {
    document(out, Spacing::Compact, |json| config::write_outline(json, module, sources))
}

/// `providers schema -json`.
pub fn provider_schemas(out: &mut dyn Write, schemas: &Schemas) -> Written {
    document(out, Spacing::Compact, |json| schemas::write(json, schemas))
}

/// `metadata functions -json`.
pub fn functions(out: &mut dyn Write) -> Written {
    document(out, Spacing::Compact, functions::write)
}

/// `output -json`.
pub fn outputs(out: &mut dyn Write, outputs: &BTreeMap<Str, OutputValue>) -> Written {
    document(out, Spacing::Indented, |json| {
        json.entries(outputs, |json, output| {
            json.object(|json| {
                state::write_output_flags(json, output);
                json.key("type").ty(output.value.ty());
                json.key("value").known_parts(&output.value);
            });
        });
    })
}

/// `output -json NAME`.
pub fn value(out: &mut dyn Write, value: &Value) -> Written {
    document(out, Spacing::Compact, |json| json.known_parts(value))
}
