//! Marks and refinements, which the console does not show.

use expect_test::expect;
use purlin_value::{Marks, Type, Value};

use crate::recorded::{Case, cases};
use crate::world::{SENSITIVE, World, table};

/// Whatever is computed from a marked argument is marked, in every function and operator.
#[test]
fn marks_reach_every_result() {
    let calls = [
        "alltrue(X)",
        "anytrue(X)",
        "chunklist(X, 1)",
        "coalesce(X)",
        "coalescelist(X)",
        "compact(X)",
        "concat(X, [])",
        "concat([], X)",
        "contains(X, 1)",
        "distinct(X)",
        "element(X, 0)",
        "flatten([X])",
        "formatlist(\"%s\", X)",
        "index(X, \"1\")",
        "join(\"\", X)",
        "jsonencode([X])",
        "length(X)",
        "matchkeys(X, X, X)",
        "one(X)",
        "reverse(X)",
        "setintersection(X)",
        "setproduct(X, X)",
        "setsubtract(X, [])",
        "setunion(X)",
        "slice(X, 0, 1)",
        "sort(X)",
        "sum(X)",
        "tolist(X)",
        "toset(X)",
        "try(X)",
        "yamlencode(X)",
        "zipmap(X, [1])",
        "max(X...)",
        "X[0]",
        "X[*]",
        "[for x in X : 1]",
        "{ for x in X : x => 1 }",
        "\"%{ for x in X }a%{ endfor }\"",
        "X == []",
        "X != []",
        "-X[0]",
        "!X[0]",
        "X[0] + 1",
        "X[0] < 1",
        "X[0] && true",
        "true || X[0]",
        "X[0] ? 1 : 2",
        "true ? [] : X",
        "\"a${X[0]}\"",
        "{ (X[0]) = 1 }",
        "[5, 6][X[0]]",
        "keys({ (X[0]) = 1 })",
        "values({ (X[0]) = 1 })",
        "lookup({}, X[0], 1)",
        "merge({ (X[0]) = 1 }, {})",
        "transpose({ a = X })",
        "tomap({ a = X })",
        "templatestring(\"a$${x[0]}\", { x = X })",
        "templatefile(\"files/hello.txt\", { x = X })",
    ];
    let mut world = World::new();
    for marks in [Marks::SENSITIVE, Marks::EPHEMERAL] {
        world.set("X", Value::list(Type::String, ["1".into()]).with_marks(marks));
        for call in calls {
            assert_eq!(world.value(call).deep_marks(), marks, "{call}");
        }
    }
}

/// The same for each string argument of each recorded call, where an error must not show it either.
#[test]
fn a_marked_string_marks_the_result_or_stays_out_of_the_error() {
    let mut world = World::new();
    let mut checked = 0;
    for Case { expr, .. } in cases() {
        let Some((name, rest)) = expr.split_once("(\"") else { continue };
        let Some((_, rest)) =
            rest.split_once('"').filter(|(text, _)| !text.contains(['\\', '$', '%']))
        else {
            continue;
        };
        let original = &expr[name.len() + 2..expr.len() - rest.len() - 1];
        let drops_marks = ["can", "ephemeralasnull", "issensitive", "nonsensitive"].contains(&name);
        let is_plain_call =
            rest.matches(')').count() == 1 && rest.ends_with(')') && !rest.contains("later");
        if purlin_functions::lookup(name).is_none() || drops_marks || !is_plain_call {
            continue;
        }
        for (text, marks) in [(original, Marks::EPHEMERAL), (SENSITIVE, Marks::SENSITIVE)] {
            world.set("X", Value::string(text).with_marks(marks));
            match world.evaluate(&format!("{name}(X{rest}")) {
                Ok(value) => assert!(value.deep_marks().contains(marks), "{expr}"),
                Err(errors) => {
                    assert!(!format!("{errors:?}").contains(SENSITIVE), "{expr}: {errors:?}")
                }
            }
            checked += 1;
        }
    }
    assert!(checked > 500, "only {checked} calls were checked");
}

#[test]
fn unknowns_keep_what_is_known() {
    let mut world = World::new();
    world.set("s", Value::unknown(Type::String));
    world.set("b", Value::unknown(Type::Bool));
    world.set("l", Value::unknown(Type::list(Type::object([("id", Type::String)]))));
    world.set("failed", Value::dynamic().with_marks(Marks::FAILED));
    let inputs = [
        r#""arn:${s}/x""#,
        r#""abc${s}""#,
        r#"format("id-%s", s)"#,
        "upper(s)",
        "jsonencode([s])",
        "b ? 1 : 5",
        "(b ? 1 : 5) > 0",
        r#"b ? tolist(["a"]) : var.zones"#,
        r#"length(b ? tolist(["a"]) : var.zones)"#,
        r#"length(toset([s, "a"]))"#,
        "l[*].id",
        "b ? s : null",
        r#""${var.secret}-${s}""#,
        r#"[s, var.token][b ? 0 : 1]"#,
        "upper(failed)",
        "try(failed.a, 1)",
        "[for x in failed : x]",
        "false && failed",
    ];
    expect![[r#"
        "arn:${s}/x"
        => ?<string, not null, starts "arn:">
        "abc${s}"
        => ?<string, not null, starts "ab">
        format("id-%s", s)
        => ?<string, not null, starts "id-">
        upper(s)
        => ?<string, not null>
        jsonencode([s])
        => ?<string, not null, starts "[">
        b ? 1 : 5
        => ?<number, not null, min 1, max 5>
        (b ? 1 : 5) > 0
        => true
        b ? tolist(["a"]) : var.zones
        => ?<list of string, not null, length 1..=3>
        length(b ? tolist(["a"]) : var.zones)
        => ?<number, not null, min 1, max 3>
        length(toset([s, "a"]))
        => ?<number, not null, min 1, max 2>
        l[*].id
        => ?<list of string, not null>
        b ? s : null
        => ?<string>
        "${var.secret}-${s}"
        => ?<string, not null, starts "hunter2-">(sensitive)
        [s, var.token][b ? 0 : 1]
        => ?<dynamic>
        upper(failed)
        => ?<string, not null>(failed)
        try(failed.a, 1)
        => ?<dynamic>(failed)
        [for x in failed : x]
        => ?<dynamic>(failed)
        false && failed
        => false(failed)
    "#]]
    .assert_eq(&table(&inputs, |text| world.outcome(text)));
}
