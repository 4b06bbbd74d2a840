//! What libFuzzer calls, for the target that `PURLIN_FUZZ_TARGET` names.
//!
//! It works in the current folder: seeds go to `corpus/`, and inputs that panic to `findings/`.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, panic, process, thread};

use crate::{TARGETS, Target};

/// The processor time after which one input counts as a hang.
const HANG: Duration = Duration::from_secs(10);

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("PURLIN_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0)
    })
});

static EXECUTIONS: AtomicU64 = AtomicU64::new(0);

/// Where the last panic was, and what it said.
static PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

/// Without a target, lists them and exits.
pub fn start() {
    LazyLock::force(&TARGET);
    if fs::create_dir("corpus").is_ok() {
        for (number, seed) in TARGET.seeds().iter().enumerate() {
            fs::write(format!("corpus/seed-{number}"), seed).expect("the corpus is writable");
        }
    }
    // The hook that is there aborts, which would end the search at its first finding.
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|it| format!("{}:{}", it.file(), it.line()));
        *PANIC.lock().unwrap() = (place.unwrap_or_default(), panic.to_string());
    }));
    thread::spawn(watch);
}

/// Whether the input passes its check.
pub fn passes(input: &[u8]) -> bool {
    EXECUTIONS.fetch_add(1, Relaxed);
    panic::catch_unwind(|| (TARGET.check)(input)).inspect_err(|_| keep_finding(input)).is_ok()
}

/// One place can panic for several reasons, so it keeps a few inputs: the shortest of each class.
fn keep_finding(input: &[u8]) {
    let (place, message) = &*PANIC.lock().unwrap();
    let path = format!("findings/{}+{}", place.replace('/', "-"), input.len() % 8);
    if !Path::new(&path).metadata().is_ok_and(|kept| kept.len() <= input.len() as u64) {
        eprintln!("{path} {message:.1000}");
        fs::write(path, input).expect("the folder for findings is writable");
    }
}

/// Reports progress and ends a hang. libFuzzer's time-out is by the wall clock, which says nothing
/// on a busy machine.
fn watch() {
    let started = Instant::now();
    let (mut executions, mut progressed, mut reported) = (0, Duration::ZERO, 0);
    loop {
        thread::sleep(Duration::from_millis(500));
        let (now, cpu) = (EXECUTIONS.load(Relaxed), processor_time());
        if now != executions || now == 0 {
            (executions, progressed) = (now, cpu);
        } else if cpu - progressed > HANG {
            eprintln!("One input has taken {HANG:?}.");
            process::abort();
        }
        if cpu.as_secs() > reported {
            reported = cpu.as_secs();
            eprintln!("wall: {} cpu: {reported} executions: {now}", started.elapsed().as_secs());
        }
    }
}

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
