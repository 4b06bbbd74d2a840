//! The API and webhooks of GitHub, at an Enterprise Server's paths.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};
use ring::hmac;
use serde_json::{Value as Json, json};

use super::call::{Call, Outcome, misuse, refuse, reply, slow_down};
use super::world::{Event, Note, Obstacle, REPO, Request, World, token_of};
use super::{APP_NAME, app};
use crate::forge::{Check, PullState, Right, Setting, Status, WEBHOOK_SECRET};
use crate::server::{Answer, Seen};

const COMMENT_LIMIT: usize = 65_536;
/// Of writes that make content: so many in so many seconds.
const CONTENT_LIMITS: [(usize, u64); 2] = [(80, 60), (500, 3600)];
const INSTALLATION: &str = "77";

pub(super) fn answer(world: &mut World, call: &Call) -> Outcome {
    if call.request.header("user-agent").is_empty() {
        return misuse(403, "Please make sure your request has a User-Agent header");
    }
    let path = call.path();
    if let ["v3", "app", ..] | ["v3", "repos", _, _, "installation"] = path[..] {
        return as_app(world, call, &path[1..]);
    }
    let is_valid = |user: &String| user != APP_NAME || !world.has(Setting::RevokedAppTokens);
    let Some(user) = world.user_of(call.bearer()).filter(is_valid) else {
        return refuse(401, "Bad credentials");
    };
    match (call.method(), &path[..]) {
        ("GET", ["v3", "user"]) if user == APP_NAME => {
            refuse(403, "Resource not accessible by integration")
        }
        ("GET", ["v3", "user"]) => reply(200, &json!({"login": user})),
        ("GET", ["v3", "orgs", "acme", "teams"]) => {
            list(call, world.teams.keys().map(|name| json!({"name": name, "slug": slug(name)})))
        }
        ("GET", ["v3", "orgs", "acme", "teams", team, "memberships", user]) => {
            let mut teams = world.teams.iter().filter(|(name, _)| slug(name) == *team);
            if !teams.any(|(_, members)| members.iter().any(|member| member == user)) {
                return not_found();
            }
            reply(200, &json!({"state": "active", "role": "member"}))
        }
        ("POST", ["graphql"]) => review_decision(world, call),
        (_, ["v3", "repositories", "1", rest @ ..]) => in_repository(world, call, &user, rest),
        (_, ["v3", "repos", owner, name, rest @ ..]) if format!("{owner}/{name}") == world.name => {
            in_repository(world, call, &user, rest)
        }
        (method, ["v3", "repos", "acme", "infra", ..]) => {
            call.redirect(if method == "GET" { 301 } else { 307 }, 4, "v3/repositories/1")
        }
        (_, ["v3", "repos" | "orgs", ..]) => not_found(),
        _ => unknown(),
    }
}

fn in_repository(world: &mut World, call: &Call, user: &str, path: &[&str]) -> Outcome {
    if call.method() != "GET" {
        return write(world, call, user, path);
    }
    let (answer, mut hasher) = (read(world, call, user, path)?, DefaultHasher::new());
    answer.body.hash(&mut hasher);
    let tag = format!("W/\"{:x}\"", hasher.finish());
    let is_known = call.request.header("if-none-match") == tag;
    Ok(if is_known { Answer::status(304) } else { answer.header("ETag", &tag) })
}

fn as_app(world: &mut World, call: &Call, path: &[&str]) -> Outcome {
    if !app::is_genuine(call.bearer()) {
        return refuse(401, "A JSON web token could not be decoded");
    }
    match (call.method(), path) {
        ("GET", ["app"]) => reply(200, &json!({"slug": APP_NAME.strip_suffix("[bot]")})),
        ("GET", ["repos", "acme", _, _]) => {
            reply(200, &json!({"id": INSTALLATION.parse::<u64>().unwrap()}))
        }
        ("POST", ["app", "installations", INSTALLATION, "access_tokens"]) => {
            world.settings.retain(|it| *it != Setting::RevokedAppTokens);
            let expires_at = time(Timestamp::now() + SignedDuration::from_hours(1));
            reply(201, &json!({"token": token_of(APP_NAME), "expires_at": expires_at}))
        }
        _ => not_found(),
    }
}

