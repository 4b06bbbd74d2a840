//! A move, as a pair of address patterns.

use purlin_config::{Config, Moved};
use purlin_model::{
    InstanceKey, ModuleAddr, ModulePath, ModuleStep, ResourceAddr, ResourceName, Target,
};
use purlin_syntax::Span;

/// One move, made in every instance of the module that declares it.
pub(super) struct Statement {
    pub(super) scope: ModulePath,
    /// Both ends are relative to `scope`.
    pub(super) from: End,
    pub(super) to: End,
    pub(super) span: Span,
}

/// What one end of a move names. Both ends are of the same kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct End {
    pub(super) parent: ModuleAddr,
    pub(super) name: Name,
    /// `None` for a whole call or resource, whose instances keep their keys.
    pub(super) key: Option<InstanceKey>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Call(purlin_value::Str),
    Resource(ResourceName),
}

/// The `moved` blocks of every module.
pub(super) fn written(config: &Config) -> Vec<Statement> {
    let blocks = config.modules().flat_map(|node| {
        node.module.moved.iter().filter_map(|moved| Statement::new(&node.path, moved))
    });
    blocks.collect()
}

impl Statement {
    fn new(scope: &ModulePath, moved: &Moved) -> Option<Self> {
        let (mut from, mut to) = (End::of(&moved.from)?, End::of(&moved.to)?);
        // A key at either end makes both ends single instances.
        if from.key.is_some() || to.key.is_some() {
            from.key.get_or_insert_default();
            to.key.get_or_insert_default();
        }
        Some(Self { scope: scope.clone(), from, to, span: moved.span })
    }

    /// Whether it only changes the keys of a module instance.
    pub(super) fn rekeys_module(&self) -> bool {
        matches!(self.from.name, Name::Call(_))
            && self.from.key.is_some()
            && self.from.name == self.to.name
            && self.from.parent.path() == self.to.parent.path()
    }
}

impl End {
    fn of(target: &Target) -> Option<Self> {
        let (parent, name, key) = match target {
            Target::Module(module) => {
                let ModuleStep { name, key } = module.0.last()?.clone();
                (module.parent()?, Name::Call(name), key)
            }
            Target::Resource(addr) => {
                (addr.module.clone(), Name::Resource(addr.resource.clone()), InstanceKey::None)
            }
            Target::Instance(addr) => {
                (addr.module.clone(), Name::Resource(addr.resource.clone()), addr.key.clone())
            }
        };
        Some(Self { parent, name, key: Some(key).filter(|key| !key.is_none()) })
    }

    /// The absolute form, in one instance of the statement's scope.
    pub(super) fn within(&self, scope: &ModuleAddr) -> Self {
        Self { parent: join(&scope.0, &self.parent.0), ..self.clone() }
    }

    pub(super) fn noun(&self) -> &'static str {
        match (&self.name, &self.key) {
            (Name::Call(_), None) => "module call",
            (Name::Call(_), Some(_)) => "module instance",
            (Name::Resource(_), None) => "resource",
            (Name::Resource(_), Some(_)) => "resource instance",
        }
    }
}

impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let key = self.key.clone().unwrap_or_default();
        match &self.name {
            Name::Call(name) => self.parent.child(name.clone(), key).fmt(f),
            Name::Resource(resource) => {
                let addr = ResourceAddr { module: self.parent.clone(), resource: resource.clone() };
                addr.instance(key).fmt(f)
            }
        }
    }
}

pub(super) fn join(outer: &[ModuleStep], inner: &[ModuleStep]) -> ModuleAddr {
    ModuleAddr(outer.iter().chain(inner).cloned().collect())
}
