//! `purlin test`: its output, and what becomes of objects when a test goes wrong.

use serde_json::{Value as Json, json};

use crate::support::{Project, Running, held_resource, wait_until};

/// A resource whose existence shows as a file of its name.
fn marker(name: &str, destroy: &str) -> String {
    format!(
        r#"resource "terraform_data" "{name}" {{
          provisioner "local-exec" {{ command = "touch {name}" }}
          provisioner "local-exec" {{
            when    = destroy
            command = "{destroy}"
          }}
        }}
        "#
    )
}

/// One run passes, one fails, one cannot be carried out and one is skipped.
fn mixed_results() -> Project {
    let project = Project::new(r#"resource "terraform_data" "a" { input = "<one>" }"#);
    let run = |name: &str, condition: &str| {
        format!(
            "run \"{name}\" {{\n assert {{\n  condition = {condition}\n  error_message = \"a & b\"\n }}\n}}\n"
        )
    };
    let runs = [
        run("holds", "terraform_data.a.output != \"\""),
        run("fails", "terraform_data.a.output == \"\""),
        run("breaks", "terraform_data.absent.id"),
        run("skipped", "terraform_data.a.output != \"\""),
    ];
    project.write("tests/a.tftest.hcl", runs.concat());
    project
}

fn messages(stdout: &str) -> Vec<Json> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn results_are_listed_with_the_values_that_failed() {
    let printed = mixed_results().purlin("test").exits(1);
    let expected = "tests/a.tftest.hcl... fail\n  run \"holds\"... pass\n  run \"fails\"... fail\n  \
                    run \"breaks\"... fail\n  run \"skipped\"... skip\n\nFailure! 1 passed, 2 failed, 1 skipped.\n";
    assert_eq!(printed.stdout, expected);
    printed.shows("terraform_data.a.output is \"<one>\"").shows("tests/a.tftest.hcl:9");
}

#[test]
fn the_json_stream_matches_opentofu() {
    let Some(project) = Project::with_tools(&mixed_results().read("main.tf")) else { return };
    project.write("tests/a.tftest.hcl", mixed_results().read("tests/a.tftest.hcl"));
    project.write("b.tftest.hcl", "run \"planned\" { command = plan }");
    let outline = |stdout: &str| {
        let mut messages = messages(stdout).split_off(1);
        // Wording and the contents of plans and states are compared elsewhere.
        for message in &mut messages {
            let kind = message["type"].as_str().unwrap().to_owned();
            message["@timestamp"].take();
            if matches!(&*kind, "diagnostic" | "test_plan" | "test_state") {
                assert!(message[&kind].take().is_object());
                message["@message"].take();
            }
        }
        // OpenTofu reports a bad reference twice.
        messages.dedup();
        messages
    };
    let [ours, theirs] =
        [project.purlin("test -json -verbose"), project.peer("tofu", "test -json -verbose")];
    assert_eq!(outline(&ours.exits(1).stdout), outline(&theirs.exits(1).stdout));
}

#[test]
fn the_junit_report_has_a_case_for_each_run() {
    let project = mixed_results();
    project.purlin("test -junit-xml=report.xml").exits(1);
    let report = project.read("report.xml");
    for part in [
        r#"<testsuite name="tests/a.tftest.hcl" tests="4" failures="1" errors="1" skipped="1""#,
        r#"<testcase name="holds" classname="tests/a.tftest.hcl""#,
        r#"<failure message="Test assertion failed: a &amp; b">"#,
        "&quot;&lt;one&gt;&quot;",
        "<error message=\"Reference to undeclared resource",
        "<skipped/>",
    ] {
        assert!(report.contains(part), "no {part} in:\n{report}");
    }
}

#[test]
fn verbose_shows_plans_and_states_without_secrets() {
    let project = Project::new(
        r#"resource "terraform_data" "a" { triggers_replace = sensitive("hunter2") }"#,
    );
    project.write("a.tftest.hcl", "run \"planned\" { command = plan }\nrun \"applied\" {}");
    let printed = project.purlin("test -verbose").succeeds();
    printed.shows("Plan: 1 to add").shows("# terraform_data.a:").hides("hunter2");
}

#[test]
fn a_filter_that_matches_nothing_is_named() {
    let printed = mixed_results().purlin("test -filter=tests/b.tftest.hcl").succeeds();
    printed.shows("Unknown test file").shows("Did you mean \"tests/a.tftest.hcl\"?");
}

#[test]
fn a_failed_apply_is_cleaned_up() {
    let broken = r#"resource "terraform_data" "broken" {
      depends_on = [terraform_data.made]
      provisioner "local-exec" { command = "test -e made && touch seen; exit 1" }
    }
    output "never" { value = terraform_data.broken.id }"#;
    let project = Project::new(&(marker("made", "rm made") + broken));
    project.write("a.tftest.hcl", "run \"first\" {}");
    project.purlin("test").exits(1).hides("still exist");
    assert!(project.path("seen").exists() && !project.path("made").exists());
}

