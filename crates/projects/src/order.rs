//! Works out which projects wait for which.

use std::collections::{BTreeMap, HashMap};

use purlin_model::{Need, NeedReason, Project, dependency_order};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_workdir::{Outcome, StateId};

use crate::{Checkout, Member};

impl Checkout {
    pub(crate) fn put_in_order(&mut self, uses_states: bool) -> Outcome<()> {
        check_states(&self.members, uses_states)?;
        infer_needs(&mut self.members);
        arrange(&mut self.members)
    }

    /// Makes a member need one that already comes before it, and whose state it turned out to read.
    pub(crate) fn add_need(&mut self, reader: usize, owner: usize) {
        let name = self.members[owner].project.name.clone();
        let Member { project, needs, survey, .. } = &mut self.members[reader];
        if !needs.contains(&owner) {
            let place = survey.unknown_states.first().cloned().unwrap_or_default();
            project.needs.push(Need { project: name, reason: NeedReason::RemoteState(place) });
            needs.push(owner);
        }
    }
}

impl Member {
    /// A custom workflow may well give the backend other settings.
    pub(crate) fn own_state(&self) -> Option<&StateId> {
        self.survey.state.as_ref().filter(|_| self.project.workflow.is_none())
    }
}

fn check_states(members: &[Member], uses_states: bool) -> Outcome<()> {
    let (mut owners, mut places) = (BTreeMap::new(), BTreeMap::new());
    let mut problems = Diagnostics::new();
    for member @ Member { project, .. } in members.iter().filter(|it| it.project.workflow.is_none())
    {
        let state = member.own_state().filter(|_| uses_states || !member.survey.is_state_tentative);
        let by_state = state.and_then(|id| owners.insert(id, &project.name));
        let by_place = places.insert((&project.dir, &project.workspace), &project.name);
        if let Some(other) = by_state.or(by_place.filter(|_| state.is_none())) {
            let state = state.map(|id| format!(": {id}")).unwrap_or_default();
            problems.push(
                Diagnostic::error("Two projects use one state")
                    .detail(format!("\"{other}\" and \"{}\" have the same state{state}.", project.name))
                    .hint("Each would destroy the other's objects. Give one another workspace or backend, or complete their backends with \"purlin init -all -backend-config=FILE\"."),
            );
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

fn infer_needs(members: &mut [Member]) {
    // A project with a custom workflow is never run, and those that seem to read it must not be
    // either. Where it seems to share a state, the other project comes later here, and wins.
    let (ordinary, custom): (Vec<_>, Vec<_>) =
        members.iter().partition(|member| member.project.workflow.is_none());
    let owners = custom.into_iter().chain(ordinary);
    let owners: BTreeMap<_, _> =
        owners.filter_map(|it| Some((it.survey.state.clone()?, it.project.name.clone()))).collect();
    for Member { project, survey, .. } in members {
        for (state, place) in &survey.remote_states {
            let Some(owner) = owners.get(state).filter(|owner| **owner != project.name) else {
                continue;
            };
            let is_known =
                |need: &Need| need.project == *owner && need.reason != NeedReason::DependsOn;
            if !project.needs.iter().any(is_known) {
                let reason = NeedReason::RemoteState(place.clone());
                project.needs.push(Need { project: owner.clone(), reason });
            }
        }
    }
}

/// Sorts the members by their order, and fills in all that follows from their needs and groups.
pub(crate) fn arrange(members: &mut [Member]) -> Outcome<()> {
    link(members)?;
    let sorted = dependency_order(members.len(), |at| members[at].needs.iter().copied());
    let mut sorted = sorted.map_err(|round| cycle(members, &round))?;
    for &at in &sorted {
        let latest = members[at].needs.iter().copied().max_by_key(|&need| members[need].group);
        let least = latest.map(|need| members[need].group);
        members[at].group = match (members[at].project.group, latest) {
            (Some(group), Some(need)) if Some(group) < least => {
                return Err(against_groups(&members[at].project, group, &members[need]).into());
            }
            (Some(group), _) => group,
            (None, _) => least.unwrap_or(0).max(0),
        };
    }
    sorted.sort_by_key(|&at| members[at].group);
    let (mut group, mut before_group, mut highest) = (None, 0, 0);
    for at in sorted {
        if group.replace(members[at].group) != Some(members[at].group) {
            before_group = highest;
        }
        let orders = members[at].needs.iter().map(|&need| members[need].project.order);
        let order = orders.fold(before_group, usize::max) + 1;
        (members[at].project.order, highest) = (order, highest.max(order));
    }
    members.sort_by_key(|member| member.project.order);
    link(members)
}

fn link(members: &mut [Member]) -> Outcome<()> {
    let places: HashMap<_, _> = members.iter().map(|it| it.project.name.clone()).zip(0..).collect();
    for Member { project, needs, .. } in members {
        let place = |need: &Need| {
            let unknown = || Diagnostic::error(format!("No project is named \"{}\"", need.project));
            places.get(&need.project).copied().ok_or_else(unknown)
        };
        *needs = project.needs.iter().map(place).collect::<Result<_, _>>()?;
    }
    Ok(())
}

/// For each member, those that need it.
pub(crate) fn dependants(members: &[Member]) -> Vec<Vec<usize>> {
    let mut dependants = vec![Vec::new(); members.len()];
    for (at, member) in members.iter().enumerate() {
        member.needs.iter().for_each(|&need| dependants[need].push(at));
    }
    dependants
}

fn cycle(members: &[Member], round: &[usize]) -> Diagnostic {
    let next = round.iter().cycle().skip(1);
    let line = |(&at, &next): (&usize, &usize)| {
        format!("\n  {}", sentence(&members[at].project, &members[next].project.name))
    };
    let lines: String = round.iter().zip(next).map(line).collect();
    Diagnostic::error("Cycle among projects")
        .detail(format!("Each of these waits for the next:{lines}"))
}

fn against_groups(project: &Project, group: i64, needed: &Member) -> Diagnostic {
    let other = &needed.project.name;
    Diagnostic::error("Cycle among projects").detail(format!(
        "{}. But execution_order_group runs {} in group {}, before {other} in group {}.",
        sentence(project, other),
        project.name,
        group,
        needed.group
    ))
}

fn sentence(project: &Project, other: &str) -> String {
    let name = &project.name;
    let need = project.needs.iter().find(|need| need.project == other).expect("it is needed");
    match &need.reason {
        NeedReason::DependsOn => format!("{name} has {other} in its depends_on"),
        NeedReason::RemoteState(place) => format!("{name} reads the state of {other}, at {place}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each project is a name, a group and the names that it needs.
    fn check(projects: &[(&str, Option<i64>, &[&str])]) -> Result<String, String> {
        let member = |&(name, group, needs): &(&str, _, &[&str])| {
            let need =
                |name: &&str| Need { project: name.to_string(), reason: NeedReason::DependsOn };
            let needs = needs.iter().map(need).collect();
            let project = Project { name: name.into(), group, needs, ..Project::default() };
            Member { project, ..Member::default() }
        };
        let mut members: Vec<_> = projects.iter().map(member).collect();
        arrange(&mut members).map_err(|errors| errors[0].detail.clone())?;
        Ok(members.iter().map(|it| format!("{}{}", it.project.name, it.project.order)).collect())
    }

    #[test]
    fn needs_and_groups_both_order() {
        assert_eq!(
            check(&[("b", None, &["a"]), ("a", None, &[]), ("c", None, &[])]).unwrap(),
            "a1c1b2"
        );
        let grouped =
            [("c", Some(1), &[][..]), ("b", None, &["a"]), ("a", None, &[]), ("z", Some(-1), &[])];
        assert_eq!(check(&grouped).unwrap(), "z1a2b3c4");
    }

    #[test]
    fn a_project_without_a_group_follows_what_it_needs() {
        assert_eq!(
            check(&[("b", None, &["a"]), ("a", Some(5), &[]), ("c", Some(6), &[])]).unwrap(),
            "a1b2c3"
        );
    }

    #[test]
    fn a_cycle_names_only_its_members() {
        let error =
            check(&[("x", None, &["a"]), ("a", None, &["b"]), ("b", None, &["a"])]).unwrap_err();
        assert!(
            error.ends_with(":\n  a has b in its depends_on\n  b has a in its depends_on"),
            "{error}"
        );
        let error = check(&[("a", Some(1), &["b"]), ("b", Some(2), &[])]).unwrap_err();
        assert!(error.contains("a in group 1, before b in group 2"), "{error}");
    }
}
