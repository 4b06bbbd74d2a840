//! `graph`.

use std::collections::BTreeSet;

use purlin_model::{Plan, Work};
use purlin_syntax::Diagnostic;

use super::Exit;
use crate::app::App;
use crate::args::{GraphArgs, GraphKind};
use crate::terminal;

/// Each node's name, with the names of those that it waits for.
type Nodes = Vec<(String, Vec<String>)>;

pub(super) async fn run(app: &App, args: GraphArgs) -> Exit {
    let workdir = app.open(&args.variables);
    let nodes = match (&args.plan, args.kind) {
        (Some(path), None | Some(GraphKind::Apply)) => {
            steps(&workdir.show_plan(path).await?.subject)
        }
        (None, Some(GraphKind::Apply)) => {
            return Err(Diagnostic::error("-type=apply needs -plan=FILE").into());
        }
        _ => workdir.dependency_graph().await?,
    };
    terminal::out(dot(&nodes, args.kind == Some(GraphKind::PlanDestroy)));
    Ok(0)
}

fn steps(plan: &Plan) -> Nodes {
    let name = |index: usize| match plan.graph.steps[index].work {
        Work::Barrier => format!("(barrier {index})"),
        Work::Converge(change) => plan.changes[change as usize].addr.to_string(),
        Work::Remove(change) => format!("{} (destroy)", plan.changes[change as usize].addr),
    };
    let steps = plan.graph.steps.iter().enumerate();
    steps
        .map(|(index, step)| {
            (name(index), step.after.iter().map(|edge| name(edge.step as usize)).collect())
        })
        .collect()
}

/// A destroy goes through the graph backwards.
fn dot(nodes: &Nodes, reversed: bool) -> String {
    let quoted = |name: &str| {
        format!("\"{}\"", purlin_render::printable(name).replace('\\', "\\\\").replace('"', "\\\""))
    };
    let mut lines: BTreeSet<_> = nodes.iter().map(|(name, _)| (0, quoted(name))).collect();
    for (name, earlier) in
        nodes.iter().flat_map(|(name, earlier)| earlier.iter().map(move |it| (name, it)))
    {
        let (from, to) = if reversed { (earlier, name) } else { (name, earlier) };
        lines.insert((1, format!("{} -> {}", quoted(from), quoted(to))));
    }
    let lines: String = lines.into_iter().map(|(_, line)| format!("\t{line}\n")).collect();
    format!("digraph {{\n\trankdir = \"RL\"\n\tnode [shape = \"box\"]\n{lines}}}\n")
}
