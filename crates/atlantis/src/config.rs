//! Each project's effective configuration: the repository's file, within the server's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use purlin_syntax::{Diagnostic, Diagnostics, Sources};
use serde::{Deserialize, Serialize};
use serde_saphyr::Spanned;

use crate::repo_file::{Entry, NAMES, RepoFile, Whole, those_set};
use crate::repos::no_effect;
use crate::tree::{DEFAULT_WORKSPACE, Ignored, Tree, default_name, duplicate_project};
use crate::workflow::DEFAULT_WORKFLOW;
use crate::workflow_file::{has_policy_stage, unquote_commands, workflows};
use crate::yaml::Case;
use crate::{LockMode, Planning, RepoRules, Requirement, Workflow, makes_a_project};

const WHEN_MODIFIED: [&str; 5] =
    ["**/*.tf*", "**/*.tofu", "**/*.tofu.json", "**/terragrunt.hcl", "**/.terraform.lock.hcl"];

/// The projects of one tree, for pull requests into one branch.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RepoConfig {
    /// Those that are listed, and then those that were discovered.
    pub projects: Vec<ProjectConfig>,
    pub automerge: bool,
    pub parallel_plan: bool,
    pub parallel_apply: bool,
    pub abort_on_execution_order_fail: bool,
    pub warnings: Vec<String>,
    /// What a folder gets that the file does not list.
    pub(crate) unlisted: ProjectConfig,
    pub(crate) folders: Vec<String>,
    pub(crate) ignored: Vec<String>,
    pub(crate) autoplan_file_list: Vec<String>,
    pub(crate) restrict_file_list: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ProjectConfig {
    /// Unique: the name that it was given, or else [`default_name`].
    pub name: String,
    pub is_named: bool,
    pub dir: String,
    pub workspace: String,
    /// It is not listed, so it may yet turn out to be a child module.
    pub is_discovered: bool,
    /// It is listed, but its folder is not there.
    pub is_missing: bool,
    pub autoplan: bool,
    pub when_modified: Vec<String>,
    /// The patterns are the project's own, and not the defaults.
    pub has_when_modified: bool,
    pub group: Option<i64>,
    pub depends_on: Vec<String>,
    pub workflow: Workflow,
    pub plan_requirements: Vec<Requirement>,
    pub apply_requirements: Vec<Requirement>,
    pub import_requirements: Vec<Requirement>,
    pub locks: LockMode,
    pub delete_source_branch_on_merge: bool,
    pub terraform_version: Option<String>,
    pub terraform_distribution: Option<String>,
}

impl RepoConfig {
    /// Call it after the pre-workflow hooks, which may write the file.
    pub fn read(
        root: &Path,
        rules: &RepoRules,
        planning: &Planning,
        base_branch: &str,
        sources: &Sources,
    ) -> Result<Self, Diagnostics> {
        let names = rules.repo_config_file.as_deref().map_or(NAMES.to_vec(), |name| vec![name]);
        let file = RepoFile::<Whole>::first_of(&names, root, sources)?;
        let mut tree = Tree::new(root, makes_a_project);
        let content = file.as_ref().map(|file| &file.content);
        let mut config = Self {
            projects: Vec::new(),
            automerge: content.and_then(|it| it.automerge).unwrap_or(planning.automerge),
            parallel_plan: content
                .and_then(|it| it.parallel_plan)
                .unwrap_or(planning.parallel_plan),
            parallel_apply: content
                .and_then(|it| it.parallel_apply)
                .unwrap_or(planning.parallel_apply),
            abort_on_execution_order_fail: content
                .is_some_and(|it| it.abort_on_execution_order_fail == Some(true)),
            warnings: Vec::new(),
            unlisted: ProjectConfig::from_rules(rules),
            folders: tree.folders()?.to_vec(),
            ignored: Vec::new(),
            autoplan_file_list: planning.autoplan_file_list.clone(),
            restrict_file_list: planning.restrict_file_list,
        };
        let mut mode = planning.autodiscover_mode;
        // Also those for other branches, which must not come back as discovered.
        let mut listed = BTreeSet::new();
        if let Some(file) = &file {
            config.take_defaults(file, rules);
            listed = config.add_entries(file, rules, base_branch, root, &mut tree)?;
            if let Some(keys) = &file.content.autodiscover {
                (mode, config.ignored) = (keys.mode.unwrap_or(mode), keys.ignored(&file.document)?);
            }
        }
        if let Some(servers) = &rules.autodiscover {
            (mode, config.ignored) = servers.clone();
        }
        if mode.discovers(file.as_ref().is_some_and(|file| !file.entries().is_empty())) {
            config.discover(&listed);
        }
        if planning.disable_repo_locking {
            for project in config.projects.iter_mut().chain([&mut config.unlisted]) {
                project.locks = LockMode::Disabled;
            }
        }
        Ok(config)
    }

