//! The names in one instance of a sketched module, each worked out when it is first needed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use purlin_config::{Module, ModuleCall, ModuleRequest, Repetition};
use purlin_install::InstalledModules;
use purlin_lang::{Functions, Scope};
use purlin_model::{ModulePath, ResourceMode, ResourceName};
use purlin_syntax::ast::{Expr, Step, StepKind};
use purlin_syntax::{Diagnostic, Span};
use purlin_value::{Str, Value};

use super::sketch::{MAX_INSTANCES, Sketch};
use crate::load::HERE;

const REMOTE_STATE: &str = "terraform_remote_state";

const MAX_MODULE_DEPTH: usize = 100;

/// One instance of a module.
pub(super) struct Frame<'f, 'a> {
    sketch: &'f Sketch<'a>,
    module: Arc<Module>,
    dir: String,
    path: ModulePath,
    /// The call, and the scope of its arguments.
    caller: Option<(&'f ModuleCall, &'f dyn Scope)>,
    /// By reference. An entry is unknown while it is being worked out, which ends any cycle.
    values: RefCell<HashMap<(&'static str, Str), Value>>,
}

impl<'f, 'a> Frame<'f, 'a> {
    pub(super) fn root(sketch: &'f Sketch<'a>, module: Arc<Module>) -> Self {
        let (dir, path) = (HERE.to_owned(), ModulePath::root());
        Self { sketch, module, dir, path, caller: None, values: RefCell::default() }
    }

    pub(super) fn visit(&self) {
        let (sketch, module) = (self.sketch, &*self.module);
        for block in module.resources.values() {
            if is_remote_state(&block.name) {
                self.named("data", &block.name.name);
            } else if sketch.is_thorough {
                sketch.expand(&block.repetition, self, &mut |scope| sketch.resource(block, scope));
            }
        }
        for call in module.calls.values() {
            self.each_child(call, &mut |child| child.visit());
        }
        if !sketch.is_thorough {
            return;
        }
        module.variables.keys().for_each(|name| drop(self.named("var", name)));
        module.locals.keys().for_each(|name| drop(self.named("local", name)));
        module.outputs.values().for_each(|output| drop(sketch.value(&output.expr, self)));
        sketch.conditions(module.variables.values().flat_map(|it| &it.validations), self);
        sketch.conditions(module.outputs.values().flat_map(|it| &it.preconditions), self);
        sketch.conditions(module.checks.values().flat_map(|it| &it.asserts), self);
        let repeated = |for_each: &Option<Expr>| {
            for_each.clone().map_or(Repetition::Single, Repetition::ForEach)
        };
        for block in module.providers.values() {
            sketch.expand(&repeated(&block.for_each), self, &mut |scope| {
                sketch.body(&block.body, scope)
            });
        }
        for import in &module.imports {
            sketch.expand(&repeated(&import.for_each), self, &mut |scope| {
                drop(sketch.value(&import.id, scope))
            });
        }
    }

    fn each_child(&self, call: &ModuleCall, visit: &mut dyn FnMut(&Frame)) {
        let (sketch, path) = (self.sketch, self.path.child(call.name.clone()));
        if path.0.len() > MAX_MODULE_DEPTH || sketch.instances.get() > 2 * MAX_INSTANCES {
            return;
        }
        let Some(dir) = self.locate(call, &path) else { return };
        sketch.found.borrow_mut().module_dirs.insert(dir.clone());
        let Some(module) = sketch.module(&dir) else { return };
        let mut enter = |caller: Option<&dyn Scope>| {
            sketch.instances.set(sketch.instances.get() + 1);
            let (module, dir, path, values) =
                (module.clone(), dir.clone(), path.clone(), RefCell::default());
            let child = Frame {
                sketch,
                module,
                dir,
                path,
                caller: caller.map(|scope| (call, scope)),
                values,
            };
            if caller.is_some() { visit(&child) } else { child.note_modules() }
        };
        let before = sketch.instances.get();
        let matters = sketch.is_thorough
            || !module.calls.is_empty()
            || module.resources.keys().any(is_remote_state);
        if matters || matches!(call.repetition, Repetition::Single) {
            sketch.expand(&call.repetition, self, &mut |scope| enter(Some(scope)));
        }
        if sketch.instances.get() == before {
            enter(None);
        }
    }

    /// For a call with no instances, whose modules are read all the same.
    fn note_modules(&self) {
        self.module
            .calls
            .values()
            .for_each(|call| self.each_child(call, &mut |child| child.note_modules()));
    }

