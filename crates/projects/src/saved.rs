//! The saved preview: a signature, a version, a checksum, a manifest in JSON on one line, and then
//! each project's saved plan, just as that project would write it, so encrypted if it encrypts plans.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use purlin_backend::PREVIEW_SIGNATURE as SIGNATURE;
use purlin_model::{Need, NeedReason, PlanMode, Project, Status};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_workdir::{Ordering, Outcome, PlanRequest, edit};
use serde::{Deserialize, Serialize};

use crate::preview::{Part, status_of};
use crate::upstream::Forecast;
use crate::{Checkout, Member, Preview, ProjectEvent, Rules, order, schedule};

const VERSION: u32 = 1;
const DAMAGED: &str = "is damaged: it was cut short or changed after it was saved";

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// Planning failed somewhere, and the file holds no plans. It is written to replace an older one.
    errored: bool,
    mode: StoredMode,
    refresh: bool,
    replace: Vec<String>,
    block_ordering: bool,
    allow_deferral: bool,
    precise: bool,
    parallel_apply: bool,
    abort_on_failure: bool,
    projects: Vec<StoredProject>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredMode {
    Normal,
    Destroy,
    RefreshOnly,
}

#[derive(Serialize, Deserialize)]
struct StoredProject {
    name: String,
    dir: String,
    workspace: String,
    group: Option<i64>,
    /// Each project that it needs, and where it reads that one's state, if that is the reason.
    needs: Vec<(String, Option<String>)>,
    /// A project that was not selected has no plan, and only carries order.
    plan_bytes: Option<usize>,
}

impl Checkout {
    /// Writes a file that only its owner can read, since it holds secrets.
    pub fn save_preview(&self, preview: &Preview, path: &Path) -> Outcome<()> {
        let errored = preview.report.iter().any(|(_, status)| !status.is_success());
        let sealed = schedule::map(self, |at, _| {
            let part = preview.parts[at].lock();
            part.as_ref()
                .filter(|_| !errored)
                .map(|it| it.run.workdir.seal(&it.planned))
                .transpose()
        });
        let plans = sealed.into_iter().collect::<Outcome<Vec<_>>>()?;
        let request = &preview.request;
        let manifest = Manifest {
            errored,
            mode: match request.mode {
                PlanMode::Normal => StoredMode::Normal,
                PlanMode::Destroy => StoredMode::Destroy,
                PlanMode::RefreshOnly => StoredMode::RefreshOnly,
            },
            refresh: request.refresh,
            replace: request.replace.iter().map(ToString::to_string).collect(),
            block_ordering: request.ordering == Ordering::Block,
            allow_deferral: request.allow_deferral,
            precise: request.precise,
            parallel_apply: self.rules.parallel_apply,
            abort_on_failure: self.rules.abort_on_failure,
            projects: self
                .members
                .iter()
                .zip(&plans)
                .map(|(it, plan)| store(&it.project, plan))
                .collect(),
        };
        let mut payload =
            serde_json::to_vec(&manifest).expect("the manifest has only plain fields");
        payload.push(b'\n');
        plans.iter().flatten().for_each(|plan| payload.extend(plan));
        let checksum = blake3::hash(&payload);
        let bytes = [SIGNATURE, &VERSION.to_le_bytes(), checksum.as_bytes(), &payload].concat();
        Ok(purlin_backend::write_plan(&self.settings.root.join(path), &bytes)?)
    }

    /// Takes the projects and their order from a saved preview, and checks that each state is
    /// still the one that was planned. Of `request`, only the state options count.
    pub fn open_preview(&mut self, path: &Path, request: PlanRequest) -> Outcome<Preview> {
        self.check_environment()?;
        let unreadable = |reason: &str| {
            Diagnostic::error("Cannot read the preview")
                .detail(format!("{} {reason}.", path.display()))
                .hint("Make a new one with \"purlin plan -all -out=FILE\".")
        };
        let bytes = std::fs::read(self.settings.root.join(path));
        let bytes = bytes.map_err(|cause| unreadable(&format!("cannot be opened: {cause}")))?;
        let (manifest, plans) = decode(&bytes).map_err(|reason| unreadable(&reason))?;
        if manifest.errored {
            let error = Diagnostic::error("Cannot apply an incomplete preview");
            return Err(error.detail("Planning failed in at least one project.").into());
        }
        let request = self.adopt(manifest, request)?;

        let forecast = Arc::new(Forecast::new(&self.members, false));
        let parts: Vec<_> = self.members.iter().map(|_| Mutex::new(None)).collect();
        let mut statuses = schedule::map(self, |at, member| {
            let plan = plans.get(&member.project.name)?;
            let (run, mut kept) = (self.reader(at, &forecast), None);
            let status = self.turn(member, &run, async || {
                self.init_if_needed(member, &run, true).await?;
                let name = format!("The plan for {} in {}", member.project.name, path.display());
                let mut planned =
                    run.workdir.unseal(plan.to_vec(), name, request.state.clone()).await?;
                run.unlock(&mut planned);
                forecast.publish(at, planned.plan.clone(), &run.relay.secrets);
                Ok(status_of(&kept.insert(planned).plan))
            });
            *parts[at].lock() = kept.map(|planned| Part { run, planned });
            Some(status)
        });
        // The other plans were made to go with the one that cannot be used.
        if let Some(failed) = statuses.iter().position(|it| matches!(it, Some(Status::Failed(_)))) {
            let reason = format!(
                "the saved plan for {} cannot be applied",
                self.members[failed].project.name
            );
            for ((member, status), part) in self.members.iter().zip(&mut statuses).zip(&parts) {
                if part.lock().take().is_some() {
                    let status = status.insert(Status::Skipped(reason.clone()));
                    self.settings.watcher.event(&member.project, ProjectEvent::Ended(status));
                }
            }
        }
        Ok(Preview {
            request,
            forecast,
            report: self.report(&statuses),
            statuses,
            parts,
            is_saved: true,
        })
    }

