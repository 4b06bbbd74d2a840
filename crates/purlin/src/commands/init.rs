//! `init` and `get`.

use purlin_render::Ink;
use purlin_syntax::Diagnostic;
use purlin_workdir::{BackendChange, BackendOptions, InitOptions, Initialized};

use super::{Exit, at_most_one};
use crate::app::App;
use crate::args::{GetArgs, InitArgs, LockFileMode, RunFlags};

pub(super) fn options(args: &InitArgs) -> Result<InitOptions, Diagnostic> {
    at_most_one(&[("-migrate-state", args.migrate_state), ("-reconfigure", args.reconfigure)])?;
    let change = match args {
        InitArgs { reconfigure: true, .. } => BackendChange::Reconfigure,
        InitArgs { migrate_state: true, .. } | InitArgs { force_copy: true, .. } => {
            BackendChange::Migrate
        }
        _ => BackendChange::Refuse,
    };
    let backend = BackendOptions {
        settings: args.backend_config.clone(),
        change,
        force_copy: args.force_copy,
        locking: args.lock.locking(),
    };
    // An empty -plugin-dir forgets those of the last run.
    let plugin_dirs = args.plugin_dir.iter().filter(|dir| !dir.is_empty()).cloned().collect();
    Ok(InitOptions {
        from_module: args.from_module.clone().filter(|source| !source.is_empty()),
        backend: (args.backend && args.cloud).then_some(backend),
        get_modules: args.get,
        test_dir: args.tests.test_directory.clone(),
        upgrade: args.upgrade,
        read_only_lock: args.lockfile == Some(LockFileMode::Readonly),
        plugin_dirs: (!args.plugin_dir.is_empty()).then_some(plugin_dirs),
    })
}

pub(super) async fn init(app: &App, args: InitArgs) -> Exit {
    let options = options(&args)?;
    let outcome = app
        .open_with(&args.variables, args.input.is_allowed, RunFlags::DEFAULT_PARALLELISM)
        .init(options)
        .await?;
    app.report(&[]);
    match outcome {
        Initialized::Empty => app
            .view
            .say("Purlin initialized in an empty directory! Add .tf files, and run this again."),
        Initialized::Ready => {
            app.view.say_in(Ink::BoldGreen, "\nPurlin has been successfully initialized!");
            if !app.in_automation() {
                app.view.say(&format!(
                    "Run \"{} plan\" to see what the configuration would change.",
                    app.program
                ));
            }
        }
    }
    Ok(0)
}

pub(super) async fn get(app: &App, args: GetArgs) -> Exit {
    app.open(&args.variables).get_modules(args.tests.test_directory, args.update).await.map(|()| 0)
}
