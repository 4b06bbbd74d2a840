//! What a pull request's run does: its selection, its one preview, custom workflows and hooks.

use std::fs;

use purlin_testkit::lab::REQUIREMENT;
use purlin_testkit::postgres::{PASSWORD, Postgres, USER};

use super::fixtures::*;
use super::*;

/// `app` reads what `net` gives.
const NET: &str = r#"
    variable "name" { default = "one" }
    resource "terraform_data" "net" { triggers_replace = var.name }
    output "id" { value = terraform_data.net.id }
    output "name" { value = var.name }
"#;
const READS_NET: &str = r#"
    data "terraform_remote_state" "net" {
      backend = "local"
      config  = { path = "../net/terraform.tfstate" }
    }
"#;
const APP: &str = r#"
    resource "terraform_data" "app" {
      triggers_replace = data.terraform_remote_state.net.outputs.id
      provisioner "local-exec" { command = "echo ${self.triggers_replace} > $SHARED/app" }
    }
"#;

#[track_caller]
fn command(pull: &Pull, words: &str, text: &str) -> String {
    pull.comment(AUTHOR, &format!("atlantis {words}"));
    ended(pull, text)
}

#[test]
fn dependants_are_previewed_with_what_they_need_and_never_applied_before_it() {
    let app = format!("{READS_NET}{APP}");
    let forge = github(&[("app/main.tf", &app), ("other/main.tf", &resource("other"))]);
    let site = Site::sqlite();
    let _server = site.serve(&forge, "");
    let pull = forge.open("change", &[("net/main.tf", NET)]);
    has(&ended(&pull, "2 projects: 2 planned"), "depends on `net`");

    command(&pull, "apply -p app", "net must be applied first");
    assert!(!site.shared("app").exists());
    has(&command(&pull, "plan -p app", "`app` depends on it"), "2 planned");
    command(&pull, "apply -p net", "1 applied");
    command(&pull, "apply -p app", "2 applied");
    let first = read(&site, "app");

    let summary = command(&pull, "plan -d net -- -var name=two", "2 planned");
    has(&summary, "replace `terraform_data.app` in `app`");
    command(&pull, "apply", "2 applied");
    assert_ne!(read(&site, "app"), first);
}

#[test]
fn deferred_work_is_planned_afresh_and_not_applied_unseen() {
    let each = r#"resource "terraform_data" "each" {
      for_each = toset([data.terraform_remote_state.net.outputs.id])
    }"#;
    let (forge, site) = (github(&[("README", "")]), Site::sqlite());
    let _server = site.serve(&forge, "");
    let app = format!("{READS_NET}{APP}{each}");
    let pull = forge.open("change", &[("net/main.tf", NET), ("app/main.tf", &app)]);
    ended(&pull, "1 deferred");
    has(&command(&pull, "apply", "work remains after an apply"), "terraform_data.each[");
    assert!(site.shared("app").exists());
    assert_eq!(pull.statuses()[APPLY].state, Check::Pending);
    pull.comment(AUTHOR, "atlantis apply");
    pull.reaches(APPLY, Check::Success);
}

#[test]
fn a_module_selects_its_callers_and_a_failure_skips_dependants() {
    let (forge, site) = (github(&borrowed(&monorepo(""))), Site::sqlite());
    let _server = site.serve(&forge, "");
    let pull = forge.open("change", &[("modules/service/new.tf", &resource("new"))]);
    let summary = ended(&pull, "4 projects");
    has(&summary, "reads `modules/service/new.tf`");
    // Nothing has been applied, so the parents find no state to read.
    has(&summary, "2 failed, 2 skipped");
    has(&command(&pull, "plan -p nosuch", "No project is named"), "nosuch");
}

