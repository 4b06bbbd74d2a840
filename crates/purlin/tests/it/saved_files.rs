//! Each reader of users' files gets them as editors and shells save them. The result is the same,
//! or a message names the cause.

use std::fs;

use purlin_testkit::lab;
use purlin_testkit::server::Server;

use self::Form::*;
use crate::support::Project;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Plain,
    Crlf,
    /// With a byte order mark and CRLF, as from Notepad.
    Marked,
    /// As from Windows PowerShell's `>`.
    Utf16,
    /// Windows' code page for Western Europe.
    Ansi,
    /// With CR alone at the end of each line.
    Cr,
}

impl Form {
    const ALL: [Self; 6] = [Plain, Crlf, Marked, Utf16, Ansi, Cr];

    pub(crate) fn of(self, text: &str) -> Vec<u8> {
        let crlf = text.replace('\n', "\r\n");
        match self {
            Plain => text.into(),
            Crlf => crlf.into(),
            Marked => format!("\u{feff}{crlf}").into(),
            Utf16 => format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Ansi => encoding_rs::WINDOWS_1252.encode(&crlf).0.into_owned(),
            Cr => text.replace('\n', "\r").into(),
        }
    }
}

struct Reader {
    /// Relative to the root module.
    file: &'static str,
    text: &'static str,
    main: &'static str,
    line: &'static str,
    /// What the command prints when it has read the file.
    shows: &'static str,
    /// The forms that give a message instead.
    messages: &'static [(Form, &'static str)],
}

const UTF16: (Form, &str) = (Utf16, "it is UTF-16");
const HCL: &[(Form, &str)] = &[UTF16, (Cr, "CR alone")];
const HCL_WITH_ACCENTS: &[(Form, &str)] = &[UTF16, (Cr, "CR alone"), (Ansi, "it is not UTF-8")];
const JSON: &[(Form, &str)] = &[UTF16, (Marked, "byte order mark"), (Ansi, "A character was lost")];
const STATE: &[(Form, &str)] =
    &[(Marked, "byte order mark"), (Utf16, "byte order mark"), (Ansi, "not UTF-8")];

const VARIABLE: &str = "variable \"v\" { default = 0 }\noutput \"o\" { value = var.v }\n";
const TWO: &str = "resource \"terraform_data\" \"a\" {}\nresource \"terraform_data\" \"b\" {}\n";
const STATE_TEXT: &str = "{\n\"version\": 4, \"serial\": 1, \"lineage\": \"a\",\n\
    \"outputs\": {\"o\": {\"type\": \"string\", \"value\": \"café\"}}\n}\n";

const BASE: Reader =
    Reader { file: "", text: "", main: "", line: "plan", shows: "\"café\"", messages: &[] };

/// What OpenTofu reads too is refused where it refuses it, so that a team can go back.
const READERS: &[Reader] = &[
    Reader {
        file: "more.tf",
        text: "# Notes\noutput \"o\" {\n  value = \"café\"\n}\n",
        messages: HCL_WITH_ACCENTS,
        ..BASE
    },
    Reader {
        file: "more.tf.json",
        text: "{\n\"output\": {\"o\": {\"value\": \"café\"}}\n}\n",
        messages: JSON,
        ..BASE
    },
    Reader {
        file: "terraform.tfvars",
        text: "# Notes\nv = \"café\"\n",
        main: VARIABLE,
        messages: HCL_WITH_ACCENTS,
        ..BASE
    },
    Reader {
        file: "terraform.tfvars.json",
        text: "{\n\"v\": \"café\"\n}\n",
        main: VARIABLE,
        messages: JSON,
        ..BASE
    },
    Reader {
        file: "web.purlin",
        text: "# Café\nrollout \"web\" {\n  over = [terraform_data.a]\n}\n",
        main: "resource \"terraform_data\" \"a\" { count = 2 }",
        shows: "Rollout \"web\"",
        messages: HCL,
        ..BASE
    },
    Reader {
        file: "a.tftest.hcl",
        text: "# Café\nrun \"first\" {\n  command = plan\n}\n",
        line: "test",
        shows: "1 passed",
        messages: HCL,
        ..BASE
    },
    Reader {
        file: "a.tftpl",
        text: "café ${n}\n",
        main: "output \"o\" { value = trimspace(templatefile(\"a.tftpl\", { n = 1 })) }",
        shows: "\"café 1\"",
        messages: &[(Utf16, "not UTF-8"), (Ansi, "not UTF-8")],
        ..BASE
    },
    Reader {
        file: "a.yaml",
        text: "# Notes\nname: café\n",
        main: "output \"o\" { value = yamldecode(file(\"a.yaml\")).name }",
        messages: &[(Utf16, "not UTF-8"), (Ansi, "not UTF-8")],
        ..BASE
    },
    Reader {
        file: "dev.tfbackend",
        text: "# Café\nno_such_setting = 1\n",
        main: "terraform {\n  backend \"local\" {}\n}\n",
        line: "init -backend-config=dev.tfbackend",
        shows: "no_such_setting",
        messages: HCL,
    },
    Reader {
        file: "targets",
        text: "# Café\nterraform_data.a\n",
        main: TWO,
        line: "plan -target-file=targets",
        shows: "1 to add",
        ..BASE
    },
    Reader {
        file: ".terraform.lock.hcl",
        text: "# Café\nprovider \"example.test/purlin/lab\" {\n  version = \"1.2.3\"\n}\n",
        main: lab::REQUIREMENT,
        line: "version",
        shows: "v1.2.3",
        ..BASE
    },
    Reader {
        file: "../home/.tofurc",
        text: "# Café\nprovider_installation {\n  filesystem_mirror { path = \"/no/mirror\" }\n}\n",
        main: lab::REQUIREMENT,
        line: "init",
        shows: "/no/mirror",
        ..BASE
    },
    Reader { file: "terraform.tfstate", text: STATE_TEXT, line: "output", messages: STATE, ..BASE },
    Reader {
        file: "pulled",
        text: STATE_TEXT,
        line: "state push pulled",
        shows: "",
        messages: STATE,
        ..BASE
    },
    Reader {
        file: "atlantis.yaml",
        text: "# Café\nversion: 3\nprojects:\n  - dir: .\n    name: first\n",
        line: "projects",
        shows: "first",
        ..BASE
    },
    Reader {
        file: "forjar.yaml",
        text: "# Café\nversion: '1.0'\nname: test\nresources:\n  r: {type: docker}\n",
        line: "convert -out=out forjar.yaml",
        shows: "resources.r",
        messages: &[(Ansi, "Line 1 is not UTF-8")],
        ..BASE
    },
];

