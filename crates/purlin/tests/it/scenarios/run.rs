//! Takes one program through a case: OpenTofu to record it, or Purlin to check it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use purlin_testkit::Tools;
use regex::Regex;
use serde_json::Value as Json;

use super::case::{Action, Case, Command, Verb};
use super::facts::{self, Facts};
use super::folder::{Exit, Folder};
use super::masks::{Masks, compare, generalise};
use super::{Fault, recording};
use crate::support::PURLIN;

const EXIT: &str = "exit";
/// The detailed exit code of planning again after an apply.
const NEXT_PLAN: &str = "next plan";
/// The places that an error names. Purlin must name at least one of OpenTofu's.
const PLACES: &str = "names one of";
const PLAN_FILE: &str = "step.tfplan";
const SHOWN_DIFFERENCES: usize = 8;
const SHOWN_LINES: usize = 25;

type Pattern = LazyLock<Regex>;
static COLOUR: Pattern = Pattern::new(|| Regex::new("\x1b\\[[0-9;]*m").unwrap());
static TEST_TALLY: Pattern = Pattern::new(|| Regex::new("[0-9]+ passed, [0-9]+ failed").unwrap());
static SUMMARY: Pattern = Pattern::new(|| {
    Regex::new(r"(?m)^(?:Plan: .*|(?:Apply|Destroy) complete! .*|No changes\.)").unwrap()
});
static PLACE: Pattern = Pattern::new(|| {
    Regex::new(r"([\w.-]+\.(?:tf|tofu|tfvars|json|hcl|tftpl))(?: line |:)([0-9]+)").unwrap()
});

/// Runs OpenTofu twice, to learn which values differ between runs.
pub(super) fn record(case: &Case, tools: &Tools, tofu: &Path) -> Result<(), Fault> {
    let observe_all = || {
        let mut commands = Vec::new();
        Run::new(tofu, tools).follow(case, |run, command| {
            let (facts, _) = run.observe(command)?;
            if command.verb != Verb::Init && command.fails == (facts[EXIT] == 0) {
                return Err(format!("OpenTofu exits {}", facts[EXIT]));
            }
            commands.push(facts);
            Ok(())
        })?;
        Ok::<_, Fault>(commands)
    };
    let mut commands = observe_all()?;
    for (first, second) in commands.iter_mut().zip(observe_all()?) {
        if !first.keys().eq(second.keys()) || first[EXIT] != second[EXIT] {
            return Err(format!("two runs of OpenTofu disagree:\n{first:?}\n{second:?}"));
        }
        for ((key, a), b) in first.iter_mut().zip(second.values()) {
            *a = match key == PLACES {
                true => strings(a).chain(strings(b)).collect::<BTreeSet<_>>().into_iter().collect(),
                false => generalise(a, b),
            };
        }
    }
    recording::write(case, &commands);
    Ok(())
}

pub(super) fn replay(case: &Case, tools: &Tools, tofu: &Path) -> Result<(), Fault> {
    let recorded = recording::read(case)?;
    let last_settled = recorded.iter().rposition(|facts| facts.get(NEXT_PLAN) == Some(&0.into()));
    let mut recorded = recorded.into_iter().enumerate();
    Run::new(Path::new(PURLIN), tools).follow(case, |run, command| {
        let (index, mut want) = recorded.next().ok_or("the recording ends early")?;
        let (mut got, files) = run.observe(command)?;
        if command.verb == Verb::Init && want[EXIT] != 0 {
            // A configuration's error may surface at init or at the next command.
            return Ok(());
        }
        // After such an init, a file may be in place sooner than OpenTofu wrote it.
        got.extend(files.into_iter().filter(|(key, _)| want.contains_key(key)));
        let mut faults = Vec::new();
        got.remove(PLACES);
        if let Some(wanted) = want.remove(PLACES) {
            let named = places(&run.output);
            if !strings(&wanted).any(|place| named.contains(place)) {
                faults.push(format!("the error names none of {wanted}"));
            }
        }
        let keys: BTreeSet<_> = want.keys().chain(got.keys()).collect();
        keys.into_iter().for_each(|key| compare(key, want.get(key), got.get(key), &mut faults));
        if !faults.is_empty() {
            faults.sort_by_key(|fault| !fault.starts_with(EXIT));
            faults.truncate(SHOWN_DIFFERENCES);
            return Err(faults.join("\n"));
        }
        if Some(index) == last_settled {
            let exit = run.next_plan(tofu, command)?;
            if exit.code != 0 {
                run.output = exit.stdout + &exit.stderr;
                return Err(format!("OpenTofu's plan in Purlin's folder exits {}", exit.code));
            }
        }
        Ok(())
    })
}

