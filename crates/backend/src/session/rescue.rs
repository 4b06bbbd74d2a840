//! `errored.tfstate`, which keeps a result that could not be stored.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use purlin_model::State;
use purlin_syntax::Diagnostic;

use super::Keeper;
use crate::durable::Durable;
use crate::encode_state;
use crate::local::sync_parent;

/// Keeps a state that could not be stored, and adds to the error what became of it.
pub(super) fn rescue(keeper: &Keeper, state: &State, error: Diagnostic) -> Diagnostic {
    let state = State { stamp: Some(keeper.rescue_stamp(state)), ..state.clone() };
    let sealed =
        encode_state(&state).and_then(|text| keeper.store.cipher.seal_state(text.into_bytes()));
    if let Some(custodian) = &keeper.store.around.custodian {
        let kept = sealed.ok().and_then(|bytes| custodian.rescue(bytes.into()).ok());
        let journal = "The journal holds every operation that was reported as complete.";
        return error.hint(format!("{journal} {}", kept.unwrap_or_default()).trim_end());
    }
    error.hint(
        match sealed
            .ok()
            .and_then(|bytes| write_rescue_file(&keeper.store.around.root, &bytes).ok())
        {
            Some(name) if keeper.conflict.is_some() => format!(
                "Nothing was overwritten, and this run's state is in {name}. Compare it with \
             \"purlin state pull\", and import what the stored state lacks. To discard the stored \
             state instead, run \"purlin state push -force {name}\"."
            ),
            Some(name) => format!(
                "The new state is in {name}. Remove the cause, and then store it with \
             \"purlin state push {name}\" before any other run."
            ),
            None => {
                "The new state could not be kept in errored.tfstate either. Remove the cause and \
                 run again: the journal holds every operation that was reported as complete."
                    .to_owned()
            }
        },
    )
}

/// Never replaces an earlier rescue, which may be the only record of its objects.
fn write_rescue_file(root: &Path, bytes: &[u8]) -> io::Result<String> {
    let mut name = "errored.tfstate".to_owned();
    for number in 1.. {
        if root.join(&name).symlink_metadata().is_err() {
            break;
        }
        name = format!("errored.{number}.tfstate");
    }
    let path = root.join(&name);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
    let written = file.write_all(bytes).and_then(|()| file.persist_all());
    written.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    let _ = sync_parent(&path);
    Ok(name)
}
