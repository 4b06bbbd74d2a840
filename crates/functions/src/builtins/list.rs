//! Functions that pick from, rearrange or join lists and tuples.

use std::ops::Range;

use purlin_value::{Marks, Refinement, Type, Value, convert};
use rustc_hash::FxHashSet;

use super::{any, element_type, is_sequence, number, strings, unified};
use crate::call::Call;
use crate::function::Returns::Inferred;
use crate::limits::check_elements;
use crate::search::Index;
use crate::{CallError, Function, Param};

pub(super) fn functions() -> Vec<Function> {
    let list = |name| Param::new(name, Type::list(Type::Dynamic));
    vec![
        Function::new(
            "chunklist",
            "Cuts a list into lists of at most the given size.",
            [list("list").or_marked(), number("size").or_marked()],
            Inferred(|call| Ok(Type::list(call[0].ty().clone()))),
            chunk_list,
        ),
        Function::new(
            "compact",
            "Drops nulls and empty strings from a list.",
            [strings("list")],
            Type::list(Type::String),
            |call| {
                Ok(filtered(&call[0], |item| item.as_str().is_some_and(|text| !text.is_empty())))
            },
        ),
        Function::new(
            "concat",
            "Joins lists or tuples end to end.",
            [],
            Inferred(concat_type),
            concat,
        )
        .variadic(any("seqs").or_marked()),
        Function::new(
            "distinct",
            "Keeps only the first of equal elements.",
            [list("list")],
            Inferred(|call| Ok(call[0].ty().clone())),
            |call| {
                let mut seen = FxHashSet::default();
                Ok(filtered(&call[0], |item| seen.insert(item)))
            },
        ),
        Function::new(
            "element",
            "Returns the element at an index, wrapping around at either end.",
            [any("list").or_marked(), number("index")],
            Inferred(picked_type),
            element,
        )
        .nullable(),
        Function::new(
            "flatten",
            "Replaces nested lists, tuples and sets by their elements, at any depth.",
            [any("list").or_marked()],
            Type::Dynamic,
            flatten,
        ),
        Function::new(
            "matchkeys",
            "Keeps the values whose keys, at the same positions, are in the search set.",
            [list("values"), list("keys"), list("searchset")],
            Inferred(|call| key_list_type(call).map(|_| call[0].ty().clone())),
            match_keys,
        ),
        Function::new(
            "reverse",
            "Reverses the order of elements.",
            [any("list").or_marked()],
            Inferred(reversed_type),
            |call| {
                Ok(sequence(&reversed_type(call)?, call[0].children().iter().rev().cloned())
                    .with_marks(call.marks()))
            },
        ),
        Function::new(
            "slice",
            "Takes the elements from one index up to, but not including, another.",
            [any("list").or_marked(), number("start_index"), number("end_index")],
            Inferred(slice_type),
            slice,
        ),
        Function::new(
            "sort",
            "Sorts strings by their Unicode code points.",
            [strings("list").or_unknown()],
            Type::list(Type::String),
            sort,
        ),
    ]
}

/// A list if `like` is a list type, and otherwise a tuple.
fn sequence(like: &Type, items: impl IntoIterator<Item = Value>) -> Value {
    match like {
        Type::List(element) => Value::list(Type::clone(element), items),
        _ => Value::tuple(items),
    }
}

fn filtered<'a>(list: &'a Value, mut keep: impl FnMut(&'a Value) -> bool) -> Value {
    if !list.is_wholly_known() {
        return Value::unknown(list.ty().clone());
    }
    sequence(list.ty(), list.children().iter().filter(|item| keep(item)).cloned())
}

fn chunk_list(call: &Call) -> Result<Value, CallError> {
    let size = Some(call.count(1)?).filter(|&size| size > 0).unwrap_or(usize::MAX);
    let chunks =
        call[0].children().chunks(size).map(|chunk| sequence(call[0].ty(), chunk.iter().cloned()));
    Ok(Value::list(call[0].ty().clone(), chunks).with_marks(call.marks()))
}

