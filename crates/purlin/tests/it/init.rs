use crate::support::Project;

const NULL: &str = r#"resource "null_resource" "a" {}"#;

#[test]
fn a_folder_that_opentofu_initialised_needs_no_init() {
    let Some(project) = Project::with_tools(r#"module "m" { source = "./m" }"#) else { return };
    project.write("m/main.tf", NULL);
    project.purlin("plan").fails_with("purlin init");
    project.peer("tofu", "init").succeeds();
    project.purlin("apply -auto-approve").succeeds().shows("1 added");
    project.peer("tofu", "plan -detailed-exitcode").succeeds();
}

#[test]
fn a_provider_that_only_the_state_needs_stays_installed() {
    let Some(project) = Project::with_tools(NULL) else { return };
    project.purlin("init").succeeds();
    project.purlin("apply -auto-approve").succeeds();
    project.write("main.tf", "");
    std::fs::remove_dir_all(project.path(".terraform")).unwrap();
    project.purlin("init").succeeds().shows("hashicorp/null");
    project.purlin("providers").succeeds().shows("required by state");
    project.purlin("apply -auto-approve").succeeds().shows("1 destroyed");
}

#[test]
fn a_locked_provider_that_nothing_needs_may_be_missing() {
    let Some(project) = Project::with_tools(NULL) else { return };
    project.write("more.tf", r#"resource "random_id" "b" { byte_length = 1 }"#);
    project.purlin("init").succeeds();
    project.write("more.tf", "");
    let package = ".terraform/providers/registry.opentofu.org/hashicorp/random";
    std::fs::remove_dir_all(project.path(package)).unwrap();
    project.purlin("plan").succeeds().shows("1 to add");
}

#[test]
fn plugin_dirs_are_remembered_until_cleared() {
    let Some(tools) = purlin_testkit::Tools::find() else { return };
    let project = Project::new(NULL);
    project.purlin("init").fails_with("hashicorp/null");
    project.purlin(&format!("init -plugin-dir={:?}", tools.mirror())).succeeds();
    project.purlin("init -upgrade").succeeds();
    project.purlin("init -upgrade -plugin-dir=").fails_with("hashicorp/null");
}

#[test]
fn a_development_override_needs_no_init() {
    let Some(installed) = Project::with_tools(NULL) else { return };
    installed.purlin("init").succeeds();
    let mut folder = installed.path(".terraform/providers/registry.opentofu.org/hashicorp/null");
    for _version_then_platform in 0..2 {
        let mut entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        folder = entries.find(|path| path.is_dir()).unwrap();
    }
    let project = Project::new(NULL);
    let overrides = format!("dev_overrides {{ \"hashicorp/null\" = {folder:?} }}");
    let config = format!("provider_installation {{\n{overrides}\n}}\n");
    std::fs::write(project.home().join(".tofurc"), config).unwrap();
    project.purlin("plan").succeeds().shows("1 to add").shows("Warning");
}

#[test]
fn a_module_can_be_copied_into_an_empty_folder() {
    let project = Project::new("");
    project.write("seed/main.tf", r#"module "m" { source = "./m" }"#);
    project.write("seed/m/main.tf", r#"resource "terraform_data" "a" {}"#);
    std::fs::create_dir(project.path("new")).unwrap();
    project.purlin("-chdir=new init").succeeds().shows("empty directory");
    project.purlin("-chdir=new init -from-module=../").fails_with("contains");
    project.purlin("-chdir=new init -from-module=../seed").succeeds();
    project.purlin("-chdir=new plan").succeeds().shows("1 to add");
    project.purlin("-chdir=new init -from-module=../seed").fails_with("empty folder");
}
