//! Finds the files that `fmt` covers, and formats them.

use std::fs;
use std::path::{Component, Path, PathBuf};

use purlin_syntax::{Diagnostic, Diagnostics};

use crate::{Outcome, Workdir, io_error};

const ENDINGS: [&str; 6] = [".tf", ".tofu", ".tfvars", ".tftest.hcl", ".tofutest.hcl", ".purlin"];

/// A text, and the same in the standard style.
pub struct Formatted {
    pub name: String,
    pub before: String,
    pub after: String,
}

impl Workdir {
    /// The files at or in `target`, by name. Errors do not end the search.
    pub fn formattable_files(
        &self,
        target: &Path,
        recursive: bool,
        problems: &mut Diagnostics,
    ) -> Vec<PathBuf> {
        let target = target.strip_prefix(&self.settings.dir).unwrap_or(target);
        let target: PathBuf =
            target.components().filter(|part| *part != Component::CurDir).collect();
        let mut files = Vec::new();
        match fs::metadata(self.path(&target)) {
            Ok(found) if found.is_dir() => self.search(&target, recursive, &mut files, problems),
            Ok(_) if has_ending(&target) => files.push(target),
            Ok(_) => problems.push(
                Diagnostic::error(format!("Cannot format {}", target.display())).detail(format!(
                    "Only files whose names end in {} can be formatted.",
                    ENDINGS.join(", ")
                )),
            ),
            Err(cause) => problems.push(io_error("find what to format", &target, &cause)),
        }
        files
    }

    pub fn format(&self, name: &str, content: Vec<u8>) -> Outcome<Formatted> {
        let before = String::from_utf8(content).map_err(|_| {
            Diagnostic::error(format!("Cannot format {name}")).detail("It is not UTF-8.")
        })?;
        let after = purlin_syntax::format(&self.sources().add(name, &*before))?;
        Ok(Formatted { name: name.to_owned(), before, after })
    }

    /// Writes in place, so that links, owner and mode stay.
    pub fn rewrite(&self, path: &Path, formatted: &Formatted) -> Result<(), Diagnostic> {
        fs::write(self.path(path), &formatted.after)
            .map_err(|cause| io_error("write a file", path, &cause))
    }

    fn search(
        &self,
        folder: &Path,
        recursive: bool,
        files: &mut Vec<PathBuf>,
        problems: &mut Diagnostics,
    ) {
        let entries =
            fs::read_dir(self.path(folder)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let Some(mut entries) =
            problems.take(entries.map_err(|cause| io_error("read a folder", folder, &cause)))
        else {
            return;
        };
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in
            entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let path = folder.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if recursive {
                    self.search(&path, recursive, files, problems);
                }
            } else if has_ending(&path) {
                files.push(path);
            }
        }
    }
}

fn has_ending(path: &Path) -> bool {
    ENDINGS.iter().any(|ending| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()))
}
