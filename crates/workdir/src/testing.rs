//! Gets a module's tests ready to run.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path};

use purlin_config::{Purpose, TestFile};
use purlin_model::State;
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_testing::Suite;
use tokio_util::sync::CancellationToken;

use crate::load::{HERE, Loaded};
use crate::providers::requirements;
use crate::run::both;
use crate::{Outcome, Workdir, io_error};

pub struct TestOptions {
    pub test_dir: String,
    /// The files to run; if empty, all.
    pub filter: Vec<String>,
    pub verbose: bool,
    /// See [`Suite::abort`].
    pub abort: CancellationToken,
}

impl Workdir {
    /// Opens neither the backend nor the state.
    pub async fn tests(&self, options: TestOptions) -> Outcome<Suite> {
        let TestOptions { test_dir, filter, verbose, abort } = options;
        let installed = self.start_providers();
        let loaded = self.blocking(move |workdir| {
            let mut loaded = workdir.load(HERE, Purpose::Test, Some(&test_dir))?;
            let mut problems = select(&mut loaded.tests, &filter);
            if !same_path(&test_dir, HERE) {
                loaded.inputs.add_folder(&workdir.files(), &test_dir, &mut problems);
            }
            workdir.check(problems).map(|()| loaded)
        });
        let (Loaded { config, tests, inputs }, installed) = both(loaded.await, installed.await)?;
        let required = requirements(&config, &tests, &State::default());
        let context = self.context_requiring(config, required, &installed).await?;
        let workdir = self.clone();
        let keep = Box::new(move |state: &State| workdir.keep_test_state(state));
        Ok(Suite { context, abort, files: tests, inputs, verbose, keep })
    }

    /// Never replaces a file: an earlier one may be the only record of other objects.
    fn keep_test_state(&self, state: &State) -> Result<String, Diagnostic> {
        let text = purlin_backend::encode_state(state)?;
        let (mut name, mut count) = ("errored_test.tfstate".to_owned(), 1);
        loop {
            let file =
                OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.path(&name));
            match file
                .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
            {
                Ok(()) => return Ok(name),
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => count += 1,
                Err(cause) => return Err(io_error("save the state", Path::new(&name), &cause)),
            }
            name = format!("errored_test.{count}.tfstate");
        }
    }
}

fn select(files: &mut Vec<TestFile>, filter: &[String]) -> Diagnostics {
    let names = || files.iter().map(|file| &file.name);
    let unmatched = filter.iter().filter(|wanted| !names().any(|name| same_path(name, wanted)));
    let warnings = unmatched.map(|wanted| {
        Diagnostic::warning("Unknown test file")
            .detail(format!(
                "-filter names {wanted}, but no test file has that path from the root module."
            ))
            .suggest(wanted, names())
    });
    let warnings = warnings.collect();
    files.retain(|file| {
        filter.is_empty() || filter.iter().any(|wanted| same_path(&file.name, wanted))
    });
    warnings
}

fn same_path(a: &str, b: &str) -> bool {
    let parts = |path| Path::new(path).components().filter(|part| *part != Component::CurDir);
    parts(a).eq(parts(b))
}
