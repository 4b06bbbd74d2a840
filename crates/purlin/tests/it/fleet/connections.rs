use super::{APPLY, Site, block, file, hcl};
use crate::support::wait_until;

const NEW_HOST_KEY: &str =
    "cd /etc/ssh; rm ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f ssh_host_ed25519_key";

impl Site {
    /// Like `configure`, with these arguments for `machine_host.web`.
    pub(super) fn configure_host(&self, arguments: &str, blocks: &str) {
        let host =
            format!("resource \"machine_host\" \"web\" {{\naddress = \"web\"\n{arguments}\n}}\n");
        self.project.write("main.tf", host + blocks);
    }

    pub(super) fn pin(&self) -> String {
        format!("host_key = {}", hcl(&self.sh("cat /etc/ssh/ssh_host_ed25519_key.pub")))
    }
}

#[test]
fn a_changed_host_key_stops_everything_on_that_host() {
    let Some(site) = Site::new() else { return };
    site.apply(&file("it", "/opt/it", "one"));
    site.sh(NEW_HOST_KEY);
    site.purlin("plan").fails_with("Host key verification failed").hides("No changes.");
    site.configure(&file("it", "/opt/it", "two"));
    site.purlin(APPLY).fails_with("Host key verification failed");
    assert_eq!(site.sh("cat /opt/it"), "one");
    assert_eq!(site.stored("file.it")["content"], "one");
}

#[test]
fn an_unknown_host_is_trusted_only_by_its_pinned_key() {
    let Some(site) = Site::new() else { return };
    site.fleet.sh("controller", ": >/root/.ssh/known_hosts");
    site.configure(&file("it", "/opt/it", "one"));
    site.purlin(APPLY).fails_with("Host key verification failed");
    site.configure_host(&site.pin(), &file("it", "/opt/it", "one"));
    site.converge();
    assert_eq!(site.fleet.sh("controller", "cat /root/.ssh/known_hosts"), "");

    // Not even known_hosts can vouch for another key.
    site.sh(NEW_HOST_KEY);
    site.fleet.sh("controller", "ssh-keyscan web >/root/.ssh/known_hosts");
    site.purlin("plan").fails_with("host_key");
    site.configure_host(&site.pin(), &file("it", "/opt/it", "two"));
    site.converge().shows("0 added").shows("0 destroyed");
    assert_eq!(site.sh("cat /opt/it"), "two");
}

#[test]
fn a_host_is_reached_through_two_jump_hosts() {
    let Some(site) = Site::with_hosts(&["outer", "inner", "web"]) else { return };
    for (host, only_from) in [("inner", "outer"), ("web", "inner")] {
        let rule = format!("iptables -A INPUT -p tcp --dport 22 ! -s {only_from} -j REJECT");
        site.fleet.sh(host, &rule);
    }
    site.configure(&file("it", "/opt/it", "one"));
    site.purlin(APPLY).fails_with("Host unreachable");
    let route = format!("jump_hosts = [\"guest@outer:22\", \"inner\"]\n{}", site.pin());
    site.configure_host(&route, &file("it", "/opt/it", "one"));
    site.converge();
    let written = ["outer", "inner", "web"].map(|host| site.fleet.holds(host, "test -e /opt/it"));
    assert_eq!(written, [false, false, true]);
}

#[test]
fn become_uses_sudo_and_says_when_it_may_not() {
    let Some(site) = Site::new() else { return };
    let whoami = |name: &str| {
        file(name, &format!("/tmp/{name}"), "")
            + &block(&format!("exec.{name}"), &format!("command = \"id -un >/tmp/{name}.id\""))
    };
    for (arguments, name) in
        [("", "deploy"), ("become = true", "root"), ("become_user = \"guest\"", "guest")]
    {
        site.configure_host(&format!("user = \"deploy\"\n{arguments}"), &whoami(name));
        site.converge();
        let found = site.sh(&format!("stat -c %U /tmp/{name}; cat /tmp/{name}.id"));
        assert_eq!(found, format!("{name}\n{name}\n"));
        site.purlin("destroy -auto-approve").succeeds();
    }
    site.configure_host("user = \"guest\"\nbecome = true", &whoami("denied"));
    site.purlin(APPLY).fails_with("sudo");
    assert!(!site.has("/tmp/denied"));
}

#[test]
fn a_file_that_may_not_be_read_is_not_taken_for_absent() {
    let Some(site) = Site::new() else { return };
    site.sh("install -d -o guest /opt/app");
    site.configure_host("user = \"guest\"", &file("it", "/opt/app/it", "one"));
    site.converge();
    site.sh("chmod 700 /opt");
    site.purlin("plan").fails_with("Permission denied").hides("1 to add");
}

