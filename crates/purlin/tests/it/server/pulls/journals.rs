//! What a run is given of a remote state, which it can name without being able to open.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value as Json, json};

use super::fixtures::*;
use super::*;

/// Each stage says how its `terraform` reaches the run, and waits until that has been used.
const REPOS: &str = r#"
workflows:
  default:
    plan: &stage
      steps:
        - run: |
            cd $SHARED; echo "$PURLIN_PULL_RUN" > draft; mv draft pass
            while [ -e pass ]; do sleep 0.05; done
    apply: *stage
"#;

/// Asks a run what a step's `terraform` could. The step goes on when this is dropped.
struct Step<'a>(UnixStream, &'a Site);

impl<'a> Step<'a> {
    fn next(site: &'a Site) -> Self {
        wait_for(site, "pass");
        let pass: Json = serde_json::from_str(&read(site, "pass")).unwrap();
        Self(UnixStream::connect(pass["socket"].as_str().unwrap()).unwrap(), site)
    }

    /// Gives the answer's JSON and parts as one text.
    fn call(&mut self, call: Json, parts: &[&str]) -> String {
        let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        let call = call.to_string();
        let body = [&[&*call], parts].concat().into_iter().flat_map(|it| sized(it.as_bytes()));
        self.0.write_all(&sized(&Vec::from_iter(body))).unwrap();
        let mut length = [0; 4];
        self.0.read_exact(&mut length).unwrap();
        let mut answer = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut answer).unwrap();
        String::from_utf8_lossy(&answer).into_owned()
    }

    fn open(&mut self) -> String {
        let claim = json!({
            "state": state(), "project": "shared", "dir": "a", "workspace": "default", "hold": "Pull",
        });
        self.call(json!({"Open": claim}), &[])
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        std::fs::remove_file(self.1.shared("pass")).unwrap();
    }
}

fn state() -> Json {
    json!({"Remote": "s3://bucket/key"})
}

#[test]
fn a_run_gets_only_its_own_repositorys_journals_and_no_remote_state() {
    let Some(_) = purlin_testkit::Tools::find() else { return };
    let (ours, theirs) = (github(README), Forge::start(Kind::GitLab, README).unwrap());
    let site = Site::sqlite();
    let launch = site.server(&format!("-bind=127.0.0.1 {}", site.repo_config(REPOS)));
    let mut server = launch.on(&ours).on(&theirs).start();
    [&ours, &theirs].iter().for_each(|forge| forge.send_webhooks_to(server.port));
    let end = |pull: Pull| {
        pull.close();
        pull.until("its locks to go", || server.holders().is_empty().then_some(()));
    };

    // An apply leaves a journal, and a result that the backend refused.
    let pull = change(&ours, "first", &["a"]);
    drop(Step::next(&site));
    pull.reaches(PLAN, Check::Success);
    pull.comment(AUTHOR, "atlantis apply");
    let mut step = Step::next(&site);
    step.open();
    has(&step.call(json!({"AppendJournal": [state(), "left.journal"]}), &["a password"]), "Ok");
    has(&step.call(json!({"WriteState": state()}), &["a password"]), "Ok");
    drop(step);
    pull.reaches(APPLY, Check::Success);
    end(pull);

    let pull = change(&theirs, "second", &["a"]);
    let mut step = Step::next(&site);
    has(&step.call(json!({"ReadState": state()}), &[]), "read from its backend");
    has(&step.open(), r#"{"Ok":[]}"#);
    has(&step.call(json!({"ReadState": state()}), &[]), "read from its backend");
    has(&step.call(json!({"RemoveJournal": [state(), "left.journal"]}), &[]), "Err");
    drop(step);
    pull.shows("may lack what an interrupted apply in another repository did");
    end(pull);

    let pull = change(&ours, "third", &["a"]);
    let answer = Step::next(&site).open();
    has(&answer, r#"{"Ok":["left.journal"]}"#);
    has(&answer, "a password");
    pull.reaches(PLAN, Check::Success);
    end(pull);

    // Version 2 of the database did not record the repository.
    server.stop();
    let unname = "UPDATE journals SET name = 'left.journal'; UPDATE purlin_schema SET version = 2";
    crate::server::upgrades::query(&site, unname);
    server.restart();
    let _pull = change(&ours, "fourth", &["a"]);
    has(&Step::next(&site).open(), r#"{"Ok":["left.journal"]}"#);
}
