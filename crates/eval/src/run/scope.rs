//! The scope in which a node's expressions evaluate, once what they refer to is ready.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use purlin_functions::CallError;
use purlin_lang::{BlockExpr, Functions, Scope};
use purlin_model::InstanceKey;
use purlin_syntax::ast::{Expr, Ident, Step};
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Marks, Type, Value};
use tokio::sync::SemaphorePermit;

use super::frame::Frame;
use super::{Evaluation, Failed, Phase};
use crate::NodeId;
use crate::program::{References, Subject};

/// What `count` and `each` stand for.
#[derive(Clone)]
pub(super) struct Repeat {
    pub(super) key: InstanceKey,
    pub(super) value: Value,
}

impl Repeat {
    /// Outside a repeated block, or for any instance of one.
    pub(super) const NONE: Self = Self { key: InstanceKey::None, value: Value::dynamic() };
}

/// The values of the parts that are the same for every instance, so that each is evaluated once.
#[derive(Default)]
pub(super) struct Memo(Box<[(Span, OnceLock<Value>)]>);

impl Memo {
    pub(super) fn new(sorted: &[Span]) -> Self {
        Self(sorted.iter().map(|span| (*span, OnceLock::new())).collect())
    }
}

pub(super) struct Bound<'a> {
    pub(super) run: &'a Evaluation,
    pub(super) frame: &'a Frame,
    pub(super) references: &'a References,
    /// By reference: its value, and how many steps after the subject's name went into it.
    pub(super) values: Vec<Option<(Value, usize)>>,
    pub(super) repeat: Repeat,
    pub(super) self_object: Option<Value>,
    pub(super) memo: Option<&'a Memo>,
    pub(super) read_deferred: AtomicBool,
}

impl<'a> Bound<'a> {
    pub(super) fn new(
        run: &'a Evaluation,
        frame: &'a Frame,
        references: &'a References,
        repeat: Repeat,
    ) -> Self {
        let values = vec![None; references.list().len()];
        Self {
            run,
            frame,
            references,
            values,
            repeat,
            self_object: None,
            memo: None,
            read_deferred: false.into(),
        }
    }

    /// For the node's own expressions, which belong to no instance.
    pub(super) fn of_node(run: &'a Evaluation, frame: &'a Frame, node: NodeId) -> Self {
        Self::new(run, frame, &run.0.program.nodes[node.index()].references, Repeat::NONE)
    }

    pub(super) fn sharing(self, memo: &'a Memo) -> Self {
        Self { memo: Some(memo), ..self }
    }

    /// To be held while evaluating, and never while waiting for another node. A provider's function
    /// blocks its thread, and with every thread blocked none would be left to read the answer.
    pub(super) async fn turn(&self) -> Option<SemaphorePermit<'a>> {
        self.run.0.turns.acquire().await.ok()
    }

    pub(super) fn value_of(&self, expr: &Expr) -> Result<Value, Failed> {
        self.reported(|problems| purlin_lang::evaluate(expr, self, problems))
    }

    pub(super) fn object_of(&self, block: &BlockExpr) -> Result<Value, Failed> {
        self.reported(|problems| block.evaluate(self, problems))
            .inspect(|object| self.run.note_secrets(object))
    }

    fn reported(&self, evaluate: impl FnOnce(&mut Diagnostics) -> Value) -> Result<Value, Failed> {
        let mut problems = Diagnostics::new();
        let value = evaluate(&mut problems);
        self.run.report(problems)?;
        if value.marks().contains(Marks::DEFERRED) {
            self.read_deferred.store(true, Ordering::Relaxed);
        }
        if value.deep_marks().contains(Marks::FAILED) { Err(Failed) } else { Ok(value) }
    }

    fn key_or_unknown(&self, ty: Type) -> Value {
        match &self.repeat.key {
            InstanceKey::None | InstanceKey::Unknown => Value::unknown(ty),
            key => key.to_value(),
        }
    }
}

impl Scope for Bound<'_> {
    fn lookup(&self, root: &str, span: Span, _: &[Step]) -> Result<(Value, usize), Diagnostic> {
        let Some(position) = self.references.position(span) else {
            let detail = format!("\"{root}\" names nothing here.");
            return Err(Diagnostic::error("Invalid reference").at(span).detail(detail));
        };
        let reference = &self.references.list()[position];
        let value = match (&self.values[position], &reference.subject) {
            (Some((value, steps)), _) => return Ok((value.clone(), reference.steps + steps)),
            (_, Subject::Constant(value)) => value.clone(),
            (_, Subject::CountIndex) => self.key_or_unknown(Type::Number),
            (_, Subject::EachKey) => self.key_or_unknown(Type::String),
            (_, Subject::EachValue) => self.repeat.value.clone(),
            (_, Subject::SelfObject) => self.self_object.clone().unwrap_or(Value::dynamic()),
            (_, Subject::Applying) => {
                Value::bool(self.run.phase() == Phase::Apply).with_marks(Marks::EPHEMERAL)
            }
            _ => Value::dynamic(),
        };
        Ok((value, reference.steps))
    }

    fn functions(&self) -> Option<&Functions> {
        Some(&self.run.0.settings.functions)
    }

    fn call_provider(&self, name: &Ident, args: Vec<Value>) -> Result<Value, CallError> {
        self.run.call_provider(self.frame.module, name, args)
    }

    fn may_defer(&self) -> bool {
        self.run.allows_deferral()
    }

    fn shared(&self, span: Span) -> Option<&OnceLock<Value>> {
        let parts = &self.memo?.0;
        parts.binary_search_by_key(&span, |(span, _)| *span).ok().map(|found| &parts[found].1)
    }
}
