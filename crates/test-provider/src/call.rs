//! What every call does first: log itself, and suffer the faults that were asked for.

use std::time::Duration;

use bytes::Bytes;
use purlin_plugin::proto::{ClientCapabilities, Deferred, Diagnostic, DynamicValue};
use purlin_value::{Type, Value};
use serde_json::{Value as Json, json};

use crate::objects::with;
use crate::provider::Lab;
use crate::wire::{encode, error};

const NOISE_LEN: usize = 1 << 20;
const SLOWNESS: Duration = Duration::from_millis(35);

/// A call that is under way.
pub(crate) struct Call {
    faults: Vec<String>,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl Lab {
    /// `given` is an object whose fields go into the log.
    pub(crate) async fn call(&self, stage: &str, name: &str, mut given: Json) -> Call {
        // Read first, so that a test that has seen the event can change the faults.
        let faults = self.folder.faults(stage, name);
        given["pid"] = json!(std::process::id());
        given["label"] = json!(self.label());
        given["stage"] = json!(stage);
        given["name"] = json!(name);
        self.folder.log(&given);

        let mut diagnostics = Vec::new();
        let injected = |what| error(format!("Injected {what}"), format!("At {stage} of {name}."));
        for fault in &faults {
            match fault.as_str() {
                "error" | "partial" => diagnostics.push(injected("error")),
                "warning" => diagnostics
                    .push(Diagnostic { severity: Diagnostic::WARNING, ..injected("warning") }),
                "quote" => {
                    eprintln!("{}", serde_json::json!({"@message": format!("Logged {given}")}));
                    diagnostics.push(error("Injected error", format!("Given {given}.")));
                }
                "crash" => panic!("injected crash at {stage} of {name}"),
                "hang" => {
                    self.interrupted.cancelled().await;
                    diagnostics.push(injected("hang was interrupted"));
                }
                "wait" => {
                    while self.folder.faults(stage, name).contains(fault) {
                        tokio::time::sleep(Duration::from_millis(5)).await;
                    }
                }
                "slow" => tokio::time::sleep(SLOWNESS).await,
                "noise" => self.make_noise().await,
                "alter" | "crash-late" | "defer" | "defer-if-allowed" | "garbage" | "leak"
                | "legacy" | "no-blocks" | "null" | "null-blocks" | "replace" | "resize"
                | "unknown" => {}
                _ => panic!("there is no fault {fault:?}"),
            }
        }
        Call { faults, diagnostics }
    }

    /// Each output blocks unless the client reads it.
    async fn make_noise(&self) {
        let line = "x".repeat(NOISE_LEN);
        // OpenTofu stops reading standard output at a long line.
        print!("{}", format!("{}\n", &line[..1023]).repeat(NOISE_LEN / 1024));
        eprintln!("{line}");
        for piece in line.as_bytes().chunks(NOISE_LEN / 16).filter(|_| !self.minimal) {
            let _ = self.printed.0.send(Bytes::copy_from_slice(piece)).await;
        }
    }
}

impl Call {
    pub(crate) fn has(&self, fault: &str) -> bool {
        self.faults.iter().any(|injected| injected == fault)
    }

    /// Whether the call is to do nothing.
    pub(crate) fn failed(&self) -> bool {
        !self.has("partial")
            && self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Diagnostic::ERROR)
    }

    /// Suffers the faults that come between a change and its answer.
    pub(crate) async fn after_change(&self) {
        assert!(!self.has("crash-late"), "injected crash after a change");
        if self.has("slow") {
            tokio::time::sleep(SLOWNESS).await;
        }
    }

    pub(crate) fn deferral(&self, client: Option<ClientCapabilities>) -> Option<Deferred> {
        let is_allowed = client.is_some_and(|client| client.deferral_allowed);
        let defers = self.has("defer") || (is_allowed && self.has("defer-if-allowed"));
        defers.then_some(Deferred { reason: Deferred::ABSENT_PREREQUISITE })
    }

    /// Encodes the call's result, spoilt as asked.
    pub(crate) fn result(&self, mut object: Value, ty: &Type) -> Option<DynamicValue> {
        if self.has("garbage") {
            return Some(DynamicValue { msgpack: Bytes::from_static(&[0xc1]), json: Bytes::new() });
        }
        if self.failed() || self.has("null") {
            return encode(&Value::null(ty.clone()), ty);
        }
        for fault in &self.faults {
            object = match fault.as_str() {
                "alter" => with(&object, "value", |_| "altered".into()),
                "unknown" => with(&object, "value", |_| Value::unknown(Type::String)),
                "resize" => with(&object, "size", |_| Value::int(99)),
                "leak" => with(&object, "password", |_| "leaked".into()),
                "no-blocks" => with(&object, "list_block", |list| list.with_children(Vec::new())),
                "null-blocks" => with(&object, "list_block", |list| Value::null(list.ty().clone())),
                _ => object,
            };
        }
        encode(&object, ty)
    }
}
