//! Commands about Purlin itself: its version, functions, cache and completions.

use purlin_model::OPENTOFU_VERSION;
use purlin_syntax::Diagnostic;
use purlin_workdir::{cache, platform};
use serde_json::json;

use super::{Exit, needs_json};
use crate::app::App;
use crate::args::{CacheCommand, Shell, VariableFlags, VersionArgs, completion};
use crate::terminal;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) fn version(app: &App, args: &VersionArgs) -> Exit {
    // A damaged lock file must not hide the version.
    let selections = app.open(&VariableFlags::default()).provider_selections().unwrap_or_default();
    if args.json {
        let report = json!({
            "terraform_version": OPENTOFU_VERSION,
            "purlin_version": VERSION,
            "platform": platform(),
            "provider_selections": selections,
        });
        terminal::out(format!("{report:#}\n"));
        return Ok(0);
    }
    // Wrappers ask with a flag, and choose their features by the first name and number.
    let mut text = match args.version || matches!(&*app.program, "tofu" | "terraform") {
        true => format!("OpenTofu v{OPENTOFU_VERSION} (as matched by Purlin v{VERSION})\n"),
        false => format!("Purlin v{VERSION}, matching OpenTofu v{OPENTOFU_VERSION}\n"),
    };
    text += &format!("on {}\n", platform());
    text.extend(
        selections.iter().map(|(provider, version)| format!("+ provider {provider} v{version}\n")),
    );
    terminal::out(text);
    Ok(0)
}

pub(super) fn functions(json: bool) -> Exit {
    needs_json(json, "\"metadata functions\"")?;
    purlin_render::json::functions(&mut terminal::Stdout)?;
    Ok(0)
}

pub(super) fn cache(app: &App, command: &CacheCommand) -> Exit {
    let folder = cache::folder(&app.env, &app.cwd).ok_or_else(|| {
        Diagnostic::error("There is no cache").detail("Neither HOME nor PURLIN_CACHE_DIR is set.")
    })?;
    match command {
        CacheCommand::Path => app.view.say(&folder.to_string_lossy()),
        CacheCommand::Show => {
            app.view.say(&format!(
                "{} ({})",
                folder.display(),
                if cache::is_on(&app.env) { "on" } else { "off" }
            ));
            for cache::Usage { name, files, bytes } in cache::usage(&folder) {
                app.view.say(&format!(
                    "  {name:<12} {files:>6} file(s) {:>9} KiB",
                    bytes.div_ceil(1024)
                ));
            }
        }
        CacheCommand::Clear => {
            cache::clear(&folder)?;
            app.view.say(&format!("Cleared the cache in {}.", folder.display()));
        }
    }
    Ok(0)
}

pub(super) fn completions(app: &App, shell: Shell) -> Exit {
    let is_plain = app.program.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    terminal::out(completion::hook(shell, if is_plain { &app.program } else { "purlin" }));
    Ok(0)
}

/// Answers a shell that asks how `line` could go on.
pub(crate) fn complete(app: &App, line: &str) {
    let cursor = app.env.get("COMP_POINT").and_then(|point| point.parse().ok());
    let line = cursor.and_then(|cursor: usize| line.get(..cursor)).unwrap_or(line);
    let workspaces = || app.open(&VariableFlags::default()).workspaces().unwrap_or_default();
    terminal::out(
        completion::candidates(line, workspaces)
            .into_iter()
            .map(|word| word + "\n")
            .collect::<String>(),
    );
}
