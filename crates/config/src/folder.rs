//! Chooses a folder's configuration files, and parses them.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use purlin_syntax::{
    Body, Diagnostic, Diagnostics, FileId, SourceFile, parse_file, parse_json_file,
};

use crate::Files;
use crate::files::join;

/// Below this much text, starting a thread costs more than it saves.
const BYTES_PER_THREAD: usize = 64 << 10;

/// Room for the parser's deepest nesting. Only the pages that it touches are ever used.
const PARSER_STACK_BYTES: usize = 64 << 20;

pub(crate) struct ParsedFile {
    pub(crate) id: FileId,
    pub(crate) body: Body,
    pub(crate) is_override: bool,
    /// It holds Purlin's own blocks.
    pub(crate) is_purlin: bool,
}

/// Returns the ordinary files and then the override files, each sorted by name.
pub(crate) fn parse_folder(
    files: &dyn Files,
    dir: &str,
    problems: &mut Diagnostics,
) -> io::Result<Vec<ParsedFile>> {
    let mut sources = Vec::new();
    let mut overrides = Vec::new();
    for (is_override, name) in choose(files.list(dir)?) {
        let path = join(dir, &name);
        match files.read(&path) {
            Ok(source) => {
                sources.push(source);
                overrides.push(is_override);
            }
            Err(error) => problems.push(unreadable_file(&path, &error)),
        }
    }
    let parsed = parse_all(files, &sources).into_iter().zip(sources.iter().zip(overrides));
    let parsed = parsed.map(|((body, found), (source, is_override))| {
        problems.extend(found);
        ParsedFile { id: source.id, body, is_override, is_purlin: source.name.ends_with(".purlin") }
    });
    Ok(parsed.collect())
}

pub(crate) fn parse(source: &SourceFile) -> (Body, Diagnostics) {
    if source.name.ends_with(".json") { parse_json(source) } else { parse_native(source) }
}

pub(crate) fn parse_json(source: &SourceFile) -> (Body, Diagnostics) {
    let (body, mut problems) = parse_json_file(source);
    // OpenTofu replaces each bad byte in silence, and a plan's values must equal its own.
    if let Some(at) = source.text.find(char::REPLACEMENT_CHARACTER) {
        let (name, line) = (&source.name, source.position(at as u32).line);
        let detail = format!("{name}:{line} has a byte that is not UTF-8, or U+FFFD in its place.");
        let problem = Diagnostic::warning("A character was lost").detail(detail);
        problems.push(problem.hint("Save the file as UTF-8."));
    }
    (body, problems)
}

pub(crate) fn parse_native(source: &SourceFile) -> (Body, Diagnostics) {
    let (body, mut problems) = parse_file(source);
    // A first comment then runs to the end of the file, and hides every block.
    if !source.text.contains('\n') && source.text.trim_end().contains('\r') {
        let detail =
            format!("{} ends its lines with CR alone, so it is read as one line.", source.name);
        let problem = Diagnostic::warning("Unsupported line endings").detail(detail);
        problems.push(problem.hint("Save it with LF or CRLF line endings."));
    }
    (body, problems)
}

pub(crate) fn unreadable_file(path: &str, error: &io::Error) -> Diagnostic {
    Diagnostic::error("Unreadable file").detail(format!("Cannot read {path}: {error}."))
}

fn choose(mut names: Vec<String>) -> Vec<(bool, String)> {
    names.sort_unstable();
    let mut chosen = Vec::new();
    for name in names.iter().filter(|name| !name.starts_with('.')) {
        let (native, json) =
            name.strip_suffix(".json").map_or((&**name, ""), |native| (native, ".json"));
        let stem = match native.rsplit_once('.') {
            Some((_, "purlin")) if json.is_empty() => "",
            Some((stem, "tofu")) => stem,
            Some((stem, "tf")) if names.binary_search(&format!("{stem}.tofu{json}")).is_err() => {
                stem
            }
            _ => continue,
        };
        chosen.push((stem == "override" || stem.ends_with("_override"), name.clone()));
    }
    chosen.sort_unstable();
    chosen
}

fn parse_all(files: &dyn Files, sources: &[Arc<SourceFile>]) -> Vec<(Body, Diagnostics)> {
    let results: Vec<OnceLock<_>> = sources.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(source) = sources.get(index) else { return };
            results[index].get_or_init(|| files.parse(source));
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread_count(sources) {
            // If no thread can be started, this one does all of the work.
            let _ = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, work);
        }
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn thread_count(sources: &[Arc<SourceFile>]) -> usize {
    let wanted = (sources.iter().map(|source| source.text.len()).sum::<usize>() / BYTES_PER_THREAD)
        .min(sources.len());
    if wanted < 2 { 1 } else { wanted.min(thread::available_parallelism().map_or(1, usize::from)) }
}

/// False only if the folder surely has no `encryption` block. Much quicker than parsing it.
pub fn may_declare_encryption(files: &dyn Files, dir: &str) -> bool {
    const WORD: &str = "encryption";
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mentions = |file: &SourceFile| {
        let text = &*file.text;
        let stands_alone = |(at, _): (usize, _)| {
            !text[..at].ends_with(in_name) && !text[at + WORD.len()..].starts_with(in_name)
        };
        // JSON can spell a name with escapes.
        (file.name.ends_with(".json") && (text.contains("\\u006") || text.contains("\\u007")))
            || (text.contains(WORD) && text.match_indices(WORD).any(stands_alone))
    };
    let Ok(names) = files.list(dir) else { return true };
    let mut read = choose(names).into_iter().map(|(_, name)| files.read(&join(dir, &name)));
    read.any(|file| file.map_or(true, |file| mentions(&file)))
}
