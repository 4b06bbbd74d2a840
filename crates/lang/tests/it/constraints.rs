//! Type constraints. Their defaults are pinned by `cases/generated-constraints.jsonl`, which holds
//! what OpenTofu makes of each value and type as a variable's default.

use expect_test::expect;
use purlin_lang::TypeConstraint;

use crate::world::{World, errors, table};

#[test]
fn types_are_read_or_refused() {
    let world = World::new();
    let inputs = [
        "list",
        "map(tuple([any, set(bool)]))",
        r#"object({ b = optional(list(string), [1]), a = optional(object({ c = optional(number, "2") }), {}) })"#,
        "set",
        r#""string""#,
        "strng",
        "list(optional(string))",
        r#"object({ "a" = string })"#,
        "object({ a = string, a = bool })",
        "object({ a = optional(number, true) })",
        "object({ a = optional(string, var.x) })",
    ];
    let read = |text: &str| {
        let (expr, mut diagnostics) = world.parse(text);
        let constraint = TypeConstraint::parse(&expr, &mut diagnostics);
        if diagnostics.has_errors() {
            errors(&diagnostics, &world.functions.sources)
        } else {
            constraint.to_string()
        }
    };
    expect![[r#"
        list
        => list(any)
        map(tuple([any, set(bool)]))
        => map(tuple([any, set(bool)]))
        object({ b = optional(list(string), [1]), a = optional(object({ c = optional(number, "2") }), {}) })
        => object({a = optional(object({c = optional(number, 2)}), {"c" = null}), b = optional(list(string), ["1"])})
        set
        => `set`: Invalid type. set takes the type of its elements: set(string).
        "string"
        => `"string"`: Invalid type. A type is written without quotes. Write, for example, string or list(string).
        strng
        => `strng`: Invalid type. "strng" is not a type. Did you mean "string"?
        list(optional(string))
        => `optional(string)`: Invalid type. optional applies only to an attribute of an object.
        object({ "a" = string })
        => `"a"`: Invalid type. An attribute's name must be a bare word.
        object({ a = string, a = bool })
        => `a`: Invalid type. An object can have each attribute only once.
        object({ a = optional(number, true) })
        => `true`: Invalid default for an optional attribute. This value does not fit the attribute's type: a number is required, not a bool.
        object({ a = optional(string, var.x) })
        => `var`: Variables not allowed. This value must be a constant, so it cannot refer to anything.
    "#]].assert_eq(&table(&inputs, read));
}

#[test]
fn defaults_keep_marks_and_unknowns() {
    let world = World::new();
    let inputs = [
        "sensitive({})",
        "{ a = var.token }",
        "{ a = tostring(terraform_data.later.id) }",
        "{ inner = terraform_data.later.id }",
        "{ inner = sensitive([{}]) }",
    ];
    let ty = r#"object({ a = optional(string, "x"), inner = optional(list(object({ n = optional(number, 1) }))) })"#;
    expect![[r#"
        sensitive({})
        => {a="x"}(sensitive)
        { a = var.token }
        => {a="s3same"(ephemeral)}
        { a = tostring(terraform_data.later.id) }
        => {a=?<string, not null>}
        { inner = terraform_data.later.id }
        => {a="x" inner=?<list of object>}
        { inner = sensitive([{}]) }
        => {a="x" inner=[{n=1}](sensitive)}
    "#]]
    .assert_eq(&table(&inputs, |text| world.outcome(&format!("convert({text}, {ty})"))));
}
