//! Seeing a run: its graph, its trace and its critical path.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::support::Project;

fn events(trace: &Json) -> impl Iterator<Item = &Json> {
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X")
}

/// The events' names, after a check that those of each thread nest or are apart.
pub(crate) fn names(trace: &Json) -> Vec<String> {
    assert_eq!(trace["otherData"]["format_version"], "1.0");
    let mut open = BTreeMap::<u64, Vec<(u64, u64)>>::new();
    for event in events(trace) {
        let [thread, start, length] = ["tid", "ts", "dur"].map(|key| event[key].as_u64().unwrap());
        let stack = open.entry(thread).or_default();
        stack.retain(|(_, end)| *end > start);
        let holds = |(from, to): &(u64, u64)| *from <= start && start + length <= *to;
        assert!(stack.iter().all(holds), "{event} overlaps {stack:?}");
        stack.push((start, start + length));
    }
    events(trace).map(|event| event["name"].as_str().unwrap().to_owned()).collect()
}

fn running(name: &str, command: &str, arguments: &str) -> String {
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n  {arguments}\n  \
         provisioner \"local-exec\" {{ command = \"{command}\" }}\n}}\n"
    )
}

#[test]
fn a_trace_has_the_phases_and_each_operation() {
    let project = Project::new(&running("a", "sleep 0.05", "count = 4"));
    project.purlin("apply -auto-approve -trace=trace.json").succeeds();
    let found = names(&project.json("trace.json"));
    let phases =
        ["purlin apply", "load the configuration", "validate", "plan", "apply", "save the state"];
    let creates = (0..4).map(|index| format!("create terraform_data.a[{index}]"));
    for name in creates.chain(phases.map(String::from)) {
        assert!(found.contains(&name), "no {name:?} in {found:?}");
    }
    project.purlin("destroy -auto-approve -json -trace=trace.json").succeeds();
    assert!(names(&project.json("trace.json")).contains(&"destroy terraform_data.a[3]".into()));
}

#[test]
fn a_failed_run_is_traced_and_a_bad_path_stops_the_run() {
    let project = Project::new(&running("a", "exit 1", ""));
    project
        .purlin("apply -auto-approve -trace=absent/trace.json")
        .fails_with("Cannot write the trace");
    assert!(!project.path("terraform.tfstate").exists());
    project.purlin("apply -auto-approve -trace=trace.json").exits(1);
    let trace = project.json("trace.json");
    let failed: Vec<_> =
        events(&trace).filter(|it| it["args"]["failed"] == true).map(|it| &it["name"]).collect();
    assert_eq!(failed, ["purlin apply", "create terraform_data.a"]);

    project.purlin("plan -out=saved").succeeds();
    for precious in ["main.tf", ".terraform.lock.hcl", "terraform.tfstate", "./saved"] {
        project
            .purlin(&format!("apply -trace={precious} saved"))
            .fails_with("Cannot write the trace");
    }
    for precious in ["saved", "terraform.tfstate.1.backup"] {
        project.purlin(&format!("apply -trace {precious}")).fails_with("Cannot write the trace");
    }
    project.write("main.tf", "{");
    project.purlin("plan -trace=trace.json").exits(1);
    assert!(names(&project.json("trace.json")).contains(&"purlin plan".into()));
}

#[test]
fn a_slow_run_names_its_critical_path() {
    // The bystander ends between the first and the start of the second as often as not.
    let project = Project::new(
        &[
            running("first", "sleep 1.6", ""),
            running("bystander", "sleep 1.6", ""),
            running("second", "sleep 1.6", "input = terraform_data.first.id"),
        ]
        .concat(),
    );
    let printed = project.purlin("apply -auto-approve").succeeds().stdout;
    let (before, path) = printed.split_once("\nCritical path (").expect(&printed);
    assert!(before.contains("Apply complete!"));
    let creates: Vec<_> =
        path.lines().filter_map(|line| line.split_once("s  create ")).map(|it| it.1).collect();
    assert_eq!(creates, ["terraform_data.first", "terraform_data.second"]);
}

#[test]
fn graphs_keep_any_key_as_text() {
    let project = Project::new(
        r#"resource "terraform_data" "a" { for_each = toset(["<b>\"]`*&lt;\\"]) }
resource "terraform_data" "b" { input = terraform_data.a }
"#,
    );
    let plain = project.purlin("graph -format=mermaid").succeeds().stdout;
    assert_eq!(
        plain,
        "flowchart RL\n    n0[\"terraform_data.a\"]\n    n1[\"terraform_data.b\"]\n    n1 --> n0\n"
    );
    project.purlin("plan -out=saved").succeeds();
    (project.purlin("graph -plan=saved").succeeds())
        .shows(r#""terraform_data.b" -> "terraform_data.a[\"<b>\\\"]`*&amp;lt;\\\\\"]""#);
    (project.purlin("graph -plan=saved -format=mermaid").succeeds())
        .shows(r#"n0["terraform_data.a[#quot;#60;b#62;#92;#quot;#93;#96;#42;#38;lt#59;#92;#92;#quot;] (create)"]"#)
        .shows("n1 --> n0");
    project.purlin("graph -format=svg").fails_with("Invalid value for -format");
}
