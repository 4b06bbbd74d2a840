//! `machine_group`.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Change, Job, Resource, account};
use crate::arguments::{Argument, Form, PRESENCE, Role::*, Rule, is_name};
use crate::failure::Outcome;
use crate::host::{Host, quote};
use crate::object::Object;

pub(super) const NAME: &str = "machine_group";
pub(super) const NUMBER: Form = Form::Whole(0..=u32::MAX as i64 - 1);
/// `getent` would look a number up as an id.
pub(super) const ACCOUNT: Rule = Rule::Custom(
    |text| is_name(text) && text.parse::<u64>().is_err(),
    "a name that has no spaces, does not begin with a dash and is not a number",
);
pub(super) const SYSTEM: Argument =
    Argument::new("system", Form::Flag, Optional, "If it is created, then as a system account.");

const ARGUMENTS: &[Argument] = &[
    Argument::text("name", ACCOUNT, Required, "The group's name.").replacing(),
    Argument::new("gid", NUMBER, Observed, "The group's number."),
    SYSTEM,
    PRESENCE,
];

pub(super) struct Group;

#[async_trait]
impl Resource for Group {
    fn name(&self) -> &'static str {
        NAME
    }

    fn arguments(&self) -> &'static [Argument] {
        ARGUMENTS
    }

    async fn read(&self, host: &Arc<Host>, object: &mut Object) -> Outcome<bool> {
        let entry = account(host, "group", object.required("name")).await?;
        if let Some(entry) = entry.as_ref().filter(|_| !object.notes.absent) {
            object.set_or_clear("gid", entry[2].parse::<i64>().ok());
        }
        Ok(entry.is_some())
    }

    async fn converge(&self, _: &mut Job, host: &Arc<Host>, change: &mut Change) -> Outcome {
        let _turn = host.edits.lock().await;
        let (config, mut found) = (change.config, change.config.clone());
        let gid = config.int("gid").map(|gid| format!(" -g {gid}")).unwrap_or_default();
        let program = match self.read(host, &mut found).await? {
            false if config.flag("system") => "groupadd -r",
            false => "groupadd",
            true if config.has("gid") && config.differs(&found, "gid") => "groupmod",
            true => return Ok(()),
        };
        let command = format!("{program}{gid} -- {}", quote(config.required("name")));
        host.change(&[command], "change a group").await
    }

    async fn remove(&self, _: &mut Job, host: &Arc<Host>, object: &Object) -> Outcome {
        // Status 6 says that there is no such group.
        let command = format!("groupdel -- {} || [ $? = 6 ]", quote(object.required("name")));
        host.change(&[command], "remove a group").await
    }
}
