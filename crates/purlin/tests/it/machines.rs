//! The `machine` provider on local hosts, confined to a scratch folder.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::support::{PURLIN, Printed, Project, wait_until};

const HOST: &str = r#"
locals {
  root = "${abspath(path.module)}/host"
  host = machine_host.here.id
}
variable "v" { default = "one" }
variable "label" { default = "here" }
resource "machine_host" "here" {
  transport    = "local"
  address      = var.label
  lock_file    = "${abspath(path.module)}/lock"
  lock_timeout = "0s"
}
"#;

const FILE: &str = r#"
resource "machine_file" "a" {
  host    = local.host
  path    = "${local.root}/a"
  content = "${var.v}\n"
}
"#;

fn project(resources: &str) -> Project {
    let project = Project::new(HOST);
    project.write("resources.tf", resources);
    project
}

#[track_caller]
fn apply(project: &Project, flags: &str) -> Printed {
    let printed = project.purlin(&format!("apply -auto-approve {flags}")).succeeds();
    project.purlin(&format!("plan -detailed-exitcode {flags}")).succeeds();
    printed
}

fn entries(project: &Project, folder: &str) -> Vec<String> {
    let names = fs::read_dir(project.path(folder)).unwrap().map(|it| it.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// Puts a script before the real programs, and gives the value for `PATH`.
fn program(project: &Project, name: &str, script: &str) -> String {
    project.write("script", format!("#!/bin/sh\n{script}\n"));
    // Written by another process, so that no sibling test's child holds it open.
    project.program("install", &format!("-D script bin/{name}")).succeeds();
    format!("{}:/usr/bin:/bin", project.path("bin").display())
}

#[test]
fn any_path_and_content_is_made_repaired_and_removed() {
    let names = ["it's", "a b", "$(touch x)", "new\nline", "-n", "back\\slash", "*", "é%s"];
    let project = project(
        r#"
        locals { names = toset(jsondecode(file("names.json"))) }
        resource "machine_directory" "d" {
          host = local.host
          path = local.root
          mode = "750"
        }
        resource "machine_file" "f" {
          for_each = local.names
          host     = local.host
          path     = "${local.root}/${each.key}"
          content  = "${each.key}\u0000'\"`{{ $x }}"
          mode     = "0640"
          validate = "test -s '%s'"
        }
        resource "machine_symlink" "l" {
          for_each = local.names
          host     = local.host
          path     = "${local.root}/${each.key}.link"
          target   = each.key
        }"#,
    );
    project.write("names.json", serde_json::to_string(&names).unwrap());
    let check = || {
        for name in names {
            let link = format!("host/{name}.link");
            assert_eq!(project.read(&link), format!("{name}\0'\"`{{{{ $x }}}}"));
            assert_eq!(fs::metadata(project.path(&link)).unwrap().mode() & 0o7777, 0o640);
        }
        assert_eq!(entries(&project, "host").len(), 2 * names.len());
    };
    apply(&project, "");
    check();
    project.write("host/it's", "edited");
    fs::remove_file(project.path("host/new\nline")).unwrap();
    project.program("chmod", "600 host/-n").succeeds();
    project.program("ln", "-sfn elsewhere 'host/a b.link'").succeeds();
    apply(&project, "").shows("edited").shows("1 added, 3 changed");
    check();
    project.purlin("destroy -auto-approve").succeeds().hides("Warning");
    assert!(!project.path("host").exists());
}

#[test]
fn a_large_source_arrives_whole_and_is_held_to_the_plan() {
    let project = project(&FILE.replace("content = \"${var.v}\\n\"", "source = \"blob\""));
    let blob: Vec<u8> = (0..300_000u32).map(|it| (it % 251) as u8).collect();
    project.write("blob", &blob);
    apply(&project, "");
    assert!(fs::read(project.path("host/a")).unwrap() == blob);
    project.write("blob", "second");
    project.purlin("plan -out=saved").succeeds();
    project.write("blob", "third");
    project.purlin("apply saved").fails_with("Source changed since the plan");
    apply(&project, "");
    assert_eq!(project.read("host/a"), "third");
}

#[test]
fn a_refused_write_leaves_the_file_and_nothing_else() {
    let project = project(&FILE.replace("\n}", "\n validate = \"! grep bad %s\"\n}"));
    apply(&project, "");
    project.purlin("apply -auto-approve -var v=bad").fails_with("failed validation");
    assert_eq!(project.read("host/a"), "one\n");

    project.purlin("plan -var v=two -out=saved").succeeds();
    project.write("host/a", "by hand");
    project.purlin("apply saved").fails_with("File changed since the plan");
    assert_eq!(project.read("host/a"), "by hand");

    fs::rename(project.path("host/a"), project.path("other")).unwrap();
    symlink("../other", project.path("host/a")).unwrap();
    project.purlin("apply -auto-approve").fails_with("is a symlink");
    assert_eq!(entries(&project, "host"), ["a"]);
    assert_eq!(project.read("other"), "by hand");
}

#[test]
fn secrets_stay_out_of_state_and_output() {
    let project = project(
        r#"
        variable "secret" {
          default   = "hunter2"
          ephemeral = true
        }
        resource "machine_file" "a" {
          host               = local.host
          path               = "${local.root}/a"
          content_wo         = var.secret
          content_wo_version = var.v
        }
        resource "machine_file" "b" {
          host    = local.host
          path    = "${local.root}/b"
          content = sensitive("")
        }
        resource "machine_exec" "masked" {
          count          = var.v == "fail" ? 1 : 0
          host           = local.host
          command        = "echo token=$TOKEN; exit 3"
          environment_wo = { TOKEN = var.secret }
        }
        resource "machine_exec" "withheld" {
          count   = var.v == "fail" ? 1 : 0
          host    = local.host
          command = "echo ${sensitive("swordfish")}; exit 3"
        }"#,
    );
    // The BLAKE3 hash of nothing begins so.
    apply(&project, "").hides("hunter2").hides("af1349b9");
    project.write("host/a", "hunter3");
    apply(&project, "").hides("hunter").shows("1 changed");
    apply(&project, "-var secret=other").shows("0 changed");
    assert_eq!(project.read("host/a"), "hunter2");
    apply(&project, "-var secret=other -var v=two");
    assert_eq!(project.read("host/a"), "other");
    let failed = project.purlin("apply -auto-approve -var v=fail").fails_with("token=(sensitive)");
    assert!(!failed.stderr.lines().any(|line| line.trim_matches(['│', ' ']) == "swordfish"));
    failed.shows("withheld, since");
    assert!(!project.read("terraform.tfstate").contains("hunter"));
}

#[test]
fn a_renamed_block_keeps_its_file_and_absent_removes_a_strangers() {
    let project = project(FILE);
    apply(&project, "");
    project.write("resources.tf", FILE.replace("\"a\"", "\"b\""));
    apply(&project, "");
    assert_eq!(project.read("host/a"), "one\n");
    project.write("host/x", "");
    project.write("resources.tf", FILE.replace("/a\"", "/x\"\n state = \"absent\""));
    apply(&project, "");
    assert!(entries(&project, "host").is_empty());
    project.write("host/x", "");
    project.purlin("plan -detailed-exitcode").exits(2);
    project.purlin("destroy -auto-approve").succeeds();
    assert_eq!(entries(&project, "host"), ["x"]);
}

#[test]
fn imports_and_data_sources_read_the_host() {
    let project = project(&format!(
        r#"{FILE}
        import {{
          to = machine_file.a
          id = "${{local.host}}:${{local.root}}/a"
        }}
        data "machine_file" "it" {{
          for_each = toset(["a", "none"])
          host     = local.host
          path     = "${{local.root}}/${{each.key}}"
        }}
        data "machine_facts" "it" {{ host = local.host }}
        output "seen" {{
          value = [data.machine_file.it["a"].content, data.machine_file.it["none"].exists, data.machine_facts.it.cpus > 0]
        }}"#
    ));
    project.write("host/a", "one\n");
    let printed = project.purlin("apply -auto-approve").succeeds();
    printed.shows("1 imported, 1 added, 0 changed");
    let seen = project.purlin("output -json seen").succeeds().json();
    assert_eq!(seen, serde_json::json!(["one\n", false, true]));
}

#[test]
fn commands_follow_their_checks_and_a_gate_follows_its_dependencies() {
    let project = project(&format!(
        r#"{FILE}
        resource "machine_exec" "e" {{
          host    = local.host
          command = "echo run >>log; touch done"
          check   = "test -e done"
          destroy = "echo undo >>log"
        }}
        resource "machine_check" "c" {{
          host       = local.host
          command    = "echo try >>tries; ! grep bad host/a"
          retries    = 2
          interval   = "1ms"
          depends_on = [machine_file.a]
        }}"#
    ));
    apply(&project, "");
    fs::remove_file(project.path("done")).unwrap();
    apply(&project, "");
    assert_eq!(project.read("tries").lines().count(), 1);
    for tries in [4, 7] {
        project.purlin("apply -auto-approve -var v=bad").fails_with("Check failed 3 times");
        assert_eq!(project.read("tries").lines().count(), tries);
    }
    project.purlin("destroy -auto-approve").succeeds();
    assert_eq!(project.read("log"), "run\nrun\nundo\n");
}

#[test]
fn an_apply_locks_the_host_until_an_interrupt_ends_its_command() {
    let project = project(
        r#"resource "machine_exec" "e" {
          host    = local.host
          command = "touch reached; sleep 600"
        }"#,
    );
    let mut first = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    project.purlin("apply -auto-approve -state=other.tfstate").fails_with("Host is locked");
    first.signal(libc::SIGINT);
    first.exits(1);
    wait_until("the lock", || {
        project.program("flock", "-n lock true").spawn().output().status.success()
    });
}

#[test]
fn a_restart_is_due_until_it_has_happened() {
    let project = project(&format!(
        r#"{FILE}
        resource "machine_service" "s" {{
          host       = local.host
          name       = "purlin-test"
          restart_on = [machine_file.a.content_hash]
        }}"#
    ));
    let systemctl = r#"case $2 in
        show) printf 'LoadState=loaded\nActiveState=active\nUnitFileState=enabled\n' ;;
        restart) [ ! -e broken ] && cat host/a >>restarts ;;
        esac"#;
    let path = program(&project, "systemctl", systemctl);
    let run = || project.purlin("apply -auto-approve").env("PATH", &path);
    run().succeeds();
    project.write("host/a", "drift");
    project.write("broken", "");
    run().fails_with("Cannot change the service");
    fs::remove_file(project.path("broken")).unwrap();
    run().succeeds().shows("1 changed");
    run().succeeds().shows("No changes");
    assert_eq!(project.read("restarts"), "one\none\n");
}

