//! `output`.

use purlin_model::OutputValue;
use purlin_render::json;
use purlin_syntax::Diagnostic;
use purlin_value::{Type, convert};

use super::{Exit, at_most_one, secrets};
use crate::app::App;
use crate::args::OutputArgs;
use crate::terminal::{self, Stdout};

pub(super) fn run(app: &App, args: &OutputArgs) -> Exit {
    at_most_one(&[("-raw", args.raw), ("-json", args.json)])?;
    if args.raw && args.name.is_none() {
        return Err(Diagnostic::error("-raw needs the name of an output").into());
    }
    let outputs = app.open(&args.variables).read_state(&args.state.options())?.outputs;
    match &args.name {
        None if args.json => json::outputs(&mut Stdout, &outputs)?,
        _ if outputs.is_empty() && !args.json => {
            let detail =
                "The state has no outputs. An apply or a refresh stores those of the root module.";
            app.report(&[Diagnostic::warning("No outputs found").detail(detail)]);
        }
        None => terminal::out(purlin_render::outputs(&outputs, secrets(args.sensitive.is_shown))),
        Some(name) => {
            let output = outputs.get(&**name).ok_or_else(|| {
                Diagnostic::error(format!("Output \"{name}\" not found"))
                    .detail("The state has no such output. A new one appears after the next apply.")
                    .suggest(name, outputs.keys())
            })?;
            match args {
                OutputArgs { json: true, .. } => json::value(&mut Stdout, &output.value)?,
                OutputArgs { raw: true, .. } => terminal::out(raw(name, output)?),
                _ => terminal::out(purlin_render::output(output)),
            }
        }
    }
    Ok(0)
}

fn raw(name: &str, output: &OutputValue) -> Result<String, Diagnostic> {
    let text = convert(&output.value, &Type::String)
        .ok()
        .and_then(|text| text.as_str().map(str::to_owned));
    text.ok_or_else(|| {
        let what = if output.value.is_null() {
            "null".to_owned()
        } else {
            output.value.ty().with_article()
        };
        Diagnostic::error("Unsupported value for raw output")
            .detail(format!("-raw prints strings, numbers and bools, and \"{name}\" is {what}."))
            .hint("Use -json.")
    })
}
