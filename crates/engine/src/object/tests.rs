//! Objects are written as JSON without their null attributes. `"?"` is an unknown, and a string that
//! starts with `!` or `~` is sensitive or ephemeral.

use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_value::{Kind, Marks, Path, PathError, PathStep, Str, Type, Value, json};

use super::*;

fn schema() -> Block {
    let string = || Attribute::optional(Type::String);
    let id = || ("id".into(), Attribute::computed(Type::String));
    let item = || Block::new([id(), ("name".into(), string())], []);
    let secret = || ("password".into(), Attribute { sensitive: true, ..string() });
    let nested = |nesting, block| NestedBlock { nesting, block, min_items: 0, max_items: 0 };
    let nested_attribute = |nesting| {
        let nested = nested(nesting, item());
        let plain = Attribute::optional(nested.attribute_type());
        Attribute { computed: true, nested: Some(nested), ..plain }
    };
    Block::new(
        [
            id(),
            secret(),
            ("name".into(), string()),
            ("zone".into(), Attribute { computed: true, ..string() }),
            ("token".into(), Attribute { write_only: true, ..string() }),
            ("tags".into(), Attribute::optional(Type::map(Type::String))),
            ("ips".into(), Attribute::optional(Type::set(Type::String))),
            ("disk".into(), nested_attribute(Nesting::Single)),
            ("ports".into(), nested_attribute(Nesting::Map)),
        ],
        [
            ("list".into(), nested(Nesting::List, item())),
            ("set".into(), nested(Nesting::Set, item())),
            ("users".into(), nested(Nesting::Set, Block::new([secret()], []))),
        ],
    )
}

fn object(text: &str) -> Value {
    read(&json::decode_implied(text).unwrap(), schema().ty())
}

fn read(written: &Value, ty: &Type) -> Value {
    let children = |ty| written.children().iter().map(move |child| read(child, ty));
    match (written.kind(), ty) {
        (Kind::Null, _) => Value::null(ty.clone()),
        (Kind::String(text), _) => match text.chars().next() {
            Some('?') => Value::unknown(ty.clone()),
            Some('!') => Value::string(&text[1..]).with_marks(Marks::SENSITIVE),
            Some('~') => Value::string(&text[1..]).with_marks(Marks::EPHEMERAL),
            _ => written.clone(),
        },
        (_, Type::List(element)) => Value::list(Type::clone(element), children(element)),
        (_, Type::Set(element)) => Value::set(Type::clone(element), children(element)),
        (Kind::Object(fields), Type::Map(element)) => {
            Value::map(Type::clone(element), fields.keys().iter().cloned().zip(children(element)))
        }
        (_, Type::Object(shape)) => Value::object(shape.iter().map(|(name, ty)| {
            let absent = match schema().blocks().get(name) {
                Some(nested) => parts::no_blocks(nested),
                None => Value::null(ty.clone()),
            };
            (name.clone(), written.get(name).map_or(absent, |value| read(value, ty)))
        })),
        _ => panic!("{written:?} is not {ty:?}"),
    }
}

/// Reads `a/0/[k]` as `.a[0]["k"]`.
fn path(text: &str) -> Path {
    let step = |step: &str| match (step.parse::<i64>(), step.strip_prefix('[')) {
        (Ok(index), _) => PathStep::Index(index.into()),
        (_, Some(key)) => PathStep::Index(key.trim_end_matches(']').into()),
        _ => PathStep::Attr(step.into()),
    };
    text.split('/').map(step).collect()
}

fn listed<T: ToString>(items: Vec<T>) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join("; ")
}

