//! Starts a program on Linux without copying our memory map, as `posix_spawn` does.
//!
//! `posix_spawn` cannot ask for a death signal, and the `fork` that `Command` uses instead costs
//! over a millisecond for each provider, more in a large process, and stalls every other thread.

use std::convert::Infallible;
use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::{io, ptr};

use super::child::Child;
use super::spawn::Program;

const STACK_BYTES: usize = 64 << 10;
/// One more than the highest signal's number.
const SIGNALS: c_int = 65;

/// All that the child needs, since it must not allocate.
struct Launch {
    path: CString,
    dir: CString,
    env: Vec<*const c_char>,
    streams: [RawFd; 3],
    parent: libc::pid_t,
    /// Where the child says why it could not run the program.
    errno: Option<i32>,
}

/// The child is killed when the calling thread ends.
pub(super) fn start(program: &Program, [stdout, stderr]: &[OwnedFd; 2]) -> io::Result<Child> {
    let variables = (program.env.iter())
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
        .collect::<Result<Vec<_>, _>>()?;
    let stdin = File::open("/dev/null")?;
    let mut launch = Launch {
        path: CString::new(program.path.as_os_str().as_bytes())?,
        dir: CString::new(program.dir.as_os_str().as_bytes())?,
        env: variables.iter().map(|variable| variable.as_ptr()).chain([ptr::null()]).collect(),
        streams: [stdin.as_raw_fd(), stdout.as_raw_fd(), stderr.as_raw_fd()],
        parent: std::process::id().cast_signed(),
        errno: None,
    };
    let mut stack: Box<[MaybeUninit<u128>]> = Box::new_uninit_slice(STACK_BYTES / 16);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread is suspended until the child has run the program or exited, so the
    // stack and `launch` outlive its use of them, and nobody else uses them. Signals are blocked,
    // so that none of our handlers runs in the child.
    let started = unsafe {
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let top = stack.as_mut_ptr_range().end.cast();
        let started = checked(libc::clone(in_child, top, flags, (&raw mut launch).cast()));
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
        started
    };
    let child = Child::adopt(started?);
    launch.errno.map_or(Ok(child), |errno| Err(io::Error::from_raw_os_error(errno)))
}

extern "C" fn in_child(launch: *mut c_void) -> c_int {
    // SAFETY: `start` lends its `Launch`, and is suspended.
    let launch = unsafe { &mut *launch.cast::<Launch>() };
    let Err(error) = become_program(launch);
    launch.errno = error.raw_os_error();
    127
}

/// Shares our memory, so it only makes system calls.
fn become_program(launch: &Launch) -> io::Result<Infallible> {
    // SAFETY: each pointer is to a live value of the right type, and each string and list ends in a null.
    unsafe {
        for signal in 1..SIGNALS {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut action);
            if ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction) {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        // Rust ignores the first. Plugins ignore Ctrl-C themselves, but only once they have started.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::signal(libc::SIGINT, libc::SIG_IGN);

        checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong))?;
        // The parent may have died before the request took effect.
        if libc::getppid() != launch.parent {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        // Rust keeps descriptors 0 to 2 open, so no stream is already one of them.
        for (stream, number) in launch.streams.into_iter().zip(0..) {
            checked(libc::dup2(stream, number))?;
        }
        checked(libc::chdir(launch.dir.as_ptr()))?;

        let mut none = zeroed();
        libc::sigemptyset(&raw mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const none, ptr::null_mut());
        let arguments = [launch.path.as_ptr(), ptr::null()];
        libc::execve(launch.path.as_ptr(), arguments.as_ptr(), launch.env.as_ptr());
    }
    Err(io::Error::last_os_error())
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
