//! The API and webhooks of GitLab, with GitLab.com's limits.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::call::{Call, Outcome, misuse, refuse, reply, slow_down};
use super::world::{Event, FORK, Note, Obstacle, REPO, Request, World};
use crate::forge::{Check, PullState, Right, Setting, Status, WEBHOOK_SECRET};
use crate::server::{Answer, Seen};

const NOTE_LIMIT: usize = 1_000_000;
const MOST_NOTES: usize = 5000;
/// So many new notes in so many seconds.
const NOTE_RATE: (usize, u64) = (60, 60);
/// A pipeline's ID is this and the place of its first status among all.
const PIPELINE: usize = 900;

pub(super) fn answer(world: &mut World, call: &Call) -> Outcome {
    let Some(user) = world.user_of(call.bearer()) else { return refuse(401, "401 Unauthorized") };
    match (call.method(), &call.path()[..]) {
        ("GET", ["v4", "user"]) => reply(200, &json!({"username": user})),
        ("GET", ["v4", "users"]) => {
            let users = world.rights.keys().enumerate();
            let named = users.filter(|(_, name)| **name == call.query("username"));
            list(call, named.map(|(id, name)| json!({"id": id, "username": name})))
        }
        ("GET", ["v4", "groups", group, "members", "all", id]) => {
            let (name, _) = account(world, id)?;
            match world.teams.get(*group).filter(|members| members.contains(name)) {
                Some(_) => reply(200, &json!({"access_level": 10, "state": "active"})),
                None => not_found(),
            }
        }
        ("GET", ["v4", "projects", "2"]) => reply(200, &json!({"path_with_namespace": FORK})),
        (method, ["v4", "projects", project, rest @ ..])
            if ["1", &world.name].contains(project) =>
        {
            if method == "GET" {
                read(world, call, rest)
            } else {
                write(world, call, &user, rest)
            }
        }
        ("GET", ["v4", "projects", REPO, ..]) => call.redirect(301, 3, "v4/projects/1"),
        (_, ["v4", "projects", REPO, ..]) => {
            misuse(405, "Non GET methods are not allowed for moved projects")
        }
        (_, ["v4", "projects", path, ..]) if path.contains('/') => not_found(),
        _ => unknown(),
    }
}

fn read(world: &mut World, call: &Call, path: &[&str]) -> Outcome {
    match *path {
        ["merge_requests"] if call.query("state") == "opened" => {
            let open = world.pulls.iter().rev().filter(|pull| pull.state == PullState::Open);
            list(call, open.map(|pull| listed(world, pull)))
        }
        ["merge_requests", number] => {
            let number = find(world, number)?;
            reply(200, &in_full(world, number))
        }
        ["merge_requests", number, "notes"] => {
            let mut notes: Vec<_> = world.pull(find(world, number)?).notes.iter().collect();
            if call.query("sort") != "asc" {
                notes.reverse();
            }
            list(call, notes.into_iter().map(note))
        }
        ["merge_requests", number, "approvals"] => {
            let number = find(world, number)?;
            let approvers = world.pull(number).approvers().into_iter();
            let by: Vec<_> = approvers.map(|name| json!({"user": {"username": name}})).collect();
            let left = world.missing_approvals(number);
            reply(200, &json!({"approved_by": by, "approvals_left": left}))
        }
        ["merge_requests", number, "versions"] => {
            let versions = world.pull(find(world, number)?).versions.iter().rev();
            let version = |(head, at): &(String, jiff::Timestamp)| json!({"head_commit_sha": head, "created_at": at.to_string()});
            list(call, versions.map(version))
        }
        ["members", "all", id] => {
            let level = match account(world, id)?.1 {
                Right::Read => 20,
                Right::Write => 30,
                Right::Admin => 40,
            };
            let mut member = json!({"access_level": level, "state": "active"});
            if world.has(Setting::AwaitingMembers) {
                member["membership_state"] = "awaiting".into();
            }
            reply(200, &member)
        }
        ["repository", "branches", branch] => match world.tip(branch) {
            Some(tip) => reply(200, &json!({"name": branch, "commit": {"id": tip}})),
            None => not_found(),
        },
        ["repository", "commits", commit] if world.has(Setting::MergedResults) => reply(
            200,
            &json!({"id": commit, "parent_ids": [world.tip("main"), tested(world, commit)]}),
        ),
        ["repository", "commits", commit, "statuses"] => {
            list(call, jobs(world, &tested(world, commit), &call.query("pipeline_id")))
        }
        _ => unknown(),
    }
}

