//! Builds the lab provider, and works its folder. `crates/test-provider/README.md` is its manual.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value as Json;

pub const SOURCE: &str = "example.test/purlin/lab";

/// The block that lets a module use the provider.
pub const REQUIREMENT: &str = "terraform {\n  required_providers {\n    lab = { source = \"example.test/purlin/lab\" }\n  }\n}\n";

/// A filesystem mirror that holds the provider, which is built first if need be.
pub fn mirror() -> &'static Path {
    static MIRROR: LazyLock<PathBuf> = LazyLock::new(|| {
        let built = build();
        let mirror = built.with_file_name("lab-mirror");
        install(&built, &mirror);
        mirror
    });
    &MIRROR
}

pub fn executable() -> PathBuf {
    executable_in(mirror())
}

/// Puts a build of the provider into a mirror, which other tests may be using.
pub fn install(built: &Path, mirror: &Path) {
    let installed = executable_in(mirror);
    if fs::read(&installed).ok() != Some(fs::read(built).unwrap()) {
        let draft = mirror.with_extension(std::process::id().to_string());
        fs::create_dir_all(installed.parent().unwrap()).unwrap();
        // A link, because a program that was just written can be too busy to run.
        fs::hard_link(built, &draft).or_else(|_| fs::copy(built, &draft).map(drop)).unwrap();
        fs::rename(draft, installed).unwrap();
    }
}

fn executable_in(mirror: &Path) -> PathBuf {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = if ARCH == "aarch64" { "arm64" } else { "amd64" };
    mirror.join(format!("{SOURCE}/1.0.0/{os}_{arch}/terraform-provider-lab_v1.0.0"))
}

/// Cargo gives a test only the binaries of its own package.
fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--package=purlin-test-provider",
        "--message-format=json-render-diagnostics",
    ]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Json>();
    let built = messages.find_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
    built.expect("the package has a binary")
}

/// The folder of the lab processes that run in one working folder.
pub struct Lab(PathBuf);

impl Lab {
    pub fn of(working_dir: &Path) -> Self {
        let folder = working_dir.join(".lab");
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    /// Replaces the faults with `faults`, each `STAGE NAME FAULT`.
    pub fn inject(&self, faults: &[&str]) {
        fs::write(self.0.join("faults.draft"), faults.join("\n")).unwrap();
        fs::rename(self.0.join("faults.draft"), self.0.join("faults")).unwrap();
    }

    /// Everything logged since the last [`Self::forget`].
    pub fn events(&self) -> Vec<Json> {
        let log = fs::read(self.0.join("log")).unwrap_or_default();
        serde_json::Deserializer::from_slice(&log).into_iter().map_while(Result::ok).collect()
    }

    pub fn events_at(&self, stage: &str) -> Vec<Json> {
        self.events().into_iter().filter(|event| event["stage"] == stage).collect()
    }

    /// The events of some stages, in order, each as `STAGE NAME`.
    pub fn calls(&self, stages: &[&str]) -> Vec<String> {
        let describe = |event: &Json| {
            let stage = event["stage"].as_str().filter(|stage| stages.contains(stage))?;
            Some(format!("{stage} {}", event["name"].as_str()?).trim_end().to_owned())
        };
        self.events().iter().filter_map(describe).collect()
    }

    pub fn forget(&self) {
        let _ = fs::remove_file(self.0.join("log"));
    }

    /// How many lab processes are running now.
    pub fn alive(&self) -> usize {
        let files = self.list("processes").filter_map(|path| File::open(path).ok());
        files.filter(|file| file.try_lock_shared().is_err()).count()
    }

    /// The ids of the objects that exist, sorted.
    pub fn ids(&self) -> Vec<String> {
        let ids = self
            .list("objects")
            .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".json")?.into()));
        let mut ids: Vec<_> = ids.collect();
        ids.sort();
        ids
    }

    pub fn object(&self, id: &str) -> Json {
        serde_json::from_slice(&fs::read(self.path_of(id)).unwrap()).unwrap()
    }

    /// Creates or changes an object behind the client's back.
    pub fn put(&self, id: &str, object: &Json) {
        fs::create_dir_all(self.0.join("objects")).unwrap();
        fs::write(self.path_of(id), object.to_string()).unwrap();
    }

    pub fn remove(&self, id: &str) {
        fs::remove_file(self.path_of(id)).unwrap();
    }

    fn path_of(&self, id: &str) -> PathBuf {
        self.0.join(format!("objects/{id}.json"))
    }

    fn list(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.0.join(name)).into_iter().flatten().flatten().map(|entry| entry.path())
    }
}
