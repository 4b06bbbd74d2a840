//! The trees that pull requests are planned in. Most of these are faults that Atlantis has had.

use std::fs;

use super::fixtures::*;
use super::*;
use crate::server::{ADMIN_TOKEN, SECRET_KEY};

const MERGE: &str = "-checkout-strategy=merge";

/// Two projects whose plans tell when they have begun, and wait for `$SHARED/go`.
const HELD: &str = r#"
version: 3
parallel_plan: true
projects:
  - {name: a, dir: a, workflow: held}
  - {name: b, dir: b, workflow: held}
workflows:
  held:
    plan:
      steps:
        - run: |
            touch $SHARED/$PULL_NUM-$PROJECT_NAME
            while [ -e $SHARED/$PULL_NUM-$PROJECT_NAME -a ! -e $SHARED/go ]; do sleep 0.05; done
            echo "$PROJECT_NAME of $PULL_NUM saw $(cat ../note)"
        - init
        - plan
"#;

#[test]
fn a_plan_does_not_undo_what_the_base_has_gained() {
    let (forge, site) = (github(&[("a/main.tf", &resource("old"))]), Site::sqlite());
    let _server = site.serve(&forge, MERGE);
    forge.push("second", &[("a/second.tf", &resource("second"))]);
    let first = forge.open("first", &[("a/first.tf", &resource("first"))]);
    first.reaches(PLAN, Check::Success);
    first.comment(AUTHOR, "atlantis apply");
    first.reaches(APPLY, Check::Success);
    first.merge();

    let second = forge.open_branch("second", "Second");
    second.reaches(PLAN, Check::Success);
    let summary = ended(&second, "1 to add, 0 to change, 0 to destroy");
    has(&summary, "`a/second.tf` changed");
}

#[test]
fn the_branch_strategy_plans_the_head_alone_and_knows_that_it_has_diverged() {
    let (forge, site) = (github(&[("a/main.tf", "")]), Site::sqlite());
    let rules = "repos: [{id: /.*/, apply_requirements: [undiverged]}]";
    let _server = site.serve(&forge, &site.repo_config(rules));
    forge.push("stale", &[("a/own.tf", &resource("own"))]);
    forge.push("main", &[("a/gained.tf", &resource("gained")), ("b/main.tf", "")]);
    let pull = forge.open_branch("stale", "Stale");
    pull.reaches(PLAN, Check::Success);
    // What only the base has changed selects no project.
    lacks(&ended(&pull, "1 project: 1 planned"), "gained");
    has(&pull.ask(AUTHOR, "atlantis apply"), "Not applied");
}

#[test]
fn a_conflict_names_its_files_and_a_later_push_is_planned() {
    let (forge, site) = (github(&[("a/main.tf", &resource("old"))]), Site::sqlite());
    let _server = site.serve(&forge, MERGE);
    forge.push("mine", &[("a/main.tf", &resource("mine"))]);
    forge.push("main", &[("a/main.tf", &resource("theirs"))]);
    let pull = forge.open_branch("mine", "Mine");
    pull.reaches(PLAN, Check::Failure);
    pull.shows("it conflicts with main in `a/main.tf`");

    forge.force_push("mine", &[("a/main.tf", &resource("rebased"))]);
    lacks(&ended(&pull, "terraform_data.rebased"), "conflicts");
}

/// It would also hang if runs, or the projects of one, waited for each other's trees.
#[test]
fn nothing_moves_under_running_plans_while_others_fetch_and_merge() {
    let files = [("atlantis.yaml", HELD), ("note", "one"), ("a/main.tf", ""), ("b/main.tf", "")];
    let (forge, site) = (github(&files), Site::sqlite());
    let flags = format!("{MERGE} -workers=3 -disable-repo-locking {}", site.repo_config(CUSTOM));
    let _server = site.serve(&forge, &flags);
    let change = [("a/new.tf", &*resource("new")), ("b/new.tf", &*resource("new"))];
    forge.push("late", &change);
    // These two race for the first clone.
    let early = ["first", "second"].map(|branch| forge.open(branch, &change));
    ["1-a", "1-b", "2-a", "2-b"].iter().for_each(|name| wait_for(&site, name));

    forge.push("main", &[("note", "two")]);
    let late = forge.open_branch("late", "Late");
    ["3-a", "3-b"].iter().for_each(|name| wait_for(&site, name));
    fs::write(site.shared("go"), "").unwrap();
    for (pull, note) in [(&early[0], "one"), (&early[1], "one"), (&late, "two")] {
        let summary = ended(pull, "2 planned");
        has(&summary, &format!("a of {} saw {note}", pull.number));
        has(&summary, &format!("b of {} saw {note}", pull.number));
    }
}

