//! Version numbers, and the constraints that choose among them.
//!
//! One syntax has two readings: OpenTofu matches providers by one set of rules, and modules and
//! `required_version` by another. They differ for prereleases and for `~> 1`.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::str::FromStr;

/// A version such as `1.2.3-beta.1+linux`. Build text breaks ties in its order, and is otherwise ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    pub prerelease: String,
    pub build: String,
}

/// Why a text is not a version or a constraint, as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct VersionError(String);

impl Version {
    pub fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self { major, minor, patch, ..Self::default() }
    }

    pub fn is_prerelease(&self) -> bool {
        !self.prerelease.is_empty()
    }

    fn numbers(&self) -> [u64; 3] {
        [self.major, self.minor, self.patch]
    }

    fn precedence(&self, other: &Self) -> Ordering {
        fn words(text: &str) -> impl Iterator<Item = Result<u64, &str>> {
            text.split('.').map(|word| word.parse().map_err(|_| word))
        }
        (self.numbers(), !self.is_prerelease())
            .cmp(&(other.numbers(), !other.is_prerelease()))
            .then_with(|| words(&self.prerelease).cmp(words(&other.prerelease)))
    }

    /// Also returns how many numbers were written.
    fn parse(text: &str) -> Option<(Self, usize)> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) =
            text.split_once('+').map_or((text, None), |(text, build)| (text, Some(build)));
        let (digits, rest) = text
            .split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let prerelease = (!rest.is_empty()).then(|| rest.strip_prefix('-').unwrap_or(rest));
        let is_word = |word: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-~".contains(c))
        };
        let numbers: Vec<u64> =
            digits.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        if numbers.len() > 3
            || !prerelease.iter().chain(&build).all(|part| part.split('.').all(is_word))
        {
            return None;
        }
        let [major, minor, patch] = [0, 1, 2].map(|index| numbers.get(index).copied().unwrap_or(0));
        let (prerelease, build) =
            (prerelease.unwrap_or("").to_owned(), build.unwrap_or("").to_owned());
        Some((Self { major, minor, patch, prerelease, build }, numbers.len()))
    }
}

/// Accepts a leading `v`, and takes missing numbers as zero.
impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let (version, _) = Self::parse(text)
            .ok_or_else(|| VersionError(format!("\"{text}\" is not a version such as 1.2.3.")))?;
        Ok(version)
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.precedence(other)
            .then_with(|| (&self.build, &self.prerelease).cmp(&(&other.build, &other.prerelease)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}{}", self.major, self.minor, self.patch, suffix(self))
    }
}

fn suffix(version: &Version) -> String {
    let part = |sign: char, text: &str| {
        if text.is_empty() { String::new() } else { format!("{sign}{text}") }
    };
    part('-', &version.prerelease) + &part('+', &version.build)
}

/// Conditions that a version must all meet: `>= 1.2, < 2.0`. The default has none.
///
/// Shows in the lock file's form: sorted, without repeats, and with versions written in full.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints(Vec<Clause>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Clause {
    operator: Operator,
    version: Version,
    /// How many of the version's numbers were written.
    numbers: usize,
    text: String,
}

/// In the lock file's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Operator {
    Greater,
    AtLeast,
    Equal,
    Near,
    AtMost,
    Less,
    Not,
}

