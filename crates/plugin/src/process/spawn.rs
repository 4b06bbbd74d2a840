//! Starts processes that survive Ctrl-C but not Purlin, however it ends.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::sync::oneshot;

use super::child::Child;
#[cfg(target_os = "linux")]
use super::vfork::start;

/// An executable, with its folder and its whole environment. It gets no arguments and no input.
pub(crate) struct Program {
    pub(crate) path: PathBuf,
    pub(crate) dir: PathBuf,
    pub(crate) env: BTreeMap<OsString, OsString>,
}

pub(super) struct Spawned {
    pub(super) child: Child,
    pub(super) tether: Tether,
    pub(super) stdout: pipe::Receiver,
    pub(super) stderr: pipe::Receiver,
}

/// It stays in our process group, so that a credential helper under it can still prompt at the terminal.
pub(super) async fn tethered(program: Program) -> io::Result<Spawned> {
    let ((stdout, its_stdout), (stderr, its_stderr)) = (io::pipe()?, io::pipe()?);
    let child = spawn_from_lasting_thread(program, [its_stdout.into(), its_stderr.into()]).await?;
    let tether =
        if cfg!(target_os = "linux") { Tether(None) } else { Tether::watchdog(child.id())? };
    let receiver = |pipe: io::PipeReader| pipe::Receiver::from_owned_fd(pipe.into());
    Ok(Spawned { child, tether, stdout: receiver(stdout)?, stderr: receiver(stderr)? })
}

type Order = (Program, [OwnedFd; 2], oneshot::Sender<io::Result<Child>>);

/// Linux sends the death signal when the spawning *thread* ends, so one thread that never does spawns them all.
async fn spawn_from_lasting_thread(program: Program, outputs: [OwnedFd; 2]) -> io::Result<Child> {
    static ORDERS: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (orders, queue) = mpsc::channel::<Order>();
        // If the thread cannot start, the queue closes and every order fails.
        let _ = std::thread::Builder::new().name("provider-spawner".into()).spawn(move || {
            receive_news_of_children();
            for (program, outputs, done) in queue {
                let _ = done.send(start_when_not_busy(&program, &outputs));
            }
        });
        orders
    });
    let (done, child) = oneshot::channel();
    let _ = ORDERS.send((program, outputs, done));
    child.await.unwrap_or_else(|_| Err(io::Error::other("no thread is available to start it")))
}

/// Whoever started Purlin may have blocked the signal that [`Child::wait`] needs some thread to take.
fn receive_news_of_children() {
    // SAFETY: the set is initialised before it is used, and outlives the calls.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&raw mut signals);
        libc::sigaddset(&raw mut signals, libc::SIGCHLD);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const signals, std::ptr::null_mut());
    }
}

/// An executable that was just written stays busy while any forked child still holds it open.
fn start_when_not_busy(program: &Program, outputs: &[OwnedFd; 2]) -> io::Result<Child> {
    for _ in 0..50 {
        match start(program, outputs) {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
    start(program, outputs)
}

#[cfg(not(target_os = "linux"))]
use start_portably as start;

#[cfg(any(test, not(target_os = "linux")))]
fn start_portably(program: &Program, [stdout, stderr]: &[OwnedFd; 2]) -> io::Result<Child> {
    use std::os::unix::process::CommandExt;

    let mut command = std::process::Command::new(&program.path);
    command.current_dir(&program.dir).env_clear().envs(&program.env);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    // Plugins ignore Ctrl-C themselves, but only once they have started.
    // SAFETY: ignoring a signal is async-signal-safe, and installs no handler.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_IGN);
            Ok(())
        })
    };
    Ok(Child::adopt(command.spawn()?.id().cast_signed()))
}

/// Where the kernel has no death signal, a shell that kills the child when our end of its input closes.
pub(super) struct Tether(Option<tokio::process::Child>);

impl Tether {
    fn watchdog(pid: libc::pid_t) -> io::Result<Self> {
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
    use std::io::Read;
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[tokio::test]
    async fn the_watchdog_kills_unless_released() {
        let mut child = Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
        let pid = child.id().unwrap().cast_signed();
        Tether::watchdog(pid).unwrap().release().await;
        assert!(child.try_wait().unwrap().is_none());
        drop(Tether::watchdog(pid).unwrap());
        assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGKILL));
    }

    #[tokio::test]
    async fn both_ways_to_start_give_the_same_surroundings() {
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path().canonicalize().unwrap();
        let script = "#!/bin/sh\nkill -INT $$\nread -r line || echo \"$WORD ${HOME-none} $(pwd -P)\"\n\
            echo late >&2\nkill -PIPE $$\n";
        let path = dir.join("script");
        std::fs::write(&path, script).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).unwrap();
        let env = BTreeMap::from([("WORD".into(), "a=b".into())]);
        let program = Program { path, dir: dir.clone(), env };

        // The first waits until the script is not busy.
        for start in [start_when_not_busy, start_portably] {
            let (mut output, writer) = io::pipe().unwrap();
            let outputs = [writer.try_clone().unwrap().into(), writer.into()];
            let status = start(&program, &outputs).unwrap().wait().await.unwrap();
            assert_eq!(status.signal(), Some(libc::SIGPIPE));

            let missing = Program { path: dir.join("none"), dir: dir.clone(), env: [].into() };
            assert_eq!(start(&missing, &outputs).err().unwrap().kind(), io::ErrorKind::NotFound);

            drop(outputs);
            let mut text = String::new();
            output.read_to_string(&mut text).unwrap();
            assert_eq!(text, format!("a=b none {}\nlate\n", dir.display()));
        }
    }
}
