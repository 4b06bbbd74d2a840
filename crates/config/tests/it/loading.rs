use std::sync::Arc;

use expect_test::expect;
use purlin_config::*;
use purlin_model::ModulePath;

use crate::Folder;

fn tree(config: &Config) -> Vec<String> {
    config.modules().map(|node| format!("{} {}", node.path, node.dir)).collect()
}

#[test]
fn sources_come_from_variables_locals_and_callers() {
    let main = r#"
        variable "flavour" { default = "B" }
        locals { source = "./${lower(var.flavour)}" }
        module "a" {
          source = local.source
          next   = "acme/net/aws"
        }"#;
    let middle = "variable \"next\" {}\nmodule \"b\" { source = var.next }";
    let folder = Folder::new(&[
        ("main.tf", main),
        ("b/main.tf", middle),
        ("vendor/acme/net/aws/main.tf", "module \"c\" { source = \"./sub/../leaf\" }"),
        ("vendor/acme/net/aws/leaf/main.tf", ""),
    ]);
    let expected = [
        " .",
        "module.a b",
        "module.a.module.b vendor/acme/net/aws",
        "module.a.module.b.module.c vendor/acme/net/aws/leaf",
    ];
    assert_eq!(tree(&folder.config()), expected);
}

#[test]
fn a_folder_is_parsed_once_however_often_it_is_called() {
    let calls: String =
        (0..50).map(|n| format!("module \"m{n}\" {{ source = \"./m\" }}\n")).collect();
    let config = Folder::new(&[("main.tf", &calls), ("m/main.tf", "locals { a = 1 }")]).config();
    assert_eq!(config.sources.files().len(), 2);
    let first = &config.root.children["m0"].module;
    assert!(config.root.children.values().all(|child| Arc::ptr_eq(&child.module, first)));
}

#[test]
fn large_folders_load_whole_and_in_order() {
    let padding = "# padding\n".repeat(5000);
    let files: Vec<_> =
        (10..30).map(|n| (format!("{n}.tf"), format!("{padding}locals {{ l{n} = 1 }}"))).collect();
    let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
    let config = Folder::new(&files).config();
    let places = config.root.module.locals.values().map(|local| config.sources.place(local.span));
    assert!(places.eq((10..30).map(|n| format!("{n}.tf:5001"))));
}

