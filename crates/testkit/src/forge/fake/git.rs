//! git over HTTP, for those who sign in.

use std::io::{Seek, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Fake;
use super::world::{FORK, REPO};
use crate::forge::{OUTSIDER, Right, clone};
use crate::server::{Answer, Seen};

pub(super) fn serve(fake: &Fake, request: &Seen) -> Answer {
    let mut world = fake.world();
    let Some(user) = password(request).and_then(|token| world.user_of(&token)) else {
        return Answer::status(401).header("WWW-Authenticate", "Basic realm=\"forge\"");
    };
    let path = request.path.replacen(&format!("/{}.git/", world.name), &format!("/{REPO}.git/"), 1);
    let request = &Seen { path, ..request.clone() };
    let is_in = |repo| request.path.starts_with(&format!("/{repo}.git/"));
    let can_push = is_in(REPO) && world.can_write(&user) || is_in(FORK) && user == OUTSIDER;
    let root = world.root.path().to_owned();
    if world.right(&user) < Some(Right::Read) || !is_in(REPO) && !is_in(FORK) {
        Answer::status(404)
    } else if !request.path.ends_with("/git-receive-pack") {
        drop(world);
        backend(&root, &user, request)
    } else if can_push {
        let answer = backend(&root, &user, request);
        world.notice_pushes();
        answer
    } else {
        Answer::status(403)
    }
}

fn password(request: &Seen) -> Option<String> {
    let pair = request.header("authorization").strip_prefix("Basic ")?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok()?;
    Some(pair.split_once(':')?.1.to_owned())
}

fn backend(root: &Path, user: &str, request: &Seen) -> Answer {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(&request.body).and_then(|()| input.rewind()).unwrap();
    let mut git = clone::command(root);
    git.arg("http-backend").stdin(input).env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", user),
        ("REQUEST_METHOD", &request.method),
        ("PATH_INFO", &request.path),
        ("QUERY_STRING", &request.query),
        ("CONTENT_TYPE", request.header("content-type")),
        ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
        ("GIT_PROTOCOL", request.header("git-protocol")),
    ]);
    let output = git.output().map(|output| output.stdout).unwrap_or_default();
    let Some(end) = output.windows(4).position(|four| four == b"\r\n\r\n") else {
        return Answer::status(500);
    };
    let head = String::from_utf8_lossy(&output[..end]);
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.fold(Answer::bytes(&output[end + 4..]), |answer, (name, value)| match name {
        "Status" => Answer { status: value[..3].parse().unwrap(), ..answer },
        "Content-Length" => answer,
        _ => answer.header(name, value),
    })
}
