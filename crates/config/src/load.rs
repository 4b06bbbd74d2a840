//! Reads the modules of a configuration, parsing each folder once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use purlin_lang::Functions;
use purlin_model::{Constraints, ModulePath};
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Str, Value};

use crate::decode::{Decoded, Extent, decode};
use crate::files::join;
use crate::folder::parse_folder;
use crate::providers::check_providers;
use crate::requirements::check_required_version;
use crate::walk::walk;
use crate::{Config, Files, Module, ModuleNode, StaticScope, Variable, VersionPolicy};

#[derive(Clone, Copy)]
pub struct LoadOptions<'a> {
    pub files: &'a dyn Files,
    pub functions: &'a Functions,
    pub workspace: &'a str,
    pub version_policy: VersionPolicy,
    pub purpose: Purpose,
}

/// Decides which checks apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// For `init` and commands that evaluate nothing: calls need not fit the modules that they call.
    Inspect,
    /// The root module may be one that expects provider configurations from a caller.
    Validate,
    /// Test files may add provider configurations, so none counts as absent yet.
    Test,
    Run,
}

/// Supplies a root variable's value, or `None` for its default. Asked only for those that are needed.
pub type RootValues<'a> = &'a dyn Fn(&Variable) -> Result<Option<Value>, Diagnostics>;

/// Finds modules whose source is not a local path.
pub trait ModuleLocator {
    /// The module's folder, absolute or relative to the root module's.
    fn locate(&mut self, request: &ModuleRequest) -> Result<String, Diagnostics>;

    /// Whether to leave this call until [`Self::catch_up`], so that many modules download at once.
    fn puts_off(&mut self, _request: &ModuleRequest) -> bool {
        false
    }

    /// Gets what was put off. The tree is then walked again, and the same calls are located again.
    fn catch_up(&mut self) {}
}

pub struct ModuleRequest<'a> {
    pub path: &'a ModulePath,
    pub source: &'a str,
    /// Present only if the call sets a version, which only a registry source may.
    pub version: Option<&'a Constraints>,
    /// The call's header.
    pub span: Span,
    pub source_span: Span,
}

/// Loads in steps, because root variables are read between the root module and the rest.
pub struct Loader<'a> {
    pub(crate) options: LoadOptions<'a>,
    /// `None` for a folder whose errors have been reported.
    folders: HashMap<String, Option<Arc<Module>>>,
}

impl<'a> Loader<'a> {
    pub fn new(options: LoadOptions<'a>) -> Self {
        Self { options, folders: HashMap::new() }
    }

    /// The root module, usually in `.`, without its children.
    pub fn root_module(&mut self, dir: &str, problems: &mut Diagnostics) -> Option<Arc<Module>> {
        self.module(dir, None, problems)
    }

    /// Only the root module's settings, variables and locals: enough to open its state, even if
    /// other blocks have mistakes.
    pub fn root_settings(&self, dir: &str, problems: &mut Diagnostics) -> Option<Arc<Module>> {
        self.read(dir, None, Extent::Settings, problems)
    }

