use expect_test::expect;
use proptest::prelude::*;
use purlin_atlantis::{ProjectState, ProjectSummary, Summary, Why};
use purlin_model::Tally;

use crate::strings;

fn project(name: &str, state: ProjectState, text: &str) -> ProjectSummary {
    ProjectSummary { name: name.into(), state, text: text.into(), ..ProjectSummary::default() }
}

fn destroying(name: &str, text: &str) -> ProjectSummary {
    ProjectSummary {
        tally: Tally { add: 1, destroy: 2, ..Tally::default() },
        destroyed: strings("a.old"),
        replaced: strings("a.db[\"x\"]"),
        ..project(name, ProjectState::Planned, text)
    }
}

/// What a forge would read as Markdown, by CommonMark's rules for fences and spans. Panics if one
/// is left open, or a table's row has a cell too many.
pub(crate) fn outside_code(markdown: &str) -> String {
    let ticks = |text: &str| text.len() - text.trim_start_matches('`').len();
    let (mut outside, mut fence) = (String::new(), None);
    for mut line in markdown.split(['\n', '\r']) {
        let start = line.trim_start();
        match fence {
            Some(length) if ticks(start) >= length && start.trim_end().len() == ticks(start) => {
                fence = None
            }
            Some(_) => {}
            None if ticks(start) >= 3 && !start[ticks(start)..].contains('`') => {
                fence = Some(ticks(start))
            }
            None => {
                assert!(
                    !line.starts_with('|') || line.replace("\\|", "").matches('|').count() <= 5,
                    "{line}"
                );
                while let Some(at) = line.find('`') {
                    outside += &line[..at];
                    let length = ticks(&line[at..]);
                    line = &line[at + length..];
                    loop {
                        line = &line[line.find('`').expect("the span ends on its line")..];
                        let run = ticks(line);
                        line = &line[run..];
                        if run == length {
                            break;
                        }
                    }
                }
                outside.extend([line, "\n"]);
            }
        }
    }
    assert_eq!(fence, None, "{markdown}");
    outside
}

#[test]
fn destroys_come_first_and_each_project_is_folded() {
    let summary = Summary {
        commit: "0123456789abcdef".into(),
        url: Some("https://purlin.example/pulls/1".into()),
        notes: vec!["The folder old/net is gone, so its resources would be orphaned.".into()],
        projects: vec![
            ProjectSummary {
                why: Some(Why::Asked),
                ..project("user", ProjectState::NoChanges, "")
            },
            ProjectSummary {
                reason: "Invalid reference".into(),
                why: Some(Why::Needs("net".into())),
                ..project("app", ProjectState::PlanFailed, "Error: Invalid reference\n")
            },
            ProjectSummary {
                deferred: 1,
                why: Some(Why::Changed("net/main.tf".into(), 2)),
                url: Some("https://purlin.example/pulls/1#net".into()),
                ..destroying("net", "\n  - a.old\n")
            },
        ],
        ..Summary::default()
    };
    expect![[r####"
        ### Plan

        Commit `0123456789`. 3 projects: 1 with no changes, 1 failed, 1 planned. [Full plan and live log](https://purlin.example/pulls/1)

        **Destroys and replacements**

        - destroy `a.old` in `net`
        - replace `a.db["x"]` in `net`

        | Project | Result | Details | Why it ran |
        | --- | --- | --- | --- |
        | `net` | [planned](https://purlin.example/pulls/1#net) | **1 to add, 0 to change, 2 to destroy**; 1 deferred | `net/main.tf` and 2 more changed |
        | `app` | failed | `Invalid reference` | depends on `net` |
        | `user` | no changes |  | named in a comment |

        **Notes**

        - The folder `old/net` is gone, so its resources would be orphaned.

        To apply, comment `atlantis apply` or `atlantis apply -p NAME`.

        <details><summary><code>net</code>: planned</summary>

        ```text
          - a.old
        ```

        </details>

        <details><summary><code>app</code>: failed</summary>

        ```text
        Error: Invalid reference
        ```

        </details>
    "####]].assert_eq(&summary.markdown(65_536));
}

#[test]
fn a_huge_plan_fits_and_keeps_every_part() {
    let long = "é\n".repeat(500);
    let mut projects = Vec::from_iter(
        (0..1000).map(|at| project(&format!("p{at}"), ProjectState::Planned, &long)),
    );
    let destroyed = (0..5000).map(|at| format!("a.b[{at}]")).collect();
    projects.push(ProjectSummary { destroyed, ..destroying("last", &long) });
    let text =
        Summary { projects, notes: strings("Noted."), ..Summary::default() }.markdown(30_000);
    assert!((28_000..=30_000).contains(&text.len()), "{}", text.len());
    let parts = [
        "- destroy `a.b[0]`",
        " more\n",
        "| `last` |",
        " more | | | |",
        "- Noted.",
        "To apply",
        "<code>last<",
        "did not fit",
    ];
    let places = parts.map(|part| text.find(part).expect(part));
    assert!(places.is_sorted(), "{places:?}");
}

const HOSTILE: &str = r"(@all|#1|</details>|<!--|`|```|~~~|\||\\|\n|\r|\n/merge|\[x\]\(y\)|\*|_|a| |\.|é|\u{200b}|://|x{90}){0,24}";

proptest! {
    #[test]
    fn no_text_escapes_at_any_limit(
        texts in prop::collection::vec(HOSTILE, 9),
        has_failed: bool,
        limit in prop_oneof![0..600usize, 600..9000usize],
    ) {
        let text = |at: usize| texts[at].clone();
        let project = ProjectSummary {
            state: if has_failed { ProjectState::Denied } else { ProjectState::Planned },
            why: Some(Why::Changed(text(0), 0)),
            destroyed: vec![text(1)],
            reason: text(2),
            ..destroying(&text(3), &text(4).repeat(9))
        };
        let summary = Summary {
            commit: text(5),
            activity: Some(text(6)),
            problem: Some(text(7)),
            notes: vec![text(8)],
            log: Some(text(4)),
            projects: vec![project; 3],
            ..Summary::default()
        };
        let markdown = summary.markdown(limit);
        prop_assert!(markdown.len() <= limit && !markdown.contains("\n/"), "{markdown}");
        let outside = outside_code(&markdown);
        prop_assert_eq!(outside.matches("<details>").count(), outside.matches("</details>").count());
        for line in outside.lines().filter(|line| !line.starts_with("<details><summary><code>")) {
            let is_live = ["@", "#1", "<!", "[", "://", "~", "_", "\\"].iter().any(|it| line.contains(it));
            prop_assert!(!is_live, "{line:?} in\n{markdown}");
        }
        prop_assert!(!outside.contains('@'));
    }
}
