//! Turns what a provider prints into `tracing` events.

use std::fmt::Write;

use purlin_value::Str;
use serde_json::{Map, Value};

/// Holds the provider's name if its logs are wanted.
#[derive(Clone)]
pub(crate) struct Log(Option<Str>);

impl Log {
    pub(crate) fn new(provider: Option<Str>) -> Self {
        Self(provider)
    }

    pub(crate) fn line(&self, line: &[u8]) {
        let Some(provider) = self.0.as_deref().filter(|_| !line.is_empty()) else { return };
        let (level, message) =
            serde_json::from_slice(line).map_or_else(|_| read_plain(line), read_record);
        match level.as_str() {
            "trace" => tracing::trace!(target: "provider", provider, "{message}"),
            "info" => tracing::info!(target: "provider", provider, "{message}"),
            "warn" => tracing::warn!(target: "provider", provider, "{message}"),
            "error" => tracing::error!(target: "provider", provider, "{message}"),
            _ => tracing::debug!(target: "provider", provider, "{message}"),
        }
    }
}

/// Reads the SDKs' JSON, where names that start with `@` describe the record itself.
fn read_record(record: Map<String, Value>) -> (String, String) {
    let text = |name| record.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
    let mut message = text("@message");
    for (name, value) in record.iter().filter(|(name, _)| !name.starts_with('@')) {
        let _ = write!(message, " {name}={value}");
    }
    (text("@level"), message)
}

/// Reads a line such as `2024/01/02 03:04:05 [WARN] text`.
fn read_plain(line: &[u8]) -> (String, String) {
    let line = String::from_utf8_lossy(line);
    let level = line
        .split_once('[')
        .and_then(|(_, rest)| rest.split_once(']'))
        .map_or("", |(level, _)| level);
    (level.to_lowercase(), line.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_and_fields_are_read() {
        let record =
            serde_json::from_str(r#"{"@level":"warn","@message":"slow","@caller":"x","tries":3}"#)
                .unwrap();
        assert_eq!(read_record(record), ("warn".into(), "slow tries=3".into()));
        assert_eq!(read_plain(b"03:04:05 [ERROR] no").0, "error");
    }
}
