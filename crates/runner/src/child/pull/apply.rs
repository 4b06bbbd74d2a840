//! Applies the plans in a stored tree, and recovers from an apply that was cut off.

use std::collections::BTreeSet;
use std::fs;

use parking_lot::Mutex;
use purlin_atlantis::{Action, ProjectState, ProjectSummary, Step};
use purlin_model::{Status, Tally};
use purlin_projects::Pass;

use super::Session;
use super::flags::{Flags, LOCKING};
use super::roster::{Arguments, Roster};
use super::stored::{Entry, Manifest, Origin, digest};
use super::workflow::Underway;
use crate::pull::{End, Project};

/// How far an apply has come.
struct Ground<'a> {
    manifest: &'a Manifest,
    /// The projects that have changes still to apply.
    pending: BTreeSet<&'a str>,
    /// Those whose outputs this apply may have changed.
    moved: BTreeSet<&'a str>,
}

impl Session {
    pub(super) fn apply(&self, names: &[String], manifest: Manifest) -> Result<(), End> {
        let (mut roster, entries) = self.take_up(names, &manifest)?;
        self.results.announce(entries.iter().map(|entry| running(entry)).collect());
        self.claim(&manifest.config, entries.iter().map(|entry| &entry.project))?;
        let folders = entries.iter().map(|entry| self.root.join(&entry.project.dir));
        self.restock(&manifest, &Vec::from_iter(folders))?;

        let brief = &self.task.brief;
        let pending = brief.earlier.iter().filter(|it| it.is_pending).map(|it| &*it.name).collect();
        let ground = Mutex::new(Ground { manifest: &manifest, pending, moved: BTreeSet::new() });
        for (pass, is_destroy) in [(Pass::Apply, false), (Pass::Destroy, true)] {
            let entries = || entries.iter().filter(|entry| entry.is_destroy == is_destroy);
            let names = BTreeSet::from_iter(entries().map(|entry| entry.name().to_owned()));
            if names.is_empty() {
                continue;
            }
            roster.checkout.take_turns(&names, pass, &|turn| {
                self.in_turn(turn, &manifest.config, &brief.command.extra_args, |run| {
                    let entry = entries().find(|entry| entry.name() == turn.project().name);
                    let entry = entry.ok_or_else(|| Status::Failed("It has no plan".to_owned()))?;
                    ground.lock().admit(entry)?;
                    let status = run.apply(entry).unwrap_or_else(|ended| ended);
                    ground.lock().record(entry, &status);
                    if matches!(status, Status::Failed(_)) {
                        self.note_in_doubt(run)?;
                    }
                    Ok(status)
                })
            });
        }
        roster.close();

        let ground = ground.into_inner();
        let is_standing = |entry: &&Entry| {
            !names.iter().any(|name| name == entry.name())
                && brief.earlier.iter().any(|it| it.name == entry.name())
        };
        for entry in manifest.plans.values().filter(is_standing) {
            if let Some(status) = ground.outdates(entry) {
                self.results.end(&self.results.add(running(entry)), &status);
            }
        }
        Ok(())
    }

    pub(super) fn recover(&self, names: &[String], manifest: Manifest) -> Result<(), End> {
        let (mut roster, entries) = self.take_up(names, &manifest)?;
        self.claim(&manifest.config, entries.iter().map(|entry| &entry.project))?;
        entries.iter().for_each(|entry| _ = self.results.add(running(entry)));
        let failure = Mutex::new(None);
        roster.checkout.take_turns(&names.iter().cloned().collect(), Pass::Chore, &|turn| {
            let status = self.in_turn(turn, &manifest.config, &[], |run| {
                // They may give the backend's credentials.
                let steps = run.workflow.project.workflow.apply.iter();
                steps
                    .filter(|it| matches!(it, Step::Env { .. }))
                    .try_for_each(|it| run.take(it))?;
                let entry = manifest.plans.get(&turn.project().name);
                let flags = entry.map_or_else(|| Ok(Flags::default()), |it| run.flags_of(it))?;
                turn.set_up(run.workflow.setup(&flags));
                // This worker too may die before it has told of them. The next plan removes them.
                run.workflow.pass.keeps_journals = self.note_in_doubt(run)?;
                turn.set_up(run.workflow.setup(&flags));
                turn.visit(|workdir| workdir.recover(LOCKING)).map(|_| Status::Succeeded)
            });
            if let Status::Failed(reason) = &status {
                *failure.lock() = Some(format!("{}: {reason}", turn.project().name));
            }
            status
        });
        failure.into_inner().map_or(Ok(()), |reason| Err(End::Failed(reason)))
    }

    /// The tree's projects, and the plans of those named, in their order.
    fn take_up<'a>(
        &self,
        names: &[String],
        manifest: &'a Manifest,
    ) -> Result<(Roster, Vec<&'a Entry>), End> {
        let entry = |name: &String| {
            let missing = || End::Failed(format!("The project {name} has no plan."));
            manifest.plans.get(name).ok_or_else(missing)
        };
        let mut entries = names.iter().map(entry).collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(|entry| entry.project.order);
        let args =
            manifest.plans.iter().map(|(name, it)| (name.clone(), it.project.extra_args.clone()));
        let mut config = manifest.config.clone();
        for project in &mut config.projects {
            let planned = manifest.plans.get(&project.name).map(|entry| &entry.project);
            project.depends_on.extend(planned.into_iter().flat_map(|it| it.needs.clone()));
            project.is_discovered = false;
        }
        let mut roster = self.roster(&self.root, config, &Arguments::from_iter(args));
        // Their modules are installed, and planning has checked the states of those that run.
        roster.arrange(&BTreeSet::new())?;
        self.findings.lock().automerge = manifest.config.automerge;
        Ok((roster, entries))
    }

    /// Says whether there are any.
    fn note_in_doubt(&self, run: &Underway<'_>) -> Result<bool, Status> {
        let name = &run.workflow.project.name;
        let found = run.turn.visit(|workdir| Ok(workdir.in_doubt().unwrap_or_default()))?;
        self.findings.lock().in_doubt.extend(found.iter().map(|it| format!("{name}: {it}")));
        Ok(!found.is_empty())
    }
}