fn concat_type(call: &Call) -> Result<Type, CallError> {
    if let Some(list) = shared_list_type(call) {
        return Ok(list);
    }
    let mut types = Vec::new();
    for (index, arg) in call.args.iter().enumerate() {
        match arg.ty() {
            Type::Tuple(elements) => types.extend_from_slice(elements),
            Type::List(_) if !arg.is_known() => return Ok(Type::Dynamic),
            Type::List(element) => types.resize(types.len() + arg.len(), Type::clone(element)),
            _ => return Err(call.wrong_type(index, "a list or a tuple")),
        }
    }
    Ok(Type::tuple(types))
}

fn shared_list_type(call: &Call) -> Option<Type> {
    call.args.iter().all(|arg| matches!(arg.ty(), Type::List(_))).then(|| unified(call.args))?
}

fn concat(call: &Call) -> Result<Value, CallError> {
    if call.args.is_empty() {
        return Err(CallError::new("at least one argument is required"));
    }
    let length = call.args.iter().map(Value::len).sum();
    check_elements(length)?;
    let is_whole = |arg: &&Value| arg.len() == length && matches!(arg.ty(), Type::Tuple(_));
    let are_sequences =
        call.args.iter().all(|arg| matches!(arg.ty(), Type::List(_) | Type::Tuple(_)));
    if let Some(whole) = call.args.iter().find(is_whole).filter(|_| are_sequences) {
        return Ok(whole.clone().with_marks(call.marks()));
    }
    let ty = concat_type(call)?;
    let mut items = Vec::with_capacity(length);
    for (index, arg) in call.args.iter().enumerate() {
        let part = if matches!(ty, Type::List(_)) { convert(arg, &ty) } else { Ok(arg.clone()) };
        let part = part
            .map_err(|error| CallError::at(index, format!("must convert to {ty}")).detail(error))?;
        items.extend_from_slice(part.children());
    }
    Ok(sequence(&ty, items).with_marks(call.marks()))
}

fn picked_type(call: &Call) -> Result<Type, CallError> {
    match call[0].ty() {
        Type::List(element) => Ok(Type::clone(element)),
        Type::Tuple(_) if !call[1].is_known() => Ok(Type::Dynamic),
        Type::Tuple(elements) => Ok(pick(call, elements)?.clone()),
        _ => Err(call.wrong_type(0, "a list or a tuple")),
    }
}

fn element(call: &Call) -> Result<Value, CallError> {
    picked_type(call)?;
    Ok(pick(call, call[0].children())?.clone().with_marks(call.marks()))
}

fn pick<'a, T>(call: &Call, items: &'a [T]) -> Result<&'a T, CallError> {
    let position = call.int(1)?.checked_rem_euclid(items.len() as i64);
    position
        .map(|position| &items[position as usize])
        .ok_or_else(|| CallError::at(0, "must not be empty"))
}

fn flatten(call: &Call) -> Result<Value, CallError> {
    // OpenTofu looks at the type only once everything is known.
    if call[0].is_wholly_known() && !is_sequence(call[0].ty()) {
        return Err(call.wrong_type(0, "a list, a tuple or a set"));
    }
    let mut flat = Flattened::default();
    flat.add_elements_of(&call[0])?;
    Ok(if flat.has_unknown_length { Value::dynamic() } else { Value::tuple(flat.items) }
        .with_marks(flat.marks))
}

#[derive(Default)]
struct Flattened {
    items: Vec<Value>,
    marks: Marks,
    has_unknown_length: bool,
    /// Counts empty lists too, since shared ones can be nested exponentially often.
    visited: usize,
}

impl Flattened {
    fn add_elements_of(&mut self, list: &Value) -> Result<(), CallError> {
        self.marks |= list.marks();
        if !list.is_known() || !list.length().is_known() {
            self.has_unknown_length = true;
            return Ok(());
        }
        self.visited += list.len();
        check_elements(self.visited)?;
        for item in list.children() {
            // OpenTofu takes an untyped unknown for a single element if it is marked.
            let may_be_list = item.ty().is_dynamic()
                && !item.marks().intersects(Marks::SENSITIVE | Marks::EPHEMERAL);
            if !item.is_null() && (may_be_list || is_sequence(item.ty())) {
                self.add_elements_of(item)?;
            } else {
                self.items.push(item.clone());
            }
        }
        Ok(())
    }
}

