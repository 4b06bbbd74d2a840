//! Writes a revision as files.

use super::case::{Case, Step, WAITS};
use super::model::{Fault, Id, Item, Kind, Place, Repeat, Revision};
use super::references::{own_key, resolved, waits};

pub(super) fn case(revisions: &[Revision]) -> Case {
    Case { steps: revisions.iter().map(step).collect() }
}

fn step(revision: &Revision) -> Step {
    let calls = revision.items.iter().filter(|item| item.kind == Kind::Call);
    let modules =
        calls.map(|call| (format!("m{}/main.tf", call.id), module(revision, Some(call.id))));
    let mut files = vec![("main.tf".to_owned(), module(revision, None))];
    files.extend(modules);
    files.extend(Some((WAITS.to_owned(), waits(revision))).filter(|(_, text)| !text.is_empty()));
    Step { arguments: revision.arguments.clone(), files }
}

fn module(revision: &Revision, call: Option<Id>) -> String {
    let refactorings = revision.refactorings.iter().filter(|(holder, _)| *holder == call);
    let items = revision.children(call).map(|item| declaration(revision, item));
    items.chain(refactorings.map(|(_, text)| text.clone())).map(|text| text + "\n").collect()
}

pub(super) fn block(header: &str, lines: impl IntoIterator<Item = String>) -> String {
    let indented = |text: String| format!("  {}\n", text.replace('\n', "\n  "));
    format!("{header} {{\n{}}}", lines.into_iter().map(indented).collect::<String>())
}

fn declaration(revision: &Revision, item: &Item) -> String {
    let (name, value) = (&item.name, value(revision, item));
    let mut lines = Vec::from_iter(repetition(revision, item));
    let header = match item.kind {
        Kind::Resource => {
            lines.push(format!("input = {{ n = {}, v = {value} }}", item.version % 2));
            let triggers = interpolations(revision, item, Place::TriggersReplace);
            if item.generation > 0 || !triggers.is_empty() {
                lines.push(format!("triggers_replace = \"g{}{triggers}\"", item.generation));
            }
            lines.extend(provisioner(revision, item));
            format!("resource \"terraform_data\" \"{name}\"")
        }
        Kind::Data => {
            lines.push("backend = \"local\"\nconfig = { path = \"empty.tfstate\" }".to_owned());
            lines.push(format!("defaults = {{ v = {value} }}"));
            format!("data \"terraform_remote_state\" \"{name}\"")
        }
        Kind::Call => {
            let folder = if item.parent.is_some() { ".." } else { "." };
            lines.insert(0, format!("source = \"{folder}/m{}\"", item.id));
            let inputs = revision.children(Some(item.id)).filter(|it| it.kind == Kind::Variable);
            lines.extend(inputs.map(|it| format!("{} = {}", it.name, self::value(revision, it))));
            format!("module \"{name}\"")
        }
        Kind::Local => return format!("locals {{ {name} = {value} }}"),
        Kind::Variable => {
            lines.extend(item.parent.is_none().then(|| format!("default = {value}")));
            format!("variable \"{name}\"")
        }
        Kind::Output => {
            lines.push(format!("value = {value}"));
            format!("output \"{name}\"")
        }
    };
    if item.secret && matches!(item.kind, Kind::Variable | Kind::Output) {
        lines.push("sensitive = true".to_owned());
    }
    lines.extend(list(revision, item, "depends_on", Place::DependsOn));
    let lifecycle = lifecycle(revision, item);
    lines.extend((!lifecycle.is_empty()).then(|| block("lifecycle", lifecycle)));
    block(&header, lines)
}

/// A string that changes with the item's version and with all that it refers to.
fn value(revision: &Revision, item: &Item) -> String {
    let key = revision.holder(item).and_then(|holder| own_key(revision.repeat(holder)));
    let key = key.map(|key| format!("/${{{key}}}")).unwrap_or_default();
    let text =
        format!("\"v{}{key}{}\"", item.version / 2, interpolations(revision, item, Place::Value));
    let by_function = item.secret && !matches!(item.kind, Kind::Variable | Kind::Output);
    if by_function { format!("sensitive({text})") } else { text }
}

fn interpolations(revision: &Revision, item: &Item, place: Place) -> String {
    resolved(revision, item, place).iter().map(|it| format!(" ${{{}}}", it.text)).collect()
}

fn list(revision: &Revision, item: &Item, name: &str, place: Place) -> Option<String> {
    let texts: Vec<_> = resolved(revision, item, place).into_iter().map(|it| it.text).collect();
    (!texts.is_empty()).then(|| format!("{name} = [{}]", texts.join(", ")))
}

fn repetition(revision: &Revision, item: &Item) -> Option<String> {
    Some(match (revision.repeat(item), revision.leader(item).map(Item::address)) {
        (Repeat::Count(_), Some(leader)) => format!("count = length({leader})"),
        (Repeat::Count(count), None) => format!("count = {count}"),
        (Repeat::ForEach(_), Some(leader)) => format!("for_each = {leader}"),
        (Repeat::ForEach(names), None) => {
            format!("for_each = toset({:?})", Vec::from_iter(names.chars().map(String::from)))
        }
        _ => return None,
    })
}

fn provisioner(revision: &Revision, item: &Item) -> Option<String> {
    let lines = match (item.fault?, revision.repeat(item)) {
        (Fault::CreateFirst, Repeat::Count(_)) => "command = \"test ${count.index} != 0\"",
        (Fault::CreateFirst, Repeat::ForEach(_)) => "command = \"test ${each.key} != a\"",
        (Fault::Create | Fault::CreateFirst, _) => "command = \"false\"",
        (Fault::CreateTolerated, _) => "command = \"false\"\non_failure = continue",
        (Fault::Destroy, _) => "command = \"false\"\nwhen = destroy",
        (Fault::Postcondition | Fault::Harmless, _) => return None,
    };
    Some(block("provisioner \"local-exec\"", [lines.to_owned()]))
}

fn lifecycle(revision: &Revision, item: &Item) -> Vec<String> {
    let mut lines = Vec::new();
    if let Repeat::Enabled(enabled) = item.repeat {
        lines.push(format!("enabled = {enabled}"));
    }
    if item.kind != Kind::Resource {
        return lines;
    }
    lines.extend(item.create_before_destroy.then(|| "create_before_destroy = true".to_owned()));
    lines.extend(item.prevent_destroy.then(|| "prevent_destroy = true".to_owned()));
    lines.extend(item.ignore_changes.map(|paths| format!("ignore_changes = {paths}")));
    lines.extend(list(revision, item, "replace_triggered_by", Place::ReplaceTriggeredBy));
    let condition = match item.fault {
        Some(Fault::Postcondition) => "length(self.id) == 7",
        Some(Fault::Harmless) => "length(self.id) != 7",
        _ => return lines,
    };
    lines.push(block(
        "postcondition",
        [format!("condition = {condition}\nerror_message = \"No.\"")],
    ));
    lines
}
