use crate::support::Project;

const ONE: &str = r#"resource "terraform_data" "a" {}"#;

#[test]
fn newer_or_unreadable_state_is_never_overwritten() {
    let project = Project::new(ONE);
    project.purlin("apply -auto-approve").succeeds();
    let good = project.read("terraform.tfstate");
    project.write("good.tfstate", &good);
    let newer = r#"{"version": 5, "terraform_version": "9.0.0", "serial": 1, "lineage": "x"}"#;
    let encrypted =
        r#"{"serial": 1, "lineage": "x", "encrypted_data": "AAAA", "encryption_version": "v0"}"#;
    for bad in [newer, encrypted, &good[..good.len() / 2], "not JSON"] {
        project.write("terraform.tfstate", bad);
        for line in [
            "plan",
            "apply -auto-approve",
            "destroy -auto-approve",
            "refresh",
            "import terraform_data.a x",
            "taint terraform_data.a",
            "state rm terraform_data.a",
            "state push good.tfstate",
        ] {
            project.purlin(line).fails_with("state");
            assert_eq!(project.read("terraform.tfstate"), bad, "{line}");
        }
    }
}

#[test]
fn push_refuses_an_older_or_unrelated_state_unless_forced() {
    let project = Project::new(ONE);
    project.purlin("apply -auto-approve").succeeds();
    let old = project.purlin("state pull").succeeds().stdout;
    project.purlin("taint terraform_data.a").succeeds();
    project.purlin("state push -").input(&old).fails_with("serial");
    let lineage = project.json("terraform.tfstate")["lineage"].to_string();
    project.purlin("state push -").input(&old.replace(&lineage, "\"other\"")).fails_with("lineage");
    project.purlin("plan -detailed-exitcode").exits(2);
    project.purlin("state push -force -").input(&old).succeeds();
    project.purlin("plan -detailed-exitcode").succeeds();
}

#[test]
fn an_apply_without_changes_keeps_the_state_and_its_backup_despite_conditions() {
    let project = Project::new(
        r#"variable "v" {
          validation {
            condition     = var.v != ""
            error_message = "It is empty."
          }
        }
        resource "terraform_data" "a" { input = var.v }"#,
    );
    let apply = |value: &str| {
        project.purlin(&format!("apply -auto-approve -var=v={value}")).succeeds();
        project.read("terraform.tfstate")
    };
    let (first, second) = (apply("a"), apply("b"));
    assert_eq!(apply("b"), second);
    assert_eq!(project.read("terraform.tfstate.backup"), first);
}

#[test]
fn refresh_keeps_an_output_that_it_cannot_work_out() {
    let project = Project::new(
        r#"variable "v" { default = "old" }
        resource "terraform_data" "a" { input = "kept" }
        resource "terraform_data" "b" {}
        output "lost" { value = [terraform_data.a.output, var.v] }
        output "known" { value = var.v }"#,
    );
    project.purlin("apply -auto-approve").succeeds();
    project.purlin("state rm terraform_data.a").succeeds();
    for line in ["refresh -var=v=new", "refresh -var=v=new -target=terraform_data.a"] {
        project.purlin(line).succeeds();
        let outputs = project.purlin("output -json").succeeds().json();
        assert_eq!(outputs["lost"]["value"], serde_json::json!(["kept", "old"]), "{line}");
        assert_eq!(outputs["known"]["value"], "new");
    }
}

#[test]
fn an_edit_keeps_a_dated_backup() {
    let project = Project::new(ONE);
    project.purlin("apply -auto-approve").succeeds();
    let before = project.read("terraform.tfstate");
    project.purlin("state rm terraform_data.a").succeeds();
    let names = std::fs::read_dir(project.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let dated: Vec<_> =
        names.filter(|name| name.ends_with(".backup") && name.contains(char::is_numeric)).collect();
    assert_eq!(project.read(&dated[0]), before);
}

#[test]
fn a_move_into_the_same_file_by_another_name_loses_nothing() {
    let project = Project::new(ONE);
    project.purlin("apply -auto-approve").succeeds();
    project
        .purlin("state mv -state-out=./terraform.tfstate terraform_data.a terraform_data.b")
        .succeeds();
    assert_eq!(project.purlin("state list").succeeds().stdout, "terraform_data.b\n");
}

#[test]
fn nothing_is_stored_unencrypted_when_the_environment_asks_for_encryption() {
    let project = Project::new(ONE);
    for line in ["apply -auto-approve", "plan -out=saved"] {
        project.purlin(line).env("TF_ENCRYPTION", "state {}").fails_with("TF_ENCRYPTION");
    }
    assert!(!project.path("terraform.tfstate").exists() && !project.path("saved").exists());
}

#[test]
fn a_module_is_not_copied_over_a_state() {
    let project = Project::new(ONE);
    project.write("source/main.tf", ONE);
    project.write("source/terraform.tfstate", "theirs");
    project.write("target/terraform.tfstate", "ours");
    project.purlin("-chdir=target init -from-module=../source").fails_with("empty folder");
    assert_eq!(project.read("target/terraform.tfstate"), "ours");
}

#[test]
fn a_replacement_is_not_taken_for_a_destroy() {
    let project = Project::new(ONE);
    project.purlin("apply -auto-approve").succeeds();
    project.purlin("apply -auto-approve -destroy -replace=terraform_data.a").fails_with("-replace");
    project.purlin("state list").succeeds().shows("terraform_data.a");
}

#[test]
fn a_hash_sign_in_extra_arguments_does_not_drop_a_target() {
    let project = Project::new(&format!("{ONE}\nresource \"terraform_data\" \"b\" {{}}"));
    let run = project.purlin("plan").env("TF_CLI_ARGS_plan", "-out #1 -target=terraform_data.b");
    run.succeeds().shows("1 to add");
    assert!(project.path("#1").exists());
}
