//! What is remembered of a provider between runs.

use std::fs;

use purlin_testkit::lab;

use super::{Site, thing};
use crate::support::{Project, Run};

fn main(label: &str) -> String {
    format!("provider \"lab\" {{ label = \"{label}\" }}\n") + &thing("a", "")
}

/// The cacheable calls that a run makes.
#[track_caller]
fn asked(site: &Site, run: Run) -> String {
    site.lab.forget();
    run.succeeds();
    let mut calls = site.lab.calls(&["schema", "check"]);
    calls.dedup();
    calls.join(", ")
}

#[test]
fn a_changed_configuration_is_checked_again_and_the_caches_can_be_switched_off() {
    let site = Site::new(&main("one"));
    site.purlin("plan").succeeds();
    assert_eq!(asked(&site, site.purlin("plan")), "");
    assert_eq!(site.lab.calls(&["plan"]), ["plan a"]);
    assert_eq!(asked(&site, site.purlin("validate")), "check one");
    assert_eq!(asked(&site, site.purlin("plan").env("PURLIN_CACHE", "off")), "schema, check one");
    site.write("main.tf", main("two"));
    assert_eq!(asked(&site, site.purlin("plan")), "check two");
}

#[test]
fn a_changed_binary_is_noticed() {
    let site = Site::around(Project::new(&main("one")));
    let mirror = site.home().join("mirror");
    let executable = mirror.join(lab::executable().strip_prefix(lab::mirror()).unwrap());
    let wrapper = |comment: &str| format!("#!/bin/sh\n# {comment}\nexec {:?}\n", lab::executable());
    fs::create_dir_all(executable.parent().unwrap()).unwrap();
    fs::write(&executable, wrapper("one")).unwrap();
    fs::set_permissions(&executable, lab::executable().metadata().unwrap().permissions()).unwrap();
    site.install_from(&mirror);
    site.purlin("init").succeeds();
    site.purlin("plan").succeeds();

    // The same size and time, as after a careless copy.
    let modified = executable.metadata().unwrap().modified().unwrap();
    fs::write(&executable, wrapper("two")).unwrap();
    fs::File::open(&executable).unwrap().set_modified(modified).unwrap();
    site.purlin("plan").fails_with("lock file");
    fs::remove_file(site.path(".terraform.lock.hcl")).unwrap();
    site.purlin("init").succeeds();
    assert_eq!(asked(&site, site.purlin("plan")), "schema, check one");
}

#[test]
fn a_development_override_needs_no_init_and_is_never_cached() {
    let site = Site::around(Project::new(&main("one")));
    let folder = lab::executable().with_file_name("");
    let overrides = format!("dev_overrides {{ {:?} = {folder:?} }}", lab::SOURCE);
    fs::write(site.home().join(".tofurc"), format!("provider_installation {{\n{overrides}\n}}\n"))
        .unwrap();
    site.apply().shows("overrides");
    assert_eq!(asked(&site, site.purlin("plan")), "schema, check one");
}
