//! `drift`.

use purlin_render::drift::{Finding, Verdict};
use purlin_syntax::Diagnostics;
use purlin_workdir::{DriftRequest, Outcome, StateOptions, edit};

use super::exit_code::HAS_CHANGES;
use super::{Exit, at_most_one, keep, secrets};
use crate::app::App;
use crate::args::DriftArgs;

pub(super) async fn run(app: &App, args: DriftArgs) -> Exit {
    let request = request(&args)?;
    app.watch_signals()?;
    let workdir = app.open_with(&args.variables, args.input.is_allowed, args.parallelism.limit);
    let planned = keep(workdir.drift(request).await);
    let found = planned.as_ref().ok().map(|planned| (&*planned.plan, &planned.schemas));
    let errors: &Diagnostics = planned.as_ref().map_or_else(|errors| errors, |it| &it.errors);
    let finding = Finding { found, errors };
    if args.json {
        app.view.print(&finding.json());
    } else if found.is_some() {
        app.view.print(&finding.text(secrets(args.sensitive.is_shown), app.view.style));
    }
    app.report(errors);
    Ok(exit_code(finding.verdict()))
}

pub(super) fn request(args: &DriftArgs) -> Outcome<DriftRequest> {
    at_most_one(&[("-target", !args.target.is_empty()), ("-exclude", !args.exclude.is_empty())])?;
    let parse =
        |all: &[String]| all.iter().map(|it| edit::parse_target(it)).collect::<Result<_, _>>();
    Ok(DriftRequest {
        targets: parse(&args.target)?,
        excludes: parse(&args.exclude)?,
        state: StateOptions { locking: args.lock.locking(), ..args.state.options() },
    })
}

pub(super) fn exit_code(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Clean => 0,
        Verdict::Drifted => HAS_CHANGES,
        Verdict::Failed => 1,
    }
}
