//! `why`, and the digest of a large plan.

use serde_json::{Value as Json, json};

use crate::support::Project;

const CHAIN: &str = r#"variable "cidr" { default = "10.0.0.0/16" }
variable "env" { default = "prod" }
variable "apps" { default = { a = "1", b = "2" } }
locals {
  net = { cidr = var.cidr, env = var.env }
}
resource "terraform_data" "net" {
  triggers_replace = local.net.cidr
}
module "app" {
  source   = "./app"
  for_each = var.apps
  net      = terraform_data.net.id
  name     = "${var.env}-${each.value}"
}
resource "terraform_data" "dns" {
  for_each = { for key, app in module.app : key => app.id }
  input    = { target = each.value, ttl = 60 }
}
output "place" { value = "${var.env}/${var.cidr}" }
"#;

const APP: &str = r#"variable "net" {}
variable "name" {}
resource "terraform_data" "vm" {
  input            = var.name
  triggers_replace = [var.net]
}
output "id" { value = terraform_data.vm.id }
"#;

fn applied(main: &str) -> Project {
    let project = Project::new(main);
    project.write("app/main.tf", APP);
    project.write("terraform.tfvars", "");
    project.purlin("init").succeeds();
    project.purlin("apply -auto-approve").succeeds();
    project
}

fn edit(project: &Project, from: &str, to: &str) {
    let text = project.read("main.tf");
    assert!(text.contains(from), "no {from:?}");
    project.write("main.tf", text.replace(from, to));
}

/// The root causes of the first change that `why ARGUMENTS` explains, each as `kind subject`.
#[track_caller]
pub(crate) fn roots(project: &Project, arguments: &str) -> Vec<String> {
    let answer = project.purlin(&format!("why -json {arguments}")).succeeds().json();
    let roots = answer["changes"][0]["root_causes"].as_array();
    let words = |root: &Json| ["kind", "subject"].map(|key| root[key].as_str().unwrap()).join(" ");
    roots.unwrap_or_else(|| panic!("no change in {answer}")).iter().map(words).collect()
}

#[test]
fn a_chain_leads_through_modules_to_the_variable() {
    let project = applied(CHAIN);

    let address = r#"'terraform_data.dns["b"]'"#;
    let fresh = project
        .purlin(&format!("why -var cidr=10.1.0.0/16 -out=saved {address}"))
        .succeeds()
        .stdout;
    let id = regex::Regex::new("[0-9a-f-]{36}").unwrap();
    assert_eq!(
        id.replace_all(&fresh, "ID"),
        r#"terraform_data.dns["b"] will be updated in-place (main.tf:16)
  because input.target changes: "ID" -> (known after apply) (main.tf:18)
  because it comes from module.app["b"].id (app/main.tf:7)
  because it uses module.app["b"].terraform_data.vm.id, which is unknown until apply (app/main.tf:7)
  because module.app["b"].terraform_data.vm must be replaced (app/main.tf:3)
  because triggers_replace[0] forces replacement: "ID" -> (known after apply) (app/main.tf:5)
  because it comes from module.app["b"].var.net (main.tf:13)
  because it uses terraform_data.net.id, which is unknown until apply (main.tf:13)
  because terraform_data.net must be replaced (main.tf:7)
  because triggers_replace forces replacement: "10.0.0.0/16" -> "10.1.0.0/16" (main.tf:8)
  because it comes from local.net (main.tf:5)
  because it comes from the input variable var.cidr (main.tf:1)
Root cause: var.cidr changed, or the configuration was edited.
"#
    );
    // A saved plan is explained from its own copy of the configuration.
    project.write("main.tf", "");
    assert_eq!(project.purlin(&format!("why {address} saved")).succeeds().stdout, fresh);
}

