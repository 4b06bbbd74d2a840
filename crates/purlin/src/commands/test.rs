//! `test`.

use purlin_render::Quotable;
use purlin_syntax::{Diagnostic, Sources};
use purlin_testing::view::{self, JsonView};
use purlin_testing::{Cleanup, FileReport, Reporter, Status, Summary};
use purlin_workdir::TestOptions;

use super::Exit;
use crate::app::App;
use crate::args::TestArgs;
use crate::terminal;
use crate::view::View;

pub(super) async fn run(app: &App, args: TestArgs) -> Exit {
    let (workdir, abort) = app.open_for_tests(&args)?;
    let TestArgs { tests, filter, verbose, junit_xml, .. } = args;
    let options = TestOptions { test_dir: tests.test_directory, filter, verbose, abort };
    let suite = workdir.tests(options).await?;
    app.report(&[]);

    let sources = &workdir.sources();
    let quotable = Quotable { sources, withheld: &[] };
    let json = app.view.stream().map(|stream| JsonView { stream, quotable });
    json.iter().for_each(|json| json.announce(&suite.files));
    let files = match &json {
        Some(json) => suite.run(json).await,
        None => suite.run(&TextView { view: &app.view, sources }).await,
    };
    let summary = Summary::of(&files);
    match &json {
        Some(json) => json.summary(summary),
        None => app.view.print(&format!("\n{}\n", view::summary_line(summary, app.view.style))),
    }
    if let Some(path) = junit_xml {
        std::fs::write(workdir.path(&path), view::junit_xml(&files, quotable)).map_err(
            |cause| {
                Diagnostic::error("Cannot write the JUnit report")
                    .detail(format!("{}: {cause}.", path.display()))
            },
        )?;
    }
    Ok(u8::from(summary.status() != Status::Pass || suite.context.cancel.is_cancelled()))
}

struct TextView<'a> {
    view: &'a View,
    sources: &'a Sources,
}

impl Reporter for TextView<'_> {
    fn file(&self, file: &FileReport) {
        let style = self.view.style;
        self.view.print(&(view::file_line(file, style) + "\n"));
        for run in &file.runs {
            self.view.print(&(view::run_line(run, style) + "\n"));
            let mut problems = run.diagnostics.clone();
            if let Some(text) =
                run.verbose.as_ref().and_then(|it| problems.take(view::verbose_text(it, style)))
            {
                self.view.print(&format!("\n{}\n\n", text.trim_matches('\n')));
            }
            self.view.diagnostics(&problems, self.sources);
        }
    }

    fn cleanup(&self, file: &str, cleanup: &Cleanup) {
        self.view.diagnostics(&cleanup.diagnostics, self.sources);
        terminal::err(&view::leftovers(file, cleanup));
    }
}
