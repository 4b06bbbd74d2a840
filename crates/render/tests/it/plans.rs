//! A whole plan: legend, headers, drift, outputs and the summary.

use expect_test::expect;
use purlin_model::{Action, Change, DeposedKey, Import, Plan, PlanMode, Reason, Tally};
use purlin_render::{Secrets, Style};

use crate::fixtures::{addr, change, output_change, path, plan_of, schemas, shown};

const OLD: &str = r#"id = "1"; size = 1"#;
const NEW: &str = r#"id = "1"; size = 2"#;

pub(crate) fn every_action() -> Plan {
    let replace = |address, action| Change {
        reason: Some(Reason::ReplaceBecauseCannotUpdate),
        replace_paths: vec![path("size")],
        ..change(address, action, OLD, "id = unknown; size = 2")
    };
    let moved_from = Some(addr("demo_thing.old").instance);
    let import = Some(Import { id: "1".into(), generated_config: None });
    let mut deposed = change("demo_thing.deposed", Action::Delete, OLD, "-");
    deposed.addr.deposed = Some(DeposedKey("00c0ffee".into()));
    let mut plan = plan_of([
        change("module.m[0].demo_thing.created", Action::Create, "-", NEW),
        change("data.demo_thing.read", Action::Read, "-", "id = unknown"),
        change("data.demo_thing.dropped", Action::Delete, OLD, "-"),
        change("demo_thing.idle", Action::NoOp, OLD, OLD),
        change("demo_thing.updated", Action::Update, OLD, NEW),
        change("demo_thing.forgotten", Action::Forget, OLD, "-"),
        replace("demo_thing.replaced", Action::DeleteThenCreate),
        replace("demo_thing.swapped", Action::CreateThenDelete),
        Change { moved_from, ..change("demo_thing.moved", Action::NoOp, OLD, OLD) },
        Change { import, ..change("demo_thing.imported", Action::NoOp, OLD, OLD) },
        deposed,
    ]);
    plan.outputs.extend([
        ("added".into(), output_change(Action::Create, "null", "unknown")),
        ("changed".into(), output_change(Action::Update, "[1]", "[1, 2]")),
        ("gone".into(), output_change(Action::Delete, "true", "null")),
        ("same".into(), output_change(Action::NoOp, "1", "1")),
    ]);
    plan
}

