//! What this program does when a worker starts it: one task, in a confined process.
//!
//! Standard input is the channel to the worker, standard output the keeper's lifeline, and standard
//! error the log.

mod bundle;
mod checkout;
mod fetch;
mod keeper;
mod link;
mod pull;
mod run;
mod screen;
mod summary;
mod temp_dir;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use bytes::Bytes;
use purlin_workdir::Environment;
use tokio_util::sync::CancellationToken;

pub(crate) use self::checkout::credentials_in;
use self::link::Link;
pub use self::pull::steward;
use crate::wire::{Order, Task};

pub(crate) const COMMAND: &str = "worker-child";

/// Parsing and evaluation recurse as deep as their limits allow.
const STACK_BYTES: usize = 256 << 20;

/// Whether this process was started by a [`crate::Runner`].
pub fn is_child() -> bool {
    std::env::args_os().nth(1).is_some_and(|word| word == COMMAND)
}

/// Does the worker's bidding, and gives the exit code.
///
/// # Safety
///
/// The process must have no other thread and own no file, since this forks and closes them.
pub unsafe fn child_main() -> u8 {
    // SAFETY: the caller's promise.
    unsafe { serve() }.unwrap_or_else(|cause| {
        screen::print(&format!("This command is for a worker, and failed: {cause}.\n"));
        1
    })
}

unsafe fn serve() -> io::Result<u8> {
    // SAFETY: the caller's promise.
    let interrupts = match unsafe { keeper::split() }? {
        keeper::Side::Keeper(code) => return Ok(code),
        keeper::Side::Child(interrupts) => interrupts,
    };
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // No program that this one starts is to have the channel or the lifeline.
    redirect(&File::open("/dev/null")?, libc::STDIN_FILENO)?;
    redirect(&io::stderr(), libc::STDOUT_FILENO)?;

    let (Order { reach, mut env, task }, parts) = crate::wire::receive_blocking(&channel)?;
    reach.as_ref().map(crate::confine::enter).transpose()?;
    let _temp = temp_dir::shorten(&mut env);
    for (name, value) in &env {
        // SAFETY: there is still no other thread.
        unsafe { std::env::set_var(name, value) };
    }
    let work = move || carry_out(task, parts, env.into_iter().collect(), channel, interrupts);
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| 0)
}

fn carry_out(
    task: Task,
    parts: Vec<Bytes>,
    env: Environment,
    channel: UnixStream,
    mut interrupts: UnixStream,
) -> io::Result<()> {
    let cancel = CancellationToken::new();
    let interrupted = cancel.clone();
    // The keeper takes this socket's end for the end of the process, so the thread never drops it.
    std::thread::Builder::new().spawn(move || {
        let _ = interrupts.read(&mut [0]);
        interrupted.cancel();
        std::mem::forget(interrupts);
    })?;
    match task {
        Task::Checkout(task) => link::send(&channel, &checkout::checkout(&task), &[]),
        Task::Fetch(task) => link::send(&channel, &fetch::fetch(task, &env, &cancel), &[]),
        Task::PullCheckout(task) => link::send(&channel, &pull::checkout(&task), &[]),
        Task::Run(task) => {
            let link = Link::new(channel, &task);
            in_runtime(|| run::run(task, parts, env, link, cancel))
        }
        Task::Pull(task) => in_runtime(|| pull::run(*task, &parts, &env, channel, cancel)),
    }
}

fn in_runtime(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.enable_all().thread_stack_size(STACK_BYTES).build()?;
    // Waiting for idle threads would only delay the exit.
    let runtime = std::mem::ManuallyDrop::new(runtime);
    let _context = runtime.enter();
    work()
}

fn redirect(source: &impl AsRawFd, target: libc::c_int) -> io::Result<()> {
    // SAFETY: the target is a standard stream, which nothing owns.
    match unsafe { libc::dup2(source.as_raw_fd(), target) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
