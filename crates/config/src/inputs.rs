//! The values given for root variables.
//!
//! A diagnostic quotes the line that its span is on, so no span points at a line that may hold a secret.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use purlin_syntax::ast::Expr;
use purlin_syntax::{Body, Diagnostic, Diagnostics, Sources, Span, StaticShape, parse_expression};
use purlin_value::{Str, Value};

use crate::files::join;
use crate::folder::{parse_json, parse_native};
use crate::statics::constant;
use crate::{Files, Module, Parsing, Variable};

/// A value given for a root variable.
#[derive(Clone)]
pub struct InputValue {
    /// Not yet converted to the variable's type, and without marks.
    pub value: Value,
    /// The expression, when it is in a file and safe to quote.
    pub span: Option<Span>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Environment,
    /// `terraform.tfvars` or `*.auto.tfvars`.
    AutoFile,
    /// `-var-file`.
    NamedFile,
    /// `-var`.
    Argument,
    Prompt,
    /// A saved plan, or a test's `variables` block.
    Caller,
}

#[derive(Clone, PartialEq, Eq)]
pub enum VarArgument {
    /// The text of a `-var`: `name=value`.
    Assignment(String),
    /// The path of a `-var-file`.
    File(String),
}

/// The last word on each name. Nothing is evaluated until asked for, so a value that is overridden
/// or unused does no harm.
#[derive(Clone)]
pub struct Inputs {
    module: Arc<Module>,
    sources: Sources,
    given: BTreeMap<Str, (Given, Origin)>,
}

#[derive(Clone)]
enum Given {
    Text(String),
    Expr { expr: Expr, quotable: bool },
}

