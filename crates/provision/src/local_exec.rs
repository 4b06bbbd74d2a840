//! The `local-exec` provisioner, which runs a command on this machine.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use purlin_model::{Attribute, Block, Problem, ProvisionRequest, Provisioner};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Type, Value, go_quote};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::Local;
use crate::arguments::{Arguments, block};
use crate::lines::Lines;

/// How long an interrupted command gets to clean up.
const TERMINATION_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for more output after the command has ended; a background child can keep the pipe open for ever.
const OUTPUT_GRACE: Duration = Duration::from_millis(250);

pub(crate) struct LocalExec {
    local: Arc<Local>,
    schema: Block,
}

#[async_trait]
impl Provisioner for LocalExec {
    fn schema(&self) -> &Block {
        &self.schema
    }

    fn validate(&self, _config: &Value) -> Vec<Problem> {
        Vec::new()
    }

    async fn run(&self, request: ProvisionRequest<'_>) -> Diagnostics {
        self.execute(request).await.err().into_iter().collect()
    }
}

impl LocalExec {
    pub(crate) fn new(local: Arc<Local>) -> Self {
        let schema = block([
            ("command", Attribute::required(Type::String)),
            ("environment", Attribute::optional(Type::map(Type::String))),
            ("interpreter", Attribute::optional(Type::list(Type::String))),
            ("quiet", Attribute::optional(Type::Bool)),
            ("working_dir", Attribute::optional(Type::String)),
        ]);
        Self { local, schema }
    }

    async fn execute(&self, request: ProvisionRequest<'_>) -> Result<(), Diagnostic> {
        let arguments = Arguments(&request.config);
        let cannot_start = |reason: String| {
            Diagnostic::error("The local-exec command did not start").detail(reason)
        };
        let interrupted = || Diagnostic::error("The local-exec command was interrupted");
        let words = command_line(arguments)
            .ok_or_else(|| cannot_start("The command must not be empty.".into()))?;
        if request.cancel.is_cancelled() {
            return Err(interrupted());
        }
        let quiet = arguments.flag("quiet") == Some(true);
        (request.output)(&if quiet {
            "Executing: (hidden by quiet = true)".into()
        } else {
            announcement(&words)
        });

        let command = self.command(arguments, &words).map_err(cannot_start)?;
        let started = Running::start(command);
        let running = started
            .map_err(|error| cannot_start(format!("Cannot run the interpreter: {error}.")))?;
        let mut lines = Lines::new(request.output);
        let status = running.wait(&mut lines, request.cancel).await;
        let tail = lines.finish();
        match status {
            Some(Ok(status)) if status.success() => Ok(()),
            Some(Ok(status)) => {
                Err(Diagnostic::error(format!("The local-exec command failed ({status})"))
                    .detail(tail))
            }
            Some(Err(error)) => {
                Err(Diagnostic::error("The local-exec command was lost").detail(error.to_string()))
            }
            None => Err(interrupted()),
        }
    }

    fn command(&self, arguments: Arguments<'_>, words: &[&str]) -> Result<Command, String> {
        let folder = self.local.working_dir.join(arguments.text("working_dir").unwrap_or("."));
        if !folder.is_dir() {
            return Err("Its working_dir is not a folder.".into());
        }
        let mut command = Command::new(self.find_program(words[0]));
        command
            .arg0(words[0])
            .args(&words[1..])
            .current_dir(folder)
            .env_clear()
            .envs(&self.local.env);
        let variables = arguments.get("environment").and_then(Value::fields).unwrap_or_default();
        command.envs(variables.iter().filter_map(|(name, value)| Some((&**name, value.as_str()?))));
        Ok(command)
    }

    /// As in OpenTofu, a `PATH` in `environment` is the command's own, and does not pick the interpreter.
    fn find_program(&self, name: &str) -> PathBuf {
        let search = self.local.variable("PATH").filter(|_| !name.contains('/'));
        let is_program = |path: &PathBuf| {
            path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
        };
        let folders = search
            .into_iter()
            .flat_map(std::env::split_paths)
            .filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(name)).find(is_program).unwrap_or_else(|| name.into())
    }
}

/// The interpreter and its arguments, then the command.
fn command_line(arguments: Arguments<'_>) -> Option<Vec<&str>> {
    let interpreter = arguments.get("interpreter").map_or(&[][..], Value::children);
    let mut words: Vec<_> = interpreter.iter().filter_map(Value::as_str).collect();
    if interpreter.is_empty() {
        words.extend(["/bin/sh", "-c"]);
    }
    words.push(arguments.text("command")?);
    Some(words)
}

fn announcement(words: &[&str]) -> String {
    let mut text = String::from("Executing: [");
    for (position, word) in words.iter().enumerate() {
        text.push_str(if position == 0 { "" } else { " " });
        go_quote(word, &mut text);
    }
    text + "]"
}

/// A command with both outputs on one pipe, so that their order is kept.
///
/// It stays in our process group: it can then prompt at the terminal, and ends with a cancelled job.
struct Running {
    child: Child,
    pipe: Receiver,
}

impl Running {
    fn start(mut command: Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let pipe = Receiver::from_owned_fd(reader.into())?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        Ok(Self { child: command.kill_on_drop(true).spawn()?, pipe })
    }

    /// `None` if it was interrupted.
    async fn wait(
        self,
        lines: &mut Lines<'_>,
        cancel: &CancellationToken,
    ) -> Option<io::Result<ExitStatus>> {
        let Self { mut child, mut pipe } = self;
        let end = async {
            let status = cancel.run_until_cancelled(child.wait()).await;
            if status.is_none() {
                terminate(&mut child).await;
            }
            status
        };
        let keep_reading = async {
            forward(&mut pipe, lines).await;
            std::future::pending().await
        };
        let status = tokio::select! {
            status = end => status,
            never = keep_reading => never,
        };
        if timeout(OUTPUT_GRACE, forward(&mut pipe, lines)).await.is_err() {
            // Closing the pipe would kill the background child at its next write.
            tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
        }
        status
    }
}

async fn forward(pipe: &mut Receiver, lines: &mut Lines<'_>) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        lines.push(&buffer[..length]);
    }
}

async fn terminate(child: &mut Child) {
    if let Some(id) = child.id().and_then(|id| id.try_into().ok()) {
        // SAFETY: sending a signal touches no memory, and the id is ours until the child is reaped.
        unsafe { libc::kill(id, libc::SIGTERM) };
    }
    if timeout(TERMINATION_GRACE, child.wait()).await.is_err() {
        let _ = child.kill().await;
    }
}
