//! The rules of Gitea's branch protection.

use purlin_forge::Mergeable;
use purlin_testkit::forge::{self as kit, Kind, REVIEWER, Setting};

use crate::{connect, eventually, id, settings};

#[tokio::test]
async fn what_holds_up_the_merge_holds_up_the_apply() {
    let Some(host) = kit::Forge::start(Kind::Gitea, &[("a", "1")]) else { return };
    let forge = connect(settings(host.kind, host.url(), &host.token()));
    host.protect(1, &[]);
    for rule in ["block_on_rejected_reviews", "ignore_stale_approvals", "block_on_outdated_branch"]
    {
        host.turn_on(Setting::Protection(rule));
    }
    let opened = host.open("topic", &[("a", "2")]);
    let id = id(&host, &opened);
    let mergeable = async || {
        let pull = forge.pull(&id).await.unwrap();
        forge.mergeable(&pull, "atlantis/apply").await.unwrap()
    };
    let says = |what| move |it: &Mergeable| matches!(it, Mergeable::No(why) if why.contains(what));

    opened.request_changes(REVIEWER);
    eventually(mergeable, says("asks for changes")).await;
    opened.approve(REVIEWER);
    eventually(mergeable, |it| *it == Mergeable::Yes).await;
    opened.push(&[("a", "3")]);
    eventually(mergeable, says("approval")).await;
    opened.approve(REVIEWER);
    host.push("main", &[("b", "1")]);
    eventually(mergeable, says("behind")).await;
}
