//! Fakes of GitHub and GitLab, written from their documentation. They know only the calls that
//! Purlin makes, and complain of any other and of any that breaks a documented rule.

mod app;
mod call;
mod git;
mod github;
mod gitlab;
mod world;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub(super) use self::app::app_key;
pub use self::app::{APP_ID, APP_NAME};
use self::call::Call;
use self::world::{FORK, REPO, World, token_of};
use super::{Act, Check, Comment, Courier, Host, Kind, PullState, Right, Setting, Status};
use crate::server::{Answer, Seen};

pub(super) struct Fake {
    world: Mutex<World>,
    new_name: OnceLock<String>,
}

impl Fake {
    pub(super) fn new(kind: Kind, url: String, courier: Arc<Courier>) -> Self {
        Self { world: Mutex::new(World::new(kind, url, courier)), new_name: OnceLock::new() }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Host for Fake {
    fn serve(&self, request: &Seen) -> Answer {
        if !request.path.starts_with("/api/") {
            return git::serve(self, request);
        }
        let (mut world, call) = (self.world(), Call::new(request));
        let answer = match world.kind {
            Kind::GitHub => github::answer(&mut world, &call),
            _ => gitlab::answer(&mut world, &call),
        };
        answer.unwrap_or_else(|refusal| {
            if refusal.is_misuse {
                let Seen { method, path, .. } = request;
                world.complaints.push(format!("{method} {path}: {}", refusal.message));
            }
            refusal.into()
        })
    }

    fn repo(&self) -> &str {
        self.new_name.get().map_or(REPO, String::as_str)
    }

    fn password(&self, user: &str) -> String {
        token_of(user)
    }

    fn set_right(&self, user: &str, right: Right) {
        self.world().rights.insert(user.into(), right);
    }

    fn add_to_team(&self, team: &str, user: &str) {
        self.world().teams.entry(team.into()).or_default().push(user.into());
    }

    fn protect(&self, approvals: usize, statuses: &[&str]) {
        let mut world = self.world();
        world.required_approvals = approvals;
        world.required_checks = statuses.iter().map(|&name| name.to_owned()).collect();
    }

    fn turn_on(&self, setting: Setting) {
        self.world().settings.push(setting);
    }

    fn rename(&self, path: &str) {
        self.new_name.set(path.into()).unwrap();
        self.world().name = path.into();
    }

    fn fork(&self) -> String {
        self.world().fork();
        FORK.into()
    }

    fn open(&self, user: &str, head_repo: &str, branch: &str, title: &str) -> u64 {
        self.world().open(user, head_repo, branch, title)
    }

    fn comment(&self, number: u64, user: &str, body: &str) -> u64 {
        self.world().comment(number, user, body).id
    }

    fn act(&self, number: u64, act: Act) {
        let mut world = self.world();
        match act {
            Act::Approve(user) => world.review(number, user, true),
            Act::RequestChanges(user) => world.review(number, user, false),
            Act::EditComment(id, body) => drop(world.edit_comment(number, id, body)),
            Act::DeleteComment(id) => world.pull_mut(number).notes.retain(|note| note.id != id),
            Act::Retarget(base) => world.change(number, "edited", |it| it.base = base.into()),
            Act::Retitle(title) => world.change(number, "edited", |it| it.title = title.into()),
            Act::Label(labels) => world.change(number, "labeled", |it| {
                it.labels = labels.iter().map(|&label| label.to_owned()).collect();
            }),
            Act::RunPipeline => world.run_pipeline(number),
            Act::Close => world.change(number, "closed", |it| it.state = PullState::Closed),
            Act::Reopen => {
                world.change(number, "reopened", |it| it.state = PullState::Open);
                world.notice_pushes();
            }
            Act::Merge(user) => {
                assert_eq!(world.obstacle(number), None, "{user} cannot merge #{number}");
                world.merge(number, user, false);
            }
        }
    }

    fn state(&self, number: u64) -> (PullState, String) {
        let world = self.world();
        let pull = world.pull(number);
        (pull.state, pull.head().to_owned())
    }

    fn comments(&self, number: u64) -> Vec<Comment> {
        let world = self.world();
        let notes = world.pull(number).notes.iter().filter(|note| !note.is_system);
        notes
            .map(|it| Comment { id: it.id, author: it.author.clone(), body: it.body.clone() })
            .collect()
    }

    fn statuses(&self, commit: &str) -> BTreeMap<String, Status> {
        self.world().latest_statuses(commit)
    }

    fn set_status(&self, commit: &str, name: &str, state: Check) {
        let status = Status { state, description: String::new(), url: String::new() };
        self.world().statuses.push((commit.into(), name.into(), status));
    }

    fn take_complaints(&self) -> Vec<String> {
        std::mem::take(&mut self.world().complaints)
    }
}
