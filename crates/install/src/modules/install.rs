//! Fetches modules as the configuration's loader comes upon them.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use purlin_config::{Config, ModuleLocator, ModuleRequest, TestFile};
use purlin_model::ModulePath;
use purlin_syntax::{Diagnostic, Diagnostics};

use super::manifest::{Manifest, Record, key};
use super::source::{Kind, Source, decoded, is_local, normalize_source};
use super::{git, source_of};
use crate::files::{Staging, copy_tree, link, names_in};
use crate::{Env, Layout, Progress};

/// The locator for `init` and `get`. Load the configuration with it, then call [`Self::finish`].
pub struct ModuleInstaller<'a> {
    layout: &'a Layout,
    env: &'a Env,
    upgrade: bool,
    progress: &'a dyn Fn(Progress),
    manifest: Manifest,
    /// How each package fared in this run: where it is, or why it is not.
    fetched: HashMap<String, Result<PathBuf, String>>,
    warnings: Diagnostics,
}

impl<'a> ModuleInstaller<'a> {
    /// With `upgrade`, modules that are installed are fetched again. `env` is what git gets.
    pub fn new(
        layout: &'a Layout,
        env: &'a Env,
        upgrade: bool,
        progress: &'a dyn Fn(Progress),
    ) -> Self {
        // A damaged manifest is rebuilt.
        let manifest = Manifest::read(layout).unwrap_or_else(|_| Manifest::empty(layout));
        Self {
            layout,
            env,
            upgrade,
            progress,
            manifest,
            fetched: HashMap::new(),
            warnings: Diagnostics::new(),
        }
    }

    /// Writes the manifest, in which OpenTofu needs local modules too. Without a configuration, it
    /// records what was fetched before the loading failed.
    pub fn finish(mut self, config: Option<&Config>) -> Diagnostics {
        for node in config.into_iter().flat_map(Config::modules) {
            self.add_if_local(&node.path, &node.source, &node.dir);
        }
        if !self.manifest.records.is_empty() {
            self.manifest
                .records
                .insert(String::new(), Record { dir: ".".into(), ..Record::default() });
            self.warnings.take(self.manifest.write());
        }
        self.warnings
    }

    /// Records the local modules of test files, for [`Self::finish`] to write.
    pub fn add_helpers(&mut self, tests: &[TestFile]) {
        for (helper, config) in tests.iter().flat_map(TestFile::helpers) {
            for node in config.modules() {
                let source = if node.path.is_root() { &helper.source } else { &node.source };
                self.add_if_local(&helper.path_of(&node.path), source, &node.dir);
            }
        }
    }

    fn add_if_local(&mut self, path: &ModulePath, source: &str, dir: &str) {
        if is_local(source) {
            let (source, dir) = (normalize_source(source), dir.to_owned());
            self.add(Record { key: key(path), source, dir, ..Record::default() });
        }
    }

    fn add(&mut self, record: Record) {
        if self.manifest.records.get(&record.key) != Some(&record) {
            (self.progress)(Progress::ModuleInstalled { key: &record.key, dir: &record.dir });
            self.manifest.records.insert(record.key.clone(), record);
        }
    }

    fn install(
        &mut self,
        key: String,
        source: &Source,
        fetcher: Fetcher,
    ) -> Result<String, String> {
        let folder = self.layout.data_dir.join("modules").join(&key);
        let target = self.layout.root.join(&folder);
        (self.progress)(Progress::FetchingModule { key: &key, source: &source.redacted() });
        match fetcher {
            Fetcher::Folder => link_folder(source, &target)?,
            Fetcher::Git => self.clone_once(source, &target)?,
        }
        // Saved at once: if this run stops, the old record must not describe the new code.
        let had_record = self.manifest.records.contains_key(&key);
        self.manifest.forget(&key);
        if had_record {
            self.manifest.write().map_err(|problem| problem.detail.clone())?;
        }
        let mut dir = folder;
        dir.extend(&find_subdir(&target, &source.subdir)?);
        let dir = dir.to_string_lossy().into_owned();
        self.add(Record { key, source: source.to_string(), dir: dir.clone(), ..Record::default() });
        Ok(dir)
    }

