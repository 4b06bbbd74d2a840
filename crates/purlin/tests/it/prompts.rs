use crate::support::Project;

const ASKS: &str = r#"
variable "name" { description = "What to call it." }
variable "sizes" { type = list(number) }
resource "terraform_data" "a" {}
output "all" { value = "${var.name}:${sum(var.sizes)}" }
"#;

#[test]
fn variables_are_asked_for_in_order_and_then_approval() {
    let project = Project::new(ASKS);
    project.purlin("apply").input("web\n[1, 2]\nyes\n").succeeds().shows("What to call it.");
    assert_eq!(project.purlin("output -raw all").succeeds().stdout, "web:3");
}

#[test]
fn only_yes_approves() {
    let project = Project::new(ASKS);
    project.purlin("apply").input("web\n[1]\ny\n").exits(1).shows("Apply cancelled.");
    project.purlin("state list").exits(1);
}

#[test]
fn nothing_is_asked_when_input_is_off() {
    let project = Project::new(ASKS);
    for run in [project.purlin("plan -input=false"), project.purlin("plan").env("TF_INPUT", "0")] {
        run.input("web\n[1]\n").fails_with("main.tf").hides("Enter a value");
    }
}

#[test]
fn an_error_in_a_variable_file_does_not_quote_a_secret() {
    let project = Project::new("variable \"pin\" {\n type = number\n sensitive = true\n}\n");
    project.write("terraform.tfvars", "pin = \"hunter2\"\n");
    project.purlin("plan").fails_with("pin").hides("hunter2");
}

#[test]
fn a_piped_console_joins_lines_and_stops_at_the_first_error() {
    let project = Project::new("");
    assert_eq!(
        project.purlin("console").input("1\n\nmax(1,\n2) # (\n\"(\"").succeeds().stdout,
        "1\n\n2\n\"(\"\n"
    );
    assert_eq!(project.purlin("console").input("1\nvar.absent\n2\n").exits(1).stdout, "1\n");
}
