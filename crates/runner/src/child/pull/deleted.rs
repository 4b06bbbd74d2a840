//! Projects whose folders a pull request deletes, and whose objects would be left behind.

use std::collections::BTreeSet;
use std::fs;

use purlin_atlantis::{RepoConfig, Target, Why};

use super::checkout::is_configuration;
use super::roster::{Arguments, Roster, config_of};
use super::select::Selection;
use super::{Session, cannot};
use crate::folders::remove;
use crate::pull::End;
use crate::pull::wire::{BASE, Call, CheckedOut};

impl Session {
    /// Those that the pull request takes the last configuration file out of.
    pub(super) fn emptied_folders(&self, tree: &CheckedOut) -> BTreeSet<String> {
        let files = tree.changed.iter().filter(|(path, _)| is_configuration(path));
        let folders = files.map(|(path, _)| path.rsplit_once('/').map_or(".", |(dir, _)| dir));
        let is_empty = |dir: &&str| {
            let mut entries = fs::read_dir(self.root.join(dir)).into_iter().flatten().flatten();
            !entries.any(|entry| is_configuration(&entry.file_name().to_string_lossy()))
        };
        BTreeSet::from_iter(folders).into_iter().filter(is_empty).map(str::to_owned).collect()
    }

    pub(super) fn warn_of_deleted(&self, head: &Roster, emptied: &BTreeSet<String>) {
        match self.orphans(head, emptied) {
            Ok(found) => found.into_iter().flat_map(|(_, names)| names).for_each(|name| {
                self.note(format!(
                    "The project {name} is deleted, and no other uses its state, so its resources \
                     would be orphaned. To destroy them, run \"plan -p {name} -- -destroy\" and \
                     then \"apply -p {name}\"."
                ));
            }),
            Err(_) => self.note(
                "A folder is deleted, and the base branch's projects cannot be read. Check that \
                 no resources would be orphaned."
                    .to_owned(),
            ),
        }
    }

    /// The projects that have a status on this commit, and that no comment could plan any more.
    pub(super) fn vanished(&self, head: &Roster, tree: &CheckedOut) -> Vec<String> {
        let changed = tree.changed_paths();
        let is_folder = |id: &str| {
            let Some((dir, workspace)) = id.rsplit_once('/') else { return false };
            let target =
                Target { project: None, dir: Some(dir.into()), workspace: Some(workspace.into()) };
            let mut found = head.config.select(&target, &changed).into_iter().flatten();
            found.any(|it| it.project.status_id() == id) && self.root.join(dir).is_dir()
        };
        let listed = BTreeSet::from_iter(head.config.projects.iter().map(|it| it.status_id()));
        let mut ids: Vec<String> = self.line.call(&Call::StatusIds, &[]).unwrap_or_default();
        ids.retain(|id| !listed.contains(id) && !is_folder(id));
        if ids.is_empty() {
            return ids;
        }
        // A deleted project that has objects can still be destroyed.
        let Ok(orphans) = self.orphans(head, &self.emptied_folders(tree)) else {
            return Vec::new();
        };
        if let Some((base, names)) = &orphans {
            let orphans = names.iter().filter_map(|name| config_of(base, name));
            orphans.for_each(|orphan| ids.retain(|id| *id != orphan.status_id()));
        }
        ids
    }

    /// Puts the base branch's tree in the place of the head's.
    pub(super) fn select_deleted(
        &self,
        name: &str,
        destroy: &[String],
        head: &Roster,
        emptied: &BTreeSet<String>,
    ) -> Result<Selection, End> {
        let found = self.orphans(head, emptied)?;
        let Some((config, _)) = found.filter(|(_, names)| names.iter().any(|it| it == name)) else {
            return Err(End::Failed(format!(
                "No project is named \"{name}\", and no deleted one of that name would leave \
                 resources behind."
            )));
        };
        remove(&self.root)
            .and_then(|()| fs::rename(self.task.own.join(BASE), &self.root))
            .map_err(cannot("use the base branch's tree"))?;
        let args = Arguments::from([(name.to_owned(), destroy.to_vec())]);
        let mut roster = self.roster(&self.root, config, &args);
        roster.arrange(&[name.to_owned()].into())?;
        let chosen = [(name.to_owned(), Why::Asked)].into();
        Ok(Selection { roster, chosen, args, is_deleted: true })
    }

    /// The base branch's configuration, and those of its projects that would leave objects behind.
    fn orphans(
        &self,
        head: &Roster,
        emptied: &BTreeSet<String>,
    ) -> Result<Option<(RepoConfig, Vec<String>)>, End> {
        let root = self.task.own.join(BASE);
        if emptied.is_empty() || !root.is_dir() {
            return Ok(None);
        }
        let Roster { checkout, config } =
            self.roster(&root, self.read_config(&root)?, &Arguments::new());
        let in_use = BTreeSet::from_iter(head.checkout.listed().map(|it| self.state_of(it)));
        let orphans = checkout.listed().filter(|listed @ (project, _)| {
            emptied.contains(&project.dir)
                && !in_use.contains(&self.state_of(*listed))
                && checkout.objects_of(&project.name) != Some(0)
        });
        Ok(Some((config, orphans.map(|(project, _)| project.name.clone()).collect())))
    }
}