/// Each "host" is a folder that has to exist, and is reached through a stand-in for `ssh`.
fn remote_project() -> (Project, String) {
    let project = Project::new(
        r#"
        variable "hosts" { default = { a = "a1", b = "b1" } }
        variable "v" { default = "one" }
        resource "terraform_data" "server" {
          for_each = var.hosts
          input    = each.value
        }
        resource "machine_host" "h" {
          for_each  = var.hosts
          address   = each.key == "a" ? terraform_data.server[each.key].output : each.value
          lock_file = "${abspath(path.module)}/lock"
        }
        locals { ids = { for key, host in machine_host.h : key => host.id } }
        resource "machine_exec" "e" {
          for_each = var.hosts
          host     = local.ids[each.key]
          command  = "echo ${var.v} >made"
          check    = "grep ${var.v} made"
          destroy  = "rm made"
        }
        resource "machine_exec" "after" {
          for_each = var.hosts
          host     = machine_exec.e[each.key].host
          command  = "touch after"
          check    = "test -e after"
          destroy  = "rm after"
        }"#,
    );
    let ssh =
        r#"while [ "$1" != -- ]; do shift; done; echo "$2" >>logins; cd "$2" && exec sh -c "$3""#;
    let path = program(&project, "ssh", ssh);
    ["a1", "b1"].iter().for_each(|host| fs::create_dir(project.path(host)).unwrap());
    project.purlin("apply -auto-approve").env("PATH", &path).succeeds();
    (project, path)
}

