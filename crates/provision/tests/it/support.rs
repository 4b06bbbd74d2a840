//! Runs provisioners in a scratch folder.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use purlin_model::{Block, ProvisionRequest, Provisioners};
use purlin_provision::BuiltinProvisioners;
use purlin_testkit::sshd::{PASSWORD, Sshd, USER};
use purlin_value::json;
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

pub(crate) struct Workstation {
    folder: TempDir,
    pub(crate) env: Vec<(OsString, OsString)>,
    /// A line of output that holds this interrupts the run. By default, a failed login does.
    pub(crate) interrupt_at: &'static str,
}

impl Workstation {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let env =
            vec![("PATH".into(), "/usr/bin:/bin".into()), ("HOME".into(), folder.path().into())];
        Self { folder, env, interrupt_at: "Trying again" }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// A null `connection` stands for none.
    pub(crate) async fn run(&self, name: &str, config: Json, connection: &Json) -> Outcome {
        let provisioners = BuiltinProvisioners::new(self.path(""), self.env.clone());
        let provisioner = provisioners.get(name).unwrap();
        let decode =
            |fields: &Json, block: &Block| json::decode(&fields.to_string(), block.ty()).unwrap();
        let (lines, cancel) = (Mutex::new(String::new()), CancellationToken::new());
        let request = ProvisionRequest {
            config: decode(&config, provisioner.schema()),
            connection: connection
                .is_object()
                .then(|| decode(connection, provisioners.connection_schema())),
            output: &|line| {
                lines.lock().unwrap().extend([line, "\n"]);
                if line.contains(self.interrupt_at) {
                    cancel.cancel();
                }
            },
            cancel: &cancel,
        };
        let diagnostics = provisioner.run(request).await;
        Outcome {
            failed: diagnostics.has_errors(),
            problems: diagnostics
                .into_iter()
                .map(|it| format!("{}: {}\n", it.summary, it.detail))
                .collect(),
            output: lines.into_inner().unwrap(),
        }
    }

    pub(crate) async fn inline(&self, line: &str, connection: &Json) -> Outcome {
        self.run("remote-exec", json!({ "inline": [line] }), connection).await
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    failed: bool,
    pub(crate) problems: String,
    pub(crate) output: String,
}

impl Outcome {
    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        assert!(!self.failed, "{self:#?}");
        self
    }

    /// Expects `text` among the problems or in the output.
    #[track_caller]
    pub(crate) fn shows(self, text: &str) -> Self {
        assert!(
            self.problems.contains(text) || self.output.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub(crate) fn fails_with(self, text: &str) -> Self {
        assert!(self.failed, "{self:#?}");
        self.shows(text)
    }
}

/// A `connection` block for the server, with a password unless `more` takes it away.
pub(crate) fn to(server: &Sshd, more: Json) -> Json {
    let mut connection = json!({
        "host": "127.0.0.1",
        "port": server.port,
        "user": USER,
        "password": PASSWORD,
        "script_path": server.path("home/script_%RAND%"),
    });
    connection.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    connection
}

/// Polls for at most a minute, which only keeps a broken test from hanging.
pub(crate) async fn until(done: impl Fn() -> bool) {
    for _ in 0..6000 {
        if done() {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    panic!("gave up waiting");
}
