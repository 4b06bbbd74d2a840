//! Takes secrets out of what providers say. They are given values without marks, and quote them freely.

use std::collections::BTreeSet;
use std::ops::Bound::Included;
use std::sync::OnceLock;

use parking_lot::Mutex;
use purlin_syntax::Diagnostic;
use purlin_value::{Marks, Value};
use rustc_hash::FxHashSet;

use super::Evaluation;

/// A shorter secret would turn up in other text by chance. Quotes around it count.
const MIN_CONTAINED: usize = 6;
/// A shorter line of a longer secret is likely to be ordinary text, such as a key in YAML.
const MIN_LINE: usize = 16;
const HIDDEN: &str = "(sensitive value)";

/// Like the log that it serves, this belongs to the process and not to one run.
static OF_PROCESS: OnceLock<Secrets> = OnceLock::new();

/// The sensitive and ephemeral strings that providers may have been given.
#[derive(Default)]
pub struct Secrets(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// Searched only once a provider has something to say.
    unread: Vec<Value>,
    /// Many instances tend to share a secret, which may be large.
    read: FxHashSet<String>,
    texts: BTreeSet<String>,
}

impl Evaluation {
    /// Takes note of the sensitive and ephemeral parts of a value that a provider may be given.
    pub fn note_secrets(&self, value: &Value) {
        if is_secret(value.deep_marks()) {
            for secrets in OF_PROCESS.get().into_iter().chain([&self.0.secrets]) {
                secrets.0.lock().unread.push(value.clone());
            }
        }
    }

    /// A provider's error or warning, without the secrets that have been noted so far.
    pub fn without_secrets(&self, mut problem: Diagnostic) -> Diagnostic {
        problem.summary = self.0.secrets.hide_in(&problem.summary);
        problem.detail = self.0.secrets.hide_in(&problem.detail);
        problem
    }
}

impl Secrets {
    /// Those of every evaluation, from the first call on.
    pub fn of_process() -> &'static Self {
        OF_PROCESS.get_or_init(Self::default)
    }

    pub fn hide_in(&self, text: &str) -> String {
        let mut known = self.0.lock();
        for value in std::mem::take(&mut known.unread) {
            known.learn(&value, false);
        }
        known.hide_in(text)
    }
}

impl Known {
    fn learn(&mut self, value: &Value, is_within_secret: bool) {
        let is_marked = is_within_secret || is_secret(value.marks());
        match value.as_str() {
            Some(text) if is_marked => self.learn_text(text),
            None if is_marked || is_secret(value.deep_marks()) => {
                value.children().iter().for_each(|child| self.learn(child, is_marked));
            }
            _ => {}
        }
    }

    fn learn_text(&mut self, text: &str) {
        if self.read.contains(text) {
            return;
        }
        self.read.insert(text.to_owned());
        let lines = text.lines().filter(|line| line.trim().len() >= MIN_LINE);
        // For the usual characters, this is also what Go's `%q` and JSON make of it.
        let quoted = format!("{text:?}");
        let forms = [text, &quoted[1..quoted.len() - 1]].into_iter().chain(lines);
        let forms = forms.map(str::trim).filter(|form| form.len() >= MIN_CONTAINED);
        self.texts.extend(forms.map(str::to_owned));
        if (MIN_CONTAINED..MIN_CONTAINED + 2).contains(&quoted.len()) {
            self.texts.insert(quoted);
        }
    }

    fn hide_in(&self, text: &str) -> String {
        let (mut shown, mut hidden_until) = (String::new(), 0);
        for (at, character) in text.char_indices() {
            let end = self.longest_at_start_of(&text[at..]).map(|secret| at + secret.len());
            match end {
                _ if at < hidden_until => {}
                Some(_) => shown.push_str(HIDDEN),
                None => shown.push(character),
            }
            // Secrets can overlap.
            hidden_until = hidden_until.max(end.unwrap_or(0));
        }
        shown
    }

    fn longest_at_start_of(&self, text: &str) -> Option<&String> {
        let start = &text[..text.floor_char_boundary(MIN_CONTAINED)];
        let candidates = self.texts.range::<str, _>((Included(start), Included(text)));
        candidates.rev().find(|secret| text.starts_with(*secret))
    }
}

fn is_secret(marks: Marks) -> bool {
    marks.intersects(Marks::SENSITIVE | Marks::EPHEMERAL | Marks::CONCEALED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_quoted() {
        let mut known = Known::default();
        for secret in [
            "hunter2",
            "hunter2 too",
            "er2-and-on",
            "a \"b\" c\\d",
            "a rather long line\nsecond",
            "1234",
            "on",
        ] {
            known.learn(&Value::from(secret).with_marks(Marks::SENSITIVE), false);
        }
        known.learn(&Value::from("no secret"), false);
        for (text, expected) in [
            ("é hunter2, hunter2 too", "é *, *"),
            ("hunter2-and-on!", "*!"),
            (r#"got "a \"b\" c\\d""#, r#"got "*""#),
            ("second, then a rather long line", "second, then *"),
            (r#""1234" of 12345"#, "* of 12345"),
            (r#"no secret: hunter "on""#, r#"no secret: hunter "on""#),
        ] {
            assert_eq!(known.hide_in(text).replace(HIDDEN, "*"), expected);
        }
    }
}
