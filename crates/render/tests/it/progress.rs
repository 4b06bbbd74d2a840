//! Progress in a pipe and on a terminal.

use expect_test::expect;
use purlin_model::{Event, Observer, Operation};
use purlin_render::{Progress, ProgressMode, Style};

use crate::fixtures::{Screen, addr, send_events};

fn shown(mode: ProgressMode) -> String {
    let screen = Screen::default();
    send_events(&Progress::new(screen.clone(), mode, Style::PLAIN));
    screen.text()
}

#[test]
fn lines_in_a_pipe() {
    expect![[r#"
        module.m[0].demo_thing.a["k"]: Refreshing state... [id=a-1]
        data.demo_thing.d: Reading...
        data.demo_thing.d: Read complete after 1m2s [id=a-1]
        module.m[0].demo_thing.a["k"]: Modifying... [id=a-1]
        module.m[0].demo_thing.a["k"]: Modifications complete after 1m2s [id=a-1]
        module.m[0].demo_thing.a["k"]: Destroying... [id=a-1]
        module.m[0].demo_thing.a["k"]: Destruction complete after 1m2s
        module.m[0].demo_thing.a["k"]: Creating...
        module.m[0].demo_thing.a["k"]: Provisioning with 'local-exec'...
        module.m[0].demo_thing.a["k"] (local-exec): ok\x1b[2J
        module.m[0].demo_thing.a["k"]: Creation errored after 1m2s
    "#]]
    .assert_eq(&shown(ProgressMode::Lines));
    assert_eq!(shown(ProgressMode::Concise), "");
}

/// What a terminal would show: each erasure takes away as many rows as the cursor went up.
fn rows(screen: &Screen) -> String {
    let text = screen.text().replace("\x1b[?7l", "").replace("\x1b[?7h", "");
    let mut parts = text.split("\r\x1b[");
    let mut rows: Vec<_> = parts.next().unwrap().split_inclusive('\n').collect();
    for (count, rest) in parts.map(|part| part.split_once("A\x1b[J").unwrap()) {
        rows.truncate(rows.len() - count.parse::<usize>().unwrap());
        rows.extend(rest.split_inclusive('\n'));
    }
    // The spinner and the clock depend on how fast the test runs.
    let steady = |row: &str| match row.strip_prefix(|c| ('⠀'..='⣿').contains(&c)) {
        Some(task) => format!("*{}\n", task.rsplit_once(' ').unwrap().0),
        None => row.to_owned(),
    };
    rows.into_iter().map(steady).collect()
}

#[test]
fn a_terminal_lists_running_operations_below_finished_ones() {
    let screen = Screen::default();
    let progress = Progress::new(screen.clone(), ProgressMode::Live, Style::PLAIN);
    let [a, b] = ["demo_thing.a", "demo_thing.b"].map(addr);
    let (operation, id, elapsed) = (Operation::Create, None, Default::default());
    progress.event(Event::Applying { operations: 4 });
    progress.event(Event::Started { addr: &a, operation, id });
    progress.event(Event::Started { addr: &b, operation, id });
    progress.print("A message.\n");
    progress.event(Event::Finished { addr: &a, operation, id, elapsed });
    progress.print("Another.\n");
    expect![[r#"
        A message.
        demo_thing.a: Creation complete after 0s
        Another.

        * demo_thing.b: Creating...
        ━━━━━─────────────── 1/4 done, 1 running
    "#]]
    .assert_eq(&rows(&screen));
    progress.finish();
    expect![[r#"
        A message.
        demo_thing.a: Creation complete after 0s
        Another.
    "#]]
    .assert_eq(&rows(&screen));
}

#[test]
fn lines_from_many_threads_arrive_whole() {
    let screen = Screen::default();
    let progress = Progress::new(screen.clone(), ProgressMode::Lines, Style::PLAIN);
    let (addr, line) = (&addr("demo_thing.a").instance, &"x".repeat(500));
    let send = || {
        (0..1_000)
            .for_each(|_| progress.event(Event::ProvisionerOutput { addr, provisioner: "p", line }))
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(send))));
    drop(progress);
    assert!(screen.text() == format!("demo_thing.a (p): {line}\n").repeat(4_000));
}
