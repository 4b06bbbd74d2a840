//! Provisioners that reach a real sshd.

use std::fs;

use purlin_testkit::sshd::{PASSWORD, Sshd, USER};

use crate::support::{Project, Run};

/// A resource with `provisioners`, whose `connection` block leads to the server.
fn machine(server: &Sshd, provisioners: &str) -> String {
    let port = server.port;
    format!(
        r#"
        variable "secret" {{
          default   = "hunter2"
          sensitive = true
        }}
        resource "terraform_data" "machine" {{
          input = {{ host = "127.0.0.1", password = "{PASSWORD}" }}
          connection {{
            host        = self.input.host
            port        = {port}
            user        = "{USER}"
            password    = self.input.password
            agent       = false
            script_path = "./script_%RAND%"
          }}
          {provisioners}
        }}
        "#
    )
}

#[test]
fn files_and_scripts_have_the_same_effect_as_under_opentofu() {
    let provisioners = r#"
      provisioner "remote-exec" { inline = ["mkdir whole contents", "echo from $(whoami)"] }
      provisioner "file" {
        source      = "tree"
        destination = "whole"
      }
      provisioner "file" {
        source      = "tree/"
        destination = "contents"
      }
      provisioner "file" {
        content     = self.input.host
        destination = "whole/"
      }
      provisioner "remote-exec" {
        inline     = ["exit 3"]
        on_failure = continue
      }
      provisioner "remote-exec" {
        when   = destroy
        script = "tree/list"
      }
    "#;
    let programs: [fn(&Project, &str) -> Run; 2] =
        [Project::purlin, |project, line| project.peer("tofu", line)];
    for run in programs {
        let Some(server) = Sshd::start() else { return };
        let Some(project) = Project::with_tools(&machine(&server, provisioners)) else { return };
        project.write("tree/list", "find whole contents -type f -perm 644 | sort > listing");
        run(&project, "apply -auto-approve -no-color")
            .succeeds()
            .shows("(remote-exec): from tester");
        run(&project, "destroy -auto-approve").succeeds();
        assert_eq!(server.read("home/listing"), "contents/list\nwhole/tree/list\nwhole/whole\n");
    }
}

#[test]
fn a_failed_script_taints_its_resource_without_showing_a_secret() {
    let Some(server) = Sshd::start() else { return };
    let script = r#"provisioner "remote-exec" { inline = ["echo ${upper(var.secret)} | tee seen", "exit 3"] }"#;
    let project = Project::new(&machine(&server, script));
    project.purlin("apply -auto-approve").fails_with("status: 3").hides("HUNTER2");
    assert_eq!(server.read("home/seen"), "HUNTER2\n");
    project.purlin("plan").succeeds().shows("tainted");
}

#[test]
fn a_sensitive_part_of_a_connection_is_not_shown() {
    let Some(server) = Sshd::start() else { return };
    let main = machine(&server, r#"provisioner "remote-exec" { inline = ["echo done"] }"#);
    let project = Project::new(&main.replace("\"tester\"", "sensitive(\"tester\")"));
    let printed = project.purlin("apply -auto-approve").succeeds();
    printed.shows("(sensitive)@127.0.0.1").shows("(remote-exec): done").hides(USER);
}

#[test]
fn a_provisioners_connection_adds_to_its_resources_and_takes_a_generated_key() {
    let Some(server) = Sshd::start() else { return };
    let provisioners = r#"
      provisioner "local-exec" {
        command     = "echo \"$KEY\" >> \"$AUTHORIZED\""
        environment = { KEY = tls_private_key.key.public_key_openssh, AUTHORIZED = var.authorized }
      }
      provisioner "file" {
        content     = var.secret
        destination = "arrived"
        connection {
          host         = "127.0.0.1"
          bastion_host = "127.0.0.1"
          private_key  = tls_private_key.key.private_key_pem
          timeout      = "1m"
        }
      }
    "#;
    let key = "variable \"authorized\" {}\nresource \"tls_private_key\" \"key\" { algorithm = \"ED25519\" }";
    let Some(project) = Project::with_tools(&(machine(&server, provisioners) + key)) else {
        return;
    };
    server.configure("PasswordAuthentication no");
    project.purlin("init").succeeds();
    let apply = project.purlin("apply -auto-approve");
    apply.env("TF_VAR_authorized", server.path("authorized_keys").to_str().unwrap()).succeeds();
    assert_eq!(fs::read(server.path("home/arrived")).unwrap(), b"hunter2");
    assert_eq!(server.connections(), 2);
}
