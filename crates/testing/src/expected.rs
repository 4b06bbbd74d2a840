//! Holds the failures of conditions against a run's `expect_failures`.

use std::collections::BTreeMap;

use purlin_config::{Config, ExpectedFailure};
use purlin_engine::is_unmet_condition;
use purlin_model::{CheckResults, CheckStatus, CheckSubject, ModuleAddr};
use purlin_syntax::{Diagnostic, Diagnostics, Severity};

pub(crate) struct Expectations<'a> {
    pub(crate) expected: &'a [ExpectedFailure],
    pub(crate) config: &'a Config,
    pub(crate) checks: &'a CheckResults,
}

/// A problem that says that a condition does not hold.
struct Failure {
    /// The address of what has the condition.
    subject: String,
    /// It is in a `check` block, so the engine only warns of it.
    in_check: bool,
}

impl Expectations<'_> {
    /// Drops the expected failures, makes errors of failed checks, and reports what did not fail.
    pub(crate) fn settle(&self, found: Diagnostics) -> Diagnostics {
        let mut unmet: Vec<_> = self.expected.iter().collect();
        let mut problems = Diagnostics::new();
        for (mut problem, failure) in self.classify(found) {
            if let Some(Failure { subject, in_check }) = failure {
                unmet.retain(|expected| !names(expected, &subject));
                if self.expects(&subject) {
                    continue;
                }
                if in_check {
                    problem.severity = Severity::Error;
                }
            }
            problems.push(problem);
        }
        problems.extend(unmet.into_iter().map(|expected| {
            let key = expected.key.clone().unwrap_or_default();
            Diagnostic::error("Missing expected failure").at(expected.span).detail(format!(
                "{}{key} was expected to fail a condition, and did not.",
                expected.subject
            ))
        }));
        problems
    }

    /// The problems of a plan that is to be applied. The apply runs the checks again.
    pub(crate) fn before_apply(&self, found: Diagnostics) -> Diagnostics {
        let kept = self.classify(found).filter_map(|(problem, failure)| match failure {
            Some(Failure { in_check: true, .. }) => None,
            Some(Failure { subject, .. }) if self.expects(&subject) => Some(problem.hint(
                "The run expects this failure, but it leaves nothing to apply. Set command = plan.",
            )),
            _ => Some(problem),
        });
        kept.collect()
    }

    fn expects(&self, subject: &str) -> bool {
        self.expected.iter().any(|expected| names(expected, subject))
    }

    fn classify(&self, found: Diagnostics) -> impl Iterator<Item = (Diagnostic, Option<Failure>)> {
        let by_check = self.unsound_checks();
        found.into_iter().map(move |problem| {
            let failure = problem.address.as_ref().and_then(|address| {
                match (by_check.get(address), problem.is_error()) {
                    (Some(check), false) => {
                        Some(Failure { subject: check.clone(), in_check: true })
                    }
                    (_, true) if is_unmet_condition(&problem) => {
                        Some(Failure { subject: address.clone(), in_check: false })
                    }
                    _ => None,
                }
            });
            (problem, failure)
        })
    }

    /// The address of each check that has not passed, by its own and, if it failed, its data source's.
    fn unsound_checks(&self) -> BTreeMap<String, String> {
        let mut found = BTreeMap::new();
        for (block, results) in &self.checks.0 {
            let CheckSubject::Check(name) = &block.subject else { continue };
            let data = self
                .config
                .module(&block.module)
                .and_then(|node| node.module.checks.get(name)?.data.as_ref());
            for ((module, _), result) in &results.instances {
                let check = address(module, &block.subject);
                if let Some(data) = data.filter(|_| result.status >= CheckStatus::Fail) {
                    found.insert(address(module, data), check.clone());
                }
                if result.status != CheckStatus::Pass {
                    found.insert(check.clone(), check);
                }
            }
        }
        found
    }
}

fn address(module: &ModuleAddr, subject: &dyn std::fmt::Display) -> String {
    if module.is_root() { subject.to_string() } else { format!("{module}.{subject}") }
}

fn names(expected: &ExpectedFailure, address: &str) -> bool {
    address.strip_prefix(&expected.subject.to_string()).is_some_and(|key| match &expected.key {
        Some(wanted) => key == wanted.to_string(),
        None => key.is_empty() || key.starts_with('['),
    })
}