    /// The scope in which to decode the backend's settings.
    pub fn root_scope<'b>(
        &'b self,
        root: &'b Module,
        dir: &'b str,
        values: RootValues<'b>,
    ) -> StaticScope<'b> {
        StaticScope::root(self.options.functions, self.options.workspace, root, dir, values)
    }

    /// The whole tree, or `None` after an error.
    pub fn load(
        &mut self,
        dir: &str,
        locator: &mut dyn ModuleLocator,
        values: RootValues,
        problems: &mut Diagnostics,
    ) -> Option<Config> {
        let options = self.options;
        let module = self.root_module(dir, problems)?;
        let scope = StaticScope::root(options.functions, options.workspace, &module, dir, values);
        let (children, mut found) = walk(self, locator, &scope);
        let config = children.map(|children| {
            let (path, dir, module) = (ModulePath::root(), dir.to_owned(), module.clone());
            let root = Arc::new(ModuleNode {
                path,
                dir,
                module,
                children,
                source: Str::default(),
                version: None,
            });
            Config { root, sources: options.files.sources().clone(), purpose: options.purpose }
        });
        config.iter().for_each(|config| check_providers(config, &mut found));
        if let Some(config) = config.as_ref().filter(|_| options.purpose != Purpose::Inspect) {
            config.check_rollouts(&mut found);
        }
        let failed = found.has_errors();
        // A module that is called many times would repeat its problems.
        let mut seen = HashSet::new();
        problems.extend(found.into_iter().filter(|problem| seen.insert(problem.clone())));
        config.filter(|_| !failed)
    }

    /// The folder of a module that is called from `parent_dir`.
    pub fn locate(
        &self,
        request: &ModuleRequest,
        parent_dir: &str,
        locator: &mut dyn ModuleLocator,
    ) -> Result<String, Diagnostics> {
        let dir = if is_local(request.source) {
            self.local_dir(request, parent_dir)
        } else {
            locator.locate(request)
        };
        Ok(join(&dir?, ""))
    }

    fn local_dir(&self, request: &ModuleRequest, parent_dir: &str) -> Result<String, Diagnostics> {
        if request.version.is_some() {
            let detail = "Only a module from a registry can have a version, and this source is a local path.";
            return Err(Diagnostic::error("Version on a local module")
                .at(request.source_span)
                .detail(detail)
                .into());
        }
        let dir = join(parent_dir, &request.source.replace('\\', "/"));
        self.options
            .files
            .module_dir(request.path, &dir)
            .map_err(|error| unreadable(&dir, &error).at(request.span).into())
    }

    pub(crate) fn module(
        &mut self,
        dir: &str,
        call: Option<Span>,
        problems: &mut Diagnostics,
    ) -> Option<Arc<Module>> {
        if let Some(module) = self.folders.get(dir) {
            return module.clone();
        }
        let module = self.read(dir, call, Extent::All, problems);
        self.folders.insert(dir.to_owned(), module.clone());
        module
    }

    fn read(
        &self,
        dir: &str,
        call: Option<Span>,
        extent: Extent,
        problems: &mut Diagnostics,
    ) -> Option<Arc<Module>> {
        let mut found = Diagnostics::new();
        let files = parse_folder(self.options.files, dir, &mut found)
            .map_err(|error| unreadable(dir, &error).at(call));
        let Decoded { module, problems: decoding, backend_problems } =
            decode(&problems.take(files)?, extent);
        // What is left of a broken file would cause errors that are not the user's.
        if !found.has_errors() {
            found.extend(decoding);
        }
        if call.is_none() {
            found.extend(backend_problems);
        } else {
            found.extend(root_only_blocks(&module));
        }
        // Code for another version may well use syntax that this one lacks, so the version comes first.
        let mut all = check_required_version(&module, self.options.version_policy);
        if !all.has_errors() {
            all.extend(found);
        }
        let failed = all.has_errors();
        problems.extend(all);
        (!failed).then(|| Arc::new(module))
    }
}

pub(crate) fn is_local(source: &str) -> bool {
    ["./", "../", ".\\", "..\\"].iter().any(|prefix| source.starts_with(prefix))
}

fn root_only_blocks(module: &Module) -> impl Iterator<Item = Diagnostic> {
    let backend = module.backend.iter().map(|backend| {
        Diagnostic::warning("Backend configuration ignored")
            .at(backend.span)
            .detail("Only the root module's backend is used.")
    });
    let encryption = module.encryption.first().map(|body| {
        Diagnostic::warning("Encryption configuration ignored")
            .at(body.span())
            .detail("Only the root module's encryption settings are used.")
    });
    let rollouts = module.rollouts.values().map(|rollout| {
        Diagnostic::error("Rollout outside the root module")
            .at(rollout.span)
            .detail("Move this block to the root module, and give its members' full addresses.")
    });
    backend.chain(encryption).chain(rollouts).chain(module.imports.iter().map(|import| {
        Diagnostic::error("Import outside the root module")
            .at(import.span)
            .detail("Move this block to the root module, and give it the resource's full address.")
    }))
}

fn unreadable(dir: &str, error: &std::io::Error) -> Diagnostic {
    Diagnostic::error("Unreadable module folder").detail(format!("Cannot read {dir}: {error}."))
}