#[test]
fn proposes_the_configuration_with_computed_attributes() {
    for (prior, config, expected) in [
        ("null", "null", "null"),
        ("null", r#"{"name":"a"}"#, r#"{"name":"a"}"#),
        (r#"{"id":"1","name":"a","zone":"z"}"#, "{}", r#"{"id":"1","zone":"z"}"#),
        (r#"{"zone":"z"}"#, r#"{"zone":"?"}"#, r#"{"zone":"?"}"#),
        (r#"{"disk":{"id":"1"}}"#, "{}", r#"{"disk":{"id":"1"}}"#),
        (r#"{"disk":{"id":"1","name":"a"}}"#, "{}", "{}"),
        (r#"{"list":[{"id":"1"}]}"#, r#"{"list":"?"}"#, r#"{"list":"?"}"#),
        (
            r#"{"list":[{"id":"1","name":"a"}]}"#,
            r#"{"list":[{"name":"b"},{"name":"a"}]}"#,
            r#"{"list":[{"id":"1","name":"b"},{"name":"a"}]}"#,
        ),
        (
            r#"{"ports":{"a":{"id":"1"},"b":{"id":"2"}}}"#,
            r#"{"ports":{"b":{},"c":{}}}"#,
            r#"{"ports":{"b":{"id":"2"},"c":{}}}"#,
        ),
        (
            r#"{"set":[{"id":"1","name":"a"},{"id":"2","name":"b"}]}"#,
            r#"{"set":[{"name":"b"},{"name":"c"},{"name":"?"}]}"#,
            r#"{"set":[{"id":"2","name":"b"},{"name":"c"},{"name":"?"}]}"#,
        ),
    ] {
        assert_eq!(proposed_new(&schema(), &object(prior), &object(config)), object(expected));
    }
}

#[test]
fn a_deferred_read_leaves_computed_attributes_unknown() {
    let planned = planned_data_object(&schema(), &object(r#"{"zone":"z","list":[{}],"set":[{}]}"#));
    let expected = r#"{"id":"?","zone":"z","disk":"?","ports":"?","list":[{"id":"?"}],"set":[{}]}"#;
    assert_eq!(planned, object(expected));
}

#[test]
fn holds_a_plan_to_the_configuration() {
    for (config, planned, expected) in [
        ("{}", r#"{"id":"?","zone":"z"}"#, ""),
        (r#"{"name":"OLD"}"#, r#"{"name":"old"}"#, ""),
        (r#"{"token":"t"}"#, "{}", ""),
        (r#"{"set":[{},{"name":"a"}]}"#, r#"{"set":[{"id":"?"}]}"#, ""),
        (r#"{"disk":{"name":"a"}}"#, r#"{"disk":{"id":"?","name":"a"}}"#, ""),
        ("{}", "null", "is configured, but not planned"),
        ("{}", r#"{"name":"old"}"#, r#".name: is planned as "old", but is not set or computed"#),
        (r#"{"zone":"a"}"#, r#"{"zone":"b"}"#, r#".zone: is planned as "b", but set to "a""#),
        (r#"{"disk":{}}"#, r#"{"disk":"?"}"#, ".disk: is planned as unknown, but is set"),
        (
            r#"{"ports":{"a":{}}}"#,
            r#"{"ports":{"b":{}}}"#,
            r#".ports["b"]: is planned, but not configured"#,
        ),
        ("{}", r#"{"list":[{}]}"#, ".list: has 1 planned blocks, but 0 are set"),
        ("{}", r#"{"set":null}"#, ".set: is planned as null; with no blocks it must be empty"),
        ("{}", r#"{"set":["?"]}"#, ".set: is planned as an unknown block; only attributes can be"),
    ] {
        let prior = object(r#"{"name":"old"}"#);
        let errors = check_plan(&schema(), &prior, &object(config), &object(planned));
        assert_eq!(listed(errors), expected, "{config} planned as {planned}");
    }
}

#[test]
fn holds_a_result_to_the_plan() {
    for (planned, actual, expected) in [
        (r#"{"id":"?","list":"?"}"#, r#"{"id":"1","list":[{}]}"#, ""),
        (r#"{"name":"!a"}"#, r#"{"name":"a"}"#, ""),
        (r#"{"ips":["a","?","?"]}"#, r#"{"ips":["a","b"]}"#, ""),
        (r#"{"set":[{"id":"?","name":"a"}]}"#, r#"{"set":[{"id":"1","name":"a"}]}"#, ""),
        ("{}", "null", "was planned to exist, but is absent"),
        (r#"{"id":"1"}"#, r#"{"id":"?"}"#, r#".id: was planned as "1", but is unknown(string)"#),
        (r#"{"tags":{}}"#, "{}", ".tags: was planned as map{}, but is null(map(string))"),
        (r#"{"tags":{}}"#, r#"{"tags":{"k":"v"}}"#, r#".tags["k"]: was not planned"#),
        (r#"{"list":[{}]}"#, "{}", ".list[0]: was planned, but is missing"),
        (r#"{"ips":["a"]}"#, r#"{"ips":["b"]}"#, r#".ips: lacks the planned element "a""#),
        (r#"{"ips":["a"]}"#, r#"{"ips":["a","b"]}"#, r#".ips: has the unplanned element "b""#),
        (
            r#"{"ips":["?"]}"#,
            r#"{"ips":["a","b"]}"#,
            ".ips: has 2 elements, but at most 1 were planned",
        ),
    ] {
        let (planned, actual) = (object(planned), object(actual));
        assert_eq!(listed(check_compatible(&schema(), &planned, &actual)), expected);
    }
}

#[test]
fn errors_show_no_secrets() {
    let mut cases = vec![
        (object(r#"{"password":"hunter1"}"#), object(r#"{"password":"hunter2"}"#)),
        (object(r#"{"token":"hunter1"}"#), object(r#"{"token":"hunter2"}"#)),
        (object(r#"{"tags":{"k":"!hunter1"}}"#), object(r#"{"tags":{"k":"hunter2"}}"#)),
    ];
    let block = object(r#"{"list":[{"name":"hunter1"}]}"#);
    for marked in ["list", "list/0"] {
        let first = block.mark_paths(&[(path(marked), Marks::SENSITIVE)]);
        cases.push((first, object(r#"{"list":[{"name":"hunter2"}]}"#)));
    }
    let hidden = |errors: Vec<PathError>| errors.len() == 1 && !listed(errors).contains("hunter");
    for (first, second) in cases {
        assert!(hidden(check_plan(&schema(), &object("null"), &first, &second)), "{first:?}");
        assert!(hidden(check_compatible(&schema(), &first, &second)), "{first:?}");
    }
    let users = object(r#"{"users":[{"password":"hunter1"}]}"#);
    assert!(hidden(check_compatible(&schema(), &users, &object("{}"))));
}

#[test]
fn large_sets_pair_up() {
    let shape = schema().blocks()["set"].block.ty().clone();
    let with = |id: Value| {
        let item = |n: u32| Value::object([("id", id.clone()), ("name", n.to_string().into())]);
        let set = Value::set(shape.clone(), (0..5000).map(item));
        object("{}")
            .transform(&mut |at, value| if *at == path("set") { set.clone() } else { value })
    };
    let prior = with("1".into());
    assert_eq!(proposed_new(&schema(), &prior, &with(Value::null(Type::String))), prior);
    assert_eq!(check_compatible(&schema(), &with(Value::unknown(Type::String)), &prior), []);
}

#[test]
fn repairs_the_old_sdks_blocks() {
    let normal = normalize_legacy(&schema(), &object(r#"{"name":"!a","list":"?","set":null}"#));
    assert_eq!(normal, object(r#"{"name":"!a","list":[{"id":"?","name":"?"}]}"#));
    assert_eq!(empty_object(&schema()), object("{}"));
}

#[test]
fn ignores_changes_by_path() {
    let prior = object(r#"{"name":"old","tags":{"a":"1"},"list":[{"name":"old"}]}"#);
    for (ignored, config, expected) in [
        ("name", r#"{"name":"?"}"#, r#"{"name":"old"}"#),
        ("list/0/name", r#"{"list":[{},{}]}"#, r#"{"list":[{"name":"old"},{}]}"#),
        ("list/0/name", "{}", "{}"),
        ("tags", "{}", r#"{"tags":{"a":"1"}}"#),
        ("tags", r#"{"tags":"?"}"#, r#"{"tags":"?"}"#),
        ("tags/[a]", "{}", r#"{"tags":{"a":"1"}}"#),
        ("tags/[a]", r#"{"tags":{"a":"2","b":"2"}}"#, r#"{"tags":{"a":"1","b":"2"}}"#),
        ("tags/[b]", r#"{"tags":{"b":"2"}}"#, r#"{"tags":{}}"#),
        ("tags/[b]", "{}", "{}"),
        ("tags/a", r#"{"tags":{"a":"2"}}"#, r#"{"tags":{"a":"2"}}"#),
    ] {
        let result = ignore_changes(&prior, &object(config), &[path(ignored)]);
        assert_eq!(result, object(expected), "{ignored} in {config}");
    }
    let config = object(r#"{"name":"new"}"#);
    assert_eq!(ignore_changes(&object("null"), &config, &[path("name")]), config);
}

#[test]
fn ignoring_everything_leaves_out_computed_attributes() {
    let prior = object(r#"{"id":"1","zone":"z","list":[{"id":"2","name":"a"}]}"#);
    let expected = object(r#"{"zone":"z","list":[{"name":"a"}]}"#);
    assert_eq!(ignore_all_changes(&schema(), &prior, &object("{}")), expected);
}

#[test]
fn only_real_changes_force_a_replacement() {
    let prior = object(r#"{"name":"a","zone":"z","tags":{"k":"v"}}"#);
    let planned = object(r#"{"name":"!a","zone":"?","list":"?"}"#);
    for (requested, expected) in [
        ("name", ""),
        ("zone", ".zone"),
        ("token", ".token"),
        ("tags/k", ".tags.k"),
        ("list/0/name", ".list[0].name"),
        ("tags/[other]", r#".tags["other"]: does not exist"#),
    ] {
        let paths = replace_paths(&schema(), &prior, &planned, &[path(requested), path(requested)]);
        assert_eq!(paths.map_or_else(|error| error.to_string(), listed), expected);
    }
}

#[test]
fn replace_paths_are_in_opentofus_order() {
    let names = ["min_lower", "keepers", "upper", "length", "special"];
    let with = |value: bool| Value::object(names.map(|name| (Str::from(name), value.into())));
    let mut requested = names.map(path);
    requested.reverse();
    let paths = replace_paths(&Block::default(), &with(true), &with(false), &requested);
    assert_eq!(paths.unwrap(), names.map(path));
}

#[test]
fn finds_what_the_schema_protects() {
    let value = object(r#"{"name":"~a","tags":{"a":"~1","b":"~2"},"token":"~t","users":[{}]}"#);
    assert_eq!(listed(sensitive_paths(&schema(), &value)), ".password; .users");
    assert_eq!(listed(sensitive_paths(&schema(), &object("{}"))), ".password");
    assert_eq!(listed(misplaced_ephemeral(&schema(), &value)), ".name; .tags");
    let stored = null_write_only(&schema(), &object(r#"{"name":"a","token":"~t"}"#));
    assert_eq!(stored, object(r#"{"name":"a"}"#));
}
