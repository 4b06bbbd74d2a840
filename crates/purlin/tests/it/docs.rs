//! Runs the manual. The `sh` blocks of a page are one script, which starts in a copy of the
//! checkout's examples. A `text` block right after one holds lines that it must print.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use purlin_testkit::{Tools, isolated};
use regex::Regex;
use tempfile::TempDir;

use crate::support::Project;

const END_OF_BLOCK: &str = "--- end of block ---";

/// This test is already inside a build, so `cargo run` is the binary under test.
const CARGO: &str = r#"cargo() {
  case $1 in
    run) while [ "$1" != -- ]; do shift; done; shift; purlin "$@" ;;
    install) test -f "$CHECKOUT/${!#}/src/main.rs" ;;
    build | test) ;;
    *) return 1 ;;
  esac
}"#;

struct Block {
    commands: String,
    prints: String,
}

pub(crate) fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path())
}

/// Each page of the manual, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let paths =
        ["", "docs", "docs/reference"].into_iter().flat_map(|it| entries(&checkout().join(it)));
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks(page: &str) -> Vec<Block> {
    // Prose and fenced blocks alternate.
    let parts: Vec<_> = page.split("\n```").collect();
    let block = |at: usize| {
        let commands = parts[at].strip_prefix("sh\n")?.to_owned();
        let next = parts.get(at + 2).filter(|_| parts[at + 1].trim().is_empty());
        let prints =
            next.and_then(|next| next.strip_prefix("text\n")).unwrap_or_default().to_owned();
        Some(Block { commands, prints })
    };
    (1..parts.len()).step_by(2).filter_map(block).collect()
}

/// Copies configuration, and not what a developer's own runs left beside it.
fn copy_configuration(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in entries(from) {
        let name = path.file_name().unwrap();
        if path.extension().is_some_and(|it| it == "tf" || it == "yaml" || it == "purlin") {
            fs::copy(&path, to.join(name)).unwrap();
        } else if path.is_dir() && !name.as_encoded_bytes().starts_with(b".") {
            copy_configuration(&path, &to.join(name));
        }
    }
}

/// The project's scripts would run this test again or take minutes, so they need only exist.
fn stand_in_for_scripts(work: &Path) {
    for dir in ["scripts", ".ci", "bench"] {
        fs::create_dir(work.join(dir)).unwrap();
        for script in entries(&checkout().join(dir)) {
            let stand_in = work.join(dir).join(script.file_name().unwrap());
            fs::write(&stand_in, "").unwrap();
            let mode = script.metadata().unwrap().permissions().mode();
            fs::set_permissions(stand_in, fs::Permissions::from_mode(mode)).unwrap();
        }
    }
}

/// `None` if the page needs a program that is missing.
fn run(page: &Path, blocks: &[Block]) -> Option<()> {
    let home = TempDir::new().unwrap();
    let (bin, work) = (home.path().join("bin"), home.path().join("work"));
    copy_configuration(&checkout().join("examples"), &work.join("examples"));
    stand_in_for_scripts(&work);
    fs::create_dir(&bin).unwrap();
    symlink(env!("CARGO_BIN_EXE_purlin"), bin.join("purlin")).unwrap();

    let script: String =
        blocks.iter().map(|it| format!("{}\necho '{END_OF_BLOCK}'\n", it.commands)).collect();
    let mut bash = isolated("bash", &work);
    for name in ["tofu", "terraform", "sqlite3"]
        .into_iter()
        .filter(|name| script.contains(&format!("{name} ")))
    {
        let tools = Tools::find()?;
        symlink(tools.program(name)?, bin.join(name)).unwrap();
        fs::write(home.path().join("cli.tfrc"), tools.cli_config(&[])).unwrap();
        bash.env("TF_CLI_CONFIG_FILE", home.path().join("cli.tfrc"));
    }
    bash.env("PATH", format!("{}:/usr/bin:/bin", bin.display())).env("CHECKOUT", checkout());
    bash.env("HOME", home.path()).env_remove("XDG_CACHE_HOME").env("NO_COLOR", "1");
    let output =
        bash.arg("-c").arg(format!("exec 2>&1\n{CARGO}\nset -eu\n{script}")).output().unwrap();

    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{} failed:\n{printed}", page.display());
    for (block, printed) in blocks.iter().zip(printed.split(END_OF_BLOCK)) {
        for line in block.prints.lines() {
            assert!(printed.contains(line), "{}: no {line:?} in:\n{printed}", page.display());
        }
    }
    Some(())
}

#[test]
fn the_commands_in_the_manual_work() {
    let mut found = 0;
    for (path, text) in pages() {
        let blocks = blocks(&text);
        found += blocks.len();
        if !blocks.is_empty() {
            run(&path, &blocks);
        }
    }
    assert!(found > 0);
}

/// A `console` block needs something that a test lacks, such as a forge or a Docker engine.
#[test]
fn commands_that_cannot_be_run_have_flags_that_exist() {
    let (project, mut found) = (Project::new(""), 0);
    for (path, text) in pages() {
        let text = text.replace("\\\n", " ");
        for line in text.lines().filter_map(|line| line.strip_prefix("$ purlin ")) {
            let words = shlex::split(line).expect("quotes are balanced");
            let command =
                Vec::from_iter(words.iter().map(|it| &**it).take_while(|it| !it.starts_with('-')));
            let help = project.purlin(&format!("{} -help", command.join(" "))).succeeds().stdout;
            for flag in words.iter().filter(|word| word.starts_with('-')) {
                let name = flag.trim_start_matches('-').split('=').next().unwrap();
                let is_listed =
                    ['=', ' '].iter().any(|end| help.contains(&format!("  -{name}{end}")));
                assert!(is_listed, "{}: no flag -{name}", path.display());
                found += 1;
            }
        }
    }
    assert!(found > 0);
}

/// The text outside fenced blocks.
fn prose(page: &str) -> String {
    page.split("\n```").step_by(2).collect()
}

/// Whether a heading has this anchor, by GitHub's rule.
fn has_anchor(page: &Path, anchor: &str) -> bool {
    let text = prose(&fs::read_to_string(page).unwrap_or_default());
    let mut headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    headings.any(|(_, heading)| {
        let heading = heading.to_lowercase().replace(' ', "-");
        heading.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "") == anchor
    })
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let link = Regex::new(r"\]\(([^)#: ]*)(?:#([^)]*))?\)").unwrap();
    let (mut faults, mut from_readme) = (Vec::new(), Vec::new());
    for (path, text) in pages() {
        for found in link.captures_iter(&prose(&text)) {
            let target =
                if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            if !target.exists() || found.get(2).is_some_and(|it| !has_anchor(&target, it.as_str()))
            {
                faults.push(format!("{}: {}", path.display(), &found[0]));
            } else if path.ends_with("README.md") {
                from_readme.push(target);
            }
        }
    }
    let unlisted = pages().into_iter().map(|(path, _)| path).filter(|it| !from_readme.contains(it));
    let unlisted = unlisted.filter(|path| !path.ends_with("README.md"));
    faults.extend(unlisted.map(|path| format!("the README does not link {}", path.display())));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
