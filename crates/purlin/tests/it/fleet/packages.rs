use super::{APPLY, Site, block, quoted};

const VERSIONS: &str = "cat /usr/share/lab-*/version 2>/dev/null || true";

/// `old` is how the manager spells the older version, and `remove` its command to remove a package.
fn lives(manager: &str, old: &str, remove: &str, upgrade: &str) {
    let Some(site) = Site::new() else { return };
    let package =
        |rest: &str| block("package.it", &format!("{manager}\nname = \"lab-one\"\n{rest}"));
    let remove = format!("{remove} lab-one");
    site.apply(&package(&format!("version = \"{old}\"")));
    site.keeps(VERSIONS, "1.0\n", &[&remove, upgrade]);
    site.apply(&package(""));
    assert_eq!(site.sh(VERSIONS), "1.0\n");
    if manager.is_empty() {
        site.imports("package.it", "lab-one");
    }
    site.apply(&package("state = \"latest\""));
    assert_eq!(site.sh(VERSIONS), "2.0\n");
    site.apply("");
    assert_eq!(site.sh(VERSIONS), "");
}

#[test]
fn an_apt_package_is_pinned_repaired_imported_upgraded_and_removed() {
    lives("", "1.0", "dpkg --remove", "apt-get -y install lab-one");
}

#[test]
fn a_dnf_package_is_pinned_repaired_upgraded_and_removed() {
    lives("manager = \"dnf\"", "1.0-1", "rpm --erase", "rpm --upgrade /srv/dnf/*/lab-one-2*");
}

