//! `machine_user`.

use std::sync::Arc;

use async_trait::async_trait;

use super::group::{self, ACCOUNT, NUMBER, SYSTEM};
use super::{Change, Job, Resource, account};
use crate::arguments::{Argument, Form, PRESENCE, Role::*, Rule, is_line};
use crate::failure::Outcome;
use crate::host::{Host, quote, quote_all};
use crate::object::Object;

const FIELD: Rule =
    Rule::Custom(|text| is_line(text) && !text.contains(':'), "one line without a colon");

const ARGUMENTS: &[Argument] = &[
    Argument::text("name", ACCOUNT, Required, "The user's name.").replacing(),
    Argument::new("uid", NUMBER, Observed, "The user's number."),
    Argument::text("group", Rule::Name, Observed, "The primary group's name or number."),
    Argument::new("groups", Form::Set(ACCOUNT), Observed, "All the other groups."),
    Argument::text("shell", Rule::Path, Observed, "The login shell."),
    Argument::text("home", Rule::Path, Observed, "The home directory."),
    Argument::text("comment", FIELD, Observed, "The full name."),
    SYSTEM,
    PRESENCE,
];

const FLAGS: [(&str, &str); 6] = [
    ("uid", "-u"),
    ("group", "-g"),
    ("groups", "-G"),
    ("shell", "-s"),
    ("home", "-d"),
    ("comment", "-c"),
];

pub(super) struct User;

#[async_trait]
impl Resource for User {
    fn name(&self) -> &'static str {
        "machine_user"
    }

    fn arguments(&self) -> &'static [Argument] {
        ARGUMENTS
    }

    async fn read(&self, host: &Arc<Host>, object: &mut Object) -> Outcome<bool> {
        let name = object.required("name").to_owned();
        let groups = host.look("getent group".into(), "list groups");
        let (entry, groups) = tokio::try_join!(account(host, "passwd", &name), groups)?;
        let Some(entry) = entry else { return Ok(false) };
        if object.notes.absent {
            return Ok(true);
        }
        let groups = groups.lines().map(|line| line.split(':').collect::<Vec<_>>());
        let groups: Vec<_> = groups.filter(|fields| fields.len() == 4).collect();
        let mut primary = vec![&*entry[3]];
        primary.extend(groups.iter().rev().filter(|it| it[2] == entry[3]).map(|it| it[0]));
        // A directory service may answer for a group that it does not list.
        let unlisted =
            if primary.len() == 1 { account(host, "group", &entry[3]).await? } else { None };
        primary.extend(unlisted.iter().map(|it| &*it[0]));
        if !primary.contains(&object.required("group")) {
            object.set_or_clear("group", primary.pop());
        }
        let others = groups.iter().filter(|it| it[3].split(',').any(|member| member == name));
        object.set_texts("groups", others.map(|it| it[0]));
        object.set_or_clear("uid", entry[2].parse::<i64>().ok());
        for (argument, field) in [("comment", 4), ("home", 5), ("shell", 6)] {
            object.set(argument, &*entry[field]);
        }
        Ok(true)
    }

    async fn converge(&self, _: &mut Job, host: &Arc<Host>, change: &mut Change) -> Outcome {
        let _turn = host.edits.lock().await;
        let (config, mut found) = (change.config, change.config.clone());
        let (name, exists) = (config.required("name"), self.read(host, &mut found).await?);
        let mut words = Vec::new();
        for (argument, flag) in FLAGS {
            if config.has(argument) && (!exists || config.differs(&found, argument)) {
                let text = config.text(argument).map(str::to_owned);
                let text = text.or_else(|| config.int(argument).map(|it| it.to_string()));
                words.extend([
                    flag.into(),
                    text.unwrap_or_else(|| config.texts(argument).join(",")),
                ]);
            }
        }
        if exists && words.is_empty() {
            return Ok(());
        }
        // `useradd` refuses to make a group of the user's name if there is one.
        if !exists && !config.has("group") && account(host, "group", name).await?.is_some() {
            words.extend(["-g".into(), name.into()]);
        }
        let program = match (exists, config.flag("system")) {
            (true, _) => "usermod",
            (false, true) if !config.has("home") => "useradd -r",
            (false, true) => "useradd -r -m",
            (false, false) => "useradd -m",
        };
        let words = quote_all(words.iter().map(String::as_str));
        host.change(&[format!("{program} {words} -- {}", quote(name))], "change a user").await
    }

    /// The home directory stays.
    async fn remove(&self, job: &mut Job, host: &Arc<Host>, object: &Object) -> Outcome {
        let _turn = host.edits.lock().await;
        let name = object.required("name");
        // Status 6 says that there is no such user.
        let mut steps = vec![format!("{{ userdel -- {} || [ $? = 6 ]; }}", quote(name))];
        // `userdel` takes the group of the same name along, which another block may want.
        let state =
            job.fleet.roster.lock().approved(group::NAME, &format!("{}:{name}", host.id), "state");
        if state.is_some_and(|it| it.as_str() == Some("present"))
            && let Some(entry) = account(host, "group", name).await?
        {
            steps.push(format!("groupadd -f -g {} -- {}", quote(&entry[2]), quote(name)));
        }
        host.change(&steps, "remove a user").await
    }
}
