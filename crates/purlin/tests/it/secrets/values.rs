//! Secrets that flow through a configuration.

use std::fs;

use purlin_testkit::lab::{self, Lab};

use super::{Search, printed_by, secret};
use crate::support::{Project, Run};

/// States and plans hold these, as do the commands that print them whole.
const STORED: [&str; 6] = ["Environment", "File", "Flag", "Attribute", "Output", "Machine"];
const NEVER_STORED: [&str; 6] =
    ["WriteOnly", "Provider", "Lease", "Provisioner", "MachineWriteOnly", "Passphrase"];

const MAIN: &str = r#"
variable "Environment" { sensitive = true }
variable "File" { sensitive = true }
variable "Flag" { sensitive = true }
variable "Attribute" { sensitive = true }
variable "Output" { sensitive = true }
variable "Machine" { sensitive = true }
variable "WriteOnly" { ephemeral = true }
variable "Provider" { ephemeral = true }
variable "Lease" { ephemeral = true }
variable "Provisioner" { ephemeral = true }
variable "MachineWriteOnly" { ephemeral = true }
variable "edition" { default = 1 }

provider "lab" { token = var.Provider }

ephemeral "lab_lease" "a" {
  name  = "a"
  input = var.Lease
}

data "lab_lookup" "a" {
  name  = "none"
  input = var.Environment
}

resource "lab_thing" "a" {
  name     = "a"
  value    = "${var.edition} ${var.Environment}"
  data     = { edition = var.edition, document = jsonencode({ key = var.File }) }
  secret   = nonsensitive(var.Attribute)
  password = "${var.WriteOnly} ${ephemeral.lab_lease.a.input}"
}

resource "lab_thing" "b" {
  name  = "b"
  value = base64encode("${lab_thing.a.secret} ${lab_thing.a.revision} ${var.Flag}")
  provisioner "local-exec" {
    command     = "echo $TOKEN; ps -A -o ppid= -o args= | grep \"^ *$PPID \" > processes; [ ! -e fail ]"
    environment = { TOKEN = var.Provisioner }
  }
}

resource "machine_host" "here" {
  transport = "local"
  address   = "here"
  lock_file = "${abspath(path.root)}/lock"
}

resource "machine_file" "a" {
  host    = machine_host.here.id
  path    = "${abspath(path.root)}/host/a"
  content = "${var.edition} ${var.Machine}"
}

resource "machine_file" "b" {
  host               = machine_host.here.id
  path               = "${abspath(path.root)}/host/b"
  content_wo         = var.MachineWriteOnly
  content_wo_version = var.edition
}

output "a" {
  value     = [var.edition, var.Output]
  sensitive = true
}
"#;

const TEST: &str = r#"
run "fails" {
  command = plan
  assert {
    condition     = [lab_thing.a.value, lab_thing.a.secret, var.WriteOnly] == output.a
    error_message = "It is ${var.File}."
  }
}
"#;

/// The inputs, and what stands for remote systems.
const NOT_OURS: [&str; 3] = ["terraform.tfvars", ".lab", "host"];

struct Site {
    project: Project,
    lab: Lab,
    search: Search,
    encryption: Option<String>,
}

impl Site {
    fn new(encryption: Option<String>) -> Self {
        let project = Project::new(&[lab::REQUIREMENT, MAIN].concat());
        let mirror = format!("filesystem_mirror {{ path = {:?} }}", lab::mirror());
        project.write("../home/.tofurc", format!("provider_installation {{\n{mirror}\n}}\n"));
        project.write("terraform.tfvars", format!("File = {:?}\n", secret("File")));
        ["host", "../home/tmp"].iter().for_each(|it| fs::create_dir(project.path(it)).unwrap());
        let lab = Lab::of(&project.path(""));
        let mut site = Self { project, lab, search: Search::default(), encryption };
        site.run("init", 0);
        site
    }

    /// `VARS` in the line stands for the variable that comes by a flag.
    fn command(&self, line: &str) -> Run {
        let run =
            self.project.purlin(&line.replace("VARS", &format!("-var=Flag={}", secret("Flag"))));
        let run = run.env("TMPDIR", self.project.home().join("tmp").to_str().unwrap());
        let run = self.encryption.iter().fold(run, |run, text| run.env("TF_ENCRYPTION", text));
        let given = all().into_iter().filter(|it| !["File", "Flag", "Passphrase"].contains(it));
        given.fold(run, |run, name| run.env(&format!("TF_VAR_{name}"), &secret(name)))
    }

    #[track_caller]
    fn run(&mut self, line: &str, code: i32) -> String {
        let printed = printed_by(self.command(line), code);
        self.search.text(line, &printed, &all());
        printed
    }

    /// `holders` are the files that hold sensitive values by design.
    fn finish(mut self, holders: &[&str]) {
        let (everything, except) = (self.project.path(".."), [&NOT_OURS, holders].concat());
        self.search.files(&everything, &except, &STORED);
        self.search.files(&everything, &NOT_OURS, &NEVER_STORED);
        self.search.found_nothing();
    }
}

