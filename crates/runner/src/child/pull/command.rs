//! The commands that start from a fresh tree: `plan`, `import`, `state rm` and `version`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use parking_lot::Mutex;
use purlin_atlantis::{Action, ProjectConfig, Requirement, Step, Verb};
use purlin_model::{PlanMode, Status};
use purlin_projects::Pass;

use super::Session;
use super::flags::{Flags, LOCKING};
use super::roster::{config_of, needs_of};
use super::select::Selection;
use super::stored::{Entry, Manifest, Origin, digest};
use super::workflow::Underway;
use crate::folders::remove;
use crate::pull::wire::CheckedOut;
use crate::pull::{End, Project};

impl Session {
    pub(super) fn command(&self, tree: &CheckedOut) -> Result<(), End> {
        let (command, verb) = (&self.task.brief.command, self.task.brief.verb());
        let Selection { mut roster, chosen, args, is_deleted } = self.select(tree)?;
        if matches!(verb, Verb::Import | Verb::StateRm) && chosen.len() != 1 {
            return Err(End::Failed(format!(
                "This command is for one project, and {} match. Name it with -p or -d.",
                chosen.len()
            )));
        }
        let mut projects = self.blank_results(&roster, &chosen, &args);
        projects.iter_mut().for_each(|project| project.is_deleted = is_deleted);
        self.results.announce(projects.clone());
        let config = &roster.config;
        if verb != Verb::Version {
            let may_run = |project: &&Project| {
                config_of(config, &project.summary.name)
                    .is_some_and(|it| self.unmet_requirement(it, tree).is_none())
            };
            self.claim(config, projects.iter().filter(may_run))?;
        }

        let origins = Mutex::new(BTreeMap::new());
        let pass = if verb == Verb::Plan { Pass::Plan(LOCKING) } else { Pass::Chore };
        roster.checkout.take_turns(&BTreeSet::from_iter(chosen.into_keys()), pass, &|turn| {
            let name = &turn.project().name;
            let extra_args = args.get(name).map_or(&[][..], |args| args);
            self.in_turn(turn, config, extra_args, |run| {
                if let Some(reason) = self.unmet_requirement(run.workflow.project, tree) {
                    return Err(Status::Failed(reason.to_owned()));
                }
                match verb {
                    Verb::Plan => run.plan().map(|(status, origin, digest)| {
                        origins.lock().insert(name.clone(), (origin, digest));
                        status
                    }),
                    Verb::Import | Verb::StateRm => run.edit(verb, &command.operands),
                    _ => run.version(),
                }
            })
        });
        roster.close();

        let mut origins = origins.into_inner();
        let entry = |(listed, _): (&purlin_model::Project, _)| {
            let ((plan, digest), sheet) =
                (origins.remove(&listed.name)?, self.results.sheet(&listed.name)?);
            // Planning can find that it needs more.
            let project = Project { needs: needs_of(listed), ..sheet.project.lock().clone() };
            let is_destroy = *sheet.mode.lock() == PlanMode::Destroy;
            Some((listed.name.clone(), Entry { project, plan, digest, is_destroy }))
        };
        let plans: BTreeMap<_, _> = roster.checkout.listed().filter_map(entry).collect();
        if plans.is_empty() {
            return Ok(());
        }
        let receipts = self.line.receipts.lock().clone();
        self.store(&Manifest { config: roster.config, plans, receipts })
    }

    fn unmet_requirement(
        &self,
        project: &ProjectConfig,
        tree: &CheckedOut,
    ) -> Option<&'static str> {
        let facts = &self.task.brief.facts;
        let requirements = match self.task.brief.verb() {
            Verb::Plan => &project.plan_requirements,
            // Forgetting an object changes the state as much as importing one does.
            Verb::Import | Verb::StateRm => &project.import_requirements,
            _ => return None,
        };
        requirements.iter().find_map(|requirement| match requirement {
            Requirement::Approved if !facts.is_approved => {
                Some("The pull request must be approved first")
            }
            Requirement::Mergeable if !facts.is_mergeable => {
                Some("The pull request must be mergeable first")
            }
            Requirement::Undiverged if tree.commits.has_diverged => {
                Some("The branch must be brought up to date with its base first")
            }
            _ => None,
        })
    }
}

impl Underway<'_> {
    /// With the digest of the very bytes that were shown, if there are any.
    fn plan(&mut self) -> Result<(Status, Origin, Option<String>), Status> {
        let (project, path) = (self.workflow.project, self.workflow.plan_file());
        // One that was committed is not this run's plan.
        let _ = remove(&path);
        let mut built_in = None;
        for step in &project.workflow.plan {
            let Step::BuiltIn { action: Action::Plan, extra_args } = step else {
                self.take(step)?;
                continue;
            };
            let words = self.checked(self.workflow.words(Action::Plan, extra_args))?;
            let flags = self.checked(Flags::parse(Action::Plan, &words))?;
            self.turn.set_up(self.workflow.setup(&flags));
            let (status, saved) = self.turn.plan(&flags.request)?;
            self.write(path.clone(), &saved)?;
            built_in = Some((status, words, saved));
        }
        let found = fs::read(&path).ok();
        let shown = found.as_deref().map(digest);
        let (status, origin) = match (found, built_in) {
            (Some(found), Some((status, words, saved))) if found == saved => {
                (status, Origin::BuiltIn(words))
            }
            (Some(found), _) => {
                let flags = Flags::default();
                self.turn.set_up(self.workflow.setup(&flags));
                match self.sheet.muted(|| self.turn.adopt(found, &flags.request)) {
                    Ok(status) => (status, Origin::Script),
                    Err(_) => self.opaque("cannot be read in the project's folder"),
                }
            }
            (None, _) => self.opaque("is missing"),
        };
        Ok((status, origin, shown))
    }

    fn opaque(&self, why: &str) -> (Status, Origin) {
        self.sheet.json.lock().take();
        self.sheet.say(&format!(
            "\nThe plan in PLANFILE {why}, so its changes are not counted, and other projects are \
             planned without them."
        ));
        (Status::Changed { tally: Default::default(), deferred: 0 }, Origin::Opaque)
    }

    fn edit(&mut self, verb: Verb, operands: &[String]) -> Result<Status, Status> {
        let workflow = &self.workflow.project.workflow;
        let (steps, own, words) = match verb {
            Verb::Import => (&workflow.import, Action::Import, &["import", "-input=false"][..]),
            _ => (&workflow.state_rm, Action::StateRm, &["state", "rm"][..]),
        };
        for step in steps {
            match step {
                Step::BuiltIn { action, extra_args } if *action == own => {
                    let mut command = self.purlin(words, own, extra_args);
                    command.arg("--").args(operands);
                    self.relay("The command", command)?;
                }
                _ => self.take(step)?,
            }
        }
        Ok(Status::Succeeded)
    }

    fn version(&self) -> Result<Status, Status> {
        let mut command = self.program();
        command.arg("version");
        self.relay("The command", command).map(|()| Status::Succeeded)
    }
}
