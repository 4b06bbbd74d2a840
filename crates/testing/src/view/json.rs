//! Results as messages of the `-json` stream, in OpenTofu's format.

use purlin_model::ObjectAddr;
use purlin_render::{Level, Quotable, Stream, Style};
use purlin_syntax::Diagnostic;
use serde_json::{Map, Value as Json, json};

use super::text::{file_line, left_heading, summary_line, uncertain_heading, word};
use crate::{Cleanup, FileReport, Reporter, Status, Subject, Summary, Verbose};

pub struct JsonView<'a> {
    pub stream: &'a Stream,
    pub quotable: Quotable<'a>,
}

/// The fields that say which file and run a message is about.
type Place = Map<String, Json>;

impl JsonView<'_> {
    /// Lists what is about to run.
    pub fn announce(&self, files: &[purlin_config::TestFile]) {
        let counted =
            |count: usize, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let runs = files.iter().map(|file| file.runs.len()).sum();
        let text =
            format!("Found {} and {}", counted(files.len(), "file"), counted(runs, "run block"));
        let names = files
            .iter()
            .map(|file| (file.name.clone(), file.runs.iter().map(|run| &*run.name).collect()));
        self.send(
            Level::Info,
            &text,
            "test_abstract",
            Json::Object(names.collect()),
            &Place::new(),
        );
    }

    pub fn summary(&self, summary: Summary) {
        let Summary { passed, failed, errored, skipped } = summary;
        let status = name(summary.status());
        let content = json!({ "status": status, "passed": passed, "failed": failed, "errored": errored, "skipped": skipped });
        self.send(
            Level::Info,
            &summary_line(summary, Style::PLAIN),
            "test_summary",
            content,
            &Place::new(),
        );
    }

    fn verbose(&self, verbose: &Verbose, place: &Place) -> Result<(), Diagnostic> {
        let (mut text, Verbose { config, schemas, subject }) = (Vec::new(), verbose);
        let noun = match subject {
            Subject::Plan(plan) => {
                purlin_render::json::plan(&mut text, plan, config, schemas).map(|()| "plan")
            }
            Subject::State(state) => {
                purlin_render::json::state(&mut text, state, schemas).map(|()| "state")
            }
        }?;
        let content = serde_json::from_slice(&text).map_err(|cause| {
            Diagnostic::warning(format!("Cannot show the {noun}")).detail(format!("{cause}."))
        })?;
        let text = format!("-verbose flag enabled, printing {noun}");
        self.send(Level::Info, &text, &format!("test_{noun}"), content, place);
        Ok(())
    }

    fn send(&self, level: Level, text: &str, kind: &str, content: Json, place: &Place) {
        let mut fields = place.clone();
        fields.extend([(kind.to_owned(), content), ("type".to_owned(), kind.into())]);
        self.stream.message(level, text, &fields);
    }
}

impl Reporter for JsonView<'_> {
    fn file(&self, file: &FileReport) {
        let content = json!({ "path": file.name, "status": name(file.status()) });
        self.send(
            Level::Info,
            &file_line(file, Style::PLAIN),
            "test_file",
            content,
            &place(&file.name, None),
        );
        for run in &file.runs {
            let place = place(&file.name, Some(&run.name));
            let text = format!("  \"{}\"... {}", run.name, word(run.status, Style::PLAIN));
            let content =
                json!({ "path": file.name, "run": &*run.name, "status": name(run.status) });
            self.send(Level::Info, &text, "test_run", content, &place);
            let mut problems = run.diagnostics.clone();
            run.verbose.iter().for_each(|verbose| _ = problems.take(self.verbose(verbose, &place)));
            self.stream.diagnostics_with(&problems, self.quotable, &place);
        }
    }

    fn cleanup(&self, file: &str, cleanup: &Cleanup) {
        let place = place(file, Some(&cleanup.run));
        if !cleanup.left.is_empty() {
            let content =
                json!({ "failed_resources": Json::from_iter(cleanup.left.iter().map(object)) });
            self.send(Level::Error, &left_heading(file, cleanup), "test_cleanup", content, &place);
        }
        if !cleanup.uncertain.is_empty() {
            let content = json!({ "planned": Json::from_iter(cleanup.uncertain.iter().map(ToString::to_string)) });
            self.send(
                Level::Error,
                &uncertain_heading(file, cleanup),
                "test_interrupt",
                content,
                &place,
            );
        }
        self.stream.diagnostics_with(&cleanup.diagnostics, self.quotable, &place);
    }
}

fn place(file: &str, run: Option<&str>) -> Place {
    let run = run.map(|run| ("@testrun".to_owned(), run.into()));
    [("@testfile".to_owned(), file.into())].into_iter().chain(run).collect()
}

fn object(addr: &ObjectAddr) -> Json {
    let mut object = json!({ "instance": addr.instance.to_string() });
    addr.deposed.iter().for_each(|key| object["deposed_key"] = key.to_string().into());
    object
}

fn name(status: Status) -> &'static str {
    match status {
        Status::Skip => "skip",
        Status::Pass => "pass",
        Status::Fail => "fail",
        Status::Error => "error",
    }
}
