//! Configuration for an imported object that has none, for `-generate-config-out`.

use purlin_lang::SourceWriter;
use purlin_model::{Attribute, Block, InstanceAddr, NestedBlock, Nesting};
use purlin_value::{Marks, Value, json};

use crate::object::{Role, build, empty_object, is_single, map_objects, no_blocks};

/// A `resource` block that describes `imported`, without its secrets.
pub(crate) fn resource_block(
    addr: &InstanceAddr,
    provider_argument: Option<&str>,
    schema: &Block,
    imported: &Value,
) -> String {
    let mut out = SourceWriter::default();
    let labels = [&addr.resource.type_name, &addr.resource.name].map(|label| &**label);
    open_block(&mut out, "resource", &labels);
    if let Some(provider) = provider_argument {
        out.argument("provider");
        out.text(provider);
        out.end_line();
    }
    write_body(&mut out, schema, imported);
    out.close("}");
    out.finish()
}

/// What the body of [`resource_block`] evaluates to.
pub(crate) fn config_value(schema: &Block, imported: &Value) -> Value {
    if imported.is_null() || !imported.is_known() {
        return Value::null(schema.ty().clone());
    }
    build(schema, |member| {
        let value = member.of(imported);
        match member.role {
            Role::Attribute(attribute) if is_written(member.name, attribute) => {
                attribute_value(attribute, &value)
            }
            Role::Attribute(attribute) => Value::null(attribute.ty.clone()),
            Role::Block(nested) if blocks(nested, &value).is_empty() => no_blocks(nested),
            Role::Block(nested) => nested_value(nested, &value),
        }
    })
}

fn attribute_value(attribute: &Attribute, value: &Value) -> Value {
    match (&attribute.nested, is_withheld(attribute, value)) {
        (Some(nested), true) if is_single(nested) => empty_object(&nested.block),
        (Some(nested), true) => no_blocks(nested),
        (Some(nested), false) if value.is_known() => nested_value(nested, value),
        (None, false) if value.is_wholly_known() => document(value)
            .and_then(|document| json::encode_plain(&document).ok())
            .map_or_else(|| value.clone(), Value::from),
        _ => Value::null(attribute.ty.clone()),
    }
}

fn nested_value(nested: &NestedBlock, value: &Value) -> Value {
    if value.is_null() {
        return value.unmarked();
    }
    map_objects(nested, value, |object| config_value(&nested.block, object))
}

/// The legacy SDK declares an `id` that can be set, and then refuses configuration that sets it.
fn is_written(name: &str, attribute: &Attribute) -> bool {
    let computed_id = name == "id" && attribute.computed;
    (attribute.required || attribute.optional) && !attribute.docs.deprecated && !computed_id
}

/// A nested attribute that only holds secrets is written, and they are withheld one by one.
fn is_withheld(attribute: &Attribute, value: &Value) -> bool {
    let marks = if attribute.nested.is_some() { value.marks() } else { value.deep_marks() };
    attribute.sensitive || marks.intersects(Marks::SENSITIVE)
}

/// The objects that are written as nested blocks.
fn blocks<'v>(nested: &NestedBlock, value: &'v Value) -> &'v [Value] {
    let is_secret = value.marks().intersects(Marks::SENSITIVE);
    if nested.block.docs.deprecated || is_secret || value.is_null() || !value.is_known() {
        return &[];
    }
    if is_single(nested) { std::slice::from_ref(value) } else { value.children() }
}

/// The object or array in a string of JSON, which reads better as a call of `jsonencode`.
fn document(value: &Value) -> Option<Value> {
    let text = value.as_str()?.trim();
    text.starts_with(['{', '[']).then(|| json::decode_implied(text).ok())?
}

fn write_body(out: &mut SourceWriter, schema: &Block, object: &Value) {
    write_attributes(out, schema, object, SourceWriter::argument);
    for (name, nested) in schema.blocks() {
        let Some(value) = object.get(name) else { continue };
        let keys = value.fields().filter(|_| nested.nesting == Nesting::Map).map(|map| map.keys());
        for (index, block) in blocks(nested, value).iter().enumerate() {
            open_block(out, name, keys.map(|keys| &*keys[index]).as_slice());
            write_body(out, &nested.block, block);
            out.close("}");
            out.end_line();
        }
    }
}

fn open_block(out: &mut SourceWriter, name: &str, labels: &[&str]) {
    out.text(name);
    for label in labels {
        out.text(" ");
        out.value(&Value::string(label));
    }
    out.open(" {");
    out.end_line();
}

fn write_attributes(
    out: &mut SourceWriter,
    schema: &Block,
    object: &Value,
    write_name: fn(&mut SourceWriter, &str),
) {
    for (name, attribute) in schema.attributes() {
        let Some(value) = object.get(name).filter(|_| is_written(name, attribute)) else {
            continue;
        };
        write_name(out, name);
        let withheld = is_withheld(attribute, value);
        match &attribute.nested {
            Some(nested) if withheld => out.text(match nested.nesting {
                Nesting::List | Nesting::Set => "[]",
                Nesting::Single | Nesting::Group | Nesting::Map => "{}",
            }),
            Some(nested) => write_nested(out, nested, value),
            None if withheld || !value.is_wholly_known() => out.text("null"),
            None => write_value(out, value),
        }
        match (withheld, attribute.write_only) {
            (true, true) => out.comment("sensitive write-only"),
            (true, false) => out.comment("sensitive"),
            (false, true) => out.comment("write-only"),
            (false, false) => {}
        }
        out.end_line();
    }
}

