//! Puts moves in the order in which chains and nesting need them to run.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use purlin_model::InstanceKey;
use purlin_syntax::{Diagnostic, Diagnostics};
use rustc_hash::FxHashMap;

use super::statement::{End, Name, Statement};

/// The steps from the root module to one end of a move. A key of `None` stands for any.
type Pattern<'a> = Vec<(Name, Option<&'a InstanceKey>)>;

struct Move<'a> {
    statement: &'a Statement,
    from: Pattern<'a>,
    to: Pattern<'a>,
}

pub(super) fn sorted(statements: &[Statement]) -> Result<Vec<&Statement>, Diagnostics> {
    let moves: Vec<_> = statements.iter().map(Move::new).collect();
    let mut graph = DiGraph::<(), ()>::new();
    let mut index = Trie::default();
    for item in &moves {
        let node = graph.add_node(());
        index.insert(&item.from, node);
        index.insert(&item.to, node);
    }
    for (node, item) in graph.node_indices().zip(&moves) {
        for pattern in [&item.from, &item.to] {
            index.visit_prefixes(pattern, &mut |other| {
                for (a, b) in [(node, other), (other, node)] {
                    if a != b && moves[a.index()].waits_for(&moves[b.index()]) {
                        graph.add_edge(a, b, ());
                    }
                }
            });
        }
    }
    let (mut order, mut cycles) = (Vec::new(), Diagnostics::new());
    for mut group in kosaraju_scc(&graph) {
        group.sort_unstable();
        let group: Vec<_> = group.iter().map(|node| &statements[node.index()]).collect();
        match group[..] {
            [only] => order.push(only),
            _ => cycles.push(cycle(&group)),
        }
    }
    if cycles.is_empty() { Ok(order) } else { Err(cycles) }
}

impl<'a> Move<'a> {
    fn new(statement: &'a Statement) -> Self {
        let pattern = |end: &'a End| {
            let outer = statement.scope.0.iter().map(|name| (Name::Call(name.clone()), None));
            let inner = end.parent.0.iter().map(|it| (Name::Call(it.name.clone()), Some(&it.key)));
            outer.chain(inner).chain([(end.name.clone(), end.key.as_ref())]).collect()
        };
        Self { statement, from: pattern(&statement.from), to: pattern(&statement.to) }
    }

    /// Things arrive before they move on or are rearranged, and are rearranged before their
    /// container leaves.
    fn waits_for(&self, other: &Move) -> bool {
        if continues(&self.from, &other.to) {
            return true;
        }
        let nested = [&self.from, &self.to].iter().any(|end| lies_inside(end, &other.to))
            || [&other.from, &other.to].iter().any(|end| lies_inside(end, &self.from));
        // A module's own moves apply to it under its old key and its new one, so they wait instead.
        let is_outer = self.statement.scope.0.len() < other.statement.scope.0.len();
        nested && !(is_outer && self.statement.rekeys_module())
    }
}

fn starts_with(pattern: &Pattern, prefix: &Pattern) -> bool {
    prefix.len() <= pattern.len()
        && pattern.iter().zip(prefix).all(|((name, key), (other_name, other_key))| {
            name == other_name && key.zip(*other_key).is_none_or(|(a, b)| a == b)
        })
}

fn names_one_instance(pattern: &Pattern) -> bool {
    matches!(pattern.last(), Some((_, Some(_))))
}

fn continues(from: &Pattern, to: &Pattern) -> bool {
    let is_module = matches!(from.last(), Some((Name::Call(_), _)));
    from.len() == to.len()
        && starts_with(from, to)
        && (is_module || names_one_instance(from) == names_one_instance(to))
}

fn lies_inside(inner: &Pattern, outer: &Pattern) -> bool {
    starts_with(inner, outer)
        && (inner.len() > outer.len() || (names_one_instance(inner) && !names_one_instance(outer)))
}

/// Finds the moves that touch a pattern without comparing it with all of them.
#[derive(Default)]
struct Trie<'a> {
    moves: Vec<NodeIndex>,
    children: FxHashMap<&'a Name, FxHashMap<Option<&'a InstanceKey>, Trie<'a>>>,
}

impl<'a> Trie<'a> {
    fn insert(&mut self, pattern: &'a Pattern, node: NodeIndex) {
        let end = pattern.iter().fold(self, |trie, (name, key)| {
            trie.children.entry(name).or_default().entry(*key).or_default()
        });
        end.moves.push(node);
    }

    fn visit_prefixes(&self, pattern: &'a Pattern, visit: &mut dyn FnMut(NodeIndex)) {
        let mut pending = vec![(self, &pattern[..])];
        while let Some((trie, rest)) = pending.pop() {
            trie.moves.iter().copied().for_each(&mut *visit);
            let [(name, key), rest @ ..] = rest else { continue };
            let Some(by_key) = trie.children.get(name) else { continue };
            if key.is_some() {
                let children = [by_key.get(key), by_key.get(&None)];
                pending.extend(children.into_iter().flatten().map(|child| (child, rest)));
            } else {
                pending.extend(by_key.values().map(|child| (child, rest)));
            }
        }
    }
}

fn cycle(group: &[&Statement]) -> Diagnostic {
    let problem = Diagnostic::error("Cycle in \"moved\" blocks")
        .at(group.first().map(|statement| statement.span))
        .detail("Each of these moves has to wait for another, so the objects have no final place.")
        .hint("A chain of moves must end at an address that nothing moves away from.");
    group.iter().skip(1).fold(problem, |problem, Statement { from, to, span, .. }| {
        problem.related(*span, format!("moves {from} to {to}"))
    })
}
