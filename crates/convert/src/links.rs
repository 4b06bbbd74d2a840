//! `depends_on`, `triggers` and `restart_on`: from forjar's ids to references within a module.

use std::collections::{BTreeSet, HashMap};

use petgraph::algo::{DfsSpace, has_path_connecting, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use purlin_syntax::Diagnostic;

use crate::hcl;
use crate::report::Report;
use crate::resource::{Copies, Draft, Resource};
use crate::yaml::Node;

#[derive(Default)]
pub(crate) struct Links {
    pub(crate) depends_on: Vec<String>,
    pub(crate) triggers: Vec<String>,
}

/// A resource, or with a key one of its copies.
struct Target {
    at: usize,
    key: Option<String>,
}

struct Linker<'a> {
    resources: &'a [Resource],
    by_id: HashMap<&'a str, usize>,
    /// From each resource to those that it waits for.
    graph: DiGraph<(), ()>,
    in_recipe: bool,
    report: &'a mut Report,
}

/// Each resource's links, and in a recipe the dependencies that its caller must resolve.
pub(crate) fn link(
    resources: &mut [Resource],
    in_recipe: bool,
    report: &mut Report,
) -> (Vec<Links>, Vec<Node>) {
    let by_id = resources.iter().enumerate().map(|(at, it)| (&*it.node.key, at)).collect();
    let mut graph = DiGraph::new();
    resources.iter().for_each(|_| _ = graph.add_node(()));
    let mut linker = Linker { resources, by_id, graph, in_recipe, report };
    let mut outside = Vec::new();
    let mut marks = Vec::new();
    for at in 0..resources.len() {
        linker.add_dependencies(at, &mut outside);
        marks.push(linker.report.take_marks());
    }
    linker.refuse_cycles();
    let mut links = Vec::new();
    for (at, marks) in marks.iter_mut().enumerate() {
        links.push(linker.links(at));
        marks.extend(linker.report.take_marks());
    }
    for (resource, marks) in resources.iter_mut().zip(marks) {
        resource.comments.extend(marks);
    }
    (links, outside)
}

