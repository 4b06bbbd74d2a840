use crate::support::{PURLIN, Project};

const ECHO: &str = r#"
variable "a" { default = "default" }
output "a" { value = var.a }
"#;

#[test]
fn flags_take_one_dash_or_two_and_a_value_either_way() {
    let project = Project::new(ECHO);
    for flags in ["-var a=x", "--var a=x", "-var=a=x", "--var=a=x", "-var a=y -var a=x"] {
        let printed = project.purlin(&format!("console {flags}")).input("var.a").succeeds();
        assert_eq!(printed.stdout, "\"x\"\n", "{flags}");
    }
}

#[test]
fn variables_and_their_files_apply_in_the_order_typed() {
    let project = Project::new(ECHO);
    project.write("a.tfvars", "a = \"file\"");
    project
        .purlin("console -var a=flag -var-file a.tfvars")
        .input("var.a")
        .succeeds()
        .shows("file");
    project
        .purlin("console -var-file a.tfvars -var a=flag")
        .input("var.a")
        .succeeds()
        .shows("flag");
}

#[test]
fn a_wrong_number_says_what_is_expected() {
    let project = Project::new(ECHO);
    project.purlin("plan -parallelism=0").fails_with("expected 1 or more");
    project.purlin("history -last=-1").fails_with("expected digits only");
}

#[test]
fn the_last_of_a_repeated_switch_wins() {
    let project = Project::new(ECHO);
    project.purlin("plan -detailed-exitcode -detailed-exitcode=false").succeeds();
    project.purlin("plan -detailed-exitcode=0 --detailed-exitcode").exits(2);
}

#[test]
fn typed_flags_win_over_the_environment() {
    let project = Project::new(ECHO);
    let console =
        |line| project.purlin(line).env("TF_CLI_ARGS_console", "-var 'a=two words'").input("var.a");
    console("console").succeeds().shows("two words");
    console("console -var a=typed").succeeds().shows("typed");
    project
        .purlin("state list")
        .env("TF_CLI_ARGS_state_list", "-bogus")
        .fails_with("Unknown flag -bogus");
    project.purlin("plan").env("TF_CLI_ARGS", "'open").fails_with("Invalid TF_CLI_ARGS");
}

#[test]
fn mistakes_are_explained() {
    let project = Project::new(ECHO);
    for (line, message) in [
        ("plna", "Did you mean \"plan\"?"),
        ("state lsit", "Did you mean \"list\"?"),
        ("apply -auto-aprove", "Did you mean \"-auto-approve\"?"),
        ("plan -chdir=x", "before the command"),
        ("plan -out", "-out needs a value"),
        ("plan -lock=maybe", "Invalid value for -lock"),
        ("plan -lock-timeout=5", "a duration with a unit"),
        ("plan -ordering=random", "instance, block"),
        ("plan folder", "Too many command line arguments"),
        ("plan -target=a.b -exclude=c.d", "-target and -exclude"),
        ("plan -destroy -refresh-only", "-destroy and -refresh-only"),
        ("plan -target=a.b[key]", "single quotes"),
        ("taint", "needs <ADDRESS>"),
        ("login", "Missing command line argument"),
        ("providers mirror", "Missing command line argument"),
        ("-chdir=absent plan", "absent"),
    ] {
        assert_eq!(project.purlin(line).fails_with(message).stdout, "", "{line}");
    }
}

#[test]
fn a_mistyped_flag_does_not_echo_its_value() {
    Project::new(ECHO).purlin("plan -vra=a=hunter2").fails_with("-var").hides("hunter2");
}

#[test]
fn help_shows_flags_as_users_type_them() {
    let project = Project::new("");
    project.purlin("").exits(127).shows("Commands:");
    project.purlin("state").exits(1).shows("replace-provider");
    for line in ["plan -help", "plan --help", "plan -h", "-help plan", "help plan"] {
        project.purlin(line).succeeds().shows("  -out=FILE").shows("  -lock=false");
    }
}

#[test]
fn version_is_one_that_wrappers_can_parse() {
    let project = Project::new("");
    project.purlin("version").succeeds().shows(concat!("Purlin v", env!("CARGO_PKG_VERSION")));
    assert_eq!(project.purlin("version -json").succeeds().json()["terraform_version"], "1.11.5");
    std::os::unix::fs::symlink(PURLIN, project.path("tofu")).unwrap();
    for run in [
        project.purlin("-version"),
        project.purlin("-v"),
        project.program(project.path("tofu"), "version"),
    ] {
        assert!(run.succeeds().shows("Purlin").stdout.starts_with("OpenTofu v1.11.5 "));
    }
}

#[test]
fn completion_offers_commands_flags_and_workspaces() {
    let project = Project::new("");
    project.purlin("workspace new staging").succeeds();
    for (line, offered) in [
        ("purlin pl", "plan\n"),
        ("purlin state pu", "pull\npush\n"),
        ("purlin apply -au", "-auto-approve\n"),
        ("purlin workspace select s", "staging\n"),
    ] {
        assert_eq!(project.purlin("purlin").env("COMP_LINE", line).succeeds().stdout, offered);
    }
}

#[test]
fn the_data_folder_can_be_moved() {
    let project = Project::new(ECHO);
    project.purlin("workspace new dev").env("TF_DATA_DIR", "data").succeeds();
    assert_eq!(project.read("data/environment"), "dev");
    assert_eq!(project.purlin("workspace show").succeeds().stdout, "default\n");
}

#[test]
fn a_version_mismatch_can_be_made_a_warning() {
    let project = Project::new("terraform { required_version = \"1.5.7\" }");
    project.purlin("plan").fails_with("PURLIN_REQUIRED_VERSION");
    project.purlin("plan").env("PURLIN_REQUIRED_VERSION", "warn").succeeds().shows("Warning");
}

#[test]
fn logs_go_where_the_environment_says() {
    let project = Project::new(ECHO);
    assert_eq!(project.purlin("plan").succeeds().stderr, "");
    project.purlin("plan -var a=x").env("TF_LOG", "info").succeeds().shows("[INFO]");
    project
        .purlin("plan -var a=hunter2")
        .env("TF_LOG", "trace")
        .env("TF_LOG_PATH", "run.log")
        .succeeds();
    assert!(
        project.read("run.log").contains("[INFO]") && !project.read("run.log").contains("hunter2")
    );
}

#[test]
fn clearing_the_cache_spares_what_is_not_purlins() {
    let Some(project) = Project::with_tools(r#"resource "null_resource" "a" {}"#) else { return };
    let purlin = |line| project.purlin(line).env("PURLIN_CACHE_DIR", "cache");
    let entries = || std::fs::read_dir(project.path("cache")).unwrap().count();
    project.write("cache/mine.txt", "");
    purlin("init").env("PURLIN_CACHE", "off").succeeds();
    purlin("plan").env("PURLIN_CACHE", "off").succeeds();
    assert_eq!(entries(), 1);
    purlin("plan").succeeds();
    assert!(entries() > 1);
    assert!(purlin("cache path").succeeds().stdout.ends_with("/cache\n"));
    purlin("cache clear").succeeds();
    assert_eq!(entries(), 1);
}
