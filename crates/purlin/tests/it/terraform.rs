//! The way back to Terraform, whose providers live under another host.

use crate::support::{Project, held_resource};

const FIRST: &str = "resource \"null_resource\" \"a\" {}\n";
const MORE: &str =
    "resource \"null_resource\" \"b\" {}\nresource \"random_id\" \"c\" { byte_length = 2 }\n";

#[track_caller]
fn assert_only_terraforms_host(state: &str) {
    assert!(
        state.contains("registry.terraform.io") && !state.contains("registry.opentofu.org"),
        "{state}"
    );
}

#[test]
fn terraform_plans_no_changes_after_purlin_applied_in_its_folder() {
    let Some(project) = Project::with_tools(FIRST) else { return };
    project.peer("terraform", "init").succeeds();
    project.peer("terraform", "apply -auto-approve").succeeds();

    project.write("more.tf", "resource \"null_resource\" \"b\" {}");
    project.purlin("init").succeeds();
    project.purlin("apply -auto-approve").succeeds().shows("1 added, 0 changed, 0 destroyed");
    project.peer("terraform", "plan -detailed-exitcode").succeeds();

    project.write("more.tf", MORE);
    project.purlin("init").succeeds();
    project.purlin("plan -out=saved").succeeds();
    project.purlin("apply saved").succeeds().shows("1 added, 0 changed, 0 destroyed");
    assert_only_terraforms_host(&project.read("terraform.tfstate"));
    project.peer("terraform", "init").succeeds();
    project.peer("terraform", "plan -detailed-exitcode").succeeds();
}

#[test]
fn a_killed_apply_also_leaves_terraforms_host() {
    let Some(project) = Project::with_tools(FIRST) else { return };
    project.peer("terraform", "init").succeeds();
    project.peer("terraform", "apply -auto-approve").succeeds();
    project.write("more.tf", MORE.to_owned() + &held_resource("null_resource.b, random_id.c"));
    project.purlin("init").succeeds();
    let mut apply = project.purlin("apply -auto-approve").spawn();
    project.wait_for("reached");
    apply.signal(libc::SIGKILL);
    project.write("release", "");
    apply.output();
    assert_only_terraforms_host(&project.read("terraform.tfstate"));
    project.purlin("plan").succeeds();
    assert_only_terraforms_host(&project.purlin("state pull").succeeds().shows("random_id").stdout);
}