fn key_list_type(call: &Call) -> Result<Type, CallError> {
    unified(&call.args[1..]).ok_or_else(mismatched_keys)
}

fn mismatched_keys() -> CallError {
    CallError::at(2, "must have elements of the same type as the keys")
}

fn match_keys(call: &Call) -> Result<Value, CallError> {
    let (values, key_list) = (&call[0], key_list_type(call)?);
    let [keys, wanted] =
        [1, 2].map(|index| convert(&call[index], &key_list).map_err(|_| mismatched_keys()));
    let (keys, wanted) = (keys?, wanted?);
    if keys.len() != values.len() {
        return Err(CallError::at(1, "must have as many elements as there are values"));
    }
    let nothing = || Ok(Value::list(element_type(values), []));
    if wanted.is_empty() {
        return nothing();
    }
    if !values.is_wholly_known() || !keys.is_wholly_known() {
        return Ok(Value::unknown(values.ty().clone()));
    }
    let wanted = Index::of(wanted.children());
    let mut kept = Vec::new();
    for (key, value) in keys.children().iter().zip(values.children()) {
        let found = wanted.search(key);
        // Unknown would be the honest answer, but this is the one that OpenTofu plans with.
        if found.first_undecided.is_some() {
            return nothing();
        }
        kept.extend(found.first_equal.map(|_| value.clone()));
    }
    Ok(sequence(values.ty(), kept))
}

fn reversed_type(call: &Call) -> Result<Type, CallError> {
    match call[0].ty() {
        Type::Tuple(elements) => Ok(Type::tuple(elements.iter().rev().cloned())),
        Type::List(element) | Type::Set(element) => Ok(Type::List(element.clone())),
        _ => Err(call.wrong_type(0, "a list, a tuple or a set")),
    }
}

fn slice_type(call: &Call) -> Result<Type, CallError> {
    Ok(match (call[0].ty(), slice_range(call)?) {
        (Type::Tuple(elements), Some(range)) => Type::tuple(elements[range].iter().cloned()),
        (Type::Tuple(_), None) => Type::Dynamic,
        (list, _) => list.clone(),
    })
}

fn slice(call: &Call) -> Result<Value, CallError> {
    let items = &call[0].children()[slice_range(call)?.unwrap_or_default()];
    Ok(sequence(call[0].ty(), items.iter().cloned()).with_marks(call.marks()))
}

/// Checks whatever is known. `None` if an index is not.
fn slice_range(call: &Call) -> Result<Option<Range<usize>>, CallError> {
    if !matches!(call[0].ty(), Type::List(_) | Type::Tuple(_)) {
        return Err(call.wrong_type(0, "a list or a tuple"));
    }
    let length = call[0].length().as_i64().map_or(usize::MAX, |length| length as usize);
    let bound =
        |index: usize| match call[index].is_known().then(|| call.count(index)).transpose()? {
            Some(bound) if bound > length => {
                Err(call.reject(index, "lies past the end of the list"))
            }
            bound => Ok(bound),
        };
    match bound(1)?.zip(bound(2)?) {
        Some((start, end)) if start > end => {
            Err(call.reject(1, "must not be greater than the end index"))
        }
        bounds => Ok(bounds.map(|(start, end)| start..end)),
    }
}

fn sort(call: &Call) -> Result<Value, CallError> {
    let list = &call[0];
    if !list.is_wholly_known() {
        let Refinement { min_length, max_length, .. } = list.range();
        return Ok(Value::unknown(list.ty().clone())
            .refine(Refinement::NONE.with_length(min_length, max_length)));
    }
    if list.children().iter().any(Value::is_null) {
        return Err(CallError::at(0, "must not contain null"));
    }
    let mut items = list.children().to_vec();
    items.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    Ok(sequence(list.ty(), items))
}
