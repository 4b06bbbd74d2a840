//! `drift` with `-all`.

use purlin_render::drift::{self as render, Finding, Verdict};

use super::Session;
use super::screen::Form;
use crate::app::App;
use crate::args::DriftArgs;
use crate::commands::drift::{exit_code, request};
use crate::commands::{Exit, at_most_one, keep, secrets};
use crate::terminal;

pub(super) async fn run(app: &App, args: &DriftArgs) -> Exit {
    let request = request(args)?;
    at_most_one(&[("-all", true), ("-state", request.state.path.is_some())])?;
    app.watch_signals()?;
    let drift = |session: &mut Session| {
        session.find(true).inspect_err(|errors| {
            args.json.then(|| terminal::out(Finding { found: None, errors }.json()));
        })?;
        let inspections = keep(session.checkout.drift(&request));
        let findings = Vec::from_iter(inspections.iter().map(|it| {
            let found = it.found.as_ref().map(|(plan, schemas)| (plan, schemas));
            (&it.project, Finding { found, errors: &it.errors })
        }));
        terminal::out(match args.json {
            true => render::projects_json(&findings),
            false => {
                render::projects_text(&findings, secrets(args.sensitive.is_shown), app.view.style)
            }
        });
        Ok(exit_code(Verdict::of_all(&findings)))
    };
    Session::new(app, &args.projects, &args.variables, args.parallelism.limit, Form::Silent)
        .run(drift)
        .await
}
