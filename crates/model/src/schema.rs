//! The shapes of providers' configuration and objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use purlin_value::{Str, Type};

use crate::{ProviderAddr, ResourceMode};

/// Everything that one provider declares. Entries are decoded when first asked for.
pub trait ProviderSchema: Send + Sync {
    fn config(&self) -> Arc<Schema>;
    fn provider_meta(&self) -> Option<Arc<Schema>> {
        None
    }
    fn resource(&self, mode: ResourceMode, type_name: &str) -> Option<Arc<Schema>>;
    fn resource_types(&self, mode: ResourceMode) -> Vec<Str>;
    fn function(&self, _name: &str) -> Option<Arc<FunctionSchema>> {
        None
    }
    fn function_names(&self) -> Vec<Str> {
        Vec::new()
    }
    /// Whether the provider wants to be asked to plan a delete.
    fn plans_destroy(&self) -> bool;
}

/// The schemas of the providers that a run uses.
#[derive(Clone, Default)]
pub struct Schemas(pub BTreeMap<ProviderAddr, Arc<dyn ProviderSchema>>);

impl Schemas {
    pub fn resource(
        &self,
        provider: &ProviderAddr,
        mode: ResourceMode,
        type_name: &str,
    ) -> Option<Arc<Schema>> {
        self.0.get(provider)?.resource(mode, type_name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    pub version: u64,
    pub block: Block,
    pub identity: Option<IdentitySchema>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IdentitySchema {
    pub version: u64,
    /// `required` and `optional` on its attributes say what an import needs.
    pub block: Block,
}

/// The attributes and nested blocks of one object. Made by [`Block::new`], which works out its type.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    attributes: BTreeMap<Str, Attribute>,
    blocks: BTreeMap<Str, NestedBlock>,
    pub docs: Docs,
    ty: Type,
    has_sensitive: bool,
    has_write_only: bool,
}

impl Block {
    pub fn new(
        attributes: impl IntoIterator<Item = (Str, Attribute)>,
        blocks: impl IntoIterator<Item = (Str, NestedBlock)>,
    ) -> Self {
        let attributes: BTreeMap<_, _> = attributes.into_iter().collect();
        let blocks: BTreeMap<_, _> = blocks.into_iter().collect();
        let attribute_types =
            attributes.iter().map(|(name, attribute)| (name.clone(), attribute.ty.clone()));
        let block_types = blocks.iter().map(|(name, nested)| (name.clone(), nested.ty()));
        let inner = || {
            let of_attributes =
                attributes.values().filter_map(|attribute| attribute.nested.as_ref());
            of_attributes.chain(blocks.values()).map(|nested| &nested.block)
        };
        Self {
            ty: Type::object(attribute_types.chain(block_types)),
            has_sensitive: attributes.values().any(|a| a.sensitive)
                || inner().any(Block::has_sensitive),
            has_write_only: attributes.values().any(|a| a.write_only)
                || inner().any(Block::has_write_only),
            docs: Docs::default(),
            attributes,
            blocks,
        }
    }

    pub fn attributes(&self) -> &BTreeMap<Str, Attribute> {
        &self.attributes
    }

    pub fn blocks(&self) -> &BTreeMap<Str, NestedBlock> {
        &self.blocks
    }

    /// The object type of the block's values.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Whether any attribute, at any depth, is sensitive.
    pub fn has_sensitive(&self) -> bool {
        self.has_sensitive
    }

    /// Whether any attribute, at any depth, is write-only.
    pub fn has_write_only(&self) -> bool {
        self.has_write_only
    }
}

impl Default for Block {
    fn default() -> Self {
        Self::new([], [])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    /// For a nested attribute, the type that [`NestedBlock::attribute_type`] gives.
    pub ty: Type,
    /// The structure of a nested attribute (protocol 6); its block has no nested blocks.
    pub nested: Option<NestedBlock>,
    pub required: bool,
    pub optional: bool,
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub docs: Docs,
}

impl Attribute {
    /// An attribute with no flag set.
    pub fn of(ty: Type) -> Self {
        let (required, optional, computed, sensitive, write_only) = Default::default();
        Self {
            ty,
            nested: None,
            required,
            optional,
            computed,
            sensitive,
            write_only,
            docs: Docs::default(),
        }
    }

    pub fn required(ty: Type) -> Self {
        Self { required: true, ..Self::of(ty) }
    }

    pub fn optional(ty: Type) -> Self {
        Self { optional: true, ..Self::of(ty) }
    }

    pub fn computed(ty: Type) -> Self {
        Self { computed: true, ..Self::of(ty) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NestedBlock {
    pub nesting: Nesting,
    pub block: Block,
    pub min_items: u64,
    /// Zero means no limit.
    pub max_items: u64,
}

impl NestedBlock {
    /// The type as a nested block. Lists and maps with dynamic parts become tuples and objects.
    pub fn ty(&self) -> Type {
        match self.nesting {
            Nesting::List | Nesting::Map if self.block.ty.has_dynamic() => Type::Dynamic,
            _ => self.attribute_type(),
        }
    }

    /// The type as a nested attribute.
    pub fn attribute_type(&self) -> Type {
        let object = self.block.ty.clone();
        match self.nesting {
            Nesting::Single | Nesting::Group => object,
            Nesting::List => Type::list(object),
            Nesting::Set => Type::set(object),
            Nesting::Map => Type::map(object),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    Single,
    /// Like `Single`, but an absent block is an object of nulls.
    Group,
    List,
    Set,
    Map,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Docs {
    pub description: String,
    pub markdown: bool,
    pub deprecated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionSchema {
    pub params: Vec<ParamSchema>,
    pub variadic: Option<ParamSchema>,
    pub returns: Type,
    pub summary: String,
    pub description: String,
    pub deprecation_message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ParamSchema {
    pub name: String,
    pub ty: Type,
    pub allow_null: bool,
    pub allow_unknown: bool,
    pub description: String,
}