/// The latest of each name in each of a commit's pipelines, or in the one that is `wanted`.
fn jobs(world: &World, commit: &str, wanted: &str) -> Vec<Json> {
    let (is_old, mut latest) = (world.has(Setting::UnfilteredStatuses), BTreeMap::new());
    let all = world.statuses.iter().enumerate().filter(|(_, it)| it.0 == commit);
    for (place, (_, name, Status { state, description, url })) in all {
        let pipeline = PIPELINE + world.pipeline_start(commit, place);
        let status = match state {
            Check::Pending => "running",
            Check::Success => "success",
            Check::Failure => "failed",
        };
        let job = json!({
            "id": place + 1, "name": name, "status": status, "allow_failure": false,
            "description": description, "target_url": url, "created_at": time_of(place),
            "pipeline_id": (!is_old).then_some(pipeline),
        });
        if is_old || wanted.is_empty() || wanted == pipeline.to_string() {
            latest.insert((pipeline, name), job);
        }
    }
    latest.into_values().collect()
}

/// Statuses come a second apart.
fn time_of(place: usize) -> String {
    jiff::Timestamp::from_second(place as i64).unwrap().to_string()
}

fn write(world: &mut World, call: &Call, user: &str, path: &[&str]) -> Outcome {
    match (call.method(), path) {
        ("POST", ["merge_requests", number, "notes"]) => {
            let (number, body) = (find(world, number)?, note_body(call)?);
            let message = "This endpoint has been requested too many times. Try again later.";
            world.count_write(&[NOTE_RATE]).or_else(|wait| slow_down(429, message, wait))?;
            if world.pull(number).notes.len() >= MOST_NOTES {
                return misuse(400, "Maximum number of comments exceeded");
            }
            reply(201, &note(&world.comment(number, user, body)))
        }
        ("PUT", ["merge_requests", number, "notes", id]) => {
            let (number, body) = (find(world, number)?, note_body(call)?);
            match world.pull(number).notes.iter().find(|note| note.id.to_string() == *id) {
                None => not_found(),
                Some(note) if note.author != user => misuse(403, "403 Forbidden"),
                Some(&Note { id, .. }) => reply(200, &note(&world.edit_comment(number, id, body))),
            }
        }
        ("PUT", ["merge_requests", ..]) if !world.can_write(user) => {
            refuse(401, "401 Unauthorized")
        }
        _ if !world.can_write(user) => refuse(403, "403 Forbidden"),
        ("POST", ["statuses", commit]) => set_status(world, call, &tested(world, commit)),
        ("PUT", ["merge_requests", number]) if call.body == json!({"squash": false}) => {
            world.settings.retain(|it| *it != Setting::Squashing);
            reply(200, &listed(world, world.pull(find(world, number)?)))
        }
        ("PUT", ["merge_requests", number, "merge"]) => {
            let number = find(world, number)?;
            if !world.pull(number).is_checked || world.obstacle(number).is_some() {
                return refuse(405, "405 Method Not Allowed");
            } else if call.required("sha", 40)? != world.pull(number).head() {
                return refuse(409, "SHA does not match HEAD of source branch");
            }
            let is_chosen = world.has(Setting::Squashing);
            if is_chosen && call.body["squash"] == false {
                return misuse(400, "GitLab would ignore this squash: false, and squash");
            }
            world.merge(number, user, is_chosen || call.body["squash"] == true);
            reply(200, &listed(world, world.pull(number)))
        }
        ("PUT", ["merge_requests", number, "reset_approvals"]) => {
            let number = find(world, number)?;
            world.pull_mut(number).reviews.clear();
            Ok(Answer::status(202))
        }
        ("DELETE", ["repository", "branches", "main"]) => {
            misuse(400, "The default branch of a project cannot be deleted.")
        }
        ("DELETE", ["repository", "branches", branch]) if world.tip(branch).is_none() => {
            not_found()
        }
        ("DELETE", ["repository", "branches", branch]) => {
            world.delete_branch(branch);
            Ok(Answer::status(204))
        }
        _ => unknown(),
    }
}