    fn adopt(&mut self, manifest: Manifest, request: PlanRequest) -> Outcome<PlanRequest> {
        let Manifest { parallel_apply, abort_on_failure, .. } = manifest;
        self.rules = Rules { parallel_plan: true, parallel_apply, abort_on_failure };
        self.members = manifest.projects.into_iter().map(restore).collect();
        let is_missing =
            |it: &&Member| it.is_selected && !self.settings.root.join(&it.project.dir).is_dir();
        let missing = self.members.iter().filter(is_missing).map(|Member { project, .. }| {
            Diagnostic::error("Project not found")
                .detail(format!(
                    "The preview has a plan for {}, and there is no folder {}.",
                    project.name, project.dir
                ))
                .hint("Run this at the root of the repository that the preview was made in.")
        });
        let missing: Diagnostics = missing.collect();
        if !missing.is_empty() {
            return Err(missing);
        }
        order::arrange(&mut self.members)?;
        self.survey(|member| member.is_selected, false);
        // The plans hold the variables.
        self.reads_workspace_variables = false;
        let replace = manifest.replace.iter().map(|text| edit::parse_instance(text));
        Ok(PlanRequest {
            mode: match manifest.mode {
                StoredMode::Normal => PlanMode::Normal,
                StoredMode::Destroy => PlanMode::Destroy,
                StoredMode::RefreshOnly => PlanMode::RefreshOnly,
            },
            refresh: manifest.refresh,
            replace: replace.collect::<Result<_, _>>()?,
            ordering: if manifest.block_ordering { Ordering::Block } else { Ordering::Instance },
            allow_deferral: manifest.allow_deferral,
            precise: manifest.precise,
            ..request
        })
    }
}

fn store(project: &Project, plan: &Option<Vec<u8>>) -> StoredProject {
    let need = |need: &Need| match &need.reason {
        NeedReason::DependsOn => (need.project.clone(), None),
        NeedReason::RemoteState(place) => (need.project.clone(), Some(place.clone())),
    };
    StoredProject {
        name: project.name.clone(),
        dir: project.dir.clone(),
        workspace: project.workspace.clone(),
        group: project.group,
        needs: project.needs.iter().map(need).collect(),
        plan_bytes: plan.as_ref().map(Vec::len),
    }
}

fn restore(stored: StoredProject) -> Member {
    let StoredProject { name, dir, workspace, group, needs, plan_bytes } = stored;
    let need = |(project, place): (String, Option<String>)| Need {
        project,
        reason: place.map_or(NeedReason::DependsOn, NeedReason::RemoteState),
    };
    let needs = needs.into_iter().map(need).collect();
    let project = Project { name, dir, workspace, group, needs, ..Project::default() };
    Member { project, is_selected: plan_bytes.is_some(), ..Member::default() }
}

type Plans<'a> = std::collections::BTreeMap<String, &'a [u8]>;

fn decode(bytes: &[u8]) -> Result<(Manifest, Plans<'_>), String> {
    if purlin_backend::is_plan_file(bytes) && !bytes.starts_with(SIGNATURE) {
        return Err(
            "is the plan of one root module, which is applied in its folder, without -all".into()
        );
    }
    let rest = bytes.strip_prefix(SIGNATURE).ok_or("is not a preview saved by Purlin")?;
    let (version, rest) = rest.split_first_chunk().ok_or(DAMAGED)?;
    let version = u32::from_le_bytes(*version);
    if version != VERSION {
        return Err(format!("has format version {version}, and this Purlin reads only {VERSION}"));
    }
    let (checksum, payload) = rest.split_first_chunk::<32>().ok_or(DAMAGED)?;
    if blake3::hash(payload) != *checksum {
        return Err(DAMAGED.into());
    }
    let end = payload.iter().position(|&byte| byte == b'\n').ok_or(DAMAGED)?;
    let manifest: Manifest = serde_json::from_slice(&payload[..end]).map_err(|_| DAMAGED)?;
    let (mut rest, mut plans) = (&payload[end + 1..], Plans::new());
    for project in &manifest.projects {
        if purlin_atlantis::inside(&project.dir).as_ref() != Some(&project.dir) {
            return Err("names a folder outside the repository".into());
        }
        if let Some(length) = project.plan_bytes {
            plans.insert(project.name.clone(), rest.split_off(..length).ok_or(DAMAGED)?);
        }
    }
    Ok((manifest, plans))
}
