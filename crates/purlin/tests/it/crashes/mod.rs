//! Cuts applies short, and checks the promises of `docs/state.md` after each.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `PURLIN_CRASH_KILLS` | how many times to kill, 24 by default; each other fault comes an eighth as often |
//! | `PURLIN_CRASH_SEED` | chooses the edits and the moments; 0 by default |
//! | `PURLIN_CRASH_PROGRAM` | another build of Purlin to run, such as a release build |
//!
//! A seed gives the same edits and aims at the same moments. What has happened by then is up to the
//! scheduler, so a failure shows everything that was printed.

mod audit;
mod transcript;
mod watch;
mod world;

use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use purlin_testkit::Tools;

use self::transcript::Transcript;
use self::watch::Moment;
use self::world::{Store, World};
use crate::random::Random;

/// A new world starts with no state, which has its own ways to go wrong.
const TRIALS_IN_A_WORLD: usize = 10;

#[test]
fn kills_with_a_local_state() {
    kill_repeatedly(Store::Local);
}

#[test]
fn kills_with_a_remote_state() {
    kill_repeatedly(Store::Remote);
}

#[test]
fn a_kill_after_the_recovery_does_not_hide_what_is_in_doubt() {
    let Some(mut world) = World::new(Store::Local) else { return };
    world.edit(&mut Random(0));
    for stage in ["create", "plan"] {
        world.lab.inject(&[&format!("{stage} * wait")]);
        assert!(world.apply("", Some((Moment::Stage(stage), &World::kill))).was_killed);
    }
    world.lab.inject(&[]);
    assert!(!world.run("plan").in_doubt().is_empty());
    assert!(world.run("plan").in_doubt().is_empty());
}

#[test]
fn a_full_disk() {
    let Some(_) = Tools::find().and_then(|tools| tools.program("unshare")) else { return };
    let mut pages = (0..12).map(|step| (step * 5 + 2) % 12).cycle();
    let fault = |world: &mut World, _: &mut Random, tally: &mut Tally| {
        let printed = world.apply_with_free_pages(pages.next().unwrap());
        tally.count(printed.has("No space left"), &printed);
        printed
    };
    repeat("full disks", Store::Local, other_faults(), fault);
}

#[test]
fn a_crash_of_the_provider() {
    repeat("crashes", Store::Local, other_faults(), |world, random, tally| {
        let call = random.any(world.coming_calls()).unwrap();
        let fault = random.one_of(&["crash", "crash-late", "crash-late"]);
        world.lab.inject(&["create * slow", &format!("{call} {fault}")]);
        let printed = world.apply("", None);
        tally.count(printed.has("crashed"), &printed);
        printed
    });
}

#[test]
fn a_lost_backend() {
    repeat("outages", Store::Remote, other_faults(), |world, random, tally| {
        let (moment, flags) = aim(world, random, tally.faults);
        let printed = world.apply(&flags, Some((moment, &World::cut_store)));
        world.restore_store();
        // The operations go on, so what was printed does not tell when it struck.
        let when = match moment {
            Moment::Before(_) => BEFORE,
            Moment::After(_) => AFTER,
            _ => DURING,
        };
        tally.count_as(printed.has("Error"), when);
        printed
    });
}

fn kill_repeatedly(store: Store) {
    let tally = repeat("kills", store, kills().div_ceil(2), |world, random, tally| {
        let (moment, flags) = aim(world, random, tally.faults);
        let mut printed = world.apply(&flags, Some((moment, &World::kill)));
        tally.count(printed.was_killed, &printed);
        let (again, delay) =
            (random.chance(30), world.pace.before * random.below(500) as u32 / 1000);
        let journals = world.journals();
        if again && !journals.is_empty() {
            audit::state_opens(world, &printed);
            let second = world.past_the_lock(|world| {
                world.apply("", Some((Moment::Locked(delay), &World::kill)))
            });
            let is_recovered = !journals.iter().any(|journal| journal.exists());
            let when = if is_recovered { "just after a recovery" } else { "during a recovery" };
            tally.count_as(second.was_killed, when);
            printed.append(second);
        }
        printed
    });
    let Some(tally) = tally else { return };
    assert!(tally.moments[DURING] * 6 >= tally.faults, "{tally:?}");
}

/// Chooses when a fault strikes, and how fast the apply goes.
fn aim(world: &World, random: &mut Random, turn: usize) -> (Moment, String) {
    let (part, delay) = (random.below(1000) as f64 / 1000.0, random.below(3000) as u64);
    let (is_slow, parallelism) = (random.chance(40), random.one_of(&[1, 3, 10]));
    let moment = match turn % 5 {
        1 => Moment::Before(part),
        3 => Moment::After(part),
        // Long enough for snapshots and uploads.
        _ if is_slow => {
            world.lab.inject(&["create * slow", "update * slow", "delete * slow"]);
            Moment::During(part, Duration::from_micros(delay * 25))
        }
        _ => Moment::During(part, Duration::from_micros(delay)),
    };
    (moment, format!("-parallelism={parallelism}"))
}

/// Edits, disturbs an apply and audits, until `count` faults have struck. `None` if it is skipped.
fn repeat(
    what: &str,
    store: Store,
    count: usize,
    mut fault: impl FnMut(&mut World, &mut Random, &mut Tally) -> Transcript,
) -> Option<Tally> {
    let seed = number("PURLIN_CRASH_SEED", 0) as u64;
    let (mut random, mut tally) = (Random(seed * 2 + store as u64), Tally::default());
    let mut world = World::new(store)?;
    for trial in 1.. {
        assert!(trial < 20 + count * 10, "too few faults strike: {tally:?}");
        world.edit(&mut random);
        let printed = fault(&mut world, &mut random, &mut tally);
        world.lab.inject(&[]);
        tally.unrecorded += audit::run(&mut world, printed, random.chance(50));
        if tally.faults >= count {
            break;
        }
        if trial % TRIALS_IN_A_WORLD == 0 {
            world = World::new(store)?;
        }
    }
    println!("{what}, {store:?} state, seed {seed}: {tally:?}");
    Some(tally)
}

const BEFORE: &str = "before the operations";
const DURING: &str = "during the operations";
const AFTER: &str = "after the operations";

#[derive(Debug, Default)]
struct Tally {
    faults: usize,
    moments: BTreeMap<&'static str, usize>,
    /// Changes that were made and not recorded, each of them named as in doubt.
    unrecorded: usize,
}

impl Tally {
    fn count(&mut self, has_struck: bool, printed: &Transcript) {
        let when = match printed.started {
            0 => BEFORE,
            started if Some(started) < printed.planned() => DURING,
            // Printing lags, so these may all have ended.
            _ if Some(printed.completed().len()) < printed.planned() => "once the last had begun",
            _ => AFTER,
        };
        self.count_as(has_struck, when);
    }

    fn count_as(&mut self, has_struck: bool, when: &'static str) {
        self.faults += usize::from(has_struck);
        *self.moments.entry(if has_struck { when } else { "missed" }).or_default() += 1;
    }
}

fn kills() -> usize {
    number("PURLIN_CRASH_KILLS", 24)
}

fn other_faults() -> usize {
    kills().div_ceil(8)
}

fn number(variable: &str, default: usize) -> usize {
    env::var(variable).map_or(default, |text| text.parse().unwrap())
}
