//! What a run can reach, and how it ends.

use std::fs;
use std::path::Path;

use purlin_api::Status;
use serde_json::json;

use super::{Site, create, deploy, fails_with, has, held, lacks, output, shell, wait_for};
use crate::server::{ADMIN_TOKEN, SECRET_KEY};
use crate::support::wait_until;

/// Starts a process in a session of its own, which writes its ID to `$SHARED/NAME`.
fn daemon(name: &str) -> String {
    format!(
        "setsid sh -c 'echo $$ > $SHARED/{name}.new; mv $SHARED/{name}.new $SHARED/{name}; \
         while [ -e $SHARED/{name} ]; do sleep 0.1; done' >/dev/null 2>&1 &\n\
         until [ -e $SHARED/{name} ]; do sleep 0.05; done"
    )
}

fn is_alive(site: &Site, name: &str) -> bool {
    Path::new("/proc").join(fs::read_to_string(site.shared(name)).unwrap().trim()).exists()
}

#[test]
fn a_run_uses_only_what_it_is_given() {
    let site = Site::sqlite();
    let project = site.project();
    for name in ["outside.txt", "readable/file", "shared/open/file"] {
        project.write(name, "text");
    }
    let (data, readable) = (site.shared("data"), project.path("readable"));
    let flags = format!("-data-dir={data:?} -run-path={readable:?}:ro -run-env=GIVEN");
    let mut server = site.server(&flags).env("GIVEN", "yes").env("WITHHELD", "cloud-key").start();
    let pid = server.pid();
    has(&server.printed(), "confined by Landlock");

    let wait =
        "echo $PWD > $SHARED/open/other; while [ -e $SHARED/open/other ]; do sleep 0.05; done";
    create(&server, "other", &site.repo("other", &shell("wait", wait)), json!({}));
    let other = server.begin("other", "deploy");
    wait_for(&site, "open/other");

    let database = fs::read_dir(&data).unwrap().flatten().find(|it| it.path().is_file()).unwrap();
    let (database, top) = (database.path(), project.path(""));
    let checks = [
        (true, "touch here $HOME/file $TMPDIR/file $SHARED/open/new".to_owned()),
        (true, format!("cat {readable:?}/file /etc/passwd")),
        (true, "git rev-parse HEAD".to_owned()),
        (true, "test $GIVEN = yes".to_owned()),
        (false, format!("touch {readable:?}/new")),
        (false, format!("cat {top:?}/outside.txt")),
        (false, format!("touch {top:?}/new")),
        (false, format!("cat {:?}/.tofurc", project.home())),
        (false, format!("cat {database:?}")),
        (false, format!("ln -s {database:?} link; cat link")),
        (false, format!("ln {database:?} hard")),
        (false, format!("ls {data:?}")),
        (false, "cat $(cat $SHARED/open/other)/main.tf".to_owned()),
        (false, "touch $PURLIN_CACHE_DIR/new".to_owned()),
        (false, format!("cat /proc/{pid}/environ")),
        (false, format!("cat /proc/{pid}/cmdline")),
        (false, format!("exec 3< /proc/{pid}/mem")),
    ];
    let line = |(at, (_, command))| format!("({command}) >/dev/null 2>&1 && echo may-{at}-ok\n");
    let script: String = checks.iter().cloned().enumerate().map(line).collect();
    let repo = site.repo("infra", &shell("try", "sh try.sh; env"));
    repo.commit(&[("try.sh", &script)]);
    create(&server, "a", &repo, json!({}));
    let log = deploy(&server, "a");
    for (at, (may, command)) in checks.iter().enumerate() {
        assert_eq!(log.contains(&format!("may-{at}-ok")), *may, "{command}");
    }
    for text in [ADMIN_TOKEN, SECRET_KEY, "WITHHELD"] {
        lacks(&log, text);
    }

    fs::remove_file(site.shared("open/other")).unwrap();
    server.reaches(&other, Status::Success);
}

