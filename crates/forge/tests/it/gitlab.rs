//! GitLab's pipelines.

use purlin_forge::{Mergeable, StatusState};
use purlin_testkit::forge::{self as kit, Check, Kind, Setting};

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
