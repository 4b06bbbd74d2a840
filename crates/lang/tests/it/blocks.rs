//! Bodies decoded against schemas.

use expect_test::expect;
use purlin_lang::BlockExpr;
use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_syntax::{Diagnostics, parse_file, parse_json_file};
use purlin_value::{Path, Type};

use crate::references::describe;
use crate::world::{World, errors, outline, table};

fn nested(nesting: Nesting, block: Block) -> NestedBlock {
    NestedBlock { nesting, block, min_items: 0, max_items: 0 }
}

fn leaf() -> Block {
    Block::new([("v".into(), Attribute::optional(Type::String))], [])
}

/// A schema that the old plugin SDK could have made.
fn legacy() -> Block {
    let rule = Type::object([("port", Type::Number), ("note", Type::String)]);
    let inner =
        Block::new(leaf().attributes().clone(), [("inner".into(), nested(Nesting::List, leaf()))]);
    Block::new(
        [
            ("name".into(), Attribute::optional(Type::String)),
            ("id".into(), Attribute::computed(Type::String)),
            ("rule".into(), Attribute::optional(Type::list(rule))),
        ],
        [("list".into(), NestedBlock { max_items: 3, ..nested(Nesting::List, inner) })],
    )
}

fn modern() -> Block {
    let members =
        [("host", Attribute::required(Type::String)), ("port", Attribute::optional(Type::Number))];
    let servers =
        nested(Nesting::List, Block::new(members.map(|(name, it)| (name.into(), it)), []));
    let ty = servers.attribute_type();
    let blocks = [
        ("single", Nesting::Single),
        ("group", Nesting::Group),
        ("set", Nesting::Set),
        ("map", Nesting::Map),
    ];
    Block::new(
        [("servers".into(), Attribute { nested: Some(servers), ..Attribute::optional(ty) })],
        blocks.map(|(name, nesting)| (name.into(), nested(nesting, leaf()))),
    )
}

/// In `text`, a semicolon stands for a line break.
fn compile(world: &World, text: &str, schema: &Block) -> (BlockExpr, Diagnostics) {
    let file = world.functions.sources.add("test.tf", text.replace(';', "\n"));
    let (body, mut diagnostics) =
        if text.starts_with('{') { parse_json_file(&file) } else { parse_file(&file) };
    (BlockExpr::compile(&body, schema, &mut diagnostics), diagnostics)
}

fn decoded(inputs: &[&str], schema: &Block) -> String {
    let mut world = World::new();
    world.set("later", purlin_value::Value::dynamic());
    table(inputs, |text| {
        let (block, mut diagnostics) = compile(&world, text, schema);
        let value = block.evaluate(&world, &mut diagnostics);
        if diagnostics.has_errors() {
            assert!(!value.is_known());
            return errors(&diagnostics, &world.functions.sources).replace('\n', ";");
        }
        assert!(purlin_value::conforms(value.ty(), schema.ty()), "{text}");
        outline(&value)
    })
}

