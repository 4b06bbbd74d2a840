//! What every forge must do alike.

use std::collections::BTreeSet;
use std::time::Duration;

use purlin_api::Secret;
use purlin_forge::webhook::{Delivery, Event};
use purlin_forge::{Approval, Error, Forge, Mergeable, PullState, Status, StatusState};
use purlin_net::HeaderMap;
use purlin_testkit::forge::{
    self as kit, AUTHOR, BOT, Check, Kind, OUTSIDER, REVIEWER, Right, WEBHOOK_SECRET,
};
use purlin_testkit::isolated;

use crate::{connect, eventually, id, settings, status};

macro_rules! on_every_forge {
    ($($test:ident),* $(,)?) => {
        on_every_forge!(github GitHub: $($test)*);
        on_every_forge!(gitlab GitLab: $($test)*);
        on_every_forge!(gitea Gitea: $($test)*);
    };
    ($module:ident $kind:ident: $($test:ident)*) => {
        mod $module {
            use super::*;
            $(#[tokio::test]
            async fn $test() {
                let Some(host) = kit::Forge::start(Kind::$kind, &[("a", "1")]) else { return };
                super::$test(&host, &*connect(settings(host.kind, host.url(), &host.token()))).await;
            })*
        }
    };
}

on_every_forge!(
    a_pull_request_is_read_approved_and_merged,
    comments_statuses_and_webhooks,
    forks_drafts_and_conflicts,
    rights_and_limits,
    a_former_name_still_works,
);

const APPLY: &str = "atlantis/apply";

async fn a_pull_request_is_read_approved_and_merged(host: &kit::Forge, forge: &dyn Forge) {
    host.protect(1, &["tests", APPLY]);
    let opened = host.open("topic/one#1", &[("a", "2")]);
    let id = id(host, &opened);
    let first = forge.pull(&id).await.unwrap();
    assert_eq!((first.state, first.is_fork, first.is_draft), (PullState::Open, false, false));
    assert_eq!(
        [&first.author, &first.base_branch, &first.head_branch],
        [AUTHOR, "main", "topic/one#1"]
    );
    assert_eq!((&first.clone_url, &first.merge_commit), (&host.clone_url(), &None));

    let header = forge.git_credentials(&id.repo).await.unwrap().header();
    let list = |header: &str| {
        let mut git = isolated("git", &std::env::temp_dir());
        git.args(["ls-remote", &first.clone_url, &first.head_ref]).envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "http.extraHeader"),
            ("GIT_CONFIG_VALUE_0", header),
        ]);
        String::from_utf8(git.output().unwrap().stdout).unwrap()
    };
    assert!(list(&header.0).starts_with(&first.head_commit));
    assert_eq!(list(""), "");

    let approval = |by: &str, of: &str| Approval { author: by.into(), commit: Some(of.into()) };
    opened.approve(REVIEWER);
    let head = opened.push(&[("a", "3")]);
    opened.approve(OUTSIDER);
    let both = [approval(OUTSIDER, &head), approval(REVIEWER, &first.head_commit)];
    assert_eq!(forge.approvals(&id).await.unwrap(), both);
    opened.request_changes(OUTSIDER);
    assert_eq!(forge.approvals(&id).await.unwrap(), both[1..]);
    forge.dismiss_approvals(&id, "Planned again.").await.unwrap();
    assert_eq!(forge.approvals(&id).await.unwrap(), []);

    let pull = forge.pull(&id).await.unwrap();
    let mergeable = async || forge.mergeable(&pull, APPLY).await.unwrap();
    let lacks = |what| move |it: &Mergeable| matches!(it, Mergeable::No(why) if why.contains(what));
    host.set_status(&head, "tests", Check::Failure);
    forge.set_status(&id, &head, &status(APPLY, StatusState::Pending)).await.unwrap();
    eventually(mergeable, lacks("approval")).await;
    opened.approve(REVIEWER);
    eventually(mergeable, lacks("tests")).await;
    host.set_status(&head, "tests", Check::Success);
    eventually(mergeable, |it| *it == Mergeable::Yes).await;
    assert_eq!(forge.mergeable(&first, APPLY).await, Err(Error::HeadMoved));

    assert!(forge.merge(&id, &head, None).await.is_err());
    forge.set_status(&id, &head, &status(APPLY, StatusState::Success)).await.unwrap();
    assert_eq!(forge.merge(&id, &first.head_commit, None).await, Err(Error::HeadMoved));
    let merge = async || forge.merge(&id, &head, None).await;
    eventually(merge, |it| !it.as_ref().is_err_and(Error::is_passing)).await.unwrap();
    merge().await.unwrap();
    assert_eq!(host.read("main", "a"), "3");

    forge.delete_branch(&first).await.unwrap();
    assert_eq!(forge.branch_tip(&id.repo, &opened.branch).await.unwrap(), Some(head.clone()));
    for _ in 0..2 {
        forge.delete_branch(&pull).await.unwrap();
    }
    assert_eq!(host.tip(&opened.branch), None);
    let merged = forge.pull(&id).await.unwrap();
    assert_eq!((merged.state, merged.merge_commit), (PullState::Merged, host.tip("main")));
    assert_eq!(merged.merged_by.as_deref(), Some(BOT));
    assert_eq!((merged.head_branch, merged.head_commit), (opened.branch, head));
}