    fn locate(&self, call: &ModuleCall, path: &ModulePath) -> Option<String> {
        let (sketch, source) = (self.sketch, self.sketch.value(&call.source, self));
        let source = source.as_str()?;
        let request = ModuleRequest {
            path,
            source,
            version: None,
            span: call.span,
            source_span: call.source.span,
        };
        let layout = sketch.workdir.layout();
        let dir =
            sketch.loader.borrow().locate(&request, &self.dir, &mut InstalledModules::new(&layout));
        let mut found = sketch.found.borrow_mut();
        if source.starts_with('.') {
            // The module may be missing because it was just deleted.
            found.searched.extend(dir.is_err().then(|| format!("{}/{source}", self.dir)));
        } else {
            found.lacks_modules |= dir.is_err();
        }
        dir.ok()
    }

    fn named(&self, root: &'static str, name: &Str) -> Value {
        let key = (root, name.clone());
        if let Some(value) = self.values.borrow().get(&key) {
            return value.clone();
        }
        self.values.borrow_mut().insert(key.clone(), Value::dynamic());
        let value = match root {
            "var" => self.variable(name),
            "local" => {
                self.module.locals.get(name).map(|local| self.sketch.value(&local.expr, self))
            }
            "module" => self.call(name),
            _ => self.remote_states(name),
        };
        let value = value.unwrap_or_else(Value::dynamic);
        self.values.borrow_mut().insert(key, value.clone());
        value
    }

    fn variable(&self, name: &str) -> Option<Value> {
        let variable = self.module.variables.get(name)?;
        let given = match self.caller {
            Some((call, scope)) => {
                call.arguments.get(name).map(|it| self.sketch.value(&it.expr, scope))
            }
            None if self.path.is_root() => {
                self.sketch.inputs.get(variable).ok()?.map(|input| input.value)
            }
            None => return None,
        };
        let given = given.filter(|value| variable.nullable || !value.is_null());
        variable.constraint.apply(&given.or_else(|| variable.default.clone())?).ok()
    }

    fn call(&self, name: &str) -> Option<Value> {
        let call =
            self.module.calls.get(name).filter(|it| matches!(it.repetition, Repetition::Single))?;
        let mut value = None;
        self.each_child(call, &mut |child| {
            let outputs = child.module.outputs.iter();
            value = Some(Value::object(
                outputs.map(|(name, it)| (name.clone(), self.sketch.value(&it.expr, child))),
            ));
        });
        value
    }

    fn remote_states(&self, name: &Str) -> Option<Value> {
        let name = ResourceName {
            mode: ResourceMode::Data,
            type_name: REMOTE_STATE.into(),
            name: name.clone(),
        };
        let (block, mut instances) = (self.module.resources.get(&name)?, Vec::new());
        self.sketch.expand(&block.repetition, self, &mut |scope| {
            let key = |root| {
                scope
                    .lookup(root, block.span, &[])
                    .map(|(value, _)| value)
                    .ok()
                    .filter(Value::is_known)
            };
            instances.push((
                key("each").or_else(|| key("count")),
                self.sketch.remote_state(block, scope),
            ));
            if self.sketch.is_thorough {
                self.sketch
                    .conditions(block.preconditions.iter().chain(&block.postconditions), scope);
            }
        });
        let instances = instances.into_iter();
        match block.repetition {
            Repetition::Single | Repetition::Enabled(_) => instances.map(|(_, value)| value).next(),
            Repetition::Count(_) => instances
                .map(|(key, it)| key.and(Some(it)))
                .collect::<Option<Vec<_>>>()
                .map(Value::tuple),
            Repetition::ForEach(_) => {
                let keyed =
                    instances.map(|(each, it)| Some((Str::from(each?.get("key")?.as_str()?), it)));
                keyed.collect::<Option<Vec<_>>>().map(Value::object)
            }
        }
    }
}

impl Scope for Frame<'_, '_> {
    fn lookup(&self, root: &str, _: Span, steps: &[Step]) -> Result<(Value, usize), Diagnostic> {
        let name = |at: usize| match &steps.get(at)?.kind {
            StepKind::Attr(name) => Some(name),
            _ => None,
        };
        let workdir = self.sketch.workdir;
        Ok(match (root, name(0), name(1)) {
            ("var", Some(name), _) => (self.named("var", name), 1),
            ("local", Some(name), _) => (self.named("local", name), 1),
            ("module", Some(name), _) => (self.named("module", name), 1),
            ("data", Some(kind), Some(name)) if **kind == *REMOTE_STATE => {
                (self.named("data", name), 2)
            }
            ("path", Some(name), _) if **name == *"module" => (self.dir.as_str().into(), 1),
            ("path", Some(name), _) if **name == *"root" => (HERE.into(), 1),
            ("path", Some(_), _) => (Value::string(workdir.settings.cwd.to_string_lossy()), 1),
            ("terraform" | "tofu", Some(name), _) if **name == *"workspace" => {
                (workdir.workspace()?.into(), 1)
            }
            _ => (Value::dynamic(), 0),
        })
    }

    fn functions(&self) -> Option<&Functions> {
        Some(self.sketch.functions)
    }
}

fn is_remote_state(name: &ResourceName) -> bool {
    name.mode == ResourceMode::Data && *name.type_name == *REMOTE_STATE
}