    /// Takes what the file says of all its projects, and names what has no effect.
    fn take_defaults(&mut self, file: &RepoFile<Whole>, rules: &RepoRules) {
        let (content, name) = (&file.content, file.document.name());
        let mut allows = |key: &str| {
            let allows = rules.allows(key);
            self.warnings.extend((!allows).then(|| {
                format!("{key} in {name} has no effect: the server's allowed_overrides lack it.")
            }));
            allows
        };
        if let Some(deletes) = content.delete_source_branch_on_merge
            && deletes != self.unlisted.delete_source_branch_on_merge
            && allows("delete_source_branch_on_merge")
        {
            self.unlisted.delete_source_branch_on_merge = deletes;
        }
        if let Some(mode) = content.repo_locks.as_ref().map(|it| it.mode.unwrap_or_default())
            && mode != self.unlisted.locks
            && allows("repo_locks")
        {
            self.unlisted.locks = mode;
        }

        let any = |key: fn(&Entry<Whole>) -> bool| file.entries().iter().any(key);
        let has_stage = has_policy_stage(content.workflows.as_ref());
        let is_silenced = content.silence_pr_comments.is_some();
        let unused = those_set([
            ("policies", content.policies.is_some()),
            ("policy_check", has_stage || any(|it| it.policy_check.is_some())),
            ("custom_policy_check", any(|it| it.custom_policy_check.is_some())),
            ("silence_pr_comments", is_silenced || any(|it| it.silence_pr_comments.is_some())),
            ("allowed_regexp_prefixes", content.allowed_regexp_prefixes.is_some()),
            ("emoji_reaction", content.emoji_reaction.is_some()),
        ]);
        self.warnings.extend(no_effect(&file.document, &unused));
        let engine = those_set([
            ("terraform_version", any(|it| it.terraform_version.is_some())),
            ("terraform_distribution", any(|it| it.terraform_distribution.is_some())),
        ]);
        self.warnings.extend((!engine.is_empty()).then(|| {
            format!("Purlin's own engine runs every project, whatever its {}.", engine.join(" or "))
        }));
        if file.defines_workflow(DEFAULT_WORKFLOW) && any(|it| it.workflow.is_none()) {
            self.warnings.push(format!(
                "The workflow default in {name} is used only by the projects that name it."
            ));
        }
    }

