//! What must hold after any fault.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value as Json;

use super::transcript::{Operation, Transcript};
use super::world::{World, address_of, name_in};

/// The revision of each object, by its id.
type Objects = BTreeMap<String, Json>;

/// Recovers as a user would, and gives the number of changes that were made and not recorded.
/// `pushes` says whether that user follows the advice to push `errored.tfstate`.
pub(super) fn run(world: &mut World, mut printed: Transcript, pushes: bool) -> usize {
    state_opens(world, &printed);
    if let Some(file) = printed.advice("state push").map(str::to_owned) {
        if pushes {
            let push = world.past_the_lock(|world| world.run(&format!("state push {file}")));
            succeeded(push, &mut printed);
        }
        fs::remove_file(world.path(&file)).unwrap();
    }
    let recovery = world.past_the_lock(|world| world.run("plan -refresh=false"));
    succeeded(recovery, &mut printed);

    let (stored, real) = (stored(world), real(world));
    for (operation, id) in printed.completed() {
        let is_kept = match operation {
            Operation::Destroy => !stored.contains_key(id),
            _ => stored.contains_key(id) && stored.get(id) == real.get(id),
        };
        assert!(is_kept, "the state lacks the {operation:?} of {id}: {stored:?}\n{printed}");
    }
    let (named, unrecorded) = (printed.in_doubt(), differences(&stored, &real));
    for (operation, id) in &unrecorded {
        let is_named = named.contains(&(*operation, &*address_of(id)));
        assert!(is_named, "nothing tells of the {operation:?} of {id}:\n{printed}");
        if *operation == Operation::Create {
            world.lab.remove(id);
        }
    }
    converges(world, printed);
    unrecorded.len()
}

/// Before any recovery, both programs find the same objects in it.
pub(super) fn state_opens(world: &World, printed: &Transcript) {
    let theirs = world.equip(world.peer("tofu", "state pull")).succeeds().stdout;
    assert_eq!(stored(world), objects_in(&theirs), "{printed}");
}

fn converges(world: &mut World, mut printed: Transcript) {
    succeeded(world.apply("", None), &mut printed);
    let plan = world.run("plan");
    assert!(plan.has("No changes.") && !plan.has("Warning"), "{printed}\n{plan}");
    let real = real(world);
    assert_eq!(stored(world), real, "{printed}");
    assert_eq!(Vec::from_iter(real.keys().map(|id| name_in(id))), world.wanted_names());
    assert!(world.journals().is_empty(), "a journal is left:\n{printed}");
}

fn succeeded(next: Transcript, printed: &mut Transcript) {
    let is_wrong = next.has("Error") || next.has("does not match") || next.has("Cannot read");
    printed.append(next);
    assert!(!is_wrong, "{printed}");
}

fn differences<'a>(stored: &'a Objects, real: &'a Objects) -> Vec<(Operation, &'a str)> {
    let made = real.iter().filter_map(|(id, revision)| match stored.get(id) {
        None => Some((Operation::Create, &**id)),
        Some(known) => (known != revision).then_some((Operation::Update, &**id)),
    });
    let gone = stored.keys().filter(|id| !real.contains_key(*id));
    made.chain(gone.map(|id| (Operation::Destroy, &**id))).collect()
}

fn stored(world: &World) -> Objects {
    objects_in(&world.command("state pull").succeeds().stdout)
}

fn objects_in(state: &str) -> Objects {
    let state: Json =
        if state.trim().is_empty() { Json::Null } else { serde_json::from_str(state).unwrap() };
    let list = |list: &Json| list.as_array().cloned().unwrap_or_default();
    let instances = list(&state["resources"]).into_iter().flat_map(|it| list(&it["instances"]));
    instances.map(|instance| entry(&instance["attributes"])).collect()
}

fn real(world: &World) -> Objects {
    world.lab.ids().iter().map(|id| entry(&world.lab.object(id))).collect()
}

fn entry(object: &Json) -> (String, Json) {
    (object["id"].as_str().unwrap().to_owned(), object["revision"].clone())
}
