//! Runs `cases.txt`. Its moves, and the lines of its errors, agree with OpenTofu's plans.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use purlin_config::*;
use purlin_functions::NoHost;
use purlin_lang::{Functions, evaluate_constant};
use purlin_model::*;
use purlin_syntax::{Diagnostics, Sources};

use super::*;

#[test]
fn cases() {
    for case in include_str!("cases.txt").split("\n== ").skip(1) {
        let mut parts = case.split("\n-- ");
        let name = parts.next().unwrap();
        let mut files: BTreeMap<_, _> = parts.map(|part| part.split_once(" --").unwrap()).collect();
        let (stored, expected) = (files.remove("state").unwrap(), files.remove("result").unwrap());
        let report = report(&load(&files), state(stored.split_whitespace()));
        assert_eq!(report.join("\n"), expected.trim(), "{name}");
    }
}

#[test]
fn deposed_objects_move_with_their_instance() {
    let config = load(&[("main.tf", "resource \"terraform_data\" \"a\" { count = 1 }")].into());
    let mut state = state(["terraform_data.a"]);
    let (mut addr, object) = state.objects.clone().pop_first().unwrap();
    addr.deposed = Some(DeposedKey("0badcafe".into()));
    state.objects.insert(addr, object);
    let (moves, problems) = apply_moves(&config, &mut state);
    assert_eq!((moves.iter().count(), problems.len()), (1, 0));
    let addrs: Vec<_> = state.objects.keys().map(ToString::to_string).collect();
    assert_eq!(addrs, ["terraform_data.a[0]", "terraform_data.a[0] (deposed object 0badcafe)"]);
}

#[test]
fn an_instance_takes_the_provider_of_the_resource_that_it_joins() {
    let text = "moved {\n from = terraform_data.a\n to = terraform_data.b[1]\n}";
    let mut state = state(["terraform_data.a", "terraform_data.b[0]"]);
    let object = Arc::make_mut(state.objects.values_mut().next().unwrap());
    Arc::make_mut(&mut object.provider).config.alias = Some("other".into());
    apply_moves(&load(&[("main.tf", text)].into()), &mut state);
    assert!(state.objects.values().all(|object| object.provider.config.alias.is_none()));
}

fn report(config: &Config, mut state: State) -> Vec<String> {
    let before = state.clone();
    let (moves, mut problems) = apply_moves(config, &mut state);
    assert_eq!(state.objects.len(), before.objects.len());
    let mut lines: Vec<_> = moves.iter().map(|(from, to)| format!("{from} -> {to}")).collect();
    for (ObjectAddr { instance, .. }, object) in &state.objects {
        let origin = moves.origin(instance).unwrap_or(instance);
        assert_eq!(*object, before.objects[&origin.current()]);
        if let Some(block) = removed_block(config, instance) {
            lines.push(format!("{} {instance}", if block.destroy { "destroy" } else { "forget" }));
        }
    }
    problems.extend(validate_moves(config, &Constant(config)));
    problems.extend(validate_removed(config));
    if problems.has_errors() {
        lines.clear();
    }
    let place = |span: Option<_>| config.sources.place(span.unwrap());
    lines.extend(problems.iter().map(|it| format!("{}: {}", place(it.span), it.summary)));
    lines
}

fn load(files: &BTreeMap<&str, &str>) -> Config {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.trim_start()).unwrap();
    }
    let sources = Sources::default();
    let mut problems = Diagnostics::new();
    let (files, functions) =
        (DiskFiles::new(dir.path(), sources.clone()), Functions::new(Arc::new(NoHost), sources));
    let options = LoadOptions {
        files: &files,
        functions: &functions,
        workspace: "default",
        version_policy: VersionPolicy::Error,
        purpose: Purpose::Run,
    };
    let nothing = SavedFiles::new(&[], &BTreeMap::new());
    let config = Loader::new(options).load(".", &mut &nothing, &|_| Ok(None), &mut problems);
    config.unwrap_or_else(|| panic!("{problems:?}"))
}

/// Each object's private data is its address, so that it can be followed.
fn state<'a>(addrs: impl IntoIterator<Item = &'a str>) -> State {
    let config = ProviderConfigAddr::root_default(ProviderAddr::builtin());
    let provider = Arc::new(ProviderInstanceAddr { config, key: InstanceKey::None });
    let objects = addrs.into_iter().map(|addr| {
        let object = Object {
            provider: provider.clone(),
            schema_version: 0,
            attributes: Attributes::Json("{}".into()),
            sensitive_paths: Vec::new(),
            private: addr.to_owned().into(),
            identity: None,
            tainted: false,
            dependencies: Arc::default(),
            create_before_destroy: false,
        };
        (addr.parse::<InstanceAddr>().unwrap().current(), Arc::new(object))
    });
    State { objects: objects.collect(), ..State::default() }
}

/// Expands a configuration whose `count`, `for_each` and `enabled` are constants.
struct Constant<'a>(&'a Config);

fn keys(repetition: &Repetition) -> Vec<InstanceKey> {
    let Some(expr) = repetition.expr() else { return vec![InstanceKey::None] };
    let value = evaluate_constant(expr, &mut Diagnostics::new());
    match (value.as_i64(), value.fields()) {
        (Some(count), _) => (0..count).map(InstanceKey::Int).collect(),
        (_, Some(fields)) => fields.keys().iter().cloned().map(InstanceKey::String).collect(),
        _ => vec![InstanceKey::None; usize::from(value.as_bool().unwrap())],
    }
}

impl Declared for Constant<'_> {
    fn module_instances(&self, path: &ModulePath) -> Vec<ModuleAddr> {
        let Some(parent) = path.parent() else { return vec![ModuleAddr::root()] };
        let Some(call) = self.0.call(path) else { return Vec::new() };
        let children = |parent: ModuleAddr| {
            keys(&call.repetition).into_iter().map(move |key| parent.child(call.name.clone(), key))
        };
        self.module_instances(&parent).into_iter().flat_map(children).collect()
    }

    fn has_module_instance(&self, addr: &ModuleAddr) -> bool {
        self.module_instances(&addr.path()).contains(addr)
    }

    fn has_resource_instance(&self, addr: &InstanceAddr) -> bool {
        let block = self.0.resource(&addr.block());
        self.has_module_instance(&addr.module)
            && block.is_some_and(|block| keys(&block.repetition).contains(&addr.key))
    }
}