#[test]
fn cleanup_goes_on_when_the_configuration_no_longer_evaluates() {
    let vanishing = r#"resource "terraform_data" "reader" {
      input = file(var.path)
      provisioner "local-exec" { command = "rm input.txt" }
    }"#;
    let project = Project::new(&(marker("made", "rm made") + vanishing));
    project.write("variables.tf", "variable \"path\" { default = \"input.txt\" }");
    project.write("input.txt", "");
    project.write("a.tftest.hcl", "run \"first\" {}");
    project.purlin("test").spawn().output();
    assert!(!project.path("input.txt").exists() && !project.path("made").exists());
}

#[test]
fn what_cannot_be_destroyed_is_named_and_saved() {
    let project = Project::new(&(marker("stuck", "rm unstuck") + &marker("free", "rm free")));
    project.write("a.tftest.hcl", "run \"first\" {}");
    let printed = project.purlin("test").succeeds().shows("  - terraform_data.stuck");
    printed.shows("state is in errored_test.tfstate").hides("terraform_data.free");

    let stream = messages(&project.purlin("test -json").succeeds().stdout);
    let cleanup = stream.iter().find(|message| message["type"] == "test_cleanup").unwrap();
    assert_eq!(
        cleanup["test_cleanup"],
        json!({ "failed_resources": [{ "instance": "terraform_data.stuck" }] })
    );
    for state in ["errored_test.tfstate", "errored_test.2.tfstate"] {
        project.write("unstuck", "");
        project
            .purlin(&format!("destroy -auto-approve -state={state}"))
            .succeeds()
            .shows("1 destroyed");
    }
}

fn held_project() -> Project {
    let project =
        Project::new(&(marker("made", "rm made") + &held_resource("terraform_data.made")));
    project.write("a.tftest.hcl", "run \"first\" {}\nrun \"second\" {}");
    project
}

/// Sends a signal, and reads until Purlin has acknowledged it.
fn interrupt(test: &mut Running) {
    test.signal(libc::SIGINT);
    let (mut seen, mut byte) = (Vec::new(), [0]);
    wait_until("the notice", || {
        std::io::Read::read_exact(test.child().stdout.as_mut().unwrap(), &mut byte).unwrap();
        seen.extend(byte);
        seen.ends_with(b"Interrupt")
    });
}

#[test]
fn an_interrupt_ends_the_run_and_cleans_up() {
    let project = held_project();
    let mut test = project.purlin("test").spawn();
    project.wait_for("reached");
    interrupt(&mut test);
    project.write("release", "");
    test.exits(1).shows("\"first\"... pass").shows("\"second\"... skip");
    assert!(!project.path("made").exists() && !project.path("errored_test.tfstate").exists());
}

#[test]
fn a_second_interrupt_saves_what_exists() {
    let project = held_project();
    let mut test = project.purlin("test").spawn();
    project.wait_for("reached");
    interrupt(&mut test);
    test.signal(libc::SIGINT);
    test.exits(1).shows("  - terraform_data.made");
    assert!(project.path("made").exists());
    project.purlin("destroy -auto-approve -state=errored_test.tfstate").succeeds();
    assert!(!project.path("made").exists());
}

#[test]
fn later_runs_and_assertions_see_every_earlier_run() {
    let project = Project::new("variable \"n\" {}\noutput \"n\" { value = var.n }");
    let runs = r#"
        variables { start = 1 }
        run "a" {
          command = plan
          variables { n = var.start }
        }
        run "b" {
          variables { n = run.a.n + 1 }
        }
        run "c" {
          variables { n = run.b.n + 1 }
          assert {
            condition     = [run.a.n, run.b.n, output.n] == [1, 2, 3]
            error_message = "wrong outputs"
          }
        }"#;
    project.write("a.tftest.hcl", runs);
    project.purlin("test").succeeds().shows("Success! 3 passed, 0 failed.");
}

#[test]
fn opentofu_runs_tests_in_a_folder_that_purlin_initialised() {
    let Some(project) = Project::with_tools("locals {}") else { return };
    project.write("tests/a.tftest.hcl", "run \"setup\" {\n module { source = \"./setup\" }\n}");
    project.write("setup/main.tf", "module \"inner\" { source = \"./inner\" }");
    project.write("setup/inner/main.tf", "resource \"null_resource\" \"a\" {}");
    project.purlin("init").succeeds();
    project.purlin("test").succeeds().shows("1 passed");
    project.peer("tofu", "test").succeeds().shows("1 passed");
}
