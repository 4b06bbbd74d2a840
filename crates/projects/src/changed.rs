//! Finds the projects that the changes since a git revision affect.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use purlin_atlantis::{FilePatterns, is_configuration};
use purlin_config::is_automatic_variables;
use purlin_syntax::Diagnostic;
use purlin_workdir::{Reads, lexical};

use crate::{Checkout, Member, schedule};

const LOCK_FILE: &str = ".terraform.lock.hcl";

pub(crate) struct ChangedFile {
    /// Absolute, and below the repository's real folder.
    pub(crate) path: PathBuf,
    /// It was added or removed, and not just edited.
    pub(crate) came_or_went: bool,
}

impl Checkout {
    /// By member: whether it, or a project that it needs, is affected.
    pub(crate) fn affected_since(&self, revision: &str) -> Result<Vec<bool>, Diagnostic> {
        let files = self.changed_files(revision)?;
        let mut affected = schedule::map(self, |_, member| {
            !files.is_empty() && self.first_affecting(member, &files).is_some()
        });
        for (at, member) in self.members.iter().enumerate() {
            affected[at] |= member.needs.iter().any(|&need| affected[need]);
        }
        Ok(affected)
    }

    pub(crate) fn first_affecting(&self, member: &Member, files: &[ChangedFile]) -> Option<usize> {
        let root = self.settings.root.canonicalize().unwrap_or_else(|_| self.settings.root.clone());
        let dir = lexical(&root.join(&member.project.dir));
        let mut reads = self.scout(member).reads();
        reads.files.extend([dir.join(LOCK_FILE), dir.join(member.workspace_variables())]);
        let patterns = FilePatterns::new(&dir.to_string_lossy(), &member.when_modified);
        files.iter().position(|file| patterns.matches(&file.path) || is_read(file, &reads, &dir))
    }

    /// What differs between the working tree and the point where it parted from `revision`.
    fn changed_files(&self, revision: &str) -> Result<Vec<ChangedFile>, Diagnostic> {
        let line = |bytes: Vec<u8>| OsStr::from_bytes(bytes.trim_ascii_end()).to_owned();
        let root = &self.settings.root;
        let top = PathBuf::from(line(self.git(root, &["rev-parse", "--show-toplevel"])?));
        let spelled = format!("{revision}^{{commit}}");
        let commit = self.git(&top, &["rev-parse", "--verify", "--end-of-options", &spelled]);
        let commit = line(commit.map_err(|error| {
            error
                .detail(format!("git knows no revision \"{revision}\"."))
                .hint("In a shallow clone, fetch it first.")
        })?);
        let commit = commit.to_string_lossy();
        // Without a common ancestor, as in a shallow clone, the trees are compared as they are.
        let base = self.git(&top, &["merge-base", &commit, "HEAD"]).map(line);
        let base = base.as_ref().map_or(commit, |base| base.to_string_lossy());

        let diff = self.git(&top, &["diff", "--name-status", "--no-renames", "-z", &base, "--"])?;
        let untracked = self.git(&top, &["ls-files", "--others", "--exclude-standard", "-z"])?;
        let fields: Vec<_> = diff.split(|&byte| byte == 0).collect();
        let tracked = fields.chunks_exact(2).map(|pair| (pair[1], pair[0] != b"M"));
        // An untracked lock file is what the automatic init left.
        let untracked = untracked.split(|&byte| byte == 0);
        let untracked =
            untracked.filter(|name| !name.is_empty() && !name.ends_with(LOCK_FILE.as_bytes()));
        let files = tracked.chain(untracked.map(|name| (name, true)));
        let files =
            files.map(|(name, came_or_went)| (Path::new(OsStr::from_bytes(name)), came_or_went));
        Ok(files
            .filter(|(path, _)| !path.iter().any(is_left_by_runs))
            .map(|(path, came_or_went)| ChangedFile { path: top.join(path), came_or_went })
            .collect())
    }

    fn git(&self, dir: &Path, arguments: &[&str]) -> Result<Vec<u8>, Diagnostic> {
        let failed =
            |reason: &str| Diagnostic::error("Cannot tell what has changed").detail(reason.trim());
        let mut git = Command::new("git");
        git.args(arguments).current_dir(dir).stdin(Stdio::null());
        git.env_clear().envs(self.settings.env.to_vec()).env("GIT_OPTIONAL_LOCKS", "0");
        let output = git.output().map_err(|cause| failed(&format!("Cannot run git: {cause}.")))?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(failed(&String::from_utf8_lossy(&output.stderr))),
        }
    }
}

fn is_left_by_runs(name: &OsStr) -> bool {
    name == ".terraform" || name.to_string_lossy().contains("terraform.tfstate")
}

fn is_read(file: &ChangedFile, reads: &Reads, project_dir: &Path) -> bool {
    let (Some(folder), Some(name)) = (file.path.parent(), file.path.file_name()) else {
        return false;
    };
    let name = name.to_string_lossy();
    // Below a folder that is gone, the search stopped at the nearest one that is left.
    let searched =
        || folder.ancestors().find(|it| it.is_dir()).is_some_and(|it| reads.listed.contains(it));
    // A changed link or submodule is reported as one path, above the files that are read through it.
    let holds = |paths: &BTreeSet<PathBuf>| {
        paths.range(file.path.clone()..).next().is_some_and(|path| path.starts_with(&file.path))
    };
    holds(&reads.files)
        || holds(&reads.module_dirs)
        || (is_configuration(&name) && reads.module_dirs.contains(folder))
        || (folder == project_dir && is_automatic_variables(&name))
        || (file.came_or_went && (reads.probed.contains(&file.path) || searched()))
        || reads.trees.iter().any(|tree| file.path.starts_with(tree))
}
