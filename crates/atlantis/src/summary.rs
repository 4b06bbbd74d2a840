//! The one comment that says where a pull request stands.

use std::cmp::Reverse;

use purlin_model::Tally;
use purlin_render::markdown::{Fold, cell, counted, folds};
use serde::{Deserialize, Serialize};

use crate::comment::DEFAULT_NAME;
use crate::text::{Comment, defused, link};
use crate::{Verb, Why, code, prose};

/// Every text in it is taken for a stranger's.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Summary {
    pub verb: Verb,
    pub commit: String,
    /// What is going on, or what is waited for.
    pub activity: Option<String>,
    /// Why the whole run failed.
    pub problem: Option<String>,
    pub notes: Vec<String>,
    pub projects: Vec<ProjectSummary>,
    /// The page with the full plan and the live log.
    pub url: Option<String>,
    pub executable_name: String,
    /// Of the last command, if that had `--verbose`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ProjectSummary {
    pub name: String,
    pub state: ProjectState,
    pub why: Option<Why>,
    pub tally: Tally,
    pub deferred: usize,
    /// Addresses.
    pub destroyed: Vec<String>,
    pub replaced: Vec<String>,
    /// In one line: why it failed, waits or was left out.
    pub reason: String,
    /// Its plan or its error.
    pub text: String,
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProjectState {
    #[default]
    Running,
    Waiting,
    Planned,
    NoChanges,
    PlanFailed,
    /// By a policy.
    Denied,
    Applied,
    ApplyFailed,
    Incomplete,
    Skipped,
    Discarded,
}

impl Summary {
    /// At most `limit` bytes. Each part may fill only so much of it, so that none crowds out the next.
    pub fn markdown(&self, limit: usize) -> String {
        let mut projects = Vec::from_iter(&self.projects);
        projects.sort_by_key(|project| Reverse(project.urgency()));
        let eighths = |count: usize| limit / 8 * count;
        let mut out = Comment::new(limit);

        out.add(&format!("### {}\n", self.title()), limit);
        out.add(&format!("\n{}\n", self.totals()), limit);
        out.add_detail(self.activity.as_deref().unwrap_or_default(), eighths(2));
        let losses = Vec::from_iter(projects.iter().flat_map(|project| project.losses()));
        let loss = |(project, word, address): &(&str, &str, &String)| {
            format!("- {word} {} in {}\n", code(address), code(project))
        };
        let more = |count| format!("- and {count} more\n");
        out.add_list(
            "\n**Destroys and replacements**\n\n",
            losses.iter().map(loss),
            more,
            eighths(2),
        );
        if let Some(problem) = &self.problem {
            out.add("\n**Failed**\n", limit);
            out.add_detail(problem, eighths(if projects.is_empty() { 6 } else { 3 }));
        }
        out.add_list(
            "\n| Project | Result | Details | Why it ran |\n| --- | --- | --- | --- |\n",
            projects.iter().map(|project| project.row()),
            |count| format!("| {count} more | | | |\n"),
            eighths(6),
        );
        let notes = self.notes.iter().map(|note| format!("- {}\n", prose(note)));
        out.add_list("\n**Notes**\n\n", notes, more, eighths(7));
        out.add(&self.next_step(), limit);

        projects.retain(|it| !it.text.trim().is_empty());
        let texts = Vec::from_iter(projects.iter().map(|project| defused(&project.text)));
        let all = projects.iter().zip(&texts);
        let mut all = Vec::from_iter(all.map(|(it, text)| Fold {
            name: &it.name,
            word: it.state.word(),
            text,
        }));
        let log = self.log.as_deref().map(defused);
        all.extend(log.as_deref().map(|text| Fold { name: "--verbose", word: "log", text }));
        out.add(&folds(&all, out.room(limit)), limit);
        out.text
    }

