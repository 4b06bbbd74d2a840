//! How each shape of value shows inside a changed object.

use expect_test::{Expect, expect};
use purlin_model::{Action, Change};
use purlin_render::Secrets;
use purlin_value::{MAX_DEPTH, Value};

use crate::fixtures::{body_of, change, path, update};

const EVERYTHING: &str = r#"id = unknown; size = 3; list = ["a", unknown]; set = []; labels = { "a b" = "c" }
    input = { n = null, "x y" = [1, true], o = {} }; text = "one\ntwo\n"
    endpoint = { port = 1 }; peers = [{ host = "p" }]; routes = { r = { port = 2 } }
    proxy { host = "h" }; step { port = 1 }; step {}; zone "z" { port = 3 }"#;

#[track_caller]
fn check(before: &str, after: &str, expected: Expect) {
    expected.assert_eq(&update(before, after));
}

#[test]
fn created_object() {
    let created = change("demo_thing.a", Action::Create, "-", EVERYTHING);
    expect![[r#"
        + endpoint = {
            + port = 1
          }
        + id       = (known after apply)
        + input    = {
            + n     = null
            + o     = {}
            + "x y" = [
                + 1,
                + true,
              ]
          }
        + labels   = {
            + "a b" = "c"
          }
        + list     = [
            + "a",
            + (known after apply),
          ]
        + peers    = [
            + {
                + host = "p"
              },
          ]
        + routes   = {
            + "r" = {
                + port = 2
              },
          }
        + set      = []
        + size     = 3
        + text     = <<-EOT
              one
              two
          EOT

        + proxy {
            + host = "h"
          }

        + step {
            + port = 1
          }
        + step {}

        + zone "z" {
            + port = 3
          }
    "#]]
    .assert_eq(&body_of(created, Secrets::Hide));
}

#[test]
fn destroyed_object() {
    let destroyed =
        change("demo_thing.a", Action::Delete, &EVERYTHING.replace("unknown", "1"), "-");
    expect![[r#"
        - endpoint = {
            - port = 1 -> null
          } -> null
        - id       = "1" -> null
        - input    = {
            - n     = null
            - o     = {}
            - "x y" = [
                - 1,
                - true,
              ]
          } -> null
        - labels   = {
            - "a b" = "c"
          } -> null
        - list     = [
            - "a",
            - "1",
          ] -> null
        - peers    = [
            - {
                - host = "p" -> null
              },
          ] -> null
        - routes   = {
            - "r" = {
                - port = 2 -> null
              },
          } -> null
        - set      = [] -> null
        - size     = 3 -> null
        - text     = <<-EOT
              one
              two
          EOT -> null

        - proxy {
            - host = "h" -> null
          }

        - step {
            - port = 1 -> null
          }
        - step {}

        - zone "z" {
            - port = 3 -> null
          }
    "#]]
    .assert_eq(&body_of(destroyed, Secrets::Hide));
}

#[test]
fn unchanged_attributes_fold_except_landmarks() {
    check(
        r#"id = "1"; name = "n"; size = 1; text = "t"; list = ["a"]; set = ["s"]; input = 1"#,
        r#"id = "1"; name = "n"; size = 2; text = unknown; list = ["a"]; set = ["s"]; output = 1"#,
        expect![[r#"
              id     = "1"
            - input  = 1 -> null
              name   = "n"
            + output = 1
            ~ size   = 1 -> 2
            ~ text   = "t" -> (known after apply)
              # (2 unchanged attributes hidden)
        "#]],
    );
}

#[test]
fn lists_keep_context_and_sets_do_not() {
    check(
        r#"list = ["a", "b", "c", "d", "e", "f", "g"]; set = ["a", "b", "c"]"#,
        r#"list = ["a", "b", "c", "x", "e", "f", "g", "h"]; set = ["a", "c", "d"]"#,
        expect![[r#"
            ~ list = [
                  # (2 unchanged elements hidden)
                  "c",
                - "d",
                + "x",
                  "e",
                  # (1 unchanged element hidden)
                  "g",
                + "h",
              ]
            ~ set  = [
                - "b",
                + "d",
                  # (2 unchanged elements hidden)
              ]
        "#]],
    );
}

#[test]
fn maps_and_objects() {
    check(
        r#"labels = { a = "1", gone = "2", same = "3" }; input = [{ k = 1, v = "x" }, "end"]"#,
        r#"labels = { a = "2", new = "2", same = "3" }; input = [{ k = 1, v = "y" }, "end"]"#,
        expect![[r#"
            ~ input  = [
                ~ {
                    ~ v = "x" -> "y"
                      # (1 unchanged attribute hidden)
                  },
                  "end",
              ]
            ~ labels = {
                ~ "a"    = "1" -> "2"
                - "gone" = "2" -> null
                + "new"  = "2"
                  # (1 unchanged element hidden)
              }
        "#]],
    );
}

#[test]
fn a_value_changes_shape() {
    check(
        r#"input = ["a"]; list = ["b"]"#,
        r#"input = { a = 1 }; list = unknown"#,
        expect![[r#"
        ~ input = [
            - "a",
          ] -> {
            + a = 1
          }
        ~ list  = [
            - "b",
          ] -> (known after apply)
    "#]],
    );
}

#[test]
fn nested_blocks() {
    check(
        r#"id = "1"; step { port = 1 }; step { port = 2 }; rule { port = 1 }; rule { port = 2 }
           zone "a" { port = 1 }; proxy { host = "p" }"#,
        r#"id = "1"; step { port = 1 }; step { port = 3 }; rule { port = 2 }; rule { port = 3 }
           zone "a" { port = 2 }; zone "b" { port = 1 }"#,
        expect![[r#"
              id = "1"

            - proxy {
                - host = "p" -> null
              }

            - rule {
                - port = 1 -> null
              }
            + rule {
                + port = 3
              }

            ~ step {
                ~ port = 2 -> 3
              }

            ~ zone "a" {
                ~ port = 1 -> 2
              }
            + zone "b" {
                + port = 1
              }

              # (2 unchanged blocks hidden)
        "#]],
    );
}

#[test]
fn nested_attributes() {
    check(
        r#"endpoint = { host = "h", port = 1 }; peers = [{ port = 1 }, { port = 2 }]
           members = [{ port = 1 }, { port = 2 }]; routes = { a = { port = 1 }, b = { port = 2 } }"#,
        r#"endpoint = { host = "h", port = 2 }; peers = [{ port = 1 }, { port = 3 }]
           members = [{ port = 1 }, { port = 3 }]; routes = { a = { port = 1 }, b = { host = "h" } }"#,
        expect![[r#"
            ~ endpoint = {
                ~ port = 1 -> 2
                  # (1 unchanged attribute hidden)
              }
            ~ members  = [
                - {
                    - port = 2 -> null
                  },
                + {
                    + port = 3
                  },
                  # (1 unchanged element hidden)
              ]
            ~ peers    = [
                ~ {
                    ~ port = 2 -> 3
                  },
                  # (1 unchanged element hidden)
              ]
            ~ routes   = {
                ~ "b" = {
                    + host = "h"
                    - port = 2 -> null
                  },
                  # (1 unchanged element hidden)
              }
        "#]],
    );
}

#[test]
fn lines_inside_a_string() {
    check(
        r#"text = "a\nb\nc\n""#,
        r#"text = "a\nB\nc\nd\n""#,
        expect![[r#"
        ~ text = <<-EOT
              a
            - b
            + B
              c
            + d
          EOT
    "#]],
    );
}

#[test]
fn json_inside_a_string() {
    check(
        r#"text = "{\"v\":1.0,\"same\":true,\"acts\":[\"get\"]}"; name = "{\"a\":1}""#,
        r#"text = "{\"v\":2,\"same\":true,\"acts\":[\"get\",\"put\"]}"; name = "{ \"a\": 1 }""#,
        expect![[r#"
            ~ name = jsonencode( # whitespace changes
                  {
                      a = 1
                  }
              )
            ~ text = jsonencode(
                ~ {
                    ~ acts = [
                          "get",
                        + "put",
                      ]
                    ~ v    = 1.0 -> 2
                      # (1 unchanged attribute hidden)
                  }
              )
        "#]],
    );
}

#[test]
fn causes_of_replacement() {
    let before = r#"size = 1; labels = { a = "1", b = "1" }; step { port = 1 }; rule { port = 1 }"#;
    let after = before.replace('1', "2");
    let step = path("step").index(0i64).attr("port");
    let replacement = Change {
        replace_paths: vec![path("size"), path("labels").index("b"), step, path("rule")],
        ..change("demo_thing.a", Action::DeleteThenCreate, before, &after)
    };
    expect![[r#"
        ~ labels = {
            ~ "a" = "1" -> "2"
            ~ "b" = "1" -> "2" # forces replacement
          }
        ~ size   = 1 -> 2 # forces replacement

        - rule { # forces replacement
            - port = 1 -> null
          }
        + rule { # forces replacement
            + port = 2
          }

        ~ step {
            ~ port = 1 -> 2 # forces replacement
          }
    "#]]
    .assert_eq(&body_of(replacement, Secrets::Hide));
}

#[test]
fn control_characters_are_escaped() {
    check(
        r#"text = "a\nb""#,
        r#"text = "a\n\u001b[2Jb\rc\u202e"; labels = { "\u001b" = "\u009b" }; name = "[\"\\u001b\"]""#,
        expect![[r#"
            + labels = {
                + "\x1b" = "\u009b"
              }
            + name   = jsonencode(
                  [
                    + "\x1b",
                  ]
              )
            ~ text   = <<-EOT
                  a
                - b
                + \x1b[2Jb\rc\u202e
              EOT
        "#]],
    );
}

#[test]
fn one_edit_in_a_long_text_or_list_is_one_edit() {
    let version = |middle: &str| {
        let line = |n: u32| if n == 10_000 { middle.to_owned() } else { (n % 7).to_string() };
        let lines: Vec<_> = [middle.to_owned()].into_iter().chain((0..20_000).map(line)).collect();
        format!(r#"text = "{}\n{middle}"; list = {lines:?}"#, lines.join("\\n"))
    };
    let text = update(&version("old"), &version("new"));
    let edits = text.lines().filter(|line| line.trim_start().starts_with(['+', '-']));
    assert_eq!(edits.count(), 2 * (3 + 2));
}

#[test]
fn the_deepest_values_fit_on_the_stack() {
    let version = |leaf: &str| {
        let json = format!("{}{leaf}{}", "[".repeat(10_000), "]".repeat(10_000));
        let nest = |inner, _| Value::object([("k", inner)]);
        Value::object([("input", (2..MAX_DEPTH).fold(Value::string(json), nest))])
    };
    let update = change("demo_thing.a", Action::Update, "", "");
    let text =
        body_of(Change { before: version("1"), after: version("2"), ..update }, Secrets::Hide);
    assert_eq!(text.matches("~ k = ").count(), MAX_DEPTH - 2);
}
