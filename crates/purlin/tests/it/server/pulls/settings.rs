//! Atlantis's smaller flags and variables have their effect, several to a server.

use purlin_testkit::forge::APP_ID;

use super::fixtures::*;
use super::*;

#[test]
fn an_app_plans_a_draft_by_its_own_file_list_and_squashes_it() {
    let main = resource("it");
    let forge = github(&[("a/main.tf", &main), ("b/main.tf", &main)]);
    let (site, Some(key)) = (Site::sqlite(), forge.app_key()) else { return };
    let launch = site.server(&format!(
        "-bind=127.0.0.1 -gh-app-id={APP_ID} -gh-app-installation-id=77 -allow-draft-prs \
         -autoplan-file-list=**/*.txt -blocked-extra-args=-target -automerge \
         -automerge-method=squash"
    ));
    let launch = launch.on(&forge).without("ATLANTIS_GH_USER").without("ATLANTIS_GH_TOKEN");
    let server = launch.env("ATLANTIS_GH_APP_KEY", key).start();
    forge.send_webhooks_to(server.port);

    forge.push("topic", &[("a/notes.txt", "counts"), ("b/notes.md", "does not")]);
    let pull = forge.open_branch("topic", "Draft: topic");
    pull.says(PLAN, Check::Success, "1/1");
    assert_eq!(server.holders(), "a#1");
    has(&pull.ask(AUTHOR, "atlantis plan -- -target=terraform_data.it"), "-target");
    assert_eq!(server.jobs(&pull).len(), 1);

    pull.retitle("Topic");
    apply(&pull);
    pull.until("the merge", || (pull.state() == PullState::Merged).then_some(()));
    let requests = forge.requests();
    let merge = requests.iter().find(|it| it.path.ends_with("/merge")).unwrap();
    has(&String::from_utf8_lossy(&merge.body), r#""merge_method":"squash""#);
    assert!(!requests.iter().any(|it| it.path.ends_with("/installation")));
}

/// A plan fails if another runs beside it.
const ONE_AT_A_TIME: &str = r#"
workflows:
  default:
    plan:
      steps:
        - run: mkdir $SHARED/turn && sleep 0.3 && rmdir $SHARED/turn
        - run:
            command: 'echo "Noise: Refreshing state..."; echo Kept'
            output: strip_refreshing
        - run: echo "$ATLANTIS_PR_APPROVED $ATLANTIS_PR_MERGEABLE ${POLICYCHECKFILE#$DIR}" > $SHARED/facts
"#;

#[test]
fn a_group_has_the_callers_of_a_module_planned_one_at_a_time() {
    let caller = r#"module "m" { source = "../shared" }"#;
    let yaml = "version: 3\nparallel_plan: true\nprojects:\n\
                - {dir: a, autoplan: {when_modified: [main.tf]}}\n\
                - {dir: b, autoplan: {when_modified: [main.tf]}}\n";
    let files = [
        ("atlantis.yaml", yaml),
        ("a/main.tf", caller),
        ("b/main.tf", caller),
        ("shared/main.tf", ""),
    ];
    let (forge, site) = (Forge::start(Kind::GitLab, &files).unwrap(), Site::sqlite());
    forge.add_to_team("ops", REVIEWER);
    forge.protect(1, &[]);
    let flags = "-autoplan-modules -parallel-pool-size=1 -gitlab-group-allowlist=ops:plan";
    let _server = site.serve(&forge, &format!("{flags} {}", site.repo_config(ONE_AT_A_TIME)));

    let pull = forge.open("topic", &[("shared/main.tf", &resource("it"))]);
    pull.says(PLAN, Check::Success, "2/2");
    lacks(&ended(&pull, "Kept"), "Noise");
    assert_eq!(read(&site, "facts"), "false false /default-policyout.json");

    has(&pull.ask(AUTHOR, "atlantis plan"), "in no team that may run plan");
    pull.approve(REVIEWER);
    pull.comment(REVIEWER, "atlantis plan");
    pull.until("the new facts", || read(&site, "facts").starts_with("true true").then_some(()));
}

#[test]
fn gitea_is_asked_for_pages_of_the_given_size() {
    let (Some(forge), site) = (Forge::start(Kind::Gitea, README), Site::sqlite()) else { return };
    let _server = site.serve(&forge, "-gitea-page-size=7");
    planned(&forge, "topic", &["a"]);
    let lists =
        Vec::from_iter(forge.requests().into_iter().filter(|it| it.query.contains("limit=")));
    assert!(!lists.is_empty());
    lists.iter().for_each(|it| has(&it.query, "limit=7"));
}