#[test]
fn an_unreachable_host_is_never_clean_and_holds_up_no_other() {
    let (project, path) = remote_project();
    let run = |line: &str| project.purlin(line).env("PATH", &path);
    fs::remove_file(project.path("logins")).unwrap();
    run("apply -auto-approve -var v=two").succeeds();
    assert_eq!(project.read("logins").lines().count(), 2);

    fs::rename(project.path("b1"), project.path("away")).unwrap();
    for line in ["plan -var v=two", "plan -refresh-only", "apply -auto-approve -var v=two"] {
        run(line).fails_with("Host unreachable").hides("No changes");
    }
    fs::remove_file(project.path("a1/after")).unwrap();
    run("apply -auto-approve -var v=three").fails_with("ssh://b1");
    assert_eq!(entries(&project, "a1"), ["after", "made"]);
    assert_eq!(project.read("a1/made"), "three\n");
    run("destroy -auto-approve").fails_with("ssh://b1");
    assert!(entries(&project, "a1").is_empty());

    fs::rename(project.path("away"), project.path("b1")).unwrap();
    run("destroy -auto-approve").succeeds();
    assert!(entries(&project, "b1").is_empty());
}

#[test]
fn objects_follow_their_host_to_another_address() {
    let (project, path) = remote_project();
    let run = |line: &str, hosts: &str| {
        project.purlin(line).env("PATH", &path).env("TF_VAR_hosts", hosts).succeeds()
    };
    project.write("types_override.tf", "variable \"hosts\" { type = map(string) }");
    // The new address of `a` is unknown in the plan, and that of `b` is known.
    for (from, to) in [("a1", "a2"), ("b1", "b2")] {
        fs::rename(project.path(from), project.path(to)).unwrap();
    }
    run("plan -out=saved", r#"{ a = "a2", b = "b2" }"#).shows("0 to add").shows("0 to destroy");
    run("apply saved", r#"{ a = "a2", b = "b2" }"#);
    run("plan -detailed-exitcode", r#"{ a = "a2", b = "b2" }"#);

    fs::rename(project.path("b2"), project.path("b3")).unwrap();
    run("plan -destroy -out=saved", r#"{ a = "a2", b = "b3" }"#);
    run("apply saved", r#"{ a = "a2", b = "b3" }"#);
    assert!(entries(&project, "a2").is_empty() && entries(&project, "b3").is_empty());
}

#[test]
fn mistakes_are_found_without_a_host() {
    let cases = [
        ("host", "", "Set address"),
        ("host", "address = \"-oProxyCommand=x\"", "a host name"),
        ("file", "path = \"etc/a\"", "an absolute path"),
        ("file", "path = \"/a\"\n mode = \"rw\"", "an octal mode"),
        ("file", "path = \"/a\"\n content = \"\"\n source = \"b\"", "Only one of"),
        ("package", "name = \"sudo-\"", "the name of a package"),
        ("cron", "name = \"a\"\n schedule = \"* *\"\n command = \"b\"", "five fields"),
        ("authorized_key", "user = \"a\"\n key = \"ssh-rsa x\"", "one public key"),
        ("firewall_rule", "name = \"a\"\n port = \"9-1\"", "a range"),
    ];
    let block = |((kind, body, _), number): (&(&str, &str, &str), u32)| {
        let host = if *kind == "host" { "" } else { "host = local.host" };
        format!("resource \"machine_{kind}\" \"r{number}\" {{\n {host}\n {body}\n}}\n")
    };
    let project = project(&String::from_iter(cases.iter().zip(0..).map(block)));
    let printed = project.purlin("validate").fails_with("resources.tf");
    cases.iter().fold(printed, |printed, (.., message)| printed.shows(message));
}

#[test]
fn an_address_in_place_of_a_hosts_id_fails_the_plan() {
    let project = project(&FILE.replace("local.host", "machine_host.here.address"));
    project.purlin("plan").fails_with("the id of a machine_host");
}

#[test]
fn a_file_whose_content_was_never_managed_outlives_its_block() {
    let project = project(
        r#"resource "machine_file" "it" {
          for_each = toset(["theirs", "ours"])
          host     = local.host
          path     = "${local.root}/${each.key}"
          mode     = "600"
        }"#,
    );
    project.write("host/theirs", "precious");
    apply(&project, "");
    project.purlin("destroy -auto-approve").succeeds().shows("File is not empty");
    assert_eq!(entries(&project, "host"), ["theirs"]);
}

#[test]
fn a_renamed_block_keeps_its_directory_even_if_the_old_one_goes_first() {
    let block = r#"resource "machine_directory" "old" {
          host          = local.host
          path          = local.root
          force_destroy = true
        }
        "#;
    let project = project(block);
    apply(&project, "");
    project.write("host/data", "precious");
    let slow = r#"resource "terraform_data" "slow" {
          provisioner "local-exec" { command = "sleep 0.5" }
        }"#;
    let renamed = block.replace("\"old\" {", "\"new\" {\ndepends_on = [terraform_data.slow]");
    project.write("resources.tf", renamed + slow);
    apply(&project, "");
    assert_eq!(project.read("host/data"), "precious");
    project.purlin("apply -auto-approve -replace=machine_directory.new").succeeds();
    assert!(entries(&project, "host").is_empty());
}

#[test]
fn many_hosts_share_one_reading_of_a_source_and_get_the_open_files_they_need() {
    // The kernel gives this file new content at each reading.
    let project = Project::new(
        r#"resource "machine_host" "h" {
          count     = 30
          transport = "local"
          address   = "h${count.index}"
          lock_file = abspath("lock")
        }
        resource "machine_file" "f" {
          count  = 30
          host   = machine_host.h[count.index].id
          path   = abspath("host/${count.index}")
          source = var.source_path
        }
        variable "source_path" { default = "main.tf" }
        output "hashes" { value = length(distinct(machine_file.f[*].content_hash)) }"#,
    );
    let limited = format!("-c 'ulimit -Sn 64; exec \"$0\" apply -auto-approve' {PURLIN}");
    project.program("sh", &limited).succeeds();
    let plan = project.purlin("plan -var source_path=/proc/sys/kernel/random/uuid").succeeds();
    plan.shows("30 to change").hides("hashes");
}

#[test]
fn an_interpreter_may_end_in_joined_options() {
    let project = project(
        r#"resource "machine_exec" "e" {
          host        = local.host
          interpreter = ["sh", "-ec"]
          command     = "touch before; false; touch after"
        }"#,
    );
    project.purlin("apply -auto-approve").fails_with("exited with status 1");
    assert!(project.path("before").exists() && !project.path("after").exists());
}

