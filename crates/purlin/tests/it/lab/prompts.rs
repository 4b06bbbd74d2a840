//! Asking for a provider's missing arguments.

use super::{Site, thing};

#[test]
fn the_arguments_of_an_implied_provider_are_asked_for() {
    let site = Site::new(&thing("a", ""));
    let apply = site.purlin("apply").env("LAB_STRICT", "1").input("east\nhunter2\nyes\n");
    apply.succeeds().shows("provider.lab.label").shows("provider.lab.token").hides("hunter2");
    // Once for the plan and once for the apply.
    assert_eq!(site.lab.calls(&["configure"]), ["configure east", "configure east"]);
}

#[test]
fn only_what_a_block_lacks_is_asked_for_and_a_saved_plan_does_not_keep_it() {
    let block = "provider \"lab\" {\n alias = \"other\"\n label = \"west\"\n}\n";
    let site = Site::new(&(block.to_owned() + &thing("a", "provider = lab.other")));
    let run = |line| site.purlin(line).env("LAB_STRICT", "1").input("hunter2\n");
    run("plan -input=false").fails_with("Missing required argument").hides("Enter a value");
    for line in ["plan -out=saved.tfplan", "apply saved.tfplan"] {
        run(line).succeeds().shows("provider.lab.other.token").hides("other.label");
    }
    site.purlin("show -json saved.tfplan").succeeds().hides("hunter2");
    assert_eq!(site.lab.ids().len(), 1);
}