#[test]
fn each_action() {
    expect![[r#"

        This plan marks its actions with these symbols:
          + create
          ~ update in-place
          - destroy
        -/+ destroy and then create replacement
        +/- create replacement and then destroy
         <= read (data sources)
          . forget

        Purlin will perform the following actions:

          # data.demo_thing.read will be read during apply
         <= data "demo_thing" "read" {
              + id = (known after apply)
            }

          # demo_thing.deposed (deposed object 00c0ffee) will be destroyed
          # (left over from a replacement that did not finish)
          - resource "demo_thing" "deposed" {
              - id   = "1" -> null
              - size = 1 -> null
            }

          # demo_thing.forgotten will be removed from the state but will not be destroyed
          . resource "demo_thing" "forgotten" {
                id   = "1"
                size = 1
            }

          # demo_thing.imported will be imported
            resource "demo_thing" "imported" {
                id   = "1"
                size = 1
            }

          # demo_thing.old has moved to demo_thing.moved
            resource "demo_thing" "moved" {
                id   = "1"
                # (1 unchanged attribute hidden)
            }

          # demo_thing.replaced must be replaced
        -/+ resource "demo_thing" "replaced" {
              ~ id   = "1" -> (known after apply)
              ~ size = 1 -> 2 # forces replacement
            }

          # demo_thing.swapped must be replaced
        +/- resource "demo_thing" "swapped" {
              ~ id   = "1" -> (known after apply)
              ~ size = 1 -> 2 # forces replacement
            }

          # demo_thing.updated will be updated in-place
          ~ resource "demo_thing" "updated" {
                id   = "1"
              ~ size = 1 -> 2
            }

          # module.m[0].demo_thing.created will be created
          + resource "demo_thing" "created" {
              + id   = "1"
              + size = 2
            }

        Plan: 1 to import, 3 to add, 1 to change, 3 to destroy, 1 to forget.

        Changes to Outputs:
          + added   = (known after apply)
          ~ changed = [
                1,
              + 2,
            ]
          - gone    = true -> null
    "#]]
    .assert_eq(&shown(&every_action()));
}

#[test]
fn each_reason() {
    let reasons = [
        ("demo_thing.a", Action::DeleteThenCreate, Reason::ReplaceBecauseTainted),
        ("demo_thing.b", Action::DeleteThenCreate, Reason::ReplaceByRequest),
        ("demo_thing.c", Action::ForgetThenCreate, Reason::ReplaceByTriggers),
        ("demo_thing.d", Action::Delete, Reason::DeleteBecauseNoResourceConfig),
        ("demo_thing.e[1]", Action::Delete, Reason::DeleteBecauseWrongRepetition),
        ("demo_thing.f[1]", Action::Delete, Reason::DeleteBecauseCountIndex),
        (r#"demo_thing.g["\u001b"]"#, Action::Delete, Reason::DeleteBecauseEachKey),
        ("demo_thing.h", Action::Delete, Reason::DeleteBecauseEnabledFalse),
        ("demo_thing.i", Action::Delete, Reason::DeleteBecauseNoMoveTarget),
        ("module.m.demo_thing.j", Action::Delete, Reason::DeleteBecauseNoModule),
        ("data.demo_thing.k", Action::Read, Reason::ReadBecauseConfigUnknown),
        ("data.demo_thing.l", Action::Read, Reason::ReadBecauseDependencyPending),
        ("data.demo_thing.m", Action::Read, Reason::ReadBecauseCheckNested),
    ];
    let with_reason = |(address, action, reason)| Change {
        reason: Some(reason),
        ..change(address, action, "", "")
    };
    let text = shown(&plan_of(reasons.map(with_reason)));
    let headers: String =
        text.split_inclusive('\n').filter_map(|l| l.strip_prefix("  # ")).collect();
    expect![[r#"
        data.demo_thing.k will be read during apply
        (its arguments are not all known yet)
        data.demo_thing.l will be read during apply
        (it depends on something that has changes pending)
        data.demo_thing.m will be read during apply
        (a check block needs it read again)
        demo_thing.a is tainted, so it must be replaced
        demo_thing.b will be replaced, as requested
        demo_thing.c will be replaced due to changes in replace_triggered_by
        (the old object leaves the state, and is not destroyed)
        demo_thing.d will be destroyed
        (because demo_thing.d is not in configuration)
        demo_thing.e[1] will be destroyed
        (because resource does not use count)
        demo_thing.f[1] will be destroyed
        (because index [1] is out of range for count)
        demo_thing.g["\u001b"] will be destroyed
        (because key ["\u001b"] is not in for_each map)
        demo_thing.h will be destroyed
        (because enabled is false)
        demo_thing.i will be destroyed
        (because it was moved to an address that is not in configuration)
        module.m.demo_thing.j will be destroyed
        (because module.m is not in configuration)
    "#]]
    .assert_eq(&headers);
}

#[test]
fn nothing_to_list() {
    let idle = plan_of([change("demo_thing.a", Action::NoOp, OLD, OLD)]);
    let modes = [PlanMode::Normal, PlanMode::Destroy, PlanMode::RefreshOnly];
    let mut text = modes.map(|mode| shown(&Plan { mode, ..idle.clone() })).concat();
    text += &shown(&Plan { errored: true, ..idle.clone() });
    let outputs = [("a".into(), output_change(Action::Create, "null", "1"))].into();
    text += &shown(&Plan { outputs, ..idle });
    expect![[r#"

        No changes. Your infrastructure matches the configuration.

        No changes. No objects need to be destroyed.

        No changes. Your infrastructure still matches the state.

        Planning failed. Purlin could not finish this plan.

        Changes to Outputs:
          + a = 1

        Applying this plan saves the new output values and changes no infrastructure.
    "#]]
    .assert_eq(&text);
}

fn drifted() -> Plan {
    let drift = vec![
        change(
            "demo_thing.a",
            Action::Update,
            r#"size = 1; text = "a""#,
            r#"size = 2; text = "b""#,
        ),
        change("demo_thing.b", Action::Delete, OLD, "-"),
    ];
    Plan { drift, ..plan_of([]) }
}

#[test]
fn only_drift_that_bears_on_the_plan_is_shown() {
    let mut plan = drifted();
    plan.changes.push(change("demo_thing.c", Action::Update, OLD, NEW));
    assert!(!shown(&plan).contains("outside"));
    plan.relevant_attributes.push((addr("demo_thing.a").instance, path("size")));
    expect![[r#"

        Note: Objects have changed outside of Purlin

          # demo_thing.a has changed
          ~ resource "demo_thing" "a" {
              ~ size = 1 -> 2
                # (1 unchanged attribute hidden)
            }

        The plan below may undo these changes, or act on them.

        ─────────────────────────────────────────────────────────────────────────────

        This plan marks its actions with these symbols:
          ~ update in-place

        Purlin will perform the following actions:

          # demo_thing.c will be updated in-place
          ~ resource "demo_thing" "c" {
                id   = "1"
              ~ size = 1 -> 2
            }

        Plan: 0 to add, 1 to change, 0 to destroy.
    "#]]
    .assert_eq(&shown(&plan));
}

#[test]
fn a_refresh_only_plan_shows_all_drift() {
    expect![[r#"

        Note: Objects have changed outside of Purlin

          # demo_thing.a has changed
          ~ resource "demo_thing" "a" {
              ~ size = 1 -> 2
              ~ text = "a" -> "b"
            }

          # demo_thing.b has been deleted
          - resource "demo_thing" "b" {
              - id   = "1" -> null
              - size = 1 -> null
            }

        Applying this refresh-only plan records these changes in the state, and undoes none of them.
    "#]]
    .assert_eq(&shown(&Plan { mode: PlanMode::RefreshOnly, ..drifted() }));
}

#[test]
fn summary_lines() {
    let plain = Tally { add: 1, change: 2, destroy: 3, ..Tally::default() };
    let runs = [
        (plain, PlanMode::Normal),
        (Tally { import: 4, forget: 5, ..plain }, PlanMode::Normal),
        (plain, PlanMode::Destroy),
    ];
    let lines = runs.map(|(tally, mode)| purlin_render::applied(tally, mode, Style::PLAIN));
    expect![[r#"

        Apply complete! Resources: 1 added, 2 changed, 3 destroyed.

        Apply complete! Resources: 4 imported, 1 added, 2 changed, 3 destroyed, 5 forgotten.

        Destroy complete! Resources: 3 destroyed.
    "#]]
    .assert_eq(&lines.concat());
}

#[test]
fn colour_adds_only_colour() {
    let style = Style { colour: true, width: None };
    let coloured = purlin_render::plan(&every_action(), &schemas(), Secrets::Hide, style);
    assert!(coloured.contains("\x1b[31m # forces replacement\x1b[0m"));
    let parts = coloured.split('\x1b').enumerate();
    let plain: String = parts
        .map(|(n, part)| if n == 0 { part } else { part.split_once('m').unwrap().1 })
        .collect();
    assert_eq!(plain, shown(&every_action()));
}

#[test]
fn a_plan_split_among_threads_keeps_its_order() {
    let template = change("demo_thing.a", Action::Create, "-", NEW);
    let numbered =
        |n: u32| Change { addr: addr(&format!("demo_thing.a[{n}]")), ..template.clone() };
    let text = shown(&plan_of((0..2_345).map(numbered)));
    let number =
        |line: &str| line.strip_prefix("  # demo_thing.a[")?.split(']').next()?.parse::<u32>().ok();
    assert!(text.lines().filter_map(number).eq(0..2_345));
}
