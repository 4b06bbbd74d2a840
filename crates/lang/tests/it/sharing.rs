//! Work that must not be repeated for each instance or turn, counted and not timed.

use purlin_lang::{evaluate, invariant_parts};
use purlin_syntax::Diagnostics;
use purlin_value::Value;

use crate::world::World;

#[test]
fn a_loop_evaluates_its_invariant_parts_once() {
    let world = World::new();
    for (text, lookups) in [
        // A condition is also tried once before the first turn.
        ("[for i in range(N) : i if contains(keys(var.tags), i)]", 2),
        ("[for i in range(N) : [for j in [1, 2] : element(var.servers[*].name, i + j)]]", 1),
        ("[for i in range(N) : (true ? var.zones : [])[i % 3]]", 1),
        ("\"%{ for i in range(N) }${i}${join(\"\", var.zones)}%{ endfor }\"", 1),
        ("[for i in [1, 2] : [for j in range(N) : j + length(slice(var.zones, 0, i))]]", 2),
    ] {
        for size in ["100", "200"] {
            world.lookups.set(0);
            world.value(&text.replace('N', size));
            assert_eq!(world.lookups.get(), lookups, "{text}");
        }
    }
}

#[test]
fn instances_share_what_does_not_vary() {
    let mut world = World::new();
    let (expr, _) = world.parse("element(var.servers[*].name, count.index)");
    invariant_parts(&expr, &mut |span| _ = world.shared.insert(span, Default::default()));
    world.lookups.set(0);
    for (index, name) in ["web", "db", "web", "db"].into_iter().enumerate() {
        world.set("count", Value::object([("index", index.into())]));
        assert_eq!(evaluate(&expr, &world, &mut Diagnostics::new()).as_str(), Some(name));
    }
    assert_eq!(world.lookups.get(), 4 + 1);
}

#[test]
fn a_failure_is_reported_for_each_instance() {
    let mut world = World::new();
    let (expr, _) = world.parse("upper(var.zones)");
    invariant_parts(&expr, &mut |span| _ = world.shared.insert(span, Default::default()));
    for _ in 0..2 {
        let mut diagnostics = Diagnostics::new();
        evaluate(&expr, &world, &mut diagnostics);
        assert!(diagnostics.has_errors());
    }
}

#[test]
fn large_arguments_are_passed_on_and_not_copied() {
    let mut world = World::new();
    let big = world.value("{ for i in range(100) : i => [i] }");
    world.set("big", big.clone());
    for text in [
        "merge(big, {})",
        "lookup({ a = big }, \"a\", null)",
        "element([big], 7)",
        "concat([], [big])[0]",
        "coalesce(big, big)",
        "try(big.nope, big)",
        "true ? big : null",
        "one([big])",
        "nonsensitive(sensitive(big))",
    ] {
        assert!(world.value(text).shares_contents(&big), "{text}");
    }
}

#[test]
fn a_secret_in_a_large_list_is_unmarked_once() {
    let mut world = World::new();
    world.set("list", world.value("concat(range(100), [var.secret])"));
    let [first, second] = [(); 2].map(|()| world.value("coalescelist(list)"));
    assert!(first.is_marked() && first.shares_contents(&second));
}
