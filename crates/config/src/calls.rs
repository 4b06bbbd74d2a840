//! Checks a call's arguments against the variables of the module that it calls.

use purlin_syntax::{Diagnostic, Diagnostics, Member, Shape};

use crate::lint::ignored_attributes;
use crate::{Module, ModuleCall, Variable};

pub(crate) fn check_arguments(call: &ModuleCall, child: &Module, problems: &mut Diagnostics) {
    problems.extend(call.body.content(&Variables(child)).1);
    for variable in child.variables.values() {
        match call.arguments.get(&variable.name) {
            Some(argument) => ignored_attributes(&argument.expr, &variable.constraint.ty, problems),
            None if variable.default.is_none() => problems.push(missing_argument(call, variable)),
            None => {}
        }
    }
}

pub(crate) fn missing_argument(call: &ModuleCall, variable: &Variable) -> Diagnostic {
    Diagnostic::error("Missing required argument").at(call.body.span()).detail(format!(
        "The module's variable \"{}\" has no default, so the call must set it.",
        variable.name
    ))
}

struct Variables<'a>(&'a Module);

impl Shape for Variables<'_> {
    fn member(&self, name: &str) -> Option<Member> {
        self.0.variables.contains_key(name).then_some(Member::Argument)
    }

    fn names(&self) -> Vec<&str> {
        self.0.variables.keys().map(|name| &**name).collect()
    }
}
