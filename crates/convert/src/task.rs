//! Tasks, and other text that a shell will read.

use crate::Converter;
use crate::hcl::{self, Part, Text};
use crate::report::Failure;
use crate::resource::Draft;
use crate::yaml::Node;

impl Converter {
    pub(crate) fn task(&mut self, node: &Node) -> Result<Draft, Failure> {
        let modes = ["batch", "pipeline", "service", "dispatch"];
        let mode = node.take("task_mode").map_or(Ok("batch"), |mode| mode.choice(&modes))?;
        let stages = node.take_items("stages")?;
        let mut script = Text::default();
        let mut timeout = None;
        if stages.is_empty() {
            if mode == "service" {
                let reason =
                    "Purlin supervises no process. Write a unit file and a machine_service.";
                return Err(Failure::Unsupported(reason.into()));
            }
            timeout = node.take("timeout").map(|it| it.integer(1, i32::MAX.into())).transpose()?;
            if let Some(gate) = (mode == "dispatch").then(|| node.take("quality_gate")).flatten() {
                // A timeout's shell lacks `-e`, and would run the command after a failed gate.
                let (before, after) = timeout.map_or(("", ""), |_| ("set -e\n", "set +e\n"));
                script.push_str(before);
                self.stage(&gate, "The quality gate", true, &mut script)?;
                script.push_str(after);
            }
            script.push(&self.template(&node.require("command")?)?);
        }
        for (at, stage) in stages.iter().enumerate() {
            let name = stage.take_text("name")?.unwrap_or_else(|| at.to_string());
            let is_gate = stage.take_flag("gate")? == Some(true);
            self.stage(stage, &format!("Stage {name}"), is_gate, &mut script)?;
        }

        let mut draft = self.draft("machine_exec", node)?;
        // With a timeout, forjar starts a new shell that lacks these options.
        let options: &[_] = if timeout.is_some() { &[] } else { &["-euo", "pipefail"] };
        draft.set("interpreter", hcl::strings([&["bash"], options].concat()));
        self.copy(node, &["working_dir"], &mut draft)?;
        if let Some(seconds) = timeout {
            draft.set("timeout", hcl::quote(&format!("{seconds}s")));
        }
        draft.set("command", script.argument());
        if let Some(check) = node.take("completion_check") {
            self.report
                .differs(&check, "When it passes, the task is skipped. forjar runs it anyway.");
            draft.set("check", self.template(&check)?.argument());
        }
        draft.trigger_argument = Some("triggers");
        Ok(draft)
    }

    fn stage(
        &mut self,
        node: &Node,
        title: &str,
        is_gate: bool,
        script: &mut Text,
    ) -> Result<(), Failure> {
        node.entries()?;
        if let Some(command) = node.take("command") {
            script.push_str(&hcl::comments([title]));
            // As in forjar, a gate has a shell of its own, and only its last command decides.
            script.push_str(if is_gate { "(\nset +euo pipefail\n" } else { "" });
            script.push(&self.template(&command)?);
            script.end_line();
            script.push_str(if is_gate { ")\n" } else { "" });
        }
        self.report.rest_of(node);
        Ok(())
    }
}

/// `text` as one word for a shell, whatever its variables come to hold.
pub(crate) fn shell_word(text: &Text) -> Text {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./@:".contains(c);
    if text.as_literal().is_some_and(|word| !word.is_empty() && word.chars().all(is_plain)) {
        return text.clone();
    }
    let mut word = Text::literal("'");
    for part in text.parts() {
        match part {
            Part::Literal(text) => word.push_str(&text.replace('\'', r"'\''")),
            Part::Value(value) => {
                word.push(&Text::code(format!(r#"replace({}, "'", "'\\''")"#, value.code), None))
            }
        }
    }
    word.push_str("'");
    word
}
