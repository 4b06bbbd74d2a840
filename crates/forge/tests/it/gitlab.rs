//! GitLab's pipelines, quick actions and squashing.

use purlin_forge::{MergeMethod, Mergeable, StatusState};
use purlin_testkit::forge::{self as kit, Check, Kind, PullState, Setting};

use crate::{connect, id, settings, status};

const APPLY: &str = "atlantis/apply";

#[tokio::test]
async fn only_the_pipeline_of_the_head_counts() {
    for has_merged_results in [false, true] {
        let host = kit::Forge::start(Kind::GitLab, &[("a", "1")]).unwrap();
        let forge = connect(settings(host.kind, host.url(), &host.token()));
        if has_merged_results {
            host.turn_on(Setting::MergedResults);
        }
        host.protect(0, &["tests"]);
        let opened = host.open("topic", &[("a", "2")]);
        let id = id(&host, &opened);
        let mergeable =
            async || forge.mergeable(&forge.pull(&id).await.unwrap(), APPLY).await.unwrap();

        host.set_status(&opened.head(), "tests", Check::Success);
        forge.set_status(&id, &opened.head(), &status(APPLY, StatusState::Pending)).await.unwrap();
        assert_eq!(forge.statuses(&id, &opened.head()).await.unwrap().len(), 2);
        assert_eq!(mergeable().await, Mergeable::Yes);
        opened.push(&[("a", "3")]);
        assert!(matches!(mergeable().await, Mergeable::No(why) if why.contains("no pipeline")));
    }
}

#[tokio::test]
async fn a_later_pipeline_has_none_of_the_earlier_statuses() {
    for setting in [None, Some(Setting::MergedResults), Some(Setting::UnfilteredStatuses)] {
        let host = kit::Forge::start(Kind::GitLab, &[("a", "1")]).unwrap();
        let forge = connect(settings(host.kind, host.url(), &host.token()));
        setting.into_iter().for_each(|it| host.turn_on(it));
        let opened = host.open("topic", &[("a", "2")]);
        let (id, head) = (id(&host, &opened), opened.head());
        let names = async || {
            Vec::from_iter(forge.statuses(&id, &head).await.unwrap().into_iter().map(|it| it.name))
        };
        for _ in 0..2 {
            opened.run_pipeline();
            assert_eq!(names().await, ["tests"], "{setting:?}");
            forge.set_status(&id, &head, &status(APPLY, StatusState::Pending)).await.unwrap();
            assert_eq!(names().await, [APPLY, "tests"], "{setting:?}");
        }
    }
}

#[tokio::test]
async fn a_status_waits_for_a_busy_pipeline_and_a_comment_of_slashes_fits() {
    let host = kit::Forge::start(Kind::GitLab, &[("a", "1")]).unwrap();
    let forge = connect(settings(host.kind, host.url(), &host.token()));
    let opened = host.open("topic", &[("a", "2")]);
    let id = id(&host, &opened);
    forge.create_comment(&id, &"/\n".repeat(forge.limits().comment_bytes / 2)).await.unwrap();
    host.turn_on(Setting::BusyPipeline);
    let set = forge.set_status(&id, &opened.head(), &status(APPLY, StatusState::Pending)).await;
    assert!(set.unwrap_err().is_passing());
}

#[tokio::test]
async fn a_merge_commit_is_made_although_the_author_chose_to_squash() {
    let host = kit::Forge::start(Kind::GitLab, &[("a", "1")]).unwrap();
    let forge = connect(settings(host.kind, host.url(), &host.token()));
    host.turn_on(Setting::Squashing);
    let opened = host.open("topic", &[("a", "2")]);
    forge.merge(&id(&host, &opened), &opened.head(), Some(MergeMethod::Merge)).await.unwrap();
    assert_eq!((opened.state(), host.take_complaints()), (PullState::Merged, Vec::new()));
}

#[tokio::test]
async fn a_member_who_awaits_approval_may_not_write() {
    let host = kit::Forge::start(Kind::GitLab, &[("a", "1")]).unwrap();
    let forge = connect(settings(host.kind, host.url(), &host.token()));
    assert_eq!(forge.can_write(host.repo(), kit::AUTHOR).await, Ok(true));
    host.turn_on(Setting::AwaitingMembers);
    assert_eq!(forge.can_write(host.repo(), kit::AUTHOR).await, Ok(false));
}
