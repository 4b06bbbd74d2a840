//! Write-only arguments and sensitive attributes.

use std::fs;
use std::path::Path;

use super::twins::Twins;
use super::{Site, thing};

const SECRET: &str = "hunter2";
const VARIABLE: &str = "variable \"password\" { ephemeral = true }\n";

/// Looks at every file apart from the lab's own.
#[track_caller]
fn assert_nowhere_in(path: &Path) {
    if path.is_dir() && path.file_name() != Some(".lab".as_ref()) && !path.is_symlink() {
        fs::read_dir(path).unwrap().for_each(|entry| assert_nowhere_in(&entry.unwrap().path()));
    } else if let Ok(bytes) = fs::read(path) {
        assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{}", path.display());
    }
}

#[test]
fn a_write_only_argument_reaches_the_provider_and_nothing_else() {
    let nested = r#"
      resource "lab_nested" "n" {
        name = "n"
        list = [{ password = var.password }]
        map_block "m" { password = var.password }
      }
      output "read_back" { value = nonsensitive([lab_thing.a.password, lab_nested.n.list[0].password]) }
    "#;
    let site = Site::new(&[VARIABLE, &thing("a", "password = var.password"), nested].concat());
    for line in [
        "plan -json",
        "plan -out=plan",
        "show plan",
        "show -json plan",
        "apply plan",
        "show",
        "show -json",
    ] {
        site.purlin(line).env("TF_VAR_password", SECRET).succeeds().hides(SECRET);
    }
    assert_eq!(site.lab.object("a-1")["password"], SECRET);
    let sent = site.lab.events_at("create").into_iter().find(|event| event["name"] == "n").unwrap();
    assert_eq!(
        [&sent["config"]["list"][0]["password"], &sent["config"]["map_block"]["m"]["password"]],
        [SECRET; 2]
    );
    assert_nowhere_in(&site.path(""));
    assert_nowhere_in(&site.home());
    site.purlin("plan -detailed-exitcode").env("TF_VAR_password", "another").succeeds();
}

#[test]
fn a_write_only_argument_is_sent_with_each_change_and_can_force_one() {
    let Some(twins) = Twins::new(&thing("a", "password = \"first\"")) else { return };
    twins.apply("");
    twins.write(&thing("a", "password = \"second\""));
    twins.apply("").shows("No changes.");
    twins.write(&thing("a", "password = \"second\"\nvalue = 1"));
    twins.apply("").hides("second");
    assert_eq!(twins.ours.lab.object("a-1")["password"], "second");
    twins.inject(&["plan a replace"]);
    twins.apply("").shows("1 to add, 0 to change, 1 to destroy");
}

#[test]
fn a_provider_that_returns_a_write_only_argument_is_refused() {
    let site = Site::new(&thing("a", ""));
    site.lab.inject(&["create a leak"]);
    site.purlin("apply -auto-approve").fails_with("write-only").hides("leaked");
    assert_eq!(site.stored("a")["attributes"]["id"], "a-1");
    assert!(!site.read("terraform.tfstate").contains("leaked"));
}

#[test]
fn an_ephemeral_value_fits_only_a_write_only_argument() {
    let site = Site::new("");
    for resource in [
        thing("a", "secret = var.password"),
        "resource \"lab_nested\" \"n\" {\n name = \"n\"\n list_block { key = var.password }\n}"
            .into(),
        "data \"lab_lookup\" \"d\" {\n name = \"d\"\n input = var.password\n}".into(),
    ] {
        site.write("main.tf", [VARIABLE, &resource].concat());
        site.purlin("plan").env("TF_VAR_password", SECRET).fails_with("phemeral").hides(SECRET);
    }
}

#[test]
fn what_the_schema_calls_sensitive_is_hidden_wherever_it_flows() {
    let nested = format!(
        "resource \"lab_nested\" \"n\" {{\n name = \"n\"\n set = [{{ secret = \"{SECRET}\" }}]\n \
         set_block {{ secret = \"{SECRET}\" }}\n list_block {{ key = lab_thing.a.secret }}\n}}\n"
    );
    let main = [
        thing("a", &format!("secret = \"{SECRET}\"")),
        thing("b", "value = lab_thing.a.token"),
        nested,
    ];
    let Some(twins) = Twins::new(&main.concat()) else { return };
    twins.apply("").hides(SECRET);
    twins.run("show", 0).hides(SECRET).hides("token-of-a-1");
    twins.each(|site| site.write("output.tf", "output \"o\" { value = lab_thing.a.token }"));
    twins.run("plan", 1).shows("sensitive").hides("token-of-a-1");
    twins.each(|site| site.write("output.tf", ""));
    twins.apply("-destroy").hides(SECRET).hides("token-of-a-1");
}