struct Run<'a> {
    program: &'a Path,
    folder: Folder,
    masks: Masks,
    /// All that the last command showed a person.
    output: String,
}

impl<'a> Run<'a> {
    fn new(program: &'a Path, tools: &Tools) -> Self {
        let folder = Folder::new(tools);
        Self { program, masks: Masks::new(&folder.work), folder, output: String::new() }
    }

    /// Takes each step, and leaves the commands to `run_command`.
    fn follow(
        mut self,
        case: &Case,
        mut run_command: impl FnMut(&mut Self, &Command) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.folder.write(&case.files(None));
        for step in &case.steps {
            let outcome = match &step.action {
                Action::Command(command) => run_command(&mut self, command),
                Action::Use(version) => self.lay(&case.files(Some(version))),
                Action::Shell(script) => self.shell(script),
                Action::Shows(text) if !self.shows(text) => Err("it is not shown".into()),
                Action::Hides(text) if self.shows(text) => Err("it is shown".into()),
                Action::Shows(_) | Action::Hides(_) => Ok(()),
                Action::Env(name, value) => {
                    self.folder.env.insert(name.clone(), value.clone());
                    Ok(())
                }
            };
            if let Err(fault) = outcome {
                let lines: Vec<_> = self.output.trim().lines().collect();
                let end = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n| ");
                let folder = self.folder.keep();
                return Err(format!(
                    "at `{}`, in {}\n{fault}\n| {end}",
                    step.line,
                    folder.display()
                ));
            }
        }
        Ok(())
    }

    fn lay(&self, files: &[(&str, &str)]) -> Result<(), Fault> {
        self.folder.write(files);
        if files.is_empty() { Err("the case has no files of that version".into()) } else { Ok(()) }
    }

    fn shell(&self, script: &str) -> Result<(), Fault> {
        let exit = self.folder.run(Path::new("sh"), &["-c", script])?;
        if exit.code == 0 {
            Ok(())
        } else {
            Err(format!("it exits {}: {}", exit.code, exit.stderr))
        }
    }

    fn shows(&self, text: &str) -> bool {
        let unboxed = self.output.replace('│', " ");
        unboxed.split_whitespace().collect::<Vec<_>>().join(" ").contains(text)
    }

    /// Runs a command. Returns what it did, and the facts of every file afterwards.
    fn observe(&mut self, command: &Command) -> Result<(Facts, Facts), Fault> {
        self.output.clear();
        let (before, old_stamp) = self.files();
        let mut facts = self.perform(command)?;
        let (after, new_stamp) = self.files();
        facts = self.masks.apply(facts);

        let changed = after.iter().filter(|(key, value)| before.get(*key) != Some(value));
        facts.extend(changed.map(|(key, value)| (key.clone(), value.clone())));
        let gone = before.into_keys().filter(|key| !after.contains_key(key));
        facts.extend(gone.map(|key| (key, "<gone>".into())));
        let is_state = |key: &String| key.starts_with("state ") && !key.starts_with("state in ");
        if let Some((old, new)) = old_stamp.zip(new_stamp).filter(|_| facts.keys().any(is_state)) {
            let lineage = if old.0 == new.0 { "same" } else { "new" };
            let serial = if old.1 < new.1 { "higher" } else { "no higher" };
            facts.insert("stamp".into(), format!("{lineage} lineage, {serial} serial").into());
        }
        let errors = self.output.find("Error: ").filter(|_| facts[EXIT] == 1);
        if let Some(named) = errors.map(|at| places(&self.output[at..])).filter(|p| !p.is_empty()) {
            facts.insert(PLACES.into(), named.into_iter().collect());
        }
        Ok((facts, after))
    }

