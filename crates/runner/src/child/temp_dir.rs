//! A short name for the temporary folder, where sockets go: a socket's path has about 100 bytes.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

const LONGEST: usize = 60;

/// The name lasts until this is dropped.
pub(super) struct ShortName {
    path: PathBuf,
    _folder: Option<File>,
    _link: Option<TempPath>,
}

/// Replaces a `TMPDIR` that is too long.
pub(super) fn shorten(env: &mut [(OsString, OsString)]) -> Option<ShortName> {
    let (_, path) = env.iter_mut().find(|(name, path)| name == "TMPDIR" && path.len() > LONGEST)?;
    let short = in_proc(Path::new(path)).or_else(|| in_tmp(Path::new(path)))?;
    *path = short.path.clone().into();
    Some(short)
}

fn in_proc(folder: &Path) -> Option<ShortName> {
    let folder = File::open(folder).ok()?;
    let path = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), folder.as_raw_fd()));
    path.is_dir().then_some(ShortName { path, _folder: Some(folder), _link: None })
}

/// For a system without `/proc`. It has no confinement either, which would forbid `/tmp`.
fn in_tmp(folder: &Path) -> Option<ShortName> {
    let make = |link: &Path| std::os::unix::fs::symlink(folder, link);
    let link = tempfile::Builder::new().prefix("purlin-").make_in("/tmp", make).ok()?;
    let link = link.into_temp_path();
    Some(ShortName { path: link.to_path_buf(), _folder: None, _link: Some(link) })
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_link_lets_a_socket_be_made_in_a_deep_folder() {
        let deep = tempfile::TempDir::with_prefix("deep".repeat(30)).unwrap();
        assert!(UnixListener::bind(deep.path().join("run.sock")).is_err());

        let short = in_tmp(deep.path()).unwrap();
        let link = short.path.clone();
        UnixListener::bind(link.join("run.sock")).unwrap();
        drop(short);
        assert!(!link.is_symlink() && deep.path().join("run.sock").exists());
    }
}
