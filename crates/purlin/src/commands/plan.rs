//! `plan`.

use purlin_workdir::{Outcome, PlanRequest, Planned};

use super::exit_code::HAS_CHANGES;
use super::request::request;
use super::{Exit, keep};
use crate::app::App;
use crate::args::{self, PlanArgs, PlanningFlags};

pub(super) async fn plan(app: &App, args: PlanArgs) -> Exit {
    let workdir = app.open_for_run(&args.planning.run)?;
    let (out, generate_config_out) = (args::path(&args.out), args::path(&args.generate_config_out));
    let request = PlanRequest {
        will_apply: false,
        out: out.clone(),
        generate_config_out,
        ..request(workdir, &args.planning)?
    };
    let mut planned = keep(workdir.plan(request).await?);
    app.report_doubts(&planned);
    planned.unlock();
    show(app, &planned, &args.planning)?;
    let has_changes = planned.plan.is_applyable();
    if let Some(path) =
        out.filter(|_| has_changes && app.view.stream().is_none() && !app.in_automation())
    {
        app.report(&[]);
        let path = path.to_string_lossy();
        let word = shlex::try_quote(&path).unwrap_or_default();
        app.view.say(&format!(
            "\nSaved the plan to: {path}\nTo apply exactly this plan, run: {} apply {word}",
            app.program
        ));
    }
    Ok(if has_changes && args.detailed_exitcode { HAS_CHANGES } else { 0 })
}

/// Shows as much as was planned, and fails if that is not all.
pub(super) fn show(app: &App, planned: &Planned, flags: &PlanningFlags) -> Outcome<()> {
    let plan = &*planned.plan;
    if !plan.errored || plan.has_changes() {
        match app.view.stream() {
            Some(stream) => stream.plan(plan),
            None => {
                let (config, schemas) = (planned.config(), &planned.schemas);
                let evidence = purlin_explain::Evidence { plan, config, schemas };
                app.view.print(&super::plan_text(app, evidence, flags.sensitive.is_shown));
            }
        }
    }
    if planned.errors.is_empty() { Ok(()) } else { Err(planned.errors.clone()) }
}
