//! A built-in function: how one is declared, found and called.

use std::sync::LazyLock;

use purlin_value::{Type, Value};
use rustc_hash::FxHashMap;

use crate::call::Call;
use crate::limits::check_text;
use crate::signature::Prepared;
use crate::{CallError, Context, NoContext, Param, Signature, builtins};

static BY_NAME: LazyLock<FxHashMap<&str, Function>> =
    LazyLock::new(|| builtins::all().map(|function| (function.name, function)).collect());

/// The built-in function called `name` or `core::name`.
pub fn lookup(name: &str) -> Option<&'static Function> {
    BY_NAME.get(name.strip_prefix("core::").unwrap_or(name))
}

/// Every built-in function, sorted by name.
pub fn all() -> impl Iterator<Item = &'static Function> {
    let mut functions: Vec<_> = BY_NAME.values().filter(|function| !function.removed).collect();
    functions.sort_by_key(|function| function.name);
    functions.into_iter()
}

pub struct Function {
    pub name: &'static str,
    pub description: &'static str,
    pub signature: Signature,
    /// Whether two calls with the same arguments can differ.
    pub impure: bool,
    returns: Returns,
    nullable: bool,
    removed: bool,
    body: Body,
}

pub(crate) type Body = fn(&Call) -> Result<Value, CallError>;
pub(crate) type Inference = fn(&Call) -> Result<Type, CallError>;

/// The type of the unknown that stands in for a result. The body alone decides a known result.
pub(crate) enum Returns {
    Fixed(Type),
    /// Also rejects the arguments that are wrong whatever the unknown ones turn out to be.
    Inferred(Inference),
}

impl From<Type> for Returns {
    fn from(ty: Type) -> Returns {
        Returns::Fixed(ty)
    }
}

impl Function {
    pub fn call(&self, args: Vec<Value>, context: &dyn Context) -> Result<Value, CallError> {
        self.signature.call(args, |prepared| {
            let (Prepared::Ready(args) | Prepared::Unknown(args)) = prepared;
            let call = Call { args, context };
            let can_run = matches!(prepared, Prepared::Ready(_))
                && (!self.impure || context.impure_allowed());
            let result = if can_run {
                (self.body)(&call)?
            } else {
                Value::unknown(self.result_type(&call)?)
            };
            // Encoding makes a text only a few times longer, so it needs no check beforehand.
            check_text(0, 1, result.as_str().map_or(0, str::len))?;
            Ok(if self.nullable { result } else { result.not_null() })
        })
    }

    /// As much of the result's type as the parameters' types decide.
    pub fn return_type(&self) -> Type {
        let params = || self.signature.params.iter().chain(&self.signature.variadic);
        if params().any(|param| param.ty.is_dynamic() && !param.allow_dynamic) {
            return Type::Dynamic;
        }
        let args: Vec<_> = params().map(|param| Value::unknown(param.ty.clone())).collect();
        self.result_type(&Call { args: &args, context: &NoContext }).unwrap_or(Type::Dynamic)
    }

    fn result_type(&self, call: &Call) -> Result<Type, CallError> {
        match &self.returns {
            Returns::Fixed(ty) => Ok(ty.clone()),
            Returns::Inferred(infer) => infer(call),
        }
    }

    pub(crate) fn new(
        name: &'static str,
        description: &'static str,
        params: impl Into<Vec<Param>>,
        returns: impl Into<Returns>,
        body: Body,
    ) -> Function {
        let signature = Signature { params: params.into(), variadic: None };
        Function {
            name,
            description,
            signature,
            impure: false,
            returns: returns.into(),
            nullable: false,
            removed: false,
            body,
        }
    }

    pub(crate) fn variadic(mut self, param: Param) -> Function {
        self.signature.variadic = Some(param);
        self
    }

    pub(crate) fn impure(self) -> Function {
        Function { impure: true, ..self }
    }

    /// An unknown result is not promised to be non-null, so comparing it with null stays unknown.
    /// Some functions that never return null are declared so, because OpenTofu's are.
    pub(crate) fn nullable(self) -> Function {
        Function { nullable: true, ..self }
    }

    /// Left out of [`all`]: it exists only to name its replacement.
    pub(crate) fn removed(self) -> Function {
        Function { removed: true, ..self }
    }
}
