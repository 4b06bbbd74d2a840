//! Follows a run through the provider's log, and strikes at a chosen moment.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::transcript::Transcript;
use super::world::World;
use crate::support::{Run, wait_until};

/// Moments hang on what the run does, so that they spread alike on a fast machine and a busy one.
#[derive(Clone, Copy)]
pub(super) enum Moment {
    /// This part of the way from the start to the first operation.
    Before(f64),
    /// So long after this part of the operations has begun.
    During(f64, Duration),
    /// This part of the way from the last operation to the end.
    After(f64),
    /// So long after the lock is taken.
    Locked(Duration),
    /// At the provider's first call of this stage.
    Stage(&'static str),
}

pub(super) type Strike<'a> = (Moment, &'a dyn Fn(&World, &mut Child));

/// How long the last undisturbed apply took before its first operation, and after its last began.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) before: Duration,
    pub(super) after: Duration,
}

pub(super) fn watch(world: &mut World, mut run: Run, mut strike: Option<Strike<'_>>) -> Transcript {
    let (output, log) = (world.home().join("output"), world.home().join(".lab/log"));
    let file = File::create(&output).unwrap();
    run.command.stdout(file.try_clone().unwrap()).stderr(file);
    File::create(&log).unwrap();
    let mut log = BufReader::new(File::open(log).unwrap());
    let read = || Transcript { text: fs::read_to_string(&output).unwrap(), ..Default::default() };

    let (is_undisturbed, earlier_locks) = (strike.is_none(), world.sign_of_locks());
    let (mut stages, mut operations, mut planned) = (String::new(), Vec::new(), None);
    let (mut running, start) = (run.spawn(), Instant::now());
    let status = loop {
        let status = running.child().try_wait().unwrap();
        if status.is_some() {
            wait_until("the provider to end", || world.lab.alive() == 0);
        }
        let mut line = String::new();
        while log.read_line(&mut line).unwrap() > 0 {
            let is = |stage| line.contains(&format!("\"stage\":\"{stage}\""));
            if ["create", "update", "delete"].into_iter().any(is) {
                operations.push(start.elapsed());
                planned = planned.or_else(|| read().planned());
            }
            stages += &std::mem::take(&mut line);
        }
        if let Some(status) = status {
            break status;
        }
        let have_begun = |part: f64| {
            planned
                .is_some_and(|all| operations.len() > ((all as f64 * part) as usize).min(all - 1))
        };
        let delay = strike.and_then(|(moment, _)| match moment {
            Moment::Before(part) => Some(world.pace.before.mul_f64(part)),
            Moment::During(part, delay) => have_begun(part).then_some(delay),
            Moment::After(part) => have_begun(1.0).then(|| world.pace.after.mul_f64(part)),
            Moment::Locked(delay) => (world.sign_of_locks() != earlier_locks).then_some(delay),
            Moment::Stage(stage) => {
                stages.contains(&format!("\"stage\":\"{stage}\"")).then_some(Duration::ZERO)
            }
        });
        sleep(delay.unwrap_or(Duration::from_micros(300)));
        if let Some((_, act)) = strike.take_if(|_| delay.is_some()) {
            act(world, running.child());
        }
        assert!(start.elapsed() < Duration::from_secs(120), "it does not end:\n{}", read());
    };

    if let (true, Some(first), Some(last)) = (is_undisturbed, operations.first(), operations.last())
    {
        world.pace = Pace { before: *first, after: start.elapsed() - *last };
    }
    let was_killed = status.signal() == Some(libc::SIGKILL);
    assert!(was_killed || matches!(status.code(), Some(0 | 1)), "{status}:\n{}", read());
    Transcript { was_killed, started: operations.len(), ..read() }
}