#[test]
fn a_key_comes_from_a_file_from_text_or_from_ssh_config() {
    let Some(site) = Site::new() else { return };
    site.sh("/usr/sbin/sshd -p 2222; iptables -A INPUT -p tcp --dport 22 -j REJECT");
    site.fleet.sh("controller", "mv /root/.ssh/id_ed25519 /key");
    let write = |arguments: &str, content: &str| {
        site.configure_host(arguments, &file("it", "/opt/it", content));
        site.purlin(APPLY)
    };
    write("port = 2222", "none").fails_with("Permission denied");
    write("port = 2222\nkey = \"/key\"", "file").succeeds();
    assert_eq!(site.sh("cat /opt/it"), "file");
    write("port = 2222\nprivate_key = file(\"/key\")", "text").succeeds().hides("PRIVATE KEY");
    assert_eq!(site.sh("cat /opt/it"), "text");
    assert_eq!(site.fleet.sh("controller", "find /tmp -maxdepth 1 -type f"), "");
    // A chatty login and settings for interactive use do not get in the way.
    site.sh("echo 'echo Welcome; printf warning >&2' >/root/.bashrc");
    let settings = "Port 2222\nIdentityFile /key\nRequestTTY force\nRemoteCommand tmux";
    site.fleet.sh("controller", &format!("echo '{settings}' >>/root/.ssh/config"));
    write("", "config").succeeds();
    assert_eq!(site.sh("cat /opt/it"), "config");
}

#[test]
fn an_apply_waits_until_a_new_host_is_ready() {
    let Some(site) = Site::new() else { return };
    site.sh("iptables -A INPUT -p tcp --dport 22 -j REJECT --reject-with tcp-reset");
    site.configure_host("wait_until_ready = \"2m\"", &file("it", "/opt/it", "one"));
    let apply = site.purlin(APPLY).spawn();
    let refusals = "iptables -nvxL INPUT | awk '/REJECT/ { exit $1 < 3 }'";
    wait_until("three refused logins", || site.fleet.holds("web", refusals));
    site.sh("iptables --flush");
    apply.exits(0);
    assert_eq!(site.sh("cat /opt/it"), "one");
}

#[test]
fn an_unreachable_host_is_reported_and_does_not_block_the_others() {
    let Some(site) = Site::with_hosts(&["web", "down"]) else { return };
    let configure = |content: &str| {
        let blocks = r#"resource "machine_host" "all" {
          for_each        = toset(["down", "web"])
          address         = each.key
          connect_timeout = each.key == "down" ? var.patience : null
        }
        variable "patience" { default = "1m" }
        resource "machine_file" "it" {
          for_each = machine_host.all
          host     = each.value.id
          path     = "/opt/it"
          content  = "CONTENT"
        }"#;
        site.project.write("main.tf", blocks.replace("CONTENT", content));
    };
    configure("one");
    site.converge();

    site.fleet.sh("down", "iptables -A INPUT -p tcp -j REJECT --reject-with tcp-reset");
    for command in ["plan -detailed-exitcode", "drift"] {
        let printed = site.purlin(command).fails_with("ssh://down");
        printed.hides("No changes.").hides("No drift").hides("be created").hides("been deleted");
    }
    // Now it does not even refuse.
    site.fleet.sh("down", "iptables -I INPUT -j DROP");
    configure("two");
    site.purlin(&format!("{APPLY} -var=patience=500ms")).fails_with("Host unreachable");
    assert_eq!(["down", "web"].map(|host| site.fleet.sh(host, "cat /opt/it")), ["one", "two"]);
    site.purlin("state list").succeeds().shows("machine_file.it[\"down\"]");

    site.fleet.sh("down", "iptables --flush");
    site.converge().shows("0 added").shows("0 destroyed");
    assert_eq!(site.fleet.sh("down", "cat /opt/it"), "two");
}

#[test]
fn what_cannot_be_removed_from_an_unreachable_host_stays_in_state() {
    let Some(site) = Site::new() else { return };
    site.apply(&file("it", "/opt/it", "one"));
    site.sh("iptables -A INPUT -p tcp -j REJECT --reject-with tcp-reset");
    site.purlin("destroy -auto-approve").fails_with("Host unreachable");
    site.purlin("state list").succeeds().shows("machine_file.it");
    site.sh("iptables --flush");
    site.project.write("main.tf", "");
    site.converge();
    assert!(!site.has("/opt/it"));
}

