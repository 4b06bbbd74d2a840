//! Checks a provider's plan against the configuration.

use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_value::{PathError, Value};

use super::parts::{Role, counterpart, is_single, members, same};
use super::report::{Report, any_marked};

/// Finds where a planned object departs from the configuration. A provider may fill in computed
/// attributes that are not set, and may keep a prior value that it takes to mean the same.
pub(crate) fn check_plan(
    block: &Block,
    prior: &Value,
    config: &Value,
    planned: &Value,
) -> Vec<PathError> {
    let mut report = Report::default();
    Versions { prior, config, planned }.object(block, &mut report);
    report.errors
}

/// One part of an object, at each stage.
#[derive(Clone, Copy)]
struct Versions<'a> {
    prior: &'a Value,
    config: &'a Value,
    planned: &'a Value,
}

impl Versions<'_> {
    fn object(self, block: &Block, report: &mut Report) {
        if !self.both_present(report) {
            return;
        }
        report.guarded(any_marked(&[self.prior, self.config, self.planned]), |report| {
            for member in members(block) {
                let (config, planned) = (&*member.of(self.config), &*member.of(self.planned));
                if same(planned, config) {
                    continue;
                }
                let prior = &*member.of(self.prior);
                let part = Versions { prior, config, planned };
                report.member(member, &[prior, config, planned], |report| match member.role {
                    Role::Attribute(attribute) => part.attribute(attribute, report),
                    Role::Block(nested) => part.blocks(nested, report),
                });
            }
        });
    }

    fn attribute(self, attribute: &Attribute, report: &mut Report) {
        let Versions { prior, config, planned } = self;
        let keeps_prior = !prior.is_null() && !config.is_null() && same(planned, prior);
        let left_to_provider = attribute.computed && (!attribute.optional || config.is_null());
        if keeps_prior || left_to_provider || attribute.write_only && planned.is_null() {
            return;
        }
        match &attribute.nested {
            _ if config.is_null() && !planned.is_null() => {
                report.fail(format_args!("is planned as {planned:?}, but is not set or computed"));
            }
            Some(nested) => self.nested_attribute(nested, report),
            None => report.fail(format_args!("is planned as {planned:?}, but set to {config:?}")),
        }
    }

    fn nested_attribute(self, nested: &NestedBlock, report: &mut Report) {
        if !self.both_present(report) {
            return;
        }
        if !self.planned.is_known() {
            return report.fail(format_args!("is planned as unknown, but is set"));
        }
        if is_single(nested) {
            return self.object(&nested.block, report);
        }
        let (planned, configured) = (self.planned.length(), self.config.length());
        let agree = match planned.try_equals(&configured) {
            // The elements of a set cannot be paired, and those with unknowns may merge.
            None => nested.nesting == Nesting::Set,
            Some(equal) => equal,
        };
        if !agree {
            report
                .fail(format_args!("has {planned:?} planned elements, but {configured:?} are set"));
        } else if nested.nesting != Nesting::Set {
            self.pairs(&nested.block, report);
        }
    }

    fn blocks(self, nested: &NestedBlock, report: &mut Report) {
        let Versions { config, planned, .. } = self;
        if !config.is_known() {
            report.fail(format_args!("is planned, though its dynamic blocks are not known yet"));
        } else if !planned.is_known() || !is_single(nested) && any_unknown(planned.children()) {
            report.fail(format_args!("is planned as an unknown block; only attributes can be"));
        } else if is_single(nested) {
            self.object(&nested.block, report);
        } else if planned.is_null() {
            report.fail(format_args!("is planned as null; with no blocks it must be empty"));
        } else if nested.nesting == Nesting::Set {
            // Its elements cannot be paired with the configured ones, so there is no more to check.
        } else if planned.len() != config.len() {
            let (planned, configured) = (planned.len(), config.len());
            report.fail(format_args!("has {planned} planned blocks, but {configured} are set"));
        } else {
            self.pairs(&nested.block, report);
        }
    }

    /// Checks the elements of a list or a map, which has as many as the configuration.
    fn pairs(self, block: &Block, report: &mut Report) {
        let none = Value::null(block.ty().clone());
        for (index, planned) in self.planned.children().iter().enumerate() {
            let prior = counterpart(self.planned, index, self.prior).unwrap_or(&none);
            let config = counterpart(self.planned, index, self.config).unwrap_or(&none);
            report.within(self.planned.step_to(index), |report| {
                Versions { prior, config, planned }.object(block, report);
            });
        }
    }

    /// Whether there is something to compare. It is an error for only one side to be null.
    fn both_present(self, report: &mut Report) -> bool {
        match (self.config.is_null(), self.planned.is_null()) {
            (false, false) => return true,
            (false, true) => report.fail(format_args!("is configured, but not planned")),
            (true, false) => report.fail(format_args!("is planned, but not configured")),
            (true, true) => {}
        }
        false
    }
}

fn any_unknown(values: &[Value]) -> bool {
    !values.iter().all(Value::is_known)
}