impl Inputs {
    /// Reads `TF_VAR_*`, the automatic files of the root folder and then the arguments; later ones win.
    pub fn gather<'a>(
        module: &Arc<Module>,
        files: &dyn Files,
        environment: impl IntoIterator<Item = (&'a str, &'a str)>,
        arguments: &[VarArgument],
        problems: &mut Diagnostics,
    ) -> Self {
        let mut inputs = Self {
            module: module.clone(),
            sources: files.sources().clone(),
            given: BTreeMap::new(),
        };
        for (name, text) in environment {
            if let Some(name) = name.strip_prefix("TF_VAR_") {
                inputs.add_text(name, text, Origin::Environment);
            }
        }
        inputs.add_folder(files, ".", problems);
        for argument in arguments {
            match argument {
                VarArgument::Assignment(text) => _ = problems.take(inputs.add_assignment(text)),
                VarArgument::File(path) => {
                    inputs.add_file(files, path, Origin::NamedFile, problems)
                }
            }
        }
        inputs
    }

    /// Reads the automatic files of a folder, such as the one that holds tests.
    pub fn add_folder(&mut self, files: &dyn Files, dir: &str, problems: &mut Diagnostics) {
        let mut names = files.list(dir).unwrap_or_default();
        names.retain(|name| is_automatic_variables(name));
        names.sort_unstable_by_key(|name| (name.contains(".auto."), name.clone()));
        names
            .iter()
            .for_each(|name| self.add_file(files, &join(dir, name), Origin::AutoFile, problems));
    }

    /// Records what the user typed when asked for a variable.
    pub fn answer(&mut self, name: &str, text: &str) {
        self.add_text(name, text, Origin::Prompt);
    }

    /// The variables that have neither a value nor a default, sorted by name.
    pub fn missing(&self) -> Vec<Arc<Variable>> {
        let variables = self.module.variables.values();
        variables
            .filter(|variable| {
                variable.default.is_none() && !self.given.contains_key(&variable.name)
            })
            .cloned()
            .collect()
    }

    /// Every name that was given a value, declared or not.
    pub fn names(&self) -> impl Iterator<Item = &Str> {
        self.given.keys()
    }

    /// The value given for one variable, if any.
    pub fn get(&self, variable: &Variable) -> Result<Option<InputValue>, Diagnostics> {
        let Some((given, origin)) = self.given.get(&variable.name) else { return Ok(None) };
        let (value, span) = match given {
            Given::Text(text) if variable.parsing == Parsing::Literal => {
                (Value::string(text), None)
            }
            Given::Text(text) => (self.parse_text(variable, text)?, None),
            Given::Expr { expr, quotable: true } => (constant(expr)?, Some(expr.span)),
            Given::Expr { expr, quotable: false } => {
                let place = format!("The value at {}", self.sources.place(expr.span));
                (constant(expr).map_err(|_| not_constant(variable, &place))?, None)
            }
        };
        Ok(Some(InputValue { value, span, origin: *origin }))
    }

    /// The values given for declared variables. Reports bad values and undeclared names.
    pub fn values(&self, problems: &mut Diagnostics) -> BTreeMap<Str, InputValue> {
        self.report_undeclared(problems);
        let variables = self.module.variables.iter();
        variables
            .filter_map(|(name, variable)| {
                Some((name.clone(), problems.take(self.get(variable))??))
            })
            .collect()
    }

    /// Adds an error for each of [`Self::missing`].
    pub fn report_missing(&self, problems: &mut Diagnostics) {
        problems.extend(self.missing().iter().map(|variable| missing_value(variable)));
    }

    fn add_text(&mut self, name: &str, text: &str, origin: Origin) {
        self.given.insert(name.into(), (Given::Text(text.to_owned()), origin));
    }

    fn add_assignment(&mut self, text: &str) -> Result<(), Diagnostic> {
        let invalid = |detail: &str| Err(Diagnostic::error("Invalid -var option").detail(detail));
        match text.split_once('=') {
            None => invalid("It needs a name, an equals sign and a value: -var=\"name=value\"."),
            Some((name, _)) if name.ends_with(' ') => {
                invalid(&format!("Remove the space after \"{}\".", name.trim_end()))
            }
            Some((name, value)) => {
                self.add_text(name, value, Origin::Argument);
                Ok(())
            }
        }
    }

    fn add_file(
        &mut self,
        files: &dyn Files,
        path: &str,
        origin: Origin,
        problems: &mut Diagnostics,
    ) {
        let file = match files.read(path) {
            Ok(file) => file,
            Err(error) => {
                let reason = if error.kind() == ErrorKind::NotFound {
                    "it does not exist".to_owned()
                } else {
                    error.to_string()
                };
                return problems.push(
                    Diagnostic::error("Unreadable variables file")
                        .detail(format!("Cannot read {path}: {reason}.")),
                );
            }
        };
        let is_json = path.ends_with(".json")
            || (!path.ends_with(".tfvars") && file.text.trim_start().starts_with('{'));
        let (body, mut found) = if is_json { parse_json(&file) } else { parse_native(&file) };
        let body = if is_json { body } else { refuse_declarations(&body, &mut found) };
        let (attributes, more) = body.attributes();
        found.extend(more);
        let has_secrets = self
            .module
            .variables
            .values()
            .any(|variable| variable.is_secret() && file.text.contains(&*variable.name));
        problems.extend(
            found
                .into_iter()
                .map(|problem| if has_secrets { self.unquoted(&problem) } else { problem }),
        );
        for attribute in attributes {
            let name = attribute.name.name.clone();
            // Only in JSON can two variables share a line.
            let hidden = if is_json {
                has_secrets
            } else {
                self.module.variables.get(&name).is_some_and(|it| it.is_secret())
            };
            self.given.insert(
                name,
                (Given::Expr { expr: attribute.literal(), quotable: !hidden }, origin),
            );
        }
    }

    fn unquoted(&self, problem: &Diagnostic) -> Diagnostic {
        let Some(span) = problem.span else { return problem.clone() };
        let place = self.sources.place(span);
        Diagnostic::new(problem.severity, &problem.summary).detail(format!(
            "The problem is at {place}, which is not shown because the file holds sensitive values."
        ))
    }

    fn parse_text(&self, variable: &Variable, text: &str) -> Result<Value, Diagnostics> {
        let sources = if variable.is_secret() { &Sources::default() } else { &self.sources };
        let (expr, problems) =
            parse_expression(&sources.add(format!("<value for var.{}>", variable.name), text));
        let value = if problems.has_errors() { Err(problems) } else { constant(&expr) };
        value.map_err(|problems| {
            if variable.is_secret() { not_constant(variable, "The value").into() } else { problems }
        })
    }

    fn report_undeclared(&self, problems: &mut Diagnostics) {
        const NAMED_WARNINGS: usize = 2;
        let mut in_files = 0;
        for (name, (given, origin)) in
            self.given.iter().filter(|(name, _)| !self.module.variables.contains_key(*name))
        {
            let (problem, place) = match (given, origin) {
                (_, Origin::Environment) => continue,
                (Given::Text(_), _) => (
                    Diagnostic::error("Value for undeclared variable"),
                    "The command line".to_owned(),
                ),
                (Given::Expr { expr, .. }, _) => {
                    in_files += 1;
                    if in_files > NAMED_WARNINGS {
                        continue;
                    }
                    (
                        Diagnostic::warning("Value for undeclared variable"),
                        self.sources.place(expr.span),
                    )
                }
            };
            let detail = format!(
                "{place} sets \"{name}\", but the root module declares no variable of that name."
            );
            problems.push(problem.detail(detail).suggest(name, self.module.variables.keys()));
        }
        if in_files > NAMED_WARNINGS {
            let detail = format!(
                "Files set {} more that the root module does not declare.",
                in_files - NAMED_WARNINGS
            );
            problems.push(Diagnostic::warning("Values for undeclared variables").detail(detail));
        }
    }
}

/// Whether a file of this name in the root module's folder is read without being asked for.
pub fn is_automatic_variables(name: &str) -> bool {
    let name = name.strip_suffix(".json").unwrap_or(name);
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}

/// Reports `variable` blocks, and returns the rest.
fn refuse_declarations(body: &Body, problems: &mut Diagnostics) -> Body {
    let (content, rest, found) = body.partial_content(&StaticShape::new(&[], &[("variable", 1)]));
    problems.extend(found);
    problems.extend(content.blocks.iter().map(|block| {
        Diagnostic::error("Variable declaration in a values file")
            .at(block.header)
            .detail("Variables are declared in .tf files. This file only gives them values.")
            .hint(format!("Write {} = <value>.", block.labels[0].name))
    }));
    rest
}

fn not_constant(variable: &Variable, subject: &str) -> Diagnostic {
    Diagnostic::error(format!("Invalid value for var.{}", variable.name)).detail(format!(
        "{subject} must be a constant expression, without references or function calls. It is not shown, because it may be sensitive."
    ))
}

pub(crate) fn missing_value(variable: &Variable) -> Diagnostic {
    Diagnostic::error("No value for required variable")
        .at(variable.span)
        .detail(format!(
            "The variable \"{}\" has no default, and no value was given.",
            variable.name
        ))
        .hint(format!("Set it with -var, -var-file or TF_VAR_{}.", variable.name))
}
