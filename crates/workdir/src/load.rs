//! Reads the configuration, and the values of its root variables.

use std::cell::RefCell;
use std::sync::Arc;

use purlin_config::{
    Config, DiskFiles, Files, Inputs, LoadOptions, Loader, Module, ModuleLocator, Purpose,
    StaticScope, TestFile, Variable, VersionPolicy,
};
use purlin_functions::{Host, SystemHost};
use purlin_install::InstalledModules;
use purlin_lang::Functions;
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Value;

use crate::{Outcome, Question, Workdir, interrupted};

/// The usual folder of the root module, as `path.root` shows it.
pub(crate) const HERE: &str = ".";

pub(crate) struct Loaded {
    pub(crate) config: Arc<Config>,
    pub(crate) tests: Vec<TestFile>,
    pub(crate) inputs: Inputs,
}

/// How much of the root module a command needs.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    /// Enough to find the state.
    Settings,
    Whole(Purpose),
}

/// A root module whose children have not been read yet.
pub(crate) struct Root<'a> {
    pub(crate) module: Arc<Module>,
    workdir: &'a Workdir,
    loader: Loader<'a>,
    dir: &'a str,
    inputs: RefCell<Inputs>,
}

impl Workdir {
    /// The configuration in `dir`, with the modules that are installed.
    pub(crate) fn load(
        &self,
        dir: &str,
        purpose: Purpose,
        test_dir: Option<&str>,
    ) -> Outcome<Loaded> {
        self.with_root(dir, Extent::Whole(purpose), |root| root.load_installed(test_dir))
    }

    /// Like [`Self::load`], and checks that the backend is the one that `init` set up.
    pub(crate) fn load_with_backend(&self, dir: &str, purpose: Purpose) -> Outcome<Loaded> {
        self.with_root(dir, Extent::Whole(purpose), |root| {
            self.check_backend(&root)?;
            root.load_installed(None)
        })
    }

    pub(crate) fn with_root<T>(
        &self,
        dir: &str,
        extent: Extent,
        then: impl FnOnce(Root) -> Outcome<T>,
    ) -> Outcome<T> {
        let purpose = match extent {
            Extent::Settings => Purpose::Inspect,
            Extent::Whole(purpose) => purpose,
        };
        let (files, functions, workspace) = (self.files(), self.functions(), self.workspace()?);
        let mut loader = self.loader(&files, &functions, &workspace, purpose)?;
        let mut problems = Diagnostics::new();
        let module = match extent {
            Extent::Settings => loader.root_settings(dir, &mut problems),
            Extent::Whole(_) => loader.root_module(dir, &mut problems),
        };
        let module = self.checked(module, problems)?;
        let inputs = RefCell::new(self.gather_inputs(&module)?);
        then(Root { module, workdir: self, loader, dir, inputs })
    }

