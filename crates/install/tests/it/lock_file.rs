use purlin_install::LockFile;

use crate::folder::{Folder, assert_has, text};

const SAMPLE: &str = r#"# This file is maintained automatically by "tofu init".
# Manual edits may be lost in future updates.

provider "example.com/acme/a" {
  version = "1.0.0-rc1"
}

provider "registry.opentofu.org/acme/b" {
  version     = "2.1.0"
  constraints = ">= 2.0.0, ~> 2.1"
  hashes = [
    "h1:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=",
    "h9:future",
    "zh:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
  ]
}
"#;

fn read(source: &str) -> String {
    let folder = Folder::new();
    folder.write("work/.terraform.lock.hcl", source);
    LockFile::read(&folder.layout.root, &folder.sources).map_or_else(
        |problems| folder.sources.place(problems[0].span.unwrap()) + &text(&problems),
        |locks| locks.to_string(),
    )
}

#[test]
fn it_is_written_as_it_was_read() {
    assert_eq!(read(SAMPLE), SAMPLE);
    assert_eq!(read(&SAMPLE.replace('\n', "\r")), SAMPLE);
    assert_eq!(read(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))), SAMPLE);
}

#[test]
fn mistakes_are_placed() {
    for (from, to, line, expected) in [
        ("example.com/acme/a", "acme/a", 4, "Write the address as"),
        ("example.com/acme/a", "terraform.io/builtin/terraform", 4, "built-in"),
        ("example.com/acme/a", "../../a", 4, "not valid"),
        ("example.com/acme/a", "registry.opentofu.org/acme/b", 8, "already locked"),
        ("  version = \"1.0.0-rc1\"", "", 4, "needs a version"),
        ("\"1.0.0-rc1\"", "\"../1\"", 5, "not a version"),
        ("\"1.0.0-rc1\"", "var.a", 5, "plain string"),
        (">= 2.0.0", "=> 2", 10, "not a version constraint"),
        ("h9:future", "future", 13, "checksum"),
        ("constraints", "<<<<<<< HEAD\nconstraints", 10, "Error"),
    ] {
        let problems = read(&SAMPLE.replace(from, to));
        assert_has(&problems, &format!(".terraform.lock.hcl:{line}Error"));
        assert_has(&problems, expected);
    }
}
