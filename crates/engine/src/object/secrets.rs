//! The parts of an object that must not be shown, or not be stored.

use purlin_model::{Attribute, Block, Nesting};
use purlin_value::{Marks, Path, Value};

use super::parts::{Role, attribute_on, is_single, members, objects, replace_attributes};

/// The attributes that the schema calls sensitive, null or not. A set stands for those inside it,
/// since its elements cannot be marked.
pub(crate) fn sensitive_paths(block: &Block, value: &Value) -> Vec<Path> {
    find(block, value, Block::has_sensitive, |attribute| attribute.sensitive)
}

/// The object as it may be stored: write-only attributes are null, and so no longer ephemeral.
pub fn null_write_only(block: &Block, value: &Value) -> Value {
    replace_attributes(block, value, Block::has_write_only, |attribute, value| {
        let marks = value.marks().without(Marks::EPHEMERAL);
        attribute.write_only.then(|| Value::null(attribute.ty.clone()).with_marks(marks))
    })
}

/// The arguments that hold an ephemeral value but are not write-only.
pub(crate) fn misplaced_ephemeral(block: &Block, config: &Value) -> Vec<Path> {
    if !config.deep_marks().contains(Marks::EPHEMERAL) {
        return Vec::new();
    }
    let marked = config.marked_paths().into_iter();
    let mut paths: Vec<_> = marked
        .filter(|(_, marks)| marks.contains(Marks::EPHEMERAL))
        .filter_map(|(mut path, _)| {
            if let Some((attribute, depth)) = attribute_on(block, &path) {
                path.truncate(depth);
                return (!attribute.write_only).then_some(path);
            }
            Some(path)
        })
        .collect();
    paths.dedup();
    paths
}

fn find(
    block: &Block,
    value: &Value,
    enter: fn(&Block) -> bool,
    wanted: fn(&Attribute) -> bool,
) -> Vec<Path> {
    let mut search = Search { enter, wanted, path: Path::new(), found: Vec::new() };
    search.object(block, value, true);
    search.found
}

struct Search {
    enter: fn(&Block) -> bool,
    wanted: fn(&Attribute) -> bool,
    path: Path,
    found: Vec<Path>,
}

impl Search {
    /// OpenTofu looks on inside a wanted attribute of a block, but not of a nested attribute.
    fn object(&mut self, block: &Block, object: &Value, is_block: bool) {
        if !(self.enter)(block) {
            return;
        }
        for (member, value) in members(block).zip(object.children()) {
            let wanted =
                matches!(member.role, Role::Attribute(attribute) if (self.wanted)(attribute));
            if wanted {
                self.found.push(self.path.join(member.step()));
            }
            let nested = member.nested().filter(|nested| (self.enter)(&nested.block));
            let Some(nested) = nested.filter(|_| is_block || !wanted) else { continue };
            self.path.push(member.step());
            let before = self.found.len();
            for (index, inner) in objects(nested, value).iter().enumerate() {
                let depth = self.path.len();
                self.path.extend((!is_single(nested)).then(|| value.step_to(index)));
                self.object(&nested.block, inner, matches!(member.role, Role::Block(_)));
                self.path.truncate(depth);
            }
            if nested.nesting == Nesting::Set && self.found.len() > before {
                self.found.truncate(before);
                self.found.extend((!wanted).then(|| self.path.clone()));
            }
            self.path.pop();
        }
    }
}
