//! Finds the host of an object, and remembers what one run has planned.
//!
//! A host's id says where it is and holds no secret. Its settings come from state, from an approved
//! plan, or from its block once that is planned. Each host also has a token for life, which its
//! objects keep in their notes: that is how they follow it to another address.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use purlin_model::{Action, Attributes, Change, ResourceMode, State};
use purlin_value::{Value, json};

use crate::failure::{Failure, Outcome};
use crate::host::{Access, Controller, Host};
use crate::object::Object;
use crate::resources::{file, host, package};
use crate::schema;

pub(crate) struct Roster {
    controller: Arc<Controller>,
    entries: HashMap<String, Entry>,
    /// By token.
    places: HashMap<String, Place>,
    /// By host id: why some of its objects could not be read.
    missed: BTreeMap<String, Failure>,
    /// By host id and path.
    files: HashMap<String, HashMap<String, FileVersion>>,
    /// In an apply: the approved objects, by type and id.
    approved: Option<HashMap<(String, String), Value>>,
    /// By type and id: what the configuration holds on to, so that no other object may remove it.
    claimed: HashSet<(String, String)>,
    /// By host id and name: the packages that the approved plan leaves installed.
    packages: HashSet<(String, String)>,
    /// The same for the packages that it lets go of or forbids.
    dropped_packages: HashSet<(String, String)>,
    /// The ids of what this apply destroys.
    doomed: HashSet<String>,
}

struct Entry {
    host: Arc<Host>,
    tokens: Vec<String>,
    /// Its settings come from the configuration, and not just from state.
    is_declared: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Place {
    pub(crate) id: String,
    /// The digest of its `triggers`, if it has any.
    pub(crate) generation: Option<String>,
    /// This plan gives the host a machine that is not known yet.
    pub(crate) is_leaving: bool,
    /// The run must tell if the host does not answer.
    pub(crate) is_watched: bool,
    /// The plan could not reach it.
    pub(crate) was_unreachable: bool,
    /// Its block's attributes as JSON, once it has been planned.
    pub(crate) configured: Option<String>,
}

/// Each part is `None` while it is unknown.
#[derive(Clone)]
pub(crate) struct FileVersion {
    pub(crate) path: String,
    pub(crate) hash: Option<String>,
    pub(crate) revision: Option<String>,
}

impl Roster {
    pub(crate) fn new(controller: Arc<Controller>) -> Self {
        Self {
            controller,
            entries: Default::default(),
            places: Default::default(),
            missed: Default::default(),
            files: Default::default(),
            approved: None,
            claimed: Default::default(),
            packages: Default::default(),
            dropped_packages: Default::default(),
            doomed: Default::default(),
        }
    }

    /// Starts a plan, or with `approved` an apply. Connections stay open.
    pub(crate) fn begin(&mut self, state: &State, approved: Option<&[Change]>) {
        if approved.is_none() {
            self.places.clear();
            self.missed.clear();
        }
        for entry in self.entries.values_mut() {
            (entry.tokens, entry.is_declared) = (Vec::new(), false);
            if approved.is_none() {
                entry.host.forget_failures();
            }
        }
        self.files.clear();
        self.claimed.clear();
        self.packages.clear();
        self.dropped_packages.clear();
        self.doomed.clear();
        self.approved = approved.map(|_| HashMap::new());
        for (addr, stored) in &state.objects {
            if let Attributes::Json(text) = &stored.attributes
                && &*addr.instance.resource.type_name == host::NAME
                && stored.provider.config.provider.is_machine()
                && let Some(object) = decode_host(text, &stored.private)
            {
                self.enter(&object, false);
            }
        }
        for change in approved.unwrap_or_default() {
            let is_managed = change.addr.instance.resource.mode == ResourceMode::Managed;
            if is_managed && change.provider.config.provider.is_machine() {
                self.approve(change, state);
            }
        }
    }

