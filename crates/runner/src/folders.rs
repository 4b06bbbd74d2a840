//! What lies under the worker's folder.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::watch;

/// A mirror that no run has asked for in so long is removed.
const MIRRORS_KEPT: Duration = Duration::from_secs(30 * 86_400);

pub(crate) struct WorkDir {
    /// Without links in it.
    pub path: PathBuf,
    /// The environments that have a run here.
    busy: watch::Sender<BTreeSet<String>>,
    /// Held while mirrors are marked as used, or found unused.
    mirrors: Mutex<()>,
}

/// An environment's right to its folder, which a run that has lost its lease may still hold.
pub(crate) struct Turn<'a> {
    work_dir: &'a WorkDir,
    environment: String,
}

/// The folder of one run.
#[derive(Clone)]
pub(crate) struct RunDir(PathBuf);

impl WorkDir {
    /// Clears away the runs of an earlier worker.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        create(path)?;
        let (busy, mirrors) = Default::default();
        let work_dir = Self { path: path.canonicalize()?, busy, mirrors };
        // That worker's last processes may still be ending. Each run clears its own folder too.
        let _ = remove(&work_dir.path.join("runs"));
        create(&work_dir.cache())?;
        Ok(work_dir)
    }

    /// Providers' packages and checksums, which runs can read and only fetches can write.
    pub(crate) fn cache(&self) -> PathBuf {
        self.path.join("cache")
    }

    /// Credentials are part of the name, so that a mirror holds only what they gave access to.
    pub(crate) fn mirror(&self, repo: &str) -> io::Result<PathBuf> {
        let path = self.path.join("mirrors").join(&blake3::hash(repo.as_bytes()).to_hex()[..32]);
        let _alone = self.mirrors.lock();
        create(&path)?;
        fs::File::open(&path)?.set_modified(SystemTime::now())?;
        // It is only a cache, and the next run tries again.
        let _ = self.prune_mirrors();
        Ok(path)
    }

    fn prune_mirrors(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.path.join("mirrors"))? {
            let entry = entry?;
            if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MIRRORS_KEPT) {
                // Removing takes long. No run's folder has a dot, and a restart clears them all.
                let spent = self.path.join("runs").join(entry.file_name()).with_extension("spent");
                create(&self.path.join("runs"))?;
                fs::rename(entry.path(), &spent)?;
                std::thread::spawn(move || remove(&spent));
            }
        }
        Ok(())
    }

    pub(crate) async fn turn(&self, environment: &str) -> Turn<'_> {
        let mut changes = self.busy.subscribe();
        while !self.busy.send_if_modified(|busy| busy.insert(environment.to_owned())) {
            let _ = changes.changed().await;
        }
        Turn { work_dir: self, environment: environment.to_owned() }
    }
}

impl Turn<'_> {
    pub(crate) fn dir(&self) -> RunDir {
        RunDir(self.work_dir.path.join("runs").join(&self.environment))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.work_dir.busy.send_modify(|busy| _ = busy.remove(&self.environment));
    }
}

impl RunDir {
    /// All that the run can write: the checkout, its home and its temporary files.
    pub(crate) fn own(&self) -> PathBuf {
        self.0.join("own")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.own().join("home")
    }

    pub(crate) fn temp(&self) -> PathBuf {
        self.own().join("tmp")
    }

    /// Modules and providers, which the run can only read.
    pub(crate) fn fetched(&self) -> PathBuf {
        self.0.join("fetched")
    }

    /// The temporary files of fetches, which the run cannot read.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    pub(crate) fn cli_config(&self) -> PathBuf {
        self.fetched().join("run.tfrc")
    }

    pub(crate) async fn create(&self, cli_config: String) -> io::Result<()> {
        let dir = self.clone();
        let make = move || {
            remove(&dir.0)?;
            let folders = [dir.home(), dir.temp(), dir.fetched(), dir.scratch()];
            folders.iter().try_for_each(|folder| create(folder))?;
            fs::write(dir.cli_config(), cli_config)
        };
        tokio::task::spawn_blocking(make).await?
    }

    pub(crate) async fn remove(self) -> io::Result<()> {
        tokio::task::spawn_blocking(move || remove(&self.0)).await?
    }
}

/// The name of the checkout in [`RunDir::own`].
pub(crate) const CHECKOUT: &str = "checkout";

/// Whether it can name a run's folder.
pub(crate) fn is_plain_id(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn create(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Removes whatever is at `path`, and follows no link.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        // Some tools leave folders that cannot be written.
        _ => fs::remove_dir_all(path).or_else(|_| {
            walk(path, |entry, kind| match kind.is_dir() {
                true => fs::set_permissions(entry, Permissions::from_mode(0o700)).map(|()| true),
                false => Ok(false),
            })?;
            fs::remove_dir_all(path)
        }),
    }
}

/// Visits all that is under `top`, and follows no link. `visit` says whether to enter a folder.
pub(crate) fn walk(
    top: &Path,
    mut visit: impl FnMut(&Path, fs::FileType) -> io::Result<bool>,
) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type()?);
            if visit(&path, kind)? && kind.is_dir() {
                folders.push(path);
            }
        }
    }
    Ok(())
}
