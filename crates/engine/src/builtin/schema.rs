//! What the built-in provider declares.

use std::sync::{Arc, LazyLock};

use purlin_model::{Attribute, Block, FunctionSchema, ProviderSchema, ResourceMode, Schema};
use purlin_value::{Str, Type};

use super::functions;

pub(super) static DATA: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    schema([
        ("id", Attribute::computed(Type::String), ""),
        ("input", Attribute::optional(Type::Dynamic), ""),
        ("output", Attribute::computed(Type::Dynamic), ""),
        ("triggers_replace", Attribute::optional(Type::Dynamic), ""),
    ])
});

static REMOTE_STATE: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    schema([
        ("backend", Attribute::required(Type::String), "The type of backend that has the state."),
        ("config", Attribute::optional(Type::Dynamic), "The backend's arguments, as an object."),
        (
            "defaults",
            Attribute::optional(Type::Dynamic),
            "Values for outputs that the state lacks.",
        ),
        ("outputs", Attribute::computed(Type::Dynamic), "The outputs of the state's root module."),
        ("workspace", Attribute::optional(Type::String), "The workspace, if not the default one."),
    ])
});

fn schema<const N: usize>(attributes: [(&str, Attribute, &str); N]) -> Arc<Schema> {
    let attributes = attributes.map(|(name, mut attribute, description)| {
        attribute.docs.description = description.to_owned();
        (Str::from(name), attribute)
    });
    Arc::new(Schema { block: Block::new(attributes, []), ..Schema::default() })
}

pub fn builtin_schema() -> Arc<dyn ProviderSchema> {
    Arc::new(BuiltinSchema)
}

struct BuiltinSchema;

fn resource_type(mode: ResourceMode) -> Option<(&'static str, &'static LazyLock<Arc<Schema>>)> {
    match mode {
        ResourceMode::Managed => Some(("terraform_data", &DATA)),
        ResourceMode::Data => Some(("terraform_remote_state", &REMOTE_STATE)),
        ResourceMode::Ephemeral => None,
    }
}

impl ProviderSchema for BuiltinSchema {
    fn config(&self) -> Arc<Schema> {
        Arc::default()
    }

    fn resource(&self, mode: ResourceMode, type_name: &str) -> Option<Arc<Schema>> {
        let (name, schema) = resource_type(mode)?;
        (name == type_name).then(|| Arc::clone(schema))
    }

    fn resource_types(&self, mode: ResourceMode) -> Vec<Str> {
        resource_type(mode).into_iter().map(|(name, _)| name.into()).collect()
    }

    fn function(&self, name: &str) -> Option<Arc<FunctionSchema>> {
        functions::schema(name)
    }

    fn function_names(&self) -> Vec<Str> {
        functions::names()
    }

    fn plans_destroy(&self) -> bool {
        false
    }
}
