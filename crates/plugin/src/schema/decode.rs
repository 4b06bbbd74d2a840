//! Turns encoded schema entries into the model's. An error says what is wrong, as part of a sentence.

use bytes::Bytes;
use prost::Message;
use purlin_model::{
    Attribute, Block, Docs, FunctionSchema, IdentitySchema, NestedBlock, Nesting, ParamSchema,
    Schema,
};
use purlin_value::{Str, Type};

use crate::proto::{self, Protocol};

/// How deeply blocks and nested attributes may nest.
const MAX_NESTING: usize = 100;

pub(super) fn schema(encoded: Bytes, protocol: Protocol) -> Result<Schema, String> {
    let schema: proto::Schema = message(encoded)?;
    let block = Level { protocol, depth: 0 }.block(schema.block)?;
    Ok(Schema { version: count(schema.version)?, block, identity: None })
}

pub(super) fn identity(encoded: Bytes) -> Result<IdentitySchema, String> {
    let schema: proto::IdentitySchema = message(encoded)?;
    let attribute = |sent: proto::IdentityAttribute| {
        let (required, optional) = (sent.required_for_import, sent.optional_for_import);
        let docs = Docs { description: sent.description, ..Docs::default() };
        Ok((
            sent.name.into(),
            Attribute { required, optional, docs, ..Attribute::of(ty(&sent.type_json)?) },
        ))
    };
    let attributes: Vec<_> =
        schema.attributes.into_iter().map(attribute).collect::<Result<_, String>>()?;
    Ok(IdentitySchema { version: count(schema.version)?, block: Block::new(attributes, []) })
}

pub(crate) fn function(encoded: Bytes) -> Result<FunctionSchema, String> {
    let function: proto::Function = message(encoded)?;
    let param = |proto::Parameter { name, type_json, allow_null, allow_unknown, description }| {
        ty(&type_json).map(|ty| ParamSchema { name, ty, allow_null, allow_unknown, description })
    };
    Ok(FunctionSchema {
        params: function.parameters.into_iter().map(param).collect::<Result<_, _>>()?,
        variadic: function.variadic.map(param).transpose()?,
        returns: ty(&function.returns.ok_or("the return type is missing")?.type_json)?,
        summary: function.summary,
        description: function.description,
        deprecation_message: function.deprecation_message,
    })
}

#[derive(Clone, Copy)]
struct Level {
    protocol: Protocol,
    depth: usize,
}

impl Level {
    fn deeper(self) -> Result<Self, String> {
        if self.depth == MAX_NESTING {
            return Err(format!("nesting passes the limit of {MAX_NESTING} levels"));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn block(self, encoded: Bytes) -> Result<Block, String> {
        let proto::Block { attributes, blocks, description, markdown, deprecated } =
            message(encoded)?;
        let blocks: Vec<_> =
            blocks.into_iter().map(|sent| self.nested_block(sent)).collect::<Result<_, _>>()?;
        let mut block = Block::new(self.attributes(attributes)?, blocks);
        block.docs = Docs { description, markdown, deprecated };
        Ok(block)
    }

    fn nested_block(self, sent: proto::NestedBlock) -> Result<(Str, NestedBlock), String> {
        let (min_items, max_items) = (count(sent.min_items)?, count(sent.max_items)?);
        let block = self.deeper()?.block(sent.block)?;
        Ok((
            sent.name.into(),
            NestedBlock { nesting: nesting(sent.nesting)?, block, min_items, max_items },
        ))
    }

    fn attributes(self, encoded: Vec<Bytes>) -> Result<Vec<(Str, Attribute)>, String> {
        encoded.into_iter().map(|encoded| self.attribute(encoded)).collect()
    }

    fn attribute(self, encoded: Bytes) -> Result<(Str, Attribute), String> {
        let (nested, write_only) = match self.protocol {
            Protocol::V5 => (None, message::<proto::AttributeV5>(encoded.clone())?.write_only),
            Protocol::V6 => {
                message(encoded.clone()).map(|v6: proto::AttributeV6| (v6.nested, v6.write_only))?
            }
        };
        let sent: proto::Attribute = message(encoded)?;
        let nested = nested.map(|nested| self.nested_attributes(nested)).transpose()?;
        let ty = match &nested {
            Some(nested) => nested.attribute_type(),
            None => {
                ty(&sent.type_json).map_err(|reason| format!("for {:?}, {reason}", sent.name))?
            }
        };
        let proto::Attribute {
            required, optional, computed, sensitive, markdown, deprecated, ..
        } = sent;
        let docs = Docs { description: sent.description, markdown, deprecated };
        Ok((
            sent.name.into(),
            Attribute { ty, nested, required, optional, computed, sensitive, write_only, docs },
        ))
    }

    fn nested_attributes(self, sent: proto::NestedAttributes) -> Result<NestedBlock, String> {
        let block = Block::new(self.deeper()?.attributes(sent.attributes)?, []);
        Ok(NestedBlock { nesting: nesting(sent.nesting)?, block, min_items: 0, max_items: 0 })
    }
}

fn message<M: Message + Default>(encoded: Bytes) -> Result<M, String> {
    M::decode(encoded).map_err(|error| error.to_string())
}

fn ty(json: &[u8]) -> Result<Type, String> {
    Type::from_json(&String::from_utf8_lossy(json))
        .map_err(|error| format!("the type is invalid: {error}"))
}

fn nesting(number: i32) -> Result<Nesting, String> {
    let found = (1..).zip(proto::NESTINGS).find(|(known, _)| *known == number);
    found.map(|(_, nesting)| nesting).ok_or_else(|| format!("{number} is not a nesting mode"))
}

fn count(number: i64) -> Result<u64, String> {
    number.try_into().map_err(|_| format!("{number} is negative"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(message: impl Message) -> Bytes {
        message.encode_to_vec().into()
    }

    fn decode(block: proto::Block, protocol: Protocol) -> Result<Schema, String> {
        schema(encode(proto::Schema { version: 0, block: encode(block) }), protocol)
    }

    fn with_attribute(type_json: &'static str, rest: impl Message) -> proto::Block {
        let common = proto::Attribute {
            name: "a".into(),
            type_json: type_json.into(),
            ..Default::default()
        };
        proto::Block {
            attributes: vec![[encode(common), encode(rest)].concat().into()],
            ..Default::default()
        }
    }

    fn nest(inner: proto::Block, nesting: i32) -> proto::Block {
        let nested = proto::NestedBlock {
            name: "b".into(),
            block: encode(inner),
            nesting,
            ..Default::default()
        };
        proto::Block { blocks: vec![nested], ..Default::default() }
    }

    #[test]
    fn write_only_has_a_number_in_each_version() {
        let v5 = with_attribute("\"string\"", proto::AttributeV5 { write_only: true });
        let v6 =
            with_attribute("\"string\"", proto::AttributeV6 { nested: None, write_only: true });
        assert!(decode(v5, Protocol::V5).unwrap().block.has_write_only());
        assert!(decode(v6, Protocol::V6).unwrap().block.has_write_only());
    }

    #[test]
    fn malformed_schemas_are_errors() {
        for (block, reason) in [
            (with_attribute("\"text\"", ()), "the type is invalid"),
            (with_attribute("", ()), "the type is invalid"),
            (nest(proto::Block::default(), 0), "not a nesting mode"),
            ((0..1000).fold(proto::Block::default(), |inner, _| nest(inner, 1)), "limit of 100"),
        ] {
            assert!(decode(block, Protocol::V6).unwrap_err().contains(reason), "{reason}");
        }
    }
}
