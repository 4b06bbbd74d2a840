//! `validate`.

use purlin_render::{Ink, Quotable};

use super::Exit;
use crate::app::App;
use crate::args::{self, ValidateArgs};
use crate::terminal;

pub(super) async fn run(app: &App, args: ValidateArgs) -> Exit {
    let workdir = app.open_with(&args.variables, false, args::RunFlags::DEFAULT_PARALLELISM);
    let test_dir = (!args.no_tests && args.dir.is_none()).then_some(args.tests.test_directory);
    let errors = workdir.validate(args.dir, test_dir).await.err().unwrap_or_default();
    let code = errors.has_errors().into();
    if args.json {
        let all = [&workdir.take_warnings()[..], &errors].concat();
        terminal::out(purlin_render::validation_json(
            &all,
            Quotable { sources: &workdir.sources(), withheld: &[] },
        ));
        return Ok(code);
    }
    let warnings = workdir.take_warnings();
    app.report(&[&warnings[..], &errors].concat());
    match (errors.is_empty(), warnings.is_empty()) {
        (true, true) => app.view.say_in(Ink::Green, "Success! The configuration is valid."),
        (true, false) => app
            .view
            .say_in(Ink::Green, "\nSuccess! The configuration is valid, with the warnings above."),
        (false, _) => {}
    }
    Ok(code)
}
