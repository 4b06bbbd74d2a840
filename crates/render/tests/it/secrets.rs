//! Sensitive values stay hidden, wherever they turn up.

use expect_test::expect;
use purlin_model::{Action, Change, Import, OutputChange};
use purlin_render::Secrets;

use crate::fixtures::{body_of, change, output_change, plan_of, shown, update};

#[test]
fn marked_or_declared_sensitive() {
    let text = update(
        r#"password = "hunter1"; labels = { a = "x", b = hunter3 }; step { host = hunter5 }"#,
        r#"password = "hunter2"; labels = { a = "y", b = hunter4 }; step { host = hunter6 }
           list = ["a", hunter7]; vault { key = "hunter8" }"#,
    );
    expect![[r#"
        ~ labels   = {
            ~ "a" = "x" -> "y"
            ~ "b" = (sensitive value)
          }
        + list     = [
            + "a",
            + (sensitive value),
          ]
        ~ password = (sensitive value)

        ~ step {
            ~ host = (sensitive value)
          }

        + vault {
            + key = (write-only attribute)
          }
    "#]]
    .assert_eq(&text);
}

#[test]
fn a_change_of_sensitivity_is_announced() {
    let text = update(r#"text = "hunter1"; name = hunter2"#, r#"text = hunter1; name = "hunter3""#);
    expect![[r#"
        # Warning: this will no longer be marked as sensitive.
        ~ name = (sensitive value)
        # Warning: this will be marked as sensitive. The value is unchanged.
        ~ text = (sensitive value)
    "#]]
    .assert_eq(&text);
}

#[test]
fn unmarked_copies_are_hidden() {
    let text = update(
        r#"input = hunter1; output = "hunter1"; text = "https://u:hunter1@host"; name = "plain""#,
        r#"input = hunter2; output = unknown; text = "{\"p\":\"hunter2\"}"; name = "plain"
           labels = { hunter2 = "key" }"#,
    );
    expect![[r#"
        ~ input  = (sensitive value)
        + labels = (sensitive value)
          name   = "plain"
        ~ output = (sensitive value) -> (known after apply)
        ~ text   = (sensitive value)
    "#]]
    .assert_eq(&text);
}

#[test]
fn a_copy_too_short_to_search_for_is_hidden() {
    let text = update("input = { a = pin, b = 7 }; output = { a = 7, b = 7 }", "output = unknown");
    expect![[r#"
        - input  = {
            - a = (sensitive value)
            - b = 7
          } -> null
        ~ output = {
            - a = (sensitive value)
            - b = 7
          } -> (known after apply)
    "#]]
    .assert_eq(&text);
}

#[test]
fn outputs_and_import_ids() {
    let mut plan = plan_of([Change {
        import: Some(Import { id: "user:hunter1".into(), generated_config: None }),
        ..change("demo_thing.a", Action::Update, "text = hunter1; size = 1", "text = hunter1")
    }]);
    let changed = output_change(Action::Update, r#""hunter2""#, r#""hunter3""#);
    plan.outputs.insert("was".into(), OutputChange { before_sensitive: true, ..changed.clone() });
    plan.outputs.insert("is".into(), OutputChange { after_sensitive: true, ..changed });
    expect![[r#"

        This plan marks its actions with these symbols:
          ~ update in-place

        Purlin will perform the following actions:

          # demo_thing.a will be updated in-place
          # (imported from a sensitive id)
          ~ resource "demo_thing" "a" {
              - size = 1 -> null
                text = (sensitive value)
            }

        Plan: 1 to import, 0 to add, 1 to change, 0 to destroy.

        Changes to Outputs:
          ~ is  = (sensitive value)
          ~ was = (sensitive value)
    "#]]
    .assert_eq(&shown(&plan));
}

#[test]
fn shown_on_request() {
    let created = change("demo_thing.a", Action::Create, "-", r#"password = "p"; text = hunter1"#);
    expect![[r#"
        + password = "p"
        + text     = "hunter1"
    "#]]
    .assert_eq(&body_of(created, Secrets::Show));
}
