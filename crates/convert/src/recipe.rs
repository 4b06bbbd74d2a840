//! Recipes: each becomes a module, and each use a call.

use std::collections::HashMap;
use std::rc::Rc;

use purlin_syntax::Diagnostic;

use crate::Converter;
use crate::hcl::{self, Block, Names, Text};
use crate::report::Failure;
use crate::resource::{Draft, Resource};
use crate::scope::{Level, Scope};
use crate::template::{find_braces, find_encrypted};
use crate::yaml::Node;

/// forjar's own limit.
const MAX_DEPTH: usize = 16;

pub(crate) struct Recipes {
    converted: HashMap<String, Result<Rc<Recipe>, Diagnostic>>,
    /// Those being converted, outermost first.
    open: Vec<String>,
    folders: Names,
}

struct Recipe {
    folder: String,
    inputs: Vec<Input>,
    scope: Scope,
    outside: Vec<Node>,
}

struct Input {
    name: String,
    variable: String,
    kind: Kind,
    default: Option<Node>,
    description: Option<String>,
}

enum Kind {
    String,
    Path,
    Enum(Vec<String>),
    Int { min: Option<i64>, max: Option<i64> },
    Bool,
}

impl Default for Recipes {
    fn default() -> Self {
        let mut folders = Names::default();
        folders.claim("machine");
        Self { converted: HashMap::new(), open: Vec::new(), folders }
    }
}

impl Converter {
    /// A `module` block whose first argument is its source.
    pub(crate) fn recipe_call(&mut self, resource: &mut Resource) -> Result<Draft, Failure> {
        let node = &resource.node;
        let recipe = self.recipe(&node.require("recipe")?)?;
        resource.inherited = recipe.outside.clone();
        let mut call = Draft::new("module", &node.key);
        call.set("source", hcl::quote(&format!("../{}", recipe.folder)));
        for (shared, variable) in recipe.scope.needs() {
            call.set(variable, self.scope.import(shared));
        }
        let given = node.take("inputs");
        given.as_ref().map(Node::entries).transpose()?;
        for input in &recipe.inputs {
            let value = match (given.as_ref().and_then(|it| it.take(&input.name)), &input.default) {
                (Some(value), _) => value,
                (None, Some(default)) if is_template(default) => default.clone(),
                (None, Some(_)) => continue,
                (None, None) => {
                    Err(node.invalid(format!("Its recipe needs the input \"{}\".", input.name)))?
                }
            };
            call.set(&input.variable, self.input_value(&input.kind, &value)?.argument());
        }
        for unknown in given.iter().flat_map(Node::unread) {
            self.report.left_out(unknown, "The recipe has no such input.");
        }
        Ok(call)
    }

    fn recipe(&mut self, wanted: &Node) -> Result<Rc<Recipe>, Diagnostic> {
        let name = wanted.text()?.to_owned();
        if let Some(done) = self.recipes.converted.get(&name) {
            return done.clone();
        }
        if self.recipes.open.contains(&name) || self.recipes.open.len() == MAX_DEPTH {
            let chain = format!("{} > {name}", self.recipes.open.join(" > "));
            let detail = format!("Recipes form a cycle, or nest over {MAX_DEPTH} deep: {chain}.");
            return Err(wanted.invalid(detail));
        }
        self.recipes.open.push(name.clone());
        let caller = std::mem::replace(&mut self.scope, Scope::new(Level::Recipe));
        let callers_marks = self.report.take_marks();
        let recipe = self.recipe_module(&name, wanted).map(Rc::new);
        (self.scope, self.report.marks) = (caller, callers_marks);
        self.recipes.open.pop();
        self.recipes.converted.insert(name, recipe.clone());
        recipe
    }

    fn recipe_module(&mut self, name: &str, wanted: &Node) -> Result<Recipe, Diagnostic> {
        let file = self.files.beside(&format!("recipes/{name}.yaml"), wanted)?;
        let about = file.require("recipe")?;
        about.take("name");
        let version = about.take_text("version")?.map(|it| format!(" {it}")).unwrap_or_default();
        let mut heading = vec![format!("The recipe {name}{version}.")];
        heading.extend(about.take_text("description")?);

        let (mut inputs, mut variables) = (Vec::new(), Vec::new());
        for node in about.take_entries("inputs")? {
            let input = self.input(&node)?;
            variables.push(self.input_variable(&input)?);
            inputs.push(input);
        }
        let resources = file.take_entries("resources")?;
        self.report.rest_of(&about);
        self.report.rest_of(&file);
        let top = [hcl::comments(heading), hcl::comments(self.report.take_marks())];
        let body = self.module_body(resources.into_iter().map(|node| (node, None)).collect());

        let folder = self.recipes.folders.claim(name);
        let scope = std::mem::replace(&mut self.scope, Scope::root());
        self.write(&format!("modules/{folder}/main.tf"), top.into_iter().chain(body.parts));
        self.write(
            &format!("modules/{folder}/variables.tf"),
            scope.declarations().chain(variables),
        );
        Ok(Recipe { folder, inputs, scope, outside: body.outside })
    }

