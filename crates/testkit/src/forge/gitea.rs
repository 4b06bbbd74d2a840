//! A real Gitea. It is slow to start, so one serves every test of a program, with a repository for
//! each.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::{
    AUTHOR, Act, BOT, Check, Comment, Courier, Host, OUTSIDER, PullState, REVIEWER, Right, Setting,
    Status, WEBHOOK_SECRET, eventually,
};
use crate::Tools;
use crate::daemon::{Daemon, forward};
use crate::server::{Answer, Seen, Server};

const ADMIN: &str = "site-admin";
const PASSWORD: &str = "everyones-password";

/// Its arguments are the program and the port.
const START: &str = r#"
set -e
export USER=gitea GITEA_WORK_DIR=$PWD
cat > app.ini <<END
RUN_MODE = prod
WORK_PATH = $PWD
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = $2
ROOT_URL = http://127.0.0.1:$2/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = $PWD/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2\$10\$50
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[repository.pull-request]
WORK_IN_PROGRESS_PREFIXES = Draft:
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Warn
END
"$1" -c "$PWD/app.ini" migrate
"$1" -c "$PWD/app.ini" admin user create --admin --username "$ADMIN" --password "$PASSWORD" \
  --email admin@example.test --must-change-password=false
exec "$1" -c "$PWD/app.ini" web
"#;

struct Gitea {
    daemon: Daemon,
    bot_token: String,
    repositories: AtomicUsize,
}

impl Gitea {
    fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Option<Gitea>> = OnceLock::new();
        let program = Tools::find()?.program("gitea")?;
        SHARED.get_or_init(|| Self::start(&program.to_string_lossy())).as_ref()
    }

    fn start(program: &str) -> Option<Self> {
        // It refuses to run as root, who therefore gets a user namespace with another ID.
        let is_root = TempDir::new().unwrap().path().metadata().unwrap().uid() == 0;
        let unshare = if is_root { "unshare --map-user=1000 --map-group=1000" } else { "" };
        let daemon = Daemon::start(
            &format!("{unshare} sh start {program} PORT"),
            &[("ADMIN", ADMIN), ("PASSWORD", PASSWORD)],
            |folder| fs::write(folder.join("start"), START).unwrap(),
        )?;
        let mut gitea =
            Self { daemon, bot_token: String::new(), repositories: AtomicUsize::new(0) };
        for name in [BOT, AUTHOR, REVIEWER, OUTSIDER] {
            let user = json!({
                "username": name,
                "email": format!("{name}@example.test"),
                "password": PASSWORD,
                "must_change_password": false,
            });
            gitea.call(ADMIN, "POST", "/admin/users", &user);
        }
        gitea.call(ADMIN, "POST", "/orgs", &json!({"username": "acme"}));
        let scopes = ["write:repository", "write:issue", "read:user", "read:organization"];
        let token = json!({"name": "purlin", "scopes": scopes});
        let token = gitea.call(BOT, "POST", &format!("/users/{BOT}/tokens"), &token);
        gitea.bot_token = text(&token["sha1"]);
        Some(gitea)
    }

    fn call(&self, user: &str, method: &str, path: &str, body: &Json) -> Json {
        self.attempt(user, method, path, body)
            .unwrap_or_else(|(status, text)| panic!("{method} {path}: {status} {text}"))
    }

    fn attempt(
        &self,
        user: &str,
        method: &str,
        path: &str,
        body: &Json,
    ) -> Result<Json, (u16, String)> {
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{PASSWORD}")));
        let headers = [("authorization", &*login), ("content-type", "application/json")];
        let request = Seen {
            method: method.into(),
            path: format!("/api/v1{path}"),
            headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            body: if body.is_null() { Vec::new() } else { body.to_string().into() },
            ..Seen::default()
        };
        let Answer { status, body, .. } = forward(self.daemon.port, &request);
        match status {
            ..300 => Ok(serde_json::from_slice(&body).unwrap_or_default()),
            _ => Err((status, String::from_utf8_lossy(&body).into_owned())),
        }
    }
}

