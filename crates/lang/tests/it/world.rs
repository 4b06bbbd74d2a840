//! A scope with the variables of `tests/module`, and ways to evaluate text in it.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use purlin_functions::SystemHost;
use purlin_lang::{Functions, Scope, Use, console_text, evaluate, uses};
use purlin_syntax::ast::{Expr, Step, StepKind};
use purlin_syntax::{Diagnostic, Diagnostics, Sources, Span, parse_expression};
use purlin_value::{Marks, Value};

pub(crate) const SENSITIVE: &str = "hunter2";
pub(crate) const EPHEMERAL: &str = "s3same";

const VARIABLES: &str = r#"{
  zones   = tolist(["a", "b", "c"])
  tags    = tomap({ Name = "web", Env = "prod" })
  nothing = convert(null, list(string))
  servers = convert(
    [{ name = "web", roles = ["proxy", "app"], disk = {} }, { name = "db", port = "5432" }],
    list(object({
      name  = string
      port  = optional(number, 80)
      roles = optional(set(string), [])
      disk  = optional(object({ size = optional(number, 10) }))
    })),
  )
}"#;

pub(crate) struct World {
    pub(crate) functions: Functions,
    pub(crate) shared: HashMap<Span, OnceLock<Value>>,
    pub(crate) lookups: Cell<usize>,
    names: HashMap<&'static str, Value>,
}

impl World {
    pub(crate) fn new() -> World {
        World::at(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/module"))
    }

    pub(crate) fn at(folder: impl Into<std::path::PathBuf>) -> World {
        let host = Arc::new(SystemHost::new(folder, Some("/home/me".into())));
        let mut functions = Functions::new(host, Sources::default());
        (functions.console, functions.impure_allowed) = (true, true);
        let mut world = World {
            functions,
            shared: HashMap::new(),
            lookups: Cell::new(0),
            names: HashMap::new(),
        };
        let plain = world.value(VARIABLES);
        let plain = plain.fields().unwrap().iter().map(|(name, value)| (&**name, value.clone()));
        let secrets = [
            ("secret", Value::string(SENSITIVE).with_marks(Marks::SENSITIVE)),
            ("token", Value::string(EPHEMERAL).with_marks(Marks::EPHEMERAL)),
        ];
        world.set("var", Value::object(plain.chain(secrets)));
        world.set("path", world.value(r#"{ module = ".", root = "." }"#));
        let applying = Value::bool(false).with_marks(Marks::EPHEMERAL);
        let run = Value::object([("workspace", "default".into()), ("applying", applying)]);
        world.set("terraform", run.clone());
        world.set("tofu", run);
        let attributes =
            ["id", "input", "output", "triggers_replace"].map(|it| (it, Value::dynamic()));
        world.set("terraform_data", Value::object([("later", Value::object(attributes))]));
        world
    }

    pub(crate) fn set(&mut self, name: &'static str, value: Value) {
        self.names.insert(name, value);
    }

    pub(crate) fn parse(&self, text: &str) -> (Expr, Diagnostics) {
        parse_expression(&self.functions.sources.add("test.tf", text))
    }

    pub(crate) fn evaluate(&self, text: &str) -> Result<Value, Diagnostics> {
        let (expr, mut diagnostics) = self.parse(text);
        let value = evaluate(&expr, self, &mut diagnostics);
        if diagnostics.has_errors() { Err(diagnostics) } else { Ok(value) }
    }

    #[track_caller]
    pub(crate) fn value(&self, text: &str) -> Value {
        self.evaluate(text).unwrap_or_else(|errors| panic!("{text}: {errors:?}"))
    }

    /// What the console prints, which first checks every reference, even those never evaluated.
    pub(crate) fn console(&self, text: &str) -> Result<String, Diagnostics> {
        let (expr, mut diagnostics) = self.parse(text);
        uses(&expr, &mut |found| {
            let Use::Variable { root, span, steps, .. } = found else { return };
            let declared = match steps.first().map(|step| &step.kind) {
                Some(StepKind::Attr(name)) => self.names.get(&**root).and_then(|it| it.get(name)),
                _ => None,
            };
            if declared.is_none() {
                diagnostics.push(Diagnostic::error("Invalid reference").at(span));
            }
        });
        let value = evaluate(&expr, self, &mut diagnostics);
        if diagnostics.has_errors() { Err(diagnostics) } else { Ok(console_text(&value)) }
    }
}

impl Scope for World {
    fn lookup(&self, root: &str, span: Span, _: &[Step]) -> Result<(Value, usize), Diagnostic> {
        self.lookups.set(self.lookups.get() + 1);
        let value = self.names.get(root).ok_or_else(|| Diagnostic::error("Unknown name").at(span));
        Ok((value?.clone(), 0))
    }

    fn functions(&self) -> Option<&Functions> {
        Some(&self.functions)
    }

    fn shared(&self, span: Span) -> Option<&OnceLock<Value>> {
        self.shared.get(&span)
    }
}

/// A value on one line, with what the console leaves out: marks, and all about unknowns.
pub(crate) fn outline(value: &Value) -> String {
    let text = match (value.fields(), value.elements()) {
        (Some(fields), _) => {
            let set = fields.iter().filter(|(_, item)| !item.is_null() || item.is_marked());
            let pairs: Vec<_> = set.map(|(key, item)| format!("{key}={}", outline(item))).collect();
            format!("{{{}}}", pairs.join(" "))
        }
        (_, Some(items)) => format!("[{}]", Vec::from_iter(items.iter().map(outline)).join(" ")),
        _ if value.is_null() => "null".to_owned(),
        _ if value.is_known() => console_text(&value.unmarked()),
        _ => unknown_outline(value),
    };
    if value.is_marked() { format!("{text}{:?}", value.marks()) } else { text }
}

fn unknown_outline(value: &Value) -> String {
    let known = value.refinement();
    let facts = [
        Some(value.ty().to_string()),
        known.not_null.then(|| "not null".to_owned()),
        known.prefix.as_ref().map(|prefix| format!("starts {prefix:?}")),
        known.min.as_ref().map(|min| format!("min {}", min.value)),
        known.max.as_ref().map(|max| format!("max {}", max.value)),
        known.max_length.map(|max| format!("length {}..={max}", known.min_length)),
    ];
    format!("?<{}>", Vec::from_iter(facts.into_iter().flatten()).join(", "))
}

/// The summaries and details of errors, with the text that each points at.
pub(crate) fn errors(diagnostics: &Diagnostics, sources: &Sources) -> String {
    let describe = |error: &Diagnostic| {
        let span = error.span.unwrap();
        let file = sources.get(span.file).unwrap();
        let place = &file.text[span.start as usize..span.end as usize];
        let hint = error.hint.iter().map(|hint| format!(" {hint}"));
        let values = error.values.iter().map(|(name, value)| format!(" [{name} {value}]"));
        format!("`{place}`: {}. {}", error.summary, error.detail)
            + &String::from_iter(hint.chain(values))
    };
    Vec::from_iter(diagnostics.iter().map(describe)).join("\n   ")
}

/// Each input, followed by what it gives.
pub(crate) fn table(inputs: &[&str], result: impl Fn(&str) -> String) -> String {
    inputs.iter().map(|input| format!("{input}\n=> {}\n", result(input))).collect()
}

impl World {
    pub(crate) fn outcome(&self, text: &str) -> String {
        self.evaluate(text)
            .map_or_else(|all| errors(&all, &self.functions.sources), |it| outline(&it))
    }
}
