//! Turns the flags that every planning command takes into a request.

use std::path::PathBuf;

use purlin_model::{PlanMode, ResourceMode, Target};
use purlin_syntax::Diagnostic;
use purlin_workdir::{Ordering, Outcome, PlanRequest, Workdir, edit};

use super::at_most_one;
use crate::app::App;
use crate::args::{OrderingFlag, PlanningFlags};

pub(super) fn request(workdir: &Workdir, flags: &PlanningFlags) -> Outcome<PlanRequest> {
    let has_targets = !flags.target.is_empty() || !flags.target_file.is_empty();
    let has_excludes = !flags.exclude.is_empty() || !flags.exclude_file.is_empty();
    at_most_one(&[("-target", has_targets), ("-exclude", has_excludes)])?;
    at_most_one(&[("-destroy", flags.destroy), ("-refresh-only", flags.refresh_only)])?;
    at_most_one(&[("-refresh-only", flags.refresh_only), ("-refresh=false", !flags.refresh)])?;
    let by_block = matches!(flags.ordering, OrderingFlag::Block);
    at_most_one(&[("-precise", flags.precise), ("-ordering=block", by_block)])?;
    let replace = flags.replace.iter().map(|text| match edit::parse_instance(text)? {
        addr if addr.resource.mode == ResourceMode::Managed => Ok(addr),
        addr => Err(Diagnostic::error(format!("{addr} cannot be replaced"))
            .detail("Only managed resources can.")),
    });
    Ok(PlanRequest {
        mode: match flags {
            PlanningFlags { destroy: true, .. } => PlanMode::Destroy,
            PlanningFlags { refresh_only: true, .. } => PlanMode::RefreshOnly,
            _ => PlanMode::Normal,
        },
        refresh: flags.refresh,
        targets: addresses(workdir, &flags.target, &flags.target_file)?,
        excludes: addresses(workdir, &flags.exclude, &flags.exclude_file)?,
        replace: replace.collect::<Result<_, _>>()?,
        ordering: match flags.ordering {
            OrderingFlag::Instance => Ordering::Instance,
            OrderingFlag::Block => Ordering::Block,
        },
        allow_deferral: flags.allow_deferral,
        precise: flags.precise,
        state: flags.run.state.options(),
        will_apply: true,
        out: None,
        generate_config_out: None,
    })
}

fn addresses(workdir: &Workdir, typed: &[String], files: &[PathBuf]) -> Outcome<Vec<Target>> {
    let mut all =
        typed.iter().map(|text| edit::parse_target(text)).collect::<Result<Vec<_>, _>>()?;
    for path in files {
        all.extend(workdir.read_targets(path)?);
    }
    Ok(all)
}

/// Scripts pass the same flags to `plan` and `apply`, so these are no error.
pub(super) fn warn_of_ignored_flags(app: &App, request: &PlanRequest) {
    if !(request.targets.is_empty() && request.excludes.is_empty() && request.replace.is_empty()) {
        let detail =
            "A saved plan is applied whole. Give -target, -exclude and -replace when making it.";
        app.report(&[Diagnostic::warning("Flags have no effect on a saved plan").detail(detail)]);
    }
}
