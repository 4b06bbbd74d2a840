//! The files that `-target-file` and `-exclude-file` name.

use std::path::Path;

use purlin_model::Target;
use purlin_syntax::{Diagnostic, Diagnostics};

use crate::{Outcome, Workdir};

impl Workdir {
    /// The addresses in a `-target-file` or an `-exclude-file`: one on each line, with comments.
    pub fn read_targets(&self, path: &Path) -> Outcome<Vec<Target>> {
        let text = encoding_rs::UTF_8.decode(&self.read_file(path)?).0.replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).map(str::trim).zip(1..);
        let mut problems = Diagnostics::new();
        let targets = lines
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .filter_map(|(line, number)| {
                let invalid = |error| {
                    Diagnostic::error(format!("Invalid address at {}:{number}", path.display()))
                        .detail(format!("{error}"))
                };
                problems.take(line.parse::<Target>().map_err(invalid))
            });
        let targets: Vec<_> = targets.collect();
        if targets.is_empty() && problems.is_empty() {
            let warning = Diagnostic::warning(format!("{} has no address", path.display()));
            problems.push(warning.detail("It does not limit the plan."));
        }
        self.check(problems).map(|()| targets)
    }
}