    pub(crate) fn loader<'a>(
        &self,
        files: &'a dyn Files,
        functions: &'a Functions,
        workspace: &'a str,
        purpose: Purpose,
    ) -> Result<Loader<'a>, Diagnostic> {
        let version_policy = match self.settings.env.get("PURLIN_REQUIRED_VERSION") {
            None | Some("error") => VersionPolicy::Error,
            Some("warn") => VersionPolicy::Warn,
            Some(_) => {
                return Err(Diagnostic::error("Invalid PURLIN_REQUIRED_VERSION")
                    .detail("It can be \"warn\" or \"error\"."));
            }
        };
        Ok(Loader::new(LoadOptions { files, functions, workspace, version_policy, purpose }))
    }

    pub(crate) fn files(&self) -> DiskFiles {
        let parsed = self.shared.lock().parsed.clone();
        match parsed {
            Some(parsed) => DiskFiles::cached(&self.settings.dir, parsed),
            None => DiskFiles::new(&self.settings.dir, self.sources()),
        }
    }

    pub(crate) fn host(&self) -> Arc<dyn Host> {
        Arc::new(SystemHost::new(&self.settings.dir, self.settings.env.path("HOME")))
    }

    pub(crate) fn functions(&self) -> Functions {
        Functions::new(self.host(), self.sources())
    }

    pub(crate) fn gather_inputs(&self, root: &Arc<Module>) -> Outcome<Inputs> {
        let (env, arguments) = (self.settings.env.texts(), &self.settings.variables);
        let mut problems = Diagnostics::new();
        let inputs = Inputs::gather(root, &self.files(), env, arguments, &mut problems);
        self.check(problems).map(|()| inputs)
    }

    /// The values for a run, after asking for those that are missing.
    pub(crate) fn complete_inputs(&self, mut inputs: Inputs) -> Outcome<purlin_engine::Inputs> {
        for variable in inputs.missing() {
            let Some(answer) = self.ask_for(&variable) else { break };
            inputs.answer(&variable.name, &answer);
        }
        if self.settings.cancel.is_cancelled() {
            return Err(interrupted().into());
        }
        let mut problems = Diagnostics::new();
        inputs.report_missing(&mut problems);
        let values = inputs.values(&mut problems);
        self.check(problems).map(|()| values)
    }

    pub(crate) fn ask_for(&self, variable: &Variable) -> Option<String> {
        self.ask(&Question {
            title: &format!("var.{}", variable.name),
            detail: variable.description.as_deref().unwrap_or_default(),
            secret: variable.is_secret(),
        })
    }

    /// Asks only once, and only if input is on.
    pub(crate) fn ask(&self, question: &Question) -> Option<String> {
        let answers = self.shared.lock().answers.clone();
        let mut answers = answers.lock();
        let answer = answers.get(question.title).cloned();
        let answer = answer
            .or_else(|| self.settings.input.then(|| self.settings.operator.ask(question))?)?;
        answers.insert(question.title.to_owned(), answer.clone());
        Some(answer)
    }
}

impl<'a> Root<'a> {
    pub(crate) fn into_parts(self) -> (Loader<'a>, Inputs) {
        (self.loader, self.inputs.into_inner())
    }

    /// Evaluates in the scope that a backend's settings have.
    pub(crate) fn with_scope<T>(&self, then: impl FnOnce(&StaticScope) -> T) -> T {
        let values = |variable: &Variable| value_of(variable, &self.inputs, self.workdir);
        then(&self.loader.root_scope(&self.module, self.dir, &values))
    }

    /// With a `test_dir`, also reads the test files there and in the root module.
    pub(crate) fn load(
        self,
        locator: &mut dyn ModuleLocator,
        test_dir: Option<&str>,
    ) -> Outcome<Loaded> {
        let Self { workdir, mut loader, dir, inputs, .. } = self;
        let values = |variable: &Variable| value_of(variable, &inputs, workdir);
        let mut problems = Diagnostics::new();
        let config = loader.load(dir, locator, &values, &mut problems);
        let tests = match test_dir {
            Some(test_dir) => loader.load_tests(test_dir, locator, &values, &mut problems),
            None => Some(Vec::new()),
        };
        let (config, tests) = workdir.checked(config.zip(tests), problems)?;
        Ok(Loaded { config: Arc::new(config), tests, inputs: inputs.into_inner() })
    }

    pub(crate) fn load_installed(self, test_dir: Option<&str>) -> Outcome<Loaded> {
        let layout = self.workdir.layout();
        self.load(&mut InstalledModules::new(&layout), test_dir)
    }
}

/// A value that loading cannot do without, as in a module's `source`.
fn value_of(
    variable: &Variable,
    inputs: &RefCell<Inputs>,
    workdir: &Workdir,
) -> Outcome<Option<Value>> {
    let mut inputs = inputs.borrow_mut();
    if variable.default.is_none()
        && inputs.get(variable)?.is_none()
        && let Some(answer) = workdir.ask_for(variable)
    {
        inputs.answer(&variable.name, &answer);
    }
    Ok(inputs.get(variable)?.map(|input| input.value))
}
