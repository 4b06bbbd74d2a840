//! Finds out why GitHub calls a pull request blocked, which it does not say.

use purlin_net::Method;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::GitHub;
use crate::endpoint::{Endpoint, found, rate_limit};
use crate::wire::Outcome;
use crate::{Error, Mergeable, Pull, Result, Status, StatusState, rules};

/// The REST API cannot tell whether reviews, with code owners' among them, are enough.
const REVIEW_DECISION: &str = "query($owner: String!, $name: String!, $number: Int!) { \
    repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewDecision } } }";

#[derive(Default)]
struct Required {
    checks: Vec<String>,
    has_reviews: bool,
}

impl GitHub {
    pub(super) async fn mergeable_but_for(
        &self,
        pull: &Pull,
        apply_status: &str,
    ) -> Result<Mergeable> {
        let repo = self.repo(&pull.id.repo).await?;
        let required = required(&repo, &pull.base_branch).await?;
        match self.review_decision(pull).await?.as_deref() {
            Some("APPROVED") => {}
            None if !required.has_reviews => {}
            Some("CHANGES_REQUESTED") => return rules::blocked(rules::REJECTED),
            _ => return rules::blocked(rules::UNAPPROVED),
        }
        let mut results = statuses(&repo, &pull.head_commit).await?;
        results.extend(check_runs(&repo, &pull.head_commit).await?);
        // GitHub ignores case in the name of a status.
        let has_passed = |name: &String| {
            let is_named = |it: &&Status| it.name.eq_ignore_ascii_case(name);
            let mut results = results.iter().filter(is_named).peekable();
            results.peek().is_some() && results.all(|it| it.state == StatusState::Success)
        };
        let unmet: Vec<_> = required.checks.iter().filter(|name| !has_passed(name)).collect();
        let own = apply_status.to_ascii_lowercase();
        match unmet.iter().find(|name| !rules::is_excused(&name.to_ascii_lowercase(), &own)) {
            Some(name) => rules::blocked_by_check(name),
            None if unmet.is_empty() => rules::blocked("a rule of its base branch blocks it"),
            None => Ok(Mergeable::Yes),
        }
    }

    async fn review_decision(&self, pull: &Pull) -> Result<Option<String>> {
        let (owner, name) = pull.id.repo.split_once('/').unwrap_or_default();
        let variables = json!({"owner": owner, "name": name, "number": pull.id.number});
        let graphql = self.signed_in(&self.graphql, &pull.id.repo).await?;
        let query = json!({"query": REVIEW_DECISION, "variables": variables});
        let reply = graphql.send(Method::POST, Some(query)).await?;
        // Its errors come with the status 200.
        let answer: Json = graphql.read(&reply)?;
        let (error, message) = (&answer["errors"][0], graphql.message(&reply));
        let text = format!("GitHub does not say whether the reviews are enough: {message}");
        match (
            answer.pointer("/data/repository/pullRequest/reviewDecision"),
            error["type"].as_str(),
        ) {
            (Some(decision), _) if error.is_null() => Ok(decision.as_str().map(Into::into)),
            (_, Some("RATE_LIMITED" | "RATE_LIMIT")) => Err(rate_limit(&reply)),
            (_, Some("FORBIDDEN" | "INSUFFICIENT_SCOPES" | "NOT_FOUND")) => {
                Err(Error::Refused(text))
            }
            _ => Err(Error::Unavailable(text)),
        }
    }
}

/// By the branch's protection and by rulesets.
async fn required(repo: &Endpoint, branch: &str) -> Result<Required> {
    let items = |list: &Json| list.as_array().cloned().unwrap_or_default();
    let name = |value: &Json| value.as_str().map(str::to_owned);
    let protected: Json = repo.at("branches").item(branch).get().await?;
    let contexts = items(&protected["protection"]["required_status_checks"]["contexts"]);
    let mut required = Required::default();
    required.checks.extend(contexts.iter().filter_map(name));

    // An older Enterprise Server has no rulesets, nor has a private repository on the free plan.
    let rules = repo.at("rules/branches").item(branch).needs("rulesets", "read them");
    let rules = match found(rules.list::<Json>().await) {
        Err(Error::Lacks { .. }) => None,
        other => other?,
    };
    for parameters in rules.iter().flatten().map(|rule| &rule["parameters"]) {
        let checks = items(&parameters["required_status_checks"]);
        required.checks.extend(checks.iter().filter_map(|check| name(&check["context"])));
        required.has_reviews |= parameters["required_approving_review_count"].as_u64() > Some(0);
    }
    Ok(required)
}

pub(super) async fn statuses(repo: &Endpoint, commit: &str) -> Result<Vec<Status>> {
    let list = repo.at("commits").item(commit).at("status");
    latest(list.needs("the permission Commit statuses: read", "see statuses")).await
}

/// A workflow that ran again for the same commit leaves its earlier run in the list.
async fn check_runs(repo: &Endpoint, commit: &str) -> Result<Vec<Status>> {
    let list = repo.at("commits").item(commit).at("check-runs");
    latest(list.needs("the permission Checks: read", "see required checks")).await
}

async fn latest(list: Endpoint) -> Result<Vec<Status>> {
    #[derive(Deserialize)]
    struct Page {
        #[serde(alias = "check_runs")]
        statuses: Vec<Outcome>,
    }
    Ok(Outcome::latest(list.gather(|page: Page| page.statuses).await?).map(Into::into).collect())
}