    /// Returns the folders of all entries, whatever their branch.
    fn add_entries(
        &mut self,
        file: &RepoFile<Whole>,
        rules: &RepoRules,
        base_branch: &str,
        root: &Path,
        tree: &mut Tree<'_>,
    ) -> Result<BTreeSet<String>, Diagnostics> {
        let reader = Reader { file, rules, workflows: own_workflows(file, rules)? };
        let (mut listed, mut names) = (BTreeSet::new(), BTreeSet::new());
        let mut problems = Diagnostics::new();
        for entry in file.entries() {
            let Some((dirs, workspace)) = problems.take(tree.locate(file, entry)) else { continue };
            listed.extend(dirs.iter().cloned());
            let branch = entry.branch.as_ref().map(|it| file.document.regex(it, Case::Matters));
            let Some(branch) = problems.take(branch.transpose()) else { continue };
            if branch.is_some_and(|branch| !branch.is_match(base_branch)) {
                continue;
            }
            let Some(shared) = problems.take(reader.project(entry, &self.unlisted)) else {
                continue;
            };
            for dir in dirs {
                let mut project = shared.at(&dir, workspace.unwrap_or(DEFAULT_WORKSPACE));
                project.name = entry.name.as_ref().map_or(project.name, |it| it.value.clone());
                project.is_missing = !root.join(&dir).is_dir();
                if !names.insert(project.name.clone()) {
                    let place = entry.name.as_ref().unwrap_or(&entry.dir);
                    problems.push(duplicate_project(&project.name).at(file.span(place)));
                }
                self.projects.push(project);
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        let is_for_other_branches =
            |name: &str| file.entries().iter().flat_map(|it| &it.name).any(|it| it.value == name);
        for project in &mut self.projects {
            let unknown = project.depends_on.extract_if(.., |name| !names.contains(name));
            self.warnings.extend(unknown.filter(|name| !is_for_other_branches(name)).map(|name| {
                format!("{} depends on \"{name}\", but no project has that name.", project.name)
            }));
        }
        Ok(listed)
    }

    fn discover(&mut self, listed: &BTreeSet<String>) {
        let ignored = Ignored::new(&self.ignored);
        let names = BTreeSet::from_iter(self.projects.iter().map(|it| it.name.clone()));
        for dir in &self.folders {
            if listed.contains(dir)
                || ignored.contains(dir)
                || dir.split('/').any(|it| it == "modules")
            {
                continue;
            }
            match names.contains(dir) {
                false => self.projects.push(self.unlisted.at(dir, DEFAULT_WORKSPACE)),
                true => self.warnings.push(format!(
                    "The folder {dir} is not discovered, since a listed project has its name."
                )),
            }
        }
    }
}

fn own_workflows(
    file: &RepoFile<Whole>,
    rules: &RepoRules,
) -> Result<BTreeMap<String, Workflow>, Diagnostic> {
    let keys = file.content.workflows.as_ref();
    if keys.is_some_and(|all| !all.is_empty()) && rules.allow_custom_workflows != Some(true) {
        return Err(Diagnostic::error("Custom workflows are not allowed")
            .detail(format!("{} defines workflows.", file.document.name()))
            .hint("The server's repos.yaml needs \"allow_custom_workflows: true\"."));
    }
    let mut all = workflows(keys, &file.document)?;
    if file.content.version.as_ref().is_some_and(|version| version.value == "2") {
        let unquoted = all.values_mut().try_for_each(unquote_commands);
        unquoted.map_err(|reason| file.document.invalid().detail(reason))?;
    }
    Ok(all)
}

struct Reader<'a> {
    file: &'a RepoFile<Whole>,
    rules: &'a RepoRules,
    workflows: BTreeMap<String, Workflow>,
}

impl Reader<'_> {
    /// All but its place and name.
    fn project(
        &self,
        entry: &Entry<Whole>,
        base: &ProjectConfig,
    ) -> Result<ProjectConfig, Diagnostic> {
        self.check_overrides(entry)?;
        let base = base.clone();
        let locks = match (&entry.repo_locks, entry.repo_locking, base.locks) {
            (Some(locks), ..) => locks.mode.unwrap_or_default(),
            (None, Some(false), _) => LockMode::Disabled,
            (None, Some(true), LockMode::Disabled) => LockMode::OnPlan,
            (None, _, inherited) => inherited,
        };
        let version = entry.terraform_version.as_deref();
        let depends_on = entry.depends_on.iter().flatten().map(|name| name.value.clone());
        Ok(ProjectConfig {
            is_named: entry.name.is_some(),
            is_discovered: false,
            autoplan: entry.autoplan.as_ref().and_then(|it| it.enabled).unwrap_or(true),
            when_modified: entry
                .when_modified()
                .unwrap_or_else(|| WHEN_MODIFIED.map(Into::into).into()),
            has_when_modified: entry.when_modified().is_some(),
            group: entry.execution_order_group,
            depends_on: BTreeSet::from_iter(depends_on).into_iter().collect(),
            workflow: entry.workflow.as_ref().map_or(Ok(base.workflow), |it| self.workflow(it))?,
            plan_requirements: entry.plan_requirements.clone().unwrap_or(base.plan_requirements),
            apply_requirements: entry.apply_requirements.clone().unwrap_or(base.apply_requirements),
            import_requirements: entry
                .import_requirements
                .clone()
                .unwrap_or(base.import_requirements),
            locks,
            delete_source_branch_on_merge: (entry.delete_source_branch_on_merge)
                .unwrap_or(base.delete_source_branch_on_merge),
            terraform_version: version.map(|it| it.trim_start_matches('v').to_owned()),
            terraform_distribution: entry.terraform_distribution.clone(),
            ..base
        })
    }

