//! Variables, locals and outputs.

use purlin_lang::TypeConstraint;
use purlin_syntax::ast::{Expr, ExprKind};
use purlin_syntax::{Attribute, Block, Content, Diagnostic, Shape, Span, StaticShape};
use purlin_value::{Str, Type};

use super::Decoder;
use super::arguments::take;
use super::references::keyword;
use crate::lint::ignored_attributes;
use crate::reference::references;
use crate::{Local, Output, Parsing, Variable};

const VARIABLE: StaticShape = StaticShape::new(
    &[
        "description",
        "default",
        "type",
        "sensitive",
        "ephemeral",
        "deprecated",
        "nullable",
        "const",
    ],
    &[("validation", 0)],
);
const OUTPUT: StaticShape = StaticShape::new(
    &["description", "value", "type", "depends_on", "sensitive", "ephemeral", "deprecated"],
    &[("precondition", 0), ("postcondition", 0)],
);

impl Decoder {
    pub(super) fn variable(&mut self, block: &Block) {
        let name = &block.labels[0];
        self.check_name(name, "variable name");
        if super::call::CALL.member(&name.name).is_some() {
            let detail = format!(
                "\"{}\" is reserved, because it has its own meaning in a \"module\" block.",
                name.name
            );
            self.error(name.span, "Invalid variable name", detail);
        }
        let Some(mut variable) = self.variable_base(block) else { return };
        let mut content = self.content(&block.body, &VARIABLE);
        variable.description = self.string(&content, "description").or(variable.description);
        variable.deprecated = self.deprecation(&content, Some(name.span)).or(variable.deprecated);
        self.read_bool(&content, "sensitive", &mut variable.sensitive);
        self.read_bool(&content, "ephemeral", &mut variable.ephemeral);
        self.read_bool(&content, "nullable", &mut variable.nullable);
        self.read_bool(&content, "const", &mut variable.constant);
        if let Some(constraint) =
            content.get("type").and_then(|attribute| self.type_constraint(attribute))
        {
            variable.parsing =
                if constraint.ty.is_primitive() { Parsing::Literal } else { Parsing::Expression };
            variable.constraint = constraint;
        }
        self.default(content.get("default"), &mut variable, block);
        for validation in self.conditions(&mut content, "validation") {
            if !references(&validation.condition)
                .iter()
                .any(|reference| reference.is("var", &name.name))
            {
                let detail = format!(
                    "The condition must refer to var.{}, the value that it validates.",
                    name.name
                );
                self.error(validation.condition.span, "Invalid validation condition", detail);
            }
            variable.validations.push(validation);
        }
        self.declare(
            |module| &mut module.variables,
            "variable",
            name.name.clone(),
            variable,
            |variable| variable.span,
        );
    }

    fn variable_base(&mut self, block: &Block) -> Option<Variable> {
        let name = &block.labels[0].name;
        if self.overriding {
            return self.base(
                self.module.variables.get(name).cloned(),
                format_args!("var.{name}"),
                block.header,
            );
        }
        Some(Variable::untyped(name.clone(), block.header))
    }

    /// Reads the default, or converts the one that an override leaves in place.
    fn default(&mut self, attribute: Option<&Attribute>, variable: &mut Variable, block: &Block) {
        if let Some(attribute) = attribute {
            let expr = attribute.literal();
            variable.default = self.constant(&expr);
            ignored_attributes(&expr, &variable.constraint.ty, &mut self.problems);
        }
        let Some(default) = &variable.default else { return };
        // The line of a secret default gives it away, and so can the path to its fault.
        let is_secret = !variable.marks().is_empty();
        let span = attribute
            .filter(|_| !self.overriding && !is_secret)
            .map_or(block.header, |attribute| attribute.expr.span);
        let problem = match variable.constraint.apply(default) {
            Ok(value) if value.is_null() && !variable.nullable => {
                "It is null, but nullable is false.".to_owned()
            }
            Ok(value) => return variable.default = Some(value),
            Err(error) => {
                let reason = if is_secret { error.message } else { error.to_string() };
                format!("It does not fit the variable's type: {reason}.")
            }
        };
        self.error(span, "Invalid default value for variable", problem);
    }

    fn type_constraint(&mut self, attribute: &Attribute) -> Option<TypeConstraint> {
        let expr = attribute.bare();
        match keyword(&expr) {
            Some("list") => Some(Type::list(Type::Dynamic).into()),
            Some("map") => Some(Type::map(Type::Dynamic).into()),
            _ if matches!(expr.kind, ExprKind::String(_)) => {
                let problem = Diagnostic::error("Quoted type constraint").at(expr.span);
                self.problems.push(
                    problem.detail(
                        "A type is written without quotes: string, list(string), map(any).",
                    ),
                );
                None
            }
            _ => Some(TypeConstraint::parse(&expr, &mut self.problems)),
        }
    }

    fn deprecation(&mut self, content: &Content, report_at: Option<Span>) -> Option<Str> {
        let message = self.string(content, "deprecated")?;
        if message.trim().is_empty() {
            let span = report_at.unwrap_or(content.get("deprecated")?.expr.span);
            self.error(
                span,
                "Empty deprecation message",
                "\"deprecated\" must tell callers what to use instead.",
            );
        }
        Some(message)
    }

    pub(super) fn locals(&mut self, block: &Block) {
        let (attributes, problems) = block.body.attributes();
        self.problems.extend(problems);
        for Attribute { name, expr, span, .. } in attributes {
            self.check_name(&name, "local value name");
            let name = name.name;
            if self.overriding
                && self
                    .base(
                        self.module.locals.get(&name).cloned(),
                        format_args!("local.{name}"),
                        span,
                    )
                    .is_none()
            {
                continue;
            }
            let local = Local { name: name.clone(), expr, span };
            self.declare(
                |module| &mut module.locals,
                "local value",
                name,
                local,
                |local| local.span,
            );
        }
    }

    pub(super) fn output(&mut self, block: &Block) {
        let name = &block.labels[0];
        self.check_name(name, "output name");
        let Some(mut output) = self.output_base(block) else { return };
        let mut content = self.content(&block.body, &OUTPUT);
        if let Some(value) = self.required(&mut content, "value", block) {
            output.expr = value.expr;
        }
        if let Some(attribute) = take(&mut content, "type") {
            output.constraint = self.type_constraint(&attribute);
        }
        output.description = self
            .string(&content, "description")
            .filter(|text| !text.is_empty())
            .or(output.description);
        output.deprecated = self.deprecation(&content, None).or(output.deprecated);
        self.read_bool(&content, "sensitive", &mut output.sensitive);
        self.read_bool(&content, "ephemeral", &mut output.ephemeral);
        output.depends_on.extend(self.depends_on(&content));
        output.preconditions.extend(self.conditions(&mut content, "precondition"));
        self.refuse_remaining_blocks(&content, block);
        self.declare(
            |module| &mut module.outputs,
            "output",
            name.name.clone(),
            output,
            |output| output.span,
        );
    }

    fn output_base(&mut self, block: &Block) -> Option<Output> {
        let name = &block.labels[0].name;
        if self.overriding {
            return self.base(
                self.module.outputs.get(name).cloned(),
                format_args!("the output \"{name}\""),
                block.header,
            );
        }
        Some(Output {
            name: name.clone(),
            expr: Expr { kind: ExprKind::Invalid, span: block.header },
            constraint: None,
            sensitive: false,
            ephemeral: false,
            deprecated: None,
            description: None,
            depends_on: Vec::new(),
            preconditions: Vec::new(),
            span: block.header,
        })
    }
}