#[test]
fn a_failure_stops_later_groups_and_a_requirement_stops_its_project() {
    let yaml = r#"
version: 3
abort_on_execution_order_fail: true
projects:
  - {dir: a, execution_order_group: 1, plan_requirements: [approved]}
  - {dir: b, execution_order_group: 1}
  - {dir: c, execution_order_group: 2}
"#;
    let (forge, site) = (github(&[("atlantis.yaml", yaml)]), Site::sqlite());
    let rules = "repos: [{id: /.*/, allowed_overrides: [plan_requirements]}]";
    let _server = site.serve(&forge, &site.repo_config(rules));
    let main = resource("a");
    let pull =
        forge.open("change", &["a/main.tf", "b/main.tf", "c/main.tf"].map(|it| (it, &*main)));
    has(&ended(&pull, "1 failed, 1 planned, 1 skipped"), "must be approved");
    pull.approve(REVIEWER);
    command(&pull, "plan", "3 planned");
}

#[test]
fn destroys_that_were_planned_one_by_one_are_applied_dependants_first() {
    let last = |name: &str| {
        format!(
            "resource \"terraform_data\" \"last\" {{\n provisioner \"local-exec\" {{\n \
             when = destroy\n command = \"echo {name} >> $SHARED/order\"\n}}\n}}\n"
        )
    };
    let (net, app) = (NET.to_owned() + &last("net"), READS_NET.to_owned() + &last("app"));
    let (forge, site) = (github(&[("README", "")]), Site::sqlite());
    let _server = site.serve(&forge, "");
    let pull = forge.open("change", &[("net/main.tf", &net), ("app/main.tf", &app)]);
    ended(&pull, "2 planned");
    command(&pull, "apply", "2 applied");
    has(&command(&pull, "plan -p net -- -destroy", "1 planned"), "app still reads the outputs");
    command(&pull, "plan -p app -- -destroy", "2 planned");
    command(&pull, "apply", "2 applied");
    assert_eq!(read(&site, "order"), "app\nnet");
}

#[test]
fn remote_states_are_locked_by_where_init_puts_them() {
    let yaml = r#"
version: 3
projects: [{dir: net, workflow: own}, {dir: app}]
workflows:
  own: {plan: {steps: [{init: {extra_args: [-backend-config=schema_name=net]}}, plan]}}
"#;
    let reads = r#"data "terraform_remote_state" "net" {
      backend = "pg"
      config  = { schema_name = "net" }
    }"#;
    let Some(database) = Postgres::start() else { return };
    let flags = format!(
        "\"-run-env=PG_CONN_STR=host=127.0.0.1 port={} dbname=postgres user={USER} \
         password='{PASSWORD}'\"",
        database.port
    );
    let forge = github(&[("atlantis.yaml", yaml), ("app/main.tf", &format!("{reads}{APP}"))]);
    let site = Site::sqlite();
    let _server = site.serve(&forge, &format!("{flags} {}", site.repo_config(CUSTOM)));
    let net = format!("terraform {{\n backend \"pg\" {{}}\n}}\n{NET}");
    let pull = forge.open("change", &[("net/main.tf", &net)]);
    ended(&pull, "2 planned");
    command(&pull, "apply", "2 applied");

    let moved = net.replace("{}", "{ schema_name = \"net\" }");
    let other = forge.open("other", &[("atlantis.yaml", "version: 3"), ("moved/main.tf", &moved)]);
    ended(&other, "2 waiting");
    pull.close();
    ended(&other, "2 with no changes");
}