#[test]
fn files_are_chosen_and_overridden_by_name() {
    let variable = |default: &str| format!("variable \"v\" {{ default = \"{default}\" }}");
    let config = Folder::new(&[
        ("a_override.tf", &variable("first override")),
        ("main.tf", "broken {"),
        ("main.tofu", "variable \"v\" { sensitive = true }"),
        ("override.tf.json", r#"{"variable": {"v": {"default": "${last}"}}}"#),
        (".hidden.tf", "broken {"),
        ("main.tf~", "broken {"),
        ("folder.tf/inner.tf", "broken {"),
    ])
    .config();
    let variable = &config.root.module.variables["v"];
    assert_eq!((variable.default.clone(), variable.sensitive), (Some("${last}".into()), true));
}

#[test]
fn a_symbolic_link_leads_to_its_target() {
    let folder = Folder::new(&[
        ("main.tf", "module \"a\" { source = \"./link\" }"),
        ("deep/real/main.tf", "module \"b\" { source = \"../sibling\" }"),
        ("deep/sibling/main.tf", ""),
    ]);
    std::os::unix::fs::symlink("deep/real", folder.dir.path().join("link")).unwrap();
    assert_eq!(
        tree(&folder.config())[1..],
        ["module.a deep/real", "module.a.module.b deep/sibling"]
    );
}

#[test]
fn the_saved_form_loads_the_same_tree_and_holds_no_other_file() {
    let folder = Folder::new(&[
        ("main.tf", "module \"a\" { source = \"acme/net/aws\" }"),
        ("vendor/acme/net/aws/main.tf", "module \"b\" { source = \"./empty\" }\nlocals { x = 1 }"),
        ("vendor/acme/net/aws/empty/main.tf", ""),
        ("terraform.tfvars", "password = \"hunter2\""),
    ]);
    folder.files.read("terraform.tfvars").unwrap();
    let config = folder.config();
    assert!(config.saved_files().iter().all(|(_, text)| !text.contains("hunter2")));

    let saved = SavedFiles::new(&config.saved_files(), &config.module_dirs());
    let mut loader = Loader::new(LoadOptions { files: &saved, ..folder.options() });
    let again = loader.load(".", &mut &saved, &|_| Ok(None), &mut Default::default()).unwrap();
    assert_eq!(tree(&again), tree(&config));
    let span = |config: &Config| config.root.children["a"].module.locals["x"].span;
    assert_eq!(span(&again), span(&config));
}

#[test]
fn the_version_policy_can_turn_a_mismatch_into_a_warning() {
    let folder = Folder::new(&[("main.tf", "terraform { required_version = \"1.5.7\" }")]);
    let (_, problems) = folder.load(folder.options());
    assert!(problems[0].hint.as_ref().unwrap().contains("PURLIN_REQUIRED_VERSION=warn"));
    let (config, problems) =
        folder.load(LoadOptions { version_policy: VersionPolicy::Warn, ..folder.options() });
    assert!(config.is_some());
    assert_eq!(folder.describe(&problems), "main.tf:1: Warning: Unmet required_version\n");
}

#[test]
fn providers_are_inherited_passed_and_keyed() {
    let main = r#"
        terraform {
          required_providers {
            aws = { version = ">= 1.0" }
          }
        }
        provider "aws" {
          alias    = "regions"
          for_each = { east = 1 }
        }
        module "inherits" { source = "./m" }
        module "receives" {
          source    = "./m"
          providers = { aws = aws.regions["east"] }
        }"#;
    let child = r#"
        terraform {
          required_providers {
            aws = { version = "< 9.0" }
          }
        }
        resource "aws_vpc" "a" {}
        module "leaf" { source = "../leaf" }"#;
    let leaf =
        "provider \"tls\" { x = 1 }\nresource \"tls_key\" \"a\" {}\ndata \"aws_ami\" \"a\" {}";
    let config =
        Folder::new(&[("main.tf", main), ("m/main.tf", child), ("leaf/main.tf", leaf)]).config();
    let mut lines = String::new();
    for node in config.modules() {
        for resource in node.module.resources.values() {
            let found = config.resolve_provider(&node.path, &resource.provider).unwrap();
            let key = found.key.map(|(module, site, _)| (module == ModulePath::root(), site));
            lines += &format!("{} {}: {} {key:?}\n", node.path, resource.name, found.config);
        }
    }
    for (provider, constraints) in config.required_providers() {
        lines += &format!("{} \"{constraints}\"\n", provider.short());
    }
    expect![[r#"
        module.inherits aws_vpc.a: provider["registry.opentofu.org/hashicorp/aws"] None
        module.inherits.module.leaf data.aws_ami.a: provider["registry.opentofu.org/hashicorp/aws"] None
        module.inherits.module.leaf tls_key.a: module.inherits.module.leaf.provider["registry.opentofu.org/hashicorp/tls"] None
        module.receives aws_vpc.a: provider["registry.opentofu.org/hashicorp/aws"].regions Some((true, Call("receives")))
        module.receives.module.leaf data.aws_ami.a: provider["registry.opentofu.org/hashicorp/aws"].regions Some((true, Call("receives")))
        module.receives.module.leaf tls_key.a: module.receives.module.leaf.provider["registry.opentofu.org/hashicorp/tls"] None
        hashicorp/aws ">= 1.0.0, < 9.0.0"
        hashicorp/tls ""
    "#]].assert_eq(&lines);
}

#[test]
fn test_files_are_found_by_name_with_their_helpers_and_providers() {
    let helper = "run \"setup\" {\n module { source = \"./setup\" }\n}\nprovider \"tls\" {}";
    let folder = Folder::new(&[
        ("z.tftest.json", r#"{"run": {"a": {"command": "plan"}}}"#),
        ("checks/a.tftest.hcl", helper),
        ("checks/b.tftest.hcl", "shadowed {"),
        ("checks/b.tofutest.hcl", "mock_provider \"aws\" {}"),
        ("checks/deeper/c.tftest.hcl", "broken {"),
        ("tests/d.tftest.hcl", "broken {"),
        ("setup/main.tf", "resource \"random_id\" \"a\" {}"),
    ]);
    let tests = folder.tests("./checks/", &mut Default::default()).unwrap();
    let names: Vec<_> = tests.iter().map(|file| &file.name).collect();
    assert_eq!(names, ["checks/a.tftest.hcl", "checks/b.tofutest.hcl", "z.tftest.json"]);
    assert_eq!(tests[2].runs[0].command, TestCommand::Plan);
    let (helper, config) = tests[0].helpers().next().unwrap();
    assert_eq!((&*helper.path.0.join("."), &*config.root.dir), ("test.checks.a.setup", "setup"));
    let required = folder.config().required_providers_with(&tests);
    assert_eq!(Vec::from_iter(required.keys().map(|it| &*it.name)), ["random", "tls"]);
}

#[test]
fn a_file_that_one_comment_swallows_gets_a_warning() {
    let folder = Folder::new(&[("main.tf", "# Old line endings\rlocals { a = 1 }\r")]);
    let (_, problems) = folder.load(folder.options());
    assert_eq!(folder.describe(&problems), "Warning: Unsupported line endings\n");
}

#[test]
fn a_provider_can_be_named_null() {
    let main = r#"
        provider "null" {}
        provider "null" { alias = "other" }
        resource "null_resource" "a" { provider = null.other }
        resource "null_resource" "b" { provider = null }
        module "m" {
          source    = "./m"
          providers = { null = null.other, null.second = null }
        }"#;
    let child = r#"terraform {
          required_providers {
            null = { source = "hashicorp/null", configuration_aliases = [null.second] }
          }
        }"#;
    let config = Folder::new(&[("main.tf", main), ("m/main.tf", child)]).config();
    let chosen = config.root.module.resources.values().map(|it| it.provider.provider.to_string());
    assert!(chosen.eq(["null.other", "null"]));
}
