//! Paths in a repository, and the patterns that match them.

use std::cell::OnceCell;
use std::path::Path;

use globset::{Glob, GlobBuilder, GlobMatcher};
use purlin_syntax::Diagnostic;

pub(crate) const ROOT: &str = ".";

/// A folder's path in its shortest form, unless it could leave the checkout.
pub fn inside(dir: &str) -> Option<String> {
    let names: Vec<_> = dir.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    let short = if names.is_empty() { ROOT.to_owned() } else { names.join("/") };
    (!dir.is_empty() && !names.contains(&"..")).then_some(short)
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or(ROOT, |(parent, _)| parent)
}

pub(crate) fn is_pattern(dir: &str) -> bool {
    dir.contains(['*', '?', '['])
}

pub fn is_configuration(name: &str) -> bool {
    let name = name.strip_suffix(".json").unwrap_or(name);
    !name.starts_with('.') && (name.ends_with(".tf") || name.ends_with(".tofu"))
}

/// Whether a file of this name makes its folder a project of a pull request.
pub fn makes_a_project(name: &str) -> bool {
    is_configuration(name) || name == "terragrunt.hcl"
}

/// A pattern in which only `**` crosses a slash.
pub fn path_glob(pattern: &str) -> Result<GlobMatcher, Diagnostic> {
    checked_glob(pattern).map(|glob| glob.compile_matcher())
}

pub(crate) fn checked_glob(pattern: &str) -> Result<Glob, Diagnostic> {
    GlobBuilder::new(pattern).literal_separator(true).build().map_err(invalid_pattern)
}

pub fn invalid_pattern(error: globset::Error) -> Diagnostic {
    let detail = format!("\"{}\": {}.", error.glob().unwrap_or_default(), error.kind());
    Diagnostic::error("Invalid pattern").detail(detail)
}

/// A `when_modified` list. As in `.dockerignore`, the last pattern that matches a file or a folder
/// above it decides, and `!` excludes.
pub struct FilePatterns(Vec<Rule>);

struct Rule {
    includes: bool,
    pattern: String,
    /// Compiled only for a file that starts like the pattern: most projects never see one.
    glob: OnceCell<Option<GlobMatcher>>,
}

impl FilePatterns {
    /// The patterns are relative to `dir`. An invalid one matches nothing.
    pub fn new(dir: &str, patterns: &[String]) -> Self {
        let rule = |pattern: &String| {
            let pattern = pattern.trim();
            let (includes, pattern) =
                pattern.strip_prefix('!').map_or((true, pattern), |rest| (false, rest));
            Rule {
                includes,
                pattern: joined(&globset::escape(dir), pattern),
                glob: OnceCell::new(),
            }
        };
        Self(patterns.iter().map(rule).collect())
    }

    pub fn matches(&self, file: &Path) -> bool {
        self.0.iter().rfind(|rule| rule.matches(file)).is_some_and(|rule| rule.includes)
    }
}

impl Rule {
    fn matches(&self, file: &Path) -> bool {
        let plain = self.pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let compile = || path_glob(&self.pattern).ok();
        file.starts_with(plain.rsplit_once('/').map_or("", |(folder, _)| folder))
            && (self.glob.get_or_init(compile).as_ref())
                .is_some_and(|glob| file.ancestors().any(|path| glob.is_match(path)))
    }
}

/// Without `.`, and with `..` resolved as far as it can be.
fn joined(dir: &str, rest: &str) -> String {
    let mut names = Vec::new();
    for name in dir.split('/').chain(rest.split('/')).filter(|name| !matches!(*name, "" | ".")) {
        if name != ".." || names.pop_if(|last| *last != "..").is_none() {
            names.push(name);
        }
    }
    format!("{}{}", if dir.starts_with('/') { "/" } else { "" }, names.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_syntax_makes_a_project() {
        let names = ["a.tf", "a.tofu", "a.tf.json", "a.tofu.json", "terragrunt.hcl"];
        assert!(names.into_iter().all(makes_a_project));
        assert!(!["a.json", "a.tfvars", ".a.tf", "a.hcl"].into_iter().any(makes_a_project));
    }

    #[test]
    fn patterns_follow_dockerignore() {
        let check = |dir: &str, patterns: &[&str], file: &str| {
            let patterns = Vec::from_iter(patterns.iter().map(ToString::to_string));
            FilePatterns::new(dir, &patterns).matches(Path::new(file))
        };
        assert!(check(".", &["**/*.tf*"], "main.tf") && check(".", &["**/*.tf*"], "a/b.tfvars"));
        assert!(check("a", &["*.tf"], "a/main.tf") && !check("a", &["*.tf"], "a/b/main.tf"));
        assert!(!check("a", &["**/*.tf"], "ab/main.tf"));
        assert!(check("a/b", &["../../modules"], "modules/x/y.txt"));
        assert!(!check("a", &["../../*"], "main.tf"));
        assert!(!check("a", &["**/*", " !docs"], "a/docs/x.md"));
        assert!(check("a", &["**/*", "!docs", "docs/*.tf"], "a/docs/x.tf"));
        assert!(check("[a]", &["*.tf"], "[a]/x.tf") && !check("[a]", &["*.tf"], "a/x.tf"));
        assert!(check("/srv/a", &["../b/*"], "/srv/b/x"));
    }
}
