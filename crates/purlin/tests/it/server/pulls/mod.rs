//! Pull requests, on a real Gitea and on strict fakes of GitHub and GitLab.

mod chaos;
mod checkouts;
mod commands;
mod faults;
mod fixtures;
mod flags;
mod guards;
mod journals;
mod locks;
mod options;
mod pages;
mod settings;
mod statuses;
mod suite;
mod upgrades;
mod workflows;

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use purlin_testkit::forge::{
    AUTHOR, BOT, Check, Files, Forge, Kind, OUTSIDER, Pull, PullState, REVIEWER, Status, Webhooks,
};

use super::{Launch, Process, Site};

pub(crate) const PLAN: &str = "atlantis/plan";
pub(crate) const APPLY: &str = "atlantis/apply";

/// What tells the summary from the bot's other comments.
const MARKER: &str = "<!-- purlin:summary";

/// The fake of GitHub, for tests of what is the same on every forge.
pub(crate) fn github(files: Files) -> Forge {
    Forge::start(Kind::GitHub, files).expect("a fake needs no program but git")
}

/// `examples/monorepo`, with `settings` at the top of its `atlantis.yaml`.
pub(crate) fn monorepo(settings: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/monorepo");
    let read = |path: &str| fs::read_to_string(root.join(path)).unwrap();
    let dirs = "user network parents/a parents/b children/a children/b modules/service";
    let code = dirs.split(' ').map(|dir| format!("{dir}/main.tf"));
    let yaml = ("atlantis.yaml".to_owned(), format!("{settings}\n{}", read("atlantis.yaml")));
    code.map(|path| (path.clone(), read(&path))).chain([yaml]).collect()
}

pub(crate) fn borrowed(files: &[(String, String)]) -> Vec<(&str, &str)> {
    files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect()
}

impl Site {
    /// A server that is the forge's bot, and gets its webhooks.
    #[track_caller]
    pub(crate) fn serve(&self, forge: &Forge, flags: &str) -> Process {
        let server = self.server(&format!("-bind=127.0.0.1 {flags}")).on(forge).start();
        forge.send_webhooks_to(server.port);
        server
    }

    /// Writes the server's `repos.yaml`, and gives the flag that names it.
    pub(crate) fn repo_config(&self, yaml: &str) -> String {
        let path = self.project().path("repos.yaml");
        fs::write(&path, yaml).unwrap();
        format!("-repo-config={path:?}")
    }
}

impl Launch {
    /// Gives a server or a worker the forge's address and the bot's credentials.
    pub(crate) fn on(self, forge: &Forge) -> Self {
        forge.env().iter().fold(self, |launch, (name, value)| launch.env(name, value))
    }
}

/// What the bot has made of a pull request. A wait that fails shows all of it.
pub(crate) trait Watch {
    /// Empty until there is one. There must never be two.
    fn summary(&self) -> String;

    /// The bot's other comments.
    fn replies(&self) -> Vec<String>;

    #[track_caller]
    fn until<T>(&self, what: &str, get: impl FnMut() -> Option<T>) -> T;

    /// Waits for a status of the head.
    #[track_caller]
    fn reaches(&self, name: &str, state: Check) -> Status;

    /// Waits for a status of the head whose description holds `text`.
    #[track_caller]
    fn says(&self, name: &str, state: Check, text: &str);

    /// Waits for the summary to hold `text`, and gives it.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        self.until(&format!("{text:?} in the summary"), || {
            Some(self.summary()).filter(|summary| summary.contains(text))
        })
    }

    /// Comments as `user`, and waits for the bot's next reply.
    #[track_caller]
    fn ask(&self, user: &str, comment: &str) -> String;
}

impl Watch for Pull<'_> {
    fn summary(&self) -> String {
        let mut summaries = by_bot(self).filter(|body| body.contains(MARKER));
        let summary = summaries.next().unwrap_or_default();
        assert_eq!(summaries.next(), None, "a second summary follows:\n{summary}");
        summary
    }

    fn replies(&self) -> Vec<String> {
        by_bot(self).filter(|body| !body.contains(MARKER)).collect()
    }

    fn until<T>(&self, what: &str, mut get: impl FnMut() -> Option<T>) -> T {
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(90) {
            if let Some(value) = get() {
                return value;
            }
            // Each look costs Gitea a run of git.
            std::thread::sleep((started.elapsed() / 4).min(Duration::from_millis(400)));
        }
        let comments = self.comments().into_iter();
        let comments: String =
            comments.map(|it| format!("{}:\n{}\n\n", it.author, it.body)).collect();
        panic!("gave up waiting for {what} on #{}\n{comments}{:#?}", self.number, self.statuses());
    }

    fn reaches(&self, name: &str, state: Check) -> Status {
        self.until(&format!("{name} to be {state:?}"), || {
            self.statuses().remove(name).filter(|status| status.state == state)
        })
    }

    fn says(&self, name: &str, state: Check, text: &str) {
        let fits = |it: &Status| it.state == state && it.description.contains(text);
        self.until(&format!("{name} to be {state:?} with {text:?}"), || {
            self.statuses().remove(name).filter(fits)
        });
    }

    fn ask(&self, user: &str, comment: &str) -> String {
        let earlier = self.replies().len();
        self.comment(user, comment);
        self.until(&format!("a reply to {comment:?}"), || self.replies().into_iter().nth(earlier))
    }
}

fn by_bot(pull: &Pull) -> impl Iterator<Item = String> + use<> {
    let is_bot = |author: &str| author == BOT || author.ends_with("[bot]");
    pull.comments().into_iter().filter(move |it| is_bot(&it.author)).map(|it| it.body)
}
