//! Answers questions about a configuration and its state, and changes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use purlin_eval::{Evaluation, Phase};
use purlin_model::State;
use purlin_syntax::Diagnostics;
use purlin_syntax::ast::Expr;
use purlin_value::Value;

use crate::context::compile;
use crate::existing::Existing;
use crate::session::{Session, tidy};
use crate::unconfigured::Unconfigured;
use crate::{Context, Inputs};

/// Evaluates expressions in the root module, over stored objects.
pub struct Inspector {
    pub(crate) session: Arc<Session>,
    pub(crate) unconfigured: Arc<Unconfigured>,
    pub(crate) run: Evaluation,
}

/// Gives an inspector even if parts of the configuration fail to evaluate.
pub async fn inspect(
    context: &Context,
    state: State,
    inputs: Inputs,
) -> (Option<Inspector>, Diagnostics) {
    let mut problems = Diagnostics::new();
    let Some(compiled) = compile(context, &state, &mut problems).await else {
        return (None, tidy(problems));
    };
    let unconfigured = Unconfigured::new(context);
    let session = Session::new(context, &compiled, unconfigured.clone());
    let mut wanted = session.program.no_nodes();
    wanted.extend(
        session.program.root_names().chain(session.program.providers().map(|(_, node)| node)),
    );
    session.program.add_needs(&mut wanted);
    let mut settings = session.settings(Phase::Inspect, wanted, inputs);
    settings.functions.impure_allowed = true;
    settings.functions.console = true;
    settings.absent_is_unknown = true;
    let host =
        Existing { session: session.clone(), state: Arc::new(state), opens_ephemerals: false };
    let run = session.evaluate(Arc::new(host), settings);
    run.finished().await;
    problems.append(&mut run.take_problems());
    (Some(Inspector { session, unconfigured, run }), tidy(problems))
}

impl Inspector {
    pub async fn evaluate(&self, expr: &Expr) -> (Option<Value>, Diagnostics) {
        let (value, mut problems) = self.run.evaluate(expr, None).await;
        problems.append(&mut self.run.take_problems());
        (value, problems)
    }

    pub async fn close(self) {
        tokio::join!(self.session.providers.stop_all(), self.unconfigured.close());
    }
}

/// Each resource, with those that it needs directly or through values.
pub async fn dependency_graph(
    context: &Context,
) -> Result<Vec<(String, Vec<String>)>, Diagnostics> {
    let mut problems = Diagnostics::new();
    let compiled =
        compile(context, &State::default(), &mut problems).await.filter(|_| !problems.has_errors());
    let program = compiled.ok_or_else(|| tidy(problems))?.program;
    let needs_of = |node| {
        BTreeSet::from_iter(program.nearest_resources(node).map(|block| block.addr.to_string()))
    };
    let mut graph: Vec<_> = program
        .resources()
        .map(|block| (block.addr.to_string(), Vec::from_iter(needs_of(block.node))))
        .collect();
    graph.sort();
    Ok(graph)
}