fn all() -> Vec<&'static str> {
    [STORED, NEVER_STORED].concat()
}

#[test]
fn commands_that_succeed() {
    let mut site = Site::new(None);
    site.run("apply -auto-approve -trace=trace.json VARS", 0);
    assert!(site.project.read("processes").contains("echo $TOKEN"));
    assert!(site.lab.object("a-1")["password"].as_str().unwrap().contains(&secret("Lease")));
    let mut object = site.lab.object("a-1");
    object["value"] = format!("drifted {}", secret("Environment")).into();
    site.lab.put("a-1", &object);
    site.project.write("host/a", format!("drifted {}", secret("Machine")));
    for (line, code) in [
        ("drift VARS", 2),
        ("plan -all -var=edition=2 VARS", 0),
        ("plan -json -var=edition=2 VARS", 0),
        ("plan -out=saved -var=edition=2 VARS", 0),
        ("show saved", 0),
        ("why lab_thing.b saved", 0),
        ("why -json output.a saved", 0),
        ("graph -plan=saved", 0),
        ("apply -json saved", 0),
        ("show", 0),
        ("output", 0),
        ("state show lab_thing.a", 0),
        ("history lab_thing.a", 0),
        ("history -json", 0),
    ] {
        site.run(line, code);
    }
    for line in ["show -json saved", "show -json", "state pull"] {
        let printed = printed_by(site.command(line), 0);
        assert!(printed.contains(&secret("Output")), "{line}");
        site.search.text(line, printed, &NEVER_STORED);
    }
    let questions = "lab_thing.a\nvar.WriteOnly\n[var.File, machine_file.a]\n";
    let answers = printed_by(site.command("console VARS").input(questions), 0);
    site.search.text("console", answers, &all());
    site.run("destroy -auto-approve VARS", 0);
    site.finish(&["terraform.tfstate", "terraform.tfstate.backup", "saved"]);
}

#[test]
fn commands_that_fail() {
    let mut site = Site::new(None);
    // A provider is given no marks, and may quote anything.
    for stage in ["configure *", "open a", "lookup none", "plan a", "create a", "create b"] {
        site.lab.inject(&[&format!("{stage} quote")]);
        let printed = site.run("apply -auto-approve VARS", 1);
        assert!(printed.contains("Given {") && printed.contains("(sensitive value)"), "{printed}");
        assert!(printed.contains("Logged {"), "{printed}");
    }
    site.run("apply -auto-approve -json VARS", 1);
    site.lab.inject(&["create b crash"]);
    site.run("apply -auto-approve VARS", 1);
    site.lab.inject(&[]);
    site.project.write("fail", "");
    site.run("apply -auto-approve VARS", 1);
    site.run("history", 0);

    site.project.write("a.tftest.hcl", TEST);
    assert!(site.run("test -verbose VARS", 1).contains("Test assertion failed"));
    let mistakes = all().into_iter().filter(|name| *name != "Passphrase").map(|name| {
        format!("{name} = [tonumber(var.{name}), {{ a = 1 }}[var.{name}], file(var.{name})]\n")
    });
    site.project.write("wrong.tf", format!("locals {{\n{}}}\n", String::from_iter(mistakes)));
    site.run("plan VARS", 1);
    site.run("plan -json VARS", 1);
    site.finish(&["terraform.tfstate", "terraform.tfstate.backup"]);
}

#[test]
fn a_default_that_does_not_fit_is_not_quoted() {
    let project = Project::new(
        "variable \"a\" {\n type = map(number)\n sensitive = true\n default = { hush = \"hush\" }\n}\n",
    );
    let printed = printed_by(project.purlin("validate"), 1);
    assert!(printed.contains("Invalid default value") && !printed.contains("hush"), "{printed}");
}

#[test]
fn with_encryption_no_file_holds_any() {
    let settings = format!(
        "key_provider \"pbkdf2\" \"a\" {{\n passphrase = {:?}\n iterations = 200000\n}}\n\
         method \"aes_gcm\" \"a\" {{ keys = key_provider.pbkdf2.a }}\n\
         state {{ method = method.aes_gcm.a }}\nplan {{ method = method.aes_gcm.a }}\n",
        secret("Passphrase")
    );
    let mut site = Site::new(Some(settings.clone()));
    site.run("apply -auto-approve VARS", 0);
    site.run("plan -out=saved -var=edition=2 VARS", 0);
    // This leaves a journal.
    site.lab.inject(&["update b wait"]);
    let apply = site.command("apply saved").spawn();
    let is_waiting = || site.lab.calls(&["update"]).contains(&"update b".to_owned());
    crate::support::wait_until("the update", is_waiting);
    drop(apply);

    site.encryption = Some(settings.replace("-and-more", "-mistyped"));
    site.run("plan VARS", 1);
    site.encryption = Some(settings.replace("\"\n iterations", "\n iterations"));
    site.run("plan VARS", 1);
    site.finish(&[]);
}
