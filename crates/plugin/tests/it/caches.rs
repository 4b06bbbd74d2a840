//! The caches of schemas and of clean configuration checks.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use purlin_model::{ProviderFactory, Recall, ResourceMode, Schema};
use serde_json::{Value as Json, json};
use tokio::task::JoinSet;

use crate::support::Bench;

impl Bench {
    fn cached() -> Self {
        let mut bench = Self::lab();
        bench.package().hash = Some("h1:first".into());
        fs::create_dir(bench.cache()).unwrap();
        bench.as_new_process();
        bench
    }

    fn cache(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    /// Reaches the same cache by a new path, for which this process has nothing in memory.
    fn as_new_process(&mut self) {
        let mut paths = (0..).map(|number| self.folder.path().join(format!("cache-{number}")));
        self.settings.cache_dir = paths.find(|path| symlink(self.cache(), path).is_ok());
    }

    fn cache_files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.cache().join(folder)).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// The schema of `lab_thing` as a new process gets it, and whether the provider was asked.
    async fn load(&mut self) -> (Arc<Schema>, bool) {
        self.as_new_process();
        self.lab.forget();
        let schema = self.plugins().schema(&self.address).await.unwrap();
        let thing = schema.resource(ResourceMode::Managed, "lab_thing").unwrap();
        (thing, !self.lab.events().is_empty())
    }

    async fn is_asked_to_check(&self, config: Json, recall: Recall) -> bool {
        let lab = self.start().await;
        self.lab.forget();
        lab.validate_config(lab.config(config), recall).await;
        !self.lab.events_at("check").is_empty()
    }
}

#[tokio::test]
async fn a_schema_is_fetched_again_only_for_another_package_or_switch() {
    let mut bench = Bench::cached();
    bench.set_env("BUILD_NUMBER", "41");
    let (first, asked) = bench.load().await;
    assert!(asked);
    bench.set_env("BUILD_NUMBER", "42");
    bench.set_env("TF_VAR_new", "x");
    assert_eq!(bench.load().await, (first.clone(), false));

    bench.package().hash = Some("h1:second".into());
    assert_eq!(bench.load().await, (first, true));
    bench.set_env("LAB_MINIMAL", "1");
    let (minimal, asked) = bench.load().await;
    assert!(asked && minimal.identity.is_none());
}

#[tokio::test]
async fn factories_in_one_process_share_one_fetch() {
    let bench = Bench::cached();
    let (one, other) = (bench.plugins(), bench.plugins());
    let (one, other) = tokio::join!(one.schema(&bench.address), other.schema(&bench.address));
    assert!(Arc::ptr_eq(&one.unwrap(), &other.unwrap()));
    assert_eq!(bench.lab.calls(&["schema"]), ["schema"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_race_leave_one_whole_private_file() {
    let mut bench = Bench::cached();
    bench.lab.inject(&["schema * wait"]);
    let mut loads = JoinSet::new();
    for _ in 0..6 {
        bench.as_new_process();
        let (plugins, address) = (bench.plugins(), bench.address.clone());
        loads.spawn(async move { plugins.schema(&address).await.is_ok() });
    }
    crate::support::until(|| bench.lab.events_at("schema").len() == 6).await;
    bench.lab.inject(&[]);
    assert_eq!(loads.join_all().await, [true; 6]);
    let [file] = &bench.cache_files("schemas")[..] else { panic!("not one file") };
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o077, 0);
    assert!(!bench.load().await.1);
}

#[tokio::test]
async fn a_damaged_schema_is_rebuilt() {
    let mut bench = Bench::cached();
    let (expected, _) = bench.load().await;
    let file = bench.cache_files("schemas").remove(0);
    let whole = fs::read(&file).unwrap();
    let flipped = |position: usize| {
        let mut bytes = whole.clone();
        bytes[position] ^= 1;
        bytes
    };
    // The magic, the index's length, the index, and the last entry, which is that of `lab_thing`.
    let flips = [0, 22, 40, whole.len() - 1].map(flipped);
    for damaged in flips.into_iter().chain([Vec::new(), whole[..whole.len() / 2].to_vec()]) {
        fs::write(&file, damaged).unwrap();
        assert_eq!(bench.load().await, (expected.clone(), true));
        assert_eq!(fs::read(&file).unwrap(), whole);
    }
}

#[tokio::test]
async fn old_files_make_room() {
    let mut bench = Bench::cached();
    let old = ["schemas", "validations"].map(|folder| bench.cache().join(folder).join("old"));
    for path in &old {
        fs::create_dir(path.parent().unwrap()).unwrap();
        let sparse = File::create(path).unwrap();
        sparse.set_len(1 << 30).and_then(|()| sparse.set_modified(UNIX_EPOCH)).unwrap();
    }
    bench.is_asked_to_check(json!({}), Recall::Allowed).await;
    assert!(!old[0].exists() && !old[1].exists() && !bench.load().await.1);
}

#[tokio::test]
async fn without_a_hash_or_a_usable_folder_nothing_is_remembered() {
    let changes: [fn(&mut Bench); 3] = [
        |bench| bench.package().hash = None,
        |bench| bench.settings.cache_dir = None,
        |bench| bench.settings.cache_dir = Some("/dev/null/cache".into()),
    ];
    for change in changes {
        let mut bench = Bench::cached();
        change(&mut bench);
        for _ in 0..2 {
            assert!(bench.is_asked_to_check(json!({}), Recall::Allowed).await);
        }
        assert!(bench.cache_files("").is_empty());
    }
}

#[tokio::test]
async fn a_clean_check_is_remembered_until_anything_changes() {
    let mut bench = Bench::cached();
    let config = || json!({ "token": "hunter2" });
    assert!(bench.is_asked_to_check(config(), Recall::Allowed).await);
    assert!(bench.is_asked_to_check(config(), Recall::Never).await);
    assert!(bench.is_asked_to_check(json!({ "token": "other" }), Recall::Allowed).await);

    let changes: [fn(&mut Bench); 4] = [
        |bench| bench.package().hash = Some("h1:second".into()),
        |bench| bench.set_env("PROFILE", "a"),
        |bench| bench.set_env("PROFILE", "b"),
        |bench| fs::write(bench.cache().join("validations.key"), "damaged").unwrap(),
    ];
    for change in changes {
        assert!(!bench.is_asked_to_check(config(), Recall::Allowed).await);
        change(&mut bench);
        assert!(bench.is_asked_to_check(config(), Recall::Allowed).await);
    }
    assert!(bench.cache_files("validations").iter().all(|file| fs::read(file).unwrap().is_empty()));
}

#[tokio::test]
async fn a_check_with_any_diagnostic_is_repeated() {
    for fault in ["check * warning", "check * error"] {
        let bench = Bench::cached();
        assert!(bench.is_asked_to_check(json!({}), Recall::Allowed).await);
        bench.lab.inject(&[fault]);
        for recall in [Recall::Never, Recall::Allowed, Recall::Allowed] {
            assert!(bench.is_asked_to_check(json!({}), recall).await);
        }
    }
}
