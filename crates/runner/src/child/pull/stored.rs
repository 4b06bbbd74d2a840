//! What a plan leaves with the server, for any worker to apply: a header, the manifest on one line,
//! and a bundle of the tree with the plans.
//!
//! Invariant: the manifest vouches for the plans, so it is never in a file that steps can write.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;
use purlin_atlantis::RepoConfig;
use purlin_backend::JOURNAL_DIR;
use serde::{Deserialize, Serialize};

use super::line::Receipt;
use super::{Session, cannot, failure};
use crate::child::checkout::remove_all;
use crate::child::{bundle, link};
use crate::folders::{CHECKOUT, walk};
use crate::pull::wire::{BASE, Call};
use crate::pull::{End, Project};
use crate::wire::Wish;

/// For plans, since no commit can have put anything there.
pub(super) const FOLDER: &str = ".git";
const HEADER: &[u8] = b"purlin tree 2\n";
/// Version 1 is a bare bundle, with the manifest in this file of [`FOLDER`].
const FIRST_MANIFEST: &str = "purlin.json";

#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    pub config: RepoConfig,
    pub plans: BTreeMap<String, Entry>,
    /// By the folder that a link in the tree led to.
    pub receipts: BTreeMap<PathBuf, Receipt>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Entry {
    /// The result of its plan.
    pub project: Project,
    pub plan: Origin,
    /// Of its plan's file as it was shown. Later projects' code can write there too.
    pub digest: Option<String>,
    pub is_destroy: bool,
}

pub(super) fn digest(plan: &[u8]) -> String {
    blake3::hash(plan).to_string()
}

/// How a project's plan was made.
#[derive(Deserialize, Serialize)]
pub(super) enum Origin {
    /// By the built-in step with these arguments, on the planned outputs of those that it needs.
    BuiltIn(Vec<String>),
    /// By a `run` step, on stored outputs.
    Script,
    /// The same, and it cannot be read.
    Opaque,
}

impl Session {
    /// Unpacks a stored tree, or clears a fresh one of what only runs may leave in it.
    pub(super) fn lay_out(&self, stored: Option<&Bytes>) -> Result<Option<Manifest>, End> {
        let Some(stored) = stored else {
            let trees = [self.root.clone(), self.task.own.join(BASE)];
            for tree in trees.iter().filter(|tree| tree.is_dir()) {
                remove_all(tree, |path| {
                    path.ends_with(".terraform") || path.ends_with(JOURNAL_DIR)
                })
                .map_err(cannot("prepare the checkout"))?;
            }
            return Ok(None);
        };
        let manifest = unpack(&self.task.own, stored).and_then(|manifest| {
            serde_json::from_slice(&manifest)
                .map_err(|_| io::Error::other("another version of Purlin made it, so plan again"))
        });
        manifest.map(Some).map_err(cannot("unpack the tree that was planned"))
    }

    pub(super) fn store(&self, manifest: &Manifest) -> Result<(), End> {
        let stored = remove_all(&self.root, |path| path.ends_with(JOURNAL_DIR))
            .and_then(|()| pack(&self.task.own, &serde_json::to_vec(manifest)?));
        self.findings.lock().stored = stored.map_err(cannot("keep the tree that was planned"))?;
        Ok(())
    }

    /// Fetches again the providers that any `init` linked to, in or below these folders.
    pub(super) fn restock(&self, manifest: &Manifest, folders: &[PathBuf]) -> Result<(), End> {
        let mut links = BTreeMap::new();
        for folder in folders.iter().filter(|_| !manifest.receipts.is_empty()) {
            let visited = walk(folder, |path, kind| {
                if kind.is_symlink()
                    && let Some(receipt) = manifest.receipts.get(&fs::read_link(path)?)
                {
                    links.insert(path.to_owned(), receipt.clone());
                }
                Ok(true)
            });
            visited.map_err(cannot("look for providers"))?;
        }
        for (path, Receipt { constraints, lock_file }) in links {
            let wish = Call::Fetch(Wish::Providers { constraints, lock_file });
            let stock = link::stock_in(self.line.call(&wish, &[]))
                .map_err(|errors| failure(&errors, &Default::default()))?;
            fs::remove_file(&path)
                .and_then(|()| std::os::unix::fs::symlink(stock.folder, &path))
                .map_err(cannot("install providers"))?;
        }
        Ok(())
    }
}

fn pack(own: &Path, manifest: &[u8]) -> io::Result<Bytes> {
    Ok([HEADER, manifest, b"\n", &bundle::pack(own, ".", &[])?].concat().into())
}

/// Gives the manifest.
fn unpack(own: &Path, stored: &[u8]) -> io::Result<Vec<u8>> {
    let Some(mut rest) = stored.strip_prefix(HEADER) else {
        bundle::unpack(own, stored)?;
        return fs::read(own.join(CHECKOUT).join(FOLDER).join(FIRST_MANIFEST));
    };
    let mut manifest = Vec::new();
    io::BufRead::read_until(&mut rest, b'\n', &mut manifest)?;
    bundle::unpack(own, rest).map(|_| manifest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_version_has_its_manifest_in_the_tree() {
        let own = tempfile::tempdir().unwrap();
        let folder = own.path().join(CHECKOUT).join(FOLDER);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(FIRST_MANIFEST), "inside").unwrap();
        let manifest_of =
            |stored: Bytes| unpack(tempfile::tempdir().unwrap().path(), &stored).unwrap();
        assert_eq!(manifest_of(bundle::pack(own.path(), ".", &[]).unwrap()), b"inside");
        assert_eq!(manifest_of(pack(own.path(), b"apart").unwrap()), b"apart\n");
    }
}
