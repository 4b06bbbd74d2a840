//! Keeps a path one word of a remote command line.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Platform {
    Unix,
    Windows,
}

impl Platform {
    /// `None` if the platform's shell would interpret the word however it is quoted.
    pub(crate) fn quote(self, word: &str) -> Option<String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:".contains(c);
        match self {
            _ if !word.is_empty() && word.chars().all(is_plain) => Some(word.into()),
            Self::Unix if word.contains('\0') => None,
            Self::Unix => Some(format!("'{}'", word.replace('\'', r"'\''"))),
            Self::Windows if word.contains(['"', '\0', '\n', '\r']) => None,
            Self::Windows => {
                // Only backslashes before a quote need doubling.
                let trailing = &word[word.trim_end_matches('\\').len()..];
                Some(format!("\"{word}{trailing}\""))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Platform::{Unix, Windows};

    #[test]
    fn words_stay_words() {
        for (platform, word, expected) in [
            (Unix, "/tmp/a_1.sh", Some("/tmp/a_1.sh")),
            (Unix, "it's $HOME", Some(r"'it'\''s $HOME'")),
            (Windows, "C:/temp/a.cmd", Some("C:/temp/a.cmd")),
            (Windows, r"C:\a & b\", Some(r#""C:\a & b\\""#)),
            (Windows, "a\" & b", None),
        ] {
            assert_eq!(platform.quote(word).as_deref(), expected);
        }
    }
}
