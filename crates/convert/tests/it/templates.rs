//! Templates, `when`, and the variables behind them.

use expect_test::expect;

use crate::{ONE_MACHINE, check, convert};

/// The value of the one argument `name` in the machines' module.
fn argument(resource: &str, name: &str) -> Option<String> {
    let main = format!(
        "params: {{p: x, n: 5}}
machines: {{a: {{addr: a.test, roles: [web, gpu-small, gpu]}}}}
resources: {{r: {{type: task, machine: a, {resource}}}}}"
    );
    let conversion = convert(&main).unwrap();
    let mut lines = conversion.files["modules/machine/main.tf"].lines();
    lines.find_map(|line| {
        let (left, value) = line.split_once(" = ")?;
        (left.trim() == name).then(|| value.to_owned())
    })
}

#[test]
fn templates_become_expressions() {
    let hash = format!("\"{}\"", blake3::hash(b"X"));
    for (template, expected) in [
        ("{{ params.p }}", "var.p"),
        ("${{params.n}} ${n}", r#""${"$"}${var.n} $${n}""#),
        ("{{ $labels.x }} {{params.p}} {{", r#""{{ $labels.x }} ${var.p} {{""#),
        ("{{machine.a.addr}}", "var.machines.a.address"),
        ("{{upper(trim(params.p))}}", "upper(trimspace(var.p))"),
        (r#"{{default(params.p, "a,b")}}"#, r#"coalesce(var.p, "a,b")"#),
        (r#"{{replace(params.p, "/a/", b)}}"#, r#"join("b", split("/a/", var.p))"#),
        (r#"{{split(params.p, ":")}}"#, r#"join(",", split(":", var.p))"#),
        ("{{env(HOME)}}", "var.env_home"),
        ("{{b3sum(upper(params.p))}}", &hash),
    ] {
        assert_eq!(argument(&format!("command: '{template}'"), "command").unwrap(), expected);
    }
}

#[test]
fn conditions_become_counts() {
    let printed_roles = r#""[${join(", ", formatlist("%q", var.machine.roles))}]""#;
    let by_substring = format!(r#"strcontains({printed_roles}, "gpu") ? 1 : 0"#);
    for (keys, expected) in [
        ("when: true", None),
        ("when: FALSE", Some("0")),
        ("when: a != a", Some("0")),
        (r#"when: '{{params.n}} == "5"'"#, Some(r#"var.n == "5" ? 1 : 0"#)),
        ("when: '{{params.p}}'", Some(r#"lower(var.p) == "true" ? 1 : 0"#)),
        (
            "when: '{{machine.roles}} contains web'",
            Some(r#"contains(var.machine.roles, "web") ? 1 : 0"#),
        ),
        ("when: '{{machine.roles}} contains gpu'", Some(&by_substring)),
        (
            "count: 2, arch: [aarch64], when: '{{machine.user}} != root'",
            Some(r#"var.machine.arch == "aarch64" && var.machine.user != "root" ? 2 : 0"#),
        ),
    ] {
        assert_eq!(
            argument(&format!("command: x, {keys}"), "count").as_deref(),
            expected,
            "{keys}"
        );
    }
}

#[test]
fn a_resource_whose_condition_is_broken_is_left_out() {
    for when in ["maybe", "'{{params.missing}} == x'", "'{{other}} != x'"] {
        assert_eq!(argument(&format!("command: x, when: {when}"), "command"), None, "{when}");
    }
}

#[test]
fn a_default_of_several_lines_calls_no_function() {
    let main = r#"params: {motd: "a\nb"}
resources: {r: {type: recipe, machine: a, recipe: site}}
--- recipes/site.yaml
recipe: {inputs: {motd: {type: string, default: "a\nb"}}}"#;
    let files = convert(&format!("{ONE_MACHINE}{main}")).unwrap().files;
    for name in ["variables.tf", "modules/site/variables.tf"] {
        assert!(files[name].contains(r#"default = "a\nb""#), "{}", files[name]);
    }
}

#[test]
fn values_from_outside_become_variables() {
    let main = r#"params: {count: 3, ratio: 1.10, country: no, list: [1], my-key: ''}
data:
  release: {type: file, value: VERSION, default: dev}
  commit: {type: command, value: git rev-parse HEAD}
resources:
  env:
    type: file
    machine: a
    path: /env
    content: "{{secrets.my-key}} {{data.release}} ENC[age,AAAAAAAAAAAAAAAAAAAAAAAA] ENC[age,...]"
outputs:
  url: {value: "https://{{secrets.my-key}}@{{machine.a.hostname}}", description: Where}
checks: {up: {machine: a, command: "true"}}"#;
    check(
        &format!("{ONE_MACHINE}{main}"),
        &["variables.tf", "main.tf", "resources"],
        expect![[r##"
            # Params, secrets and other values that come from outside.

            # NOT CONVERTED: params.list (forjar.yaml:4). It is not text, a number or a bool. Set the variable list.
            # NOT CONVERTED: data.commit (forjar.yaml:7). Purlin has no command data source. Set the variable commit.

            variable "count_2" {
              type    = string
              default = "3"
            }

            variable "ratio" {
              type    = string
              default = "1.1"
            }

            variable "country" {
              type    = string
              default = "no"
            }

            variable "list" {
              type = string
            }

            variable "my_key" {
              type    = string
              default = ""
            }

            locals {
              data_release = try(trimspace(file("VERSION")), "dev")
            }

            variable "commit" {
              description = "What forjar's command data source commit gave."
              type        = string
            }

            variable "my_key_2" {
              description = "The secret my-key."
              type        = string
              sensitive   = true
            }

            variable "decrypted" {
              description = "The plain text of a marker in resources.env.content."
              type        = string
              sensitive   = true
            }
            -----
            # test, converted from forjar.yaml.

            # NOT CONVERTED: checks (forjar.yaml:16). A machine_check can take a check's place, and fails its machine.

            locals {
              machines = {
                a = {
                  hostname = "a"
                  address  = "a.test"
                  user     = "root"
                  arch     = "x86_64"
                }
              }
            }

            module "machine" {
              source   = "./modules/machine"
              for_each = local.machines

              machine      = each.value
              decrypted    = var.decrypted
              my_key_2     = var.my_key_2
              data_release = local.data_release
            }

            output "url" {
              description = "Where"
              value       = "https://${var.my_key_2}@${local.machines.a.hostname}"
              sensitive   = true
            }
            -----
            # NOT CONVERTED: resources.env.content (forjar.yaml:13). Purlin does not decrypt its marker. Set the variable decrypted.
            resource "machine_file" "env" {
              host    = machine_host.this.id
              path    = "/env"
              content = "${var.my_key_2} ${var.data_release} ${var.decrypted} ENC[age,...]\n"
            }
            -----
            LeftOut forjar.yaml:4 params.list: It is not text, a number or a bool. Set the variable list.
            LeftOut forjar.yaml:7 data.commit: Purlin has no command data source. Set the variable commit.
            LeftOut forjar.yaml:13 resources.env.content: Purlin does not decrypt its marker. Set the variable decrypted.
            Differs forjar.yaml:13 resources.env.content: The secret my-key is now a variable: set TF_VAR_my_key_2.
            Differs forjar.yaml:15 outputs.url.value: The secret my-key is now a variable: set TF_VAR_my_key_2.
            LeftOut forjar.yaml:16 checks: A machine_check can take a check's place, and fails its machine.
        "##]],
    );
}
