//! The plugin protocol's methods and messages, with only the fields that Purlin uses.
//!
//! Versions 5 and 6 name their methods differently but agree on every field number, except in schema attributes.

/// Declares messages, one line to a field: `number name: Type [prost options]`.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:tt $field:ident: $ty:ty [$($kind:tt)*],)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        // Messages carry secrets.
        #[prost(skip_debug)]
        pub struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $ty,)*
        }
    )*};
}

mod calls;
mod schema;

pub use calls::*;
pub use schema::*;

/// The variable by which a plugin knows that it was not started by hand.
pub const MAGIC_COOKIE: (&str, &str) =
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2");

pub(crate) const SHUTDOWN_URL: &str = "http://plugin/plugin.GRPCController/Shutdown";
pub(crate) const STDIO_URL: &str = "http://plugin/plugin.GRPCStdio/StreamStdio";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    V5 = 5,
    V6 = 6,
}

impl Protocol {
    pub(crate) fn from_version(version: u64) -> Option<Self> {
        [Self::V5, Self::V6].into_iter().find(|protocol| *protocol as u64 == version)
    }
}

/// Declares the methods as `NameIn6 = NameIn5`.
macro_rules! methods {
    ($($v6:ident = $v5:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Rpc {
            $($v6,)*
        }

        impl Rpc {
            pub(crate) fn url(self, protocol: Protocol) -> &'static str {
                match (self, protocol) {$(
                    (Self::$v6, Protocol::V5) => concat!("http://plugin/tfplugin5.Provider/", stringify!($v5)),
                    (Self::$v6, Protocol::V6) => concat!("http://plugin/tfplugin6.Provider/", stringify!($v6)),
                )*}
            }
        }
    };
}

methods! {
    GetProviderSchema = GetSchema,
    GetResourceIdentitySchemas = GetResourceIdentitySchemas,
    ValidateProviderConfig = PrepareProviderConfig,
    ConfigureProvider = Configure,
    ValidateResourceConfig = ValidateResourceTypeConfig,
    ValidateDataResourceConfig = ValidateDataSourceConfig,
    ValidateEphemeralResourceConfig = ValidateEphemeralResourceConfig,
    UpgradeResourceState = UpgradeResourceState,
    UpgradeResourceIdentity = UpgradeResourceIdentity,
    ReadResource = ReadResource,
    PlanResourceChange = PlanResourceChange,
    ApplyResourceChange = ApplyResourceChange,
    ImportResourceState = ImportResourceState,
    MoveResourceState = MoveResourceState,
    ReadDataSource = ReadDataSource,
    OpenEphemeralResource = OpenEphemeralResource,
    RenewEphemeralResource = RenewEphemeralResource,
    CloseEphemeralResource = CloseEphemeralResource,
    GetFunctions = GetFunctions,
    CallFunction = CallFunction,
    StopProvider = Stop,
}
