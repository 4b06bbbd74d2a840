//! `machine_cron`: one job in a user's crontab, under a comment that holds its name.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Change, Job, Resource, account, required_unless_absent};
use crate::arguments::{Argument, PRESENCE, Role::*, Rule, is_line};
use crate::failure::Outcome;
use crate::files::{join_lines, split_lines};
use crate::host::{Host, Stage, print, quote};
use crate::object::Object;

const MARKER: &str = "# purlin: ";

const LABEL: Rule = Rule::Custom(|text| is_line(text) && !text.trim().is_empty(), "one line");
const SCHEDULE: Rule = Rule::Custom(is_schedule, "five fields, or a word such as \"@daily\"");
const COMMAND: Rule =
    Rule::Custom(|text| is_line(text.trim()) && !text.trim().is_empty(), "one line");

const ARGUMENTS: &[Argument] = &[
    Argument::text("name", LABEL, Required, "What tells it from the user's other jobs.")
        .replacing(),
    Argument::text("schedule", SCHEDULE, Optional, "When it runs."),
    Argument::text("command", COMMAND, Optional, "What it runs. A % needs no escape.").trimmed(),
    Argument::text("user", Rule::Name, Optional, "Whose crontab, if not the host's own.")
        .replacing(),
    PRESENCE,
];

pub(super) struct Cron;

#[async_trait]
impl Resource for Cron {
    fn name(&self) -> &'static str {
        "machine_cron"
    }

    fn arguments(&self) -> &'static [Argument] {
        ARGUMENTS
    }

    fn check(&self, config: &Object) -> Outcome {
        required_unless_absent(config, "schedule").and(required_unless_absent(config, "command"))
    }

    fn key(&self, object: &Object) -> Option<String> {
        let name = object.text("name").filter(|_| object.knows("user"))?;
        Some(format!("{}:{name}", object.required("user")))
    }

    fn import(&self, key: &str, object: &mut Object) -> Outcome {
        let (user, name) = key.split_once(':').unwrap_or(("", key));
        object.set_or_clear("user", Some(user).filter(|user| !user.is_empty()));
        object.set("name", name);
        Ok(())
    }

    async fn read(&self, host: &Arc<Host>, object: &mut Object) -> Outcome<bool> {
        let Some((_, Some(line))) = take_out(&mut list(host, object).await?, object) else {
            return Ok(false);
        };
        let Some((schedule, command)) = split_job(&line) else { return Ok(false) };
        if object.notes.absent {
            return Ok(true);
        }
        if !schedule.split_whitespace().eq(object.required("schedule").split_whitespace()) {
            object.set("schedule", schedule);
        }
        if command != escape(object.required("command")) {
            let plain = command.replace(r"\%", "%");
            let is_faithful = escape(&plain) == command;
            object.set_or_clear("command", is_faithful.then_some(plain));
        }
        Ok(true)
    }

    async fn converge(&self, _: &mut Job, host: &Arc<Host>, change: &mut Change) -> Outcome {
        let _turn = host.edits.lock().await;
        let (config, mut lines) = (change.config, list(host, change.config).await?);
        let place = take_out(&mut lines, config).map_or(lines.len(), |(place, _)| place);
        let job = format!(
            "{} {}",
            config.required("schedule").trim(),
            escape(config.required("command"))
        );
        lines.splice(place..place, [marker(config).into(), job.into()]);
        install(host, config, &lines).await
    }

    async fn remove(&self, _: &mut Job, host: &Arc<Host>, object: &Object) -> Outcome {
        let _turn = host.edits.lock().await;
        let mut lines = list(host, object).await?;
        match take_out(&mut lines, object) {
            Some(_) => install(host, object, &lines).await,
            None => Ok(()),
        }
    }
}

fn marker(object: &Object) -> String {
    format!("{MARKER}{}", object.required("name").trim())
}

