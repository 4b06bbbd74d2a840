//! Tells the observer when an operation starts and ends, and which object it concerns.

use std::time::Instant;

use purlin_model::{Event, ObjectAddr, ObjectId, Operation};
use purlin_value::{Kind, Value};

use crate::session::Session;

/// An operation that users have been told has started.
pub(crate) struct Progress<'a> {
    session: &'a Session,
    pub(crate) addr: &'a ObjectAddr,
    operation: Operation,
    started: Instant,
}

impl<'a> Progress<'a> {
    pub(crate) fn start(
        session: &'a Session,
        addr: &'a ObjectAddr,
        operation: Operation,
        id: Option<ObjectId>,
    ) -> Self {
        session.context.observer.event(Event::Started { addr, operation, id: id.as_ref() });
        Self { session, addr, operation, started: Instant::now() }
    }

    pub(crate) fn finish(self, id: Option<ObjectId>) {
        let Self { session, addr, operation, started } = self;
        session.context.observer.event(Event::Finished {
            addr,
            operation,
            id: id.as_ref(),
            elapsed: started.elapsed(),
        });
    }

    pub(crate) fn fail(self) {
        let Self { session, addr, operation, started } = self;
        session.context.observer.event(Event::Failed {
            addr,
            operation,
            elapsed: started.elapsed(),
        });
    }
}

/// What people recognise an object by, unless it gives away a secret. The value must carry its marks.
pub(crate) fn object_id(object: &Value) -> Option<ObjectId> {
    let shown = |attribute| match object.get(attribute).filter(|value| !value.is_marked())?.kind() {
        Kind::String(text) if !object.is_marked() && !echoes_secret(text, object, false) => {
            Some(ObjectId { attribute, value: text.clone() })
        }
        _ => None,
    };
    shown("id").or_else(|| shown("name"))
}

/// Providers often build an id from an argument, and marks do not pass through them.
fn echoes_secret(text: &str, value: &Value, is_secret: bool) -> bool {
    /// A shorter secret turns up inside ids by chance.
    const MIN_CONTAINED: usize = 6;
    let is_secret = is_secret || value.is_marked();
    match value.as_str() {
        Some(part) => {
            is_secret && (part == text || (part.len() >= MIN_CONTAINED && text.contains(part)))
        }
        None if !is_secret && value.deep_marks().is_empty() => false,
        None => value.children().iter().any(|child| echoes_secret(text, child, is_secret)),
    }
}
