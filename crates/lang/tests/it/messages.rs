//! What errors say, and what they point at.

use expect_test::expect;

use crate::world::{World, table};

#[test]
fn errors_name_the_cause() {
    let world = World::new();
    let inputs = [
        "var.tags.Nmae",
        "var.zones[3]",
        "var.servers.name",
        "uper(1)",
        r#"cidrsubnet("10.0.0.0", 1, 1)"#,
        r#"substr("a")"#,
        "upper([])",
        r#"true ? { a = [1] } : { a = "x" }"#,
        "{ for z in var.zones : 1 => z }",
        "try({}.a, [][0])",
        r#"[1 + "a", !3]"#,
        r#"jsondecode("{")"#,
        r#"yamldecode("a: 1\n b: 2")"#,
        r#"templatestring("$${nmae}", { name = 1 })"#,
    ];
    expect![[r#"
        var.tags.Nmae
        => `.Nmae`: Missing map element. This map has no element with the key "Nmae". Did you mean "Name"? [var.tags is a map of string with 2 elements]
        var.zones[3]
        => `[3]`: Invalid index. There is nothing at position 3, counting from 0, in 3 elements. [var.zones is a list of string with 3 elements]
        var.servers.name
        => `.name`: Unsupported attribute. This is a list of object, which has no attributes. Write [0].name for one element, or [*].name for all. [var.servers is a list of object with 2 elements]
        uper(1)
        => `uper`: Call to unknown function. There is no function named "uper". Did you mean "upper"?
        cidrsubnet("10.0.0.0", 1, 1)
        => `"10.0.0.0"`: Invalid function argument. Argument "prefix" of "cidrsubnet": must be a prefix in CIDR notation, such as 10.0.0.0/16: "10.0.0.0".
        substr("a")
        => `substr("a")`: Error in function call. The call to "substr" failed: the argument "offset" is missing.
        upper([])
        => `[]`: Invalid function argument. Argument "str" of "upper": must be a string.
        true ? { a = [1] } : { a = "x" }
        => `{ a = [1] } : { a = "x" }`: Inconsistent conditional result types. Both results must fit one type, but at .a the first is a tuple and the second a string.
        { for z in var.zones : 1 => z }
        => `1`: Duplicate object key. Two elements give the key "1". To collect the values of each key in a list, put "..." after the value.
        try({}.a, [][0])
        => `try({}.a, [][0])`: No argument of try succeeded. At least one argument must evaluate without an error.
        - Unsupported attribute. This object has no attribute named "a".
        - Invalid index. There is nothing at position 0, counting from 0, in 0 elements.
        [1 + "a", !3]
        => `"a"`: Invalid operand. This value does not fit: a number is required.
           `3`: Invalid operand. This value does not fit: a bool is required, not a number.
        jsondecode("{")
        => `"{"`: Invalid function argument. Argument "str" of "jsondecode": cannot be decoded: invalid JSON: expected a string at line 1, column 2.
        yamldecode("a: 1\n b: 2")
        => `"a: 1\n b: 2"`: Invalid function argument. Argument "src" of "yamldecode": is not valid YAML at line 2: mapping values are not allowed in this context.
        templatestring("$${nmae}", { name = 1 })
        => `templatestring("$${nmae}", { name = 1 })`: Missing template variable. The template uses "nmae", which the call does not give it. Did you mean "name"?
    "#]].assert_eq(&table(&inputs, |text| world.outcome(text)));
}

#[test]
fn errors_hide_secrets() {
    let world = World::new();
    let inputs = [
        "var.tags[var.secret]",
        "tonumber(var.token)",
        "{ for x in [1, 2] : var.secret => x }",
        "[for x in split(\",\", var.secret) : file(x)]",
        "[for k, v in { (var.secret) = 1 } : var.tags[k]]",
        r#"templatestring("$${${var.secret}}", {})"#,
        r#"templatestring("$${file(x)}", { x = var.secret })"#,
        "true ? { (var.secret) = [] } : { a = 1 }",
    ];
    expect![[r#"
        var.tags[var.secret]
        => `[var.secret]`: Invalid index. No element has the given key. [var.tags is a map of string with 2 elements] [var.secret is sensitive]
        tonumber(var.token)
        => `var.token`: Invalid function argument. Argument "v" of "tonumber": cannot convert this string to number (details are hidden, as an argument is secret). [var.token is ephemeral]
        { for x in [1, 2] : var.secret => x }
        => `var.secret`: Duplicate object key. Two elements give the same key. To collect the values of each key in a list, put "..." after the value. [var.secret is sensitive]
        [for x in split(",", var.secret) : file(x)]
        => `x`: Invalid function argument. The details are hidden, as they could reveal a secret.
        [for k, v in { (var.secret) = 1 } : var.tags[k]]
        => `[k]`: Invalid index. The details are hidden, as they could reveal a secret.
        templatestring("$${${var.secret}}", {})
        => `templatestring("$${${var.secret}}", {})`: Missing template variable. The details are hidden, as they could reveal a secret.
        templatestring("$${file(x)}", { x = var.secret })
        => `templatestring("$${file(x)}", { x = var.secret })`: Invalid function argument. The details are hidden, as they could reveal a secret.
        true ? { (var.secret) = [] } : { a = 1 }
        => `{ (var.secret) = [] } : { a = 1 }`: Inconsistent conditional result types. The results, an object and an object, have no type in common.
    "#]].assert_eq(&table(&inputs, |text| world.outcome(text)));
}
