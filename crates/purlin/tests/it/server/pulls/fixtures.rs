//! Small configurations whose runs leave traces, and the API's view of a pull request.

use std::fs;

use purlin_api::{Job, Page, PullRequest, StateLock};

use super::*;
use crate::server::Api;
use crate::support::wait_until;

pub(super) const README: Files = &[("README.md", "Infrastructure\n")];
pub(super) const AT_GATE: &str = "while [ -e $SHARED/gate ]; do sleep 0.05; done";

pub(super) const CUSTOM: &str =
    "repos: [{id: /.*/, allow_custom_workflows: true, allowed_overrides: [workflow]}]";

/// Holds every run before it reads the tree, while the gate is shut.
pub(super) const GATED_RUNS: &str = r#"
repos:
- id: /.*/
  pre_workflow_hooks:
  - run: echo "$HEAD_COMMIT" >> "$SHARED/runs"; while [ -e "$SHARED/gate" ]; do sleep 0.05; done
"#;

/// Its creation adds `name` to the trace `made`, and lasts while the gate is shut.
pub(super) fn traced(name: &str) -> String {
    format!(
        r#"resource "terraform_data" "{name}" {{
             provisioner "local-exec" {{
               command = "echo {name} >> $SHARED/made; {AT_GATE}"
             }}
           }}
        "#
    )
}

pub(super) fn trace(site: &Site, name: &str) -> Vec<String> {
    fs::read_to_string(site.shared(name)).unwrap_or_default().lines().map(str::to_owned).collect()
}

pub(super) fn shut_gate(site: &Site) {
    fs::write(site.shared("gate"), "").unwrap();
}

pub(super) fn open_gate(site: &Site) {
    fs::remove_file(site.shared("gate")).unwrap();
}

/// Opens a pull request that gives each of these folders a resource named after the branch.
pub(super) fn change<'a>(forge: &'a Forge, branch: &str, dirs: &[&str]) -> Pull<'a> {
    let files =
        Vec::from_iter(dirs.iter().map(|dir| (format!("{dir}/{branch}.tf"), traced(branch))));
    forge.open(branch, &borrowed(&files))
}

#[track_caller]
pub(super) fn planned<'a>(forge: &'a Forge, branch: &str, dirs: &[&str]) -> Pull<'a> {
    let pull = change(forge, branch, dirs);
    pull.reaches(PLAN, Check::Success);
    pull
}

#[track_caller]
pub(super) fn apply(pull: &Pull) {
    pull.comment(AUTHOR, "atlantis apply");
    pull.reaches(APPLY, Check::Success);
}

#[track_caller]
pub(super) fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

pub(super) fn resource(name: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{}}\n")
}

/// Waits for a summary that holds `text`, with nothing under way.
#[track_caller]
pub(super) fn ended(pull: &Pull, text: &str) -> String {
    let is_busy = |it: &str| it.contains("Planning.") || it.contains("Applying.");
    pull.until(text, || Some(pull.summary()).filter(|it| it.contains(text) && !is_busy(it)))
}

pub(super) fn wait_for(site: &Site, name: &str) {
    wait_until(name, || site.shared(name).exists());
}

#[track_caller]
pub(super) fn read(site: &Site, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(site.shared(name)).unwrap()).trim().to_owned()
}

#[track_caller]
pub(super) fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} in:\n{text}");
}

impl Api {
    pub(super) fn pull(&self, pull: &Pull) -> PullRequest {
        let list = |path| self.get(path).is(200).parse::<Page<PullRequest>>().items;
        let mut all = list("/pulls").into_iter().chain(list("/pulls?closed=true"));
        all.find(|it| it.number == pull.number).expect("the server has read it")
    }

    /// Oldest first.
    pub(super) fn jobs(&self, pull: &Pull) -> Vec<Job> {
        let page = self.get(&format!("/pulls/{}/jobs", self.pull(pull).id)).is(200);
        page.parse::<Page<Job>>().items.into_iter().rev().collect()
    }

    pub(super) fn locks(&self) -> Vec<StateLock> {
        self.get("/locks").is(200).parse::<Page<StateLock>>().items
    }

    /// Such as `a#1 b#2`: each project that is locked, with its holder.
    pub(super) fn holders(&self) -> String {
        let word =
            |it: &StateLock| format!("{}#{}", it.project, it.pull.rsplit('#').next().unwrap());
        let mut all = Vec::from_iter(self.locks().iter().map(word));
        all.sort();
        all.join(" ")
    }
}
