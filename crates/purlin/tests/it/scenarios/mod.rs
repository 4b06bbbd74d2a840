//! Runs the cases in `tests/scenarios`, whose README describes them, and compares what Purlin does
//! with what OpenTofu was recorded doing.

mod case;
mod facts;
mod folder;
mod masks;
mod recording;
mod reports;
mod run;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

use purlin_testkit::Tools;

use case::Case;

/// Runs only the cases whose `group/name` contains its value.
const FILTER: &str = "PURLIN_SCENARIO";
/// Runs OpenTofu instead of Purlin, and writes down what it does.
const RECORD: &str = "PURLIN_RECORD";

/// Why a case failed.
type Fault = String;

macro_rules! groups {
    ($($group:ident),*) => {
        const GROUPS: &[&str] = &[$(stringify!($group)),*];
        $(#[test]
        fn $group() {
            run_group(stringify!($group));
        })*
    };
}

groups!(
    basics,
    commands,
    conditions,
    errors,
    files,
    lifecycle,
    modules,
    providers,
    refactoring,
    testing,
    variables
);

#[test]
fn every_file_belongs_to_a_test() {
    for folder in entries(&root()).into_iter().filter(|path| path.is_dir()) {
        let is_run = GROUPS.iter().chain(&["reports"]).any(|group| folder.ends_with(group));
        assert!(is_run, "add {} to `groups!`", folder.display());
    }
    for path in GROUPS.iter().flat_map(|group| entries(&root().join(group))) {
        assert!(path.with_extension("txt").is_file(), "{} has no case", path.display());
    }
    assert!(GROUPS.iter().any(|group| !cases(group).is_empty()), "{FILTER} matches no case");
}

fn run_group(group: &str) {
    let Some(tools) = Tools::find() else { return };
    let Some(tofu) = tools.program("tofu") else { return };
    let run_case = |path: &Path| {
        let case = Case::read(path)?;
        match env::var_os(RECORD) {
            Some(_) => run::record(&case, &tools, &tofu),
            None => run::replay(&case, &tools, &tofu),
        }
    };
    let waiting = Mutex::new(cases(group));
    let next = || waiting.lock().unwrap().pop();
    let faults = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(path) = next() {
                    if let Err(fault) = run_case(&path) {
                        let fault = fault.trim_end().replace('\n', "\n    ");
                        faults.lock().unwrap().push(format!("FAIL {}: {fault}", name(&path)));
                    }
                }
            });
        }
    });
    let mut faults = faults.into_inner().unwrap();
    faults.sort();
    assert!(faults.is_empty(), "\n{}\n\nRun one with {FILTER}=group/name.", faults.join("\n\n"));
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios")
}

fn cases(group: &str) -> Vec<PathBuf> {
    let filter = env::var(FILTER).unwrap_or_default();
    let mut paths = entries(&root().join(group));
    paths.retain(|path| path.extension() == Some("txt".as_ref()) && name(path).contains(&filter));
    paths
}

fn name(case: &Path) -> String {
    case.strip_prefix(root()).unwrap().with_extension("").display().to_string()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}
