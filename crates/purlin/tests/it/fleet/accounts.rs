use super::{Site, block, hcl};

#[test]
fn a_group_is_created_repaired_imported_and_removed() {
    let Some(site) = Site::new() else { return };
    site.apply(&block("group.it", "name = \"app\"\ngid = 2000"));
    site.keeps("getent group app", "app:x:2000:\n", &["groupmod -g 2001 app", "groupdel app"]);
    site.imports("group.it", "app");
    site.apply("");
    assert!(!site.fleet.holds("web", "getent group app"));
}

#[test]
fn a_user_is_created_repaired_imported_and_removed() {
    let Some(site) = Site::new() else { return };
    let user = |groups: &str| {
        let fixed = r#"name = "app"
            uid = 2000
            group = "users"
            shell = "/bin/bash"
            home = "/srv/app"
            comment = "It's $(id)""#;
        block("user.it", &format!("{fixed}\ngroups = {groups}"))
    };
    site.apply(&user(r#"["adm", "sudo"]"#));
    site.keeps(
        "getent passwd app; id -Gn app",
        "app:x:2000:100:It's $(id):/srv/app:/bin/bash\nusers adm sudo\n",
        &["usermod -s /bin/sh -c other -u 2001 app", "usermod -G adm,disk app", "userdel app"],
    );
    site.imports("user.it", "app");
    for (groups, expected) in [(r#"["adm"]"#, "users adm\n"), ("[]", "users\n")] {
        site.apply(&user(groups)).shows("0 added, 1 changed, 0 destroyed");
        assert_eq!(site.sh("id -Gn app"), expected);
    }
    site.sh("touch /srv/app/data");
    site.apply("");
    assert!(!site.fleet.holds("web", "id app") && site.has("/srv/app/data"));
}

#[test]
fn a_user_and_a_group_of_one_name_come_and_go_together() {
    let Some(site) = Site::new() else { return };
    let group = block("group.it", "name = \"app\"\nsystem = true");
    site.apply(&(group + &block("user.it", "name = \"app\"\ngroup = machine_group.it.name")));
    assert_eq!(site.sh("id -gn app"), "app\n");
    site.apply(&block("user.guest", "name = \"guest\"\nstate = \"absent\""));
    assert_eq!(site.sh("grep -E '^(app|guest):' /etc/passwd /etc/group || true"), "");
}

#[test]
fn an_authorized_key_is_added_repaired_imported_exchanged_and_removed() {
    let Some(site) = Site::new() else { return };
    let [first, second] = ["first", "second"].map(|name| {
        let make = format!("ssh-keygen -q -t ed25519 -N '' -C {name} -f /{name}; cat /{name}.pub");
        site.fleet.sh("controller", &make)
    });
    let key =
        |key: &str| block("authorized_key.it", &format!("user = \"guest\"\nkey = {}", hcl(key)));
    let admits = |name: &str| {
        let login = format!("ssh -o BatchMode=yes -o IdentitiesOnly=yes -i /{name} guest@web true");
        site.fleet.holds("controller", &login)
    };
    let path = "/home/guest/.ssh/authorized_keys";
    let (look, others) = (format!("cat {path}"), site.sh(&format!("cat {path}")));

    site.apply(&key(&first));
    site.keeps(&look, &format!("{others}{first}"), &[&format!("sed -i /first/d {path}")]);
    assert!(admits("first") && !admits("second"));
    site.imports("authorized_key.it", &format!("guest:{}", first.trim()));
    site.apply(&key(&second));
    assert!(!admits("first") && admits("second"));
    site.apply("");
    assert_eq!(site.sh(&look), others);

    site.sh("rm -r /home/guest/.ssh");
    site.apply(&key(&first));
    assert_eq!(
        site.sh(&format!("stat -c '%U %a' /home/guest/.ssh {path}")),
        "guest 700\nguest 600\n"
    );
    assert!(admits("first"));
}

#[test]
fn an_update_leaves_alone_what_ignore_changes_names() {
    let Some(site) = Site::new() else { return };
    let user = |shell: &str| {
        let rest = "groups = [\"adm\"]\nlifecycle { ignore_changes = [groups] }";
        block("user.it", &format!("name = \"app\"\nshell = \"{shell}\"\n{rest}"))
    };
    site.apply(&user("/bin/sh"));
    site.sh("usermod -aG disk app");
    site.apply(&user("/bin/bash"));
    assert_eq!(site.sh("id -Gn app"), "app adm disk\n");
}

#[test]
fn a_group_that_a_block_wants_outlasts_the_user_of_its_name() {
    let Some(site) = Site::new() else { return };
    let group = block("group.it", "name = \"app\"\ngid = 2000");
    site.apply(
        &(group.clone() + &block("user.it", "name = \"app\"\ngroup = machine_group.it.name")),
    );
    site.apply(&group);
    assert_eq!(site.sh("! getent passwd app; getent group app"), "app:x:2000:\n");
}

#[test]
fn a_primary_group_need_not_be_in_the_list_of_all() {
    let Some(site) = Site::new() else { return };
    // As with a directory service that does not enumerate.
    let getent = "#!/bin/sh\n[ $# = 1 ] || exec /usr/bin/getent \"$@\"";
    site.sh(&format!("cd /usr/local/bin; echo '{getent}' >getent; chmod +x getent"));
    site.apply(&block("user.it", "name = \"app\"\ngroup = \"users\""));
    assert_eq!(site.stored("user.it")["group"], "users");
}
