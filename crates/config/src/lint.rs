//! Warns about attributes that conversion to a type would drop.

use purlin_syntax::ast::{Expr, ExprKind};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::Type;

/// Looks only at objects written in place: one that comes from elsewhere may have other users.
pub(crate) fn ignored_attributes(expr: &Expr, ty: &Type, problems: &mut Diagnostics) {
    match (&expr.kind, ty) {
        (ExprKind::Object(entries), Type::Object(object)) => {
            for (key, value) in entries {
                let ExprKind::String(name) = &key.kind else { continue };
                match object.get(name) {
                    Some(ty) => ignored_attributes(value, ty, problems),
                    None => problems.push(
                        Diagnostic::warning("Object attribute is ignored")
                            .at(key.span)
                            .detail(format!("The variable's type has no attribute \"{name}\" here, so it is dropped."))
                            .suggest(name, object.names()),
                    ),
                }
            }
        }
        (ExprKind::Object(entries), Type::Map(element)) => {
            entries.iter().for_each(|(_, value)| ignored_attributes(value, element, problems));
        }
        (ExprKind::Tuple(items), Type::List(element) | Type::Set(element)) => {
            items.iter().for_each(|item| ignored_attributes(item, element, problems));
        }
        (ExprKind::Tuple(items), Type::Tuple(types)) if items.len() == types.len() => {
            items
                .iter()
                .zip(types.iter())
                .for_each(|(item, ty)| ignored_attributes(item, ty, problems));
        }
        (ExprKind::For(each), Type::Map(element) | Type::List(element) | Type::Set(element))
            if !each.grouped && each.key.is_some() == matches!(ty, Type::Map(_)) =>
        {
            ignored_attributes(&each.value, element, problems);
        }
        _ => {}
    }
}
