//! Which projects a command runs in, and why.

use std::collections::{BTreeMap, BTreeSet};

use purlin_atlantis::{Command, ProjectConfig, RepoConfig, Selected, Target, Verb, Why};

use super::Session;
use super::roster::{Arguments, Roster, config_of};
use crate::pull::wire::CheckedOut;
use crate::pull::{Brief, Earlier, End, Reach, Work};

pub(super) struct Selection {
    pub roster: Roster,
    pub chosen: BTreeMap<String, Why>,
    pub args: Arguments,
    /// It is of a deleted project, in the base branch's tree.
    pub is_deleted: bool,
}

impl Session {
    pub(super) fn select(&self, tree: &CheckedOut) -> Result<Selection, End> {
        let brief = &self.task.brief;
        let mut config = self.read_config(&self.root)?;
        config.warnings.drain(..).for_each(|warning| self.note(warning));
        self.findings.lock().automerge = config.automerge;
        let emptied = self.emptied_folders(tree);
        for project in &mut config.projects {
            project.is_missing |= emptied.contains(&project.dir);
        }
        let changed = tree.changed_paths();
        add_unlisted(&mut config, &brief.earlier, &changed);

        let doomed = brief
            .destroyed_by_name()
            .filter(|(name, _)| config_of(&config, name).is_none_or(|project| project.is_missing));
        let mut args = Arguments::from_iter(brief.earlier.iter().map(Earlier::arguments));
        let mut chosen = BTreeMap::new();
        let named = if doomed.is_some() { Vec::new() } else { brief.named(&config, &changed)? };
        let is_named = brief.names_projects() && !named.is_empty();
        for Selected { mut project, why } in named {
            if !matches!(brief.work, Work::Replan(_)) {
                args.insert(project.name.clone(), brief.command.extra_args.clone());
            }
            chosen.insert(project.name.clone(), why);
            // A folder that is asked for is a project, whatever it looks like.
            project.is_discovered &= brief.command.target.dir.as_ref() != Some(&project.dir);
            match config.projects.iter_mut().find(|it| it.name == project.name) {
                Some(listed) => listed.is_discovered = project.is_discovered,
                None => config.projects.push(project),
            }
        }
        let mut roster = self.roster(&self.root, config, &args);
        chosen.retain(|name, _| config_of(&roster.config, name).is_some());

        if let Some((name, destroy)) = doomed {
            if roster.arrange(&BTreeSet::new()).is_ok() {
                self.tell_reach(&roster, &chosen, tree);
            }
            return self.select_deleted(name, destroy, &roster, &emptied);
        }
        if brief.verb() == Verb::Plan {
            self.warn_of_deleted(&roster, &emptied);
        }
        if chosen.is_empty() && is_named {
            return Err(End::Failed("That project's folder has no root module.".to_owned()));
        }
        if brief.follows_changes() {
            for (name, file) in brief.readers(&roster, &chosen, tree) {
                args.insert(name.clone(), brief.command.extra_args.clone());
                chosen.insert(name, Why::Reads(file));
            }
        }
        roster.arrange(&chosen.keys().cloned().collect())?;
        if brief.verb() == Verb::Plan {
            while brief.add_neighbours(&roster, &args, &mut chosen) {}
        }
        self.tell_reach(&roster, &chosen, tree);
        if !chosen.is_empty() && !tree.submodules.is_empty() {
            let names = tree.submodules.join(", ");
            self.note(format!("Submodules are not checked out, so these are empty: {names}."));
        }
        Ok(Selection { roster, chosen, args, is_deleted: false })
    }

    /// A plan of some projects must not pass for one of all that the pull request changes.
    fn tell_reach(&self, roster: &Roster, chosen: &BTreeMap<String, Why>, tree: &CheckedOut) {
        let (brief, projects) = (&self.task.brief, &roster.config.projects);
        if brief.verb() != Verb::Plan || matches!(brief.work, Work::Replan(_)) {
            return;
        }
        let awaited = brief.names_projects().then(|| brief.taken_by(Work::Autoplan, roster, tree));
        let is_all_automatic = projects.iter().all(|it| it.autoplan);
        // Tracing what projects read is slow, so it is not repeated for the same answer.
        let affected = match &awaited {
            Some(awaited) if is_all_automatic => awaited.clone(),
            None if is_all_automatic && brief.follows_changes() => chosen.keys().cloned().collect(),
            _ => brief.taken_by(Work::Command, roster, tree),
        };
        let unaffected = projects.iter().filter(|it| !affected.contains(&it.name));
        let mut unaffected = Vec::from_iter(unaffected.map(ProjectConfig::status_id));
        unaffected.extend(self.vanished(roster, tree));
        self.findings.lock().reach =
            Some(Reach { awaited: awaited.map(Vec::from_iter), unaffected });
    }
}

impl Brief {
    /// The projects of an autoplan, or of a bare `plan`.
    fn taken_by(&self, work: Work, roster: &Roster, tree: &CheckedOut) -> BTreeSet<String> {
        let command = Command::new(Verb::Plan);
        let bare = Self { work, command, earlier: Vec::new(), ..self.clone() };
        let changed = tree.changed_paths();
        let matched = bare.named(&roster.config, &changed).into_iter().flatten();
        let mut all = BTreeMap::from_iter(matched.map(|it| (it.project.name, it.why)));
        let readers = bare.readers(roster, &all, tree).into_iter();
        all.extend(readers.map(|(name, file)| (name, Why::Reads(file))));
        while bare.add_neighbours(roster, &Arguments::new(), &mut all) {}
        all.into_keys().collect()
    }

