//! `history -verify`, and what a crash or an editor can do to the files.

use std::fs;

use super::*;

const LINES: &str = include_str!("v1.jsonl");
const HEAD: &str = include_str!("v1.head");
const ALTERED: &str = "The history has been altered";

fn with_files(lines: &str, head: Option<&str>) -> Project {
    let project = Project::new(SIMPLE);
    project.write(&format!("{FILES}.jsonl"), lines);
    head.inspect(|head| project.write(&format!("{FILES}.head"), head));
    project
}

fn without(line: usize) -> String {
    LINES.split_inclusive('\n').enumerate().filter(|(at, _)| *at != line).map(|it| it.1).collect()
}

#[test]
fn version_1_is_read_and_extended() {
    let project = with_files(LINES, Some(HEAD));
    project.write(".purlin/e1d8092a6a1707ae-0.entry", include_str!("v1.entry"));
    project.purlin(APPLY).succeeds();
    assert_eq!(
        listed(&project, ""),
        [
            "apply succeeded: create a",
            "apply succeeded: update a",
            "state mv succeeded: move b",
            // It has no journal.
            "destroy killed: delete b unknown",
            "apply succeeded: create a",
        ]
    );
    assert!(project.read(&format!("{FILES}.jsonl")).starts_with(LINES));
    let verdict = project.purlin("history -verify -json").succeeds().json();
    assert_eq!((&verdict["valid"], &verdict["count"]), (&true.into(), &5.into()));
}

#[test]
fn the_hash_is_the_one_that_the_manual_gives() {
    for line in LINES.lines() {
        let (hashed, end) = line.rsplit_once(",\"hash\":\"").unwrap();
        assert_eq!(format!("{}\"}}", blake3::hash(hashed.as_bytes())), end);
    }
}

#[test]
fn a_later_apply_hides_no_alteration() {
    for (lines, head, fault) in [
        (LINES.replacen("update", "create", 1), Some(HEAD), "Entry 2 has been edited"),
        (LINES.replacen("state mv", "state rm", 1), Some(HEAD), "Entry 3 has been edited"),
        (LINES[..LINES.len() - 20].to_owned(), Some(HEAD), "Entry 3 is damaged"),
        (without(0), Some(HEAD), "Entry 1 has been removed"),
        (without(2), Some(HEAD), "Entry 3 has been removed"),
        (String::new(), Some(HEAD), "Entries 1 to 3 have been removed"),
        (without(2), None, "may have been removed"),
    ] {
        let project = with_files(&lines, head);
        project.purlin("history -verify").fails_with(ALTERED).shows(fault);
        project.purlin(APPLY).succeeds();
        assert_eq!(
            project.purlin("history -verify -json").exits(1).shows(fault).json()["valid"],
            false
        );
        project.purlin("history").succeeds().shows(ALTERED).shows("terraform_data.a");
    }
}

#[test]
fn only_an_anchor_finds_a_history_that_was_replaced_whole() {
    let project = with_files(LINES, Some(HEAD));
    let hash = project.purlin("history -verify -json").succeeds().json()["hash"].take();
    let verify = format!("history -verify -anchor={hash}");
    project.purlin(APPLY).succeeds();
    project.purlin(&verify).succeeds();
    fs::remove_dir_all(project.path(".purlin")).unwrap();
    project.purlin(APPLY).succeeds();
    project.purlin("history -verify").succeeds();
    project.purlin(&verify).fails_with("No entry has the hash");
}

#[test]
fn a_crash_while_adding_an_entry_is_mended() {
    let torn = with_files(&format!("{LINES}{{\"version\":1,\"num"), Some(HEAD));
    torn.purlin(APPLY).succeeds();
    torn.purlin("history -verify").succeeds().shows("4 entries");

    // The entry is stored, and neither is the head written nor the entry's own file removed.
    let project = with_files(LINES, Some(HEAD));
    let waiting = || project.write(".purlin/e1d8092a6a1707ae-0.entry", include_str!("v1.entry"));
    waiting();
    project.purlin("plan").succeeds();
    project.write(&format!("{FILES}.head"), HEAD);
    waiting();
    project.purlin(APPLY).succeeds();
    project.purlin("history -verify").succeeds().shows("5 entries");
}

#[test]
fn the_entry_of_a_run_that_died_while_writing_it_is_dropped() {
    let (name, entry) = (".purlin/e1d8092a6a1707ae-0.entry", include_str!("v1.entry"));
    let project = with_files(LINES, Some(HEAD));
    let before = listed(&project, "");
    for written in ["", &entry[..entry.len() / 2]] {
        project.write(name, written);
        assert_eq!(listed(&project, ""), before);
        project.purlin("plan").succeeds().hides("Cannot read");
        assert!(!project.path(name).exists());
    }
    project.write(name, "{]");
    project.purlin("plan").succeeds().shows("Cannot read an entry");
}

#[test]
fn a_head_that_cannot_be_read_is_left_alone() {
    for (head, cause) in
        [(HEAD.replace("\"version\":1", "\"version\":2"), "version 2"), ("{".into(), "damaged")]
    {
        let project = with_files(LINES, Some(&head));
        project.purlin(APPLY).succeeds().shows(cause);
        project.purlin("history -verify").fails_with(cause);
        assert_eq!(project.read(&format!("{FILES}.head")), head);
    }
}
