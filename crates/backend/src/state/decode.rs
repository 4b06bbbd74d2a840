//! Reads a state file. Attributes stay JSON text, and each distinct address is parsed once.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use purlin_model::*;
use purlin_syntax::{Diagnostic, is_identifier};
use purlin_value::{MAX_DEPTH, Path, PathStep, Str, Type, json};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::json::{Raw, read};

/// Reads a state written by OpenTofu, Terraform or Purlin. No bytes at all give a state with no
/// stamp. `name` says in an error where the bytes came from.
pub fn decode_state(bytes: &[u8], name: &str) -> Result<State, Diagnostic> {
    if bytes.is_empty() {
        return Ok(State::default());
    }
    parse(bytes).and_then(|stored| Decoder::default().state(stored)).map_err(|reason| {
        Diagnostic::error("Cannot read the state").detail(format!("{name}: {reason}."))
    })
}

/// The error is the end of a sentence. It never quotes a value, which could be a secret.
type Decoded<T> = Result<T, String>;

fn parse(bytes: &[u8]) -> Decoded<StoredState<'_>> {
    // What `state pull > FILE` leaves in PowerShell. The other programs refuse it too.
    if let [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
        return Err("it starts with a byte order mark. Save it as UTF-8 without one".to_owned());
    }
    let text = std::str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
    if !text.trim_start().starts_with('{') {
        return Err("it is not a JSON object".to_owned());
    }
    let parsed = read::<StoredState>(text);
    if !parsed.as_ref().is_ok_and(|stored| stored.version == 4) {
        // Another format has other fields, so its version explains more than any mismatch does.
        check_format(read(text)?)?;
    }
    parsed
}

fn check_format(format: StoredFormat) -> Decoded<()> {
    Err(match format.version {
        Some(4) => return Ok(()),
        Some(version @ ..4) => format!(
            "it has format version {version}, from Terraform 0.11 or earlier. Purlin reads \
             version 4, which an apply by OpenTofu or Terraform will write"
        ),
        Some(version) => {
            format!("it has format version {version}, which is newer than the 4 that Purlin reads")
        }
        None if format.encrypted_data.is_some() => {
            "it is encrypted, and no encryption is set for it".to_owned()
        }
        None => "it has no \"version\" field, so it is not a state file".to_owned(),
    })
}

#[derive(Deserialize)]
struct StoredFormat {
    version: Option<u64>,
    encrypted_data: Option<serde::de::IgnoredAny>,
}

/// A string that is borrowed from the file unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text of an optional field. The other programs treat an empty one as absent.
fn present<'t>(field: &'t Option<Text>) -> Option<&'t str> {
    field.as_ref().map(|text| &*text.0).filter(|text| !text.is_empty())
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct StoredState<'a> {
    version: u64,
    terraform_version: Option<Text<'a>>,
    serial: Option<u64>,
    lineage: Option<Text<'a>>,
    outputs: Option<BTreeMap<Str, StoredOutput<'a>>>,
    resources: Option<Vec<StoredResource<'a>>>,
    check_results: Option<Vec<StoredCheck<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct StoredOutput<'a> {
    value: Raw<'a>,
    r#type: Raw<'a>,
    sensitive: Option<bool>,
    deprecated: Option<Text<'a>>,
}

/// Its `each` field is left out: the instances' keys say the same.
#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct StoredResource<'a> {
    module: Option<Raw<'a>>,
    mode: Text<'a>,
    r#type: Text<'a>,
    name: Text<'a>,
    provider: Option<Raw<'a>>,
    instances: Option<Vec<StoredObject<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct StoredObject<'a> {
    index_key: Option<Raw<'a>>,
    status: Option<Text<'a>>,
    deposed: Option<Text<'a>>,
    provider: Option<Raw<'a>>,
    schema_version: Option<u64>,
    attributes: Option<Raw<'a>>,
    attributes_flat: Option<BTreeMap<String, String>>,
    sensitive_attributes: Option<Vec<Vec<StoredStep<'a>>>>,
    identity_schema_version: Option<u64>,
    identity: Option<Raw<'a>>,
    private: Option<Text<'a>>,
    dependencies: Option<Raw<'a>>,
    create_before_destroy: Option<bool>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct StoredStep<'a> {
    r#type: Text<'a>,
    value: Raw<'a>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct StoredCheck<'a> {
    object_kind: Text<'a>,
    config_addr: Text<'a>,
    status: Option<Text<'a>>,
    objects: Option<Vec<StoredCheckObject<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct StoredCheckObject<'a> {
    object_addr: Text<'a>,
    status: Option<Text<'a>>,
    failure_messages: Option<Vec<String>>,
}

/// What each distinct piece of JSON text has decoded to.
struct Memo<'a, T>(FxHashMap<&'a str, T>);