impl Linker<'_> {
    fn add_dependencies(&mut self, at: usize, outside: &mut Vec<Node>) {
        let resource = &self.resources[at];
        for name in resource.depends_on.iter().chain(&resource.inherited) {
            let is_ours =
                !self.in_recipe || resource.inherited.iter().all(|it| it.span != name.span);
            let targets = match self.targets(resource, name) {
                Ok(targets) if is_ours => targets,
                _ if self.in_recipe => {
                    outside.push(name.clone());
                    continue;
                }
                failed => self.report.take(name, failed).unwrap_or_default(),
            };
            for target in targets {
                let other = &self.resources[target.at];
                if let (Some(here), Some(there)) = (&resource.machines, &other.machines)
                    && !here.iter().any(|machine| there.contains(machine))
                {
                    let reason = "As in forjar, it does not wait for a resource on other machines.";
                    self.report.differs(name, reason);
                }
                if other.drafts.is_empty() && !resource.drafts.is_empty() {
                    let reason =
                        format!("It no longer waits for {}, which is left out.", other.node.key);
                    self.report.left_out(name, reason);
                }
                self.graph.update_edge(NodeIndex::new(at), NodeIndex::new(target.at), ());
            }
        }
    }

    fn refuse_cycles(&mut self) {
        for mut group in kosaraju_scc(&self.graph) {
            if group.len() > 1 || self.graph.contains_edge(group[0], group[0]) {
                group.sort();
                let ids: Vec<_> =
                    group.iter().map(|it| &*self.resources[it.index()].node.key).collect();
                let first = &self.resources[group[0].index()].node;
                let error =
                    first.invalid(format!("Its dependencies form a cycle: {}.", ids.join(", ")));
                self.report.take::<()>(first, Err(error));
            }
        }
    }

    fn links(&mut self, at: usize) -> Links {
        let resource = &self.resources[at];
        let Some(draft) = resource.drafts.first() else { return Links::default() };
        let mut links = Links::default();
        let (declared, mut referred_to) = (self.converted_dependencies(at), BTreeSet::new());
        let mut space = DfsSpace::default();
        for name in &resource.triggers {
            let Ok(targets) = self.targets(resource, name) else {
                self.report.left_out(name, "It names no resource beside this one.");
                continue;
            };
            for target in targets {
                let (here, there) = (NodeIndex::new(at), NodeIndex::new(target.at));
                let other = &self.resources[target.at];
                let obstacle = if other.drafts.is_empty() {
                    "is left out"
                } else if other.is_recipe {
                    "is a recipe, and triggers nothing"
                } else if has_path_connecting(&self.graph, there, here, Some(&mut space)) {
                    "is applied later"
                } else {
                    self.graph.update_edge(here, there, ());
                    // A reference to one copy waits for that alone, and `depends_on` for all.
                    let gives_order = other.drafts.len() == 1
                        && (target.key.is_none() || !declared.contains(&target.at));
                    // Another type is compared with its machine by every plan, and needs only the order.
                    let reference = reference(other, target.key);
                    if draft.trigger_argument.is_some() && !links.triggers.contains(&reference) {
                        links.triggers.push(reference);
                        referred_to.extend(gives_order.then_some(target.at));
                    }
                    continue;
                };
                self.report.left_out(name, format!("{} {obstacle}.", other.node.key));
            }
        }
        let waits_for = self.converted_dependencies(at);
        let drafts = waits_for.difference(&referred_to).flat_map(|it| &self.resources[*it].drafts);
        links.depends_on = drafts.map(Draft::address).collect();
        links
    }

    /// In place of one that is left out come its own dependencies.
    fn converted_dependencies(&self, at: usize) -> BTreeSet<usize> {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![NodeIndex::new(at)]);
        while let Some(next) = pending.pop() {
            for other in self.graph.neighbors(next) {
                if seen.insert(other.index()) && self.resources[other.index()].drafts.is_empty() {
                    pending.push(other);
                }
            }
        }
        seen
    }

    /// What `name` stands for in all the copies of `from`.
    fn targets(&self, from: &Resource, name: &Node) -> Result<Vec<Target>, Diagnostic> {
        let id = name.text()?;
        let (placeholder, own_key, keys) = match &from.copies {
            Copies::Count(count) if id.contains("{{index}}") => {
                ("{{index}}", "count.index", (0..*count).map(|it| it.to_string()).collect())
            }
            Copies::Each(keys) if id.contains("{{item}}") => ("{{item}}", "each.key", keys.clone()),
            _ => return Ok(vec![self.target(name, id)?]),
        };
        let targets = keys.iter().map(|key| self.target(name, &id.replace(placeholder, key)));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        let stem = id.strip_suffix(placeholder).and_then(|it| it.strip_suffix('-'));
        Ok(match stem.and_then(|stem| self.by_id.get(stem)) {
            Some(&at) if targets.iter().all(|target| target.at == at) => {
                vec![Target { at, key: Some(own_key.to_owned()) }]
            }
            _ => targets,
        })
    }

    /// Finds `id`, `id-KEY` of a copy, or `id/child` of a recipe.
    fn target(&self, name: &Node, id: &str) -> Result<Target, Diagnostic> {
        if let Some(&at) = self.by_id.get(id) {
            return Ok(Target { at, key: None });
        }
        let part = |(end, separator): (usize, &str)| {
            let (at, key) = (*self.by_id.get(&id[..end])?, &id[end + 1..]);
            let key = match (separator, &self.resources[at].copies) {
                ("/", _) if self.resources[at].is_recipe => None,
                ("-", Copies::Count(count)) => {
                    Some(key.parse().ok().filter(|index| (0..*count).contains(index))?.to_string())
                }
                ("-", Copies::Each(keys)) if keys.contains(key) => Some(hcl::quote(key)),
                _ => return None,
            };
            Some(Target { at, key })
        };
        id.match_indices(['-', '/']).find_map(part).ok_or_else(|| {
            name.invalid(format!("There is no resource \"{id}\".")).suggest(id, self.by_id.keys())
        })
    }
}

/// The whole object, since any change of it is a trigger in forjar.
fn reference(resource: &Resource, key: Option<String>) -> String {
    let address = resource.drafts[0].address();
    match (key, &resource.condition) {
        (None, _) => address,
        (Some(key), None) => format!("{address}[{key}]"),
        (Some(key), Some(_)) => format!("try({address}[{key}], null)"),
    }
}
