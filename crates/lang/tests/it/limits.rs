//! Expressions that explode end in an error that names a limit.

use std::fs;

use purlin_lang::BlockExpr;
use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_syntax::parse_file;
use purlin_value::{Type, Value};

use crate::world::World;

#[track_caller]
fn check(world: &World, text: &str, limit: &str) {
    let errors = world.evaluate(text).err().unwrap_or_else(|| panic!("{text} succeeded"));
    assert!(errors.iter().any(|error| error.detail.contains(limit)), "{text}: {errors:?}");
}

/// `seed`, put through `step` that many times.
fn repeated(seed: &str, step: &str, times: usize) -> String {
    (0..times).fold(seed.to_owned(), |inner, _| format!("[for x in [{inner}] : {step}][0]"))
}

#[test]
fn functions_refuse_results_that_are_too_large() {
    let mut world = World::new();
    world.set("big", Value::string("a".repeat(1 << 20)));
    check(&world, "range(1e9)", "limit of 1024");
    check(&world, "setproduct(range(999), range(999), range(999))", "limit of 5000000");
    check(&world, r#"format("%99999999999999999999d", 1)"#, "limit of 1000000");
    check(&world, r#"format("%.999999999f", 1)"#, "limit of 1000000");
    check(&world, r#"indent(1e12, "a\nb")"#, "limit of 256 MiB");
    check(&world, r#"replace(big, "a", big)"#, "limit of 256 MiB");
    check(&world, "join(big, range(999))", "limit of 256 MiB");
    check(&world, r#"regex("(a{1000}){1000}", "a")"#, "not a valid regular expression");
    check(&world, r#"tonumber("1e999999999")"#, "range");
}

#[test]
fn documents_are_bounded() {
    let mut world = World::new();
    let laughs: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    world.set("laughs", format!("a0: &a0 ha\n{laughs}").into());
    world.set("brackets", "[".repeat(100_000).into());
    check(&world, "yamldecode(laughs)", "limit of 5000000");
    check(&world, "yamldecode(brackets)", "500");
    check(&world, "jsondecode(brackets)", "500");
}

#[test]
fn values_that_double_are_stopped_before_anything_walks_them() {
    let world = World::new();
    for step in ["[x, x]", "{ a = x, b = x }", "zipmap([1, 2], [x, x])"] {
        check(&world, &format!("try(jsonencode({}), 0)", repeated("1", step, 60)), "1024 MiB");
    }
    let cube = "[for a in range(999) : [for b in range(999) : [for c in range(999) : 0]]]";
    check(&world, cube, "1024 MiB");
}

#[test]
fn values_cannot_nest_without_bound() {
    let mut world = World::new();
    world.set("deep", (0..500).fold(Value::int(1), |inner, _| Value::tuple([inner])));
    assert_eq!(world.value("length(jsonencode(deep))").as_i64(), Some(1001));
    check(&world, "[deep]", "500 levels");
}

#[test]
fn recursive_templates_end() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("once", r#"a${templatefile("once", { x = x })}"#);
    write("twice", r#"${templatefile("twice", {})}${templatefile("twice", {})}"#);
    write("down", r#"${n}%{ if n > 0 }${templatefile("down", { n = n - 1 })}%{ endif }"#);
    let world = World::at(folder.path());
    check(&world, r#"templatefile("once", { x = 1 })"#, "1024 levels");
    check(&world, r#"templatefile("twice", {})"#, "500000 templates");
    assert!(world.evaluate(r#"templatefile("once", { x = var.secret })"#).is_err());
    assert_eq!(world.value(r#"templatefile("down", { n = 3 })"#).as_str(), Some("3210"));
}

#[test]
fn dynamic_blocks_cannot_multiply_without_bound() {
    let around = |block| {
        let nested = NestedBlock { nesting: Nesting::List, block, min_items: 0, max_items: 0 };
        Block::new([], [("b".into(), nested)])
    };
    let leaf = Block::new([("v".into(), Attribute::optional(Type::String))], []);
    let text = (0..3).fold("v = big\n".to_owned(), |content, _| {
        format!("dynamic \"b\" {{\n for_each = range(999)\n content {{\n{content}}}\n}}\n")
    });
    let mut world = World::new();
    world.set("big", Value::string("a".repeat(1 << 20)));
    let (body, mut errors) = parse_file(&world.functions.sources.add("test.tf", text));
    let block = BlockExpr::compile(&body, &around(around(around(leaf))), &mut errors);
    block.evaluate(&world, &mut errors);
    assert!(errors.iter().any(|error| error.detail.contains("1024 MiB")), "{errors:?}");
}
