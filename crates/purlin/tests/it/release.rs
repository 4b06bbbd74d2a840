//! What is shipped: the release archive, and the files in `deploy`.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use purlin_testkit::fleet::{self, Fleet};
use purlin_testkit::isolated;

use crate::docs::checkout;
use crate::support::{PURLIN, Printed, Project, wait_until};

const NAME: &str = concat!("purlin-", env!("CARGO_PKG_VERSION"));

/// Runs a script in the project's folder, with nothing in its environment but an empty home.
#[track_caller]
fn bash(project: &Project, script: &str) -> Printed {
    let mut run = project.program("bash", "-e -o pipefail -c");
    run.command.arg(script).env_clear().env("HOME", project.home()).env("PATH", "/usr/bin:/bin");
    run.succeeds()
}

/// The `run` scripts of the CI recipe, in order.
fn steps_of_the_recipe() -> Vec<String> {
    let recipe = fs::read_to_string(checkout().join("deploy/github-actions.yml")).unwrap();
    let script = |rest: &str| {
        let lines = rest.lines().map_while(|line| line.strip_prefix("          "));
        Vec::from_iter(lines).join("\n")
    };
    recipe.split("run: |\n").skip(1).map(script).collect()
}

#[test]
fn an_archive_serves_a_user_and_a_ci_job() {
    let project = Project::new("");
    let mut release = isolated(checkout().join("scripts/release"), &project.path(""));
    let packed =
        release.args(["--binary", PURLIN, "--out=dist", "--compression=0"]).output().unwrap();
    assert!(packed.status.success(), "{}", String::from_utf8_lossy(&packed.stderr));

    let install = format!(
        "cd dist && sha256sum --check SHA256SUMS
         mkdir ~/.local && tar -xzf {NAME}-*.tar.gz --strip-components=1 -C ~/.local"
    );
    bash(&project, &install);
    let user = |script| bash(&project, &format!("PATH=~/.local/bin:$PATH\n{script}"));
    user(
        "cp -r ~/.local/share/doc/purlin/examples .
          purlin -chdir=examples/hello init && purlin -chdir=examples/hello apply -auto-approve",
    )
    .shows("Apply complete! Resources: 2 added");
    user(
        r#"source ~/.local/share/bash-completion/completions/purlin
            COMP_LINE='purlin state pu' COMP_POINT=15
            $(complete -p purlin | grep -o '_[a-z]*') && echo "${COMPREPLY[@]}""#,
    )
    .shows("pull push");
    user("cat ~/.local/share/doc/purlin/{LICENSE,THIRD-PARTY-NOTICES}")
        .shows("Apache License")
        .shows("\nring ")
        .hides("\nexpect-test ");
    if Path::new("/usr/bin/man").exists() {
        user("man -w purlin").shows(".local/share/man/man1/purlin.1");
    }

    let [install, plan] = &steps_of_the_recipe()[..] else { panic!("it has two scripts") };
    let job = "export RUNNER_TEMP=$PWD/temp GITHUB_PATH=$PWD/path GITHUB_STEP_SUMMARY=$PWD/summary";
    let variables = "URL=file://$(echo $PWD/dist/*.tar.gz) SHA256=$(cut -c-64 dist/SHA256SUMS)";
    bash(&project, &format!("{job}\nmkdir temp\n{variables}\n{install}"));
    let pull_request = "cd examples/monorepo
        git init -q && git add . && git -c user.name=author -c user.email=a@example.com commit -qm Start
        git update-ref refs/remotes/origin/main HEAD
        echo >>user/main.tf
        export GITHUB_BASE_REF=main PATH=$(cat $GITHUB_PATH):$PATH";
    bash(&project, &format!("{job}\n{pull_request}\n{plan}"));
    let summary = project.read("summary");
    assert!(summary.contains("| `user`") && summary.contains("| `network`"), "{summary}");
}

#[test]
fn under_its_unit_the_server_confines_a_run_and_lets_it_end() {
    let Some(lab) = Fleet::start(&["host:systemd"], &[]) else { return };
    let unit = checkout().join("deploy/purlin.service");
    // The lab's image is of this machine's release, and has no git.
    for (from, to) in [
        (Path::new(PURLIN), "/usr/local/bin/purlin"),
        (Path::new("/usr/bin/git"), "/usr/bin/git"),
        (unit.as_path(), "/etc/systemd/system/purlin.service"),
    ] {
        let mut copy = isolated(fleet::SCRIPT, Path::new("/"));
        copy.args(lab.entrance("host")).args(["/usr/bin/install", "/dev/stdin", to]);
        assert!(copy.stdin(Stdio::from(fs::File::open(from).unwrap())).status().unwrap().success());
    }
    let sh = |script: &str| {
        let token = "export PURLIN_TOKEN=the-admin-token-of-this-test PATH=/usr/local/bin:$PATH";
        lab.sh("host", &format!("{token}\n{script}"))
    };
    sh(r#"
        ln -s git /usr/bin/git-upload-pack
        useradd --system --home-dir /var/lib/purlin purlin
        mkdir /etc/purlin /srv/app
        printf '%s\n' "PURLIN_ADMIN_TOKEN=$PURLIN_TOKEN" 'SERVER_FLAGS=-workers=1 -run-timeout=5m' \
            >/etc/purlin/server.env
        cd /srv/app
        cat >main.tf <<'END'
resource "terraform_data" "slow" {
  provisioner "local-exec" {
    command = "! ls /var/lib/purlin && touch began && until [ -e go ]; do sleep 0.1; done"
  }
}
END
        git init -q && git add . && git -c user.name=author -c user.email=a@example.com commit -qm Start
        chown -R purlin .
        systemctl daemon-reload && systemctl start purlin"#);
    let await_that = |what, script: &str| wait_until(what, || lab.holds("host", script));
    let listens = "grep -q ':102D 00000000:0000 0A' /proc/net/tcp";
    await_that("the server", listens);
    sh("purlin env create app -repo=/srv/app -auto-approve && purlin env deploy app -no-wait");
    await_that("the provisioner", "find /var/lib/purlin -name began | grep -q .");

    sh("systemctl stop --no-block purlin");
    await_that("the stop", "systemctl is-active purlin | grep -q deactivating");
    sh("touch $(dirname $(find /var/lib/purlin -name began))/go && systemctl stop purlin");
    assert_eq!(sh("systemctl show purlin --property=Result"), "Result=success\n");

    sh("systemctl start purlin");
    await_that("the server", listens);
    let history = sh("purlin env history app");
    assert!(history.contains("SUCCESS"), "{history}");
}
