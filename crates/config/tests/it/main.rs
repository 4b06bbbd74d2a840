mod inputs;
mod loading;
mod problems;

use std::fs;
use std::sync::Arc;

use purlin_config::*;
use purlin_functions::NoHost;
use purlin_lang::Functions;
use purlin_syntax::{Diagnostics, Sources};

/// A root module in a temporary folder.
struct Folder {
    dir: tempfile::TempDir,
    files: DiskFiles,
    functions: Functions,
}

impl Folder {
    fn new(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = dir.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let sources = Sources::default();
        let files = DiskFiles::new(dir.path(), sources.clone());
        Self { dir, files, functions: Functions::new(Arc::new(NoHost), sources) }
    }

    fn options(&self) -> LoadOptions<'_> {
        LoadOptions {
            files: &self.files,
            functions: &self.functions,
            workspace: "default",
            version_policy: VersionPolicy::Error,
            purpose: Purpose::Validate,
        }
    }

    fn load(&self, options: LoadOptions) -> (Option<Config>, Diagnostics) {
        let mut problems = Diagnostics::new();
        (Loader::new(options).load(".", &mut Vendored, &|_| Ok(None), &mut problems), problems)
    }

    fn config(&self) -> Config {
        let (config, problems) = self.load(self.options());
        config.unwrap_or_else(|| panic!("{problems:#?}"))
    }

    fn tests(&self, dir: &str, problems: &mut Diagnostics) -> Option<Vec<TestFile>> {
        Loader::new(self.options()).load_tests(dir, &mut Vendored, &|_| Ok(None), problems)
    }

    /// One line for each problem.
    fn describe(&self, problems: &Diagnostics) -> String {
        let lines = problems.iter().map(|problem| {
            let place = problem.span.map(|span| self.files.sources().place(span) + ": ");
            format!("{}{:?}: {}\n", place.unwrap_or_default(), problem.severity, problem.summary)
        });
        lines.collect()
    }
}

/// Finds every remote module in `vendor/`, by its source.
struct Vendored;

impl ModuleLocator for Vendored {
    fn locate(&mut self, request: &ModuleRequest) -> Result<String, Diagnostics> {
        Ok(format!("vendor/{}", request.source))
    }
}
