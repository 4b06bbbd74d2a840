//! Input just past each limit of `docs/limits.md`, under a cap on memory and processor time.

use crate::support::Project;

struct Case {
    /// Part of the error, which names the limit.
    error: &'static str,
    command: &'static str,
    files: Vec<(String, String)>,
}

const NESTING: &str = "500 levels";
const VALUE_SIZE: &str = "at most 1024 MiB";
const TYPE_SIZE: &str = "at most 5000000 parts";
const STORED_SIZE: &str = "may hold at most 5000000 elements";
const TEXT: &str = "limit of 256 MiB";
const ELEMENTS: &str = "limit of 5000000";
const NUMBER: &str = "about 1e-157826 to 1e157826";
const RESOURCE: &str = "resource \"terraform_data\" \"a\" {}\n";

#[test]
fn input_past_a_limit_gets_an_error_that_names_it() {
    let typed =
        format!(r#""value": null, "type": {}"#, nested(r#"["list","#, r#""bool""#, "]", 501));
    let state = |content: String| format!(r#"{{"version": 4, "lineage": "a", {content}}}"#);
    let object = format!(
        r#""resources": [{{"mode": "managed", "type": "terraform_data", "name": "a",
        "provider": "provider[\"terraform.io/builtin/terraform\"]",
        "instances": [{{"attributes": {{"id": "a", "input": {{{typed}}}}}}}]}}]"#
    );
    let brackets = |depth| nested("[", "1", "]", depth);
    let defaults = nested("object({ a = optional(list(", "bool", "), [{}, {}]) })", 40).replacen(
        "list(bool), [{}, {}]",
        "list(bool), []",
        1,
    );
    let aliases: String = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let head = "version: 3\nallowed_regexp_prefixes: [&a a]\n";
    let projects = "projects: [&p { dir: ., autoplan: { when_modified: [".to_owned()
        + &"*a, ".repeat(1000)
        + "] } }"
        + &", *p".repeat(300)
        + "]\n";
    check(vec![
        // Source files.
        config("limit of 64 MiB", "#".repeat((64 << 20) + 1)),
        config(NESTING, nested("a {\n", "", "}\n", 501)),
        output(NESTING, &brackets(501)),
        output(NESTING, &nested("!", "true", "", 100_000)),
        output("5000 operators", &nested("1 + ", "1", "", 5001)),
        config(NESTING, "variable \"v\" {}")
            .with("terraform.tfvars", format!("v = {}", brackets(501))),
        config(NESTING, "variable \"v\" {}")
            .with("terraform.tfvars.json", format!(r#"{{"v": {}}}"#, brackets(501))),
        config(NESTING, RESOURCE).with("terraform.tfstate", state(object)),
        config(NESTING, "")
            .with("terraform.tfstate", state(format!(r#""outputs": {{"o": {{{typed}}}}}"#))),
        config("limit of 16 MiB", "")
            .with("atlantis.yaml", "#".repeat((16 << 20) + 1))
            .by("plan -all"),
        config("limit on YAML", "")
            .with("atlantis.yaml", head.to_owned() + &projects)
            .by("plan -all"),
        // Modules and instances.
        config("100 levels", r#"module "m" { source = "./" }"#).by("init"),
        config("1000000 instances", r#"resource "terraform_data" "a" { count = 1000001 }"#),
        config("1000000 instances", r#"resource "terraform_data" "a" { count = 1e9 }"#),
        // Values and types that grow with each step.
        chain(NESTING, "1", "[@]", 501),
        chain(NESTING, "1", "true ? null : [@]", 501),
        chain(NESTING, "1", "slice(tolist([@]), 0, 0)", 501),
        chain(VALUE_SIZE, "1", "[@, @]", 60),
        chain(VALUE_SIZE, "1", "{ a = @, b = @ }", 60),
        chain(VALUE_SIZE, "1e150000", "[@, @]", 13),
        chain(TYPE_SIZE, "1", "true ? null : { a = @, b = @ }", 60),
        chain(TYPE_SIZE, "1", "slice(tolist([{ a = @, b = @ }]), 0, 0)", 60),
        chain(NUMBER, "3", "@ * @", 60),
        config(STORED_SIZE, wide() + r#"output "o" { value = local.wide }"#),
        config(STORED_SIZE, wide() + r#"resource "terraform_data" "a" { input = local.wide }"#),
        config(STORED_SIZE, format!("variable \"v\" {{ type = {defaults} }}")),
        modules(VALUE_SIZE, 40, |next| {
            format!(
                "module \"m\" {{ source = \"{next}\" }}\n\
                 output \"a\" {{ value = module.m }}\noutput \"b\" {{ value = module.m }}"
            )
        })
        .by("init && \"$0\" plan"),
        output(VALUE_SIZE, "[for a in range(999) : [for b in range(999) : indent(1e6, \"\\n\")]]"),
        // Functions.
        output("limit of 1024", "range(1025)"),
        output(ELEMENTS, "setproduct(range(1000), range(1000), range(2))"),
        output("limit of 1000000", r#"format("%1000001d", 1)"#),
        output("limit of 1000000", r#"format("%999999999d", 1)"#),
        output(TEXT, r#"indent(268435456, "\n")"#),
        output(TEXT, r#"join(indent(1e6, "\n"), range(270))"#),
        output(TEXT, r#"replace(join("-", range(270)), "-", indent(1e6, "\n"))"#),
        output(NUMBER, "1e157827"),
        output(NUMBER, "1e999999999"),
        output("too large for a 64-bit", "pow(1e309, 2)"),
        output("limit of 50000", &format!(r#"parseint("{}", 10)"#, "1".repeat(50_001))),
        output("limit of 1000 times", r#"regex("(a{100}){11}", "a")"#),
        output("limit of 100 levels", &format!(r#"regex("{}", "a")"#, nested("(", "a", ")", 101))),
        output("limit of 10000", &format!(r#"fileset(".", "{}")"#, "{a,b}".repeat(14))),
        decoding(NESTING, "jsondecode", brackets(501)),
        decoding(NESTING, "yamldecode", brackets(501)),
        decoding(ELEMENTS, "yamldecode", "- &a0 a\n".to_owned() + &aliases),
        decoding(ELEMENTS, "jsondecode", format!("[{}0]", "0,".repeat(5_000_000))),
        decoding(ELEMENTS, "csvdecode", "a\n".repeat(5_000_001)),
        // Templates that call themselves.
        output("1024 levels", r#"templatefile("t", {})"#).with("t", r#"${templatefile("t", {})}"#),
        output("500000 templates", r#"templatestring(file("t"), { t = file("t") })"#)
            .with("t", "${templatestring(t, { t = t })}".repeat(2)),
    ]);
}

#[test]
#[ignore = "reaching these limits takes minutes without optimisation"]
fn input_past_a_distant_limit_gets_an_error_that_names_it() {
    let cube = |inner| {
        format!("[for a in range(999) : [for b in range(999) : [for c in range(999) : {inner}]]]")
    };
    // Gzip files in a row are one stream, and Base64 without padding can be joined.
    let bomb = r#"base64gunzip(join("", [for n in range(257) : local.member]))"#;
    let member = r#"locals {
      members = [for n in range(9) : base64gzip(indent(1048576 + 1000 * n, "\n"))]
      member  = [for it in local.members : it if !endswith(it, "=")][0]
    }"#;
    check(vec![
        output("5000000 elements", &cube("a + b + c")),
        output("loop at most 50000000 times", &cube("0 if a + b + c < 0")),
        output(VALUE_SIZE, r#"{ for n in range(1024) : indent(2e6, "${n}\n") => n }"#),
        chain("512 MiB of text", r#""ab""#, r#""${@}${@}""#, 40),
        chain(TEXT, r#""ab""#, r#"join("", [@, @])"#, 40),
        chain(TEXT, r#"indent(21e7, "\n")"#, "base64encode(@)", 10),
        chain(ELEMENTS, "[1]", "concat(@, @)", 40),
        chain(ELEMENTS, "[1]", "flatten([@, @])", 40),
        chain(TYPE_SIZE, "1", "true ? null : [@, @]", 60),
        output(TEXT, r#"file("/dev/zero")"#),
        output(TEXT, bomb).with("member.tf", member),
        decoding(ELEMENTS, "yamldecode", format!("[{}0]", "0,".repeat(5_000_000))),
        modules("100000 module calls", 17, |next| {
            ["a", "b"].map(|name| format!("module \"{name}\" {{ source = \"{next}\" }}\n")).concat()
        })
        .by("init"),
    ]);
}

/// A state that Purlin wrote and could not read would be lost.
#[test]
fn the_deepest_values_and_types_are_stored_and_read_back() {
    let project = Project::new(&format!(
        r#"
        locals {{ deep = jsondecode("{}") }}
        resource "terraform_data" "a" {{ input = local.deep }}
        output "value" {{ value = [local.deep] }}
        output "type" {{ value = [true ? null : local.deep] }}
        "#,
        nested("[", "1", "]", 499)
    ));
    project.purlin("apply -auto-approve").succeeds();
    project.purlin("plan").succeeds().shows("No changes.");
}

fn check(cases: Vec<Case>) {
    let mut failures = Vec::new();
    for Case { error, command, files } in cases {
        let project = Project::new("");
        files.iter().for_each(|(name, text)| project.write(name, text));
        // Each thread reserves 256 MiB of addresses for its stack. macOS has no such cap.
        let script = format!("ulimit -t 300; ulimit -v 12000000; \"$0\" {command}");
        let mut run = project.program("sh", "-c").env("TOKIO_WORKER_THREADS", "2");
        run.command.args([&script, env!("CARGO_BIN_EXE_purlin")]);
        let output = run.spawn().output();
        let printed = String::from_utf8_lossy(&output.stderr);
        let printed = Vec::from_iter(printed.split_whitespace()).join(" ");
        if output.status.code() != Some(1) || !printed.contains(error) {
            let (main, status) = (&files[0].1, output.status);
            failures.push(format!("{main:.200}\n{status}, wanted {error:?}: {printed:.600}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

impl Case {
    fn with(mut self, name: &str, text: impl Into<String>) -> Self {
        self.files.push((name.to_owned(), text.into()));
        self
    }

    fn by(self, command: &'static str) -> Self {
        Self { command, ..self }
    }
}

fn config(error: &'static str, main: impl Into<String>) -> Case {
    Case { error, command: "plan", files: Vec::new() }.with("main.tf", main)
}

fn output(error: &'static str, expression: &str) -> Case {
    config(error, format!("output \"o\" {{ value = {expression} }}"))
}

fn decoding(error: &'static str, function: &str, document: String) -> Case {
    output(error, &format!("{function}(file(\"document\"))")).with("document", document)
}

/// Locals that each put the one before in the place of `@`.
fn chain(error: &'static str, first: &str, step: &str, steps: usize) -> Case {
    let local = |n: usize| format!("l{} = {}\n", n + 1, step.replace('@', &format!("local.l{n}")));
    config(
        error,
        format!("locals {{\nl0 = {first}\n{}}}", String::from_iter((0..steps).map(local))),
    )
}

/// Modules that each have this text for the source of the next.
fn modules(error: &'static str, count: usize, text: fn(&str) -> String) -> Case {
    let case = config(error, r#"module "m" { source = "./m0" }"#);
    let case = case.with(&format!("m{count}/main.tf"), r#"output "a" { value = 1 }"#);
    (0..count)
        .fold(case, |case, n| case.with(&format!("m{n}/main.tf"), text(&format!("../m{}", n + 1))))
}

/// A local of 5,005,005 elements, nearly all shared.
fn wide() -> String {
    "locals { wide = [for a in range(5) : [for b in range(1000) : range(1000)]] }\n".to_owned()
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inner, &close.repeat(depth)].concat()
}
