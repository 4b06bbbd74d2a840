//! Opens the data folder, the key and the database.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::NodeOptions;
use crate::db::{Db, Vault};
use crate::error::{Error, Result};

const KEY_VARIABLE: &str = "PURLIN_SECRET_KEY";
const OLD_KEY_VARIABLE: &str = "PURLIN_OLD_SECRET_KEY";
const SHORTEST_KEY: usize = 16;

pub(crate) struct Storage {
    pub db: Db,
    /// For this process alone.
    pub work_dir: PathBuf,
    /// What runs must not read.
    pub private: Vec<PathBuf>,
    _lock: File,
}

pub(crate) async fn open(options: &NodeOptions) -> Result<Storage> {
    let dir = &options.data_dir;
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(failed(dir))?;
    let dir = dir.canonicalize().map_err(failed(dir))?;
    let url = options.database.as_deref().or(options.env.get("PURLIN_DATABASE"));
    let (work_dir, _lock) = work_dir(&dir, url.is_some())?;
    let file = dir.join("purlin.db");
    let key_file = options.secret_key_file.clone().unwrap_or_else(|| dir.join("secret.key"));
    let key = match options.env.get(KEY_VARIABLE) {
        Some(_) if options.secret_key_file.is_some() => {
            return Err(Error::Invalid(format!("Give {KEY_VARIABLE} or a key file, not both.")));
        }
        Some(key) => key.to_owned(),
        None => read_key(&key_file, url.is_none() && !file.exists())?,
    };
    let key = bare(&key);
    if key.len() < SHORTEST_KEY {
        return Err(Error::Invalid(format!(
            "The secret key must have {SHORTEST_KEY} characters or more. \
             \"openssl rand -hex 32\" makes a good one."
        )));
    }
    let old = options.env.get(OLD_KEY_VARIABLE).map(|old| Vault::new(bare(old)));
    let db = match url {
        Some(url) => Db::postgres(url, Vault::new(key), old).await?,
        None => Db::sqlite(&file, Vault::new(key), old).await?,
    };
    let files = options.atlantis.process.private_files.iter().chain([&key_file]);
    let private = [dir].into_iter().chain(files.flat_map(|path| path.canonicalize())).collect();
    Ok(Storage { db, work_dir, private, _lock })
}

fn bare(key: &str) -> &str {
    key.trim_start_matches('\u{feff}').trim()
}

/// With PostgreSQL, processes can share a data folder: each takes the first free place in it.
fn work_dir(data_dir: &Path, is_shared: bool) -> Result<(PathBuf, File)> {
    for number in 1..=if is_shared { 1000 } else { 1 } {
        let path = data_dir.join(format!("work-{number}.lock"));
        let lock = File::options().create(true).append(true).open(&path).map_err(failed(&path))?;
        match lock.try_lock() {
            Ok(()) => return Ok((path.with_extension(""), lock)),
            Err(std::fs::TryLockError::WouldBlock) => {}
            Err(std::fs::TryLockError::Error(cause)) => return Err(failed(&path)(cause)),
        }
    }
    Err(Error::Conflict(format!(
        "Another server uses {}. To run several, give them -database=postgres://...",
        data_dir.display()
    )))
}

fn read_key(path: &Path, may_make: bool) -> Result<String> {
    match read_text(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound && may_make => {
            make_key(path).map_err(failed(path))
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => Err(Error::Invalid(format!(
            "The database needs its secret key: set {KEY_VARIABLE}, or put it in {}.",
            path.display()
        ))),
        read => read.map_err(failed(path)),
    }
}

/// A file of the operator's, in UTF-8 or whatever its byte order mark says.
pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(std::io::Error::other("it is not UTF-8 text")),
    }
}

/// It is on disk, whole, before anything is sealed with it.
fn make_key(path: &Path) -> std::io::Result<String> {
    let (key, draft) = (hex::encode(crate::random::<32>()), path.with_added_extension("new"));
    let mut file =
        File::options().create(true).write(true).truncate(true).mode(0o600).open(&draft)?;
    writeln!(file, "{key}")?;
    file.sync_all()?;
    std::fs::rename(draft, path)?;
    path.parent().map(|dir| File::open(dir)?.sync_all()).transpose()?;
    tracing::info!(file = %path.display(), "made the secret key; back it up apart from the database");
    Ok(key)
}

fn failed(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |cause| Error::Internal(format!("{}: {cause}.", path.display()))
}