impl<T> Default for Memo<'_, T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<'a, T: Clone> Memo<'a, T> {
    fn get<S: Deserialize<'a>>(
        &mut self,
        raw: Raw<'a>,
        decode: impl FnOnce(S) -> Decoded<T>,
    ) -> Decoded<T> {
        match self.0.entry(raw.0) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(place) => {
                let stored = read(raw.0);
                let stored = stored.map_err(|_| "an address is not a string")?;
                Ok(place.insert(decode(stored)?).clone())
            }
        }
    }
}

#[derive(Default)]
struct Decoder<'a> {
    modules: Memo<'a, ModuleAddr>,
    providers: Memo<'a, Option<Arc<ProviderInstanceAddr>>>,
    dependency_lists: Memo<'a, Arc<[BlockAddr]>>,
    dependencies: Memo<'a, BlockAddr>,
}

impl<'a> Decoder<'a> {
    fn state(mut self, stored: StoredState<'a>) -> Decoded<State> {
        let mut objects = Vec::new();
        for resource in stored.resources.into_iter().flatten() {
            self.resource(resource, &mut objects)?;
        }
        // Nearly sorted already, so this costs less than inserting one by one.
        objects.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some(twins) = objects.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("{} appears twice", twins[0].0));
        }
        let checks = stored.check_results.into_iter().flatten().filter_map(check);
        Ok(State {
            stamp: Some(Stamp {
                lineage: present(&stored.lineage).unwrap_or_default().into(),
                serial: stored.serial.unwrap_or_default(),
            }),
            written_by: present(&stored.terraform_version).map(Str::from),
            outputs: stored.outputs.into_iter().flatten().map(output).collect::<Decoded<_>>()?,
            objects: objects.into_iter().collect(),
            checks: CheckResults(checks.collect()),
        })
    }

    fn resource(
        &mut self,
        stored: StoredResource<'a>,
        objects: &mut Vec<(ObjectAddr, Arc<Object>)>,
    ) -> Decoded<()> {
        let (type_name, name) = (Str::from(stored.r#type.0), Str::from(stored.name.0));
        let mode = match &*stored.mode.0 {
            "managed" => ResourceMode::Managed,
            "data" => ResourceMode::Data,
            mode => return Err(format!("{type_name}.{name} has the unknown mode {mode:?}")),
        };
        let module = match stored.module {
            Some(raw) => self.modules.get(raw, |text: Text| address(&text.0, "module"))?,
            None => ModuleAddr::root(),
        };
        let addr = ResourceAddr { module, resource: ResourceName { mode, type_name, name } };
        let provider = self.provider(stored.provider)?;
        for stored in stored.instances.into_iter().flatten() {
            let key = instance_key(stored.index_key)
                .ok_or_else(|| format!("{addr} has an invalid \"index_key\""))?;
            let deposed = present(&stored.deposed).map(|key| DeposedKey(key.into()));
            let addr = ObjectAddr { instance: addr.instance(key), deposed };
            match self.object(stored, &provider) {
                Ok(object) => objects.push((addr, Arc::new(object))),
                Err(reason) => return Err(format!("in {addr}, {reason}")),
            }
        }
        Ok(())
    }

    fn object(
        &mut self,
        stored: StoredObject<'a>,
        resource_provider: &Option<Arc<ProviderInstanceAddr>>,
    ) -> Decoded<Object> {
        let provider = self.provider(stored.provider)?.or_else(|| resource_provider.clone());
        let paths = stored.sensitive_attributes.into_iter().flatten().map(path);
        let private = BASE64_STANDARD.decode(present(&stored.private).unwrap_or_default());
        Ok(Object {
            provider: provider.ok_or("no provider is named")?,
            schema_version: stored.schema_version.unwrap_or_default(),
            attributes: match (stored.attributes, stored.attributes_flat) {
                (None, Some(flat)) => Attributes::Flat(Arc::new(flat)),
                (raw, _) => Attributes::Json(raw.map_or("{}", |raw| raw.0).into()),
            },
            sensitive_paths: paths.collect::<Option<_>>().ok_or("a sensitive path is invalid")?,
            private: private.map_err(|_| "the private data is not base64")?.into(),
            identity: stored.identity.map(|raw| Identity {
                schema_version: stored.identity_schema_version.unwrap_or_default(),
                json: raw.0.into(),
            }),
            tainted: match present(&stored.status) {
                None => false,
                Some("tainted") => true,
                Some(status) => return Err(format!("the status {status:?} is unknown")),
            },
            dependencies: self.dependencies(stored.dependencies)?,
            create_before_destroy: stored.create_before_destroy.unwrap_or_default(),
        })
    }

    fn provider(&mut self, raw: Option<Raw<'a>>) -> Decoded<Option<Arc<ProviderInstanceAddr>>> {
        let Some(raw) = raw else { return Ok(None) };
        self.providers.get(raw, |text: Text| match &*text.0 {
            "" => Ok(None),
            text => address(text, "provider")
                .or_else(|reason| legacy_provider(text).ok_or(reason))
                .map(|addr| Some(Arc::new(addr))),
        })
    }

    fn dependencies(&mut self, raw: Option<Raw<'a>>) -> Decoded<Arc<[BlockAddr]>> {
        let Some(raw) = raw else { return Ok(Arc::default()) };
        self.dependency_lists.get(raw, |list: Vec<Raw>| {
            let parse = |text: Text| address(&text.0, "resource");
            list.into_iter().map(|raw| self.dependencies.get(raw, parse)).collect()
        })
    }
}

fn address<T: std::str::FromStr>(text: &str, kind: &str) -> Decoded<T> {
    text.parse().map_err(|_| format!("{text:?} is not a {kind} address"))
}

/// Terraform 0.12's `module.a.provider.aws.west`, which names no source.
fn legacy_provider(text: &str) -> Option<ProviderInstanceAddr> {
    let mut words: Vec<&str> = text.split('.').collect();
    let modules = words.chunks(2).take_while(|pair| pair.len() == 2 && pair[0] == "module").count();
    let (name, alias) = match words.split_off(2 * modules)[..] {
        ["provider", name] => (name, None),
        ["provider", name, alias] if is_identifier(alias) => (name, Some(alias.into())),
        _ => return None,
    };
    let provider = match name {
        "terraform" => ProviderAddr::builtin(),
        _ => format!("-/{name}").parse().ok()?,
    };
    let module = words.join(".").parse::<ModuleAddr>().ok()?.path();
    let config = ProviderConfigAddr { module, provider, alias };
    Some(ProviderInstanceAddr { config, key: InstanceKey::None })
}

fn instance_key(raw: Option<Raw>) -> Option<InstanceKey> {
    match raw.map(|raw| raw.0) {
        None => Some(InstanceKey::None),
        Some(text) if text.starts_with('"') => string(text).map(InstanceKey::String),
        Some(text) => text.parse().ok().map(InstanceKey::Int),
    }
}

fn string(json: &str) -> Option<Str> {
    read::<Text>(json).ok().map(|text| text.0.into())
}

fn path(steps: Vec<StoredStep>) -> Option<Path> {
    let step = |stored: StoredStep| match &*stored.r#type.0 {
        "get_attr" => string(stored.value.0).map(PathStep::Attr),
        "index" => json::decode(stored.value.0, &Type::Dynamic).ok().map(PathStep::Index),
        _ => None,
    };
    steps.into_iter().map(step).collect()
}

