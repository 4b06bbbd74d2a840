//! How long to wait after a call to a forge has failed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use purlin_forge::{self as forge, Kind};

use super::Hub;
use super::store::pace;
use crate::error::Result;

const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// Work that another process has finished leaves its count behind for this long.
const REMEMBERED: Duration = Duration::from_secs(3600);

/// How often in a row this process has failed at something, by the ID of a job or a pull request.
#[derive(Default)]
pub(super) struct Failures(Mutex<HashMap<String, (u64, Instant)>>);

impl Failures {
    /// Gives the count with this one.
    pub(super) fn add(&self, id: &str) -> u64 {
        let mut all = self.0.lock();
        all.retain(|_, (_, at)| at.elapsed() < REMEMBERED);
        let count = all.get(id).map_or(1, |(count, _)| count + 1);
        all.insert(id.to_owned(), (count, Instant::now()));
        count
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.0.lock().get(id).is_some_and(|(_, at)| at.elapsed() < REMEMBERED)
    }

    pub(super) fn clear(&self, id: &str) {
        self.0.lock().remove(id);
    }
}

/// Doubles from a second with each failure in a row.
pub(super) fn backoff(failures: u64) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(10)).min(LONGEST_WAIT)
}

impl Hub {
    /// How long to wait before a call is made again, if that could help. A rate limit pauses every
    /// process.
    pub(super) async fn wait_after(
        &self,
        kind: Kind,
        error: &forge::Error,
        failures: u64,
    ) -> Result<Option<Duration>> {
        let Some(asked) = error.retry_after() else {
            return Ok(error.is_passing().then(|| backoff(failures)));
        };
        let wait = asked.max(backoff(failures));
        pace::pause(&self.db, kind, wait).await.map(|()| Some(wait))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_limit_and_begin_anew_after_a_success() {
        let failures = Failures::default();
        let wait = |id| backoff(failures.add(id)).as_secs();
        let waits = [(); 11].map(|()| wait("a"));
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert_eq!(wait("b"), 1);
        failures.clear("a");
        assert_eq!((wait("a"), wait("b"), backoff(u64::MAX)), (1, 2, LONGEST_WAIT));
    }
}