pub(super) struct Repository {
    gitea: &'static Gitea,
    path: String,
    new_path: OnceLock<String>,
    fork: OnceLock<String>,
    /// Takes the webhooks, and hands them to the courier.
    _letterbox: Server,
}

impl Repository {
    pub(super) fn create(courier: Arc<Courier>) -> Option<Self> {
        let (gitea, letterbox) = (Gitea::shared()?, Server::plain());
        letterbox.handle("/", move |webhook| {
            courier.post(webhook.clone());
            Some(Answer::status(200))
        });
        let name = format!("infra-{}", gitea.repositories.fetch_add(1, Ordering::Relaxed));
        let settings = json!({"name": name, "private": true, "default_branch": "main"});
        gitea.call(ADMIN, "POST", "/orgs/acme/repos", &settings);
        let hook = json!({
            "type": "gitea",
            "active": true,
            "events": ["push", "pull_request", "issue_comment"],
            "config": {"url": letterbox.url("/"), "content_type": "json", "secret": WEBHOOK_SECRET},
        });
        let path = format!("acme/{name}");
        let (new_path, fork) = Default::default();
        let repository = Self { gitea, path, new_path, fork, _letterbox: letterbox };
        repository.call(ADMIN, "POST", "hooks", &hook);
        let rights = [Right::Admin, Right::Write, Right::Write, Right::Read];
        for (user, right) in [BOT, AUTHOR, REVIEWER, OUTSIDER].into_iter().zip(rights) {
            repository.set_right(user, right);
        }
        Some(repository)
    }

    fn call(&self, user: &str, method: &str, path: &str, body: &Json) -> Json {
        self.gitea.call(user, method, &format!("/repos/{}/{path}", self.repo()), body)
    }

    /// For a call that Gitea refuses until it has digested a push.
    fn insist(&self, user: &str, path: &str, body: &Json, passing: &str) -> Json {
        let path = format!("/repos/{}/{path}", self.repo());
        eventually(&path, || match self.gitea.attempt(user, "POST", &path, body) {
            Err((status, text)) if status == 404 || text.contains(passing) => None,
            other => Some(other.unwrap()),
        })
    }

    fn get(&self, path: &str) -> Json {
        self.call(ADMIN, "GET", path, &Json::Null)
    }
}

impl Host for Repository {
    fn serve(&self, request: &Seen) -> Answer {
        forward(self.gitea.daemon.port, request)
    }

    fn repo(&self) -> &str {
        self.new_path.get().unwrap_or(&self.path)
    }

    fn password(&self, user: &str) -> String {
        if user == BOT { self.gitea.bot_token.clone() } else { PASSWORD.into() }
    }

    fn set_right(&self, user: &str, right: Right) {
        let permission = json!({"permission": format!("{right:?}").to_lowercase()});
        self.call(ADMIN, "PUT", &format!("collaborators/{user}"), &permission);
    }

    /// Every test sees the same teams. The bot joins too, as it must to see the members.
    fn add_to_team(&self, team: &str, user: &str) {
        let new = json!({"name": team, "permission": "read", "units": ["repo.code"]});
        // It may exist.
        let _ = self.gitea.attempt(ADMIN, "POST", "/orgs/acme/teams", &new);
        let teams = self.gitea.call(ADMIN, "GET", "/orgs/acme/teams", &Json::Null);
        let id = &items(&teams).iter().find(|it| it["name"] == team).unwrap()["id"];
        for member in [user, BOT] {
            self.gitea.call(ADMIN, "PUT", &format!("/teams/{id}/members/{member}"), &Json::Null);
        }
    }

    fn protect(&self, approvals: usize, statuses: &[&str]) {
        let rule = json!({
            "rule_name": "main",
            "enable_push": true,
            "required_approvals": approvals,
            "enable_status_check": !statuses.is_empty(),
            "status_check_contexts": statuses,
        });
        self.call(ADMIN, "POST", "branch_protections", &rule);
    }

    fn turn_on(&self, setting: Setting) {
        let Setting::Protection(rule) = setting else { panic!("Gitea has no {setting:?}") };
        self.call(ADMIN, "PATCH", "branch_protections/main", &json!({rule: true}));
    }

