//! The scratch folder in which a case runs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use purlin_testkit::{Tools, isolated};
use tempfile::TempDir;

use super::{Fault, entries};

/// Only keeps a broken program from hanging the tests.
const PATIENCE: Duration = Duration::from_secs(300);

pub(super) struct Folder {
    scratch: TempDir,
    pub(super) work: PathBuf,
    pub(super) env: BTreeMap<String, String>,
}

pub(super) struct Exit {
    /// -1 after a signal.
    pub(super) code: i32,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

impl Folder {
    pub(super) fn new(tools: &Tools) -> Self {
        let scratch = TempDir::with_prefix("purlin-scenario-").unwrap();
        let [work, home] = ["work", "home"].map(|name| {
            fs::create_dir(scratch.path().join(name)).unwrap();
            scratch.path().join(name).canonicalize().unwrap()
        });
        let cli_config = home.join(".tofurc");
        fs::write(&cli_config, tools.cli_config(&[])).unwrap();
        let cache = home.join(".cache");
        let env = [("HOME", home), ("XDG_CACHE_HOME", cache), ("TF_CLI_CONFIG_FILE", cli_config)];
        let env = env.map(|(name, path)| (name.to_owned(), path.display().to_string())).into();
        Self { scratch, work, env }
    }

    pub(super) fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.work.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    pub(super) fn run(&self, program: &Path, args: &[&str]) -> Result<Exit, Fault> {
        // Files, unlike pipes, need no reader and do not wait for a program's children.
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.scratch.path().join(name));
        let mut command = isolated(program, &self.work);
        command.args(args).envs(&self.env);
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let mut child = command.spawn().map_err(|e| format!("{}: {e}", program.display()))?;
        let started = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait().unwrap() {
                break status;
            }
            if started.elapsed() > PATIENCE {
                child.kill().and_then(|()| child.wait()).unwrap();
                return Err(format!("`{}` did not end", args.join(" ")));
            }
            thread::sleep(Duration::from_millis(2));
        };
        Ok(Exit { code: status.code().unwrap_or(-1), stdout: read(&stdout), stderr: read(&stderr) })
    }

    /// Like [`Self::run`], but whatever the program does to the folder is undone.
    pub(super) fn rehearse(&self, program: &Path, args: &[&str]) -> Result<Exit, Fault> {
        let original = self.scratch.path().join("original");
        fs::rename(&self.work, &original).unwrap();
        copy(&original, &self.work);
        let exit = self.run(program, args);
        fs::remove_dir_all(&self.work).unwrap();
        fs::rename(&original, &self.work).unwrap();
        exit
    }

    /// The text of each file by its relative path, but for those that each program keeps its own way.
    pub(super) fn files(&self) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        let mut waiting = entries(&self.work);
        while let Some(path) = waiting.pop() {
            let name = path.strip_prefix(&self.work).unwrap().display().to_string();
            if [".terraform", ".purlin", ".backup", ".tfplan"].iter().any(|end| name.ends_with(end))
            {
                continue;
            }
            if path.is_file() {
                files.insert(name, read(&path));
            } else if !path.is_symlink() {
                waiting.extend(entries(&path));
            }
        }
        files
    }

    /// Leaves the folder behind for a person to look at, and says where.
    pub(super) fn keep(self) -> PathBuf {
        self.scratch.keep().join("work")
    }
}

fn read(path: &Path) -> String {
    String::from_utf8(fs::read(path).unwrap())
        .unwrap_or_else(|binary| binary.as_bytes().escape_ascii().to_string())
}

fn copy(from: &Path, to: &Path) {
    if from.is_symlink() {
        symlink(fs::read_link(from).unwrap(), to).unwrap();
    } else if from.is_dir() {
        fs::create_dir(to).unwrap();
        entries(from).iter().for_each(|path| copy(path, &to.join(path.file_name().unwrap())));
    } else {
        fs::copy(from, to).unwrap();
    }
}
