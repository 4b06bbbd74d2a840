//! What must hold of a pull request before a command runs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Requirement {
    Approved,
    Mergeable,
    Undiverged,
}

/// An approval that has not been withdrawn or dismissed.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Review {
    pub user: String,
    pub commit: String,
    pub can_write: bool,
}

/// What the forge and git say of a pull request now.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub author: &'a str,
    /// The commit that was planned.
    pub commit: &'a str,
    pub reviews: &'a [Review],
    /// Why it cannot be merged, as a clause.
    pub unmergeable: Option<&'a str>,
    /// The base branch has commits that the plan did not see.
    pub has_diverged: bool,
}

impl Standing<'_> {
    pub fn is_approved(&self) -> bool {
        self.approvals().any(|review| review.commit == self.commit)
    }

    /// A sentence for each requirement that does not hold.
    pub fn unmet(&self, requirements: &[Requirement]) -> Vec<String> {
        let all = [Requirement::Approved, Requirement::Mergeable, Requirement::Undiverged];
        let asked = all.into_iter().filter(|it| requirements.contains(it));
        asked.filter_map(|requirement| self.objection(requirement)).collect()
    }

    fn objection(&self, requirement: Requirement) -> Option<String> {
        match requirement {
            Requirement::Approved if self.is_approved() => None,
            Requirement::Approved => {
                let whose = if self.approvals().next().is_some() {
                    "again: its approval is for another commit"
                } else {
                    "by someone with write access, other than its author"
                };
                Some(format!("The pull request must be approved {whose}."))
            }
            Requirement::Mergeable => self.unmergeable.map(|why| {
                format!("The pull request must be mergeable, but {}.", why.trim_end_matches('.'))
            }),
            Requirement::Undiverged => self.has_diverged.then(|| {
                "The pull request must be undiverged, but its base branch has moved on.".to_owned()
            }),
        }
    }

    /// Those by people whose word counts, for whatever commit.
    fn approvals(&self) -> impl Iterator<Item = &Review> {
        self.reviews.iter().filter(|it| it.can_write && !it.user.eq_ignore_ascii_case(self.author))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(user: &str, commit: &str) -> Review {
        Review { user: user.into(), commit: commit.into(), can_write: user != "guest" }
    }

    fn standing(reviews: &[Review]) -> Standing<'_> {
        Standing { author: "dev", commit: "new", reviews, unmergeable: None, has_diverged: false }
    }

    #[test]
    fn an_approval_is_another_writers_for_this_commit() {
        let mut reviews = vec![review("guest", "new"), review("Dev", "new"), review("lead", "old")];
        assert!(!standing(&[]).is_approved() && !standing(&reviews).is_approved());
        reviews.push(review("lead", "new"));
        assert!(standing(&reviews).is_approved());
    }

    #[test]
    fn each_unmet_requirement_is_told_once() {
        use Requirement::*;
        let reviews = [review("lead", "old")];
        let bad = Standing {
            unmergeable: Some("it has conflicts"),
            has_diverged: true,
            ..standing(&reviews)
        };
        assert!(
            bad.unmet(&[]).is_empty() && standing(&[]).unmet(&[Mergeable, Undiverged]).is_empty()
        );
        assert_eq!(
            bad.unmet(&[Undiverged, Approved, Mergeable, Approved]),
            [
                "The pull request must be approved again: its approval is for another commit.",
                "The pull request must be mergeable, but it has conflicts.",
                "The pull request must be undiverged, but its base branch has moved on.",
            ]
        );
    }
}
