//! The moves between no key and `[0]` that follow from adding or dropping `count`.

use purlin_config::{Config, Repetition};
use purlin_model::{InstanceKey, ModuleAddr, ModulePath, ResourceName, State};
use purlin_syntax::Span;
use rustc_hash::FxHashMap;

use super::statement::{End, Name, Statement};

/// Judged by the addresses in state before any move, as in OpenTofu.
pub(super) fn find(config: &Config, state: &State, written: &[Statement]) -> Vec<Statement> {
    let mentions = Mentions::new(written);
    let mut found = Vec::new();
    let mut instances = state.objects.keys().map(|addr| &addr.instance).peekable();
    while let Some(module) = instances.peek().map(|addr| &addr.module) {
        let path = module.path();
        if let (Some(call), Some(step)) = (config.call(&path), module.0.last())
            && let Some(key) = wanted_key(&step.key, &call.repetition)
            && !mentions.has(module, None)
        {
            let (parent, name) = (module.parent().unwrap_or_default(), step.name.clone());
            found.push(rekey(parent, Name::Call(name), &step.key, key, call.span));
        }
        let node = config.module(&path);
        while let Some(addr) = instances.next_if(|addr| addr.module == *module) {
            if matches!(addr.key, InstanceKey::None | InstanceKey::Int(0))
                && let Some(block) = node.and_then(|it| it.module.resources.get(&addr.resource))
                && let Some(key) = wanted_key(&addr.key, &block.repetition)
                // Deposed objects repeat their instance.
                && instances.peek() != Some(&addr)
                && !mentions.has(module, Some(&addr.resource))
            {
                let name = Name::Resource(addr.resource.clone());
                found.push(rekey(module.clone(), name, &addr.key, key, block.span));
            }
        }
    }
    found
}

fn wanted_key(stored: &InstanceKey, repetition: &Repetition) -> Option<InstanceKey> {
    match (stored, repetition) {
        (InstanceKey::None, Repetition::Count(_)) => Some(InstanceKey::Int(0)),
        (InstanceKey::Int(0), Repetition::Single | Repetition::Enabled(_)) => {
            Some(InstanceKey::None)
        }
        _ => None,
    }
}

fn rekey(
    parent: ModuleAddr,
    name: Name,
    from: &InstanceKey,
    to: InstanceKey,
    span: Span,
) -> Statement {
    let from = End { parent, name, key: Some(from.clone()) };
    let to = End { key: Some(to), ..from.clone() };
    Statement { scope: ModulePath::root(), from, to, span }
}

/// What the written moves name, which turns off the implied move for it.
///
/// As in OpenTofu, naming a resource also names the module instance that holds it.
struct Mentions<'a> {
    /// The keys on the way to each module or resource; `None` stands for any.
    keys: FxHashMap<(ModulePath, Option<&'a ResourceName>), Vec<Keys<'a>>>,
}

type Keys<'a> = Vec<Option<&'a InstanceKey>>;

impl<'a> Mentions<'a> {
    fn new(written: &'a [Statement]) -> Self {
        let mut all = FxHashMap::<_, Vec<_>>::default();
        for Statement { scope, from, to, .. } in written {
            for end in [from, to] {
                let outer = scope.0.iter().map(|name| (name.clone(), None));
                let inner = end.parent.0.iter().map(|step| (step.name.clone(), Some(&step.key)));
                let (call, resource) = match &end.name {
                    Name::Call(name) => (Some((name.clone(), end.key.as_ref())), None),
                    Name::Resource(resource) => (None, Some(resource)),
                };
                let (names, keys): (Vec<_>, Keys) = outer.chain(inner).chain(call).unzip();
                let path = ModulePath(names.into());
                if resource.is_some() {
                    all.entry((path.clone(), resource)).or_default().push(keys.clone());
                }
                all.entry((path, None)).or_default().push(keys);
            }
        }
        Self { keys: all }
    }

    fn has(&self, module: &ModuleAddr, resource: Option<&'a ResourceName>) -> bool {
        self.keys.get(&(module.path(), resource)).into_iter().flatten().any(|keys| {
            keys.iter().zip(&*module.0).all(|(key, step)| key.is_none_or(|key| *key == step.key))
        })
    }
}
