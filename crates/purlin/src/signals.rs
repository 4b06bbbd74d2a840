//! Ctrl-C and SIGTERM: the first asks the run to stop, and the second ends the process.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Starts to listen. Until this is called, a signal ends the process in the usual way.
pub(crate) fn watch(
    cancel: CancellationToken,
    announce: impl Fn(&str) + Send + 'static,
) -> io::Result<()> {
    let mut signals = Signals::listen()?;
    tokio::spawn(async move {
        signals.next().await;
        cancel.cancel();
        // Printing can block on a full pipe, and must not hold up the second signal.
        tokio::task::spawn_blocking(move || {
            announce(
                "Interrupt received. Waiting for running operations to end; interrupt again to exit at once.",
            );
        });
        signals.next().await;
        // The journal already holds all that was reported, and providers end with this process.
        crate::terminal::err(
            "\nInterrupted again. The next run will name the operations that were cut off.\n",
        );
        crate::exit(1);
    });
    Ok(())
}

/// Tests have objects to clean up and no journal on disk, so only a third signal ends the process.
pub(crate) fn watch_tests(
    stop: CancellationToken,
    abort: CancellationToken,
    announce: impl Fn(&str) + Clone + Send + 'static,
) -> io::Result<()> {
    let mut signals = Signals::listen()?;
    let first = "Interrupt received. Waiting for the current run to end, and then cleaning up; \
                 interrupt again to stop without cleaning up.";
    let second = "Interrupted again. Saving the state of what still exists.";
    tokio::spawn(async move {
        for (token, text) in [(stop, first), (abort, second)] {
            signals.next().await;
            token.cancel();
            let announce = announce.clone();
            tokio::task::spawn_blocking(move || announce(text));
        }
        signals.next().await;
        crate::exit(1);
    });
    Ok(())
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    fn listen() -> io::Result<Self> {
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self { interrupt, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) {
        tokio::select! { _ = self.interrupt.recv() => {}, _ = self.terminate.recv() => {} }
    }
}