fn note_body<'a>(call: &'a Call) -> Outcome<&'a str> {
    let body = call.required("body", NOTE_LIMIT)?;
    if body.lines().any(|line| line.starts_with('/')) {
        return misuse(400, "a line that starts with a slash can be a quick action");
    }
    Ok(body)
}

fn set_status(world: &mut World, call: &Call, commit: &str) -> Outcome {
    let state = match call.required("state", 8)? {
        "pending" | "running" => Check::Pending,
        "success" => Check::Success,
        "failed" | "canceled" => Check::Failure,
        _ => return misuse(400, "state does not have a valid value"),
    };
    let (name, description) = (call.required("name", 255)?, call.text("description", 255)?);
    let (url, latest) = (call.text("target_url", 255)?, world.latest_statuses(commit));
    let pipeline = PIPELINE + world.pipeline_start(commit, usize::MAX);
    if world.has(Setting::BusyPipeline) {
        return refuse(400, "Failed to obtain a lock");
    } else if world.has(Setting::FullPipeline) {
        return refuse(400, "The number of jobs has exceeded the limit");
    } else if world.has(Setting::MergedResults) && call.body["pipeline_id"].is_null() {
        return misuse(400, "this makes a second pipeline, which hides that of the merged result");
    } else if !world.has_commit(commit) {
        return misuse(404, "404 Commit Not Found");
    } else if call.body["pipeline_id"].is_null() {
        // Or GitLab takes any branch that has the commit, and fails if none has.
        call.required("ref", 255)?;
    } else if latest.is_empty() {
        return misuse(404, "404 Pipeline for pipeline_id, sha and ref Not Found");
    } else if call.body["pipeline_id"] != pipeline {
        // It goes to an earlier pipeline, where it counts for nothing.
        return reply(201, &json!({}));
    }
    if state == Check::Pending && latest.get(name).is_some_and(|it| it.state == state) {
        return refuse(400, "Cannot transition status via :run from :running");
    }
    let status = Status { state, description: description.into(), url: url.into() };
    world.statuses.push((commit.into(), name.into(), status));
    reply(201, &json!({"id": world.statuses.len()}))
}

/// Turns a commit into the one that its pipeline runs on, and back. A merged result's name is its
/// head's in reverse.
fn tested(world: &World, commit: &str) -> String {
    if world.has(Setting::MergedResults) { commit.chars().rev().collect() } else { commit.into() }
}

/// That of the last head that had one.
fn pipeline(world: &World, pull: &Request) -> Option<Json> {
    let (head, _) = pull.versions.iter().rfind(|it| !world.latest_statuses(&it.0).is_empty())?;
    let git_ref = match world.has(Setting::MergedResults) {
        true => format!("refs/merge-requests/{}/merge", pull.number),
        false => pull.branch.clone(),
    };
    let start = world.pipeline_start(head, usize::MAX);
    Some(json!({
        "id": PIPELINE + start, "project_id": 1, "sha": tested(world, head), "ref": git_ref,
        "created_at": time_of(start),
    }))
}

fn listed(world: &World, pull: &Request) -> Json {
    let state = match pull.state {
        PullState::Open => "opened",
        PullState::Closed => "closed",
        PullState::Merged => "merged",
    };
    json!({
        "iid": pull.number,
        "state": state,
        "draft": pull.is_draft(),
        "title": pull.title,
        "author": {"username": pull.author},
        "labels": pull.labels,
        "references": {"full": format!("{}!{}", world.name, pull.number)},
        "web_url": format!("{}/{}/-/merge_requests/{}", world.url, world.name, pull.number),
        "updated_at": pull.updated_at.to_string(),
        "target_branch": pull.base,
        "target_project_id": 1,
        "source_branch": pull.branch,
        "source_project_id": if pull.head_repo == REPO { 1 } else { 2 },
        "sha": pull.head(),
        "merge_commit_sha": pull.merge_commit,
        "merge_user": pull.merged_by.as_ref().map(|name| json!({"username": name})),
        "squash": world.has(Setting::Squashing),
        "squash_commit_sha": null,
        "blocking_discussions_resolved": true,
    })
}

