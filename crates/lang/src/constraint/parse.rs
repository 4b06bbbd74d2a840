//! Reading an expression as a type.

use std::collections::BTreeMap;

use purlin_syntax::ast::{Expr, ExprKind};
use purlin_syntax::{Diagnostic, Diagnostics, Span, is_identifier};
use purlin_value::{Str, Type, convert, normalize};

use super::TypeConstraint;
use super::defaults::Defaults;
use crate::evaluate_constant;
use crate::limits::with_stack;

const KEYWORDS: [&str; 9] =
    ["any", "bool", "list", "map", "number", "object", "set", "string", "tuple"];

type Parsed = Result<TypeConstraint, Diagnostics>;

/// A whole type, where a bare `list` or `map` is still allowed for the sake of old modules.
pub(super) fn outermost(expr: &Expr) -> Parsed {
    match &expr.kind {
        ExprKind::Variable(name) if &**name == "list" => Ok(Type::list(Type::Dynamic).into()),
        ExprKind::Variable(name) if &**name == "map" => Ok(Type::map(Type::Dynamic).into()),
        _ => constraint(expr),
    }
}

fn constraint(expr: &Expr) -> Parsed {
    let (name, args) = match &expr.kind {
        ExprKind::Variable(name) => (&**name, None),
        ExprKind::Call { name, args, .. } => (&*name.name, Some(&args[..])),
        ExprKind::Invalid => return Err(Diagnostics::new()),
        ExprKind::Malformed(error) => return Err(error.clone().into()),
        ExprKind::String(_) => {
            let error = invalid(expr.span, "A type is written without quotes.");
            return Err(error.hint("Write, for example, string or list(string).").into());
        }
        _ => {
            let detail = "A type is a keyword such as string, or a call such as list(string).";
            return Err(invalid(expr.span, detail).into());
        }
    };
    with_stack(|| match (name, args) {
        ("any", None) => Ok(TypeConstraint::any()),
        ("bool", None) => Ok(Type::Bool.into()),
        ("number", None) => Ok(Type::Number.into()),
        ("string", None) => Ok(Type::String.into()),
        ("list", Some([element])) => collection(Type::list, element),
        ("set", Some([element])) => collection(Type::set, element),
        ("map", Some([element])) => collection(Type::map, element),
        ("tuple", Some([Expr { kind: ExprKind::Tuple(elements), .. }])) => tuple(elements),
        ("object", Some([Expr { kind: ExprKind::Object(entries), .. }])) => object(entries),
        _ => Err(misused(name, expr.span).into()),
    })
}

fn collection(wrap: fn(Type) -> Type, element: &Expr) -> Parsed {
    let TypeConstraint { ty, defaults } = constraint(element)?;
    Ok(TypeConstraint { ty: wrap(ty), defaults: Defaults::around(vec![defaults]) })
}

fn tuple(elements: &[Expr]) -> Parsed {
    let elements = all(elements.iter().map(constraint))?;
    let (types, defaults): (Vec<_>, _) =
        elements.into_iter().map(|it| (it.ty, it.defaults)).unzip();
    Ok(TypeConstraint { ty: Type::tuple(types), defaults: Defaults::around(defaults) })
}

fn object(entries: &[(Expr, Expr)]) -> Parsed {
    let mut attributes = BTreeMap::new();
    all(entries.iter().map(|(key, value)| {
        match attributes.insert(attribute_name(key)?, attribute(value)?) {
            Some(_) => {
                Err(invalid(key.span, "An object can have each attribute only once.").into())
            }
            None => Ok(()),
        }
    }))?;
    let (types, defaults): (Vec<_>, _) = attributes
        .into_iter()
        .map(|(name, (it, optional))| ((name, it.ty, optional), it.defaults))
        .unzip();
    Ok(TypeConstraint {
        ty: Type::object_with_optional(types),
        defaults: Defaults::around(defaults),
    })
}

fn attribute_name(key: &Expr) -> Result<Str, Diagnostic> {
    // Only the span tells a quoted key from a bare one.
    let is_quoted = |name: &str| (key.span.end - key.span.start) as usize == name.len() + 2;
    match &key.kind {
        ExprKind::String(name) if is_identifier(name) && !is_quoted(name) => {
            Ok(normalize(name).into())
        }
        _ => Err(invalid(key.span, "An attribute's name must be a bare word.")),
    }
}

/// An attribute's type, and whether it is optional.
fn attribute(expr: &Expr) -> Result<(TypeConstraint, bool), Diagnostics> {
    let args = match &expr.kind {
        ExprKind::Call { name, args, .. } if &*name.name == "optional" => args,
        _ => return Ok((constraint(expr)?, false)),
    };
    let (mut inner, default) = match &args[..] {
        [ty] => return Ok((constraint(ty)?, true)),
        [ty, default] => (constraint(ty)?, default),
        _ => return Err(invalid(expr.span, "optional takes a type, and perhaps a default.").into()),
    };
    let mut problems = Diagnostics::new();
    let value = evaluate_constant(default, &mut problems);
    if !value.is_wholly_known() {
        return Err(problems);
    }
    let value = convert(&value, &inner.ty).map_err(|error| {
        Diagnostic::error("Invalid default for an optional attribute")
            .at(default.span)
            .detail(format!("This value does not fit the attribute's type: {error}."))
    })?;
    inner.defaults.set(&inner.ty, value).map_err(|error| error.at(default.span))?;
    Ok((inner, true))
}

/// All values, or all errors.
fn all<T>(results: impl Iterator<Item = Result<T, Diagnostics>>) -> Result<Vec<T>, Diagnostics> {
    let mut problems = Diagnostics::new();
    let values: Vec<_> = results.map(|result| problems.take(result)).collect();
    values.into_iter().collect::<Option<_>>().ok_or(problems)
}

fn misused(name: &str, span: Span) -> Diagnostic {
    let detail = match name {
        "any" | "bool" | "number" | "string" => format!("{name} takes no arguments."),
        "list" | "set" | "map" => format!("{name} takes the type of its elements: {name}(string)."),
        "tuple" => "tuple takes a list of types: tuple([string, number]).".to_owned(),
        "object" => "object takes the types of its attributes: object({ id = string }).".to_owned(),
        "optional" => "optional applies only to an attribute of an object.".to_owned(),
        _ => return invalid(span, format!("\"{name}\" is not a type.")).suggest(name, KEYWORDS),
    };
    invalid(span, detail)
}

fn invalid(span: Span, detail: impl Into<String>) -> Diagnostic {
    Diagnostic::error("Invalid type").at(span).detail(detail)
}