    /// The facts of the files, and the lineage and serial of the default state.
    fn files(&mut self) -> (Facts, Option<(Json, u64)>) {
        let files = self.folder.files();
        let state = files.get("terraform.tfstate").and_then(|text| facts::parse(text));
        let stamp = state.and_then(|s| Some((s["lineage"].clone(), s["serial"].as_u64()?)));
        (self.masks.apply(facts::of_files(&files)), stamp)
    }

    fn perform(&mut self, command: &Command) -> Result<Facts, Fault> {
        let args: Vec<_> = command.args.iter().map(String::as_str).collect();
        let (code, fact) = match command.verb {
            Verb::Plan | Verb::FullPlan | Verb::Apply | Verb::Destroy => {
                return self.plan_and_apply(command, &args);
            }
            Verb::Init => (self.call(&["init", "-input=false", "-no-color"])?.code, None),
            Verb::Json => {
                self.call_json(&args).map(|(code, json)| (code, Some(("stdout", json))))?
            }
            Verb::Text => {
                let exit = self.call(&args)?;
                (exit.code, Some(("stdout", facts::text(&exit.stdout))))
            }
            Verb::Run => {
                let exit = self.call(&args)?;
                let tally = TEST_TALLY.find_iter(&exit.stdout).last();
                (exit.code, tally.map(|tally| ("tests", tally.as_str().into())))
            }
        };
        let facts = fact.into_iter().chain([(EXIT, code.into())]);
        Ok(facts.map(|(key, value)| (key.to_owned(), value)).collect())
    }

    fn plan_and_apply(&mut self, command: &Command, args: &[&str]) -> Result<Facts, Fault> {
        let out = format!("-out={PLAN_FILE}");
        let mut plan = vec!["plan", "-input=false", "-no-color", &out];
        plan.extend((command.verb == Verb::Destroy).then_some("-destroy"));
        let mut code = self.call(&[&plan, args].concat())?.code;
        let mut facts = Facts::new();
        if code == 0 {
            let (_, plan) = self.call_json(&["show", "-json", PLAN_FILE])?;
            if !plan.is_object() {
                return Err(format!("`show -json` printed {plan}"));
            }
            facts = facts::of_plan(&plan, command.verb == Verb::FullPlan);
            if matches!(command.verb, Verb::Apply | Verb::Destroy) {
                code = self.call(&["apply", "-input=false", "-no-color", PLAN_FILE])?.code;
                facts.insert(NEXT_PLAN.into(), self.next_plan(self.program, command)?.code.into());
            }
            let summary = SUMMARY.find_iter(&self.output).map(|line| line.as_str());
            facts.insert("summary".into(), summary.collect());
        }
        // A plan that fails may or may not leave a file.
        let _ = fs::remove_file(self.folder.work.join(PLAN_FILE));
        facts.insert(EXIT.into(), code.into());
        Ok(facts)
    }

    /// Plans again, with the command's variables.
    fn next_plan(&self, program: &Path, command: &Command) -> Result<Exit, Fault> {
        let mut args = vec!["plan", "-input=false", "-no-color", "-detailed-exitcode"];
        args.extend(command.args.iter().map(String::as_str).filter(|arg| arg.starts_with("-var")));
        self.folder.rehearse(program, &args)
    }

    fn call(&mut self, args: &[&str]) -> Result<Exit, Fault> {
        let exit = self.folder.run(self.program, args)?;
        self.output.extend([&exit.stdout, &exit.stderr].map(|text| COLOUR.replace_all(text, "")));
        Ok(exit)
    }

    fn call_json(&mut self, args: &[&str]) -> Result<(i32, Json), Fault> {
        let exit = self.folder.run(self.program, args)?;
        self.output += &COLOUR.replace_all(&exit.stderr, "");
        let mut json = facts::parse(&exit.stdout).unwrap_or_else(|| facts::text(&exit.stdout));
        json.as_object_mut().map(|fields| fields.remove("terraform_version"));
        Ok((exit.code, json))
    }
}

fn places(output: &str) -> BTreeSet<String> {
    PLACE.captures_iter(output).map(|place| format!("{}:{}", &place[1], &place[2])).collect()
}

fn strings(list: &Json) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Json::as_str)
}