    fn rename(&self, path: &str) {
        let name = json!({"name": path.strip_prefix("acme/")});
        self.gitea.call(ADMIN, "PATCH", &format!("/repos/{}", self.path), &name);
        self.new_path.set(path.into()).unwrap();
    }

    fn fork(&self) -> String {
        let make = || text(&self.insist(OUTSIDER, "forks", &json!({}), "empty")["full_name"]);
        self.fork.get_or_init(make).clone()
    }

    fn open(&self, user: &str, head_repo: &str, branch: &str, title: &str) -> u64 {
        let owner = if head_repo == self.repo() { String::new() } else { format!("{user}:") };
        let pull = json!({"head": format!("{owner}{branch}"), "base": "main", "title": title});
        self.insist(user, "pulls", &pull, "empty")["number"].as_u64().unwrap()
    }

    fn comment(&self, number: u64, user: &str, body: &str) -> u64 {
        let path = format!("issues/{number}/comments");
        self.call(user, "POST", &path, &json!({"body": body}))["id"].as_u64().unwrap()
    }

    fn act(&self, number: u64, act: Act) {
        let pull = format!("pulls/{number}");
        let edit = |change| self.call(AUTHOR, "PATCH", &pull, &change);
        let review = |user, event| {
            let review = json!({"event": event, "body": "Seen."});
            self.call(user, "POST", &format!("{pull}/reviews"), &review)
        };
        let comment =
            |method, id, body| self.call(ADMIN, method, &format!("issues/comments/{id}"), &body);
        match act {
            Act::Approve(user) => review(user, "APPROVED"),
            Act::RequestChanges(user) => review(user, "REQUEST_CHANGES"),
            Act::EditComment(id, body) => comment("PATCH", id, json!({"body": body})),
            Act::DeleteComment(id) => comment("DELETE", id, Json::Null),
            Act::Retarget(base) => edit(json!({"base": base})),
            Act::Retitle(title) => edit(json!({"title": title})),
            Act::Close => edit(json!({"state": "closed"})),
            Act::Reopen => edit(json!({"state": "open"})),
            Act::Label(_) | Act::RunPipeline => panic!("only the fakes have labels and pipelines"),
            Act::Merge(user) => {
                self.insist(user, &format!("{pull}/merge"), &json!({"Do": "merge"}), "again later")
            }
        };
    }

    fn state(&self, number: u64) -> (PullState, String) {
        let pull = self.get(&format!("pulls/{number}"));
        let state = match pull["state"].as_str() {
            _ if pull["merged"] == true => PullState::Merged,
            Some("open") => PullState::Open,
            _ => PullState::Closed,
        };
        (state, text(&pull["head"]["sha"]))
    }

    fn comments(&self, number: u64) -> Vec<Comment> {
        let comment = |it: &Json| Comment {
            id: it["id"].as_u64().unwrap(),
            author: text(&it["user"]["login"]),
            body: text(&it["body"]),
        };
        items(&self.get(&format!("issues/{number}/comments"))).iter().map(comment).collect()
    }

    fn statuses(&self, commit: &str) -> BTreeMap<String, Status> {
        let combined = self.get(&format!("commits/{commit}/status?limit=50"));
        let status = |it: &Json| {
            let state = match it["status"].as_str() {
                Some("pending") => Check::Pending,
                Some("success") => Check::Success,
                Some("failure") => Check::Failure,
                other => panic!("{other:?} is no state of a status"),
            };
            let (description, url) = (text(&it["description"]), text(&it["target_url"]));
            (text(&it["context"]), Status { state, description, url })
        };
        items(&combined["statuses"]).iter().map(status).collect()
    }

    fn set_status(&self, commit: &str, name: &str, state: Check) {
        let status = json!({"context": name, "state": format!("{state:?}").to_lowercase()});
        self.call(AUTHOR, "POST", &format!("statuses/{commit}"), &status);
    }

    fn take_complaints(&self) -> Vec<String> {
        Vec::new()
    }
}

fn text(value: &Json) -> String {
    value.as_str().unwrap().to_owned()
}

/// An empty list can be null.
fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}
