//! Cron jobs, mounts and firewall rules: each shares a table with entries that are not Purlin's.

use super::{APPLY, Site, block};

#[test]
fn a_cron_job_is_added_repaired_imported_rescheduled_and_removed() {
    let Some(site) = Site::new() else { return };
    site.sh("echo '1 1 * * * theirs' | crontab -u guest -");
    let job = |name: &str, schedule: &str| {
        let rest =
            format!("schedule = \"{schedule}\"\ncommand = \"{name} 'it'\"\nuser = \"guest\"");
        block(&format!("cron.{name}"), &format!("name = \"{name}\"\n{rest}"))
    };
    let jobs = |schedule| job("backup", schedule) + &job("backup2", "@daily");
    let active = "crontab -u guest -l | grep -v '^#' | sort";
    let edit = |script| format!("crontab -u guest -l | sed '{script}' | crontab -u guest -");

    site.apply(&jobs("2 2 * * *"));
    let expected = "1 1 * * * theirs\n2 2 * * * backup 'it'\n@daily backup2 'it'\n";
    site.keeps(active, expected, &[&edit("s/^2 2/9 9/"), &edit("/^2 2/d"), &edit("/backup/d")]);
    site.imports("cron.backup", "guest:backup");
    site.apply(&jobs("3 3 * * *"));
    assert_eq!(site.sh(active), expected.replace("2 2", "3 3"));
    site.apply("");
    assert_eq!(site.sh("crontab -u guest -l"), "1 1 * * * theirs\n");
}

#[test]
fn a_mount_is_made_repaired_imported_changed_and_removed() {
    let Some(site) = Site::new() else { return };
    let theirs = "# Theirs.\ntmpfs  /mnt tmpfs defaults 0 0\n";
    site.sh(&format!("printf '{theirs}' >/etc/fstab"));
    let mount = |rest: &str| {
        block(
            "mount.it",
            &format!("path = \"/opt/a b\"\nsource = \"tmpfs\"\nfstype = \"tmpfs\"\n{rest}"),
        )
    };
    let look = "findmnt -no FSTYPE,SIZE '/opt/a b'; findmnt --fstab -no OPTIONS '/opt/a b'";

    site.apply(&mount("options = \"size=1m\""));
    let harms = ["umount '/opt/a b'", "sed -i /opt/d /etc/fstab", "sed -i s/=1m/=9m/ /etc/fstab"];
    site.keeps(&format!("({look}) | xargs"), "tmpfs 1M size=1m\n", &harms);
    site.imports("mount.it", "/opt/a b");
    site.sh("touch '/opt/a b/data'");
    site.sh("sed -i '/opt/s/^tmpfs/other/' /etc/fstab");
    site.converge();
    site.apply(&mount("options = \"size=2m\""));
    assert_eq!(site.sh(&format!("({look}) | xargs; ls '/opt/a b'")), "tmpfs 2M size=2m\ndata\n");
    site.apply("");
    assert_eq!(site.sh("! findmnt '/opt/a b'; cat /etc/fstab"), theirs);
}

#[test]
fn a_bind_mount_takes_a_file_or_a_read_only_source_and_is_told_from_another() {
    let Some(site) = Site::new() else { return };
    site.sh("echo text >/opt/file; mkdir /opt/fixed /opt/taken");
    site.sh("mount -t tmpfs -o ro tmpfs /opt/fixed; mount -t tmpfs tmpfs /opt/taken");
    let bind = |name: &str, source: &str, path: &str| {
        let fixed = "fstype = \"none\"\noptions = \"bind\"";
        block(&format!("mount.{name}"), &format!("source = {source:?}\npath = {path:?}\n{fixed}"))
    };
    site.apply(
        &(bind("file", "/opt/file", "/opt/new/file") + &bind("fixed", "/opt/fixed", "/opt/view")),
    );
    assert_eq!(site.sh("cat /opt/new/file"), "text\n");
    site.sh("mkdir /opt/plain /opt/adopted; mount --bind /opt/plain /opt/adopted");
    site.apply(&bind("adopted", "/opt/plain", "/opt/adopted"));
    site.configure(&bind("taken", "/opt/plain", "/opt/taken"));
    site.purlin(APPLY).fails_with("is mounted there already");
}

#[test]
fn a_missing_device_is_an_error_even_with_nofail() {
    let Some(site) = Site::new() else { return };
    let rest = "source = \"/dev/absent\"\nfstype = \"ext4\"\noptions = \"nofail\"";
    site.configure(&block("mount.it", &format!("path = \"/opt/it\"\n{rest}")));
    site.purlin(APPLY).fails_with("Nothing was mounted");
    site.sh("! grep -s /opt/it /etc/fstab");
}

