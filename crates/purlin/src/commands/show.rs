//! `show` and `providers`.

use purlin_config::ModuleNode;
use purlin_explain::Evidence;
use purlin_model::{Plan, Schemas, State};
use purlin_render::json;
use purlin_workdir::{Outcome, Shown, ShownFile, StateOptions};

use super::{Exit, at_most_one, keep, needs_json, plan_text, secrets};
use crate::app::App;
use crate::args::{ShowArgs, VariableFlags};
use crate::terminal::{self, Stdout};

pub(super) async fn show(app: &App, args: ShowArgs) -> Exit {
    at_most_one(&[
        ("-state", args.state),
        ("-plan", args.plan.is_some()),
        ("-config", args.config),
        ("-module", args.module.is_some()),
        ("a file's name", args.file.is_some()),
    ])?;
    let workdir = app.open(&args.variables);
    if let Some(dir) = &args.module {
        needs_json(args.json, "-module")?;
        json::module(&mut Stdout, &*workdir.read_module(dir)?, &workdir.sources())?;
    } else if args.config {
        needs_json(args.json, "-config")?;
        let shown = workdir.show_config().await?;
        json::config(&mut Stdout, &shown.config, &shown.schemas)?;
    } else if let Some(path) = &args.plan {
        show_plan(app, &args, workdir.show_plan(path).await?)?;
    } else if let Some(path) = &args.file {
        match workdir.show_file(path).await? {
            ShownFile::Plan(shown) => show_plan(app, &args, *shown)?,
            ShownFile::State(shown) => show_state(app, &args, shown)?,
        }
    } else {
        match workdir.show_state(StateOptions::default()).await? {
            Some(shown) => show_state(app, &args, shown)?,
            None if args.json => json::state(&mut Stdout, &State::default(), &Schemas::default())?,
            None => terminal::out("No state.\n"),
        }
    }
    Ok(0)
}

fn show_plan(app: &App, args: &ShowArgs, shown: Shown<Plan>) -> Outcome<()> {
    let Shown { subject: plan, config, schemas } = &*keep(shown);
    match args.json {
        true => json::plan(&mut Stdout, plan, config, schemas)?,
        false => terminal::out(plan_text(
            app,
            Evidence { plan, config, schemas },
            args.sensitive.is_shown,
        )),
    }
    Ok(())
}

fn show_state(app: &App, args: &ShowArgs, shown: Shown<State>) -> Outcome<()> {
    let Shown { subject: state, schemas, .. } = &*keep(shown);
    match args.json {
        true => json::state(&mut Stdout, state, schemas)?,
        false => terminal::out(purlin_render::state(
            state,
            schemas,
            secrets(args.sensitive.is_shown),
            app.view.style,
        )?),
    }
    Ok(())
}

pub(super) async fn schemas(app: &App, json: bool, variables: &VariableFlags) -> Exit {
    needs_json(json, "\"providers schema\"")?;
    json::provider_schemas(&mut Stdout, &app.open(variables).schemas().await?)?;
    Ok(0)
}

pub(super) fn requirements(app: &App, variables: &VariableFlags) -> Exit {
    let required = app.open(variables).requirements()?;
    let mut text = "\nProviders required by configuration:\n.\n".to_owned();
    write_tree(&required.config.root, "", &mut text);
    if !required.of_state.is_empty() {
        text += "\nProviders required by state:\n";
        text.extend(
            required.of_state.iter().map(|provider| format!("\n    provider[{provider}]\n")),
        );
    }
    app.view.say(&text);
    Ok(0)
}

fn write_tree(node: &ModuleNode, indent: &str, text: &mut String) {
    let providers = node.module.provider_requirements().into_iter();
    let providers =
        providers.map(|(provider, versions)| (format!("provider[{provider}] {versions}"), None));
    let children =
        node.children.iter().map(|(name, child)| (format!("module.{name}"), Some(child)));
    let mut entries = providers.chain(children).peekable();
    while let Some((label, child)) = entries.next() {
        let (branch, trunk) = if entries.peek().is_some() {
            ("├── ", "│   ")
        } else {
            ("└── ", "    ")
        };
        text.extend([indent, branch, label.trim_end(), "\n"]);
        if let Some(child) = child {
            write_tree(child, &format!("{indent}{trunk}"), text);
        }
    }
}
