//! The `file` provisioner, which copies a file, a folder or some text to a machine.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use purlin_model::{Attribute, Block, Problem, ProvisionRequest, Provisioner};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Type, Value};

use crate::Local;
use crate::arguments::{Arguments, block};
use crate::ssh::{Content, Session, Upload, with_session};

const MODE: u32 = 0o644;

pub(crate) struct File {
    local: Arc<Local>,
    schema: Block,
}

#[async_trait]
impl Provisioner for File {
    fn schema(&self) -> &Block {
        &self.schema
    }

    fn validate(&self, config: &Value) -> Vec<Problem> {
        Arguments(config).require_one_of("file", &["source", "content"])
    }

    async fn run(&self, request: ProvisionRequest<'_>) -> Diagnostics {
        if let Some(problem) = self.validate(&request.config).pop() {
            return problem.diagnostic.into();
        }
        let failed = |reason: String| Diagnostic::error("The file was not copied").detail(reason);
        let upload = match self.upload(Arguments(&request.config)) {
            Ok(upload) => upload,
            Err(reason) => return failed(reason).into(),
        };
        let output = request.output;
        let copy =
            async move |session: &Session| session.upload(upload, output).await.map_err(failed);
        with_session(&request, &self.local, copy).await
    }
}

impl File {
    pub(crate) fn new(local: Arc<Local>) -> Self {
        let schema = block([
            ("content", Attribute::optional(Type::String)),
            ("destination", Attribute::required(Type::String)),
            ("source", Attribute::optional(Type::String)),
        ]);
        Self { local, schema }
    }

    fn upload(&self, arguments: Arguments<'_>) -> Result<Upload, String> {
        let destination =
            arguments.text("destination").ok_or("The destination must not be empty.")?;
        if let Some(content) = arguments.get("content").and_then(Value::as_str) {
            return Ok(Upload::file(destination, Content::Bytes(content.into()), MODE));
        }
        let source = arguments.text("source").ok_or("The source must not be empty.")?;
        self.upload_of(source, destination)
            .map_err(|error| format!("Cannot read the source: {error}."))
    }

    fn upload_of(&self, source: &str, destination: &str) -> io::Result<Upload> {
        let path = self.resolve(source);
        let metadata = path.metadata()?;
        if metadata.is_dir() {
            // A slash at the end means the folder's contents, without the folder.
            let contents_only = source.ends_with('/') || source.ends_with("/.");
            let name = Path::new(source).file_name().filter(|_| !contents_only);
            Upload::tree(destination, &path, name)
        } else if metadata.is_file() {
            Ok(Upload::file(destination, Content::File(path), MODE))
        } else {
            Err(io::Error::other("it is a socket, a pipe or a device"))
        }
    }

    fn resolve(&self, source: &str) -> PathBuf {
        match (Path::new(source).strip_prefix("~"), self.local.variable("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => self.local.working_dir.join(source),
        }
    }
}