#[test]
fn an_apply_uses_the_tree_that_was_planned_and_the_next_plan_merges_again() {
    let main = r#"
        resource "terraform_data" "a" {
          triggers_replace = file("../note")
          provisioner "local-exec" { command = "cat ../note > $SHARED/applied" }
        }"#;
    let (forge, site) = (github(&[("note", "planned")]), Site::sqlite());
    let mut server = site.serve(&forge, MERGE);
    let pull = forge.open("change", &[("a/main.tf", main)]);
    pull.reaches(PLAN, Check::Success);

    forge.push("main", &[("note", "unseen")]);
    server.kill();
    fs::remove_dir_all(mirrors(&server)).unwrap();
    server.restart();
    pull.comment(AUTHOR, "atlantis apply");
    pull.reaches(APPLY, Check::Success);
    assert_eq!(read(&site, "applied"), "planned");

    pull.comment(AUTHOR, "atlantis plan");
    has(&ended(&pull, r#""planned" -> "unseen""#), "replace `terraform_data.a` in `a`");
}

#[test]
fn no_plan_outlives_its_head() {
    let (forge, site) = (github(&[("README", "")]), Site::sqlite());
    let _server = site.serve(&forge, "");
    let pull = forge.open("change", &[("a/main.tf", &resource("a"))]);
    pull.reaches(PLAN, Check::Success);
    forge.force_push("change", &[("b/main.tf", &resource("b"))]);
    lacks(&ended(&pull, "terraform_data.b"), "terraform_data.a");
    has(&pull.ask(AUTHOR, "atlantis apply -p a"), "Not applied");
}

#[test]
fn a_pull_request_can_be_given_another_base_with_the_same_head() {
    let (forge, site) = (github(&[("a/main.tf", "")]), Site::sqlite());
    let _server = site.serve(&forge, MERGE);
    forge.push("release", &[("a/release.tf", &resource("released"))]);
    let pull = forge.open("change", &[("a/own.tf", &resource("own"))]);
    ended(&pull, "1 to add");
    pull.retarget("release");
    has(&ended(&pull, "2 to add"), "terraform_data.released");
    pull.retarget("main");
    ended(&pull, "1 to add");
}

#[test]
fn a_submodule_is_named_and_left_empty() {
    let (forge, site) = (github(README), Site::sqlite());
    let _server = site.serve(&forge, "");
    let settings = "[submodule \"shared\"]\npath = vendor/shared\nurl = ../shared.git\n";
    let commit = forge.push("topic", &[(".gitmodules", settings), ("a/main.tf", &resource("a"))]);
    let remote = forge.clone_url().replace("://", &format!("://{BOT}:{}@", forge.token()));
    for line in [
        format!("clone --branch=topic {remote} copy"),
        format!("-C copy update-index --add --cacheinfo 160000,{commit},vendor/shared"),
        "-C copy -c user.name=author -c user.email=author@example.test commit -m Link".into(),
        "-C copy push".into(),
    ] {
        site.project().program("git", &line).succeeds();
    }
    let pull = forge.open_branch("topic", "Submodule");
    has(&ended(&pull, "1 planned"), "not checked out, so these are empty: `vendor/shared`");
}

#[test]
fn six_projects_need_one_fetch_even_after_a_git_was_killed() {
    let (forge, site) = (github(&borrowed(&monorepo(""))), Site::sqlite());
    let server = site.serve(&forge, MERGE);
    let pull = forge.open("change", &[("user/new.tf", &resource("new"))]);
    has(&ended(&pull, "6 planned"), "depends on `user`");

    // What a fetch leaves if it is killed while it moves the base's ref.
    let mirror = fs::read_dir(mirrors(&server)).unwrap().next().unwrap().unwrap().path();
    for name in fs::read_dir(mirror.join("git/refs/purlin")).unwrap().collect::<Vec<_>>() {
        fs::write(name.unwrap().path().with_extension("lock"), "").unwrap();
    }
    fs::write(mirror.join("turn"), "x").unwrap();
    forge.push("main", &[("user/gained.tf", &resource("gained"))]);
    let fetches = || {
        let requests = forge.requests().into_iter();
        requests
            .filter(|it| it.path.contains("/info/refs") && !it.header("authorization").is_empty())
    };
    let before = fetches().count();
    pull.comment(AUTHOR, "atlantis plan");
    ended(&pull, "terraform_data.gained");
    assert_eq!(fetches().count(), before + 1);
}

#[test]
fn a_pull_requests_code_has_neither_the_forges_token_nor_the_servers_secrets() {
    let yaml = r#"
version: 3
projects: [{dir: a, workflow: look}]
workflows:
  look:
    plan:
      steps:
        - run: |
            env > $SHARED/seen
            find $DIR/../.. -type f -size -100k -exec cat {} + >> $SHARED/seen
            for path in $(cat $SHARED/private); do
              ls $path/ >/dev/null 2>&1 || cat $path >/dev/null 2>&1 && echo "OPEN $path"
            done >> $SHARED/seen
            echo "given $GIVEN"
        - plan
"#;
    let (forge, site) = (github(&[("atlantis.yaml", yaml)]), Site::sqlite());
    let flags = format!("-run-env=GIVEN=a-cloud-credential {}", site.repo_config(CUSTOM));
    let mut server = site.serve(&forge, &flags);
    let environ = format!("/proc/{}/environ", server.pid()).into();
    let private = [environ, server.data_dir(), mirrors(&server), site.project().path("repos.yaml")];
    let private = private.map(|path| format!("{}\n", path.display())).concat();
    fs::write(site.shared("private"), private).unwrap();

    let pull = forge.open("change", &[("a/main.tf", &resource("a"))]);
    has(&ended(&pull, "1 planned"), "given ***");
    let seen = read(&site, "seen");
    has(&seen, "GIVEN=a-cloud-credential");
    let webhooks = purlin_testkit::forge::WEBHOOK_SECRET;
    for secret in [&forge.token(), webhooks, ADMIN_TOKEN, SECRET_KEY, "\nOPEN /"] {
        lacks(&seen, secret);
    }
    lacks(&server.printed(), &forge.token());
    // Nor does the mirror remember it.
    let mirror = fs::read_dir(mirrors(&server)).unwrap().next().unwrap().unwrap().path();
    for name in ["git/config", "git/FETCH_HEAD"] {
        lacks(&fs::read_to_string(mirror.join(name)).unwrap(), &forge.token());
    }
}

fn mirrors(server: &Process) -> std::path::PathBuf {
    server.data_dir().join("work-1/mirrors")
}