fn in_full(world: &mut World, number: u64) -> Json {
    let was_checked = std::mem::replace(&mut world.pull_mut(number).is_checked, true);
    let head = world.pull(number).head().to_owned();
    let has_pipeline = !world.latest_statuses(&head).is_empty();
    let status = match world.obstacle(number) {
        Some(Obstacle::NotOpen) => "not_open",
        _ if !was_checked => "checking",
        Some(Obstacle::Draft) => "draft_status",
        Some(Obstacle::PendingCheck) if has_pipeline => "ci_still_running",
        Some(Obstacle::PendingCheck | Obstacle::FailedCheck) => "ci_must_pass",
        Some(Obstacle::Conflict) => "conflict",
        Some(Obstacle::Unapproved) => "not_approved",
        None => "mergeable",
    };
    let mut document = listed(world, world.pull(number));
    document["detailed_merge_status"] = json!(status);
    document["has_conflicts"] = json!(was_checked && world.merged_tree(number).is_none());
    document["head_pipeline"] = json!(pipeline(world, world.pull(number)));
    document
}

fn note(note: &Note) -> Json {
    json!({
        "id": note.id,
        "author": {"username": note.author},
        "body": note.body,
        "system": note.is_system,
        "created_at": note.created_at.to_string(),
        "updated_at": note.updated_at.to_string(),
    })
}

pub(super) fn webhook(world: &World, event: &Event, id: String) -> Seen {
    let (name, mut payload) = match *event {
        Event::Push { branch, after } => {
            ("Push Hook", json!({"ref": format!("refs/heads/{branch}"), "after": after}))
        }
        Event::Pull(pull, _) | Event::Review(pull) => {
            ("Merge Request Hook", json!({"object_attributes": {"iid": pull.number}}))
        }
        Event::Pipeline(pull) => {
            let attributes = json!({"ref": pull.branch, "sha": pull.head(), "status": "success"});
            ("Pipeline Hook", json!({"object_attributes": attributes, "merge_request": null}))
        }
        Event::Comment(pull, note, action) => {
            let attributes = json!({
                "id": note.id,
                "note": note.body,
                "noteable_type": "MergeRequest",
                "system": false,
                "action": if action == "created" { "create" } else { "update" },
                "created_at": note.created_at.strftime("%F %T UTC").to_string(),
            });
            let (user, request) = (json!({"username": note.author}), json!({"iid": pull.number}));
            (
                "Note Hook",
                json!({"user": user, "merge_request": request, "object_attributes": attributes}),
            )
        }
    };
    let url = format!("{}/{}.git", world.url, world.name);
    payload["project"] =
        json!({"path_with_namespace": world.name, "git_http_url": url, "default_branch": "main"});
    let headers = [
        ("content-type", "application/json".into()),
        ("x-gitlab-event", name.into()),
        ("x-gitlab-event-uuid", id),
        ("x-gitlab-token", WEBHOOK_SECRET.into()),
    ];
    let headers = headers.map(|(name, value)| (name.to_owned(), value)).into();
    Seen { headers, body: payload.to_string().into(), ..Seen::default() }
}

fn list(call: &Call, items: impl IntoIterator<Item = Json>) -> Outcome {
    call.page(20, items, Json::Array)
}

fn find(world: &World, number: &str) -> Outcome<u64> {
    world.number(number).map_or_else(not_found, Ok)
}

/// A user's ID is their place among the rest.
fn account<'a>(world: &'a World, id: &str) -> Outcome<(&'a String, &'a Right)> {
    id.parse().ok().and_then(|id| world.rights.iter().nth(id)).map_or_else(not_found, Ok)
}

fn not_found<T>() -> Outcome<T> {
    refuse(404, "404 Not found")
}

fn unknown() -> Outcome {
    misuse(404, "the fake knows no such call")
}
