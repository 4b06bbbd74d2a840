//! Collects what a provider got wrong, without showing secrets.

use purlin_model::{Block, NestedBlock};
use purlin_value::{Path, PathError, PathStep, Value};

use super::parts::{Member, Role};

#[derive(Default)]
pub(super) struct Report {
    path: Path,
    pub errors: Vec<PathError>,
    /// Only whether there is an error matters, so none is worded.
    silent: bool,
    failed: bool,
}

impl Report {
    /// Whether a check finds nothing wrong.
    pub(super) fn passes(check: impl FnOnce(&mut Report)) -> bool {
        let mut report = Report { silent: true, ..Report::default() };
        check(&mut report);
        !report.failed
    }

    pub(super) fn fail(&mut self, message: std::fmt::Arguments<'_>) {
        self.failed = true;
        if !self.silent {
            self.errors.push(PathError::at(self.path.clone(), message.to_string()));
        }
    }

    pub(super) fn within(&mut self, step: PathStep, check: impl FnOnce(&mut Report)) {
        self.path.push(step);
        check(self);
        self.path.pop();
    }

    /// Runs a check. If it is about a secret, one error that shows no value or key stands for all.
    pub(super) fn guarded(&mut self, secret: bool, check: impl FnOnce(&mut Report)) {
        if !secret {
            check(self);
        } else if !Report::passes(check) {
            self.fail(format_args!("is not as expected, and is too sensitive to show"));
        }
    }

    /// Runs a check on the versions of one member.
    pub(super) fn member(
        &mut self,
        member: Member<'_>,
        versions: &[&Value],
        check: impl FnOnce(&mut Report),
    ) {
        let secret = match member.role {
            Role::Attribute(attribute) => {
                let hides = |n: &NestedBlock| holds_secrets(&n.block);
                attribute.sensitive
                    || attribute.write_only
                    || attribute.nested.as_ref().is_some_and(hides)
                    || versions.iter().any(|value| !value.deep_marks().is_empty())
            }
            Role::Block(_) => any_marked(versions),
        };
        self.within(member.step(), |report| report.guarded(secret, check));
    }
}

pub(super) fn holds_secrets(block: &Block) -> bool {
    block.has_sensitive() || block.has_write_only()
}

pub(super) fn any_marked(versions: &[&Value]) -> bool {
    versions.iter().any(|value| value.is_marked())
}
