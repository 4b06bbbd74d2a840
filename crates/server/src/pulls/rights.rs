//! Who may have a command run, by a comment or by a merge.

use purlin_atlantis::{Command, Parsed, Verb};
use purlin_forge::{self as forge, Pull};

use super::Hub;
use super::forges::Connection;
use super::store::records::Letter;

pub(super) enum Ruling {
    Ignore,
    /// In Markdown.
    Answer(String),
    Refuse(String),
    /// Its author has no right to command.
    TurnAway(String),
    Obey(Command),
}

pub(super) async fn rule(
    hub: &Hub,
    forge: &Connection,
    repo: &str,
    Letter { comment, .. }: &Letter,
    bot: &str,
) -> forge::Result<Ruling> {
    let (user, parsed) = (&comment.author, hub.settings.commands.parse(&comment.body, bot));
    if matches!(parsed, Parsed::Ignored) || user.eq_ignore_ascii_case(bot) || comment.is_edited {
        return Ok(Ruling::Ignore);
    }
    Ok(match (rights(forge, repo, user).await, parsed) {
        (Err(cause), _) if cause.is_passing() => return Err(cause),
        (Err(cause), _) => Ruling::TurnAway(format!(
            "Only people with write access can run commands, and the forge does not tell whether \
             {user} has it: {cause}."
        )),
        (Ok(None), _) => Ruling::TurnAway(format!(
            "Only people with write access can run commands, and {user} does not have it."
        )),
        (Ok(Some(teams)), Parsed::Command(it)) if !forge.teams.allows(&teams, it.verb) => {
            Ruling::Refuse(format!("{user} is in no team that may run {}.", it.verb.name()))
        }
        (_, Parsed::Command(command)) => Ruling::Obey(command),
        (_, Parsed::Reply(markdown)) => Ruling::Answer(markdown),
        (_, Parsed::Ignored) => Ruling::Ignore,
    })
}

/// Why a merge cannot stand for a comment that asks for an apply, if so.
pub(super) async fn bar_on_merger(
    forge: &Connection,
    pull: &Pull,
) -> forge::Result<Option<String>> {
    if forge.teams.allows(&[], Verb::Apply) {
        return Ok(None);
    }
    let why = match &pull.merged_by {
        None => "The forge does not tell who merged it".to_owned(),
        Some(user) => match teams_of(forge, &pull.id.repo, user).await? {
            teams if forge.teams.allows(&teams, Verb::Apply) => return Ok(None),
            _ => format!("{user} merged it, and is in no team that may run apply"),
        },
    };
    Ok(Some(format!("{why}. A member of such a team can apply it by a comment.")))
}

/// Someone's teams, or `None` without write access.
async fn rights(forge: &Connection, repo: &str, user: &str) -> forge::Result<Option<Vec<String>>> {
    match forge.api.can_write(repo, user).await? {
        true => teams_of(forge, repo, user).await.map(Some),
        false => Ok(None),
    }
}

/// Among those that the allowlist names.
async fn teams_of(forge: &Connection, repo: &str, user: &str) -> forge::Result<Vec<String>> {
    let (listed, mut teams) = (Vec::from_iter(forge.teams.teams()), Vec::new());
    for team in listed {
        if forge.api.is_member(repo, team, user).await? {
            teams.push(team.to_owned());
        }
    }
    Ok(teams)
}
