//! What built-in functions borrow from the evaluator: above all, rendering `templatefile` and
//! `templatestring`.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::RwLock;
use purlin_functions::{Context, Function, Host};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Diagnostic, Sources, Span, parse_template};
use purlin_value::{Fields, Str, Value};
use rustc_hash::FxHashMap;

use crate::call::Call;
use crate::env::Env;
use crate::evaluator::{Evaluator, is_secret};
use crate::limits::Limit;
use crate::{Functions, Use, uses};

/// Past this many templates, those that came from strings are parsed at each use.
const MAX_CACHED: usize = 4096;
const COST_OF_TOO_DEEP: usize = 500;

/// Parsed templates, by their text.
#[derive(Default)]
pub(crate) struct TemplateCache(RwLock<FxHashMap<Str, Vec<Arc<Template>>>>);

struct Template {
    /// Its name among the run's sources. A string or a secret is kept out of them.
    file: Option<String>,
    expr: Result<Expr, Diagnostic>,
    variables: Vec<(Str, Span)>,
}

impl TemplateCache {
    fn get(&self, file: Option<&str>, text: &str, sources: &Sources) -> Arc<Template> {
        let find = |cache: &FxHashMap<Str, Vec<Arc<Template>>>| {
            cache.get(text)?.iter().find(|template| template.file.as_deref() == file).cloned()
        };
        if let Some(template) = find(&self.0.read()) {
            return template;
        }
        let mut cache = self.0.write();
        find(&cache).unwrap_or_else(|| {
            let text = Str::from(text);
            let template = Arc::new(Template::parse(file, text.clone(), sources));
            if file.is_some() || cache.len() < MAX_CACHED {
                cache.entry(text).or_default().push(template.clone());
            }
            template
        })
    }
}

impl Template {
    fn parse(file: Option<&str>, text: Str, sources: &Sources) -> Template {
        let source = match file {
            Some(name) => sources.add(name, text),
            None => Sources::default().add("the template", text),
        };
        let (expr, problems) = parse_template(&source);
        let mut variables = Vec::new();
        uses(&expr, &mut |found| {
            if let Use::Variable { root, span, .. } = found {
                variables.push((root.clone(), span));
            }
        });
        let expr = problems.into_iter().find(Diagnostic::is_error).map_or(Ok(expr), Err);
        Template { file: file.map(str::to_owned), expr, variables }
    }

    /// Moves an error from this template to its call, and keeps the innermost place as a note.
    fn relocate(&self, error: &mut Diagnostic, call: Span) {
        let place = error.span.replace(call);
        let in_template = error.related.iter().any(|(_, label)| label == IN_TEMPLATE);
        if !in_template {
            error.related.clear();
            error.related.extend(self.file.as_ref().and(place).map(|at| (at, IN_TEMPLATE.into())));
        }
    }
}

const IN_TEMPLATE: &str = "in this template";

/// The context of one call.
struct Lender<'a, 's> {
    evaluator: RefCell<&'a mut Evaluator<'s>>,
    functions: &'a Functions,
    span: Span,
    /// Whether a template that the call renders is a file that errors may quote.
    quotable: bool,
    /// Whether the call has secrets, which lose their marks on the way into a template.
    secret: bool,
}

impl Context for Lender<'_, '_> {
    fn host(&self) -> &dyn Host {
        &*self.functions.host
    }

    fn impure_allowed(&self) -> bool {
        self.functions.impure_allowed
    }

    fn plan_timestamp(&self) -> Option<SystemTime> {
        self.functions.plan_timestamp
    }

    /// The evaluator records the error itself, since it has more to say than a string holds.
    fn render_template(&self, name: &str, text: &str, vars: &Value) -> Result<Value, String> {
        let Functions { templates, sources, max_template_depth, .. } = self.functions;
        let template = templates.get(self.quotable.then_some(name), text, sources);
        let this = &mut **self.evaluator.borrow_mut();
        // Going too deep is not final, since an arm that is not taken does so in every recursive
        // template. It costs more, so that a recursion that branches ends soon.
        let is_too_deep = this.template_depth > *max_template_depth;
        if !this.spend(Limit::Templates, if is_too_deep { COST_OF_TOO_DEEP } else { 1 }, self.span)
        {
            return Err(String::new());
        }
        let (errors, secret) = (this.error_count(), this.secret);
        this.secret |= self.secret;
        let value = if is_too_deep {
            this.fail(|| too_deep(*max_template_depth))
        } else {
            this.render(&template, vars.fields().unwrap_or_default())
        };
        this.secret = secret;
        this.errors_since(errors).for_each(|error| template.relocate(error, self.span));
        if this.error_count() == errors { Ok(value) } else { Err(String::new()) }
    }
}

impl Evaluator<'_> {
    pub(crate) fn builtin_call(
        &mut self,
        function: &Function,
        args: Vec<Value>,
        call: Call,
        functions: &Functions,
        env: &Env,
    ) -> Value {
        self.impure_calls += usize::from(function.impure);
        let errors = self.error_count();
        let secret_path = self.secret || args.first().is_some_and(|path| is_secret(path.marks()));
        let lender = Lender {
            functions,
            span: call.whole.span,
            quotable: function.name == "templatefile" && !secret_path,
            secret: args.iter().any(|arg| is_secret(arg.deep_marks())),
            evaluator: RefCell::new(self),
        };
        match function.call(args, &lender) {
            Ok(value) => value,
            Err(_) if self.error_count() > errors => Value::dynamic(),
            Err(error) => self.call_failed(call, Some(function), &error, env),
        }
    }

    fn render(&mut self, template: &Template, variables: Fields) -> Value {
        let missing = template.variables.iter().find(|(name, _)| variables.get(name).is_none());
        match (&template.expr, missing) {
            (Err(error), _) => self.fail(|| error.clone()),
            (_, Some((name, span))) => self.fail(|| {
                Diagnostic::error("Missing template variable")
                    .at(*span)
                    .detail(format!(
                        "The template uses \"{name}\", which the call does not give it."
                    ))
                    .suggest(name, variables.keys())
            }),
            (Ok(expr), None) => {
                // Spans in different templates, or in two calls of one, can be equal.
                let kept = std::mem::take(&mut self.kept);
                self.template_depth += 1;
                let value = self.expr(expr, &Env::Template(variables));
                self.template_depth -= 1;
                self.kept = kept;
                value
            }
        }
    }
}

fn too_deep(limit: usize) -> Diagnostic {
    Diagnostic::error("Templates nest too deep")
        .detail(format!("Templates may call each other at most {limit} levels deep."))
        .hint("Look for a template that calls itself. TF_TEMPLATE_RECURSION_DEPTH sets the limit.")
}
