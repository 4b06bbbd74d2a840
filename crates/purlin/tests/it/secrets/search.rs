//! Secrets that tell where they were planted, and the search for them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};

/// The secret for a place. Its middle has only letters, so no quoting or URL encoding disguises it.
pub(crate) fn secret(place: &str) -> String {
    format!("-{}-and-more-to-make-it-long", core(place))
}

fn core(place: &str) -> String {
    format!("zebraOf{place}Z")
}

/// Gathers findings, so that one run shows them all.
#[derive(Default)]
pub(crate) struct Search(BTreeSet<String>);

impl Search {
    /// `source` says what the bytes are.
    pub(crate) fn text(&mut self, source: &str, bytes: impl AsRef<[u8]>, places: &[&str]) {
        let text = String::from_utf8_lossy(bytes.as_ref());
        for place in places {
            if let Some(at) = disguises(&core(place)).iter().find_map(|it| text.find(it)) {
                let from = text.floor_char_boundary(at.saturating_sub(80));
                let around: String = text[from..].chars().take(160).collect();
                self.0.insert(format!("{place} in {source}: {around:?}"));
            }
        }
    }

    /// All files under `path`, apart from those with the names in `except`.
    pub(crate) fn files(&mut self, path: &Path, except: &[&str], places: &[&str]) {
        if path.is_symlink() || except.iter().any(|name| path.ends_with(name)) {
            return;
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            self.files(&entry.path(), except, places);
        }
        if path.is_file() {
            self.text(&path.display().to_string(), fs::read(path).unwrap_or_default(), places);
        }
    }

    #[track_caller]
    pub(crate) fn found_nothing(self) {
        assert!(self.0.is_empty(), "{}", Vec::from_iter(self.0).join("\n"));
    }
}

/// The text, and what base64 makes of it at each offset, whatever stands around it.
fn disguises(text: &str) -> [String; 4] {
    let from = |offset: usize| BASE64.encode(&text[offset..][..(text.len() - offset) / 3 * 3]);
    [text.to_owned(), from(0), from(1), from(2)]
}

#[test]
fn the_search_sees_through_base64() {
    for before in ["", "a", "a:"] {
        let mut search = Search::default();
        search.text("it", BASE64.encode(before.to_owned() + &secret("One")), &["One", "Two"]);
        assert_eq!(search.0.len(), 1);
    }
}
