//! The folder that holds the lab's objects, log and faults, shared by all of its processes.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process;

use serde_json::Value as Json;

const WRITABLE: &str = "the lab's folder is writable";

pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn create(path: PathBuf) -> Self {
        for name in ["objects", "ids", "processes"] {
            fs::create_dir_all(path.join(name)).expect(WRITABLE);
        }
        Self(path)
    }

    pub(crate) fn log(&self, event: &Json) {
        let log = File::options().create(true).append(true).open(self.0.join("log"));
        // One write, so that the lines of several processes do not mix.
        log.and_then(|mut log| log.write_all(format!("{event}\n").as_bytes())).expect(WRITABLE);
    }

    pub(crate) fn faults(&self, stage: &str, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.0.join("faults")).unwrap_or_default();
        let applicable = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [at, of, fault] => (at == stage && (of == name || of == "*")).then(|| fault.into()),
            _ => panic!("{line:?} is not STAGE NAME FAULT"),
        };
        text.lines().filter_map(applicable).collect()
    }

    /// The file stays locked for as long as the process lives, however it ends.
    pub(crate) fn announce_process(&self) -> File {
        let path = self.0.join("processes").join(process::id().to_string());
        let file = File::create(path).expect(WRITABLE);
        file.lock().expect(WRITABLE);
        file
    }

    pub(crate) fn count_processes(&self) -> usize {
        let files = self.list("processes").filter_map(|path| File::open(path).ok());
        files.filter(|file| file.try_lock_shared().is_err()).count()
    }

    pub(crate) fn new_id(&self, name: &str) -> String {
        let claim = |id: &String| File::create_new(self.0.join("ids").join(id)).is_ok();
        (1..1_000_000).map(|number| format!("{name}-{number}")).find(claim).expect(WRITABLE)
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        let ids = self
            .list("objects")
            .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".json")?.to_owned()));
        let mut ids: Vec<_> = ids.collect();
        ids.sort();
        ids
    }

    pub(crate) fn load(&self, id: &str) -> Option<Json> {
        let text = fs::read(self.object(id)?).ok()?;
        Some(serde_json::from_slice(&text).expect("an object's file holds JSON"))
    }

    pub(crate) fn save(&self, id: &str, json: &str) {
        let path = self.object(id).expect("the lab made this id");
        let draft = path.with_extension("draft");
        fs::write(&draft, json).and_then(|()| fs::rename(draft, path)).expect(WRITABLE);
    }

    pub(crate) fn remove(&self, id: &str) {
        let _ = self.object(id).map(fs::remove_file);
    }

    fn object(&self, id: &str) -> Option<PathBuf> {
        is_name(id).then(|| self.0.join(format!("objects/{id}.json")))
    }

    fn list(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.0.join(name)).into_iter().flatten().flatten().map(|entry| entry.path())
    }
}

/// Whether `text` can be part of a file's name.
pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