fn read(world: &mut World, call: &Call, user: &str, path: &[&str]) -> Outcome {
    match *path {
        [] => reply(200, &json!({"full_name": world.name, "allow_merge_commit": true})),
        ["pulls"] if call.query("state") == "open" => {
            let open = world.pulls.iter().rev().filter(|pull| pull.state == PullState::Open);
            list(call, open.map(|pull| listed(world, pull)))
        }
        ["pulls", number] => {
            let number = find(world, number)?;
            reply(200, &in_full(world, number))
        }
        ["pulls", number, "reviews"] => {
            let reviews = world.pull(find(world, number)?).reviews.iter().map(|it| {
                let state = match it.approves {
                    _ if it.is_dismissed => "DISMISSED",
                    true => "APPROVED",
                    false => "CHANGES_REQUESTED",
                };
                let user = json!({"login": it.author});
                json!({"id": it.id, "user": user, "state": state, "commit_id": it.commit})
            });
            list(call, reviews)
        }
        ["issues", number, "comments"] => {
            let notes = &world.pull(find(world, number)?).notes;
            list(call, notes.iter().filter(|note| !note.is_system).map(comment))
        }
        ["collaborators", _, "permission"] if !world.can_write(user) => {
            refuse(403, "Must have push access to view collaborator permission.")
        }
        ["collaborators", name, "permission"] => {
            let Some(right) = world.right(name) else { return not_found() };
            reply(200, &json!({"permission": format!("{right:?}").to_lowercase()}))
        }
        ["git", "ref", "heads", ref branch @ ..] => match world.tip(&branch.join("/")) {
            Some(tip) => reply(200, &json!({"object": {"sha": tip, "type": "commit"}})),
            None => not_found(),
        },
        ["branches", branch] => {
            let contexts = if branch == "main" { &world.required_checks[..] } else { &[] };
            reply(200, &json!({"protection": {"required_status_checks": {"contexts": contexts}}}))
        }
        ["rules", "branches", _] => list(call, []),
        ["commits", commit, "status"] => {
            let statuses = world.latest_statuses(commit).into_iter().zip(1..);
            let statuses = statuses.map(|((name, Status { state, description, url }), id)| {
                let state = format!("{state:?}").to_lowercase();
                json!({
                    "id": id, "context": name, "state": state,
                    "description": description, "target_url": url,
                })
            });
            call.page(30, statuses, |page| json!({"statuses": page}))
        }
        ["commits", _, "check-runs"] => reply(200, &json!({"total_count": 0, "check_runs": []})),
        _ => unknown(),
    }
}

fn write(world: &mut World, call: &Call, user: &str, path: &[&str]) -> Outcome {
    if path.first() != Some(&"issues") && world.right(user) < Some(Right::Write) {
        return refuse(403, "Resource not accessible by personal access token");
    }
    if matches!(call.method(), "POST" | "PATCH") {
        let message = "You have exceeded a secondary rate limit.";
        world.count_write(&CONTENT_LIMITS).or_else(|wait| slow_down(403, message, wait))?;
    }
    match (call.method(), path) {
        ("POST", ["issues", number, "comments"]) => {
            let (number, body) = (find(world, number)?, call.required("body", COMMENT_LIMIT)?);
            reply(201, &comment(&world.comment(number, user, body)))
        }
        ("PATCH", ["issues", "comments", id]) => {
            let (id, body) = (id.parse().unwrap_or(0), call.required("body", COMMENT_LIMIT)?);
            let holds = |pull: &&Request| pull.notes.iter().any(|it| it.id == id && !it.is_system);
            let Some(&Request { number, .. }) = world.pulls.iter().find(holds) else {
                return not_found();
            };
            reply(200, &comment(&world.edit_comment(number, id, body)))
        }
        ("POST", ["statuses", commit]) => set_status(world, call, commit),
        ("PUT", ["pulls", number, "merge"]) => {
            let number = find(world, number)?;
            merge(world, call, user, number)
        }
        ("PUT", [.., "dismissals"]) if world.has(Setting::NoDismissals) => {
            refuse(403, "Resource not accessible by personal access token")
        }
        ("PUT", ["pulls", number, "reviews", id, "dismissals"]) => {
            call.required("message", COMMENT_LIMIT)?;
            let number = find(world, number)?;
            let mut reviews = world.pull_mut(number).reviews.iter_mut();
            let Some(review) = reviews.find(|it| it.id.to_string() == *id) else {
                return not_found();
            };
            if std::mem::replace(&mut review.is_dismissed, true) {
                return misuse(422, "Can not dismiss a dismissed pull request review");
            }
            reply(200, &json!({"id": review.id, "state": "DISMISSED"}))
        }
        ("DELETE", ["git", "refs", "heads", branch @ ..]) => match &*branch.join("/") {
            "main" => misuse(422, "Cannot delete the default branch"),
            branch if world.tip(branch).is_none() => refuse(422, "Reference does not exist"),
            branch => {
                world.delete_branch(branch);
                Ok(Answer::status(204))
            }
        },
        _ => unknown(),
    }
}