    fn input(&mut self, node: &Node) -> Result<Input, Diagnostic> {
        let bound = |key| node.take(key).map(|it| it.integer(i64::MIN, i64::MAX)).transpose();
        let kind = match node.require("type")?.choice(&["string", "int", "bool", "path", "enum"])? {
            "int" => Kind::Int { min: bound("min")?, max: bound("max")? },
            "bool" => Kind::Bool,
            "path" => Kind::Path,
            "enum" => {
                let choices = node.take_items("choices")?;
                let choices = choices.iter().map(|choice| choice.text().map(str::to_owned));
                Kind::Enum(choices.collect::<Result<_, _>>()?)
            }
            _ => Kind::String,
        };
        let variable = self.scope.variable_names.claim_variable(&node.key);
        let is_string = !matches!(kind, Kind::Int { .. } | Kind::Bool);
        self.scope.inputs.insert(node.key.clone(), (variable.clone(), is_string));
        let (default, description) = (node.take("default"), node.take_text("description")?);
        self.report.rest_of(node);
        Ok(Input { name: node.key.clone(), variable, kind, default, description })
    }

    fn input_variable(&mut self, input: &Input) -> Result<String, Diagnostic> {
        let name = &input.variable;
        let (kind, rule) = match &input.kind {
            Kind::Bool => ("bool", None),
            Kind::Path => (
                "string",
                Some((format!("startswith(var.{name}, \"/\")"), "an absolute path".into())),
            ),
            Kind::Enum(choices) if !choices.is_empty() => {
                let condition = format!("contains({}, var.{name})", hcl::strings(choices));
                ("string", Some((condition, format!("one of: {}", choices.join(", ")))))
            }
            Kind::Int { min, max } => {
                let bounds = [(min, ">=", "at least"), (max, "<=", "at most")].into_iter();
                let (tests, words): (Vec<_>, Vec<_>) = bounds
                    .filter_map(|(bound, operator, words)| {
                        bound
                            .map(|n| (format!("var.{name} {operator} {n}"), format!("{words} {n}")))
                    })
                    .unzip();
                ("number", (!tests.is_empty()).then(|| (tests.join(" && "), words.join(" and "))))
            }
            Kind::String | Kind::Enum(_) => ("string", None),
        };
        let mut block = Block::new("variable", &[name]);
        block
            .set_some("description", input.description.as_deref().map(hcl::quote))
            .set("type", kind);
        // A default cannot refer to anything, so each call passes one that is a template.
        if let Some(default) = input.default.as_ref().filter(|default| !is_template(default)) {
            let value = self.input_value(&input.kind, default).map(|value| value.constant());
            block.set_some("default", self.report.take(default, value));
        }
        if let Some((condition, expected)) = rule {
            let message = hcl::quote(&format!("The input {name} must be {expected}."));
            let mut validation = Block::new("validation", &[]);
            block.gap().text(validation.set("condition", condition).set("error_message", message));
        }
        Ok(block.to_string())
    }

    fn input_value(&mut self, kind: &Kind, value: &Node) -> Result<Text, Failure> {
        let text = self.template(value)?;
        Ok(match (kind, text.as_literal()) {
            (Kind::Bool, Some(_)) => Text::typed_code(value.flag()?.to_string()),
            (Kind::Int { min, max }, Some(_)) => {
                let number = value.integer(min.unwrap_or(i64::MIN), max.unwrap_or(i64::MAX))?;
                Text::typed_code(number.to_string())
            }
            (Kind::Path, Some(path)) if !path.starts_with('/') => {
                Err(value.invalid("It must be an absolute path."))?
            }
            (Kind::Enum(choices), Some(word))
                if !choices.is_empty() && !choices.iter().any(|choice| choice == word) =>
            {
                Err(value.invalid(format!("It must be one of: {}.", choices.join(", "))))?
            }
            _ => text,
        })
    }
}

fn is_template(node: &Node) -> bool {
    node.text().is_ok_and(|text| find_braces(text).or_else(|| find_encrypted(text)).is_some())
}
