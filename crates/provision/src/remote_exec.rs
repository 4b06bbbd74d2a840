//! The `remote-exec` provisioner, which copies scripts to a machine and runs them.

use std::sync::Arc;

use async_trait::async_trait;
use purlin_model::{Attribute, Block, Problem, ProvisionRequest, Provisioner};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Type, Value};

use crate::Local;
use crate::arguments::{Arguments, block};
use crate::lines::{Lines, Output};
use crate::ssh::{Content, Exit, Platform, Session, Upload, with_session};

/// Scripts often hold secrets, and by default go to a folder that everyone can list.
const MODE: u32 = 0o700;

pub(crate) struct RemoteExec {
    local: Arc<Local>,
    schema: Block,
}

#[async_trait]
impl Provisioner for RemoteExec {
    fn schema(&self) -> &Block {
        &self.schema
    }

    fn validate(&self, config: &Value) -> Vec<Problem> {
        Arguments(config).require_one_of("remote-exec", &["inline", "script", "scripts"])
    }

    async fn run(&self, request: ProvisionRequest<'_>) -> Diagnostics {
        if let Some(problem) = self.validate(&request.config).pop() {
            return problem.diagnostic.into();
        }
        let mut scripts = match self.scripts(Arguments(&request.config)) {
            Ok(scripts) => scripts.into_iter(),
            Err(reason) => return not_started(reason).into(),
        };
        // A script may end the connection, as by a reboot. The next then gets a new one.
        loop {
            let (output, rest) = (request.output, &mut scripts);
            let run_some = async move |session: &Session| {
                for script in rest {
                    if !run_script(session, script, output).await? {
                        break;
                    }
                }
                Ok(())
            };
            let problems = with_session(&request, &self.local, run_some).await;
            if problems.has_errors() || scripts.as_slice().is_empty() {
                return problems;
            }
        }
    }
}

impl RemoteExec {
    pub(crate) fn new(local: Arc<Local>) -> Self {
        let schema = block([
            ("inline", Attribute::optional(Type::list(Type::String))),
            ("script", Attribute::optional(Type::String)),
            ("scripts", Attribute::optional(Type::list(Type::String))),
        ]);
        Self { local, schema }
    }

    fn scripts(&self, arguments: Arguments<'_>) -> Result<Vec<Vec<u8>>, String> {
        if let Some(inline) = arguments.get("inline") {
            let lines = texts(inline.children()).ok_or("A line of inline is null or empty.")?;
            return Ok(vec![(lines.join("\n") + "\n").into()]);
        }
        let listed = arguments.get("scripts").map(Value::children);
        let paths =
            listed.or(arguments.get("script").map(std::slice::from_ref)).unwrap_or_default();
        let read = |(position, path)| {
            let script = std::fs::read(self.local.working_dir.join(path));
            script.map_err(|error| format!("Cannot read script number {position}: {error}."))
        };
        (1..).zip(texts(paths).ok_or("The path of a script is null or empty.")?).map(read).collect()
    }
}

fn texts(values: &[Value]) -> Option<Vec<&str>> {
    values.iter().map(|value| value.as_str().filter(|text| !text.is_empty())).collect()
}

/// Gives whether the session still works afterwards.
async fn run_script(
    session: &Session,
    mut script: Vec<u8>,
    output: Output<'_>,
) -> Result<bool, Diagnostic> {
    let platform = session.connection.platform;
    let random = getrandom::u32().map_err(|error| not_started(error.to_string()))? >> 1;
    let mut path = session.connection.script_path.replace("%RAND%", &random.to_string());
    if platform == Platform::Unix && !path.starts_with('/') {
        path.insert_str(0, "./");
    }
    if platform == Platform::Unix && !script.starts_with(b"#!") {
        script.splice(..0, *b"#!/bin/sh\n");
    }
    let word = platform.quote(&path);
    let word = word.ok_or_else(|| not_started("The script_path cannot be quoted.".into()))?;
    let put = |bytes| Upload::file(&path, Content::Bytes(bytes), MODE);
    session.upload(put(script), output).await.map_err(not_started)?;

    let mut lines = Lines::new(output);
    let mut exit = Exit::Status(0);
    if platform == Platform::Unix {
        // A file that was already there has kept its mode.
        exit = session.run(&format!("chmod {MODE:o} {word}"), &mut lines).await;
    }
    if exit == Exit::Status(0) {
        exit = session.run(&word, &mut lines).await;
    }
    let tail = lines.finish();
    if exit != Exit::Status(0) {
        return Err(
            Diagnostic::error(format!("The remote-exec script failed ({exit})")).detail(tail)
        );
    }
    // Emptying works on every platform. It fails when the script has begun a reboot.
    Ok(session.upload(put(Vec::new()), &|_| {}).await.is_ok())
}

fn not_started(reason: String) -> Diagnostic {
    Diagnostic::error("The remote-exec script did not start").detail(reason)
}