fn write_value(out: &mut SourceWriter, value: &Value) {
    let Some(document) = document(value) else { return out.value(value) };
    out.open("jsonencode(");
    out.value(&document);
    out.close(")");
}

fn write_nested(out: &mut SourceWriter, nested: &NestedBlock, value: &Value) {
    if is_single(nested) || value.is_null() || !value.is_known() {
        return write_object(out, &nested.block, value);
    }
    let keys = value.fields().map(|map| map.keys());
    out.open(if keys.is_some() { "{" } else { "[" });
    out.end_line();
    for (index, object) in value.children().iter().enumerate() {
        if let Some(keys) = keys {
            out.key(&keys[index]);
        }
        write_object(out, &nested.block, object);
        out.text(if keys.is_some() { "" } else { "," });
        out.end_line();
    }
    out.close(if keys.is_some() { "}" } else { "]" });
}

fn write_object(out: &mut SourceWriter, schema: &Block, object: &Value) {
    if object.is_null() || !object.is_known() {
        return out.text("null");
    }
    out.open("{");
    out.end_line();
    write_attributes(out, schema, object, SourceWriter::key);
    out.close("}");
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use purlin_functions::NoHost;
    use purlin_lang::{BlockExpr, Functions, Scope};
    use purlin_syntax::ast::Step;
    use purlin_syntax::{Diagnostic, Sources, Span, parse_file};
    use purlin_value::Type;

    use super::*;

    fn schema() -> Block {
        let string = || Attribute::optional(Type::String);
        let item = || {
            let secret = Attribute { sensitive: true, ..string() };
            let uid = Attribute::computed(Type::String);
            Block::new([("key".into(), secret), ("n".into(), string()), ("uid".into(), uid)], [])
        };
        let nested = |nesting| NestedBlock { nesting, block: item(), min_items: 0, max_items: 0 };
        let structured = |nesting| Attribute {
            nested: Some(nested(nesting)),
            ..Attribute::optional(nested(nesting).attribute_type())
        };
        let mut old = string();
        old.docs.deprecated = true;
        let attributes = [
            ("disk", structured(Nesting::Single)),
            ("id", Attribute { computed: true, ..string() }),
            ("keys", Attribute { sensitive: true, ..structured(Nesting::Set) }),
            ("old", old),
            ("password", Attribute { sensitive: true, ..string() }),
            ("policy", string()),
            ("ports", structured(Nesting::Map)),
            ("routes", structured(Nesting::List)),
            ("tags", Attribute::optional(Type::map(Type::String))),
            ("text", string()),
            ("token", Attribute { write_only: true, ..string() }),
        ];
        let blocks = [("named", Nesting::Map), ("one", Nesting::Single), ("rule", Nesting::Set)];
        Block::new(
            attributes.map(|(name, attribute)| (name.into(), attribute)),
            blocks.map(|(name, nesting)| (name.into(), nested(nesting))),
        )
    }

    fn imported() -> Value {
        let text = r#"{"id":"i","old":"o","password":"hunter2","text":"{not json ${x}",
            "policy":" {\"b\": [1.0, null], \"a\": \"<\"}","tags":{"for":"x"},
            "disk":ITEM,"keys":[ITEM],"ports":{"a b":ITEM},"routes":[ITEM],
            "named":{"k":ITEM},"rule":[ITEM]}"#;
        let text = text.replace("ITEM", r#"{"key":"hunter2","n":"","uid":"u"}"#);
        json::decode(&text, schema().ty()).unwrap()
    }

    fn generate(provider: Option<&str>, imported: &Value) -> String {
        resource_block(&"thing.a".parse().unwrap(), provider, &schema(), imported)
    }

    #[test]
    fn writes_what_can_be_set_without_secrets() {
        let expected = r#"resource "thing" "a" {
  provider = other.west
  disk = {
    key = null # sensitive
    n   = ""
  }
  keys     = []   # sensitive
  password = null # sensitive
  policy = jsonencode({
    a = "<"
    b = [1, null]
  })
  ports = {
    "a b" = {
      key = null # sensitive
      n   = ""
    }
  }
  routes = [
    {
      key = null # sensitive
      n   = ""
    },
  ]
  tags = {
    "for" = "x"
  }
  text  = "{not json $${x}"
  token = null # write-only
  named "k" {
    key = null # sensitive
    n   = ""
  }
  rule {
    key = null # sensitive
    n   = ""
  }
}"#;
        assert_eq!(generate(Some("other.west"), &imported()), expected);
    }

    struct OnlyFunctions(Functions);

    impl Scope for OnlyFunctions {
        fn lookup(&self, name: &str, _: Span, _: &[Step]) -> Result<(Value, usize), Diagnostic> {
            panic!("the text refers to {name}")
        }

        fn functions(&self) -> Option<&Functions> {
            Some(&self.0)
        }
    }

    #[test]
    fn the_text_evaluates_to_the_planned_configuration() {
        for imported in [imported(), empty_object(&schema())] {
            let text = generate(None, &imported);
            let inner = text.split_once('\n').unwrap().1.strip_suffix('}').unwrap();
            let sources = Sources::default();
            let (body, mut diagnostics) = parse_file(&sources.add("generated.tf", inner));
            let scope = OnlyFunctions(Functions::new(Arc::new(NoHost), sources));
            let block = BlockExpr::compile(&body, &schema(), &mut diagnostics);
            let value = block.evaluate(&scope, &mut diagnostics);
            assert!(diagnostics.is_empty(), "{diagnostics:?}");
            assert_eq!(value, config_value(&schema(), &imported));
        }
    }
}