#[test]
fn a_configuration_cannot_name_its_way_out() {
    let site = Site::sqlite();
    let server = site.server("").start();
    site.project().write("private/main.tf", "output \"x\" { value = \"the private text\" }");
    let private = site.project().path("private");
    let in_data = server.data_dir().join("repo");
    fs::rename(&site.repo("hidden", "").path, &in_data).unwrap();

    let module = |source: String| format!("module \"m\" {{ source = \"{source}\" }}");
    let repo = site.repo("infra", "");
    std::os::unix::fs::symlink(&private, repo.path.join("link")).unwrap();
    let read = format!("git::file:///nowhere/${{file(\"{}/main.tf\")}}", private.display());
    repo.commit(&[
        ("file/main.tf", &module(read)),
        ("folder/main.tf", &module(private.display().to_string())),
        ("local/main.tf", &module("../link".into())),
        ("git/main.tf", &module(format!("git::file://{}", in_data.display()))),
    ]);
    for (dir, message) in [
        ("link", "The repository has no folder"),
        ("file", "ermission denied"),
        ("folder", "ermission denied"),
        ("local", "ermission denied"),
        ("git", "Module not fetched"),
    ] {
        create(&server, dir, &repo, json!({"dir": dir}));
        lacks(&server.log(&fails_with(&server, dir, message).id), "the private text");
    }
}

#[test]
fn no_process_outlives_its_run_or_its_worker() {
    let site = Site::sqlite();
    let mut server = site.server("").start();
    let main = shell("daemon", &daemon("ended")) + "output \"cwd\" { value = path.cwd }";
    create(&server, "a", &site.repo("a", &main), json!({}));
    deploy(&server, "a");
    assert!(!is_alive(&site, "ended"));
    assert!(!Path::new(output(&server, "a", "cwd").as_str().unwrap()).exists());

    create(
        &server,
        "b",
        &site.repo("b", &(shell("daemon", &daemon("killed")) + &held())),
        json!({}),
    );
    server.begin("b", "deploy");
    wait_for(&site, "killed");
    assert!(is_alive(&site, "killed"));
    server.kill();
    wait_until("the run to end with its worker", || !is_alive(&site, "killed"));
}

#[test]
fn a_run_is_killed_for_memory_before_its_worker() {
    let site = Site::sqlite();
    let mut server = site.server("").start();
    let main = held().replace("touch reached", "echo $PPID >run; touch reached");
    create(&server, "a", &site.repo("a", &main), json!({}));
    let id = server.begin("a", "deploy");
    wait_for(&site, "reached");
    let number = |path: &Path| fs::read_to_string(path).unwrap().trim().parse::<i32>().unwrap();
    let score = |pid: i32| number(Path::new(&format!("/proc/{pid}/oom_score_adj")));
    let run = number(&site.shared("run"));
    assert_eq!(score(run), (score(server.pid() as i32) + 500).min(1000));

    // SAFETY: takes no pointers.
    unsafe { libc::kill(run, libc::SIGKILL) };
    let ended = server.reaches(&id, Status::InternalFailure);
    has(&ended.message.unwrap(), "signal 9");
    assert_eq!(ended.in_doubt, ["create terraform_data.slow"]);
    server.get("/environments/a/state").is(200).shows("\"first\"");
}

#[test]
fn a_run_ends_when_its_worker_hangs() {
    let site = Site::sqlite();
    let mut server = site.server("-lease=4s").start();
    create(&server, "a", &site.repo("a", &(shell("daemon", &daemon("left")) + &held())), json!({}));
    let id = server.begin("a", "deploy");
    wait_for(&site, "left");
    server.signal(libc::SIGSTOP);
    wait_until("the run to end by itself", || !is_alive(&site, "left"));
    server.signal(libc::SIGCONT);
    server.reaches(&id, Status::InternalFailure);
}

#[test]
fn the_time_limit_interrupts_and_keeps_what_was_done() {
    let site = Site::sqlite();
    let server = site.server("-run-timeout=5s").start();
    create(&server, "a", &site.repo("a", &held()), json!({}));
    let id = server.run("a", "deploy", Status::Timeout).id;
    has(&server.log(&id), "The time limit of 5s is up");
    server.get("/environments/a/state").is(200).shows("\"first\"");
}

#[test]
fn an_apply_that_ignores_the_time_limit_is_killed_and_recovered() {
    let site = Site::sqlite();
    let server = site.server("-run-timeout=5s").start();
    let main = held().replace("touch reached", "kill -STOP $PPID");
    create(&server, "a", &site.repo("a", &main), json!({}));
    let ended = server.run("a", "deploy", Status::Timeout);
    assert_eq!(ended.in_doubt, ["create terraform_data.slow"]);
    server.get("/environments/a/state").is(200).shows("\"first\"");
}

#[test]
fn mistaken_settings_keep_the_server_from_starting() {
    let site = Site::sqlite();
    site.server("-run-timeout=0s").fails_with("every run would time out");
    site.server("-run-path=missing").fails_with("-run-path=missing: No such file");
    site.project().write("data/inner/file", "");
    site.server("-run-path=data/inner").fails_with("which no run may read");
}
