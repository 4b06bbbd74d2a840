//! What to do with the journals that interrupted runs left.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use purlin_history::Entry;
use purlin_model::{JournalEntry, Operation, State};
use purlin_syntax::{Diagnostic, Diagnostics};

use super::keeper::Keeper;
use crate::journal::{self, JournalFile, JournalFolder, Record, Reopened, Unfinished};
use crate::store::JOURNAL_DIR;
use crate::{StateStore, io_error};

/// Replays each journal that belongs to the stored `state`, and keeps the others. Needs the lock.
pub(crate) fn recover(keeper: &mut Keeper, state: &mut State) -> Result<Diagnostics, Diagnostic> {
    let store = keeper.store.clone();
    let paths = store.journals().list();
    let (mut warnings, mut reminders) = (Diagnostics::new(), Vec::new());
    for path in paths.map_err(|cause| io_error("look for journals", JOURNAL_DIR.as_ref(), cause))? {
        let shown = store.shown(&path);
        match store.journals().reopen(&path, &*store.cipher) {
            Ok(Reopened::Abandoned(file, records)) if records.is_empty() => file.remove(),
            Ok(Reopened::Abandoned(file, records)) if records.iter().all(is_intent) => {
                warnings.extend(unfinished(&records));
                reminders.push(file);
            }
            Ok(Reopened::Abandoned(file, records)) => {
                keeper.recorder.salvage(&path, &records);
                match journal::records_after(&records, keeper.stored()) {
                    Some(missing) => {
                        let reminder = reminder(&store, &records);
                        match replay(keeper, state, file, missing) {
                            Ok(recovered) => warnings.extend(recovered),
                            Err(error) => {
                                reminder.into_iter().for_each(JournalFile::remove);
                                return Err(error);
                            }
                        }
                        reminders.extend(reminder);
                    }
                    None => {
                        keeper.has_stray_journal = true;
                        warnings.push(mismatched(shown, &records));
                    }
                }
                warnings.extend(unfinished(&records));
            }
            Ok(Reopened::InUse) => warnings.push(in_use(shown)),
            Ok(Reopened::Sealed(error)) => {
                return Err(error.hint(format!(
                    "An interrupted run left {}, which may hold changes that the state lacks. Run \
                     again with that run's encryption settings.",
                    shown.display()
                )));
            }
            Err(cause) => warnings.push(unreadable(shown, &cause)),
        }
    }
    keeper.recorder.catch_up();
    keeper.reminders = reminders;
    Ok(warnings)
}

/// Tells one who has no lock that the state of these `journals` may lack something.
pub(crate) fn pending(store: &StateStore, journals: &JournalFolder) -> Option<Diagnostic> {
    let journal = match journals.list() {
        Ok(journals) => journals.into_iter().next()?,
        Err(cause) => return Some(unreadable(JOURNAL_DIR.as_ref(), &cause)),
    };
    let detail = format!(
        "A run is under way or was interrupted, and {} may hold changes that {store} lacks.",
        store.shown(&journal).display()
    );
    let hint = "The next command that locks the state, such as \"purlin plan\", recovers them.";
    Some(Diagnostic::warning("A journal is pending").detail(detail).hint(hint))
}

/// Reads no state, so that it works while a store is down.
pub(crate) fn in_doubt(store: &StateStore) -> Result<Vec<String>, Diagnostic> {
    let (journals, mut operations) = (store.journals(), BTreeSet::new());
    let unreadable = |cause| io_error("read the journals", JOURNAL_DIR.as_ref(), cause);
    for path in journals.list().map_err(unreadable)? {
        let mut unfinished = Unfinished::default();
        match journals.reopen(&path, &*store.cipher).map_err(unreadable)? {
            Reopened::Abandoned(_, records) => unfinished.track(&records),
            Reopened::InUse => {}
            Reopened::Sealed(error) => return Err(error),
        }
        let named = unfinished.0.iter().map(|(addr, it)| format!("{} {addr}", verb(*it)));
        operations.extend(named);
    }
    Ok(operations.into_iter().collect())
}