/// To cron, a `%` ends the command unless a backslash escapes it, which a pair of them does not.
fn escape(command: &str) -> String {
    let (mut line, mut is_escaped) = (String::new(), false);
    for c in command.trim().chars() {
        line.extend((c == '%' && !is_escaped).then_some('\\'));
        line.push(c);
        is_escaped = c == '\\' && !is_escaped;
    }
    line
}

fn is_schedule(text: &str) -> bool {
    let is_field = |it: &&str| it.chars().all(|c| c.is_ascii_alphanumeric() || "*,-/~".contains(c));
    let words =
        ["reboot", "yearly", "annually", "monthly", "weekly", "daily", "midnight", "hourly"];
    is_line(text)
        && match &*Vec::from_iter(text.split_whitespace()) {
            [word] => word.strip_prefix('@').is_some_and(|word| words.contains(&word)),
            fields => fields.len() == 5 && fields.iter().all(is_field),
        }
}

/// The schedule and the command.
fn split_job(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mut command = line;
    for _ in 0..if line.starts_with('@') { 1 } else { 5 } {
        command = command.split_once(char::is_whitespace)?.1.trim_start();
    }
    let schedule = line[..line.len() - command.len()].trim_end();
    is_schedule(schedule).then_some((schedule, command))
}

/// Removes the object's marker and job. Gives their place, and the job unless it has been removed.
fn take_out(lines: &mut Vec<Vec<u8>>, object: &Object) -> Option<(usize, Option<String>)> {
    let (marker, mut first) = (marker(object), None);
    while let Some(place) = lines.iter().position(|line| line.trim_ascii_end() == marker.as_bytes())
    {
        let job = lines.get(place + 1).map(|line| String::from_utf8_lossy(line).into_owned());
        let job = job.filter(|line| split_job(line).is_some());
        lines.drain(place..=place + usize::from(job.is_some()));
        first.get_or_insert((place, job));
    }
    first
}

/// Only root may use `-u`, even for its own table.
fn crontab(object: &Object) -> String {
    match object.text("user").map(quote) {
        Some(user) => format!("crontab $([ \"$(id -un)\" = {user} ] || printf '%s %s' -u {user})"),
        None => "crontab".to_owned(),
    }
}

async fn list(host: &Arc<Host>, object: &Object) -> Outcome<Vec<Vec<u8>>> {
    let answer = host.script(Stage::Look, format!("{} -l", crontab(object))).await?;
    if answer.status == 0 {
        return Ok(split_lines(&answer.output));
    }
    // Without the program or the user there are no jobs, and the same plan may yet add those.
    let is_empty = match object.text("user") {
        _ if answer.status == 127 || answer.text().contains("no crontab for") => true,
        Some(user) => account(host, "passwd", user).await?.is_none(),
        None => false,
    };
    if is_empty { Ok(Vec::new()) } else { Err(host.cannot("read a crontab", &answer.text())) }
}

async fn install(host: &Arc<Host>, object: &Object, lines: &[Vec<u8>]) -> Outcome {
    let command = format!("{} | {} -", print(&join_lines(lines)), crontab(object));
    host.change(&[command], "install a crontab").await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_split_after_their_schedule() {
        assert_eq!(split_job("*/5  1-3 * * mon\ta  b"), Some(("*/5  1-3 * * mon", "a  b")));
        assert_eq!(split_job("@daily date +\\%F"), Some(("@daily", "date +\\%F")));
        for line in ["# 1 2 3 4 5 off", "MAILTO=a b c d e f", "* * * * *", ""] {
            assert_eq!(split_job(line), None, "{line}");
        }
        assert_eq!(escape("date +%F +\\%T\n"), "date +\\%F +\\%T");
    }

    #[test]
    fn no_run_of_backslashes_leaves_a_percent_sign_bare() {
        assert_eq!(escape(r"%% \%% \\% \\\% \a%"), r"\%\% \%\% \\\% \\\% \a\%");
    }
}