fn output((name, stored): (Str, StoredOutput)) -> Decoded<(Str, OutputValue)> {
    let ty = Type::from_json(stored.r#type.0).map_err(|_| {
        format!(
            "the output {name:?} has an invalid type, or one past the limit of {MAX_DEPTH} levels"
        )
    })?;
    let value = json::decode(stored.value.0, &ty)
        .map_err(|_| format!("the output {name:?} has a value that does not fit its type"))?;
    let sensitive = stored.sensitive.unwrap_or_default();
    let deprecated = present(&stored.deprecated).map(Str::from);
    Ok((name, OutputValue { value, sensitive, deprecated }))
}

/// `None` for a kind of result that only a later program knows. The next apply renews them all.
fn check(stored: StoredCheck) -> Option<(CheckedBlock, BlockCheck)> {
    let kind = &*stored.object_kind.0;
    let (module, subject, _) = checked_object(kind, &stored.config_addr.0)?;
    let instances = stored.objects.into_iter().flatten().filter_map(|object| {
        let (module, _, key) = checked_object(kind, &object.object_addr.0)?;
        let failure_messages = object.failure_messages.unwrap_or_default();
        Some(((module, key), InstanceCheck { status: status(&object.status), failure_messages }))
    });
    let results = BlockCheck { status: status(&stored.status), instances: instances.collect() };
    Some((CheckedBlock { module: module.path(), subject }, results))
}

/// `output.a`, `check.a` and `var.a` have the form of a resource's address.
fn checked_object(kind: &str, text: &str) -> Option<(ModuleAddr, CheckSubject, InstanceKey)> {
    let InstanceAddr { module, resource, key } = text.parse().ok()?;
    let subject = match kind {
        "resource" => CheckSubject::Resource(resource),
        "output" => CheckSubject::Output(resource.name),
        "check" => CheckSubject::Check(resource.name),
        "var" => CheckSubject::Variable(resource.name),
        _ => return None,
    };
    Some((module, subject, key))
}

fn status(word: &Option<Text>) -> CheckStatus {
    [CheckStatus::Pass, CheckStatus::Fail, CheckStatus::Error]
        .into_iter()
        .find(|&status| present(word) == Some(super::status_word(status)))
        .unwrap_or(CheckStatus::Unknown)
}
