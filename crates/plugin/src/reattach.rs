//! Reads `TF_REATTACH_PROVIDERS`, which names providers that are already running under a debugger or a test.

use std::collections::BTreeMap;

use purlin_model::ProviderAddr;
use purlin_syntax::Diagnostic;
use serde::Deserialize;

use crate::launch::{Address, Endpoint};
use crate::proto::Protocol;

/// The providers that the text of `TF_REATTACH_PROVIDERS` names, which need not be installed.
pub fn reattached_providers(text: &str) -> Result<Vec<ProviderAddr>, Diagnostic> {
    Ok(parse(text)?.into_iter().map(|(provider, _)| provider).collect())
}

pub(crate) fn parse(text: &str) -> Result<Vec<(ProviderAddr, Endpoint)>, Diagnostic> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let invalid =
        |detail: String| Diagnostic::error("Invalid TF_REATTACH_PROVIDERS").detail(detail);
    let entries: BTreeMap<String, Entry> = serde_json::from_str(text)
        .map_err(|error| invalid(format!("It is not what a provider prints: {error}.")))?;
    let read = |(source, entry): (String, Entry)| {
        let provider =
            source.parse().map_err(|error| invalid(format!("In {source:?}: {error}")))?;
        Ok((
            provider,
            entry.endpoint().map_err(|reason| invalid(format!("In {source:?}, {reason}.")))?,
        ))
    };
    entries.into_iter().map(read).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    protocol: Option<String>,
    #[serde(default)]
    protocol_version: u64,
    addr: EntryAddress,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EntryAddress {
    network: String,
    string: String,
}

impl Entry {
    fn endpoint(self) -> Result<Endpoint, String> {
        if let Some(other) = self.protocol.filter(|protocol| protocol != "grpc") {
            return Err(format!("the protocol {other:?} is not \"grpc\""));
        }
        // Providers that predate the field speak version 5.
        let version = if self.protocol_version == 0 { 5 } else { self.protocol_version };
        let protocol = Protocol::from_version(version)
            .ok_or(format!("protocol version {version} is not 5 or 6"))?;
        Ok(Endpoint { protocol, address: Address::new(&self.addr.network, &self.addr.string)? })
    }
}