fn set_status(world: &mut World, call: &Call, commit: &str) -> Outcome {
    let state = match call.required("state", 7)? {
        "pending" => Check::Pending,
        "success" => Check::Success,
        "failure" | "error" => Check::Failure,
        _ => return misuse(422, "state is not included in the list"),
    };
    let (name, description) = (call.required("context", 255)?, call.text("description", 140)?);
    let url = call.text("target_url", usize::MAX)?;
    let earlier = world.statuses.iter().filter(|it| it.0 == commit && it.1 == name).count();
    if earlier >= 1000 {
        return misuse(422, "This SHA and context has reached the maximum number of statuses.");
    } else if description.chars().any(|c| c.len_utf8() == 4) {
        return misuse(422, "description doesn't accept 4-byte Unicode");
    } else if !url.is_empty() && !url.starts_with("http") {
        return misuse(422, "target_url must use http(s) scheme");
    } else if !world.has_commit(commit) {
        return misuse(422, "No commit found for SHA");
    }
    let status = Status { state, description: description.into(), url: url.into() };
    world.statuses.push((commit.into(), name.into(), status));
    reply(201, &json!({"id": world.statuses.len()}))
}

fn merge(world: &mut World, call: &Call, user: &str, number: u64) -> Outcome {
    let method = call.text("merge_method", 6)?;
    if !matches!(method, "" | "merge" | "squash" | "rebase") {
        return misuse(422, "merge_method is not one of merge, squash and rebase");
    } else if call.required("sha", 40)? != world.pull(number).head() {
        return refuse(409, "Head branch was modified. Review and try the merge again.");
    }
    world.pull_mut(number).is_checked = true;
    let message = match world.obstacle(number) {
        Some(Obstacle::PendingCheck) => "A required status check is expected.",
        Some(Obstacle::FailedCheck) => "A required status check is failing.",
        Some(Obstacle::Unapproved) => "An approving review is required.",
        Some(_) => "Pull Request is not mergeable",
        None => {
            let commit = world.merge(number, user, matches!(method, "squash" | "rebase"));
            return reply(200, &json!({"merged": true, "sha": commit}));
        }
    };
    refuse(405, message)
}

fn review_decision(world: &World, call: &Call) -> Outcome {
    if !call.required("query", usize::MAX)?.contains("{ reviewDecision }") {
        return unknown();
    }
    let decision = match world
        .missing_approvals(find(world, &call.body["variables"]["number"].to_string())?)
    {
        _ if world.required_approvals == 0 => None,
        0 => Some("APPROVED"),
        _ => Some("REVIEW_REQUIRED"),
    };
    reply(200, &json!({"data": {"repository": {"pullRequest": {"reviewDecision": decision}}}}))
}

