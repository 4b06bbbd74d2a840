//! Which backend holds the state: what the configuration declares, and what `init` recorded.

mod record;
mod setup;

use purlin_backend::{LocalBackend, LocalConfig};
use purlin_lang::evaluate;
use purlin_syntax::{Body, Diagnostic, Diagnostics, Span, StaticShape};
use purlin_value::{Marks, Type, Value, convert};

use crate::load::{Extent, HERE, Root};
use crate::{Outcome, Workdir};
pub use setup::{BackendChange, BackendOptions};

pub(crate) const LOCAL: &str = "local";

const SHAPE: StaticShape = StaticShape::new(&LocalConfig::ARGUMENTS, &[]);

/// The local backend's settings, in the order of [`LocalConfig::ARGUMENTS`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Arguments([Option<String>; 2]);

impl Arguments {
    pub(crate) fn to_value(&self) -> Value {
        let value =
            |text: &Option<String>| text.as_ref().map_or(Value::null(Type::String), Value::string);
        Value::object(LocalConfig::ARGUMENTS.into_iter().zip(self.0.iter().map(value)))
    }
}

impl Workdir {
    /// The backend that `init` recorded, after checking that the configuration still declares it.
    pub(crate) fn backend(&self) -> Outcome<LocalBackend> {
        self.with_root(HERE, Extent::Settings, |root| self.check_backend(&root))?;
        self.recorded_backend()
    }

    /// Needs no configuration, so that the state can be read while that loads.
    pub(crate) fn recorded_backend(&self) -> Outcome<LocalBackend> {
        Ok(self.backend_with(&self.recorded_arguments()?.to_value())?)
    }

    pub(crate) fn recorded_arguments(&self) -> Outcome<Arguments> {
        Ok(self.read_record()?.map(|record| record.arguments).unwrap_or_default())
    }

    pub(crate) fn backend_with(&self, arguments: &Value) -> Result<LocalBackend, Diagnostic> {
        Ok(LocalBackend::new(&self.settings.dir, LocalConfig::from_value(arguments)?))
    }

    pub(crate) fn check_backend(&self, root: &Root) -> Outcome<()> {
        let reason = match (self.declared_backend(root)?, self.read_record()?) {
            (None, None) => return Ok(()),
            (Some(declared), Some(record)) if record.stands_for(&declared) => return Ok(()),
            (Some(_), None) => {
                "The configuration declares a backend that this folder has not been set up for."
            }
            (None, Some(_)) => {
                "This folder was set up for a backend that the configuration no longer declares."
            }
            (Some(_), Some(_)) => {
                "The backend's settings have changed since this folder was set up."
            }
        };
        // Terragrunt and other wrappers look for this headline.
        let error = Diagnostic::error("Backend initialization required").detail(reason);
        Err(error
            .at(root.module.backend.as_ref().map(|block| block.span))
            .hint("Run \"purlin init\".")
            .into())
    }

    /// The settings in the `backend` block, if there is one.
    fn declared_backend(&self, root: &Root) -> Outcome<Option<Arguments>> {
        let Some(block) = &root.module.backend else { return Ok(None) };
        if &*block.kind.name != LOCAL {
            return Err(unsupported(&block.kind.name).at(block.kind.span).into());
        }
        let mut arguments = Arguments::default();
        self.read_arguments(root, &block.body, &mut arguments)?;
        Ok(Some(arguments))
    }

    /// Overwrites the arguments that `body` sets.
    fn read_arguments(&self, root: &Root, body: &Body, arguments: &mut Arguments) -> Outcome<()> {
        let (content, mut problems) = body.content(&SHAPE);
        for (name, slot) in LocalConfig::ARGUMENTS.into_iter().zip(&mut arguments.0) {
            let Some(attribute) = content.get(name) else { continue };
            let mut found = Diagnostics::new();
            let value = root.with_scope(|scope| evaluate(&attribute.expr, scope, &mut found));
            if !found.has_errors() {
                *slot = found.take(setting(&value, attribute.expr.span)).flatten();
            }
            problems.extend(found);
        }
        self.check(problems)
    }
}

fn setting(value: &Value, span: Span) -> Result<Option<String>, Diagnostic> {
    let invalid = |detail| Diagnostic::error("Invalid backend setting").at(span).detail(detail);
    if value.deep_marks().intersects(Marks::SENSITIVE | Marks::EPHEMERAL) {
        return Err(invalid(
            "It is stored in the data folder and in plans, so it cannot be sensitive or ephemeral.",
        ));
    }
    match convert(value, &Type::String) {
        Ok(text) if text.is_known() && text.as_str() != Some("") => {
            Ok(text.as_str().map(str::to_owned))
        }
        _ => Err(invalid(
            "It must be a string that is not empty, and known before anything is planned.",
        )),
    }
}

pub(crate) fn unsupported(kind: &str) -> Diagnostic {
    Diagnostic::error(format!("The \"{kind}\" backend is not supported"))
        .detail("Purlin keeps state only in the \"local\" backend.")
}