#[test]
fn version_1_of_the_json_stays_as_it_is() {
    let answer = applied(CHAIN).purlin("why -json -var env=test output.place").succeeds().json();
    let expected = json!({
        "format_version": "1.0",
        "address": "output.place",
        "changes": [{
            "address": "output.place",
            "action": "update",
            "cause": 0,
            "summary": "var.env changed, or the configuration was edited",
            "root_causes": [
                { "kind": "variable", "subject": "var.env", "certain": false, "file": "main.tf", "line": 2 },
            ],
        }],
        "causes": [
            {
                "id": 0, "kind": "change", "subject": "output.place", "file": "main.tf", "line": 20,
                "message": r#"output.place will change: "prod/10.0.0.0/16" -> "test/10.0.0.0/16""#,
                "because": [1],
            },
            {
                "id": 1, "kind": "variable", "subject": "var.env", "file": "main.tf", "line": 2,
                "message": "it comes from the input variable var.env",
                "because": [],
            },
        ],
        "unchanged": [],
        "note": null,
    });
    assert_eq!(answer, expected);
}

#[test]
fn keys_that_come_and_go_lead_to_what_gives_them() {
    let project = applied(CHAIN);
    project.write("terraform.tfvars", r#"apps = { a = "9", c = "3" }"#);
    for (address, line) in [
        (r#"module.app["a"]"#, r#"input changes: "prod-1" -> "prod-9""#),
        (
            r#"module.app["b"]"#,
            r#"the for_each of module.app no longer has the key ["b"] (main.tf:12)"#,
        ),
        (r#"module.app["c"]"#, r#"the for_each of module.app has the key ["c"]"#),
        (r#"terraform_data.dns["b"]"#, "will be destroyed"),
        (r#"terraform_data.dns["c"]"#, "will be created"),
    ] {
        let printed = project.purlin(&format!("why '{address}'")).succeeds().shows(line);
        printed.shows("Root cause: var.apps changed, or");
    }
}

#[test]
fn only_what_the_evidence_supports_is_blamed() {
    let project = applied(
        r#"variable "a" { default = "a" }
variable "b" { default = "b" }
variable "c" { default = "c" }
variable "n" { default = 2 }
variable "on" { default = true }
locals { all = { a = var.a, b = var.b, fixed = "x" } }
resource "terraform_data" "witness" { input = var.c }
resource "terraform_data" "template" { input = "${var.a}-${var.b}-end" }
resource "terraform_data" "opaque" { input = md5("${var.a}${var.b}${var.c}") }
resource "terraform_data" "json" { input = jsonencode({ a = var.a, b = var.b }) }
resource "terraform_data" "merged" { input = lookup(merge(local.all, { z = var.a }), "b") }
resource "terraform_data" "arm" { input = var.on ? var.b : var.a }
resource "terraform_data" "list" { input = [var.a, var.b] }
resource "terraform_data" "fixed" { input = local.all.fixed }
resource "terraform_data" "literal" { input = "before" }
resource "terraform_data" "both" { input = "${terraform_data.literal.input}-${var.b}" }
resource "terraform_data" "clock" { triggers_replace = timestamp() }
resource "terraform_data" "pool" { count = var.n }
resource "terraform_data" "picked" { input = element(terraform_data.pool[*].id, 1) }
resource "terraform_data" "sized" { input = length(terraform_data.pool) }
resource "terraform_data" "unset" { input = 1 }
"#,
    );
    edit(&project, r#"fixed = "x""#, r#"fixed = "y""#);
    edit(&project, "before", "after");
    edit(&project, "{ input = 1 }", "{}");
    project.purlin("plan -var b=new -var n=1 -out=saved").succeeds();
    for (name, expected) in [
        ("template", &["variable var.b"][..]),
        ("opaque", &["variable var.a", "variable var.b"]),
        ("json", &["variable var.b"]),
        ("merged", &["variable var.b"]),
        ("arm", &["variable var.b", "variable var.on"]),
        ("list", &["variable var.b"]),
        ("fixed", &["constant local.all"]),
        ("literal", &["configuration terraform_data.literal"]),
        ("both", &["configuration terraform_data.literal", "variable var.b"]),
        ("clock", &["function timestamp"]),
        ("picked", &["variable var.n"]),
        ("sized", &["variable var.n"]),
        ("unset", &["configuration terraform_data.unset"]),
    ] {
        assert_eq!(roots(&project, &format!("terraform_data.{name} saved")), expected, "{name}");
    }
}

#[test]
fn the_keys_of_a_call_are_no_suspect_for_an_instance_that_stays() {
    let project = Project::new(
        r#"variable "keys" { default = ["a"] }
variable "salt" { default = "old" }
module "m" {
  source   = "./m"
  for_each = toset(var.keys)
}
resource "terraform_data" "user" { input = md5("${module.m["a"].id}${var.salt}") }
"#,
    );
    project.write(
        "m/main.tf",
        "resource \"terraform_data\" \"it\" {}\noutput \"id\" { value = terraform_data.it.id }",
    );
    for line in ["init", "apply -auto-approve", "plan -var salt=new -out=saved"] {
        project.purlin(line).succeeds();
    }
    assert_eq!(roots(&project, "terraform_data.user saved"), ["variable var.salt"]);
    let ignored = project.purlin("why -var salt=other terraform_data.user saved").succeeds();
    ignored.shows("its own variables");
}

#[test]
fn every_kind_of_change_has_its_cause() {
    let project = applied(
        r#"resource "terraform_data" "base" { count = 2 }
resource "terraform_data" "follower" {
  count = 2
  lifecycle { replace_triggered_by = [terraform_data.base[count.index].id] }
}
resource "terraform_data" "old" {}
resource "terraform_data" "gone" {}
resource "terraform_data" "kept" {}
resource "terraform_data" "single" {}
"#,
    );
    project.purlin("taint terraform_data.base[0]").succeeds();
    edit(
        &project,
        r#""old" {}"#,
        "\"new\" {}\nmoved {\n from = terraform_data.old\n to = terraform_data.new\n}",
    );
    edit(
        &project,
        r#""gone" {}"#,
        "\"found\" {}\nimport {\n to = terraform_data.found\n id = \"x\"\n}",
    );
    edit(
        &project,
        r#""kept" {}"#,
        "\"fresh\" {}\nremoved {\n from = terraform_data.kept\n lifecycle { destroy = false }\n}",
    );
    edit(&project, r#""single" {}"#, r#""single" { for_each = toset([]) }"#);
    project.purlin("plan -replace=terraform_data.base[1] -out=saved").succeeds();
    for (name, root, line) in [
        (
            "follower[0]",
            "tainted terraform_data.base[0]",
            "names terraform_data.base[0].id (main.tf:4)",
        ),
        ("follower[1]", "replace_requested terraform_data.base[1]", "requested with -replace"),
        ("new", "moved terraform_data.new", "brings it from terraform_data.old (main.tf:7)"),
        ("found", "import terraform_data.found", "the state lacks it (main.tf:12)"),
        ("gone", "removed terraform_data.gone", "is no longer in the configuration"),
        ("kept", "removed terraform_data.kept", "out of the configuration (main.tf:17)"),
        ("fresh", "new terraform_data.fresh", "and not in the state (main.tf:16)"),
        ("single", "configuration terraform_data.single", "now uses count or for_each"),
    ] {
        let arguments = format!("terraform_data.{name} saved");
        assert_eq!(roots(&project, &arguments), [root]);
        project.purlin(&format!("why {arguments}")).succeeds().shows(line);
    }
    project.purlin("why terraform_data.old saved").succeeds().shows("terraform_data.new has moved");
    assert_eq!(roots(&project, "-destroy terraform_data.base"), ["destroy -destroy"]);
}

#[test]
fn any_address_gets_a_helpful_answer() {
    let project = applied(CHAIN);
    let why = |arguments: &str| project.purlin(&format!("why {arguments}"));
    why("terraform_data.net").succeeds().shows("terraform_data.net has no planned change.");
    why("module.app").succeeds().shows("no planned change in any of its 2 instances");
    why("-var env=x module.app.terraform_data.vm").succeeds().shows("has 2 planned changes.");
    why("terraform_data.nets").fails_with("Did you mean \"terraform_data.net\"?");
    why("terraform_data.dns[0]").fails_with(r#"There are: terraform_data.dns["a"], "#);
    why("output.plac").fails_with("Did you mean \"place\"?");
    why("var.env").fails_with("Ask about a resource");
    why("'a b'").fails_with("Invalid address");
    why("terraform_data.net absent").fails_with("absent");
    edit(&project, "local.net.cidr", "1\n  lifecycle { prevent_destroy = true }");
    why("terraform_data.net")
        .fails_with("prevent_destroy")
        .shows("triggers_replace forces replacement");
}

#[test]
fn no_secret_is_shown_even_after_it_has_passed_through_a_provider() {
    let project = applied(
        r#"variable "password" {
  default   = "hunter22"
  sensitive = true
}
resource "terraform_data" "secret" { input = { (var.password) = "x${var.password}" } }
resource "terraform_data" "plain" { input = var.password }
resource "terraform_data" "echo" { input = "<${terraform_data.plain.output}>" }
output "password" {
  value     = var.password
  sensitive = true
}
"#,
    );
    project.purlin("plan -var password=hunter33 -out=saved").succeeds();
    for address in ["terraform_data.secret", "terraform_data.echo", "output.password"] {
        for flag in ["", "-json", "-show-sensitive"] {
            let printed = project.purlin(&format!("why {flag} {address} saved")).succeeds();
            printed.shows("var.password").hides("hunter");
        }
    }
}

#[test]
fn the_keys_of_a_secret_are_hidden_after_they_have_passed_through_a_provider() {
    let project = applied(
        r#"variable "logins" {
  type      = map(string)
  default   = { hunter2 = "a" }
  sensitive = true
}
resource "terraform_data" "plain" { input = var.logins }
resource "terraform_data" "key" { input = keys(terraform_data.plain.output)[0] }
"#,
    );
    project.write("terraform.tfvars", r#"logins = { hunter3 = "a" }"#);
    project.purlin("why terraform_data.key").succeeds().shows("var.logins").hides("hunter");
}

const FLEET: &str = r#"variable "image" { default = "v1" }
variable "extra" { default = 0 }
variable "spare" { default = 3 }
resource "terraform_data" "added" { count = var.extra }
resource "terraform_data" "spare" { count = var.spare }
resource "terraform_data" "vm" {
  count            = 20
  triggers_replace = count.index < 15 ? var.image : "pinned"
}
resource "terraform_data" "dns" {
  count = 20
  input = terraform_data.vm[count.index].id
}
"#;

#[test]
fn a_large_plan_ends_with_its_root_causes() {
    let project = applied(FLEET);
    let flags = "-var image=v2 -var spare=1 -replace=terraform_data.vm[19]";
    project.purlin(&format!("plan {flags} -var extra=16")).succeeds().hides("Digest");
    let digest = "
Plan: 33 to add, 16 to change, 18 to destroy.

Digest of 51 changes, by root cause:

  var.spare (main.tf:3) changed, or the configuration was edited
    destroy     2  terraform_data.spare

  var.image (main.tf:1) changed, or the configuration was edited
    replace    15  terraform_data.vm
    update     15  terraform_data.dns

  -replace was requested for terraform_data.vm (main.tf:6)
    replace     1  terraform_data.vm[19]
    update      1  terraform_data.dns[19]

  var.extra (main.tf:2) changed, or the configuration was edited
    create     17  terraform_data.added
";
    project.purlin(&format!("plan {flags} -var extra=17 -out=saved")).succeeds().shows(digest);
    assert!(project.purlin("show saved").succeeds().stdout.ends_with(digest));
    project.purlin(&format!("plan {flags} -var extra=17 -json")).succeeds().hides("Digest");
    project.purlin(&format!("apply -auto-approve {flags} -var extra=17")).succeeds().shows(digest);
    let destroyed = project.purlin("destroy -auto-approve").succeeds();
    destroyed.shows("  this is a plan to destroy\n    destroy    20  terraform_data.dns\n");
}

#[test]
fn long_chains_and_wide_diamonds_are_followed_once() {
    let mut main = "variable \"v\" { default = 1 }\nlocals { l0 = var.v }\n".to_owned();
    main.extend(
        (1..=40).map(|n| format!("locals {{ l{n} = max(local.l{0}, local.l{0}) }}\n", n - 1)),
    );
    main += "resource \"terraform_data\" \"r0\" { triggers_replace = local.l40 }\n";
    main.extend((1..=200).map(|n| {
        format!(
            "resource \"terraform_data\" \"r{n}\" {{ triggers_replace = terraform_data.r{}.id }}\n",
            n - 1
        )
    }));
    let project = applied(&main);
    let planned = project.purlin("plan -var v=2 -out=saved").succeeds();
    planned.shows("  var.v (main.tf:1) changed").shows("    replace   193  in other blocks\n");
    assert_eq!(roots(&project, "terraform_data.r200 saved"), ["variable var.v"]);
}

#[test]
fn the_digest_tells_apart_instances_that_only_look_alike() {
    let project = applied(
        r#"variable "even" { default = "a" }
variable "odd" { default = "b" }
locals { images = [var.even, var.odd] }
resource "terraform_data" "by_key" {
  count = 30
  input = local.images[count.index % 2]
}
resource "terraform_data" "by_each" {
  for_each = { p = { image = var.even }, q = { image = var.odd } }
  input    = each.value.image
}
resource "terraform_data" "alike" {
  count = 30
  input = { name = "n${count.index}", image = var.odd }
}
"#,
    );
    project.purlin("plan -var even=c -var odd=d").succeeds().shows(
        r#"
  var.odd (main.tf:2) changed, or the configuration was edited
    update     30  terraform_data.alike
    update     15  terraform_data.by_key
    update      1  terraform_data.by_each["q"]

  var.even (main.tf:1) changed, or the configuration was edited
    update     15  terraform_data.by_key
    update      1  terraform_data.by_each["p"]
"#,
    );
}

#[test]
fn what_is_deferred_leads_to_the_unknown_that_holds_it_up() {
    let project = Project::new(
        r#"resource "terraform_data" "seed" { input = ["a"] }
module "app" {
  source   = "./app"
  for_each = toset(terraform_data.seed.output)
  net      = each.key
  name     = each.key
}
resource "terraform_data" "hosts" { count = length(terraform_data.seed.id) }
resource "terraform_data" "user" { input = terraform_data.hosts[*].id }
output "apps" { value = module.app }
"#,
    );
    project.write("app/main.tf", APP);
    project.purlin("init").succeeds();
    project.purlin("plan -allow-deferral -out=saved").succeeds();
    for (address, line) in [
        (
            "terraform_data.hosts[*]",
            "the count of terraform_data.hosts is unknown until apply (main.tf:8)",
        ),
        ("terraform_data.hosts[0]", "terraform_data.hosts[*] is deferred"),
        ("terraform_data.user", "it needs terraform_data.hosts, which waits for a later round"),
        ("module.app", "the for_each of module.app is unknown until apply (main.tf:4)"),
        ("output.apps", "the for_each of module.app is unknown until apply"),
    ] {
        let printed = project.purlin(&format!("why {address} saved")).succeeds().shows(line);
        printed.shows("because it uses terraform_data.seed.").shows("seed will be created");
    }
}
