//! Follows the calls from the root module down, within the limits on a tree of modules.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use purlin_model::{Constraints, ModulePath};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostic, Diagnostics, Span};
use purlin_value::{Kind, Str, Type, convert};

use crate::calls::check_arguments;
use crate::load::is_local;
use crate::requirements::constraints_from;
use crate::statics::needed_by;
use crate::{Loader, ModuleCall, ModuleLocator, ModuleNode, ModuleRequest, Purpose, StaticScope};

const MAX_MODULE_DEPTH: usize = 100;

/// A few modules that each call the next several times make a tree too large to hold.
const MAX_MODULE_CALLS: usize = 100_000;

type Children = BTreeMap<Str, Arc<ModuleNode>>;

/// The modules that the root calls, or `None` if any of the tree is missing.
pub(crate) fn walk(
    loader: &mut Loader,
    locator: &mut dyn ModuleLocator,
    root: &StaticScope,
) -> (Option<Children>, Diagnostics) {
    let (problems, checked) = Default::default();
    let mut walk =
        Walk { loader, locator, problems, calls: 0, checked, complete: true, put_off: false };
    let mut children = walk.children(&ModulePath::root(), root);
    while children.is_ok() && walk.put_off {
        walk.locator.catch_up();
        (walk.calls, walk.complete, walk.put_off) = (0, true, false);
        children = walk.children(&ModulePath::root(), root);
    }
    (walk.problems.take(children).filter(|_| walk.complete), walk.problems)
}

/// One pass over the tree. An `Err` is a limit, which ends it.
struct Walk<'a, 'l> {
    loader: &'a mut Loader<'l>,
    locator: &'a mut dyn ModuleLocator,
    problems: Diagnostics,
    calls: usize,
    /// The calls whose arguments have been checked, and the folder that they were checked against.
    checked: HashSet<(Span, String)>,
    complete: bool,
    /// Whether the locator has put off a call.
    put_off: bool,
}

impl Walk<'_, '_> {
    fn children(&mut self, path: &ModulePath, scope: &StaticScope) -> Result<Children, Diagnostic> {
        for for_each in scope.module.providers.values().filter_map(|block| block.for_each.as_ref())
        {
            self.problems.take(check_for_each(for_each, scope));
        }
        let mut children = BTreeMap::new();
        for (name, call) in &scope.module.calls {
            let path = path.child(name.clone());
            self.count(&path, call)?;
            let Some(mut node) = self.child(path, call, scope) else {
                self.complete = false;
                continue;
            };
            let inner = scope.child(call, &node.module, &node.dir);
            for variable in node.module.variables.values().filter(|variable| variable.constant) {
                self.problems.take(
                    inner.variable(variable).map_err(|problem| needed_by(problem, variable.span)),
                );
            }
            node.children = self.children(&node.path, &inner)?;
            children.insert(name.clone(), Arc::new(node));
        }
        Ok(children)
    }

    fn count(&mut self, path: &ModulePath, call: &ModuleCall) -> Result<(), Diagnostic> {
        self.calls += 1;
        let problem = if path.0.len() > MAX_MODULE_DEPTH {
            let detail = format!("Modules may nest at most {MAX_MODULE_DEPTH} levels deep.");
            Diagnostic::error("Modules nested too deep")
                .detail(detail)
                .hint("Check for a module that calls itself.")
        } else if self.calls > MAX_MODULE_CALLS {
            let detail = format!(
                "A configuration may make at most {MAX_MODULE_CALLS} module calls, counting those inside modules."
            );
            Diagnostic::error("Too many module calls").detail(detail)
        } else {
            return Ok(());
        };
        Err(problem.at(call.span))
    }

    /// The called module, without its own children yet.
    fn child(
        &mut self,
        path: ModulePath,
        call: &ModuleCall,
        scope: &StaticScope,
    ) -> Option<ModuleNode> {
        let (source, version) =
            (self.problems.take(source(call, scope)), self.problems.take(version(call, scope)));
        let (source, version) = (source?, version?);
        let request = ModuleRequest {
            path: &path,
            source: &source,
            version: version.as_ref(),
            span: call.span,
            source_span: call.source.span,
        };
        if !is_local(&source) && self.locator.puts_off(&request) {
            self.put_off = true;
            return None;
        }
        let dir = self.problems.take(self.loader.locate(&request, scope.dir, self.locator))?;
        let module = self.loader.module(&dir, Some(call.span), &mut self.problems)?;
        if self.loader.options.purpose != Purpose::Inspect
            && self.checked.insert((call.span, dir.clone()))
        {
            check_arguments(call, &module, &mut self.problems);
        }
        Some(ModuleNode { path, dir, module, children: BTreeMap::new(), source, version })
    }
}

fn source(call: &ModuleCall, scope: &StaticScope) -> Result<Str, Diagnostic> {
    let value = scope.public_value(&call.source, "module source")?;
    let text = convert(&value, &Type::String).ok().and_then(|value| value.as_str().map(Str::from));
    text.ok_or_else(|| {
        Diagnostic::error("Invalid module source")
            .at(call.source.span)
            .detail("It must be a string.")
    })
}

fn version(call: &ModuleCall, scope: &StaticScope) -> Result<Option<Constraints>, Diagnostic> {
    let Some(expr) = &call.version else { return Ok(None) };
    let constraints = constraints_from(&scope.public_value(expr, "module version")?, expr.span)?;
    Ok(Some(constraints).filter(|constraints| !constraints.is_empty()))
}

fn check_for_each(expr: &Expr, scope: &StaticScope) -> Result<(), Diagnostic> {
    match scope.public_value(expr, "for_each argument")?.kind() {
        Kind::Map(_) | Kind::Object(_) => Ok(()),
        Kind::Set(keys) if keys.iter().all(|key| key.as_str().is_some()) => Ok(()),
        _ => Err(Diagnostic::error("Invalid for_each argument")
            .at(expr.span)
            .detail("It must be a map or a set of strings.")),
    }
}
