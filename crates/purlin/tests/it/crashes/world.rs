//! A root module that is edited at random, its objects and its store.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs};

use purlin_testkit::Tools;
use purlin_testkit::lab::{self, Lab};
use purlin_testkit::relay::Relay;
use purlin_testkit::server::Server;
use serde_json::json;

use super::transcript::Transcript;
use super::watch::{Pace, Strike, watch};
use crate::backends::http::{addresses, serving_states};
use crate::random::Random;
use crate::support::{PURLIN, Project, Run};

const BLOCKS: [&str; 3] = ["plain", "overlapping", "dependent"];

const MAIN: &str = r#"
variable "things" { type = map(map(object({ name = string, value = string }))) }

resource "lab_thing" "plain" {
  for_each = var.things.plain
  name     = each.value.name
  value    = each.value.value
}

resource "lab_thing" "overlapping" {
  for_each = var.things.overlapping
  name     = each.value.name
  value    = each.value.value
  lifecycle { create_before_destroy = true }
}

resource "lab_thing" "dependent" {
  for_each = var.things.dependent
  name     = each.value.name
  value = join(" ", [
    each.value.value,
    contains(keys(var.things.plain), each.key) ? lab_thing.plain[each.key].id : "",
    contains(keys(var.things.overlapping), each.key) ? lab_thing.overlapping[each.key].id : "",
  ])
}
"#;

/// Runs `"$@"` in a copy of the folder with only `$ROOM` bytes free, and then copies it back.
const ON_A_FULL_DISK: &str = r#"
set -e
disk=$HOME/disk
mkdir -p "$disk"
mount -t tmpfs -o size=2m tmpfs "$disk"
cp -a . "$disk"
(
  cd "$disk"
  head -c "$ROOM" /dev/zero > room
  cat /dev/zero > filler 2> /dev/null || rm room
  "$@" || [ $? = 1 ]
  rm filler
) || exit 99
find . -mindepth 1 -delete
cp -a "$disk/." .
"#;

#[derive(Clone, Copy, Debug)]
pub(super) enum Store {
    Local,
    Remote,
}

pub(super) struct World {
    project: Project,
    pub(super) lab: Lab,
    pub(super) pace: Pace,
    remote: Option<(Server, Relay)>,
    locks_granted: Arc<AtomicUsize>,
    /// By block and key: the edits that last replaced it and last changed it.
    wanted: BTreeMap<(&'static str, char), (usize, usize)>,
    edits: usize,
}

impl Deref for World {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl World {
    /// `None` if the test should be skipped.
    pub(super) fn new(store: Store) -> Option<Self> {
        let project = Project::with_tools(&[lab::REQUIREMENT, MAIN].concat())?;
        fs::write(project.home().join(".tofurc"), Tools::find()?.cli_config(&[lab::mirror()]))
            .unwrap();
        let locks_granted = Arc::new(AtomicUsize::new(0));
        let remote = matches!(store, Store::Remote).then(|| {
            let (server, granted) = (serving_states(Server::plain()), locks_granted.clone());
            server.alter(move |request, answer| {
                granted
                    .fetch_add((request.method == "LOCK" && answer.status == 200).into(), Relaxed);
                answer
            });
            let relay = Relay::to(server.host().rsplit(':').next().unwrap().parse().unwrap());
            let settings = addresses(&format!("http://127.0.0.1:{}/state", relay.port));
            project.write(
                "backend.tf",
                format!("terraform {{\nbackend \"http\" {{\n{settings}}}\n}}"),
            );
            (server, relay)
        });
        let pace = Pace { before: Duration::from_millis(50), after: Duration::from_millis(5) };
        let (lab, wanted) = (Lab::of(&project.home()), BTreeMap::new());
        let world = Self { project, lab, pace, remote, locks_granted, wanted, edits: 0 };
        world.command("init").succeeds();
        Some(world)
    }

    /// Creates, updates, replaces and deletes some instances of each block.
    pub(super) fn edit(&mut self, random: &mut Random) {
        self.edits += 1;
        let mut things = json!({ "plain": {}, "overlapping": {}, "dependent": {} });
        for (block, key) in BLOCKS.into_iter().flat_map(|it| ('a'..='f').map(move |key| (it, key)))
        {
            let next = match (self.wanted.remove(&(block, key)), random.below(4)) {
                (_, 0) => continue,
                (Some(same), 1) => same,
                (Some((replaced, _)), 2) => (replaced, self.edits),
                _ => (self.edits, self.edits),
            };
            self.wanted.insert((block, key), next);
            things[block][key.to_string()] =
                json!({ "name": format!("{block}_{key}_{}", next.0), "value": next.1 });
        }
        self.write("terraform.tfvars.json", json!({ "things": things }).to_string());
    }

