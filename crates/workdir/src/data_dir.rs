//! The root module's data folder, `.terraform`.

use std::path::PathBuf;

use purlin_syntax::Diagnostic;

use crate::{Workdir, io_error};

impl Workdir {
    /// `.terraform`, as users see it: usually relative to the root module.
    pub fn data_dir(&self) -> PathBuf {
        self.settings.env.path("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into())
    }

    /// Replaces a file in the data folder, so that a reader sees all of it or none.
    pub(crate) fn write_data_file(&self, name: &str, content: &str) -> Result<(), Diagnostic> {
        let folder = self.path(self.data_dir());
        let write = || {
            std::fs::create_dir_all(&folder)?;
            let draft = folder.join(format!(".{name}.{}", uuid::Uuid::new_v4().simple()));
            std::fs::write(&draft, content)?;
            std::fs::rename(draft, folder.join(name))
        };
        write().map_err(|cause| io_error("write a file", &self.data_dir().join(name), &cause))
    }

    /// The text of a file in the data folder, if it is there.
    pub(crate) fn read_data_file(&self, name: &str) -> Result<Option<String>, Diagnostic> {
        let path = self.data_dir().join(name);
        match std::fs::read_to_string(self.path(&path)) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|cause| io_error("read a file", &path, &cause)),
        }
    }
}