#[test]
fn a_firewall_rule_from_a_whole_version_of_ip_settles() {
    let Some(site) = Site::new() else { return };
    let rules = ["iptables", "nftables"].map(|backend| {
        [("four", "0.0.0.0/0"), ("six", "::/0")].map(|(name, from)| {
            let rest = format!("port = 80\nfrom = \"{from}\"\nbackend = \"{backend}\"");
            let name = format!("{backend}_{name}");
            block(&format!("firewall_rule.{name}"), &format!("name = \"{name}\"\n{rest}"))
        })
    });
    site.apply(&rules.concat().concat());
    site.imports("firewall_rule.iptables_four", "iptables_four");
    site.apply("");
    assert_eq!(site.sh("iptables -S PURLIN; ip6tables -S PURLIN"), "-N PURLIN\n".repeat(2));
}

/// `flush` removes Purlin's rules. Rules are judged by who can connect.
fn firewall_rules_live(prepare: &str, flush: &str) {
    let Some(site) = Site::with_hosts(&["web", "other"]) else { return };
    site.sh(&format!("{prepare}; /usr/sbin/sshd -p 8080 -p 8081"));
    site.sh("nft add table inet theirs");
    let reaches = |from: &str, port: u16| {
        site.fleet.holds(from, &format!("timeout 20 bash -c ': </dev/tcp/web/{port}'"))
    };
    let open = || {
        [("controller", 8080), ("controller", 8081), ("other", 8080)].map(|(a, b)| reaches(a, b))
    };
    let reject = |port: &str| {
        block(
            "firewall_rule.it",
            &format!("name = \"shut\"\nport = \"{port}\"\naction = \"reject\""),
        )
    };
    let friend = site.sh("getent hosts other | cut -d ' ' -f 1");
    let allow = format!("name = \"friend\"\nport = \"8080\"\nfrom = \"{}\"", friend.trim());
    let allow = block("firewall_rule.friend", &allow);

    site.apply(&reject("8080"));
    assert_eq!(open(), [false, true, false]);
    site.sh(flush);
    assert_eq!(open(), [true; 3]);
    site.purlin("plan -detailed-exitcode").exits(2);
    site.converge();
    assert_eq!(open(), [false, true, false]);
    site.imports("firewall_rule.it", "shut");
    site.apply(&reject("8081"));
    assert_eq!(open(), [true, false, true]);
    site.apply(&(reject("8080-8081") + &allow));
    assert_eq!(open(), [false, false, true]);
    site.apply("");
    assert_eq!(open(), [true; 3]);
    site.sh("nft list table inet theirs");
}

#[test]
fn an_iptables_rule_is_added_repaired_imported_changed_and_removed() {
    firewall_rules_live("iptables --version", "iptables --flush");
}

#[test]
fn an_nftables_rule_is_added_repaired_imported_changed_and_removed() {
    firewall_rules_live("rm /usr/sbin/ip*tables*", "nft flush ruleset; nft add table inet theirs");
}

/// Each apply puts the refusal in force before the exception that lets the controller in.
fn closing_port_22_keeps_the_apply_connected(backend: &str) {
    let Some(site) = Site::with_hosts(&["web", "other"]) else { return };
    let controller = site.sh("getent hosts controller | cut -d ' ' -f 1");
    let rule = |name: &str, rest: &str| {
        let fixed = format!("name = \"{name}\"\nport = 22\nbackend = \"{backend}\"");
        block(&format!("firewall_rule.{name}"), &format!("{fixed}\n{rest}"))
    };
    let from = format!("from = \"{}\"", controller.trim());
    let allow = rule("us", &format!("{from}\ndepends_on = [machine_firewall_rule.rest]"));
    site.apply(&(rule("rest", "action = \"reject\"") + &allow));
    let reaches = || site.fleet.holds("other", "timeout 20 bash -c ': </dev/tcp/web/22'");
    assert!(!reaches());
    site.apply("");
    assert!(reaches());
}

#[test]
fn closing_port_22_with_iptables_keeps_the_apply_connected() {
    closing_port_22_keeps_the_apply_connected("iptables");
}

#[test]
fn closing_port_22_with_nftables_keeps_the_apply_connected() {
    closing_port_22_keeps_the_apply_connected("nftables");
}

#[test]
fn systemd_learns_of_each_change_to_fstab() {
    let Some(site) = Site::with_hosts(&["web:systemd"]) else { return };
    let unit = "/run/systemd/generator/opt-it.mount";
    site.apply(&block("mount.it", "path = \"/opt/it\"\nsource = \"tmpfs\"\nfstype = \"tmpfs\""));
    assert!(site.has(unit));
    site.apply("");
    assert!(!site.has(unit));
}