    fn approve(&mut self, change: &Change, state: &State) {
        let type_name = &*change.addr.instance.resource.type_name;
        let Some(schema) = schema::managed(type_name) else { return };
        let after = Object::of(&schema, &change.after);
        if type_name == host::NAME {
            return self.approve_host(change, after, state);
        }
        if type_name == package::NAME && change.action != Action::Forget {
            let before = Object::of(&schema, &change.before).filter(|it| !it.is_absent());
            for object in before.iter().chain(after.iter().filter(|it| it.is_absent())) {
                let dropped = |name| (object.required("host").to_owned(), String::from(name));
                self.dropped_packages.extend(package::names(object).into_iter().map(dropped));
            }
        }
        let Some(after) = after else {
            let id = change.before.get("id").and_then(Value::as_str);
            return self.doomed.extend(id.map(str::to_owned));
        };
        if type_name == file::NAME {
            self.note_file(&after);
        }
        if type_name == package::NAME && !after.is_absent() {
            let wanted = |name| (after.required("host").to_owned(), String::from(name));
            self.packages.extend(package::names(&after).into_iter().map(wanted));
        }
        if let (Some(id), Some(approved)) = (after.text("id"), &mut self.approved) {
            approved.insert((type_name.to_owned(), id.to_owned()), change.after.clone());
            // Only a replacement asks for the thing itself to be removed first.
            if !change.action.is_replace() {
                self.claim(type_name, &after);
            }
        }
    }

    fn approve_host(&mut self, change: &Change, after: Option<Object>, state: &State) {
        let notes = |private: &[u8]| crate::object::Notes::decode(private).unwrap_or_default();
        let stored = state.objects.get(&change.addr).map(|it| notes(&it.private));
        let Some(mut after) = after else {
            let configured = notes(&change.private).configured;
            if let Some(object) = configured.and_then(|text| decode_host(&text, &change.private)) {
                self.enter(&object, true);
            }
            // Each of its objects tells for itself if it cannot be destroyed.
            if let Some(place) = stored.and_then(|it| self.places.get_mut(&it.host?)) {
                place.is_watched = false;
                self.missed.remove(&place.id);
            }
            return;
        };
        after.notes = stored.unwrap_or_default();
        if after.knows("id") {
            self.enter(&after, Access::is_known(&after));
        }
        if let Some(place) = self.place_mut(&after) {
            place.is_leaving = !after.knows("id");
            place.was_unreachable = !after.knows("unreachable");
        }
    }

    /// Records where a `machine_host` is. `is_declared` lets its settings replace stored ones.
    pub(crate) fn enter(&mut self, object: &Object, is_declared: bool) -> Arc<Host> {
        let access = Access::of(object);
        let id = access.id();
        let connect = |access| Arc::new(Host::new(self.controller.clone(), access));
        let entry = self.entries.entry(id.clone()).or_insert_with(|| Entry {
            host: connect(access.clone()),
            tokens: Vec::new(),
            is_declared,
        });
        if is_declared && entry.is_declared {
            entry.host.offer_keys_of(access);
        } else if is_declared && !entry.host.has_access(&access) {
            entry.host = connect(access);
        }
        entry.is_declared |= is_declared;
        let host = entry.host.clone();
        if let Some(token) = &object.notes.host {
            self.leave(token);
            self.entries.entry(id.clone()).and_modify(|entry| entry.tokens.push(token.clone()));
            let place = self.places.entry(token.clone()).or_default();
            let triggers = json::encode_plain(&object.get("triggers")).ok();
            let digest = |text: String| blake3::hash(text.as_bytes()).to_hex()[..16].to_owned();
            (place.id, place.generation) =
                (id, triggers.filter(|_| object.has("triggers")).map(digest));
        }
        host
    }

    /// The host no longer stands for the place where it was.
    pub(crate) fn leave(&mut self, token: &str) {
        if let Some(entry) = self.places.get(token).and_then(|it| self.entries.get_mut(&it.id)) {
            entry.tokens.retain(|other| other != token);
        }
    }

    pub(crate) fn place(&self, object: &Object) -> Option<&Place> {
        self.places.get(object.notes.host.as_ref()?)
    }

    pub(crate) fn place_mut(&mut self, object: &Object) -> Option<&mut Place> {
        self.places.get_mut(object.notes.host.as_ref()?)
    }

    pub(crate) fn host(&self, id: &str) -> Outcome<Arc<Host>> {
        self.entries.get(id).map(|entry| entry.host.clone()).ok_or_else(|| {
            Failure::new("Unknown host", "No machine_host of this configuration or its state has this object's host as its id.")
                .hint("Set host to the id of a machine_host, such as machine_host.web.id. If that has left the state, drop its objects too with \"state rm\".")
                .at("host")
        })
    }