    /// Those that the changed files match, or that the command or the work names.
    fn named(&self, config: &RepoConfig, changed: &[String]) -> Result<Vec<Selected>, End> {
        let again = |name: &String| match config_of(config, name) {
            Some(project) => Ok(Selected { project: project.clone(), why: Why::Remaining }),
            None => Err(format!("No project is named \"{name}\" any more.")),
        };
        let asked = self.command.target.project.as_ref();
        let is_unknown = asked.is_some_and(|name| config_of(config, name).is_none());
        let selected = match &self.work {
            Work::Autoplan => Ok(config.autoplan(changed)),
            Work::Replan(names) => names.iter().map(again).collect(),
            _ if is_unknown && self.planning.silence_no_projects => Ok(Vec::new()),
            _ => config.select(&self.command.target, changed),
        };
        selected.map_err(End::Failed)
    }

    fn names_projects(&self) -> bool {
        self.work == Work::Command && !self.command.target.is_all()
    }

    /// The one project whose destroy is asked for by its name, with the arguments.
    fn destroyed_by_name(&self) -> Option<(&str, &[String])> {
        let (name, args) = match &self.work {
            Work::Command if self.command.verb == Verb::Plan => {
                (self.command.target.project.as_ref()?, &self.command.extra_args)
            }
            Work::Replan(names) if names.len() == 1 => {
                let earlier = self.earlier.iter().find(|it| it.name == names[0])?;
                (&earlier.name, &earlier.extra_args)
            }
            _ => return None,
        };
        destroys(args).then_some((name, args))
    }

    /// Whether a plan takes in all that the changes reach. A destroy does not spread.
    fn follows_changes(&self) -> bool {
        let is_bare = self.work == Work::Command && self.command.target.is_all();
        (self.work == Work::Autoplan || is_bare)
            && self.verb() == Verb::Plan
            && !self.command.is_destroy()
    }

    fn may_add(&self, config: &RepoConfig, name: &str) -> bool {
        self.follows_changes()
            && config_of(config, name).is_some_and(|it| it.autoplan || self.work != Work::Autoplan)
    }

    /// The other projects that read a changed file, each with that file.
    fn readers(
        &self,
        roster: &Roster,
        chosen: &BTreeMap<String, Why>,
        tree: &CheckedOut,
    ) -> BTreeMap<String, String> {
        let traced = roster.config.projects.iter().filter(|project| {
            (self.planning.autoplan_modules || !project.has_when_modified)
                && !chosen.contains_key(&project.name)
                && self.may_add(&roster.config, &project.name)
        });
        let traced = BTreeSet::from_iter(traced.map(|project| project.name.clone()));
        roster.checkout.readers_of(&tree.changed, &traced)
    }

    /// Adds what belongs in one preview with the chosen: their dependants, and the plans that they
    /// rest on. A destroy takes along only other destroys. Says whether it added any.
    fn add_neighbours(
        &self,
        roster: &Roster,
        args: &Arguments,
        chosen: &mut BTreeMap<String, Why>,
    ) -> bool {
        let earlier = |name: &str| self.earlier.iter().find(|it| it.name == name);
        let is_destroy = |name: &String| args.get(name).is_some_and(|args| destroys(args));
        let count = chosen.len();
        for (project, _) in roster.checkout.listed() {
            let (name, mut needs) = (&project.name, project.needs.iter().map(|it| &it.project));
            if chosen.contains_key(name) {
                for need in needs.filter(|need| earlier(need).is_some_and(|it| it.is_pending)) {
                    chosen.entry(need.clone()).or_insert_with(|| Why::NeededBy(name.clone()));
                }
            } else if (earlier(name).is_some() || self.may_add(&roster.config, name))
                && let Some(need) = needs.find(|need| {
                    chosen.contains_key(*need) && (!is_destroy(need) || is_destroy(name))
                })
            {
                chosen.insert(name.clone(), Why::Needs(need.clone()));
            }
        }
        chosen.len() > count
    }
}

impl Earlier {
    /// What has been replaced is not replaced again, and what has been destroyed does not return.
    fn arguments(&self) -> (String, Vec<String>) {
        let stand = self.is_pending || destroys(&self.extra_args);
        (self.name.clone(), if stand { self.extra_args.clone() } else { Vec::new() })
    }
}

fn destroys(args: &[String]) -> bool {
    Command { extra_args: args.to_vec(), ..Command::default() }.is_destroy()
}

/// Makes projects again of the folders that earlier commands named with `-d`.
fn add_unlisted(config: &mut RepoConfig, earlier: &[Earlier], changed: &[String]) {
    for Earlier { name, dir, workspace, .. } in earlier {
        if config_of(config, name).is_none() {
            let (dir, workspace) = (Some(dir.clone()), Some(workspace.clone()));
            let found = config.select(&Target { project: None, dir, workspace }, changed);
            let found = found.into_iter().flatten().map(|selected| selected.project);
            let found = found.filter(|project| project.name == *name);
            config.projects.extend(found.map(|it| ProjectConfig { is_discovered: false, ..it }));
        }
    }
}
