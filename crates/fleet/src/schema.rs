//! The provider's schema, made from the tables of arguments.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use purlin_model::{Block, ProviderSchema, ResourceMode, Schema};
use purlin_value::Str;

use crate::arguments::{Argument, Role, Rule};
use crate::data;
use crate::resources::{self, host};

const ID: Argument = Argument::computed("id", "What the object is known by.");
const HOST: Argument =
    Argument::text("host", Rule::Line, Role::Required, "The id of a machine_host.");

type Catalog = BTreeMap<(ResourceMode, &'static str), Arc<Schema>>;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let managed = resources::ALL.iter().map(|it| it.name()).chain([host::NAME]);
    let types = managed
        .map(|name| (ResourceMode::Managed, name))
        .chain([data::FACTS, data::FILE].map(|name| (ResourceMode::Data, name)));
    let schema = |(mode, name)| {
        let attributes = arguments(mode, name).map(|it| (it.name.into(), it.attribute()));
        ((mode, name), Arc::new(Schema { block: Block::new(attributes, []), ..Schema::default() }))
    };
    types.map(schema).collect()
});

/// Every attribute of a type.
pub(crate) fn arguments(
    mode: ResourceMode,
    name: &str,
) -> impl Iterator<Item = &'static Argument> + use<> {
    let own = match mode {
        ResourceMode::Data => data::arguments(name),
        _ => resources::find(name).map_or(host::ARGUMENTS, |resource| resource.arguments()),
    };
    own.iter().chain([&ID]).chain((name != host::NAME).then_some(&HOST))
}

pub(crate) fn managed(name: &str) -> Option<Arc<Schema>> {
    MachineSchema.resource(ResourceMode::Managed, name)
}

pub(crate) struct MachineSchema;

impl ProviderSchema for MachineSchema {
    fn config(&self) -> Arc<Schema> {
        Arc::default()
    }

    fn resource(&self, mode: ResourceMode, type_name: &str) -> Option<Arc<Schema>> {
        CATALOG.iter().find(|(key, _)| **key == (mode, type_name)).map(|(_, it)| it.clone())
    }

    fn resource_types(&self, mode: ResourceMode) -> Vec<Str> {
        CATALOG.keys().filter(|(other, _)| *other == mode).map(|(_, name)| (*name).into()).collect()
    }

    fn plans_destroy(&self) -> bool {
        true
    }
}
