//! Providers' schemas: fetched once, kept encoded, and decoded one type at a time.

mod archive;
mod cache;
mod decode;
mod fetch;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use purlin_model::{FunctionSchema, ProviderSchema, ResourceMode, Schema};
use purlin_value::Str;

use self::archive::{Archive, Section};
use self::cache::Repair;
pub(crate) use self::cache::cached;
pub(crate) use self::decode::function as decode_function;
pub(crate) use self::fetch::{fetch, request};

pub(crate) struct LazySchema {
    archive: Archive,
    /// Present if the archive is a file, whose entries can turn out to be damaged.
    repair: Option<Repair>,
    /// One place for each entry of the archive.
    decoded: Box<[OnceLock<Option<Entry>>]>,
}

#[derive(Clone)]
enum Entry {
    Schema(Arc<Schema>),
    Function(Arc<FunctionSchema>),
}

impl LazySchema {
    pub(crate) fn new(archive: Archive, repair: Option<Repair>) -> Self {
        Self { decoded: (0..archive.len()).map(|_| OnceLock::new()).collect(), archive, repair }
    }

    /// Whether the provider sets itself up in its schema call, so that a cached schema does not excuse it.
    pub(crate) fn must_be_asked_of_each_process(&self) -> bool {
        !self.archive.capabilities().schema_optional
    }

    fn schema(&self, section: Section, name: &str) -> Option<Arc<Schema>> {
        match self.entry(section, name)? {
            Entry::Schema(schema) => Some(schema),
            Entry::Function(_) => None,
        }
    }

    fn entry(&self, section: Section, name: &str) -> Option<Entry> {
        // Every entry was decoded once before it was archived, so this does not fail.
        let decode = || {
            let encoded = self.read(section, name)?;
            if section == Section::Function {
                return Some(Entry::Function(Arc::new(decode::function(encoded).ok()?)));
            }
            let mut schema = decode::schema(encoded, self.archive.protocol()).ok()?;
            if section == Section::Managed {
                schema.identity = self
                    .read(Section::Identity, name)
                    .and_then(|entry| decode::identity(entry).ok());
            }
            Some(Entry::Schema(Arc::new(schema)))
        };
        self.decoded[self.archive.find(section, name)?].get_or_init(decode).clone()
    }

    fn read(&self, section: Section, name: &str) -> Option<Bytes> {
        self.archive.read(self.archive.find(section, name)?).or_else(|| {
            let fresh = self.repair.as_ref()?.fresh_archive()?;
            fresh.read(fresh.find(section, name)?)
        })
    }
}

impl ProviderSchema for LazySchema {
    fn config(&self) -> Arc<Schema> {
        self.schema(Section::Config, "").unwrap_or_default()
    }

    fn provider_meta(&self) -> Option<Arc<Schema>> {
        self.schema(Section::Meta, "")
    }

    fn resource(&self, mode: ResourceMode, type_name: &str) -> Option<Arc<Schema>> {
        self.schema(mode.into(), type_name)
    }

    fn resource_types(&self, mode: ResourceMode) -> Vec<Str> {
        self.archive.names(mode.into())
    }

    fn function(&self, name: &str) -> Option<Arc<FunctionSchema>> {
        match self.entry(Section::Function, name)? {
            Entry::Function(function) => Some(function),
            Entry::Schema(_) => None,
        }
    }

    fn function_names(&self) -> Vec<Str> {
        self.archive.names(Section::Function)
    }

    fn plans_destroy(&self) -> bool {
        self.archive.capabilities().plan_destroy
    }
}
