//! The lab's schemas, and their wire form.

use std::sync::LazyLock;

use bytes::Bytes;
use prost::Message;
use purlin_model::{Attribute, Block, Docs, NestedBlock, Nesting};
use purlin_plugin::proto::{self, Named};
use purlin_value::Type;

use crate::functions;

pub(crate) const THING_VERSION: i64 = 1;
pub(crate) const IDENTITY_VERSION: i64 = 1;

pub(crate) static CONFIG: LazyLock<Block> = LazyLock::new(|| {
    let is_strict = std::env::var_os("LAB_STRICT").is_some();
    let setting = || if is_strict { Attribute::required(Type::String) } else { text() };
    flat([("label", setting()), ("token", sensitive(setting()))])
});

pub(crate) static META: LazyLock<Block> = LazyLock::new(|| flat([("module", text())]));

pub(crate) static IDENTITY: LazyLock<Type> = LazyLock::new(|| Type::object([("id", Type::String)]));

pub(crate) static THING: LazyLock<Block> = LazyLock::new(|| {
    let rule = Type::object([("port", Type::Number), ("note", Type::String)]);
    flat([
        ("name", Attribute::required(Type::String)),
        ("value", text()),
        ("data", Attribute::optional(Type::Dynamic)),
        ("size", size()),
        ("secret", sensitive(text())),
        ("password", password()),
        ("old", Attribute { docs: Docs { deprecated: true, ..Docs::default() }, ..text() }),
        ("id", Attribute::computed(Type::String)),
        ("rules", Attribute::optional(Type::list(rule))),
        ("revision", Attribute::computed(Type::Number)),
        ("token", sensitive(Attribute::computed(Type::String))),
    ])
});

static NESTED: LazyLock<Block> = LazyLock::new(|| {
    let attribute = |nesting| {
        let nested = members(nesting);
        Attribute { nested: Some(nested.clone()), ..Attribute::optional(nested.attribute_type()) }
    };
    let attributes = [
        ("name", Attribute::required(Type::String)),
        ("id", Attribute::computed(Type::String)),
        ("one", attribute(Nesting::Single)),
        ("list", attribute(Nesting::List)),
        ("set", attribute(Nesting::Set)),
        ("map", attribute(Nesting::Map)),
    ];
    let any = flat([("data", Attribute::optional(Type::Dynamic))]);
    let blocks = [
        ("single_block", members(Nesting::Single)),
        ("group_block", members(Nesting::Group)),
        ("list_block", NestedBlock { max_items: 3, ..members(Nesting::List) }),
        ("set_block", members(Nesting::Set)),
        ("map_block", members(Nesting::Map)),
        ("any_block", NestedBlock { block: any, ..members(Nesting::List) }),
    ];
    Block::new(
        attributes.map(|(name, attribute)| (name.into(), attribute)),
        blocks.map(|(name, block)| (name.into(), block)),
    )
});

pub(crate) static LOOKUP: LazyLock<Block> = LazyLock::new(|| {
    flat([
        ("name", Attribute::required(Type::String)),
        ("input", text()),
        ("ids", Attribute::computed(Type::list(Type::String))),
        ("value", Attribute::computed(Type::String)),
    ])
});

pub(crate) static LEASE: LazyLock<Block> = LazyLock::new(|| {
    flat([
        ("name", Attribute::required(Type::String)),
        ("input", text()),
        ("renew_ms", Attribute::optional(Type::Number)),
        ("token", Attribute::computed(Type::String)),
    ])
});

pub(crate) fn of(type_name: &str) -> &'static Block {
    match type_name {
        "lab_thing" => &THING,
        "lab_nested" => &NESTED,
        "lab_lookup" => &LOOKUP,
        "lab_lease" => &LEASE,
        _ => panic!("the lab has no type {type_name:?}"),
    }
}

