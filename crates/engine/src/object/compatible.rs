//! Checks that a later version of an object keeps the promises of an earlier one.

use purlin_model::{Block, NestedBlock, Nesting};
use purlin_value::{Kind, PathError, Value, conforms};
use rustc_hash::FxHashMap;

use super::matching::{Groups, parts};
use super::parts::{Role, counterpart, members};
use super::report::{Report, any_marked, holds_secrets};

/// Finds where `actual` is not `planned` with unknowns filled in.
pub(crate) fn check_compatible(block: &Block, planned: &Value, actual: &Value) -> Vec<PathError> {
    let mut report = Report::default();
    object(block, planned, actual, &mut report);
    report.errors
}

fn object(block: &Block, planned: &Value, actual: &Value, report: &mut Report) {
    match (planned.is_null(), actual.is_null()) {
        (true, true) => return,
        (true, false) => return report.fail(format_args!("was planned to be absent, but exists")),
        (false, true) => return report.fail(format_args!("was planned to exist, but is absent")),
        (false, false) => {}
    }
    report.guarded(any_marked(&[planned, actual]), |report| {
        for member in members(block) {
            let (planned, actual) = (&*member.of(planned), &*member.of(actual));
            if planned != actual {
                report.member(member, &[planned, actual], |report| match member.role {
                    Role::Attribute(_) => value(planned, actual, report),
                    Role::Block(nested) => blocks(nested, planned, actual, report),
                });
            }
        }
    });
}

fn blocks(nested: &NestedBlock, planned: &Value, actual: &Value, report: &mut Report) {
    let check = |planned: &Value, actual: &Value, report: &mut Report| {
        object(&nested.block, planned, actual, report);
    };
    let countable = |blocks: &Value| blocks.is_known() && !blocks.is_null();
    match nested.nesting {
        Nesting::Single | Nesting::Group if !planned.is_known() && actual.is_null() => {}
        Nesting::Single | Nesting::Group => check(planned, actual, report),
        _ if !countable(planned) || !countable(actual) => {}
        Nesting::Set => report.guarded(holds_secrets(&nested.block), |report| {
            sets(planned.children(), actual.children(), &check, report);
        }),
        Nesting::List | Nesting::Map => elements(planned, actual, &check, report),
    }
}

fn value(planned: &Value, actual: &Value, report: &mut Report) {
    if planned.ty().is_dynamic() || planned.shares_contents(actual) {
        return;
    }
    if !conforms(actual.ty(), planned.ty()) {
        let (planned, actual) = (planned.ty(), actual.ty());
        return report.fail(format_args!("was planned with type {planned:?}, but has {actual:?}"));
    }
    let kept = match (planned.kind(), actual.kind()) {
        (Kind::Unknown, _) => planned.could_become(actual),
        (Kind::Set(planned), Kind::Set(actual)) => return sets(planned, actual, &value, report),
        _ if planned.depth() > 0 && actual.depth() > 0 => {
            return elements(planned, actual, &value, report);
        }
        _ => planned.try_equals(actual) == Some(true),
    };
    if !kept {
        report.fail(format_args!("was planned as {planned:?}, but is {actual:?}"));
    }
}

type Check<'a> = &'a dyn Fn(&Value, &Value, &mut Report);

/// Checks children that have positions or keys.
fn elements(planned: &Value, actual: &Value, check: Check<'_>, report: &mut Report) {
    for (index, before) in planned.children().iter().enumerate() {
        report.within(planned.step_to(index), |report| match counterpart(planned, index, actual) {
            Some(after) => check(before, after, report),
            None => report.fail(format_args!("was planned, but is missing")),
        });
    }
    for index in (0..actual.len()).filter(|index| counterpart(actual, *index, planned).is_none()) {
        report.within(actual.step_to(index), |report| report.fail(format_args!("was not planned")));
    }
}

/// Each element needs a match in the other set. Planned ones can merge, but cannot split.
fn sets(planned: &[Value], actual: &[Value], check: Check<'_>, report: &mut Report) {
    let mut by_known_parts = FxHashMap::<Vec<usize>, Groups>::default();
    let mut expected = vec![false; actual.len()];
    let mut missing = false;
    for before in planned {
        let groups = by_known_parts
            .entry(fixed_parts(before))
            .or_insert_with_key(|positions| Groups::new(actual, positions.clone()));
        let mut found = false;
        for &index in groups.like(before) {
            let settled = found && expected[index];
            if !settled && Report::passes(|report| check(before, &actual[index], report)) {
                (found, expected[index]) = (true, true);
            }
        }
        if !found {
            missing = true;
            report.fail(format_args!("lacks the planned element {before:?}"));
        }
    }
    if missing {
        return;
    }
    if let Some(index) = expected.iter().position(|expected| !expected) {
        report.fail(format_args!("has the unplanned element {:?}", actual[index]));
    } else if actual.len() > planned.len() {
        let (planned, actual) = (planned.len(), actual.len());
        report.fail(format_args!("has {actual} elements, but at most {planned} were planned"));
    }
}

/// The positions of the parts that any match must have exactly.
fn fixed_parts(element: &Value) -> Vec<usize> {
    let fixed = |part: &Value| part.is_known() && part.ty().is_primitive();
    parts(element).iter().enumerate().filter(|(_, part)| fixed(part)).map(|(at, _)| at).collect()
}
