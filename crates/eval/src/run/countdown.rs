//! Counts unfinished work.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Countdown {
    left: AtomicUsize,
    emptied: Notify,
}

impl Countdown {
    pub fn add(&self, count: usize) {
        self.left.fetch_add(count, Ordering::AcqRel);
    }

    pub fn finish_one(&self) {
        if self.left.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.emptied.notify_waiters();
        }
    }

    /// Returns once the count is zero.
    pub async fn wait(&self) {
        while self.left.load(Ordering::Acquire) != 0 {
            let emptied = self.emptied.notified();
            if self.left.load(Ordering::Acquire) != 0 {
                emptied.await;
            }
        }
    }
}