fn members(nesting: Nesting) -> NestedBlock {
    let common = [
        ("key", text()),
        ("size", size()),
        ("secret", sensitive(text())),
        ("serial", Attribute::computed(Type::String)),
    ];
    // The protocol allows no write-only argument in a set.
    let write_only = (nesting != Nesting::Set).then(|| ("password", password()));
    let block = flat(common.into_iter().chain(write_only));
    NestedBlock { nesting, block, min_items: 0, max_items: 0 }
}

fn flat(attributes: impl IntoIterator<Item = (&'static str, Attribute)>) -> Block {
    Block::new(attributes.into_iter().map(|(name, attribute)| (name.into(), attribute)), [])
}

fn text() -> Attribute {
    Attribute::optional(Type::String)
}

fn size() -> Attribute {
    Attribute { computed: true, ..Attribute::optional(Type::Number) }
}

fn password() -> Attribute {
    Attribute { write_only: true, ..text() }
}

fn sensitive(attribute: Attribute) -> Attribute {
    Attribute { sensitive: true, ..attribute }
}

pub(crate) fn response(minimal: bool) -> proto::SchemaResponse {
    let schema = |version, block| encoded(proto::Schema { version, block: encode_block(block) });
    let entry =
        |name: &str, version| Named { name: name.into(), encoded: schema(version, of(name)) };
    let all =
        proto::ServerCapabilities { plan_destroy: true, schema_optional: true, move_state: true };
    proto::SchemaResponse {
        provider: Some(schema(0, &CONFIG)),
        provider_meta: Some(schema(0, &META)),
        resources: vec![entry("lab_thing", THING_VERSION), entry("lab_nested", 0)],
        data_sources: vec![entry("lab_lookup", 0)],
        ephemerals: vec![entry("lab_lease", 0)],
        functions: functions::list(false),
        capabilities: (!minimal).then_some(all),
        diagnostics: Vec::new(),
    }
}

pub(crate) fn identities() -> proto::ListResponse {
    let id = proto::IdentityAttribute {
        name: "id".into(),
        type_json: Type::String.to_json().into(),
        required_for_import: true,
        ..Default::default()
    };
    let schema = proto::IdentitySchema { version: IDENTITY_VERSION, attributes: vec![id] };
    let entries = vec![Named { name: "lab_thing".into(), encoded: encoded(schema) }];
    proto::ListResponse { entries, diagnostics: Vec::new() }
}

fn encode_block(block: &Block) -> Bytes {
    let blocks = block.blocks().iter().map(|(name, nested)| proto::NestedBlock {
        name: name.to_string(),
        block: encode_block(&nested.block),
        nesting: nesting_number(nested.nesting),
        min_items: nested.min_items as i64,
        max_items: nested.max_items as i64,
    });
    let (attributes, blocks) = (encode_attributes(block), blocks.collect());
    encoded(proto::Block { attributes, blocks, ..Default::default() })
}

fn encode_attributes(block: &Block) -> Vec<Bytes> {
    let encode = |name: &str, attribute: &Attribute| {
        let nested = attribute.nested.as_ref().map(|nested| proto::NestedAttributes {
            attributes: encode_attributes(&nested.block),
            nesting: nesting_number(nested.nesting),
        });
        let common = proto::Attribute {
            name: name.into(),
            type_json: if nested.is_some() { Bytes::new() } else { attribute.ty.to_json().into() },
            required: attribute.required,
            optional: attribute.optional,
            computed: attribute.computed,
            sensitive: attribute.sensitive,
            deprecated: attribute.docs.deprecated,
            ..Default::default()
        };
        let rest = proto::AttributeV6 { nested, write_only: attribute.write_only };
        [encoded(common), encoded(rest)].concat().into()
    };
    block.attributes().iter().map(|(name, attribute)| encode(name, attribute)).collect()
}

fn nesting_number(nesting: Nesting) -> i32 {
    (1..).zip(proto::NESTINGS).find(|(_, known)| *known == nesting).map_or(0, |(number, _)| number)
}

pub(crate) fn encoded(message: impl Message) -> Bytes {
    message.encode_to_vec().into()
}