const OPERATORS: [(&str, Operator); 7] = [
    (">=", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("~>", Operator::Near),
    ("!=", Operator::Not),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("=", Operator::Equal),
];

impl Constraints {
    pub fn exactly(version: Version) -> Self {
        Self(vec![Clause {
            operator: Operator::Equal,
            text: version.to_string(),
            version,
            numbers: 3,
        }])
    }

    /// Reads a provider's constraints, which may be empty and take no `v` prefix.
    pub fn parse_provider(text: &str) -> Result<Self, VersionError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let constraints: Self = text.parse()?;
        for clause in &constraints.0 {
            let (_, rest) = split_operator(clause.text.trim());
            let version = rest.strip_prefix(' ').unwrap_or(rest);
            let after_numbers =
                version.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            if !matches!(after_numbers.chars().next(), None | Some('-' | '+')) {
                return Err(VersionError(format!(
                    "\"{}\" is not valid for a provider: write it as \"{clause}\".",
                    clause.text.trim()
                )));
            }
        }
        Ok(constraints)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the conditions of `other`.
    pub fn merge(&mut self, other: &Self) {
        for clause in &other.0 {
            if !self.0.contains(clause) {
                self.0.push(clause.clone());
            }
        }
    }

    /// Whether a provider's version is acceptable. A prerelease must be asked for exactly.
    pub fn allows_provider(&self, version: &Version) -> bool {
        let meets = |clause: &Clause| match clause.operator {
            Operator::Equal => *version == clause.version,
            Operator::Not => *version != clause.version,
            _ => clause.compares(version, clause.numbers.max(2) - 1),
        };
        self.0.iter().all(meets) && (!version.is_prerelease() || self.pins(version))
    }

    /// Whether an installed module's version, or OpenTofu's own, is acceptable.
    pub fn allows(&self, version: &Version) -> bool {
        self.0.iter().all(|clause| {
            let bound = &clause.version;
            let comparable = match clause.operator {
                Operator::Equal | Operator::Not => true,
                _ if version.is_prerelease() => {
                    bound.is_prerelease() && bound.numbers() == version.numbers()
                }
                Operator::Near => !bound.is_prerelease(),
                _ => true,
            };
            comparable && clause.compares(version, clause.numbers - 1)
        })
    }

    /// Whether a module's version may be chosen from a registry. A prerelease must be asked for exactly.
    pub fn allows_module(&self, version: &Version) -> bool {
        self.allows(version) && (!version.is_prerelease() || self.pins(version))
    }

    pub fn mentions_prerelease(&self) -> bool {
        self.0.iter().any(|clause| clause.version.is_prerelease())
    }

    /// The text that was parsed.
    pub fn as_written(&self) -> String {
        self.0.iter().map(|clause| clause.text.as_str()).collect::<Vec<_>>().join(",")
    }

    fn pins(&self, version: &Version) -> bool {
        self.0.iter().any(|clause| {
            clause.operator == Operator::Equal && clause.version.precedence(version).is_eq()
        })
    }
}

impl Clause {
    /// `fixed` is how many leading numbers `~>` holds still.
    fn compares(&self, version: &Version, fixed: usize) -> bool {
        let order = version.precedence(&self.version);
        match self.operator {
            Operator::Greater => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::Equal => order.is_eq(),
            Operator::Near => {
                order.is_ge() && version.numbers()[..fixed] == self.version.numbers()[..fixed]
            }
            Operator::AtMost => order.is_le(),
            Operator::Less => order.is_lt(),
            Operator::Not => order.is_ne(),
        }
    }

    fn is_short_near(&self) -> bool {
        self.operator == Operator::Near && self.numbers < 3
    }
}

fn split_operator(text: &str) -> (Operator, &str) {
    let found =
        OPERATORS.iter().find_map(|(sign, operator)| Some((*operator, text.strip_prefix(sign)?)));
    found.unwrap_or((Operator::Equal, text))
}

/// Reads the constraints of a module or of `required_version`.
impl FromStr for Constraints {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let clause = |text: &str| {
            let (operator, rest) = split_operator(text.trim());
            let (version, numbers) = Version::parse(rest.trim_start()).ok_or_else(|| {
                VersionError(format!(
                    "\"{}\" is not a version constraint such as \">= 1.2.0\" or \"~> 1.2\".",
                    text.trim()
                ))
            })?;
            Ok(Clause { operator, version, numbers, text: text.to_owned() })
        };
        text.split(',').map(clause).collect::<Result<_, _>>().map(Self)
    }
}

impl Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((sign, _)) =
            OPERATORS.iter().find(|(sign, operator)| *operator == self.operator && *sign != "=")
        {
            write!(f, "{sign} ")?;
        }
        if self.is_short_near() {
            return write!(
                f,
                "{}.{}{}",
                self.version.major,
                self.version.minor,
                suffix(&self.version)
            );
        }
        self.version.fmt(f)
    }
}

impl Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut clauses: Vec<&Clause> = self.0.iter().collect();
        clauses.sort_by_key(|&clause| (&clause.version, clause.operator, clause.is_short_near()));
        let mut texts: Vec<String> = clauses.iter().map(ToString::to_string).collect();
        texts.dedup();
        f.write_str(&texts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_by_precedence() {
        let sorted = [
            "0.9",
            "1.0.0-alpha",
            "1.0.0-alpha.2",
            "1.0.0-alpha.10",
            "1.0.0-alpha.b",
            "v1",
            "1.0.0+b",
            "1.10",
        ];
        let versions = sorted.map(|text| text.parse::<Version>().unwrap());
        assert!(versions.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn the_two_readings() {
        // Constraints, version, allowed for a provider, allowed for an installed module.
        for (constraints, version, provider, module) in [
            ("~> 1.2", "1.9.0", true, true),
            ("~> 1.2", "2.0.0", false, false),
            ("~> 1.2.3", "1.2.9", true, true),
            ("~> 1.2.3", "1.3.0", false, false),
            ("~> 1", "2.0.0", false, true),
            (">= 1, != 1.5", "1.5.0", false, false),
            (">= 1", "2.0.0-rc1", false, false),
            (">= 2.0.0-rc1", "2.0.0-rc2", false, true),
            ("~> 2.0.0-rc1", "2.0.1", true, false),
            ("2.0.0-rc1", "2.0.0-rc1", true, true),
            (">= 1, 2.0.0-rc1", "2.0.0-rc1", true, false),
            ("1.0.0", "1.0.0+b", false, true),
        ] {
            let (parsed, version) =
                (constraints.parse::<Constraints>().unwrap(), version.parse().unwrap());
            assert_eq!(
                (parsed.allows_provider(&version), parsed.allows(&version)),
                (provider, module),
                "{constraints}"
            );
        }
    }

    #[test]
    fn lock_file_text_is_normalised() {
        let mut constraints = Constraints::parse_provider("<4,~> 3, >=3.0.0 ,= 3.1").unwrap();
        constraints.merge(&Constraints::parse_provider(">= 3, ~> 3.0.0, != 3.0.1").unwrap());
        assert_eq!(constraints.to_string(), ">= 3.0.0, ~> 3.0.0, ~> 3.0, != 3.0.1, 3.1.0, < 4.0.0");
    }

    #[test]
    fn bad_constraints_are_refused() {
        for text in ["", "1.x", "=> 1", ">= 1 < 2", "1,", "^1", "1.2.3-", "99999999999999999999"] {
            assert!(text.parse::<Constraints>().is_err(), "{text}");
        }
        for text in ["v1.2", ">=  1.2", "1.2rc1"] {
            assert!(
                text.parse::<Constraints>().is_ok() && Constraints::parse_provider(text).is_err(),
                "{text}"
            );
        }
    }
}
