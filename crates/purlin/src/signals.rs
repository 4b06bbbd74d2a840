//! Ctrl-C and SIGTERM: the first asks the run to stop, and the second ends the process.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Starts to listen. Until this is called, a signal ends the process in the usual way.
pub(crate) fn watch(
    cancel: CancellationToken,
    announce: impl Fn(&str) + Send + 'static,
) -> io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        cancel.cancel();
        // Printing can block on a full pipe, and must not hold up the second signal.
        tokio::task::spawn_blocking(move || {
            announce(
                "Interrupt received. Waiting for running operations to end; interrupt again to exit at once.",
            );
        });
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        // The journal already holds all that was reported, and providers end with this process.
        crate::terminal::err(
            "\nInterrupted again. The next run will name the operations that were cut off.\n",
        );
        crate::exit(1);
    });
    Ok(())
}
