use super::{APPLY, Site, block, file};

/// Each start adds the configuration that it found to `/run/starts`.
const UNIT: &str = "[Service]
ExecStartPre=/bin/sh -c 'cat /etc/app.conf >>/run/starts'
ExecStart=/bin/sleep infinity
[Install]
WantedBy=multi-user.target
";
const STATUS: &str = "systemctl is-active app || true; systemctl is-enabled app";

fn site() -> Option<Site> {
    Site::with_hosts(&["web:systemd"])
}

fn app(configuration: &str, service_arguments: &str) -> String {
    let service =
        "name = \"app\"\nrestart_on = [machine_file.unit, machine_file.conf.content_hash]";
    file("unit", "/etc/systemd/system/app.service", UNIT)
        + &file("conf", "/etc/app.conf", configuration)
        + &block("service.it", &format!("{service}\n{service_arguments}"))
}

#[test]
fn a_service_is_started_repaired_stopped_and_removed() {
    let Some(site) = site() else { return };
    site.apply(&app("1", ""));
    site.keeps(STATUS, "active\nenabled\n", &["systemctl stop app", "systemctl disable app"]);
    site.apply(&app("1", "state = \"stopped\"\nenabled = false"));
    site.keeps(STATUS, "inactive\ndisabled\n", &["systemctl enable --now app"]);
    site.apply(&app("1", ""));
    site.apply("");
    assert_eq!(
        site.sh("systemctl is-active app || ls /etc/systemd/system/*.wants | grep -c app || true"),
        "inactive\n0\n"
    );
}

#[test]
fn importing_a_service_does_not_restart_it() {
    let Some(site) = site() else { return };
    let pid = site.sh("systemctl show -p MainPID ssh");
    site.apply(&block("service.it", "name = \"ssh\""));
    site.imports("service.it", "ssh");
    assert_eq!(site.sh("systemctl show -p MainPID ssh"), pid);
}

#[test]
fn a_service_restarts_once_for_a_changed_or_repaired_file_and_not_otherwise() {
    let Some(site) = site() else { return };
    site.apply(&app("1", ""));
    site.apply(&(app("1", "") + &file("other", "/opt/other", "x")));
    assert_eq!(site.sh("cat /run/starts"), "1");
    site.apply(&app("2", ""));
    assert_eq!(site.sh("cat /run/starts"), "12");
    site.sh("printf 0 >/etc/app.conf; systemctl restart app");
    site.converge();
    assert_eq!(site.sh("cat /run/starts"), "1202");
}

#[test]
fn a_changed_unit_is_loaded_before_the_restart() {
    let Some(site) = site() else { return };
    site.apply(&app("1", ""));
    site.apply(&app("1", "").replace("infinity", "100000"));
    let command = site.sh("ps -o args= $(systemctl show --value -p MainPID app)");
    assert_eq!(command, "/bin/sleep 100000\n");
}

#[test]
fn a_service_that_cannot_start_fails_the_apply_and_is_tried_again() {
    let Some(site) = site() else { return };
    site.apply(&app("1", ""));
    site.sh("rm /run/starts; mkdir /run/starts");
    site.configure(&app("2", ""));
    site.purlin(APPLY).fails_with("app");
    site.sh("rmdir /run/starts");
    site.converge();
    assert_eq!(site.sh("cat /run/starts"), "2");
}

#[test]
fn a_pending_restart_survives_an_interrupted_run() {
    let Some(site) = site() else { return };
    let held = |configuration| {
        let gate = r#"command = "touch /run/reached; while [ -e /run/hold ]; do sleep 0.05; done"
            triggers = machine_file.conf.revision"#;
        app(configuration, "depends_on = [machine_check.gate]") + &block("check.gate", gate)
    };
    site.apply(&held("1"));
    // In the last round the configuration stays, and the file is being repaired.
    for (signal, configuration, harm) in
        [("INT", "2", ""), ("KILL", "3", ""), ("KILL", "3", "printf 0 >/etc/app.conf")]
    {
        site.sh(&format!("rm /run/reached; touch /run/hold; : >/run/starts; {harm}"));
        site.configure(&held(configuration));
        let apply = site.purlin(APPLY).spawn();
        site.wait_for("/run/reached");
        site.signal_purlin(signal);
        assert!(!apply.output().status.success());
        assert_eq!(site.sh("rm /run/hold; cat /etc/app.conf /run/starts"), configuration);
        site.converge();
        assert_eq!(site.sh("cat /run/starts"), configuration, "after {signal} {harm}");
    }
}

#[test]
fn a_service_that_keeps_crashing_is_not_taken_for_running() {
    let Some(site) = site() else { return };
    let blocks = app("1", "").replace("[Service]", "[Service]\\nRestart=always\\nRestartSec=1h");
    site.apply(&blocks);
    let crash = "systemctl kill -s KILL app
        until systemctl show -p SubState app | grep -q auto-restart; do sleep 0.05; done";
    site.keeps(STATUS, "active\nenabled\n", &[crash]);
    site.sh(crash);
    site.apply(&blocks.replace("name = \"app\"", "name = \"app\"\nstate = \"stopped\""));
    assert!(!site.sh(STATUS).contains("activating"));
}

#[test]
fn another_way_to_the_same_machine_restarts_and_reruns_nothing() {
    let Some(site) = site() else { return };
    let service = "name = \"app\"\nrestart_on = [machine_file.conf.content_hash]";
    let blocks = file("unit", "/etc/systemd/system/app.service", UNIT)
        + &file("conf", "/etc/app.conf", "1")
        + &block("service.it", &format!("{service}\ndepends_on = [machine_file.unit]"))
        + &block("exec.it", "command = \"hostname renamed; echo ran >>/run/runs\"");
    site.apply(&blocks);
    site.configure_host(&site.pin(), &blocks);
    site.converge();
    assert_eq!(site.sh("cat /run/starts /run/runs"), "1ran\n");
}

#[test]
fn every_kind_of_unit_is_enabled_or_says_that_it_cannot_be_disabled() {
    let Some(site) = site() else { return };
    site.sh(&format!(
        "cd /etc/systemd/system; echo {} | tee each@.service /opt/linked.service | head -3 >fixed.service
        touch /etc/app.conf; systemctl link --runtime /opt/linked.service
        printf '#!/bin/sh\n### BEGIN INIT INFO\n# Provides: old\n# Default-Start: 2 3 4 5\n### END INIT INFO\n' >/etc/init.d/old
        chmod +x /etc/init.d/old",
        super::quoted(UNIT)
    ));
    let service =
        |name: &str| block(&format!("service.{}", &name[..3]), &format!("name = \"{name}\""));
    let fixed = block("service.fixed", "name = \"fixed\"\nenabled = false");
    site.apply(&(["each@a", "linked", "old"].map(service).concat() + &fixed))
        .shows("Service cannot be disabled");
    let look = "for unit in each@a linked old; do systemctl is-enabled $unit 2>/dev/null; done";
    site.keeps(look, "enabled\nenabled\nenabled\n", &["systemctl disable old"]);
}
