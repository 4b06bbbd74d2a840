//! A child process that is known only by its id, which Tokio cannot adopt.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::pid_t;
use tokio::signal::unix::{SignalKind, signal};

/// Is killed when dropped.
pub(super) struct Child {
    id: pid_t,
    /// Once this is known, the id may be another process's.
    end: Option<Result<ExitStatus, io::ErrorKind>>,
}

impl Child {
    /// Nothing else may wait for the process.
    pub(super) fn adopt(id: pid_t) -> Self {
        Self { id, end: None }
    }

    pub(super) fn id(&self) -> pid_t {
        self.id
    }

    pub(super) fn kill(&self) {
        if self.end.is_none() {
            // SAFETY: takes no pointers, and the id is ours until we have waited for it.
            unsafe { libc::kill(self.id, libc::SIGKILL) };
        }
    }

    /// Can be cancelled, and called again.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let mut changes = signal(SignalKind::child())?;
        loop {
            self.end = self.end.or_else(|| reap(self.id, libc::WNOHANG));
            if let Some(end) = self.end {
                return Ok(end?);
            }
            changes.recv().await;
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.end.is_none() {
            self.kill();
            let id = self.id;
            let _ = std::thread::Builder::new().spawn(move || while reap(id, 0).is_none() {});
        }
    }
}

/// How the process ended, if it has.
fn reap(id: pid_t, options: libc::c_int) -> Option<Result<ExitStatus, io::ErrorKind>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    match unsafe { libc::waitpid(id, &raw mut status, options) } {
        0 => None,
        -1 => Some(io::Error::last_os_error().kind())
            .filter(|kind| *kind != io::ErrorKind::Interrupted)
            .map(Err),
        _ => Some(Ok(ExitStatus::from_raw(status))),
    }
}
