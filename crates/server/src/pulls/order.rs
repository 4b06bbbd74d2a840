//! What a worker's runner is given for a job.

use purlin_atlantis::PullFacts;
use purlin_forge::{Mergeable, Pull};
use purlin_runner::pull::{self, Brief, Earlier, ForgeLogin, Remote, Tree, Work};

use super::Hub;
use super::gates::Facts;
use super::store::records::{Job, Phase, Record};
use crate::error::{Error, Result};
use crate::store::artifacts::Artifact;

/// A recovery has no `facts`, since it must not depend on the forge.
pub(super) async fn order(
    hub: &Hub,
    record: &Record,
    job: &Job,
    facts: Option<&Facts>,
) -> Result<Option<pull::Job>> {
    let Some(pull) = &record.pull else { return Ok(None) };
    let (work, tree) = match (job.batches.front(), facts) {
        (Some(batch), _) => {
            let work = if job.phase == Phase::Recovering { Work::Recover } else { Work::Apply };
            let stored = Artifact::Bundle.get(&hub.db, &batch.tree).await?;
            (work(batch.names.clone()), Tree::Stored(stored))
        }
        (None, Some(Facts { login, .. })) => {
            let remote = Remote {
                url: pull.clone_url.clone(),
                login: Some((login.user.clone(), login.password.clone())),
                head_ref: pull.head_ref.clone(),
                head_commit: job.shown.commit.clone(),
                base_branch: pull.base_branch.clone(),
            };
            (job.request.work.clone(), Tree::Git(remote))
        }
        (None, None) => return Ok(None),
    };
    let earlier = record.round.projects.iter().map(|it| Earlier {
        name: it.name().to_owned(),
        dir: it.ran.dir.clone(),
        workspace: it.ran.workspace.clone(),
        extra_args: it.ran.extra_args.clone(),
        is_pending: !it.is_done(),
    });
    let brief = Brief {
        work,
        command: job.request.command.clone(),
        facts: pull_facts(pull, job, facts),
        rules: hub.rules(hub.forge(record.forge)?, &record.key.repo),
        planning: hub.settings.planning.clone(),
        earlier: earlier.collect(),
    };
    Ok(Some(pull::Job { pull_id: record.id.clone(), brief, tree }))
}

/// A fork gets none: its plan could show a stranger any repository that the bot can read.
pub(super) async fn login_for_modules(hub: &Hub, record: &Record) -> Result<Option<ForgeLogin>> {
    let pull = record.pull.as_ref().filter(|it| hub.settings.write_git_creds && !it.is_fork);
    let site = pull.and_then(|it| it.clone_url.strip_suffix(&format!("/{}.git", it.id.repo)));
    let Some(site) = site else { return Ok(None) };
    let login = hub.forge(record.forge)?.api.git_credentials(&record.key.repo).await;
    let login = login
        .map_err(|cause| Error::Conflict(format!("The forge gave no credentials: {cause}.")))?;
    Ok(Some(ForgeLogin { site: site.to_owned(), user: login.user, password: login.password }))
}

fn pull_facts(pull: &Pull, job: &Job, facts: Option<&Facts>) -> PullFacts {
    let split = |repo: &str| {
        let (owner, name) = repo.rsplit_once('/').unwrap_or_default();
        (owner.to_owned(), name.to_owned())
    };
    let (base_repo_owner, base_repo_name) = split(&pull.id.repo);
    let (head_repo_owner, head_repo_name) = split(pull.head_repo.as_deref().unwrap_or_default());
    PullFacts {
        base_repo_owner,
        base_repo_name,
        base_branch: pull.base_branch.clone(),
        head_repo_owner,
        head_repo_name,
        head_branch: pull.head_branch.clone(),
        head_commit: job.shown.commit.clone(),
        url: pull.url.clone(),
        author: pull.author.clone(),
        user: job.request.by.clone(),
        number: pull.id.number,
        is_approved: facts.is_some_and(|it| it.standing(None).is_approved()),
        is_mergeable: facts.is_some_and(|it| it.mergeable == Mergeable::Yes),
    }
}
