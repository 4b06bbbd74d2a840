//! Finds blocks that want different things of one path, package, unit or account.

use std::collections::BTreeMap;

use purlin_model::{Change, ResourceMode};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Value;

use crate::object::Object;
use crate::resources::{self, Resource, file, package};
use crate::schema;

/// The types of which a path can hold only one.
const AT_A_PATH: [&str; 3] = [file::NAME, "machine_directory", "machine_symlink"];
/// Arguments that say how a thing is made, or that `content_hash` stands for.
const MEANS: [&str; 14] = [
    "content",
    "content_base64",
    "content_wo_version",
    "create_parents",
    "force_destroy",
    "in_place",
    "name",
    "names",
    "path",
    "restart_on",
    "restarted_at",
    "revision",
    "system",
    "validate",
];

type Claim<'a> = (&'a Change, &'static dyn Resource);

/// A warning for each thing on a host that two of a plan's objects describe differently.
pub fn rivals(changes: &[Change]) -> Diagnostics {
    let mut claims = BTreeMap::<_, Vec<Claim>>::new();
    for change in changes {
        let name = &change.addr.instance.resource;
        if change.provider.config.provider.is_machine()
            && name.mode == ResourceMode::Managed
            && let Some(resource) = resources::find(&name.type_name).filter(|it| it.can_be_shared())
        {
            for thing in things(change, resource) {
                claims.entry(thing).or_default().push((change, resource));
            }
        }
    }
    let warning = |pair: &[Claim]| {
        let (one, other) = (&pair[0].0.addr, &pair[1].0.addr);
        let detail = format!(
            "{one} and {other} manage the same thing on one host, and differ in {}. Each will undo the other's work.",
            difference(pair[0], pair[1])?
        );
        Some(
            Diagnostic::warning("Two blocks manage one thing")
                .detail(detail)
                .hint("Remove one, or make them agree."),
        )
    };
    claims.values().filter_map(|all| all.windows(2).find_map(warning)).collect()
}

/// The kind and the id of each thing that the object will manage, as far as that is known.
fn things(change: &Change, resource: &'static dyn Resource) -> Vec<(&'static str, String)> {
    let Some(id) = change.after.get("id").and_then(Value::as_str) else { return Vec::new() };
    match resource.name() {
        package::NAME => {
            let of_each = |it: Object| {
                let ids = package::names(&it)
                    .into_iter()
                    .map(|name| format!("{}:{name}", it.required("host")));
                ids.map(|id| (package::NAME, id)).collect()
            };
            planned((change, resource)).map(of_each).unwrap_or_default()
        }
        name if AT_A_PATH.contains(&name) => vec![(file::NAME, id.trim_end_matches('/').into())],
        name => vec![(name, id.into())],
    }
}

fn planned((change, resource): Claim) -> Option<Object> {
    Object::of(&*schema::managed(resource.name())?, &change.after)
}

fn difference(first: Claim, second: Claim) -> Option<&'static str> {
    let (one, other, kind) = (planned(first)?, planned(second)?, first.1.name());
    if one.is_absent() && other.is_absent() {
        return None;
    }
    if kind != second.1.name() {
        // To keep a directory or a symlink away leaves room for something else.
        let yields = |it: &Object, kind| it.is_absent() && kind != file::NAME;
        return (!yields(&one, kind) && !yields(&other, second.1.name())).then_some("type");
    }
    let is_set = |it: &Object, name: &str| it.has(name) && it.knows(name);
    let differing = first.1.arguments().iter().find(|it| match (kind, it.name) {
        (file::NAME, "source") => false,
        (package::NAME, "state") => one.is_absent() != other.is_absent(),
        (_, name) => {
            !MEANS.contains(&name)
                && is_set(&one, name)
                && is_set(&other, name)
                && one.differs(&other, name)
                && !one.text(name).zip(other.text(name)).is_some_and(|(a, b)| it.equates(a, b))
        }
    });
    differing.map(|it| it.name)
}