#[test]
fn built_in_steps_take_arguments_and_variables_in_a_shared_folder() {
    let yaml = r#"
version: 3
parallel_plan: true
parallel_apply: true
projects:
  - {name: blue, dir: app, workflow: own, terraform_version: v1.3.7}
  - {name: green, dir: app, workflow: own}
  - {name: prod, dir: app, workspace: prod}
workflows:
  own:
    plan:
      steps:
        - env: {name: TF_CLI_ARGS_plan, value: "-var 'size=a b'"}
        - init: {extra_args: [-backend-config=path=$PROJECT_NAME.tfstate]}
        - plan: {extra_args: [-var-file, $PROJECT_NAME.tfvars]}
"#;
    let main = format!(
        "{REQUIREMENT}terraform {{\n backend \"local\" {{}}\n}}\nvariable \"name\" {{}}\n\
         variable \"size\" {{ default = \"none\" }}\n\
         resource \"lab_thing\" \"a\" {{\n name = var.name\n value = var.size\n}}\n"
    );
    let files = [
        ("atlantis.yaml", yaml),
        ("app/blue.tfvars", "name = \"blue\""),
        ("app/green.tfvars", "name = \"green\""),
        ("app/env/prod.tfvars", "name = \"prod\""),
    ];
    let (forge, site) = (github(&files), Site::sqlite());
    let lab = site.lab();
    let _server = site.serve(&forge, &site.repo_config(CUSTOM));
    let pull = forge.open("change", &[("app/main.tf", &main)]);
    has(&ended(&pull, "3 planned"), "terraform");
    command(&pull, "apply", "3 applied");
    let value = |id: &String| format!("{}={}", lab.object(id)["name"], lab.object(id)["value"]);
    let values = Vec::from_iter(lab.ids().iter().map(value)).join(" ").replace('"', "");
    assert_eq!(values, "blue=a b green=a b prod=none");
    command(&pull, "plan", "3 with no changes");
    command(&pull, "plan -p prod -- -out=x", "The plan step does not take -out");
}

#[test]
fn terraform_in_a_step_is_purlin_with_the_servers_state_and_providers() {
    let yaml = r#"
version: 3
projects:
  - {dir: net, workflow: scripts, terraform_version: 1.5.7}
  - {dir: app, workflow: applies}
workflows:
  scripts:
    plan:
      steps:
        - run: terraform init -input=false
        - run: terraform workspace select $WORKSPACE
        - run: terraform$ATLANTIS_TERRAFORM_VERSION plan -input=false -out $PLANFILE
    apply:
      steps:
        - run: tofu apply $PLANFILE
        - run: terraform output -raw id > $SHARED/net
  applies:
    apply:
      steps:
        - run: terraform apply $PLANFILE
"#;
    let net = format!("{REQUIREMENT}{NET}resource \"lab_thing\" \"a\" {{ name = \"a\" }}\n");
    let forge = github(&[("atlantis.yaml", yaml), ("app/main.tf", &format!("{READS_NET}{APP}"))]);
    let site = Site::sqlite();
    let lab = site.lab();
    let _server = site.serve(&forge, &site.repo_config(CUSTOM));
    let pull = forge.open("change", &[("net/main.tf", &net)]);
    has(&ended(&pull, "2 planned"), "| 2 to add");
    command(&pull, "apply", "2 applied");
    assert_eq!(read(&site, "app"), read(&site, "net"));
    assert_eq!(lab.ids().len(), 1);

    // The built-in steps find what the scripts did.
    pull.push(&[("atlantis.yaml", "version: 3")]);
    ended(&pull, "2 with no changes");
}

#[test]
fn modules_are_fetched_for_every_kind_of_init_and_kept_for_the_apply() {
    let yaml = r#"
version: 3
parallel_plan: true
projects: [{dir: a}, {dir: b}, {dir: c, workflow: own}]
workflows:
  own: {plan: {steps: [{run: terraform init -upgrade}, {run: '! terraform plan -all'}, plan]}}
"#;
    let (forge, site) = (github(&[("atlantis.yaml", yaml)]), Site::sqlite());
    let module = site.repo("module", &resource("inner"));
    let _server = site.serve(&forge, &site.repo_config(CUSTOM));
    let main = format!("module \"m\" {{ source = \"git::{}\" }}", module.url());
    let pull =
        forge.open("change", &["a/main.tf", "b/main.tf", "c/main.tf"].map(|it| (it, &*main)));
    let summary = ended(&pull, "3 planned");
    assert_eq!(summary.matches("module.m.terraform_data.inner will").count(), 3, "{summary}");
    has(&summary, "cannot run many projects");
    fs::remove_dir_all(&module.path).unwrap();
    command(&pull, "apply", "3 applied");
}

