//! Evaluates a configuration with real variables and functions, and with every object unknown.
//!
//! The engine's evaluator cannot serve here: it needs the providers' schemas, and so an `init`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use purlin_backend::{DEFAULT_WORKSPACE, StateId};
use purlin_config::{Inputs, Loader, Module, Resource};
use purlin_lang::{Functions, Scope, calls, evaluate};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostics, Span};
use purlin_value::Value;

use super::bodies::Anything;
use super::frame::Frame;
use crate::Workdir;
use crate::load::HERE;

/// Past this many instances, one with unknown keys stands for the rest of each block's.
pub(super) const MAX_INSTANCES: usize = 100_000;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) root: Option<Arc<Module>>,
    pub(super) remote_states: Vec<(StateId, String)>,
    pub(super) unknown_states: BTreeSet<String>,
    pub(super) lacks_modules: bool,
    /// These paths start at the root module.
    pub(super) module_dirs: BTreeSet<String>,
    pub(super) files: BTreeSet<String>,
    /// Folders that hold a file whose name is unknown.
    pub(super) searched: BTreeSet<String>,
    pub(super) errors: Vec<Span>,
}

pub(super) struct Sketch<'a> {
    pub(super) workdir: &'a Workdir,
    pub(super) loader: RefCell<Loader<'a>>,
    pub(super) inputs: Inputs,
    pub(super) functions: &'a Functions,
    /// Otherwise only module calls and `terraform_remote_state` blocks are evaluated.
    pub(super) is_thorough: bool,
    /// A state, and the object that stands for its outputs.
    outputs: Option<(&'a StateId, &'a Value)>,
    pub(super) instances: Cell<usize>,
    pub(super) found: RefCell<Findings>,
}

impl<'a> Sketch<'a> {
    pub(super) fn new(
        workdir: &'a Workdir,
        loader: Loader<'a>,
        inputs: Inputs,
        functions: &'a Functions,
        is_thorough: bool,
        outputs: Option<(&'a StateId, &'a Value)>,
    ) -> Self {
        let (loader, instances, found) = (loader.into(), Cell::new(0), RefCell::default());
        Self { workdir, loader, inputs, functions, is_thorough, outputs, instances, found }
    }

    pub(super) fn run(self) -> Findings {
        let root = self.module(HERE);
        if let Some(module) = root.clone() {
            Frame::root(&self, module).visit();
        }
        Findings { root, ..self.found.into_inner() }
    }

    pub(super) fn module(&self, dir: &str) -> Option<Arc<Module>> {
        let module = self.loader.borrow_mut().root_module(dir, &mut Diagnostics::new())?;
        if self.is_thorough {
            let files = module.all_files().filter_map(|&id| self.functions.sources.get(id));
            self.found.borrow_mut().files.extend(files.map(|file| file.name.clone()));
        }
        Some(module)
    }

    /// Unknown after an error, and without marks.
    pub(super) fn value(&self, expr: &Expr, scope: &dyn Scope) -> Value {
        let mut problems = Diagnostics::new();
        let value = evaluate(expr, scope, &mut problems).unmark_deep().0;
        if self.is_thorough && (problems.has_errors() || !value.is_wholly_known()) {
            self.guess_files(expr, scope);
        }
        let errors = problems.iter().filter(|problem| problem.is_error());
        self.found.borrow_mut().errors.extend(errors.filter_map(|error| error.span));
        if problems.has_errors() { Value::dynamic() } else { value }
    }

    /// A call with an unknown argument, or in a loop over an unknown, has not read its file.
    fn guess_files(&self, expr: &Expr, scope: &dyn Scope) {
        calls(expr, &mut |name, arguments| {
            let name = name.name.trim_start_matches("core::");
            let Some(path) =
                arguments.first().filter(|_| name.starts_with("file") || name == "templatefile")
            else {
                return;
            };
            let quietly = |expr| evaluate(expr, scope, &mut Diagnostics::new());
            let (path, is_whole) =
                (quietly(path), arguments.iter().all(|it| quietly(it).is_wholly_known()));
            let mut found = self.found.borrow_mut();
            match path.as_str() {
                Some(_) if is_whole && matches!(name, "fileset" | "fileexists") => {}
                Some(folder) if name == "fileset" => _ = found.searched.insert(folder.to_owned()),
                Some(file) => _ = found.files.insert(file.to_owned()),
                None => {
                    let start = path.refinement().prefix.as_deref().unwrap_or_default();
                    found.searched.insert(
                        start.rsplit_once('/').map_or(HERE, |(folder, _)| folder).to_owned(),
                    );
                }
            }
        });
    }

    /// Notes which state an instance reads, and gives the instance's value.
    pub(super) fn remote_state(&self, block: &Resource, scope: &dyn Scope) -> Value {
        let content = block.body.content(&Anything).0;
        let argument = |name| {
            content.get(name).map(|it| self.value(&it.expr, scope)).filter(|it| !it.is_null())
        };
        let identify = || {
            let workspace = argument("workspace").unwrap_or_else(|| DEFAULT_WORKSPACE.into());
            let config = argument("config").unwrap_or_else(Value::empty_object);
            if !config.is_wholly_known() {
                return None;
            }
            let config =
                Value::object(config.fields()?.iter().map(|(name, it)| (name.clone(), it.clone())));
            self.workdir
                .remote_state_id(argument("backend")?.as_str()?, &config, workspace.as_str()?)
                .ok()
        };
        let place = self.functions.sources.place(block.span);
        let Some(state) = identify() else {
            self.found.borrow_mut().unknown_states.insert(place);
            return Value::dynamic();
        };
        let given =
            self.outputs.filter(|(other, _)| **other == state).and_then(|(_, it)| it.fields());
        let defaults = argument("defaults").unwrap_or_else(Value::empty_object);
        let outputs =
            given.zip(defaults.fields()).map_or_else(Value::dynamic, |(given, defaults)| {
                Value::object(
                    defaults
                        .iter()
                        .chain(given.iter())
                        .map(|(name, it)| (name.clone(), it.clone())),
                )
            });
        let read = (state, place);
        let mut found = self.found.borrow_mut();
        if !found.remote_states.contains(&read) {
            found.remote_states.push(read);
        }
        let rest =
            ["backend", "config", "defaults", "workspace"].map(|name| (name, Value::dynamic()));
        Value::object(rest.into_iter().chain([("outputs", outputs)]))
    }
}