#[test]
fn two_applies_do_not_change_one_host_at_once() {
    let Some(site) = Site::new() else { return };
    let hold = "command = \"touch /run/reached; until [ -e /run/release ]; do sleep 0.05; done\"";
    site.configure_host("lock_timeout = \"100ms\"", &file("it", "/opt/it", "one"));
    site.project.write("other/main.tf", super::WEB.to_owned() + &block("exec.hold", hold));
    let other = site.purlin(&format!("-chdir=other {APPLY}")).spawn();
    site.wait_for("/run/reached");
    site.purlin(APPLY).fails_with("Host is locked");
    assert!(!site.has("/opt/it"));
    site.sh("touch /run/release");
    other.exits(0);
    site.converge();
}

#[test]
fn the_lock_of_an_apply_that_vanished_does_not_outlast_it() {
    let Some(site) = Site::new() else { return };
    let pause = r#"resource "terraform_data" "pause" {
      depends_on = [machine_file.first]
      provisioner "local-exec" {
        command = "touch reached; until [ -e release ]; do sleep 0.05; done"
      }
    }
    "#;
    let last = block("file.last", "path = \"/opt/last\"\ndepends_on = [terraform_data.pause]");
    site.configure_host(
        "lock_timeout = \"20s\"",
        &(file("first", "/opt/first", "") + pause + &last),
    );
    let apply = site.purlin(APPLY).spawn();
    site.project.wait_for("reached");
    // The host is not told that the connection has ended.
    let vanish = "iptables -A OUTPUT -p tcp --tcp-flags FIN FIN -j DROP
        kill -KILL $(pgrep -x -P $(cat /run/pid) ssh) $(cat /run/pid)";
    site.fleet.sh("controller", vanish);
    site.project.write("release", "");
    apply.output();
    assert!(!site.fleet.holds("web", "flock -n /run/purlin.lock true"));
    site.converge();
    assert!(site.has("/opt/last"));
}

#[test]
fn a_new_machine_gets_the_commands_that_its_first_apply_did_not_reach() {
    let Some(site) = Site::new() else { return };
    let once = "command = \"echo ran >>/opt/runs\"\ndepends_on = [machine_exec.first]";
    let first = "command = \"test ! -e /run/broken\"";
    let blocks = block("exec.first", first) + &block("exec.once", once);
    site.configure_host("triggers = \"server-1\"", &blocks);
    site.converge();

    site.sh("rm /opt/runs /etc/machine-id; echo 2 >/etc/machine-id; touch /run/broken");
    site.configure_host("triggers = \"server-2\"", &blocks);
    site.purlin(APPLY).fails_with("Command failed");
    site.sh("rm /run/broken");
    site.converge();
    assert_eq!(site.sh("cat /opt/runs"), "ran\n");
}

#[test]
fn a_host_whose_sh_is_bash_works_and_is_left_with_no_process() {
    let Some(site) = Site::new() else { return };
    site.sh("ln -sf bash /usr/bin/sh");
    let large = "it's 100%\n".repeat(10_000);
    let validated = "path = \"/opt/it's\"\ncontent = \"é\\u0000%s\"\nvalidate = \"test -s %s\"";
    let blocks = file("large", "/opt/large", &large)
        + &block("file.small", validated)
        + &block("cron.it", "name = \"it\"\nschedule = \"@daily\"\ncommand = \"date +%F\"")
        + &block("exec.it", "command = \"cat; touch /opt/ran\"\ncheck = \"test -e /opt/ran\"");
    site.configure_host("user = \"deploy\"\nbecome = true", &blocks);
    site.converge();
    assert_eq!(site.sh("cat /opt/it* /opt/large"), format!("é\0%s{large}"));
    let slow = block("exec.slow", "command = \"sleep 600\"\ntimeout = \"200ms\"");
    site.configure_host("user = \"deploy\"\nbecome = true", &slow);
    site.purlin(APPLY).fails_with("timed out");
    assert_eq!(site.sh("ls -A /opt; crontab -l"), "ran\n");
    let running = "ps -o stat= -C sleep,sudo,flock,timeout | grep -v Z";
    wait_until("the host's processes to end", || !site.fleet.holds("web", running));
}

