use purlin_syntax::ast::Expr;
use purlin_syntax::*;

use crate::cases::check_cases;
use crate::print::Printer;

fn check(name: &str, parse: fn(&SourceFile) -> (Expr, Diagnostics)) {
    check_cases(name, |file| match parse(file) {
        (expr, diagnostics) if diagnostics.is_empty() => Printer(file).expr(&expr),
        (_, diagnostics) => Printer(file).diagnostics(&diagnostics),
    });
}

#[test]
fn expressions() {
    check("expressions", parse_expression);
}

#[test]
fn template_files() {
    check("templates", parse_template);
}
