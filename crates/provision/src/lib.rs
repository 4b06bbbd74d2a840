//! The built-in provisioners: `local-exec`, and `remote-exec` and `file` over SSH.
//!
//! Invariant: an error never quotes the configuration, which may be sensitive. Commands, hosts and
//! paths appear only in the output, which the caller can hide, or in a detail that repeats its end.

mod arguments;
mod connection;
mod file;
mod lines;
mod local_exec;
mod remote_exec;
mod ssh;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

use purlin_model::{Block, Provisioner, Provisioners};

/// The provisioners of one working folder.
pub struct BuiltinProvisioners {
    provisioners: BTreeMap<&'static str, Arc<dyn Provisioner>>,
    connection_schema: Block,
}

/// The machine that Purlin runs on, as provisioners see it.
struct Local {
    working_dir: PathBuf,
    env: BTreeMap<OsString, OsString>,
}

impl Local {
    /// `None` if it is unset or empty.
    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }
}

impl BuiltinProvisioners {
    /// Relative paths start at `working_dir`, and `env` is the whole environment of local commands.
    pub fn new(working_dir: PathBuf, env: Vec<(OsString, OsString)>) -> Self {
        let local = Arc::new(Local { working_dir, env: env.into_iter().collect() });
        let provisioners: [(_, Arc<dyn Provisioner>); _] = [
            ("file", Arc::new(file::File::new(local.clone()))),
            ("local-exec", Arc::new(local_exec::LocalExec::new(local.clone()))),
            ("remote-exec", Arc::new(remote_exec::RemoteExec::new(local))),
        ];
        Self { provisioners: provisioners.into(), connection_schema: connection::schema() }
    }
}

impl Provisioners for BuiltinProvisioners {
    fn get(&self, name: &str) -> Option<Arc<dyn Provisioner>> {
        self.provisioners.get(name).cloned()
    }

    fn names(&self) -> Vec<&'static str> {
        self.provisioners.keys().copied().collect()
    }

    fn connection_schema(&self) -> &Block {
        &self.connection_schema
    }
}