#[test]
fn a_daemon_that_a_command_starts_holds_neither_the_lock_nor_the_connection() {
    let Some(site) = Site::new() else { return };
    site.apply(&block("exec.it", "command = \"sleep 600 &\""));
    assert_eq!(
        site.sh("ls -l /proc/$(pgrep -fx 'sleep 600')/fd | grep -c purlin.lock || :"),
        "0\n"
    );
    wait_until("the logins to end", || !site.fleet.holds("web", "pgrep -f '^sshd.*@notty'"));
}

#[test]
fn a_shared_connection_to_the_same_address_on_another_route_is_not_used() {
    let Some(site) = Site::with_hosts(&["outer", "twin", "web"]) else { return };
    let share = "echo ControlPath /run/to-%h >>/root/.ssh/config
        ssh -fNM -S /run/to-web twin >/dev/null 2>&1";
    site.fleet.sh("controller", share);
    site.configure_host("jump_hosts = [\"outer\"]", &file("it", "/opt/it", "one"));
    site.purlin(APPLY).succeeds();
    assert!(site.has("/opt/it") && !site.fleet.holds("twin", "test -e /opt/it"));
}

#[test]
fn a_login_that_a_crowded_jump_host_drops_is_repeated() {
    let Some(site) = Site::with_hosts(&["outer", "web"]) else { return };
    site.fleet.sh("outer", "/usr/sbin/sshd -p 2222 -o MaxStartups=1 -E /run/log");
    let crowd = r"printf 'Host web\nProxyJump outer:2222\n' >>/root/.ssh/config
        until bash -c 'exec 3</dev/tcp/outer/2222; read -r _ <&3; sleep 600 & echo $! >/run/crowd'
        do sleep 0.05; done >/dev/null 2>&1";
    site.fleet.sh("controller", crowd);
    site.configure(&file("it", "/opt/it", "one"));
    let apply = site.purlin(APPLY).spawn();
    wait_until("a dropped login", || site.fleet.holds("outer", "grep MaxStartups /run/log"));
    site.fleet.sh("controller", "kill $(cat /run/crowd)");
    apply.exits(0);
}

#[test]
fn options_that_only_some_clients_know_neither_stop_a_login_nor_undo_a_pin() {
    let Some(site) = Site::new() else { return };
    let configure = |arguments: &str| site.configure_host(arguments, &file("it", "/opt/it", "one"));
    let settings = "IgnoreUnknown UseKeychain\nUseKeychain yes\nSessionType none\nStdinNull yes
        ForkAfterAuthentication yes\nKnownHostsCommand /bin/echo %H %t %K";
    site.fleet.sh("controller", &format!("echo '{settings}' >>/root/.ssh/config"));
    configure("ssh_options = { Misspelt = \"yes\" }");
    site.purlin(APPLY).fails_with("misspelt");
    configure(&site.pin());
    site.purlin(APPLY).succeeds();
    site.sh(NEW_HOST_KEY);
    site.purlin("plan").fails_with("host_key");

    // Before 7.6 there was no RemoteCommand.
    let old = r#"#!/bin/bash
        exec /usr/bin/ssh.real "${@/RemoteCommand/NotYetKnown}""#;
    let swap = format!("cd /usr/bin; mv ssh ssh.real; echo '{old}' >ssh; chmod +x ssh");
    site.fleet.sh("controller", &swap);
    configure(&site.pin());
    site.purlin(APPLY).succeeds();
}

#[test]
fn a_host_that_is_not_linux_is_named_as_such() {
    let Some(site) = Site::new() else { return };
    site.sh("mount -t tmpfs tmpfs /proc");
    site.configure(&file("it", "/opt/it", "one"));
    site.purlin(APPLY).fails_with("not Linux");
}

#[test]
fn a_provisioner_logs_in_again_after_a_script_that_ends_the_connection() {
    let Some(site) = Site::new() else { return };
    // The connection ends when the first script is being emptied.
    let scp =
        "#!/bin/sh\nif rm /run/cut 2>/dev/null; then kill $PPID; else exec /usr/bin/scp \"$@\"; fi";
    site.sh(&format!("cd /usr/local/bin; echo '{scp}' >scp; chmod +x scp"));
    site.project.write("first", "touch /run/cut");
    site.project.write("second", "touch /opt/it");
    let main = r#"resource "terraform_data" "it" {
      connection {
        host        = "web"
        private_key = file("/root/.ssh/id_ed25519")
      }
      provisioner "remote-exec" { scripts = ["first", "second"] }
    }"#;
    site.project.write("main.tf", main);
    site.purlin(APPLY).succeeds();
    assert!(site.has("/opt/it"));
    assert_eq!(site.fleet.logins("web"), 2);
}
