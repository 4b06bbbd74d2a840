//! Each type, and what all types share.

use std::process::Command;

use expect_test::expect;

use crate::{ONE_MACHINE, check, check_resources, convert};

#[test]
fn files() {
    check_resources(
        r#"resources:
  plain: {type: file, machine: a, path: /a, content: one, owner: app, group: www, mode: 0640}
  block:
    type: file
    machine: a
    path: /b
    content: |
      if [ -n "${X}" ]; then
        echo 100%{x} \n
      EOT
  copied: {type: file, machine: a, path: /c, source: files/c, lifecycle: {ignore_drift: ["*"]}}
  folder: {type: file, machine: a, path: /d, state: directory, mode: "0700", content: null}
  link: {type: file, machine: a, path: /e, state: symlink, target: /d, owner: app}
  gone: {type: file, machine: a, path: /f, state: absent}
  decomposed: {type: file, machine: a, path: /g, content: "e\u0301"}"#,
        expect![[r#"
            resource "machine_file" "plain" {
              host    = machine_host.this.id
              path    = "/a"
              owner   = "app"
              group   = "www"
              mode    = "0640"
              content = "one\n"
            }

            resource "machine_file" "block" {
              host    = machine_host.this.id
              path    = "/b"
              content = <<-EOT2
                if [ -n "$${X}" ]; then
                  echo 100%%{x} \n
                EOT

              EOT2
            }

            # NOT CONVERTED: resources.copied.lifecycle.ignore_drift (forjar.yaml:14). A file that differs from its source is repaired.
            resource "machine_file" "copied" {
              host   = machine_host.this.id
              path   = "/c"
              source = "files/c"
            }

            resource "machine_directory" "folder" {
              host = machine_host.this.id
              path = "/d"
              mode = "0700"
            }

            # NOT CONVERTED: resources.link.owner (forjar.yaml:16). Purlin has no counterpart for this key, or forjar does not read it here.
            resource "machine_symlink" "link" {
              host   = machine_host.this.id
              path   = "/e"
              target = "/d"
            }

            resource "machine_file" "gone" {
              host  = machine_host.this.id
              path  = "/f"
              state = "absent"
            }

            resource "machine_file" "decomposed" {
              host           = machine_host.this.id
              path           = "/g"
              content_base64 = "ZcyBCg=="
            }
            -----
            LeftOut forjar.yaml:14 resources.copied.lifecycle.ignore_drift: A file that differs from its source is repaired.
            LeftOut forjar.yaml:16 resources.link.owner: Purlin has no counterpart for this key, or forjar does not read it here.
            Differs forjar.yaml:17 resources.gone.state: It removes a file or a link. For a folder, use machine_directory.
        "#]],
    );
}

#[test]
fn packages_services_and_users() {
    check_resources(
        r#"resources:
  pinned: {type: package, machine: a, provider: apt, packages: [jq], version: 1.10}
  newest: {type: package, machine: a, provider: apt, packages: [git, vim], state: latest}
  running: {type: service, machine: a, name: web, restart_on: [pinned], depends_on: [pinned, app]}
  stopped: {type: service, machine: a, name: old, state: stopped, enabled: false}
  at-boot: {type: service, machine: a, name: "it's", state: enabled}
  app:
    type: user
    machine: a
    name: app
    uid: 900
    system_user: true
    groups: [docker, adm]
    ssh_authorized_keys: [ssh-ed25519 AAAA one, ssh-ed25519 BBBB two]"#,
        expect![[r#"
            resource "machine_package" "pinned" {
              host    = machine_host.this.id
              manager = "apt"
              names   = ["jq"]
              version = "1.10"
            }

            resource "machine_package" "newest" {
              host    = machine_host.this.id
              manager = "apt"
              names   = ["git", "vim"]
              state   = "latest"
            }

            resource "machine_service" "running" {
              host    = machine_host.this.id
              name    = "web"
              state   = "running"
              enabled = true

              restart_on = [machine_package.pinned]

              depends_on = [
                machine_user.app,
                machine_exec.app-groups,
                machine_authorized_key.app-key,
                machine_authorized_key.app-key_2,
              ]
            }

            resource "machine_service" "stopped" {
              host    = machine_host.this.id
              name    = "old"
              state   = "stopped"
              enabled = false
            }

            resource "machine_exec" "at-boot" {
              host    = machine_host.this.id
              command = "systemctl enable 'it'\\''s'"
              check   = "systemctl is-enabled --quiet 'it'\\''s'"
            }

            resource "machine_user" "app" {
              host   = machine_host.this.id
              name   = "app"
              uid    = 900
              system = true
              groups = ["docker", "adm"]

              depends_on = [machine_exec.app-groups]
            }

            resource "machine_exec" "app-groups" {
              host    = machine_host.this.id
              command = "groupadd -f docker && groupadd -f adm"
              check   = "getent group docker adm"
            }

            resource "machine_authorized_key" "app-key" {
              host = machine_host.this.id
              user = "app"
              key  = "ssh-ed25519 AAAA one"

              depends_on = [machine_user.app]
            }

            resource "machine_authorized_key" "app-key_2" {
              host = machine_host.this.id
              user = "app"
              key  = "ssh-ed25519 BBBB two"

              depends_on = [machine_user.app]
            }
            -----
            Differs forjar.yaml:17 resources.app.ssh_authorized_keys: The user's other keys stay. forjar replaces the whole file.
        "#]],
    );
}

#[test]
fn cron_mounts_and_the_firewall() {
    check_resources(
        r#"resources:
  job: {type: cron, machine: a, name: job, schedule: "@daily", command: "backup\n"}
  share: {type: mount, machine: a, path: /mnt/x, source: "nas:/x"}
  ssh: {type: network, machine: a, port: 22, name: "admins' door", from: 10.0.0.0/8}
  ports: {type: network, machine: a, port: "{{item}}", protocol: udp, for_each: [53, 123]}
  range: {type: network, machine: a, port: "1000:2000", from: any, state: absent}
  none: {type: network, machine: a, port: 0, action: deny}
  web: {type: network, machine: a, port: "80,443"}"#,
        expect![[r#"
            resource "machine_cron" "job" {
              host     = machine_host.this.id
              name     = "job"
              user     = "root"
              schedule = "@daily"
              command  = "backup"
            }

            resource "machine_mount" "share" {
              host    = machine_host.this.id
              path    = "/mnt/x"
              source  = "nas:/x"
              fstype  = "auto"
              options = "defaults"
            }

            resource "machine_firewall_rule" "ssh" {
              host = machine_host.this.id
              name = "admins_ door"
              port = "22"
              from = "10.0.0.0/8"
            }

            resource "machine_firewall_rule" "ports" {
              for_each = toset(["53", "123"])

              host     = machine_host.this.id
              name     = "ports ${each.key} udp"
              port     = each.key
              protocol = "udp"
            }

            resource "machine_firewall_rule" "range" {
              host  = machine_host.this.id
              name  = "range"
              port  = "1000-2000"
              state = "absent"
            }

            # NOT CONVERTED: resources.none (forjar.yaml:10). A firewall rule takes one port from 1 to 65535, or one range.

            # NOT CONVERTED: resources.web (forjar.yaml:11). A firewall rule takes one port from 1 to 65535, or one range.
            -----
            Differs forjar.yaml:5 resources.job: Delete the lines that forjar put in the crontab: they stay active.
            Differs forjar.yaml:7 resources.ssh: forjar also turns ufw on, which closes other ports. Purlin does not.
            Differs forjar.yaml:8 resources.ports: forjar also turns ufw on, which closes other ports. Purlin does not.
            Differs forjar.yaml:9 resources.range: forjar also turns ufw on, which closes other ports. Purlin does not.
            LeftOut forjar.yaml:10 resources.none: A firewall rule takes one port from 1 to 65535, or one range.
            LeftOut forjar.yaml:11 resources.web: A firewall rule takes one port from 1 to 65535, or one range.
        "#]],
    );
}

#[test]
fn tasks() {
    check_resources(
        r#"resources:
  build: {type: task, machine: a, command: make, working_dir: /src, completion_check: test -e out}
  slow: {type: task, machine: a, command: "a\nb", timeout: 90, triggers: [build]}
  steps:
    type: task
    machine: a
    task_mode: pipeline
    stages:
      - {name: test, command: make test, gate: true}
      - {name: ship, command: make ship, outputs: [out]}
  daemon: {type: task, machine: a, task_mode: service, command: serve}"#,
        expect![[r#"
            resource "machine_exec" "build" {
              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              working_dir = "/src"
              command     = "make"
              check       = "test -e out"
            }

            resource "machine_exec" "slow" {
              host        = machine_host.this.id
              interpreter = ["bash"]
              timeout     = "90s"
              command = chomp(<<-EOT
                a
                b
              EOT
              )

              triggers = [machine_exec.build]
            }

            # NOT CONVERTED: resources.steps.stages.outputs (forjar.yaml:13). Purlin has no counterpart for this key, or forjar does not read it here.
            resource "machine_exec" "steps" {
              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              command     = <<-EOT
                # Stage test
                (
                set +euo pipefail
                make test
                )
                # Stage ship
                make ship
              EOT
            }

            # NOT CONVERTED: resources.daemon (forjar.yaml:14). Purlin supervises no process. Write a unit file and a machine_service.
            -----
            Differs forjar.yaml:5 resources.build.completion_check: When it passes, the task is skipped. forjar runs it anyway.
            LeftOut forjar.yaml:13 resources.steps.stages.outputs: Purlin has no counterpart for this key, or forjar does not read it here.
            LeftOut forjar.yaml:14 resources.daemon: Purlin supervises no process. Write a unit file and a machine_service.
        "#]],
    );
}

#[test]
fn a_failed_gate_stops_a_task_with_a_timeout() {
    let run = |gate: &str| {
        let main = format!(
            "{ONE_MACHINE}resources:
  t: {{type: task, machine: a, task_mode: dispatch, timeout: 9, command: 'false; echo ran',
    quality_gate: {{command: '{gate}'}}}}"
        );
        let module = &convert(&main).unwrap().files["modules/machine/main.tf"];
        assert!(module.contains(r#"interpreter = ["bash"]"#), "{module}");
        let script = module.split("EOT\n").nth(1).unwrap();
        let output = Command::new("bash").args(["-c", script]).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(run("false; true"), (true, "ran\n".to_owned()));
    assert_eq!(run("true; false"), (false, String::new()));
}

#[test]
fn a_trigger_by_one_copy_keeps_the_dependency_on_the_others() {
    let main = format!(
        "{ONE_MACHINE}resources:
  conf: {{type: file, machine: a, path: '/c/{{{{index}}}}', count: 2}}
  load: {{type: task, machine: a, command: load, depends_on: [conf], triggers: [conf-0]}}"
    );
    let module = &convert(&main).unwrap().files["modules/machine/main.tf"];
    assert!(module.contains("triggers = [machine_file.conf[0]]"), "{module}");
    assert!(module.contains("depends_on = [machine_file.conf]"), "{module}");
}

#[test]
fn copies_and_links_to_them() {
    check_resources(
        r#"resources:
  shard: {type: file, machine: a, state: directory, path: "/s/{{index}}", count: 3}
  conf: {type: file, machine: a, path: "/c/{{item}}", for_each: [x, y], depends_on: [shard-1]}
  load:
    type: task
    machine: a
    command: "load {{item}}"
    for_each: [x, y]
    depends_on: ["conf-{{item}}", shard]
    triggers: ["conf-{{item}}"]
  first: {type: task, machine: a, command: "true", triggers: [conf-x]}"#,
        expect![[r#"
            resource "machine_directory" "shard" {
              count = 3

              host = machine_host.this.id
              path = "/s/${count.index}"
            }

            resource "machine_file" "conf" {
              for_each = toset(["x", "y"])

              host = machine_host.this.id
              path = "/c/${each.key}"

              depends_on = [machine_directory.shard]
            }

            resource "machine_exec" "load" {
              for_each = toset(["x", "y"])

              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              command     = "load ${each.key}"

              triggers = [machine_file.conf[each.key]]

              depends_on = [machine_directory.shard, machine_file.conf]
            }

            resource "machine_exec" "first" {
              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              command     = "true"

              triggers = [machine_file.conf["x"]]
            }
            -----
        "#]],
    );
}

#[test]
fn what_is_left_out_is_marked_and_keeps_the_order_of_the_rest() {
    check_resources(
        r#"resources:
  first: {type: task, machine: a, command: one, triggers: [last], tags: [x, y], store: false}
  box: {type: docker, machine: a, image: i, depends_on: [first]}
  tool: {type: package, machine: a, provider: cargo, packages: [rg]}
  last:
    type: task
    machine: a
    command: two
    depends_on: [box]
    pre_apply: guard
    comand: typo
    lifecycle: {prevent_destroy: true, ignore_drift: [command, mode]}"#,
        expect![[r##"
            # tags: x, y
            # NOT CONVERTED: resources.first.triggers (forjar.yaml:5). last is applied later.
            resource "machine_exec" "first" {
              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              command     = "one"
            }

            # NOT CONVERTED: resources.box (forjar.yaml:6). Purlin has no counterpart for the type docker.

            # NOT CONVERTED: resources.tool (forjar.yaml:7). Purlin installs no packages with cargo.

            # NOT CONVERTED: resources.last.lifecycle.ignore_drift (forjar.yaml:15). The resource does not set "mode".
            # NOT CONVERTED: resources.last.pre_apply (forjar.yaml:13). Hooks will not run. Use a machine_exec with triggers, or a step around the apply.
            # NOT CONVERTED: resources.last.comand (forjar.yaml:14). Purlin has no counterpart for this key, or forjar does not read it here.
            # NOT CONVERTED: resources.last.depends_on (forjar.yaml:12). It no longer waits for box, which is left out.
            resource "machine_exec" "last" {
              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              command     = "two"

              depends_on = [machine_exec.first]

              lifecycle {
                prevent_destroy = true
                ignore_changes  = [command]
              }
            }
            -----
            LeftOut forjar.yaml:5 resources.first.triggers: last is applied later.
            Differs forjar.yaml:5 resources.first.tags: It is kept as a comment. -target selects resources.
            LeftOut forjar.yaml:6 resources.box: Purlin has no counterpart for the type docker.
            LeftOut forjar.yaml:7 resources.tool: Purlin installs no packages with cargo.
            LeftOut forjar.yaml:12 resources.last.depends_on: It no longer waits for box, which is left out.
            LeftOut forjar.yaml:13 resources.last.pre_apply: Hooks will not run. Use a machine_exec with triggers, or a step around the apply.
            LeftOut forjar.yaml:14 resources.last.comand: Purlin has no counterpart for this key, or forjar does not read it here.
            Differs forjar.yaml:15 resources.last.lifecycle.ignore_drift: It becomes ignore_changes, which also ignores edits of the configuration.
            LeftOut forjar.yaml:15 resources.last.lifecycle.ignore_drift: The resource does not set "mode".
        "##]],
    );
}

#[test]
fn ids_that_look_alike_get_names_of_their_own() {
    check_resources(
        r#"resources:
  a.b: {type: task, machine: a, command: one}
  a_b: {type: task, machine: a, command: two, depends_on: [a.b]}
  "1\n}": {type: gpu, machine: a}
  2nd: {type: task, machine: a, command: three, depends_on: [a_b]}"#,
        expect![[r#"
            resource "machine_exec" "a_b" {
              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              command     = "one"
            }

            resource "machine_exec" "a_b_2" {
              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              command     = "two"

              depends_on = [machine_exec.a_b]
            }

            # NOT CONVERTED: resources.1
            # } (forjar.yaml:7). Purlin has no counterpart for the type gpu.

            resource "machine_exec" "_2nd" {
              host        = machine_host.this.id
              interpreter = ["bash", "-euo", "pipefail"]
              command     = "three"

              depends_on = [machine_exec.a_b_2]
            }
            -----
            LeftOut forjar.yaml:7 resources.1
            }: Purlin has no counterpart for the type gpu.
        "#]],
    );
}

#[test]
fn recipes_are_modules() {
    let main = r#"params: {root: /srv}
resources:
  base: {type: task, machine: a, command: prepare}
  blog: {type: recipe, machine: a, recipe: site, inputs: {version: "{{secrets.v}}", tls: true}}
  shop: {type: recipe, machine: a, recipe: site, inputs: {version: "2", extra: 1}, depends_on: [blog]}
--- recipes/site.yaml
recipe:
  name: site
  inputs:
    version: {type: string}
    tls: {type: bool, default: false}
    dir: {type: string, default: "{{params.root}}/www"}
resources:
  page: {type: file, path: "{{inputs.dir}}/v", content: "{{inputs.version}}", depends_on: [base]}
  cert: {type: task, command: renew, when: "{{inputs.tls}} == true", triggers: [page]}
  logs: {type: recipe, recipe: logs}
--- recipes/logs.yaml
recipe:
  name: logs
  inputs:
    days: {type: int, default: 7, min: 1}
resources:
  trim: {type: task, command: "trim {{params.root}} {{inputs.days}}"}"#;
    let files = ["resources", "modules/site/main.tf", "modules/logs/variables.tf"];
    check(
        &format!("{ONE_MACHINE}{main}"),
        &files,
        expect![[r#"
        resource "machine_exec" "base" {
          host        = machine_host.this.id
          interpreter = ["bash", "-euo", "pipefail"]
          command     = "prepare"
        }

        module "blog" {
          source = "../site"

          host      = machine_host.this.id
          root      = var.root
          version_2 = var.v
          tls       = true
          dir       = "${var.root}/www"

          depends_on = [machine_exec.base]
        }

        # NOT CONVERTED: resources.shop.inputs.extra (forjar.yaml:8). The recipe has no such input.
        module "shop" {
          source = "../site"

          host      = machine_host.this.id
          root      = var.root
          version_2 = "2"
          dir       = "${var.root}/www"

          depends_on = [machine_exec.base, module.blog]
        }
        -----
        # The recipe site.

        resource "machine_file" "page" {
          host    = var.host
          path    = "${var.dir}/v"
          content = "${var.version_2}\n"
        }

        resource "machine_exec" "cert" {
          count = tostring(var.tls) == "true" ? 1 : 0

          host        = var.host
          interpreter = ["bash", "-euo", "pipefail"]
          command     = "renew"

          triggers = [machine_file.page]
        }

        module "logs" {
          source = "../logs"

          host = var.host
          root = var.root
        }
        -----
        variable "host" {
          description = "The id of a machine_host."
          type        = string
        }

        variable "root" {
          type = string
        }

        variable "days" {
          type    = number
          default = 7

          validation {
            condition     = var.days >= 1
            error_message = "The input days must be at least 1."
          }
        }
        -----
        Differs forjar.yaml:7 resources.blog.inputs.version: The secret v is now a variable: set TF_VAR_v.
        LeftOut forjar.yaml:8 resources.shop.inputs.extra: The recipe has no such input.
    "#]],
    );
}
