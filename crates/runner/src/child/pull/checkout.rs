//! Fetches a pull request's head and base into the mirror, and writes out the tree that they fix.
//!
//! The mirror has no working tree and no branch that a run moves, so nothing is left there that a
//! later checkout could trip over.

use std::io;
use std::path::Path;
use std::process::Stdio;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use purlin_atlantis::CheckoutStrategy;

use crate::child::checkout::{Git, check, local_ref, mark_commit, run};
use crate::child::screen;
use crate::folders::CHECKOUT;
use crate::pull::wire::{BASE, CheckedOut, Checkout};
use crate::pull::{Commits, Remote};
use crate::wire::{self, Answer};

pub(crate) fn checkout(task: &Checkout) -> Answer<CheckedOut> {
    let plain = wire::Checkout {
        repo: url_with_login(&task.remote),
        git_ref: None,
        only_if: None,
        mirror: task.mirror.clone(),
        target: task.own.join(CHECKOUT),
        scratch: task.scratch.clone(),
    };
    write_trees(&Git::new(&plain), task).map_err(|cause| {
        let reason = format!("Cannot check out the pull request: {cause}");
        screen::print(&format!("\nError: {reason}\n"));
        reason
    })
}

pub(super) fn is_configuration(path: &str) -> bool {
    purlin_atlantis::makes_a_project(path.rsplit('/').next().unwrap_or(path))
}

/// [`Git`] takes it out again, and keeps it off every command line.
fn url_with_login(Remote { url, login, .. }: &Remote) -> String {
    match (url.split_once("://"), login) {
        (Some((scheme @ ("http" | "https"), rest)), Some((user, token))) => {
            let [user, token] =
                [user, &token.0].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
            format!("{scheme}://{user}:{token}@{rest}")
        }
        _ => url.clone(),
    }
}

fn write_trees(git: &Git, task: &Checkout) -> io::Result<CheckedOut> {
    let Remote { url, head_commit: head, base_branch, .. } = &task.remote;
    screen::print(&format!("Fetching {head} and {base_branch} from {url}\n"));
    let base = fetch(git, &task.remote)?;
    let fork = run(git.in_mirror().args(["merge-base", &base, head])).map_err(|_| {
        io::Error::other(format!("it has no history in common with {base_branch}."))
    })?;
    let is_behind = fork.trim() != base;
    let merges = is_behind && task.strategy == CheckoutStrategy::Merge;
    let tree = if merges { merge(git, &base, &task.remote)? } else { head.clone() };

    let target = task.own.join(CHECKOUT);
    git.write_files(&tree, &target)?;
    mark_commit(&target, head)?;

    let diff = ["diff-tree", "-r", "-z", "--name-status", "--no-renames", fork.trim(), head, "--"];
    let diff = run(git.in_mirror().args(diff))?;
    let fields = Vec::from_iter(diff.split_terminator('\0'));
    let pairs = || fields.chunks_exact(2).map(|pair| (pair[0], pair[1]));
    if pairs().any(|(how, path)| how == "D" && is_configuration(path)) {
        git.write_files(&base, &task.own.join(BASE))?;
        mark_commit(&task.own.join(BASE), &base)?;
    }
    let merged = if merges { format!(", merged with {base}") } else { String::new() };
    screen::print(&format!("Checked out {head}{merged}\n"));
    Ok(CheckedOut {
        changed: pairs().map(|(how, path)| (path.to_owned(), how != "M")).collect(),
        submodules: submodules(git, &tree, &target)?,
        commits: Commits { head: head.clone(), base, has_diverged: is_behind && !merges },
    })
}

/// They are left out, as in Atlantis: the token would open any repository that one names.
fn submodules(git: &Git, tree: &str, files: &Path) -> io::Result<Vec<String>> {
    if files.join(".gitmodules").symlink_metadata().is_err() {
        return Ok(Vec::new());
    }
    let listed = run(git.in_mirror().args(["ls-tree", "-r", "-d", "-z", tree]))?;
    let links = listed.split('\0').filter(|entry| entry.starts_with("160000 "));
    Ok(links.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned())).collect())
}

/// Gives the base branch's tip.
fn fetch(git: &Git, remote: &Remote) -> io::Result<String> {
    let Remote { url, head_ref, head_commit: head, base_branch, .. } = remote;
    let base_ref = format!("refs/heads/{base_branch}");
    check(url, head_ref).and_then(|()| check(url, &base_ref))?;
    if !matches!(head.len(), 40 | 64) || !head.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(io::Error::other("the forge names no commit as its head."));
    }
    let [local_head, local_base] = [head_ref, &base_ref].map(|name| local_ref(name));
    let with_head = |source: &str| {
        let refspecs = [format!("+{source}:{local_head}"), format!("+{base_ref}:{local_base}")];
        git.fetch_refs(&[], &[&refspecs[0], &refspecs[1]])?;
        git.resolve(head)
    };
    git.in_turn(|| {
        // Just after a push, the forge's ref can be missing, or lag behind the commit that it reports.
        with_head(head_ref).or_else(|_| with_head(head))?;
        git.resolve(&local_base)
    })
}

/// Gives the tree of the merge, and touches no ref.
fn merge(git: &Git, base: &str, remote: &Remote) -> io::Result<String> {
    let merge = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base];
    let output =
        git.in_mirror().args(merge).arg(&remote.head_commit).stdin(Stdio::null()).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut fields = printed.split('\0').filter(|field| !field.is_empty());
    let (branch, said) = (&remote.base_branch, String::from_utf8_lossy(&output.stderr));
    match (output.status.code(), fields.next()) {
        (Some(0), Some(tree)) => Ok(tree.to_owned()),
        (Some(1), Some(_)) => Err(io::Error::other(format!(
            "it conflicts with {branch} in {}. Merge or rebase, and push.",
            Vec::from_iter(fields).join(", ")
        ))),
        _ => Err(io::Error::other(format!(
            "git cannot merge it with {branch}, which needs git 2.38 or later: {}",
            said.trim()
        ))),
    }
}