impl<'a> Ground<'a> {
    /// Fails with what becomes of a project that cannot be applied now.
    fn admit(&self, entry: &Entry) -> Result<(), Status> {
        let plan_of = |name: &str| self.manifest.plans.get(name);
        let comes_first = |other: &&&str| match entry.is_destroy {
            true => plan_of(other).is_some_and(|it| it.needs(entry.name())),
            false => entry.needs(other) && plan_of(other).is_none_or(|it| !it.is_destroy),
        };
        if let Some(other) = self.pending.iter().find(comes_first) {
            return Err(Status::Skipped(format!("{other} must be applied first")));
        }
        // Any other plan is made again, and held to its preview.
        self.outdates(entry).filter(|_| matches!(entry.plan, Origin::Opaque)).map_or(Ok(()), Err)
    }

    fn record(&mut self, entry: &'a Entry, status: &Status) {
        if status.is_success() {
            self.pending.remove(entry.name());
        }
        if *status != Status::Unchanged {
            self.moved.insert(entry.name());
        }
    }

    /// Whether this apply has changed outputs that a plan did not foresee, and nothing else will
    /// find that out.
    fn outdates(&self, entry: &Entry) -> Option<Status> {
        let is_unforeseen = |other: &Entry| match (&entry.plan, &other.plan) {
            (Origin::Opaque, _) => true,
            _ if self.pending.contains(entry.name()) => false,
            (Origin::Script, _) | (_, Origin::Opaque) => true,
            _ => false,
        };
        let moved = self.moved.iter().filter(|name| entry.needs(name) && !entry.is_destroy);
        let other =
            moved.filter_map(|name| self.manifest.plans.get(*name)).find(|it| is_unforeseen(it))?;
        let reason = format!("it was planned on the outputs that {} had before", other.name());
        Some(Status::Incomplete(Tally::default(), reason))
    }
}

impl Entry {
    fn name(&self) -> &str {
        &self.project.summary.name
    }

    fn needs(&self, other: &str) -> bool {
        self.project.needs.iter().any(|need| need == other)
    }
}

fn running(Entry { project, .. }: &Entry) -> Project {
    let summary = ProjectSummary { state: ProjectState::Running, ..project.summary.clone() };
    Project { summary, ..project.clone() }
}

impl Underway<'_> {
    fn apply(&mut self, entry: &Entry) -> Result<Status, Status> {
        let (steps, path) = (&self.workflow.project.workflow.apply, self.workflow.plan_file());
        let shown = fs::read(&path).ok();
        if shown.as_deref().map(digest) != entry.digest {
            return Err(Status::Failed("Its plan was changed after it was shown".into()));
        }
        // Steps may yet have to decode one that could not be read. No other is read a second time.
        let read = || match (&entry.plan, &shown) {
            (Origin::Opaque, _) | (_, None) => fs::read(&path)
                .map_err(|cause| Status::Failed(format!("Cannot read the plan: {cause}"))),
            (_, Some(shown)) => Ok(shown.clone()),
        };
        let renewal = renewal(steps).filter(|_| !matches!(entry.plan, Origin::Opaque));
        let mut status = Status::Changed { tally: entry.project.summary.tally, deferred: 0 };
        for (at, step) in steps.iter().enumerate() {
            if renewal == Some(at) {
                let flags = self.flags_of(entry)?;
                self.turn.set_up(self.workflow.setup(&flags));
                let (next, renewed) = self.turn.renew(read()?, &flags.request)?;
                self.write(path.clone(), &renewed.ok_or_else(|| next.clone())?)?;
                status = next;
            }
            let Step::BuiltIn { action: Action::Apply, extra_args } = step else {
                self.take(step)?;
                continue;
            };
            let mut flags = self.flags_of(entry)?;
            let words = self.checked(self.workflow.words(Action::Apply, extra_args))?;
            self.checked(flags.add(Action::Apply, &words))?;
            self.turn.set_up(self.workflow.setup(&flags));
            status = self.turn.apply(read()?, &flags.request)?;
            if !status.is_success() {
                break;
            }
        }
        Ok(status)
    }

    /// Those that it was planned with, which give its ephemeral variables too.
    fn flags_of(&self, entry: &Entry) -> Result<Flags, Status> {
        match &entry.plan {
            Origin::BuiltIn(words) => self.checked(Flags::parse(Action::Plan, words)),
            Origin::Script | Origin::Opaque => Ok(Flags::default()),
        }
    }
}

/// Where scripts do the applying: the step before which `PLANFILE` is brought up to date. It is as
/// late as can be, since earlier steps may provide credentials.
fn renewal(steps: &[Step]) -> Option<usize> {
    if steps.iter().any(|step| matches!(step, Step::BuiltIn { action: Action::Apply, .. })) {
        return None;
    }
    let first_with = |word: &str| {
        let has_it =
            |step: &Step| matches!(step, Step::Run { script, .. } if script.command.contains(word));
        steps.iter().position(has_it)
    };
    first_with("PLANFILE").or_else(|| first_with(""))
}