#[test]
fn write_git_creds_opens_modules_on_the_forge_and_shows_no_token() {
    let repos = r#"
workflows:
  default:
    plan:
      steps: [init, plan, run: 'env > $SHARED/seen; find ../.. ../../../fetched -type f -exec cat {} + >> $SHARED/seen; true']
"#;
    let (forge, site) = (github(&[("modules/m/main.tf", &resource("inner"))]), Site::sqlite());
    let sources = [forge.clone_url(), format!("ssh://git@127.0.0.1/{}.git", forge.repo())];
    let call = |at: usize| {
        format!("module \"m{at}\" {{ source = \"git::{}//modules/m\" }}\n", sources[at])
    };
    let flags = format!("-allow-fork-prs {}", site.repo_config(repos));
    let mut server = site.serve(&forge, &flags);
    let pull = forge.open("change", &[("a/main.tf", &call(0))]);
    ended(&pull, "1 failed");
    server.stop();

    let _server = site.serve(&forge, &format!("{flags} -write-git-creds"));
    pull.push(&[("a/more.tf", &call(1))]);
    has(&ended(&pull, "2 to add"), "module.m1.terraform_data.inner");
    has(&read(&site, "seen"), "\"inner\"");
    lacks(&read(&site, "seen"), &forge.token());
    ended(&forge.open_from_fork("gift", &[("gift/main.tf", &call(0))]), "1 failed");
}

#[test]
fn encrypted_plans_and_states_are_applied_and_read_again() {
    let main = r#"
        variable "passphrase" {}
        terraform {
          encryption {
            key_provider "pbkdf2" "key" {
              passphrase = var.passphrase
              iterations = 200000
            }
            method "aes_gcm" "sealed" { keys = key_provider.pbkdf2.key }
            state { method = method.aes_gcm.sealed }
            plan { method = method.aes_gcm.sealed }
          }
        }
        resource "terraform_data" "a" { input = "in the clear" }
    "#;
    let repos =
        "workflows: {default: {plan: {steps: [init, plan, run: cp $PLANFILE $SHARED/plan]}}}";
    let (forge, site) = (github(README), Site::sqlite());
    let passphrase = "-run-env=TF_VAR_passphrase=sixteen-bytes-or-more";
    let server = site.serve(&forge, &format!("{passphrase} {}", site.repo_config(repos)));
    let pull = forge.open("change", &[("a/main.tf", main)]);
    has(&ended(&pull, "1 to add"), "in the clear");
    has(&read(&site, "plan"), "purlin encrypted plan");
    command(&pull, "apply", "1 applied");
    let state = server.get(&format!("/pulls/{}/state?project=a", server.pull(&pull).id));
    state.is(200).shows("encrypted_data").hides("in the clear");
    command(&pull, "plan", "1 with no changes");
}

#[test]
fn a_push_interrupts_a_running_step() {
    let yaml = r#"
version: 3
projects: [{dir: a, workflow: own}]
workflows:
  own:
    plan:
      steps:
        - run: |
            trap 'touch $SHARED/interrupted; exit 1' INT
            test -e quick || { touch $SHARED/begun; while [ -e $SHARED/begun ]; do sleep 0.05; done; }
        - plan
"#;
    let (forge, site) = (github(&[("atlantis.yaml", yaml)]), Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(CUSTOM));
    let pull = forge.open("change", &[("a/main.tf", &resource("a"))]);
    wait_for(&site, "begun");
    pull.push(&[("a/quick", "")]);
    ended(&pull, "1 planned");
    assert!(site.shared("interrupted").exists());
}