    /// Where a stored object is now.
    pub(crate) fn host_of(&self, object: &Object) -> Outcome<Arc<Host>> {
        self.host(self.place(object).map_or(object.required("host"), |place| &place.id))
    }

    /// Has the object remember the host with this id, unless several `machine_host`s share it.
    pub(crate) fn attach(&self, object: &mut Object, id: &str) {
        if self.place(object).is_none_or(|place| place.id != id) {
            let tokens = self.entries.get(id).map(|entry| &entry.tokens);
            object.notes.host = tokens.filter(|it| it.len() == 1).map(|it| it[0].clone());
            self.stamp(object);
        }
    }

    /// Notes that the object is on its host's present machine.
    pub(crate) fn stamp(&self, object: &mut Object) {
        object.notes.generation = self.place(object).and_then(|it| it.generation.clone());
    }

    /// Splits an import id into a host's id and the rest.
    pub(crate) fn split<'a>(&self, id: &'a str) -> Option<(&'a str, &'a str)> {
        let mut splits = id.rmatch_indices(':').map(|(at, _)| (&id[..at], &id[at + 1..]));
        splits.find(|(host, _)| self.entries.contains_key(*host))
    }

    pub(crate) fn hosts(&self) -> Vec<Arc<Host>> {
        self.entries.values().map(|entry| entry.host.clone()).collect()
    }

    pub(crate) fn miss(&mut self, host: &Host, failure: Failure) {
        self.missed.entry(host.id.clone()).or_insert(failure);
    }

    /// The hosts that have to answer, and those known not to have.
    pub(crate) fn in_doubt(&self) -> (Vec<Arc<Host>>, BTreeMap<String, Failure>) {
        let watched = self.places.values().filter(|place| place.is_watched);
        (watched.filter_map(|place| self.host(&place.id).ok()).collect(), self.missed.clone())
    }

    pub(crate) fn is_applying(&self) -> bool {
        self.approved.is_some()
    }

    /// In an apply, an attribute of the object as the plan showed it.
    pub(crate) fn approved(&self, type_name: &str, id: &str, name: &str) -> Option<Value> {
        self.approved.as_ref()?.get(&(type_name.to_owned(), id.to_owned()))?.get(name).cloned()
    }

    pub(crate) fn claim(&mut self, type_name: &str, object: &Object) {
        self.claimed.insert((type_name.to_owned(), object.required("id").to_owned()));
    }

    pub(crate) fn is_claimed(&self, type_name: &str, id: &str) -> bool {
        self.claimed.contains(&(type_name.to_owned(), id.to_owned()))
    }

    pub(crate) fn wants_package(&self, host: &str, name: &str) -> bool {
        self.packages.contains(&(host.to_owned(), name.to_owned()))
    }

    pub(crate) fn drops_package(&self, host: &str, name: &str) -> bool {
        self.dropped_packages.contains(&(host.to_owned(), name.to_owned()))
            && !self.wants_package(host, name)
    }

    pub(crate) fn is_doomed(&self, id: &str) -> bool {
        self.doomed.contains(id)
    }

    pub(crate) fn note_file(&mut self, file: &Object) {
        let owned = |name| file.text(name).map(str::to_owned);
        if let (Some(host), Some(path)) = (owned("host"), owned("path")) {
            let (hash, revision) = (owned("content_hash"), owned("revision"));
            // A file without content has neither, and stays that way.
            let revision = revision.or_else(|| file.knows("revision").then(String::new));
            let version = FileVersion { path: path.clone(), hash, revision };
            self.files.entry(host).or_default().insert(path, version);
        }
    }

    /// The one file of the host whose id, path or content hash this is.
    pub(crate) fn file(&self, host: &str, mention: &str) -> Option<&FileVersion> {
        let files = self.files.get(host)?;
        let path = mention.strip_prefix(host).and_then(|it| it.strip_prefix(':'));
        files.get(path.unwrap_or(mention)).or_else(|| {
            let mut alike = files.values().filter(|it| it.hash.as_deref() == Some(mention));
            alike.next().filter(|_| alike.next().is_none())
        })
    }
}

fn decode_host(attributes: &str, private: &[u8]) -> Option<Object> {
    let schema = schema::managed(host::NAME)?;
    let value = json::decode_lenient(attributes, schema.block.ty()).ok()?;
    Object::stored(&schema, &value, private).ok()?
}