#[test]
fn the_result_is_the_same_or_the_cause_is_named() {
    // A configuration that is misread must not send `init` to a real registry.
    let (proxy, mut faults) = (Server::start(), Vec::new());
    for (reader, form) in READERS.iter().flat_map(|it| Form::ALL.map(|form| (it, form))) {
        let project = Project::new(reader.main);
        project.write(reader.file, form.of(reader.text));
        let mut run = project.purlin(reader.line);
        run.command.envs(proxy.env());
        let output = run.spawn().output();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let is_right = match reader.messages.iter().find(|it| it.0 == form) {
            Some((_, message)) => printed.contains(message),
            None if reader.shows.is_empty() => output.status.success(),
            None => printed.contains(reader.shows),
        };
        faults.extend((!is_right).then(|| format!("{}, {form:?}:\n{printed}", reader.file)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn line_ends_and_marks_reach_values_as_in_opentofu() {
    let main = "variable \"v\" {}\noutput \"o\" {\n  value = [var.v, file(\"a\"), templatefile(\"a\", { n = 1 }), <<-T\n    a\n      b\n    T\n  ]\n}\n";
    for form in [Crlf, Marked] {
        let Some(project) = Project::with_tools("") else { return };
        project.write("main.tf", form.of(main));
        project.write("terraform.tfvars", form.of("v = <<T\né\nT\n"));
        project.write("a", form.of("%{ if n > 0 ~}\né ${n}\n%{ endif ~}\n"));
        project.peer("tofu", "apply -auto-approve").succeeds().shows("é");
        project.purlin("plan -detailed-exitcode").succeeds();
    }
}

#[test]
fn a_variables_file_that_cannot_be_read_is_not_quoted() {
    let project = Project::new("variable \"password\" { sensitive = true }");
    project.write("terraform.tfvars", Utf16.of("password = \"ZZZ\"\n"));
    project.purlin("plan").fails_with("UTF-16").hides("Z");
}

#[test]
fn stored_tokens_survive_a_logout_from_another_host() {
    let text = "{\"credentials\": {\n\"a.example.test\": {\"token\": \"a\"},\n\"b.example.test\": {\"token\": \"b\"}}}\n";
    for form in [Marked, Utf16] {
        let project = Project::new("");
        let file = "../home/.terraform.d/credentials.tfrc.json";
        project.write(file, form.of(text));
        let mut run = project.purlin("logout a.example.test");
        run.command.env_remove("TF_CLI_CONFIG_FILE").env_remove("XDG_CONFIG_HOME");
        run.succeeds();
        assert_eq!(
            project.json(file)["credentials"].to_string(),
            r#"{"b.example.test":{"token":"b"}}"#
        );
    }
}

#[test]
fn aws_files_give_the_same_keys() {
    for form in [Crlf, Marked, Utf16, Ansi] {
        let server = Server::start();
        let project = Project::new(&format!(
            "terraform {{\n backend \"s3\" {{\n bucket = \"b\"\n key = \"k\"\n region = \"us-east-1\"\n profile = \"named\"\n \
             use_path_style = true\n endpoints = {{ s3 = {:?} }}\n skip_credentials_validation = true\n \
             skip_requesting_account_id = true\n }}\n}}\n",
            server.url("")
        ));
        let keys = "[named]\n# Café\naws_access_key_id = the-key\naws_secret_access_key = s\n";
        project.write("../home/.aws/credentials", form.of(keys));
        project.write("ca.pem", form.of(&fs::read_to_string(server.ca_file()).unwrap()));
        let printed = project.purlin("init").env("AWS_CA_BUNDLE", "ca.pem").spawn().output();
        let request = server.requests().pop().unwrap_or_else(|| panic!("{form:?}: {printed:?}"));
        let signature = request.header("authorization");
        assert!(signature.contains("=the-key/"), "{signature}");
    }
}
