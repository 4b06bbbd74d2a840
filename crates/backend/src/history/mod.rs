//! Where a state's history is kept, and how an entry gets there.

mod file;
mod keys;
mod recorder;
mod waiting;

use purlin_history::{Entry, Head, History, Link, Record};
use purlin_syntax::Diagnostic;

use self::file::FileLog;
pub(crate) use self::recorder::Recorder;
use self::waiting::Waiting;
use crate::StateStore;
use crate::remote::{Patience, RemoteLog};
use crate::store::Place;

const VARIABLE: &str = "PURLIN_HISTORY";

/// The error is a clause for users.
pub(crate) type LogResult<T> = Result<T, String>;

/// The lines of one chain, and its head.
pub(crate) trait Log {
    /// For users.
    fn name(&self) -> String;

    /// Keeps out other writers until it is dropped, even those that do without the state's lock.
    fn lock(&self) -> LogResult<()> {
        Ok(())
    }

    fn read_head(&self) -> LogResult<Option<Vec<u8>>>;

    fn write_head(&self, head: &Head) -> LogResult<()>;

    /// Every line. The head says that there are `expected`.
    fn read_all(&self, expected: u64) -> LogResult<Vec<Vec<u8>>>;

    /// The entries after this one, at a cost that does not grow with those before it.
    fn read_after(&self, number: u64) -> LogResult<Vec<Link>>;

    /// Never replaces an entry.
    fn add(&self, number: u64, line: &[u8]) -> LogResult<()>;
}

/// A history as found.
pub struct StoredHistory {
    /// For users.
    pub location: String,
    pub history: History,
    /// Why the chain could not be read. The entries that wait to join it are given all the same.
    pub failure: Option<Diagnostic>,
}

impl StateStore {
    /// Needs no lock, and writes nothing.
    pub fn history(&self) -> Result<StoredHistory, Diagnostic> {
        let log = self.log(Patience::Brief).map_err(|cause| unreadable(VARIABLE, &cause))?;
        let (mut history, failure) = match Chain::read(&*log) {
            Ok(chain) => (chain.check(self), None),
            Err(cause) => (History::default(), Some(unreadable(&log.name(), &cause))),
        };
        let waiting = Waiting::list(self).map_err(|cause| unreadable(&log.name(), &cause))?;
        for read in waiting.iter().filter_map(|waiting| waiting.read(self).transpose()) {
            let mut entry = read.map_err(|cause| self.warn_of_unread(&cause)).ok();
            // Its changes are only planned so far.
            entry.iter_mut().filter(|it| waiting::is_draft(it)).for_each(|it| it.changes.clear());
            history.records.push(Record { place: None, entry });
        }
        Ok(StoredHistory { location: log.name(), history, failure })
    }

    /// Carries the history along with a state that moves, under both locks. Only warns of a failure.
    pub fn copy_history(&self, target: &Self) {
        let copy = || -> LogResult<()> {
            let (from, to) = (self.log(Patience::Brief)?, target.log(Patience::Brief)?);
            let named = |log: &dyn Log, cause| format!("{}: {cause}", log.name());
            let source = Chain::read(&*from).map_err(|cause| named(&*from, cause))?;
            if !History::check(source.head.as_ref(), &source.lines, &[]).faults.is_empty() {
                return Err(named(&*from, "it does not verify".to_owned()));
            }
            source.copy_to(&*to).map_err(|cause| named(&*to, cause))
        };
        if let Err(cause) = copy() {
            let warning = Diagnostic::warning("The history was not copied");
            self.around
                .warn(warning.detail(format!("{cause}. The old history stays where it is.")));
        }
    }

    fn log(&self, patience: Patience) -> LogResult<Box<dyn Log>> {
        let is_local = match self.around.var(VARIABLE) {
            None | Some("shared") => false,
            Some("local") => true,
            Some(_) => return Err(format!("{VARIABLE} must be \"shared\" or \"local\"")),
        };
        let shared = match &self.place {
            Place::Remote(remote) if !is_local => RemoteLog::beside(remote, patience),
            _ => None,
        };
        Ok(match shared {
            Some(log) => Box::new(log),
            None => Box::new(FileLog::new(self.journals())),
        })
    }

    /// Adds an entry to the chain, unless it is there. Needs the state's lock.
    fn append(&self, id: &str, entry: &Entry, patience: Patience) -> LogResult<()> {
        let log = self.log(patience)?;
        let append = || {
            self.around.confirm()?;
            log.lock()?;
            let stored = log.read_head()?.map(|bytes| Head::parse(&bytes)).transpose()?;
            let mut head = stored.clone().unwrap_or_default();
            log.read_after(head.number)?.iter().for_each(|link| head.advance(link));
            if stored.is_none() && head.number > 0 {
                head.mark_lost();
            }
            let key = keys::for_sealing(&mut head.keys, &*self.cipher)?;
            // No crash may leave an entry without a head, or without its key.
            if stored.is_none_or(|stored| stored.keys.len() < head.keys.len()) {
                log.write_head(&head)?;
            }
            if !head.holds(id) {
                let line = head.extend(id, entry, key.as_ref());
                log.add(head.number, &line)?;
            }
            log.write_head(&head)
        };
        append().map_err(|cause| format!("{}: {cause}", log.name()))
    }

    fn warn_of_unread(&self, cause: &str) {
        let warning = Diagnostic::warning("Cannot read an entry that waits for the history");
        let hint = "Run with the encryption settings that wrote it, or delete it.";
        self.around.warn(warning.detail(format!("{cause}.")).hint(hint));
    }
}

struct Chain {
    head: Option<Head>,
    lines: Vec<Vec<u8>>,
}

impl Chain {
    /// The head comes first, so that it is not ahead if an entry is added meanwhile.
    fn read(log: &dyn Log) -> LogResult<Self> {
        let head = log.read_head()?.map(|bytes| Head::parse(&bytes)).transpose()?;
        let lines = log.read_all(head.as_ref().map_or(0, |head| head.number))?;
        Ok(Self { head, lines })
    }

    fn check(&self, store: &StateStore) -> History {
        let stored = self.head.iter().flat_map(|head| &head.keys);
        let keys: Vec<_> = stored.filter_map(|key| keys::open(key, &*store.cipher)).collect();
        History::check(self.head.as_ref(), &self.lines, &keys)
    }

    /// `target` may hold the start of this chain, as when a state moves back.
    fn copy_to(&self, target: &dyn Log) -> LogResult<()> {
        let Some(head) = &self.head else { return Ok(()) };
        let present = Self::read(target)?.lines;
        if !self.lines.starts_with(&present) {
            return Err("another history is there".to_owned());
        }
        // The head first, so that a copy that stops half way does not pass for a whole one.
        target.write_head(head)?;
        let mut missing = (1..).zip(&self.lines).skip(present.len());
        missing.try_for_each(|(number, line)| target.add(number, line))
    }
}

fn unreadable(name: &str, cause: &str) -> Diagnostic {
    Diagnostic::error("Cannot read the history").detail(format!("{name}: {cause}."))
}