    fn check_overrides(&self, entry: &Entry<Whole>) -> Result<(), Diagnostic> {
        let mut keys = those_set([
            ("workflow", entry.workflow.is_some()),
            ("plan_requirements", entry.plan_requirements.is_some()),
            ("apply_requirements", entry.apply_requirements.is_some()),
            ("import_requirements", entry.import_requirements.is_some()),
            ("delete_source_branch_on_merge", entry.delete_source_branch_on_merge.is_some()),
            ("repo_locking", entry.repo_locking.is_some()),
            ("repo_locks", entry.repo_locks.is_some()),
        ]);
        keys.retain(|key| !self.rules.allows(key));
        if keys.is_empty() {
            return Ok(());
        }
        let keys = keys.join(", ");
        Err(Diagnostic::error("Override not allowed")
            .at(self.file.span(&entry.dir))
            .detail(format!("This project may not set {keys}."))
            .hint(format!("The server's repos.yaml needs \"allowed_overrides: [{keys}]\".")))
    }

    fn workflow(&self, given: &Spanned<String>) -> Result<Workflow, Diagnostic> {
        let name = &given.value;
        let error = |summary| Diagnostic::error(summary).at(self.file.span(given));
        match self.workflows.get(name) {
            Some(own) => Ok(own.clone()),
            None if !self.rules.allows_workflow(name) => Err(error("Workflow not allowed")
                .detail(format!("\"{name}\" is not among the server's allowed_workflows."))),
            None => self.rules.server_workflow(name).ok_or_else(|| {
                error("Unknown workflow")
                    .detail(format!("Neither this file nor the server defines \"{name}\"."))
                    .suggest(name, self.workflows.keys())
            }),
        }
    }
}

impl ProjectConfig {
    /// Its part of a status's name.
    pub fn status_id(&self) -> String {
        if self.is_named { self.name.clone() } else { format!("{}/{}", self.dir, self.workspace) }
    }

    /// The name of `$PLANFILE`.
    pub fn plan_file(&self) -> String {
        self.file_stem() + ".tfplan"
    }

    /// The name of `$SHOWFILE`.
    pub fn show_file(&self) -> String {
        self.file_stem() + ".json"
    }

    pub(crate) fn file_stem(&self) -> String {
        match self.is_named {
            true => format!("{}-{}", self.name.replace('/', "::"), self.workspace),
            false => self.workspace.clone(),
        }
    }

    pub(crate) fn at(&self, dir: &str, workspace: &str) -> Self {
        let name = default_name(dir, workspace);
        Self { name, dir: dir.to_owned(), workspace: workspace.to_owned(), ..self.clone() }
    }

    fn from_rules(rules: &RepoRules) -> Self {
        Self {
            is_discovered: true,
            autoplan: true,
            workflow: rules.server_workflow(rules.workflow_name()).unwrap_or_default(),
            plan_requirements: rules.plan_requirements.clone().unwrap_or_default(),
            apply_requirements: rules.apply_requirements.clone().unwrap_or_default(),
            import_requirements: rules.import_requirements.clone().unwrap_or_default(),
            locks: rules.locks(),
            delete_source_branch_on_merge: rules.delete_source_branch_on_merge == Some(true),
            ..Self::default()
        }
    }
}
