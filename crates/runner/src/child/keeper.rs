//! The parent of a confined process, which sees that nothing outlives it or its worker.
//!
//! It stays outside the confinement, so that it cannot be signalled from within.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use libc::pid_t;

use crate::deadline::now;
use crate::wire::INTERRUPT;

/// How often the orphans that have ended are collected.
const REAP_MILLISECONDS: u64 = 1000;
/// In thousandths of all memory. With the whole of it, a small apply would die for any other
/// program's leak.
const OOM_HANDICAP: i32 = 500;

pub(super) enum Side {
    /// All is over, and this is the child's exit code, or 128 and its signal.
    Keeper(u8),
    /// A byte on the socket asks the child to stop. It must stay open.
    Child(UnixStream),
}

/// Forks.
///
/// # Safety
///
/// The process must have no other thread, and own no file.
pub(super) unsafe fn split() -> io::Result<Side> {
    // SAFETY: these take no pointers, and nothing owns the files that are closed.
    unsafe {
        // Without a terminal, nothing can prompt and the operator's Ctrl-C does not arrive.
        libc::setsid();
        #[cfg(target_os = "linux")]
        {
            libc::syscall(libc::SYS_close_range, 3_u32, u32::MAX, 0_u32);
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
        }
    }
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: with one thread, the copy is as sound as the original.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // SAFETY: these take no pointers.
            unsafe {
                libc::setpgid(0, 0);
                #[cfg(target_os = "linux")]
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            }
            die_first();
            Ok(Side::Child(theirs))
        }
        child => {
            drop(theirs);
            // Whatever went wrong, the child is not to go on unwatched.
            let _ = watch(child, ours);
            Ok(Side::Keeper(end_all(child)))
        }
    }
}

/// When memory runs out, has Linux kill this process or one that it starts before the worker, whose
/// end would be that of every run. Other systems have no such file.
fn die_first() {
    const FILE: &str = "/proc/self/oom_score_adj";
    let inherited = std::fs::read_to_string(FILE).ok().and_then(|it| it.trim().parse::<i32>().ok());
    if let Some(inherited) = inherited {
        let _ = std::fs::write(FILE, (inherited + OOM_HANDICAP).min(1000).to_string());
    }
}

/// Passes interrupts on until the lifeline or the child ends, or the deadline passes.
fn watch(child: pid_t, mut socket: UnixStream) -> io::Result<()> {
    // A service manager signals every process of a service, and the worker decides what follows.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
    let mut lifeline = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut watched = [lifeline.as_raw_fd(), socket.as_raw_fd()].map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    let mut deadline = u64::MAX;
    loop {
        let wait = deadline.saturating_sub(now()).min(REAP_MILLISECONDS) as libc::c_int;
        // SAFETY: the array has two entries.
        match unsafe { libc::poll(watched.as_mut_ptr(), 2, wait) } {
            1.. if watched[1].revents != 0 => return Ok(()),
            1.. => {
                let mut word = [0; 8];
                lifeline.read_exact(&mut word)?;
                match u64::from_be_bytes(word) {
                    INTERRUPT => socket.write_all(b"!")?,
                    later => deadline = later,
                }
            }
            _ if now() >= deadline => return Ok(()),
            _ => {}
        }
        while let Some(ended @ 1..) = next_ended() {
            if ended == child {
                return Ok(());
            }
            reap(ended);
        }
    }
}

/// Only children that have not been reaped are signalled, so no ID can have passed to another.
fn end_all(child: pid_t) -> u8 {
    kill(-child);
    kill(child);
    let status = reap(child);
    // Each orphan becomes a child of this process, whatever group or session it has moved to.
    while let Some(ended) = next_ended() {
        let orphans = if ended == 0 { children() } else { vec![ended] };
        if orphans.is_empty() {
            break;
        }
        orphans.iter().copied().for_each(kill);
        orphans.into_iter().for_each(|orphan| _ = reap(orphan));
    }
    let is_signalled = libc::WIFSIGNALED(status);
    (if is_signalled { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) }) as u8
}

/// A child that has ended and stays to be reaped: 0 if all still run, `None` if there are none.
fn next_ended() -> Option<pid_t> {
    // SAFETY: all zeros are a valid `siginfo_t`, whose ID the call sets if a child has ended.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        (libc::waitid(libc::P_ALL, 0, &mut info, options) == 0).then(|| info.si_pid())
    }
}

fn children() -> Vec<pid_t> {
    let own = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        // After the program's name, which can hold anything, come its status and its parent.
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let parent =
            stat.rsplit(|byte| *byte == b')').next()?.split(|byte| *byte == b' ').nth(2)?;
        (parent == own.as_bytes()).then_some(id)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

fn kill(id: pid_t) {
    // SAFETY: takes no pointers.
    unsafe { libc::kill(id, libc::SIGKILL) };
}

fn reap(id: pid_t) -> libc::c_int {
    let mut status = 0;
    // SAFETY: the pointer is to a local number.
    unsafe { libc::waitpid(id, &mut status, 0) };
    status
}
