//! Stored objects and outputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use expect_test::expect;
use purlin_model::{Attributes, DeposedKey, Object, ObjectAddr, OutputValue, State};
use purlin_render::{Secrets, Style};
use purlin_value::Str;

use crate::fixtures::{addr, output, path, provider, schema, schemas, thing};

fn object(body: &str) -> Object {
    let json = purlin_value::json::encode(&thing(body), schema().ty()).unwrap();
    Object {
        provider: provider(),
        schema_version: 0,
        attributes: Attributes::Json(json.as_str().into()),
        sensitive_paths: Vec::new(),
        private: Default::default(),
        identity: None,
        tainted: false,
        dependencies: Arc::new([]),
        create_before_destroy: false,
    }
}

pub(crate) fn outputs() -> BTreeMap<Str, OutputValue> {
    let nested = output(r#"{ a = [1, "\u001b"], text = "x\ny" }"#, false);
    [("nested".into(), nested), ("token".into(), output(r#""hunter1""#, true))].into()
}

#[test]
fn whole_state() {
    let secret = object(r#"text = "hunter2"; output = "hunter2"; password = "hunter3""#);
    let deposed =
        ObjectAddr { deposed: Some(DeposedKey("00c0ffee".into())), ..addr("demo_thing.a") };
    let objects = [
        (addr("data.demo_thing.d"), object(r#"labels = { a = "b" }; step { port = 1 }"#)),
        (addr("demo_thing.a"), Object { tainted: true, ..object(r#"text = "{\"a\":[1]}""#) }),
        (deposed, object(r#"text = "one\ntwo""#)),
        (
            addr("module.m.demo_thing.b[0]"),
            Object { sensitive_paths: vec![path("text")], ..secret },
        ),
    ];
    let objects = objects.map(|(addr, object)| (addr, Arc::new(object))).into();
    let state = State { objects, outputs: outputs(), ..State::default() };
    let text = purlin_render::state(&state, &schemas(), Secrets::Hide, Style::PLAIN).unwrap();
    expect![[r##"
        # data.demo_thing.d:
        data "demo_thing" "d" {
            labels = {
                "a" = "b"
            }

            step {
                port = 1
            }
        }

        # demo_thing.a: (tainted)
        resource "demo_thing" "a" {
            text = jsonencode(
                {
                    a = [
                        1,
                    ]
                }
            )
        }

        # demo_thing.a: (deposed object 00c0ffee)
        resource "demo_thing" "a" {
            text = <<-EOT
                one
                two
            EOT
        }


        # module.m.demo_thing.b[0]:
        resource "demo_thing" "b" {
            output   = (sensitive value)
            password = (sensitive value)
            text     = (sensitive value)
        }


        Outputs:

        nested = {
            a    = [
                1,
                "\x1b",
            ]
            text = <<-EOT
                x
                y
            EOT
        }
        token = (sensitive value)
    "##]]
    .assert_eq(&text);
}

#[test]
fn an_object_that_does_not_fit_is_an_error() {
    let misfit = Object { attributes: Attributes::Json(r#"{"size":[]}"#.into()), ..object("") };
    let detail = |address| {
        let text = purlin_render::state_object(
            &addr(address),
            &misfit,
            &schemas(),
            Secrets::Hide,
            Style::PLAIN,
        );
        text.unwrap_err().detail.clone() + "\n"
    };
    expect![[r#"
        It does not fit the provider's schema: .size: a number is required.
        The provider registry.opentofu.org/hashicorp/demo has no resource "demo_other".
    "#]]
    .assert_eq(&["demo_thing.a", "demo_other.a"].map(detail).concat());
}

#[test]
fn outputs_hide_a_secret_unless_it_is_named() {
    let text = purlin_render::outputs_section(&outputs(), Secrets::Hide, Style::PLAIN);
    expect![[r#"

        Outputs:

        nested = {
          "a" = [
            1,
            "\x1b",
          ]
          "text" = <<-EOT
          x
          y
          EOT
        }
        token = <sensitive>
    "#]]
    .assert_eq(&text);
    assert_eq!(purlin_render::output(&outputs()["token"]), "\"hunter1\"\n");
}