    fn clone_once(&mut self, source: &Source, target: &Path) -> Result<(), String> {
        let unwritable = |error: io::Error| format!("Cannot write {}: {error}.", target.display());
        let staging = Staging::beside(target).map_err(unwritable)?;
        match self.fetched.get(&source.package) {
            Some(first) => copy_tree(&first.clone()?, &staging.path()).map_err(unwritable)?,
            None => {
                let outcome = git::fetch(source, &staging.path(), self.env);
                self.fetched
                    .insert(source.package.clone(), outcome.clone().map(|()| target.to_owned()));
                outcome?;
            }
        }
        staging.commit().map_err(unwritable)
    }
}

impl ModuleLocator for ModuleInstaller<'_> {
    fn locate(&mut self, request: &ModuleRequest) -> Result<String, Diagnostics> {
        let source = source_of(request)?;
        let installed = self.manifest.find(request, &source).map(str::to_owned);
        let cannot = |what| format!("Purlin cannot download modules from {what} yet.");
        match (installed, Fetcher::of(&source)) {
            (Ok(dir), _) if !self.upgrade => Ok(dir),
            (_, Ok(fetcher)) => {
                self.install(key(request.path), &source, fetcher).map_err(|reason| {
                    let detail = format!("Cannot install {}. {reason}", source.redacted());
                    Diagnostic::error("Module not fetched").at(request.span).detail(detail).into()
                })
            }
            (Ok(dir), Err(what)) => {
                let detail = cannot(what) + " The installed copy stays.";
                self.warnings.push(
                    Diagnostic::warning("Module not upgraded").at(request.span).detail(detail),
                );
                Ok(dir)
            }
            (Err(reason), Err(what)) => Err(Diagnostic::error("Unsupported module source")
                .at(request.span)
                .detail(format!("{reason} {}", cannot(what)))
                .hint(
                    "Install it with \"tofu get\" or \"terraform get\", whose work Purlin uses; or \
                     use a git source or a local path.",
                )
                .into()),
        }
    }
}

/// The ways in which a package can be had.
#[derive(Clone, Copy)]
enum Fetcher {
    Git,
    Folder,
}

impl Fetcher {
    /// An error names the kind of source.
    fn of(source: &Source) -> Result<Self, String> {
        match &source.kind {
            Kind::Registry => Err(format!("a registry ({})", source.package)),
            Kind::Remote(name) => match name.as_str() {
                "git" => Ok(Self::Git),
                "file" if local_path(source).is_file() => Err("archives".into()),
                "file" => Ok(Self::Folder),
                _ => Err(format!("{name} sources")),
            },
        }
    }
}

fn local_path(source: &Source) -> PathBuf {
    decoded(source.url().0.trim_start_matches("file://")).into()
}

fn link_folder(source: &Source, target: &Path) -> Result<(), String> {
    let folder = local_path(source);
    if !folder.is_absolute() || !folder.is_dir() {
        return Err("There is no such folder.".into());
    }
    link(&folder, target).map_err(|error| format!("Cannot link {}: {error}.", target.display()))
}

/// A `*` in `subdir` stands for the one folder at that level.
fn find_subdir(package: &Path, subdir: &str) -> Result<PathBuf, String> {
    let mut path = PathBuf::new();
    for name in subdir.split_terminator('/') {
        let here = package.join(&path);
        let fits = |candidate: &String| match name.split_once('*') {
            Some((start, end)) => {
                candidate != ".git"
                    && candidate.strip_prefix(start).is_some_and(|it| it.ends_with(end))
            }
            None => candidate == name,
        };
        let mut names = names_in(&here).unwrap_or_default();
        names.retain(|candidate| fits(candidate) && here.join(candidate).is_dir());
        match &names[..] {
            [only] => path.push(only),
            [] => return Err(format!("The package has no folder \"{subdir}\".")),
            _ => return Err(format!("Several folders in the package match \"{subdir}\".")),
        }
    }
    Ok(path)
}