    /// The names that the objects are to have, sorted.
    pub(super) fn wanted_names(&self) -> Vec<String> {
        self.wanted
            .iter()
            .map(|((block, key), (edit, _))| format!("{block}_{key}_{edit}"))
            .collect()
    }

    /// Some of the calls that the next apply will make, each as the stage and name of a fault.
    pub(super) fn coming_calls(&self) -> Vec<String> {
        let (ids, wanted) = (self.lab.ids(), self.wanted_names());
        let existing = Vec::from_iter(ids.iter().map(|id| name_in(id).to_owned()));
        let is_changed = self.wanted.values().map(|(_, changed)| *changed == self.edits);
        let made = wanted.iter().zip(is_changed).filter(|it| it.1).map(|(name, _)| {
            format!("{} {name}", if existing.contains(name) { "update" } else { "create" })
        });
        let gone = existing.iter().filter(|name| !wanted.contains(name));
        made.chain(gone.map(|name| format!("delete {name}"))).collect()
    }

    pub(super) fn command(&self, line: &str) -> Run {
        self.equip(self.program(program(), line))
    }

    /// Keeps all but the state and its companions out of the folder, which may have no room.
    pub(super) fn equip(&self, run: Run) -> Run {
        run.env("LAB_DIR", self.home().join(".lab").to_str().unwrap())
            .env("TF_DATA_DIR", self.home().join("data").to_str().unwrap())
            .env("PURLIN_STATE_RETRY_SECONDS", "0")
    }

    /// What a command prints, whether or not it fails.
    pub(super) fn run(&mut self, line: &str) -> Transcript {
        let run = self.command(line);
        watch(self, run, None)
    }

    pub(super) fn apply(&mut self, flags: &str, strike: Option<Strike<'_>>) -> Transcript {
        let run = self.command(&format!("apply -auto-approve {flags}"));
        watch(self, run, strike)
    }

    pub(super) fn apply_with_free_pages(&mut self, pages: usize) -> Transcript {
        let mut run = self.equip(self.program("unshare", "--map-root-user --mount sh -c"));
        run.command.args([ON_A_FULL_DISK, "sh"]).arg(program()).args(["apply", "-auto-approve"]);
        watch(self, run.env("ROOM", &(pages * 4096).to_string()), None)
    }

    /// If a dead run's lock is in the way, does as the error says and tries again.
    pub(super) fn past_the_lock(&mut self, run: impl Fn(&mut Self) -> Transcript) -> Transcript {
        let printed = run(self);
        if !printed.has("Error acquiring the state lock") {
            return printed;
        }
        assert!(self.remote.is_some(), "a local lock ends with its process:\n{printed}");
        let id = printed.advice("force-unlock").unwrap_or_else(|| panic!("no advice:\n{printed}"));
        self.command(&format!("force-unlock -force {id}")).succeeds();
        run(self)
    }

    pub(super) fn kill(&self, child: &mut Child) {
        child.kill().unwrap();
    }

    pub(super) fn cut_store(&self, _: &mut Child) {
        self.remote.as_ref().unwrap().1.cut();
    }

    pub(super) fn restore_store(&self) {
        self.remote.as_ref().unwrap().1.restore();
    }

    pub(super) fn journals(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(".purlin")).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|it| it == "journal")).collect()
    }

    /// Changes when a run takes the lock.
    pub(super) fn sign_of_locks(&self) -> String {
        match &self.remote {
            Some(_) => self.locks_granted.load(Relaxed).to_string(),
            None => {
                fs::read_to_string(self.path(".terraform.tfstate.lock.info")).unwrap_or_default()
            }
        }
    }
}

pub(super) fn name_in(id: &str) -> &str {
    id.rsplit_once('-').unwrap().0
}

/// The address of the instance for which an object was made.
pub(super) fn address_of(id: &str) -> String {
    let parts = Vec::from_iter(id.split('_'));
    format!("lab_thing.{}[\"{}\"]", parts[0], parts[1])
}

fn program() -> PathBuf {
    env::var_os("PURLIN_CRASH_PROGRAM").map_or(PURLIN.into(), PathBuf::from)
}
