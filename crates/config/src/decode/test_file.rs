//! A test file, and its `run` blocks.

use std::collections::BTreeMap;

use purlin_model::{
    CheckSubject, InstanceAddr, InstanceKey, ModulePath, PlanMode, ResourceMode, Target,
};
use purlin_syntax::ast::{Expr, ExprKind, Step, StepKind};
use purlin_syntax::{Block, Body, Content, Diagnostics, StaticShape};
use purlin_value::Str;

use super::references::split;
use super::{Decoder, take_blocks};
use crate::{ExpectedFailure, Helper, RunOptions, TestCommand, TestFile, TestRun};

const FILE: StaticShape = StaticShape::new(
    &[],
    &[
        ("run", 1),
        ("variables", 0),
        ("provider", 1),
        ("mock_provider", 1),
        ("override_resource", 0),
        ("override_data", 0),
        ("override_module", 0),
    ],
);
const RUN: StaticShape = StaticShape::new(
    &["command", "providers", "expect_failures"],
    &[
        ("plan_options", 0),
        ("variables", 0),
        ("module", 0),
        ("assert", 0),
        ("override_resource", 0),
        ("override_data", 0),
        ("override_module", 0),
    ],
);
const PLAN_OPTIONS: StaticShape = StaticShape::new(&["mode", "refresh", "replace", "target"], &[]);
const HELPER: StaticShape = StaticShape::new(&["source", "version"], &[]);

pub(crate) fn decode_test(name: String, body: &Body, problems: &mut Diagnostics) -> TestFile {
    let mut decoder = Decoder::default();
    let mut content = decoder.content(body, &FILE);
    take_blocks(&mut content, "provider").iter().for_each(|block| decoder.provider(block));
    take_blocks(&mut content, "mock_provider").iter().for_each(|it| decoder.mock_provider(it));
    let file = TestFile {
        name,
        variables: decoder.test_variables(&mut content),
        overrides: decoder.overrides(&mut content),
        runs: content.blocks.iter().map(|block| decoder.run(block)).collect(),
        providers: decoder.module.providers,
    };
    problems.extend(decoder.problems);
    file
}

impl Decoder {
    fn run(&mut self, block: &Block) -> TestRun {
        self.check_name(&block.labels[0], "run name");
        let mut content = self.content(&block.body, &RUN);
        let plans = self.choice(&content, "command", ["apply", "plan"]) == Some("plan");
        let options = self.single_block(&mut content, "plan_options");
        let options = options.map(|block| self.content(&block.body, &PLAN_OPTIONS));
        let expected = self.references(&content, "expect_failures");
        TestRun {
            name: block.labels[0].name.clone(),
            command: if plans { TestCommand::Plan } else { TestCommand::Apply },
            options: self.run_options(&options.unwrap_or_default()),
            variables: self.test_variables(&mut content),
            providers: content
                .get("providers")
                .map(|it| self.passed_providers(it))
                .unwrap_or_default(),
            helper: self.single_block(&mut content, "module").and_then(|it| self.helper(&it)),
            overrides: self.overrides(&mut content),
            asserts: self.conditions(&mut content, "assert"),
            expect_failures: expected.iter().filter_map(|it| self.expected_failure(it)).collect(),
            span: block.header,
        }
    }

    fn test_variables(&mut self, content: &mut Content) -> BTreeMap<Str, Expr> {
        let Some(block) = self.single_block(content, "variables") else { return BTreeMap::new() };
        let (attributes, problems) = block.body.attributes();
        self.problems.extend(problems);
        attributes.into_iter().map(|attribute| (attribute.name.name, attribute.expr)).collect()
    }

    fn run_options(&mut self, content: &Content) -> RunOptions {
        let mode = match self.choice(content, "mode", ["normal", "refresh-only"]) {
            Some("refresh-only") => PlanMode::RefreshOnly,
            _ => PlanMode::Normal,
        };
        let refresh = self.bool(content, "refresh").unwrap_or(true);
        if let Some(attribute) =
            content.get("refresh").filter(|_| !refresh && mode == PlanMode::RefreshOnly)
        {
            self.error(
                attribute.span,
                "Incompatible plan options",
                "A refresh-only plan has to refresh.",
            );
        }
        let mut options = RunOptions { mode, refresh, targets: Vec::new(), replace: Vec::new() };
        for expr in self.references(content, "target") {
            options.targets.extend(self.address(Target::from_expr(&expr), expr.span));
        }
        for expr in self.references(content, "replace") {
            match self.address(Target::from_expr(&expr).and_then(Target::into_instance), expr.span)
            {
                Some(addr) if addr.resource.mode != ResourceMode::Managed => {
                    self.error(
                        expr.span,
                        "Invalid address",
                        "Only a managed resource can be replaced.",
                    );
                }
                addr => options.replace.extend(addr),
            }
        }
        options
    }

    fn helper(&mut self, block: &Block) -> Option<Helper> {
        let mut content = self.content(&block.body, &HELPER);
        let source = self.string(&content, "source");
        let source_span = self.required(&mut content, "source", block)?.expr.span;
        let version = content.get("version").and_then(|it| self.version_constraints(&it.literal()));
        let path = ModulePath::root();
        Some(Helper {
            source: source?,
            version,
            path,
            config: None,
            source_span,
            span: block.header,
        })
    }

    fn expected_failure(&mut self, expr: &Expr) -> Option<ExpectedFailure> {
        let (root, steps) = split(expr)?;
        let (subject, key) = match (&**root, steps) {
            (
                root @ ("var" | "output" | "check"),
                [Step { kind: StepKind::Attr(name), .. }, ..],
            ) => {
                let subject = match root {
                    "var" => CheckSubject::Variable,
                    "output" => CheckSubject::Output,
                    _ => CheckSubject::Check,
                };
                (subject(name.clone()), InstanceKey::None)
            }
            _ => match resource_prefix(expr) {
                Some(addr) if addr.module.is_root() && &**root != "local" => {
                    (CheckSubject::Resource(addr.resource), addr.key)
                }
                _ => {
                    let detail = "Only a variable, output, check, resource or data source of the \
                                  module under test has conditions that can fail.";
                    self.error(expr.span, "Invalid expect_failures reference", detail);
                    return None;
                }
            },
        };
        Some(ExpectedFailure {
            subject,
            key: Some(key).filter(|key| !key.is_none()),
            span: expr.span,
        })
    }
}

/// The resource instance that a reference starts with; it may go on to name an attribute.
fn resource_prefix(expr: &Expr) -> Option<InstanceAddr> {
    let mut expr = expr.clone();
    loop {
        if let Ok(target) = Target::from_expr(&expr) {
            return target.into_instance().ok();
        }
        let ExprKind::Access { steps, .. } = &mut expr.kind else { return None };
        steps.pop()?;
    }
}
