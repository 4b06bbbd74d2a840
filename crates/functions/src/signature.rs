//! Parameters, and the one path that every call's arguments take.

use std::borrow::Cow;

use purlin_value::{Marks, Type, Value, convert};

use crate::{CallError, search};

#[derive(Clone, Debug)]
pub struct Param {
    pub name: Cow<'static, str>,
    /// Arguments are converted to this.
    pub ty: Type,
    /// Otherwise a null is an error.
    pub allow_null: bool,
    /// Otherwise an unknown makes the result unknown. Unknowns inside a collection always pass.
    pub allow_unknown: bool,
    /// Otherwise an argument of undecided type makes the result an unknown of undecided type.
    pub allow_dynamic: bool,
    /// Otherwise the argument's marks, from every depth, move to the result.
    pub allow_marked: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub params: Vec<Param>,
    /// Takes any further arguments.
    pub variadic: Option<Param>,
}

/// Arguments that have been counted, converted, checked for nulls and unmarked.
#[derive(Clone, Copy)]
pub enum Prepared<'a> {
    Ready(&'a [Value]),
    /// One is unknown and its parameter does not allow that, so the result must be unknown.
    Unknown(&'a [Value]),
}

impl Signature {
    /// Prepares `args`, lets `body` compute the result, and marks it.
    pub fn call(
        &self,
        mut args: Vec<Value>,
        body: impl FnOnce(Prepared) -> Result<Value, CallError>,
    ) -> Result<Value, CallError> {
        self.check_count(args.len())?;
        let all_marks: Marks = args.iter().map(Value::deep_marks).collect();
        let hide_secrets = |error: CallError| error.finish(all_marks);
        let moved_marks = self.convert(&mut args).map_err(hide_secrets)?;
        let result = match self.check(&args)? {
            Some(prepared) => body(prepared).map_err(hide_secrets)?,
            None => Value::dynamic(),
        };
        let failed = if result.is_wholly_known() { Marks::NONE } else { all_marks & Marks::FAILED };
        Ok(result.with_marks(moved_marks | failed))
    }

    /// The parameter that takes the argument at `index`.
    pub fn param(&self, index: usize) -> Option<&Param> {
        self.params.get(index).or(self.variadic.as_ref())
    }

    fn each_param(&self) -> impl Iterator<Item = &Param> {
        (0..).map_while(|index| self.param(index))
    }

    fn check_count(&self, given: usize) -> Result<(), CallError> {
        let wanted = self.params.len();
        match self.params.get(given) {
            Some(missing) => {
                Err(CallError::new(format!("the argument {:?} is missing", missing.name)))
            }
            None if given > wanted && self.variadic.is_none() => Err(CallError::at(
                wanted,
                format!("too many arguments: the function takes {wanted}"),
            )),
            None => Ok(()),
        }
    }

    /// Returns the marks that it took off.
    fn convert(&self, args: &mut [Value]) -> Result<Marks, CallError> {
        let mut marks = Marks::NONE;
        for (index, (arg, param)) in args.iter_mut().zip(self.each_param()).enumerate() {
            if !param.ty.is_dynamic() && *arg.ty() != param.ty {
                let mismatch = |error| {
                    let plain =
                        CallError::at(index, format!("must be {}", param.ty.with_article()));
                    if param.ty.is_primitive() { plain } else { plain.detail(error) }
                };
                *arg = convert(arg, &param.ty).map_err(mismatch)?;
            }
            if !param.allow_marked && !arg.deep_marks().is_empty() {
                marks |= arg.deep_marks();
                *arg = search::unmarked(arg);
            }
        }
        Ok(marks)
    }

    /// `None` if not even the result's type can be known.
    fn check<'a>(&self, args: &'a [Value]) -> Result<Option<Prepared<'a>>, CallError> {
        let mut prepared = Prepared::Ready(args);
        for (index, (arg, param)) in args.iter().zip(self.each_param()).enumerate() {
            if arg.is_null() && !param.allow_null {
                return Err(CallError::at(index, "must not be null"));
            }
            if arg.ty().is_dynamic() && !param.allow_dynamic {
                return Ok(None);
            }
            if !arg.is_known() && !param.allow_unknown {
                prepared = Prepared::Unknown(args);
            }
        }
        Ok(Some(prepared))
    }
}

impl Param {
    /// A parameter that allows no nulls, unknowns or marks.
    pub fn new(name: impl Into<Cow<'static, str>>, ty: Type) -> Param {
        let name = name.into();
        Param {
            name,
            ty,
            allow_null: false,
            allow_unknown: false,
            allow_dynamic: false,
            allow_marked: false,
        }
    }

    pub(crate) fn or_null(self) -> Param {
        Param { allow_null: true, ..self }
    }

    pub(crate) fn or_unknown(self) -> Param {
        Param { allow_unknown: true, ..self }
    }

    pub(crate) fn or_dynamic(self) -> Param {
        Param { allow_dynamic: true, ..self }
    }

    pub(crate) fn or_marked(self) -> Param {
        Param { allow_marked: true, ..self }
    }
}