#[test]
fn arguments_and_lists_of_blocks() {
    let inputs = [
        "",
        "name = 1; list { v = var.secret }; list {}",
        "name = later",
        "rule { port = \"80\" }",
        "rule = []",
        r#"{"name": "${1 + 1}", "list": [{"v": "a"}], "dynamic": {"list": {"for_each": [1], "content": {"v": "${list.value}"}}}}"#,
        "nmae = 1; lsit {}",
        "name = []",
        "id = upper(\"a\")",
        "name {}",
        "rule = [{ port = 1 }]",
        "rule = []; rule {}",
        "list {}; list {}; list {}; list {}",
    ];
    expect![[r#"

        => {list=[]}
        name = 1; list { v = var.secret }; list {}
        => {list=[{inner=[] v="hunter2"(sensitive)} {inner=[]}] name="1"}
        name = later
        => {list=[] name=?<string>}
        rule { port = "80" }
        => {list=[] rule=[{port=80}]}
        rule = []
        => {list=[] rule=[]}
        {"name": "${1 + 1}", "list": [{"v": "a"}], "dynamic": {"list": {"for_each": [1], "content": {"v": "${list.value}"}}}}
        => {list=[{inner=[] v="a"} {inner=[] v="1"}] name="2"}
        nmae = 1; lsit {}
        => `nmae`: Unsupported argument. No argument named "nmae" is expected here. Did you mean "name"?;   `lsit`: Unsupported block type. No block named "lsit" is expected here. Did you mean "list"?
        name = []
        => `[]`: Incorrect argument type. This value does not fit "name": a string is required, not a tuple.
        id = upper("a")
        => `upper("a")`: Read-only attribute. The provider decides "id", so it cannot be set here.
        name {}
        => `name`: Unsupported block type. No block named "name" is expected here. Write "name" as an argument, with "=".
        rule = [{ port = 1 }]
        => `[{ port = 1 }]`: Incorrect argument type. This value does not fit "rule": [0]: attribute "note" is required.
        rule = []; rule {}
        => `rule`: Unsupported block type. "rule" is already set as an argument.
        list {}; list {}; list {}; list {}
        => `list`: Too many blocks. There may be at most 3 "list" blocks here.
    "#]].assert_eq(&decoded(&inputs, &legacy()));
}

#[test]
fn dynamic_blocks() {
    let inputs = [
        r#"list { v = 0 }; dynamic "list" {; for_each = var.tags; content { v = "${list.key}:${list.value}" }; }"#,
        r#"dynamic "list" {; for_each = [[1, 2]]; iterator = o; content {; dynamic "inner" {; for_each = o.value; content { v = o.key + inner.value }; }; }; }"#,
        r#"dynamic "list" {; for_each = toset(["a"]); content { v = jsonencode(list) }; }"#,
        r#"dynamic "list" {; for_each = sensitive([1]); content { v = list.value }; }"#,
        r#"list {}; dynamic "list" {; for_each = later; content { v = 1 }; }"#,
        r#"dynamic "list" {; for_each = [later]; content { v = list.value }; }"#,
        r#"dynamic "rule" {; for_each = later; content { port = 1 }; }"#,
        r#"dynamic "rule" {; for_each = []; content { port = 1 }; }"#,
        r#"dynamic "list" {; for_each = null; content {}; }"#,
        r#"dynamic "list" {; for_each = range(4); content {}; }"#,
        r#"dynamic "list" {; for_each = [1]; }"#,
        r#"dynamic "nope" {; for_each = [1]; content {}; }"#,
    ];
    expect![[r#"
        list { v = 0 }; dynamic "list" {; for_each = var.tags; content { v = "${list.key}:${list.value}" }; }
        => {list=[{inner=[] v="0"} {inner=[] v="Env:prod"} {inner=[] v="Name:web"}]}
        dynamic "list" {; for_each = [[1, 2]]; iterator = o; content {; dynamic "inner" {; for_each = o.value; content { v = o.key + inner.value }; }; }; }
        => {list=[{inner=[{v="1"} {v="2"}]}]}
        dynamic "list" {; for_each = toset(["a"]); content { v = jsonencode(list) }; }
        => {list=[{inner=[] v="{\"key\":\"a\",\"value\":\"a\"}"}]}
        dynamic "list" {; for_each = sensitive([1]); content { v = list.value }; }
        => {list=[{inner=[] v="1"(sensitive)}]}
        list {}; dynamic "list" {; for_each = later; content { v = 1 }; }
        => {list=?<list of object>}
        dynamic "list" {; for_each = [later]; content { v = list.value }; }
        => {list=[{inner=[] v=?<string>}]}
        dynamic "rule" {; for_each = later; content { port = 1 }; }
        => {list=[] rule=[{port=?<number>}]}
        dynamic "rule" {; for_each = []; content { port = 1 }; }
        => {list=[]}
        dynamic "list" {; for_each = null; content {}; }
        => `null`: Invalid collection to loop over. This is null, but a list, set, tuple, map or object is required.
        dynamic "list" {; for_each = range(4); content {}; }
        => `dynamic "list"`: Too many blocks. There may be at most 3 "list" blocks here.
        dynamic "list" {; for_each = [1]; }
        => `dynamic "list"`: Invalid dynamic block. It takes exactly one "content" block.
        dynamic "nope" {; for_each = [1]; content {}; }
        => `"nope"`: Unsupported block type. No block named "nope" is expected here.
    "#]].assert_eq(&decoded(&inputs, &legacy()));
}

#[test]
fn nested_attributes_and_other_nestings() {
    let inputs = [
        "",
        r#"servers = [{ host = "a" }, { host = var.token, port = "1" }]"#,
        "servers = [{ port = 1 }]",
        "servers {}",
        r#"single { v = 1 }; set { v = 2 }; set { v = 2 }; map "k" { v = 3 }"#,
        "set { v = var.secret }",
        "single {}; single {}",
        r#"map "k" {}; map "k" {}"#,
        r#"dynamic "map" {; for_each = var.tags; labels = [map.key]; content { v = map.value }; }"#,
        r#"dynamic "map" {; for_each = [1]; labels = [var.secret]; content {}; }"#,
        r#"dynamic "single" {; for_each = later; content { v = 1 }; }"#,
        r#"dynamic "set" {; for_each = later; content { v = 1 }; }"#,
    ];
    expect![[r#"

        => {group={} map={} set=[]}
        servers = [{ host = "a" }, { host = var.token, port = "1" }]
        => {group={} map={} servers=[{host="a"} {host="s3same"(ephemeral) port=1}] set=[]}
        servers = [{ port = 1 }]
        => `[{ port = 1 }]`: Incorrect argument type. This value does not fit "servers": [0]: attribute "host" is required.
        servers {}
        => `servers`: Unsupported block type. No block named "servers" is expected here. Write "servers" as an argument, with "=".
        single { v = 1 }; set { v = 2 }; set { v = 2 }; map "k" { v = 3 }
        => {group={} map={k={v="3"}} set=[{v="2"}] single={v="1"}}
        set { v = var.secret }
        => {group={} map={} set=[{v="hunter2"}](sensitive)}
        single {}; single {}
        => `single`: Too many blocks. There may be at most 1 "single" block here.
        map "k" {}; map "k" {}
        => `map "k"`: Duplicate block label. Two "map" blocks have the same label.
        dynamic "map" {; for_each = var.tags; labels = [map.key]; content { v = map.value }; }
        => {group={} map={Env={v="prod"} Name={v="web"}} set=[]}
        dynamic "map" {; for_each = [1]; labels = [var.secret]; content {}; }
        => `var.secret`: Invalid block label. A label must be known when planning, and cannot be a secret. [var.secret is sensitive]
        dynamic "single" {; for_each = later; content { v = 1 }; }
        => {group={} map={} set=[] single={v=?<string>}}
        dynamic "set" {; for_each = later; content { v = 1 }; }
        => {group={} map={} set=?<set of object>}
    "#]].assert_eq(&decoded(&inputs, &modern()));
}

#[test]
fn iterators_are_not_references() {
    let text = r#"name = upper(a); dynamic "list" {; for_each = list.b; content { v = c[list.key] == lower(d) }; }"#;
    let (block, _) = compile(&World::new(), text, &legacy());
    let (mut found, mut parts) = (Vec::new(), Vec::new());
    block.uses(&mut |it| found.push(describe(it)));
    block.invariant_parts(&mut |at| parts.push(&text[at.start as usize..at.end as usize]));
    assert_eq!(found, ["a+0", "list+1", "c+1(bound index)", "d+0"]);
    assert_eq!(parts, ["upper(a)", "lower(d)"]);
}

#[test]
fn paths_lead_to_their_source() {
    let text = "name = 1; list { v = 2 }; list { v = 3 }";
    let (block, _) = compile(&World::new(), text, &legacy());
    let source =
        |path: Path| block.span_of(&path).map(|at| &text[at.start as usize..at.end as usize]);
    let list = Path::new().attr("list");
    assert_eq!(source(Path::new().attr("name")), Some("1"));
    assert_eq!(source(list.index(1_i64).attr("v")), Some("3"));
    assert_eq!(source(list.index(0_i64).attr("inner")), Some("list"));
    assert_eq!(source(Path::new().attr("id")), None);
}