fn replay(
    keeper: &mut Keeper,
    state: &mut State,
    file: JournalFile,
    missing: &[Record],
) -> Result<Option<Diagnostic>, Diagnostic> {
    if journal::replay(missing, state) == 0 {
        file.remove();
        return Ok(None);
    }
    let hint = "An interrupted run's journal holds changes that the state lacks, and is kept. \
                Remove the cause and run again.";
    state.stamp = Some(keeper.absorb(file, state, missing).map_err(|error| error.hint(hint))?);
    Ok(Some(Diagnostic::warning("Recovered an interrupted run").detail(format!(
        "Its journal held changes that were missing from the state, which now has them:{}",
        changed_objects(missing)
    ))))
}

/// A journal of nothing but the unfinished intents in `records`. The warning about them is shown
/// only after the plan, and this keeps a kill before then from losing it.
fn reminder(store: &StateStore, records: &[Record]) -> Option<JournalFile> {
    let mut unfinished = Unfinished::default();
    unfinished.track(records);
    // A custodian takes any journal for an apply that is yet to be recovered.
    if unfinished.0.is_empty() || store.around.custodian.is_some() {
        return None;
    }
    let intents = unfinished.0.into_iter().map(|(addr, it)| JournalEntry::Intent(addr, it));
    let mut file = store.journals().create(&Entry::new_id()).ok()?;
    // A full disk must not stop the recovery.
    let _ = file.commit(&intents.map(Record::Entry).collect(), &*store.cipher);
    Some(file)
}

fn is_intent(record: &Record) -> bool {
    matches!(record, Record::Entry(JournalEntry::Intent(..)))
}

fn unfinished(records: &[Record]) -> Option<Diagnostic> {
    let mut unfinished = Unfinished::default();
    unfinished.track(records);
    let lines =
        unfinished.0.iter().map(|(addr, operation)| format!("{addr} ({})", verb(*operation)));
    let detail = format!(
        "An earlier run began these operations and recorded no result:{}",
        listed(lines, usize::MAX)
    );
    let hint = "Check each in its remote system. Import any object that exists there and is not in \
                the state, or the next apply will create a second one.";
    let warning = Diagnostic::warning("Operations were interrupted").detail(detail).hint(hint);
    (!unfinished.0.is_empty()).then_some(warning)
}

fn mismatched(path: &Path, records: &[Record]) -> Diagnostic {
    Diagnostic::warning("A journal does not match the state")
        .detail(format!(
            "An interrupted run left {}, and something else has written the state since. The \
             journal was not replayed, so the state may lack its changes:{}",
            path.display(),
            changed_objects(records)
        ))
        .hint("Check those objects, import any that the state lacks, and then delete the journal.")
}

fn in_use(path: &Path) -> Diagnostic {
    Diagnostic::warning("Another run is using the state without its lock")
        .detail(format!("It is still writing {}.", path.display()))
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Diagnostic {
    Diagnostic::warning("Cannot read a journal")
        .detail(format!(
            "{}: {cause}. The state may lack the last changes of a run.",
            path.display()
        ))
        .hint("Check what that run changed, and then delete the journal.")
}

fn changed_objects(records: &[Record]) -> String {
    let changed = journal::entries(records).filter_map(|entry| match entry {
        JournalEntry::Put(addr, _) | JournalEntry::Remove(addr) => Some(addr),
        JournalEntry::Intent(..) | JournalEntry::Outcome(_) => None,
    });
    listed(changed.collect::<BTreeSet<_>>().into_iter(), 20)
}

fn listed(items: impl ExactSizeIterator<Item = impl Display>, limit: usize) -> String {
    let more = match items.len().saturating_sub(limit) {
        0 => None,
        more => Some(format!("\n  and {more} more")),
    };
    items.take(limit).map(|item| format!("\n  {item}")).chain(more).collect()
}

fn verb(operation: Operation) -> &'static str {
    match operation {
        Operation::Refresh => "refresh",
        Operation::Read => "read",
        Operation::Import => "import",
        Operation::Create => "create",
        Operation::Update => "update",
        Operation::Delete => "destroy",
        Operation::Forget => "forget",
        Operation::Open => "open",
        Operation::Renew => "renew",
        Operation::Close => "close",
    }
}