#[test]
fn forbidding_another_path_spares_the_old_one() {
    let project = project(&FILE.replace("/a\"", "/${var.v}\"\n state = \"absent\""));
    apply(&project, "");
    project.write("host/one", "allowed now");
    apply(&project, "-var v=two");
    assert_eq!(entries(&project, "host"), ["one"]);
}

#[test]
fn blocks_that_want_different_things_of_one_path_are_named() {
    let (text, absent) = ("content = \"a\"", "state = \"absent\"");
    for ([one, other], difference) in [
        ([("file", text), ("file", "content = \"b\"")], Some("content_hash")),
        ([("file", text), ("file", absent)], Some("state")),
        ([("file", text), ("directory", "")], Some("type")),
        ([("directory", "mode = \"700\""), ("directory", "mode = \"755\"")], Some("mode")),
        ([("directory", "mode = \"700\""), ("directory", "mode = \"0700\"")], None),
        ([("file", text), ("file", "content_base64 = \"YQ==\"\nmode = \"600\"")], None),
        ([("symlink", "target = \"b\""), ("directory", absent)], None),
        (
            [
                ("package", "names = [\"a\", \"b\"]"),
                ("package", "name = \"b\"\nstate = \"absent\""),
            ],
            Some("state"),
        ),
        (
            [
                ("package", "names = [\"a\", \"b\"]"),
                ("package", "name = \"b\"\nstate = \"latest\""),
            ],
            None,
        ),
    ] {
        let block = |name: &str, (kind, rest): (&str, &str)| {
            let path = if kind == "package" { "" } else { "path = \"${local.root}/a\"" };
            format!(
                "resource \"machine_{kind}\" \"{name}\" {{\nhost = local.host\n{path}\n{rest}\n}}\n"
            )
        };
        let printed =
            project(&(block("one", one) + &block("other", other))).purlin("plan").succeeds();
        match difference {
            Some(name) => printed.shows("Two blocks manage").shows(&format!("differ in {name}.")),
            None => printed.hides("Warning"),
        };
    }
}