#[test]
fn a_name_that_leaves_the_set_is_removed_and_absent_keeps_one_away() {
    let Some(site) = Site::new() else { return };
    site.apply(&block("package.it", r#"names = ["lab-one", "lab-two"]"#));
    site.keeps(VERSIONS, "2.0\n1.0\n", &["dpkg --remove lab-two"]);
    let absent = block("package.not", "name = \"lab-one\"\nstate = \"absent\"");
    site.apply(&block("package.it", r#"names = ["lab-two"]"#));
    assert_eq!(site.sh(VERSIONS), "1.0\n");
    site.sh("apt-get -y install lab-one");
    site.apply(&absent);
    assert_eq!(site.sh(VERSIONS), "");
}

#[test]
fn a_package_that_does_not_exist_fails_alone() {
    let Some(site) = Site::new() else { return };
    let package = |name| block(&format!("package.{name}"), &format!("name = \"lab-{name}\""));
    site.configure(&["one", "none", "two"].map(package).concat());
    site.purlin(APPLY).fails_with("lab-none");
    assert_eq!(site.sh(VERSIONS), "2.0\n1.0\n");
    site.purlin("plan").succeeds().shows("1 to add, 0 to change, 0 to destroy");
}

/// `install` installs the package `app`, which needs `lab-one`.
fn spares_what_is_needed(manager: &str, install: &str) {
    let Some(site) = Site::new() else { return };
    let package = |name: &str, names: &str| {
        block(&format!("package.{name}"), &format!("manager = \"{manager}\"\nnames = {names}"))
    };
    let both = package("it", r#"["lab-one", "lab-two"]"#);
    site.apply(&both);
    site.sh(&format!("cd /tmp; {install}"));
    site.apply("").shows("app needs lab-one");
    assert_eq!(site.sh(VERSIONS), "2.0\n");

    site.apply(&(both + &package("app", r#"["app"]"#)));
    site.apply("").hides("Warning");
    assert_eq!(site.sh(VERSIONS), "");
}

#[test]
fn apt_removes_no_package_that_the_plan_does_not_name() {
    let control = r"Package: app\nVersion: 1\nArchitecture: all\nDepends: lab-one\n";
    let build = format!("mkdir -p app/DEBIAN; printf '{control}' >app/DEBIAN/control");
    spares_what_is_needed("apt", &format!("{build}; dpkg-deb -b app; dpkg -i app.deb"));
}

#[test]
fn dnf_removes_no_package_that_the_plan_does_not_name() {
    let spec = "'Name: app' 'Version: 1' 'Release: 1' 'Summary: A' 'License: MIT' \
        'Requires: lab-one' %description A %files";
    let build = format!("printf '%s\\n' {spec} >spec; rpmbuild -bb --define '_rpmdir /tmp' spec");
    spares_what_is_needed("dnf", &format!("{build}; rpm -i */app-*.rpm"));
}

#[test]
fn an_install_waits_for_another_apt_that_is_updating_the_lists() {
    let Some(site) = Site::new() else { return };
    // The first update runs while the lists are locked.
    let once = "import fcntl, os, subprocess, sys
os.remove(__file__)
lock = open('/var/lib/apt/lists/lock', 'w')
fcntl.lockf(lock, fcntl.LOCK_EX)
sys.exit(subprocess.call(['/usr/bin/apt-get'] + sys.argv[1:]))";
    let shim = "#!/bin/sh\n[ ! -e /run/once ] || exec python3 /run/once \"$@\"\nexec /usr/bin/apt-get \"$@\"";
    site.sh(&format!("printf %s {} >/run/once", quoted(once)));
    site.sh(&format!("cd /usr/local/bin; printf %s {} >apt-get; chmod +x apt-get", quoted(shim)));
    site.apply(&block("package.it", "name = \"lab-two\""));
    assert!(!site.has("/run/once"));
    assert_eq!(site.sh(VERSIONS), "1.0\n");
}

/// Adds a package to the host's own repository. `fields` are more lines of its control file.
fn publish(site: &Site, name: &str, version: &str, fields: &str) {
    let control = format!("Package: {name}\nVersion: {version}\nArchitecture: all\n{fields}");
    site.sh(&format!(
        "cd /srv/apt; mkdir -p /tmp/it/DEBIAN; echo '{control}' >/tmp/it/DEBIAN/control
        dpkg-deb -b /tmp/it .; apt-ftparchive packages . >Packages"
    ));
}

#[test]
fn apt_finds_a_version_without_its_epoch_and_tells_what_an_install_displaces() {
    let Some(site) = Site::new() else { return };
    for version in ["1:1.0-1", "1:1.0-2", "1:2.0-1"] {
        publish(&site, "app", version, "Conflicts: lab-two");
    }
    site.sh("dpkg -i /srv/apt/lab-two*");
    site.apply(&block("package.it", "name = \"app\"\nversion = \"1.0\"")).shows("ones: lab-two.");
    assert_eq!(site.sh("dpkg-query -Wf '${Version}' app"), "1:1.0-2");
}

#[test]
fn holds_marks_and_half_installed_packages_are_heeded() {
    let Some(site) = Site::new() else { return };
    publish(&site, "app", "1", "");
    publish(&site, "half", "1", "");
    site.sh("cd /srv/apt; dpkg -i lab-one_1* lab-two* app_*; dpkg --unpack half_*
        apt-mark hold lab-one; apt-mark auto app");
    let blocks = block("package.held", "names = [\"lab-one\", \"lab-two\"]\nstate = \"latest\"")
        + &block("package.app", "name = \"app\"")
        + &block("package.half", "name = \"half\"\nstate = \"absent\"");
    site.apply(&blocks);
    assert_eq!(site.sh(&format!("{VERSIONS}; apt-mark showauto app")), "1.0\n1.0\n");
    site.sh("dpkg --unpack /srv/apt/half_*");
    site.converge().shows("1 changed");
    assert!(!site.fleet.holds("web", "dpkg -s half"));

    site.sh("apt-mark unhold lab-one; printf 'Package: lab-one\nPin: version *\nPin-Priority: -1\n' >/etc/apt/preferences");
    site.purlin("plan -detailed-exitcode").succeeds();
    site.sh("apt-mark hold lab-one");
    site.configure("");
    site.purlin(APPLY).fails_with("Held packages");
}

#[test]
fn a_needed_package_stays_also_where_apt_purges() {
    let Some(site) = Site::new() else { return };
    site.apply(&block("package.it", "name = \"lab-two\""));
    publish(&site, "app", "1", "Depends: lab-two");
    site.sh("dpkg -i /srv/apt/app_*; echo 'APT::Get::Purge true;' >/etc/apt/apt.conf");
    site.apply("").shows("app needs lab-two");
}
