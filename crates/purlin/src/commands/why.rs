//! `why`.

use purlin_explain::{Answer, Evidence, Question, why};
use purlin_syntax::{Diagnostic, is_identifier};
use purlin_workdir::{PlanRequest, Shown, edit};

use super::request::{request, warn_of_ignored_flags};
use super::{Exit, at_most_one, keep};
use crate::app::App;
use crate::args::{self, WhyArgs};

pub(super) async fn run(app: &App, args: WhyArgs) -> Exit {
    let (question, flags) = (question(&args.address)?, &args.planning);
    let out = args::path(&args.out);
    at_most_one(&[("-out", out.is_some()), ("a saved plan", args.plan.is_some())])?;
    if flags.sensitive.is_shown {
        let warning = Diagnostic::warning("-show-sensitive has no effect on \"why\"");
        app.report(&[warning.detail("\"plan\" and \"show\" can show sensitive values.")]);
    }
    let print = |answer: Answer| {
        app.view.print(&if flags.json { answer.json() } else { answer.text(app.view.style) });
    };
    let workdir = app.open_for_run(&flags.run)?;
    let request = PlanRequest { will_apply: false, out, ..request(workdir, flags)? };
    if let Some(path) = &args.plan {
        warn_of_ignored_flags(app, &request);
        if !flags.run.variables.0.is_empty() {
            let warning = Diagnostic::warning("A saved plan is explained with its own variables");
            app.report(&[warning.hint("To ask about other values, leave out the saved plan.")]);
        }
        let Shown { subject: plan, config, schemas } = &*keep(workdir.show_plan(path).await?);
        print(why(Evidence { plan, config, schemas }, &question)?);
        return Ok(0);
    }
    let mut planned = keep(workdir.plan(request).await?);
    app.report_doubts(&planned);
    planned.unlock();
    let evidence =
        Evidence { plan: &planned.plan, config: planned.config(), schemas: &planned.schemas };
    let answer = why(evidence, &question);
    if planned.errors.is_empty() {
        print(answer?);
        return Ok(0);
    }
    // What was planned is explained all the same: a refused destroy is just what users ask about.
    answer.into_iter().filter(Answer::has_changes).for_each(print);
    Err(planned.errors.clone())
}

fn question(address: &str) -> Result<Question, Diagnostic> {
    match address.split_once('.') {
        Some(("output", name)) if is_identifier(name) => Ok(Question::Output(name.to_owned())),
        Some(("var" | "local", _)) => {
            Err(Diagnostic::error(format!("A plan has no change to {address}"))
                .hint("Ask about a resource or an output that uses it."))
        }
        // A plan writes a deferred placeholder so.
        _ => edit::parse_target(address)
            .or_else(|error| edit::parse_target(&address.replace("[*]", "")).map_err(|_| error))
            .map(Question::Objects),
    }
}
