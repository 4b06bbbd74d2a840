//! The one schema cache: shared by every factory in the process, and between processes on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use purlin_syntax::Diagnostics;
use tokio::sync::OnceCell;

use super::LazySchema;
use super::archive::{Archive, MAGIC};
use crate::disk;
use crate::environment::hash_parts;
use crate::launch::Launcher;

/// Room for some thirty versions of the largest providers.
const DISK_BUDGET: u64 = 256 << 20;
/// Past this many schemas in memory, those that nobody is using are dropped.
const MAX_IN_MEMORY: usize = 64;

type Key = ([u8; blake3::OUT_LEN], Option<PathBuf>);
type Slot = Arc<OnceCell<Arc<LazySchema>>>;

/// The schema of a package, from memory, from disk, or else from `fetch`.
pub(crate) async fn cached(
    package_hash: &str,
    cache_dir: Option<&Path>,
    launcher: &Launcher,
    fetch: impl Future<Output = Result<Archive, Diagnostics>>,
) -> Result<Arc<LazySchema>, Diagnostics> {
    let mut hasher = blake3::Hasher::new();
    hash_parts(&mut hasher, &[MAGIC, package_hash.as_bytes()]);
    launcher.environment.hash_outline(&mut hasher);
    let digest = hasher.finalize();
    let path = cache_dir.map(|folder| folder.join("schemas").join(digest.to_string()));

    let load = || async {
        let Some(path) = &path else { return Ok(Arc::new(LazySchema::new(fetch.await?, None))) };
        if let Some(archive) = disk::open(path).and_then(Archive::open) {
            let repair =
                Repair { launcher: launcher.clone(), path: path.clone(), fresh: OnceLock::new() };
            return Ok(Arc::new(LazySchema::new(archive, Some(repair))));
        }
        let archive = fetch.await?;
        save(path, &archive);
        Ok(Arc::new(LazySchema::new(archive, None)))
    };
    slot((digest.into(), path.clone())).get_or_try_init(load).await.cloned()
}

fn slot(key: Key) -> Slot {
    static SLOTS: Mutex<BTreeMap<Key, Slot>> = Mutex::new(BTreeMap::new());
    let mut slots = SLOTS.lock();
    let slot = slots.entry(key).or_default().clone();
    if slots.len() > MAX_IN_MEMORY {
        slots.retain(|_, slot| {
            Arc::strong_count(slot) > 1 || slot.get().is_some_and(|s| Arc::strong_count(s) > 1)
        });
    }
    slot
}

fn save(path: &Path, archive: &Archive) {
    if let Some(bytes) = archive.bytes() {
        disk::store(path, bytes, DISK_BUDGET);
    }
}

/// What it takes to replace a cached file whose damage shows only when an entry is read.
pub(crate) struct Repair {
    launcher: Launcher,
    path: PathBuf,
    fresh: OnceLock<Option<Archive>>,
}

impl Repair {
    /// Asks the provider again. Looking up a type is synchronous, so this blocks, with a runtime of its own.
    pub(super) fn fresh_archive(&self) -> Option<&Archive> {
        let rebuild = || {
            tracing::warn!("rebuilding the damaged schema cache {}", self.path.display());
            let _ = std::fs::remove_file(&self.path);
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
            let archive = runtime.block_on(async {
                let connection = self.launcher.launch().await.ok()?;
                let archive = super::fetch(&connection).await.ok();
                connection.close().await;
                archive
            })?;
            save(&self.path, &archive);
            Some(archive)
        };
        self.fresh
            .get_or_init(|| std::thread::scope(|scope| scope.spawn(rebuild).join().ok()?))
            .as_ref()
    }
}