    fn title(&self) -> &'static str {
        match self.verb {
            Verb::Apply => "Apply",
            Verb::Import => "Import",
            Verb::StateRm => "State",
            Verb::Plan | Verb::Unlock | Verb::Cancel | Verb::Version => "Plan",
        }
    }

    fn totals(&self) -> String {
        let mut counts: Vec<(&str, usize)> = Vec::new();
        for word in self.projects.iter().map(|project| project.state.word()) {
            match counts.iter_mut().find(|(known, _)| *known == word) {
                Some((_, count)) => *count += 1,
                None => counts.push((word, 1)),
            }
        }
        let count = |&(word, count): &(&str, usize)| match word {
            "no changes" => format!("{count} with no changes"),
            _ => format!("{count} {word}"),
        };
        let counts = Vec::from_iter(counts.iter().map(count)).join(", ");
        let totals = match self.projects.len() {
            0 if self.activity.is_some() || self.problem.is_some() => None,
            0 => Some("No project is affected.".to_owned()),
            1 => Some(format!("1 project: {counts}.")),
            all => Some(format!("{all} projects: {counts}.")),
        };
        let short: String = self.commit.chars().take(10).collect();
        let commit = (!short.is_empty()).then(|| format!("Commit {}.", code(&short)));
        let page = self.url.as_ref().and_then(|url| link("Full plan and live log", url));
        Vec::from_iter([commit, totals, page].into_iter().flatten()).join(" ")
    }

    fn next_step(&self) -> String {
        let name =
            if self.executable_name.is_empty() { DEFAULT_NAME } else { &self.executable_name };
        let typed = |words: &str| code(&format!("{name} {words}"));
        match self.projects.iter().any(|it| it.state == ProjectState::Planned) {
            true if self.activity.is_none() => {
                format!("\nTo apply, comment {} or {}.\n", typed("apply"), typed("apply -p NAME"))
            }
            _ => String::new(),
        }
    }
}

impl ProjectSummary {
    fn urgency(&self) -> u8 {
        use ProjectState::*;
        match self.state {
            Planned | Denied if self.tally.destroy > 0 => 5,
            PlanFailed | ApplyFailed | Incomplete | Denied => 4,
            Planned | Applied => 3,
            Running | Waiting => 2,
            Skipped | Discarded => 1,
            NoChanges => 0,
        }
    }

    /// The project, what befalls an object, and its address.
    fn losses(&self) -> impl Iterator<Item = (&str, &str, &String)> {
        let words = match self.state {
            ProjectState::Planned | ProjectState::Denied => Some(["destroy", "replace"]),
            ProjectState::Applied => Some(["destroyed", "replaced"]),
            _ => None,
        };
        let lists = words.into_iter().flatten().zip([&self.destroyed, &self.replaced]);
        lists.flat_map(move |(word, list)| list.iter().map(move |it| (&*self.name, word, it)))
    }

    fn row(&self) -> String {
        use ProjectState::*;
        let mut details = Vec::new();
        if self.tally != Tally::default()
            && matches!(self.state, Planned | Denied | Applied | Incomplete)
        {
            let counts = counted(self.tally, matches!(self.state, Applied | Incomplete));
            details.push(if self.tally.destroy > 0 { format!("**{counts}**") } else { counts });
        }
        details.extend((self.deferred > 0).then(|| format!("{} deferred", self.deferred)));
        details.extend((!self.reason.is_empty()).then(|| match self.state {
            PlanFailed | ApplyFailed | Denied => cell(&self.reason),
            _ => prose(&self.reason),
        }));
        let word = self.state.word();
        let result = self.url.as_ref().and_then(|url| link(word, url));
        let why = self.why.as_ref().map(|why| why.describe(cell)).unwrap_or_default();
        let (name, result) = (cell(&self.name), result.as_deref().unwrap_or(word));
        format!("| {name} | {result} | {} | {why} |\n", details.join("; "))
    }
}

impl ProjectState {
    fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Planned => "planned",
            Self::NoChanges => "no changes",
            Self::PlanFailed | Self::ApplyFailed => "failed",
            Self::Denied => "denied",
            Self::Applied => "applied",
            Self::Incomplete => "incomplete",
            Self::Skipped => "skipped",
            Self::Discarded => "discarded",
        }
    }
}
