use expect_test::{Expect, expect};
use purlin_config::*;
use purlin_syntax::Diagnostics;

use crate::Folder;

fn gather(
    folder: &Folder,
    environment: &[(&str, &str)],
    arguments: &[&str],
) -> (String, Diagnostics) {
    let arguments = arguments.iter().map(|text| match text.strip_prefix('@') {
        Some(path) => VarArgument::File(path.to_owned()),
        None => VarArgument::Assignment((*text).to_owned()),
    });
    let (module, mut problems) = (folder.config().root.module.clone(), Diagnostics::new());
    let (environment, arguments) = (environment.iter().copied(), arguments.collect::<Vec<_>>());
    let inputs = Inputs::gather(&module, &folder.files, environment, &arguments, &mut problems);
    let values = inputs.values(&mut problems).into_iter();
    inputs.report_missing(&mut problems);
    let lines = values.map(|(name, it)| format!("{name} = {:?} from {:?}\n", it.value, it.origin));
    (lines.collect(), problems)
}

fn check(
    files: &[(&str, &str)],
    environment: &[(&str, &str)],
    arguments: &[&str],
    expected: Expect,
) {
    let folder = Folder::new(files);
    let (values, problems) = gather(&folder, environment, arguments);
    expected.assert_eq(&(values + &folder.describe(&problems)));
}

#[test]
fn later_sources_win() {
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    let main: String = names.map(|name| format!("variable \"{name}\" {{}}\n")).concat();
    let set = |from: usize, value: &str| -> String {
        names[from..].iter().map(|name| format!("{name} = \"{value}\"\n")).collect()
    };
    check(
        &[
            ("main.tf", &main),
            ("terraform.tfvars", &set(1, "tfvars")),
            ("terraform.tfvars.json", r#"{"c": "json", "d": "json"}"#),
            ("B.auto.tfvars", &set(3, "upper")),
            ("a.auto.tfvars", &set(4, "lower")),
            ("named", &set(5, "named")),
        ],
        &[("TF_VAR_a", "env"), ("TF_VAR_b", "env"), ("TF_VAR_undeclared", "env")],
        &["f=early", "@named", "g=late=r"],
        expect![[r#"
            a = "env" from Environment
            b = "tfvars" from AutoFile
            c = "json" from AutoFile
            d = "upper" from AutoFile
            e = "lower" from AutoFile
            f = "named" from NamedFile
            g = "late=r" from Argument
        "#]],
    );
}

#[test]
fn text_is_an_expression_only_for_complex_types() {
    let main = "variable \"plain\" {}\nvariable \"number\" { type = number }\n\
                variable \"any\" { type = any }\nvariable \"list\" { type = list(string) }";
    let arguments = ["plain=[1]", "number=1+1", "any=1+1", "list=[upper(\"a\")]"];
    check(
        &[("main.tf", main)],
        &[],
        &arguments,
        expect![[r#"
        any = 2 from Argument
        number = "1+1" from Argument
        plain = "[1]" from Argument
        <value for var.list>:1: Error: Function calls not allowed
    "#]],
    );
}

#[test]
fn mistakes_are_named() {
    let files = [
        ("main.tf", "variable \"needed\" {}\nvariable \"a\" {}"),
        ("terraform.tfvars", "variable \"x\" {}\na = var.needed\nstray = 1"),
    ];
    check(
        &files,
        &[],
        &["bare", "a =1", "other=1", "@absent.tfvars"],
        expect![[r#"
        terraform.tfvars:1: Error: Variable declaration in a values file
        Error: Invalid -var option
        Error: Invalid -var option
        Error: Unreadable variables file
        Error: Value for undeclared variable
        Warning: Value for undeclared variable
        terraform.tfvars:2: Error: Variables not allowed
        main.tf:1: Error: No value for required variable
    "#]],
    );
}

#[test]
fn problems_never_point_at_a_secret() {
    let main = "variable \"key\" {\n type = list(string)\n sensitive = true\n}";
    for (name, text, arguments) in [
        ("terraform.tfvars", "key = [hunter2]", &[][..]),
        ("terraform.tfvars", "key = [\"hunter2", &[]),
        ("terraform.tfvars", "key = [\"hunter2\"]\nkey = [\"hunter2\"]", &[]),
        ("terraform.tfvars.json", "{\"key\": [\"hunter2\"], oops}", &[]),
        ("other", "", &["key=[hunter2"]),
    ] {
        let folder = Folder::new(&[("main.tf", main), (name, text)]);
        let (_, problems) = gather(&folder, &[], arguments);
        assert!(problems.has_errors() && !format!("{problems:?}").contains("hunter2"), "{text}");
        for span in problems.iter().filter_map(|problem| problem.span) {
            assert_eq!(folder.files.sources().get(span.file).unwrap().name, "main.tf", "{text}");
        }
    }
}