async fn comments_statuses_and_webhooks(host: &kit::Forge, forge: &dyn Forge) {
    let pull = host.open("topic", &[("a", "2")]);
    let (id, head) = (id(host, &pull), pull.head());
    assert_eq!(forge.own_name().await.unwrap(), BOT);

    let asked = pull.comment(AUTHOR, "atlantis plan");
    let own = forge.create_comment(&id, "One\n/merge").await.unwrap();
    forge.edit_comment(&id, own, &"é".repeat(forge.limits().comment_bytes / 2)).await.unwrap();
    forge.edit_comment(&id, own, "Two").await.unwrap();
    pull.approve(REVIEWER);
    let comments = forge.comments(&id).await.unwrap();
    let read: Vec<_> = comments.iter().map(|it| (it.id, &*it.author, &*it.body)).collect();
    assert_eq!(read, [(asked, AUTHOR, "atlantis plan"), (own, BOT, "Two")]);
    assert!(!comments[0].is_edited);

    let events = async || {
        let read = |webhook: purlin_testkit::server::Seen| {
            let headers = webhook.headers.iter();
            let headers: HeaderMap =
                headers.map(|(name, to)| (name.parse().unwrap(), to.parse().unwrap())).collect();
            let delivery = Delivery::from_headers(&headers).unwrap();
            assert_eq!(delivery.kind(), forge.kind());
            match delivery.open(&Secret(WEBHOOK_SECRET.into()), &webhook.body).unwrap() {
                Event::Push(push) => push.git_ref,
                Event::Pull(id) => id.to_string(),
                Event::Comment(id, comment) => format!("{id} {} {}", comment.id, comment.author),
                Event::Other(_) => "other".into(),
            }
        };
        host.webhooks().into_iter().map(read).collect::<Vec<_>>()
    };
    let count = |events: &[String], name: &str| events.iter().filter(|it| *it == name).count();
    let wanted = [
        ("refs/heads/topic".to_owned(), 1),
        (id.to_string(), 2),
        (format!("{id} {asked} {AUTHOR}"), 1),
        (format!("{id} {own} {BOT}"), 1),
        ("other".to_owned(), 2),
    ];
    eventually(events, |all| wanted.iter().all(|(name, times)| count(all, name) == *times)).await;

    pull.delete_comment(own);
    assert!(matches!(forge.edit_comment(&id, own, "Three").await, Err(Error::NotFound(_))));

    let url = Some("https://example.test/plan".to_owned());
    for state in [StatusState::Pending, StatusState::Pending, StatusState::Failure] {
        let description = "🚀 ü".repeat(200);
        let status = Status { description, url: url.clone(), ..status(APPLY, state) };
        forge.set_status(&id, &head, &status).await.unwrap();
    }
    let set = &pull.statuses()[APPLY];
    assert_eq!((set.state, Some(&set.url)), (Check::Failure, url.as_ref()));
    assert!(set.description.ends_with('…'));
    let description = set.description.clone();
    let read = [Status { description, url, ..status(APPLY, StatusState::Failure) }];
    assert_eq!(forge.statuses(&id, &head).await.unwrap(), read);

    // Gitea's comments come whole, so there its reviews fill the pages.
    if host.kind == Kind::Gitea {
        for _ in 0..2 {
            pull.request_changes(OUTSIDER);
        }
        pull.request_changes(REVIEWER);
        assert_eq!(forge.approvals(&id).await.unwrap(), []);
    } else {
        let mut all = vec![asked];
        all.extend((0..250).map(|_| pull.comment(AUTHOR, "Ping")));
        assert!(forge.comments(&id).await.unwrap().iter().map(|it| it.id).eq(all));
    }
}

