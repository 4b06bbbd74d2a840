//! Nested attributes and blocks, of each nesting mode.

use serde_json::json;

use super::twins::Twins;
use super::{Site, thing};

fn nested(body: &str) -> String {
    thing("a", "") + &format!("resource \"lab_nested\" \"n\" {{\n  name = \"n\"\n{body}\n}}\n")
}

const FULL: &str = r#"
  one  = { key = "1", password = "p" }
  list = [{ key = "2" }, { key = lab_thing.a.id, size = 3, secret = "s" }]
  set  = [{ key = "4" }, { key = "5", size = 2 }]
  map  = { m = { key = sensitive("6") } }
  single_block { key = "7" }
  group_block { size = 8 }
  list_block { password = "p" }
  list_block { key = lab_thing.a.id }
  set_block { key = "9" }
  set_block { key = "10" }
  map_block "m" { secret = "s" }
  any_block { data = 1 }
  any_block { data = [lab_thing.a.id] }
"#;

const EDITED: &str = r#"
  list = [{ key = "2", size = 5 }, { key = lab_thing.a.id }, {}]
  set  = [{ key = "4" }, { key = "new" }]
  map  = { m = { key = "6" }, n = {} }
  list_block { key = lab_thing.a.id }
  set_block { key = "10" }
  set_block {
    key  = "9"
    size = 4
  }
  map_block "n" {}
"#;

#[test]
fn members_are_added_changed_and_removed() {
    let Some(twins) = Twins::new(&nested(FULL)) else { return };
    twins.apply("").shows("Plan: 2 to add");
    twins.run("plan -detailed-exitcode", 0);
    for body in [EDITED, "list = []\nmap = {}", ""] {
        twins.write(&nested(body));
        twins.apply("").shows("Plan: 0 to add, 1 to change");
    }
    twins.apply("-destroy");
}

#[test]
fn drift_inside_members_is_undone_unless_it_is_ignored() {
    let Some(twins) = Twins::new(&nested(FULL)) else { return };
    twins.run("apply -auto-approve", 0);
    twins.write(&nested(&format!(
        "{FULL}lifecycle {{ ignore_changes = [one.key, map_block[\"m\"]] }}"
    )));
    twins.each(|site| {
        site.drift("n-1", |object| {
            object["one"]["key"] = "ignored".into();
            object["map_block"]["m"]["key"] = "ignored".into();
            object["list"][0]["key"] = "undone".into();
            object["set_block"] = json!([]);
        });
    });
    twins.apply("").shows("undone");
    assert_eq!(twins.ours.lab.object("n-1")["one"]["key"], "ignored");
}

#[test]
fn collections_can_be_unknown_until_the_apply() {
    let body = r#"
      list = [for id in split(",", lab_thing.a.id) : { key = id }]
      one  = lab_thing.a.id == "" ? null : { key = "k" }
      set  = [{ key = lab_thing.a.id }, { key = "a-1" }]
      dynamic "set_block" {
        for_each = split("-", lab_thing.a.id)
        content { key = set_block.value }
      }
    "#;
    let Some(twins) = Twins::new(&nested(body)) else { return };
    twins.apply("");
    assert_eq!(twins.ours.lab.object("n-1")["set_block"].as_array().unwrap().len(), 2);
}

#[test]
fn a_null_block_list_from_a_read_is_an_empty_one() {
    let Some(twins) = Twins::new(&nested("")) else { return };
    twins.run("apply -auto-approve", 0);
    twins.inject(&["read n null-blocks"]);
    twins.apply("").shows("No changes.");
}

#[test]
fn a_list_of_objects_can_be_written_as_blocks() {
    let Some(twins) = Twins::new(&thing("a", "rules {\n port = 1\n note = null\n}")) else {
        return;
    };
    twins.apply("");
    twins.write(&thing("a", "rules = [{ port = 1, note = null }]"));
    twins.apply("").shows("No changes.");
}

#[test]
fn members_that_break_the_schema_are_refused_at_their_line() {
    let site = Site::new("");
    for body in [
        "id = \"computed\"",
        "list = [{ size = \"many\" }]",
        "one {}",
        "map_block {}",
        "list_block { absent = 1 }",
    ] {
        site.write("main.tf", nested(body));
        site.purlin("validate").fails_with("main.tf").shows(body);
    }
    site.write("main.tf", nested(&"list_block {}\n".repeat(4)));
    site.purlin("validate").fails_with("list_block");
}