/// Lists leave out whether it is merged, or can be.
fn listed(world: &World, pull: &Request) -> Json {
    let side = |repo: &str, branch: &str, sha: &str| {
        let label = format!("{}:{branch}", repo.split('/').next().unwrap());
        let (id, repo) = if repo == REPO { (1, &*world.name) } else { (2, repo) };
        json!({"ref": branch, "label": label, "sha": sha, "repo": {"id": id, "full_name": repo}})
    };
    json!({
        "number": pull.number,
        "state": if pull.state == PullState::Open { "open" } else { "closed" },
        "draft": pull.is_draft(),
        "title": pull.title,
        "user": {"login": pull.author},
        "labels": Vec::from_iter(pull.labels.iter().map(|name| json!({"name": name}))),
        "html_url": format!("{}/{}/pull/{}", world.url, world.name, pull.number),
        "updated_at": time(pull.updated_at),
        "merge_commit_sha": pull.merge_commit.as_deref().unwrap_or(&"7".repeat(40)),
        "base": side(REPO, &pull.base, world.tip(&pull.base).unwrap_or_default()),
        "head": side(pull.head_repo, &pull.branch, pull.head()),
    })
}

fn in_full(world: &mut World, number: u64) -> Json {
    let was_checked = std::mem::replace(&mut world.pull_mut(number).is_checked, true);
    let state = match world.obstacle(number) {
        _ if !was_checked => "unknown",
        Some(Obstacle::NotOpen) => "unknown",
        _ if world.merged_tree(number).is_none() => "dirty",
        Some(Obstacle::Draft) => "draft",
        Some(_) => "blocked",
        None => {
            let statuses = world.latest_statuses(world.pull(number).head());
            if statuses.values().all(|it| it.state == Check::Success) {
                "clean"
            } else {
                "unstable"
            }
        }
    };
    let mut document = listed(world, world.pull(number));
    document["merged"] = json!(world.pull(number).state == PullState::Merged);
    document["merged_by"] =
        json!(world.pull(number).merged_by.as_ref().map(|it| json!({"login": it})));
    document["mergeable"] = json!((state != "unknown").then_some(state != "dirty"));
    document["mergeable_state"] = json!(state);
    document
}

fn comment(note: &Note) -> Json {
    json!({
        "id": note.id,
        "user": {"login": note.author},
        "body": note.body,
        "created_at": time(note.created_at),
        "updated_at": time(note.updated_at),
    })
}

pub(super) fn webhook(world: &World, event: &Event, id: String) -> Seen {
    let (name, mut payload) = match *event {
        Event::Push { branch, after } => {
            ("push", json!({"ref": format!("refs/heads/{branch}"), "after": after}))
        }
        Event::Pull(pull, action) => {
            ("pull_request", json!({"action": action, "pull_request": listed(world, pull)}))
        }
        Event::Review(pull) => (
            "pull_request_review",
            json!({"action": "submitted", "pull_request": listed(world, pull)}),
        ),
        Event::Pipeline(_) => unreachable!("only GitLab has pipelines"),
        Event::Comment(pull, note, action) => {
            let issue = json!({"number": pull.number, "pull_request": {"merged_at": null}});
            ("issue_comment", json!({"action": action, "issue": issue, "comment": comment(note)}))
        }
    };
    let clone_url = format!("{}/{}.git", world.url, world.name);
    payload["repository"] =
        json!({"id": 1, "full_name": world.name, "clone_url": clone_url, "default_branch": "main"});
    let body = payload.to_string().into_bytes();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, WEBHOOK_SECRET.as_bytes()), &body);
    let headers = [
        ("content-type", "application/json".into()),
        ("x-github-event", name.into()),
        ("x-github-delivery", id),
        ("x-hub-signature-256", format!("sha256={}", hex::encode(tag))),
    ];
    Seen {
        headers: headers.map(|(name, to)| (name.to_owned(), to)).into(),
        body,
        ..Seen::default()
    }
}

fn list(call: &Call, items: impl IntoIterator<Item = Json>) -> Outcome {
    call.page(30, items, Json::Array)
}

fn find(world: &World, number: &str) -> Outcome<u64> {
    world.number(number).map_or_else(not_found, Ok)
}

fn not_found<T>() -> Outcome<T> {
    refuse(404, "Not Found")
}

fn unknown() -> Outcome {
    misuse(404, "the fake knows no such call")
}

fn slug(team: &str) -> String {
    team.to_lowercase().replace(' ', "-")
}

/// In whole seconds.
fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}