async fn forks_drafts_and_conflicts(host: &kit::Forge, forge: &dyn Forge) {
    let draft = host.open("topic", &[("a", "2")]);
    draft.retitle("Draft: soon");
    let outside = host.open_from_fork("topic", &[("b", "1")]);
    let third = host.open("third", &[("a", "3")]);
    let open = forge.open_pulls(host.repo()).await.unwrap();
    let heads: BTreeSet<_> = open.into_iter().map(|it| (it.number, it.head_commit)).collect();
    assert_eq!(heads, [&draft, &outside, &third].map(|it| (it.number, it.head())).into());

    let read = async |pull| forge.pull(&id(host, pull)).await.unwrap();
    let (fork, soon) = (read(&outside).await, read(&draft).await);
    assert!(fork.is_fork && fork.head_repo.as_ref().unwrap().starts_with("outsider/"));
    forge
        .set_status(&fork.id, &fork.head_commit, &status(APPLY, StatusState::Failure))
        .await
        .unwrap();
    forge.delete_branch(&fork).await.unwrap();
    assert!(host.tip("topic").is_some());
    assert_eq!(forge.mergeable(&soon, APPLY).await, Ok(Mergeable::No("it is a draft".into())));

    host.push("main", &[("a", "4")]);
    let clashing = read(&third).await;
    let has_conflicts =
        |it: &Mergeable| matches!(it, Mergeable::No(why) if why.contains("conflicts"));
    eventually(async || forge.mergeable(&clashing, APPLY).await.unwrap(), has_conflicts).await;
    third.retarget("topic");
    third.close();
    let closed = read(&third).await;
    assert_eq!((closed.state, &*closed.base_branch), (PullState::Closed, "topic"));
    assert_eq!(forge.open_pulls(host.repo()).await.unwrap().len(), 2);
}

async fn rights_and_limits(host: &kit::Forge, forge: &dyn Forge) {
    let repo = host.repo();
    for (user, can) in [(AUTHOR, true), (OUTSIDER, false), ("nobody", false)] {
        assert_eq!(forge.can_write(repo, user).await, Ok(can), "{user}");
    }
    host.add_to_team("Operators", REVIEWER);
    for (team, user, is) in
        [("Operators", REVIEWER, true), ("Operators", AUTHOR, false), ("Others", REVIEWER, false)]
    {
        assert_eq!(forge.is_member(repo, team, user).await, Ok(is), "{user} in {team}");
    }
    assert!(matches!(forge.open_pulls("acme/absent").await, Err(Error::NotFound(_))));

    // GitLab shows a project's members to anyone in it.
    if host.kind != Kind::GitLab {
        host.set_right(BOT, if host.kind == Kind::Gitea { Right::Write } else { Right::Read });
        let lack = forge.can_write(repo, AUTHOR).await.unwrap_err();
        assert!(matches!(lack, Error::Lacks { .. }) && !lack.is_passing(), "{lack}");
    }
    let stranger = connect(settings(host.kind, host.url(), "a-wrong-token"));
    let refusal = stranger.open_pulls(repo).await.unwrap_err();
    assert!(refusal.is_passing() && !refusal.to_string().contains("a-wrong-token"), "{refusal}");

    host.break_down(Duration::from_secs(600));
    assert!(matches!(forge.open_pulls(repo).await, Err(Error::Unavailable(_))));
    host.rate_limit(Duration::from_secs(600));
    let wait = forge.open_pulls(repo).await.unwrap_err().retry_after().unwrap();
    assert!((100..=600).contains(&wait.as_secs()));
}

async fn a_former_name_still_works(host: &kit::Forge, forge: &dyn Forge) {
    let opened = host.open("topic", &[("a", "2")]);
    let (old, head) = (id(host, &opened), opened.head());
    let before = forge.pull(&old).await.unwrap();
    host.rename(&format!("{}-renamed", old.repo));

    let after = forge.pull(&old).await.unwrap();
    assert_eq!((after.id, after.clone_url), (id(host, &opened), host.clone_url()));
    assert_eq!((after.repo_id, after.is_fork), (before.repo_id, false));
    assert_eq!(forge.open_pulls(&old.repo).await.unwrap().len(), 1);
    let comment = forge.create_comment(&old, "One").await.unwrap();
    forge.edit_comment(&old, comment, "Two").await.unwrap();
    forge.set_status(&old, &head, &status(APPLY, StatusState::Success)).await.unwrap();
    assert_eq!((&*opened.comments()[0].body, opened.statuses().len()), ("Two", 1));
    let merge = async || forge.merge(&old, &head, None).await;
    eventually(merge, |it| !it.as_ref().is_err_and(Error::is_passing)).await.unwrap();
    forge.delete_branch(&before).await.unwrap();
    assert_eq!((host.read("main", "a"), host.tip("topic")), ("2".into(), None));
}
