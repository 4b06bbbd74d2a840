//! The messages that describe a provider.
//!
//! Inner messages are declared as bytes where they are decoded later, by version, or under a limit on depth.

use bytes::Bytes;
use purlin_model::Nesting;

use super::Diagnostic;

/// The nesting modes in the order of their numbers, from 1.
pub const NESTINGS: [Nesting; 5] =
    [Nesting::Single, Nesting::List, Nesting::Set, Nesting::Map, Nesting::Group];

messages! {
    SchemaResponse {
        1 provider: Option<Bytes> [bytes = "bytes", optional],
        2 resources: Vec<Named> [message, repeated],
        3 data_sources: Vec<Named> [message, repeated],
        4 diagnostics: Vec<Diagnostic> [message, repeated],
        5 provider_meta: Option<Bytes> [bytes = "bytes", optional],
        6 capabilities: Option<ServerCapabilities> [message, optional],
        7 functions: Vec<Named> [message, repeated],
        8 ephemerals: Vec<Named> [message, repeated],
    }

    /// Lists the identity schemas, or the functions.
    ListResponse {
        1 entries: Vec<Named> [message, repeated],
        2 diagnostics: Vec<Diagnostic> [message, repeated],
    }

    /// An entry of a map, still encoded: a [`Schema`], an [`IdentitySchema`] or a [`Function`].
    Named {
        1 name: String [string],
        2 encoded: Bytes [bytes = "bytes"],
    }

    ServerCapabilities {
        1 plan_destroy: bool [bool],
        2 schema_optional: bool [bool],
        3 move_state: bool [bool],
    }

    Schema {
        1 version: i64 [int64],
        2 block: Bytes [bytes = "bytes"],
    }

    /// Each attribute is an [`Attribute`] together with an [`AttributeV5`] or an [`AttributeV6`].
    Block {
        2 attributes: Vec<Bytes> [bytes = "bytes", repeated],
        3 blocks: Vec<NestedBlock> [message, repeated],
        4 description: String [string],
        5 markdown: bool [bool],
        6 deprecated: bool [bool],
    }

    NestedBlock {
        1 name: String [string],
        2 block: Bytes [bytes = "bytes"],
        3 nesting: i32 [int32],
        4 min_items: i64 [int64],
        5 max_items: i64 [int64],
    }

    Attribute {
        1 name: String [string],
        2 type_json: Bytes [bytes = "bytes"],
        3 description: String [string],
        4 required: bool [bool],
        5 optional: bool [bool],
        6 computed: bool [bool],
        7 sensitive: bool [bool],
        8 markdown: bool [bool],
        9 deprecated: bool [bool],
    }

    AttributeV5 {
        10 write_only: bool [bool],
    }

    AttributeV6 {
        10 nested: Option<NestedAttributes> [message, optional],
        11 write_only: bool [bool],
    }

    NestedAttributes {
        1 attributes: Vec<Bytes> [bytes = "bytes", repeated],
        3 nesting: i32 [int32],
    }

    IdentitySchema {
        1 version: i64 [int64],
        2 attributes: Vec<IdentityAttribute> [message, repeated],
    }

    IdentityAttribute {
        1 name: String [string],
        2 type_json: Bytes [bytes = "bytes"],
        3 required_for_import: bool [bool],
        4 optional_for_import: bool [bool],
        5 description: String [string],
    }

    Function {
        1 parameters: Vec<Parameter> [message, repeated],
        2 variadic: Option<Parameter> [message, optional],
        3 returns: Option<Return> [message, optional],
        4 summary: String [string],
        5 description: String [string],
        7 deprecation_message: String [string],
    }

    Parameter {
        1 name: String [string],
        2 type_json: Bytes [bytes = "bytes"],
        3 allow_null: bool [bool],
        4 allow_unknown: bool [bool],
        5 description: String [string],
    }

    Return {
        1 type_json: Bytes [bytes = "bytes"],
    }
}
