//! A built-in's view of its arguments.

use std::ops::Index;

use purlin_value::{BigInt, Fields, Marks, Number, Value};

use crate::{CallError, Context, base64};

/// The arguments of one call, already in the types of their parameters.
pub(crate) struct Call<'a> {
    pub(crate) args: &'a [Value],
    pub(crate) context: &'a dyn Context,
}

impl Index<usize> for Call<'_> {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        &self.args[index]
    }
}

impl<'a> Call<'a> {
    pub(crate) fn str(&self, index: usize) -> &'a str {
        self.args[index].as_str().expect("the signature admits only a known string")
    }

    pub(crate) fn number(&self, index: usize) -> &'a Number {
        self.args[index].as_number().expect("the signature admits only a known number")
    }

    pub(crate) fn int(&self, index: usize) -> Result<i64, CallError> {
        self.number(index)
            .to_i64()
            .ok_or_else(|| self.reject(index, "must be a whole number that fits in 64 bits"))
    }

    pub(crate) fn count(&self, index: usize) -> Result<usize, CallError> {
        usize::try_from(self.int(index)?).map_err(|_| self.reject(index, "must not be negative"))
    }

    pub(crate) fn big_int(&self, index: usize) -> Result<BigInt, CallError> {
        self.number(index).to_bigint().ok_or_else(|| self.reject(index, "must be a whole number"))
    }

    pub(crate) fn base64(&self, index: usize) -> Result<Vec<u8>, CallError> {
        base64::decode(self.str(index)).ok_or_else(|| self.reject(index, "is not valid Base64"))
    }

    pub(crate) fn fields(&self, index: usize) -> Result<Fields<'a>, CallError> {
        self.args[index].fields().ok_or_else(|| self.wrong_type(index, "a map or an object"))
    }

    /// The marks on the arguments themselves, not those inside them.
    pub(crate) fn marks(&self) -> Marks {
        self.args.iter().map(Value::marks).collect()
    }

    /// An error that shows the argument, if it is a short number or string.
    pub(crate) fn reject(&self, index: usize, message: impl Into<String>) -> CallError {
        let error = CallError::at(index, message);
        match (self[index].as_str(), self[index].as_number()) {
            (Some(text), _) if text.len() <= 200 => error.detail(format_args!("{text:?}")),
            (_, Some(number)) if self[index].expanded_size() <= 200 => error.detail(number),
            _ => error,
        }
    }

    pub(crate) fn wrong_type(&self, index: usize, wanted: &str) -> CallError {
        CallError::at(index, format!("must be {wanted}, but its type is {}", self[index].ty()))
    }
}