#[test]
fn a_plan_cannot_write_a_state_and_a_failed_step_ends_its_stage() {
    let yaml = r#"
version: 3
projects: [{dir: a, workflow: early}, {dir: b, workflow: twice}]
workflows:
  early: {plan: {steps: [{run: terraform apply -auto-approve}, {run: touch $SHARED/went-on}]}}
  twice: {plan: {steps: [plan, apply]}}
"#;
    let (forge, site) = (github(&[("atlantis.yaml", yaml)]), Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(CUSTOM));
    let pull = forge.open("change", &[("a/main.tf", &resource("a")), ("b/main.tf", "")]);
    let summary = ended(&pull, "2 failed");
    has(&summary, "can write a state");
    has(&summary, "The apply step cannot be in this stage");
    assert!(!site.shared("went-on").exists());
}

#[test]
fn steps_get_their_variables_and_their_output_is_filtered() {
    let yaml = r#"
version: 3
projects: [{name: web, dir: apps/web, workflow: own}]
workflows:
  own:
    plan:
      steps:
        - env: {name: TF_VAR_name, command: echo made-by-$USER_NAME; echo noise >&2}
        - run: echo "$PROJECT_NAME $REPO_REL_DIR $WORKSPACE $BASE_BRANCH_NAME $HEAD_BRANCH_NAME $PULL_NUM"
        - run: {command: echo concealed, output: hide}
        - run: {command: echo key=abc123, output: [{filter_regex: '(key=)\w+'}]}
        - plan
        - show
        - run: cp $SHOWFILE $SHARED/show.json && test -s $PLANFILE
"#;
    let (forge, site) = (github(&[("atlantis.yaml", yaml)]), Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(CUSTOM));
    let pull = forge.open("change", &[("apps/web/main.tf", NET)]);
    let summary = ended(&pull, "1 planned");
    has(&summary, "web apps/web default main change 1\n");
    has(&summary, "key=<redacted>");
    lacks(&summary, "concealed");
    let shown: serde_json::Value = serde_json::from_str(&read(&site, "show.json")).unwrap();
    assert_eq!(shown["variables"]["name"]["value"], "made-by-writer");
    command(&pull, "apply", "1 applied");
}

#[test]
fn what_only_scripts_can_read_is_planned_again_once_its_inputs_move() {
    let yaml = r#"
version: 3
projects: [{dir: net}, {dir: app, workflow: own, depends_on: [net]}]
workflows:
  own:
    plan: {steps: [{run: echo kept > elsewhere}]}
    apply: {steps: [{run: cp elsewhere $SHARED/applied}]}
"#;
    let (forge, site) = (github(&[("atlantis.yaml", yaml), ("app/main.tf", "")]), Site::sqlite());
    let _server = site.serve(&forge, &site.repo_config(CUSTOM));
    let pull = forge.open("change", &[("net/main.tf", NET)]);
    has(&ended(&pull, "2 planned"), "PLANFILE is missing");
    command(&pull, "apply", "work remains after an apply");
    assert!(!site.shared("applied").exists());
    command(&pull, "apply", "2 applied");
    assert_eq!(read(&site, "applied"), "kept");
}

#[test]
fn hooks_run_around_commands_and_may_write_the_configuration() {
    let rules = r#"
repos:
  - id: /.*/
    pre_workflow_hooks:
      - description: generate
        commands: plan
        run: |
          test ! -e broken || exit 3
          echo "{version: 3, projects: [{name: generated, dir: a}]}" > atlantis.yaml
          echo "for $HEAD_BRANCH_NAME" > $OUTPUT_STATUS_FILE
    post_workflow_hooks:
      - run: echo "$COMMAND_NAME $COMMAND_HAS_ERRORS" >> $SHARED/after
"#;
    let (forge, site) = (github(&[("README", "")]), Site::sqlite());
    let flags = format!("-fail-on-pre-workflow-hook-error {}", site.repo_config(rules));
    let _server = site.serve(&forge, &flags);
    let pull = forge.open("change", &[("a/main.tf", &resource("a"))]);
    has(&ended(&pull, "1 planned"), "`generated`");
    let hook = "atlantis/pre_workflow_hook: generate";
    assert_eq!(pull.reaches(hook, Check::Success).description, "for change");
    command(&pull, "apply", "1 applied");

    pull.push(&[("broken", "")]);
    pull.reaches(hook, Check::Failure);
    ended(&pull, "exit status: 3");
    assert_eq!(read(&site, "after"), "plan false\napply false\nplan true");
}

