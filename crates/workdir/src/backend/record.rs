//! `.terraform/terraform.tfstate`, in which `init` records the backend. OpenTofu shares it.

use std::collections::BTreeMap;

use purlin_backend::LocalConfig;
use purlin_syntax::Diagnostic;
use purlin_value::go_quote;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Arguments, LOCAL, unsupported};
use crate::Workdir;

const NAME: &str = "terraform.tfstate";
const VERSION: u64 = 3;

#[derive(Clone, PartialEq)]
pub(super) struct Record {
    /// With those of `-backend-config`.
    pub(super) arguments: Arguments,
    /// Of the arguments in the `backend` block alone.
    block_hash: u64,
}

impl Record {
    pub(super) fn new(declared: &Arguments, arguments: Arguments) -> Self {
        Self { arguments, block_hash: hash(declared) }
    }

    /// Whether a block with these arguments needs no new `init`.
    pub(super) fn stands_for(&self, declared: &Arguments) -> bool {
        self.block_hash == hash(declared) || self.arguments == *declared
    }
}

/// OpenTofu's checksum of a backend block, which `either_program_uses_the_backend_that_the_other_initialised` pins.
fn hash(declared: &Arguments) -> u64 {
    let mut text = format!("<\"{LOCAL}\";<");
    for argument in &declared.0 {
        match argument {
            Some(value) => go_quote(value, &mut text),
            None => text.push('~'),
        }
        text.push(';');
    }
    crc32fast::hash((text + ">;>").as_bytes()).into()
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<StoredBackend>,
}

#[derive(Serialize, Deserialize)]
struct StoredBackend {
    #[serde(rename = "type")]
    kind: String,
    config: Option<BTreeMap<String, Json>>,
    hash: u64,
}

impl Workdir {
    pub(super) fn read_record(&self) -> Result<Option<Record>, Diagnostic> {
        let Some(text) = self.read_data_file(NAME)?.filter(|text| !text.trim().is_empty()) else {
            return Ok(None);
        };
        let reconfigure = "Run \"purlin init -reconfigure\" to set up the backend that the configuration declares.";
        // The parser's message is left out: it can quote another backend's credentials.
        let stored = serde_json::from_str::<StoredFile>(&text)
            .ok()
            .filter(|stored| stored.version == VERSION);
        let stored = stored.ok_or_else(|| {
            let detail = format!(
                "{} is damaged, or comes from a newer program.",
                self.data_dir().join(NAME).display()
            );
            Diagnostic::error("Cannot tell which backend holds the state")
                .detail(detail)
                .hint(reconfigure)
        })?;
        let Some(backend) = stored.backend.filter(|backend| !backend.kind.is_empty()) else {
            return Ok(None);
        };
        if backend.kind != LOCAL {
            return Err(unsupported(&backend.kind)
                .hint(format!("This folder was set up for it. {reconfigure}")));
        }
        let config = backend.config.unwrap_or_default();
        let arguments =
            LocalConfig::ARGUMENTS.map(|name| Some(config.get(name)?.as_str()?.to_owned()));
        Ok(Some(Record { arguments: Arguments(arguments), block_hash: backend.hash }))
    }

    pub(super) fn write_record(&self, record: Option<Record>) -> Result<(), Diagnostic> {
        if record.is_none() && !self.path(self.data_dir()).join(NAME).exists() {
            return Ok(());
        }
        let backend = record.map(|record| {
            let config = LocalConfig::ARGUMENTS
                .map(str::to_owned)
                .into_iter()
                .zip(record.arguments.0.map(Json::from));
            StoredBackend {
                kind: LOCAL.to_owned(),
                config: Some(config.collect()),
                hash: record.block_hash,
            }
        });
        let text = serde_json::to_string_pretty(&StoredFile { version: VERSION, backend });
        self.write_data_file(NAME, &(text.expect("the keys are strings") + "\n"))
    }
}
