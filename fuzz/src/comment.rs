//! Comments: a command stays inside the repository and can be repeated as shown, and the server
//! never obeys its own reply.

use std::path::{Component, Path};

use purlin_atlantis::{CommandRules, Parsed, Verb};

use crate::samples::{bytes, texts};

pub(crate) fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let mut rules = CommandRules { var_file_allowlist: vec!["/vars".into()], ..Default::default() };
    rules.allowed.extend([Verb::Import, Verb::StateRm]);
    match rules.parse(text, "bot") {
        Parsed::Ignored => {}
        Parsed::Reply(reply) => assert_eq!(rules.parse(&reply, "bot"), Parsed::Ignored, "{reply}"),
        Parsed::Command(command) => {
            let mut parts = Path::new(command.target.dir.as_deref().unwrap_or(".")).components();
            let stays = parts.all(|it| matches!(it, Component::CurDir | Component::Normal(_)));
            assert!(stays, "{command} leaves the repository");
            command.target.matches_place("name", "some/folder", "default");
            let shown = format!("atlantis {command}");
            assert_eq!(rules.parse(&shown, "bot"), Parsed::Command(command), "{shown}");
        }
    }
}

/// Whatever the manual and the tests quote that could follow the server's name.
pub(crate) fn samples() -> Vec<Vec<u8>> {
    let pages = [texts("docs", "pull-requests.md"), texts("crates/atlantis/tests", "comments.rs")];
    let quoted = pages.iter().flatten().flat_map(|page| page.split(['`', '"']));
    let short = quoted.filter(|text| text.len() < 100 && !text.contains('\n'));
    bytes(short.map(|text| format!("atlantis {}", text.trim_start_matches("atlantis "))))
}