#[test]
fn import_state_rm_and_version_work_on_the_servers_state() {
    let (forge, site) = (github(&[("README", "")]), Site::sqlite());
    let _server = site.serve(&forge, "-allow-commands=all");
    let pull = forge.open("change", &[("a/main.tf", &resource("a"))]);
    ended(&pull, "1 planned");
    has(&pull.ask(AUTHOR, "atlantis version"), "Purlin v");
    has(&pull.ask(AUTHOR, "atlantis import -d a terraform_data.a given"), "Import successful");
    command(&pull, "plan", "1 with no changes");
    has(&pull.ask(AUTHOR, "atlantis state rm terraform_data.a"), "Removed terraform_data.a");
    command(&pull, "plan", "1 to add");
}

#[test]
fn a_deleted_project_is_destroyed_from_the_base_and_only_by_name() {
    let seed = r#"{"version": 4, "serial": 1, "lineage": "seed", "resources": [{
        "mode": "managed", "type": "terraform_data", "name": "old",
        "provider": "provider[\"terraform.io/builtin/terraform\"]",
        "instances": [{"schema_version": 0, "attributes": {"id": "seeded"}}]}]}"#;
    let shared = "terraform {\n backend \"local\" { path = \"../shared.tfstate\" }\n}\n";
    let shared = format!("{shared}{}", resource("old"));
    let files = [
        ("gone/main.tf", &*resource("old")),
        ("gone/terraform.tfstate", seed),
        ("empty/main.tf", ""),
        ("before/main.tf", &shared),
        ("shared.tfstate", seed),
    ];
    let (forge, site) = (github(&files), Site::sqlite());
    let _server = site.serve(&forge, "");
    forge.remove("change", &["gone", "empty", "before"]);
    let pull = forge.open("change", &[("after/main.tf", &shared)]);
    let summary = ended(&pull, "1 with no changes");
    has(&summary, "The project gone is deleted");
    assert_eq!(summary.matches("is deleted").count(), 1, "{summary}");

    command(&pull, "plan -p before -- -destroy", "no deleted one of that name");
    command(&pull, "plan -p gone -- -destroy", "destroy `terraform_data.old` in `gone`");
    has(&command(&pull, "apply", "1 applied"), "destroy `terraform_data.old` in `gone`");
    command(&pull, "apply -p gone", "destroyed `terraform_data.old` in `gone`");
    lacks(&command(&pull, "plan", "1 project: 1 with no changes"), "is deleted");
}

#[test]
fn what_a_killed_apply_finished_is_recovered_and_the_rest_is_in_doubt() {
    let main = r#"
        resource "terraform_data" "first" {}
        resource "terraform_data" "slow" {
          depends_on = [terraform_data.first]
          provisioner "local-exec" {
            command = "cd $SHARED; touch reached; while [ -e reached ]; do sleep 0.05; done"
          }
        }"#;
    let (forge, site) = (github(&[("README", "")]), Site::sqlite());
    let mut server = site.serve(&forge, "-lease=2s");
    let pull = forge.open("change", &[("a/main.tf", main)]);
    ended(&pull, "2 to add");
    pull.comment(AUTHOR, "atlantis apply");
    wait_for(&site, "reached");
    server.restart();
    let reply = pull.until("the recovery", || pull.replies().pop());
    has(&reply, "The apply was cut off");
    has(&reply, "create `terraform_data.slow`");
    lacks(&command(&pull, "plan", "1 to add"), "terraform_data.first will");
}
