//! Starts processes that survive Ctrl-C but not Purlin, however it ends.

use std::io;
use std::process::Stdio;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// Starts `command` with pipes for its output.
///
/// It stays in our process group, so that a credential helper under it can still prompt at the terminal.
pub(super) async fn tethered(command: std::process::Command) -> io::Result<(Child, Tether)> {
    let mut command = Command::from(command);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let parent = std::process::id();
    // SAFETY: `prepare_child` makes only async-signal-safe calls and does not allocate.
    unsafe { command.pre_exec(move || prepare_child(parent)) };
    let child = spawn_from_lasting_thread(command).await?;
    let tether = if cfg!(target_os = "linux") { Tether(None) } else { Tether::watchdog(&child)? };
    Ok((child, tether))
}

/// Runs between `fork` and `exec`.
fn prepare_child(parent: u32) -> io::Result<()> {
    // Plugins ignore Ctrl-C themselves, but only once they have started.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes a signal number and touches no memory.
    if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // The parent may have died before the request took effect.
    if std::os::unix::process::parent_id() == parent {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(libc::ESRCH))
    }
}

type Order = (Command, Handle, oneshot::Sender<io::Result<Child>>);

/// Linux sends the death signal when the spawning *thread* ends, so one thread that never does spawns them all.
async fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    static ORDERS: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (orders, queue) = mpsc::channel::<Order>();
        // If the thread cannot start, the queue closes and every order fails.
        let _ = std::thread::Builder::new().name("provider-spawner".into()).spawn(move || {
            for (command, runtime, done) in queue {
                // Tokio panics if the runtime has shut down meanwhile, which must not end this thread.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    let _context = runtime.enter();
                    let _ = done.send(spawn_when_not_busy(command));
                }));
            }
        });
        orders
    });
    let (done, child) = oneshot::channel();
    let _ = ORDERS.send((command, Handle::current(), done));
    child.await.unwrap_or_else(|_| Err(io::Error::other("no thread is available to start it")))
}

/// An executable that was just written stays busy while any forked child still holds it open.
fn spawn_when_not_busy(mut command: Command) -> io::Result<Child> {
    for _ in 0..50 {
        match command.spawn() {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
    command.spawn()
}

/// Where the kernel has no death signal, a shell that kills the child when our end of its input closes.
pub(super) struct Tether(Option<Child>);

impl Tether {
    fn watchdog(child: &Child) -> io::Result<Self> {
        let Some(pid) = child.id() else { return Ok(Self(None)) };
        let mut shell = Command::new("/bin/sh");
        shell.args([
            "-c",
            r#"read -r released || kill -9 "$1""#,
            "purlin-watchdog",
            &pid.to_string(),
        ]);
        // In a group of its own, so that it outlasts whatever is sent to ours.
        shell
            .process_group(0)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self(Some(shell.spawn()?)))
    }

    /// To be called once the child is gone, because its process id will be reused.
    pub(super) async fn release(self) {
        let Some(mut shell) = self.0 else { return };
        if let Some(input) = &mut shell.stdin {
            let _ = input.write_all(b"\n").await;
        }
        let _ = shell.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[tokio::test]
    async fn the_watchdog_kills_unless_released() {
        let mut child = Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
        Tether::watchdog(&child).unwrap().release().await;
        assert!(child.try_wait().unwrap().is_none());
        drop(Tether::watchdog(&child).unwrap());
        assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGKILL));
    }
}
