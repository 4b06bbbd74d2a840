//! Runs each check without libFuzzer, on its samples and on the inputs that once showed a fault.

use std::panic::catch_unwind;

use purlin_fuzz::TARGETS;

#[test]
fn every_seed_passes_its_check() {
    let mut failures = Vec::new();
    for target in TARGETS {
        let seeds = target.seeds();
        assert!(seeds.len() > 2, "{} has lost its samples", target.name);
        let failed = seeds.iter().filter(|seed| catch_unwind(|| (target.check)(seed)).is_err());
        failures.extend(failed.map(|seed| format!("{}: {}", target.name, seed.escape_ascii())));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
