//! What the forge says of a pull request just before a job runs, and what an apply may then do.

use std::collections::VecDeque;

use purlin_atlantis::{Requirement, Review, Standing, Verb};
use purlin_forge::{self as forge, Forge, GitCredentials, Mergeable, Pull, PullId, PullState};

use super::forges::Connection;
use super::held::Held;
use super::rights;
use super::store::records::{Batch, Clearance, Job, Plan, Project};

/// A part that the forge refuses to tell fails only the requirements that need it.
pub(super) struct Facts {
    pub pull: Pull,
    pub login: GitCredentials,
    pub mergeable: Mergeable,
    /// Why whoever merged it may not have it applied.
    pub bar: Option<String>,
    reviews: Result<Vec<Review>, String>,
    base_tip: Option<String>,
}

/// What an apply is to do.
#[derive(Default)]
pub(super) struct Choice {
    pub batches: VecDeque<Batch>,
    /// Why each of the other projects that it names is left out.
    pub refusals: Vec<String>,
    /// One of those might pass once the forge knows whether it would merge.
    pub is_undecided: bool,
}

pub(super) async fn read(
    forge: &Connection,
    key: &PullId,
    job: &Job,
    apply_status: &str,
) -> forge::Result<Facts> {
    let (api, verb) = (&*forge.api, job.verb());
    let pull = api.pull(key).await?;
    let is_open = pull.state == PullState::Open;
    let mergeable = async {
        if is_open { api.mergeable(&pull, apply_status).await } else { Ok(Mergeable::Yes) }
    };
    // A merge moves the base itself.
    let base_tip = async {
        match is_open && verb == Verb::Apply {
            true => api.branch_tip(&key.repo, &pull.base_branch).await,
            false => Ok(None),
        }
    };
    let (login, reviews, mergeable, base_tip) =
        tokio::join!(api.git_credentials(&key.repo), reviews(api, key), mergeable, base_tip);
    let mergeable = lasting(mergeable)?.unwrap_or_else(Mergeable::No);
    let bar = match job.request.is_by_merge {
        true => rights::bar_on_merger(forge, &pull).await?,
        false => None,
    };
    Ok(Facts {
        bar,
        login: login?,
        reviews: lasting(reviews)?,
        mergeable,
        base_tip: base_tip?,
        pull,
    })
}

pub(super) async fn reviews(api: &dyn Forge, key: &PullId) -> forge::Result<Vec<Review>> {
    let mut reviews = Vec::new();
    for approval in api.approvals(key).await? {
        reviews.push(Review {
            can_write: api.can_write(&key.repo, &approval.author).await?,
            user: approval.author,
            commit: approval.commit.unwrap_or_default(),
        });
    }
    Ok(reviews)
}

/// Keeps as text an error that would come again.
pub(super) fn lasting<T>(result: forge::Result<T>) -> forge::Result<Result<T, String>> {
    match result {
        Err(cause) if cause.is_passing() => Err(cause),
        other => Ok(other.map_err(|cause| cause.to_string())),
    }
}

impl Facts {
    /// Of the head, or of what a plan was made from.
    pub(super) fn standing<'a>(&'a self, plan: Option<&'a Plan>) -> Standing<'a> {
        Standing {
            author: &self.pull.author,
            commit: plan.map_or(&self.pull.head_commit, |it| &it.commits.head),
            reviews: self.reviews.as_deref().unwrap_or_default(),
            unmergeable: match &self.mergeable {
                Mergeable::Yes => None,
                Mergeable::No(why) => Some(why),
                Mergeable::Unknown => Some("the forge has not yet worked it out"),
            },
            has_diverged: plan.is_some_and(|it| has_diverged(it, self.base_tip.as_ref())),
        }
    }

    fn unmet(&self, project: &Project, plan: &Plan) -> Vec<String> {
        let (standing, requirements) = (self.standing(Some(plan)), &project.ran.apply_requirements);
        let mut unmet = standing.unmet(requirements);
        if let Err(cause) = &self.reviews
            && requirements.contains(&Requirement::Approved)
        {
            unmet.push(format!("Approvals cannot be counted: {cause}."));
        }
        unmet
    }
}

fn has_diverged(Plan { commits, .. }: &Plan, base_tip: Option<&String>) -> bool {
    commits.has_diverged || base_tip.is_some_and(|tip| *tip != commits.base)
}

/// The first requirement that a merge would leave unmet. Whether it is mergeable, the forge checks.
pub(super) fn unmet_before_merge(held: &Held<'_>) -> Option<String> {
    let (pull, round) = (held.it.pull.as_ref()?, &held.it.round);
    let Clearance { reviews, base_tip } = &held.it.clearance;
    round.projects.iter().filter(|it| !it.is_done()).find_map(|project| {
        let plan = project.plan.as_ref()?;
        let standing = Standing {
            author: &pull.author,
            commit: &plan.commits.head,
            reviews: if round.owes_dismissal { &[] } else { reviews },
            unmergeable: None,
            has_diverged: has_diverged(plan, base_tip.as_ref()),
        };
        standing.unmet(&project.ran.apply_requirements).into_iter().next()
    })
}

/// A plan's own list is its run's word, and may be older than the server's `repos.yaml`.
pub(super) fn add_fixed_requirements(held: &mut Held<'_>) -> crate::error::Result<()> {
    let rules = held.hub.rules(held.hub.forge(held.it.forge)?, &held.it.key.repo);
    let fixed = rules.fixed_apply_requirements();
    for project in &mut held.it.round.projects {
        project.ran.apply_requirements.retain(|it| !fixed.contains(it));
        project.ran.apply_requirements.extend(fixed);
    }
    Ok(())
}

/// Picks the plans that an apply names and that meet their requirements.
pub(super) fn choose(held: &Held<'_>, job: &Job, facts: &Facts) -> Choice {
    let (target, mut choice) = (&job.request.command.target, Choice::default());
    let named = held.it.round.projects.iter().filter(|it| {
        target.is_all() || target.matches_place(it.name(), &it.ran.dir, &it.ran.workspace)
    });
    for project in named {
        let name = project.name();
        let unmet = match &project.plan {
            None if project.is_done() => continue,
            None => vec!["It has no plan that can be applied. Plan it again.".into()],
            Some(plan) if plan.at > job.asked_at => {
                vec!["Its plan is newer than the command. Read it, and apply again.".into()]
            }
            Some(_) if project.ran.is_deleted && target.project.is_none() => {
                vec![format!("Its folder is deleted, so only \"apply -p {name}\" destroys it.")]
            }
            Some(_)
                if held.it.round.owes_dismissal
                    && project.ran.apply_requirements.contains(&Requirement::Approved) =>
            {
                vec!["It must be approved again, once earlier approvals are discarded.".into()]
            }
            Some(plan) => {
                choice.is_undecided |= facts.mergeable == Mergeable::Unknown
                    && project.ran.apply_requirements.contains(&Requirement::Mergeable);
                facts.unmet(project, plan)
            }
        };
        let Some(plan) = project.plan.as_ref().filter(|_| unmet.is_empty()) else {
            choice.refusals.push(format!("{name}: {}", unmet.join(" ")));
            continue;
        };
        match choice.batches.back_mut().filter(|it| it.tree == plan.job) {
            Some(batch) => batch.names.push(name.to_owned()),
            None => {
                choice
                    .batches
                    .push_back(Batch { tree: plan.job.clone(), names: vec![name.into()] });
            }
        }
    }
    choice
}
