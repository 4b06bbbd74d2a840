//! A configuration: its blocks, and what their expressions refer to.

mod expressions;
mod providers;
mod references;

use purlin_config::{
    Config, Module, ModuleCall, ModuleNode, Output, Repetition, Resource, Variable,
};
use purlin_lang::evaluate_constant;
use purlin_model::{ModulePath, ResourceMode, Schemas};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostics, Sources};

use self::expressions::{Expression, write_arguments, write_body};
use self::providers::{Entry, ProviderTable};
use super::writer::Json;

pub(super) fn write(json: &mut Json, config: &Config, schemas: &Schemas) {
    let mut providers = ProviderTable::default();
    providers.add_tree(&config.root);
    let view = View { providers, sources: &config.sources, schemas: Some(schemas) };
    view.write(json, &config.root.module, Some(&config.root));
}

/// One module, without expressions and without the modules that it calls.
pub(super) fn write_outline(json: &mut Json, module: &Module, sources: &Sources) {
    let mut providers = ProviderTable::default();
    providers.add_module(&ModulePath::root(), module);
    View { providers, sources, schemas: None }.write(json, module, None);
}

struct View<'a> {
    providers: ProviderTable<'a>,
    sources: &'a Sources,
    /// An outline has none, and no nodes either.
    schemas: Option<&'a Schemas>,
}

impl View<'_> {
    fn write(&self, json: &mut Json, root: &Module, node: Option<&ModuleNode>) {
        json.object(|json| {
            json.map("provider_config", self.providers.originals(), |json, it| {
                self.provider(json, it)
            });
            self.module(json.key("root_module"), root, node);
        });
    }

    fn provider(&self, json: &mut Json, entry: &Entry) {
        json.object(|json| {
            json.key("name").string(&entry.name);
            json.key("full_name").shown(&entry.provider);
            json.text("alias", entry.block.and_then(|block| block.provider.alias.as_deref()));
            json.text("version_constraint", &*entry.constraints);
            json.text("module_address", &*entry.module.to_string());
            if let Some(block) = entry.block
                && let Some(schema) = self.schemas.and_then(|all| all.0.get(&entry.provider))
            {
                write_body(json, &block.body, &schema.config().block, self.sources);
            }
        });
    }

    fn module(&self, json: &mut Json, module: &Module, node: Option<&ModuleNode>) {
        let path = node.map(|node| node.path.clone()).unwrap_or_default();
        let mut resources: Vec<_> = module.resources.values().collect();
        resources
            .sort_by_cached_key(|it| (it.name.mode != ResourceMode::Managed, it.name.to_string()));
        json.object(|json| {
            json.map("outputs", &module.outputs, |json, output| self.output(json, output));
            json.list("resources", resources, |json, it| self.resource(json, it, module, &path));
            json.map("module_calls", &module.calls, |json, call| {
                let child = node.and_then(|node| node.children.get(&call.name));
                json.object(|json| self.call(json, call, child.map(|child| &**child)));
            });
            json.map("variables", &module.variables, |json, variable| {
                write_variable(json, variable)
            });
        });
    }

    fn output(&self, json: &mut Json, output: &Output) {
        json.object(|json| {
            json.flag("sensitive", output.sensitive);
            json.flag("ephemeral", output.ephemeral);
            json.text("deprecated", output.deprecated.as_deref());
            if self.schemas.is_some() {
                Expression::of(&output.expr, self.sources).write(json.key("expression"));
            }
            write_depends_on(json, &output.depends_on);
            json.text("description", output.description.as_deref());
        });
    }

    fn resource(&self, json: &mut Json, resource: &Resource, module: &Module, path: &ModulePath) {
        let chosen = &resource.provider.provider;
        json.object(|json| {
            json.key("address").shown(&resource.name);
            json.resource_name(&resource.name);
            json.key("provider_config_key").string(&self.providers.resolve(path, chosen));
            json.list("provisioners", &resource.provisioners, |json, provisioner| {
                json.object(|json| {
                    json.key("type").string(&provisioner.kind.name);
                    if self.schemas.is_some() {
                        write_arguments(json, &provisioner.body.attributes().0, self.sources);
                    }
                });
            });
            if let Some(schemas) = self.schemas
                && let Some(schema) =
                    json.schema(schemas, &module.provider_for(&chosen.name), &resource.name)
            {
                write_body(json, &resource.body, &schema.block, self.sources);
                json.key("schema_version").literal(schema.version);
                self.repetition(json, &resource.repetition);
            }
            write_depends_on(json, &resource.depends_on);
        });
    }

    fn call(&self, json: &mut Json, call: &ModuleCall, child: Option<&ModuleNode>) {
        if let Some(child) = child {
            json.key("source").string(&child.source);
            write_arguments(json, call.arguments.values(), self.sources);
            self.repetition(json, &call.repetition);
            self.module(json.key("module"), &child.module, Some(child));
            let version = child.version.as_ref().map(|version| version.as_written());
            json.text("version_constraint", version.as_deref());
        } else {
            for (key, expr) in
                [("source", Some(&call.source)), ("version_constraint", call.version.as_ref())]
            {
                let value = expr.map(|expr| evaluate_constant(expr, &mut Diagnostics::new()));
                json.text(key, value.as_ref().and_then(|value| value.as_str()));
            }
        }
        write_depends_on(json, &call.depends_on);
    }

    fn repetition(&self, json: &mut Json, repetition: &Repetition) {
        let (key, expr) = match repetition {
            Repetition::Count(expr) => ("count_expression", expr),
            Repetition::ForEach(expr) => ("for_each_expression", expr),
            Repetition::Single | Repetition::Enabled(_) => return,
        };
        let expression = Expression::of(expr, self.sources);
        if !expression.is_empty() {
            expression.write(json.key(key));
        }
    }
}

fn write_variable(json: &mut Json, variable: &Variable) {
    json.object(|json| {
        if !variable.constraint.ty.is_dynamic() {
            json.key("type").ty(&variable.constraint.ty);
        }
        variable.default.iter().for_each(|value| json.key("default").known_parts(value));
        json.text("description", variable.description.as_deref());
        json.flag("required", variable.default.is_none());
        json.flag("sensitive", variable.sensitive);
        json.flag("ephemeral", variable.ephemeral);
        json.text("deprecated", variable.deprecated.as_deref());
    });
}

fn write_depends_on(json: &mut Json, entries: &[Expr]) {
    json.list("depends_on", entries, |json, entry| json.string(&references::dependency(entry)));
}
