//! The methods of a `provider_installation` block: where providers come from, and which ones.

use std::path::{Path, PathBuf};

use purlin_model::ProviderAddr;
use purlin_syntax::nearest_name;

use super::syntax::{Item, Mistake};

#[derive(Clone, Debug)]
pub(crate) struct Method {
    pub location: Location,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    FilesystemMirror(PathBuf),
    /// The provider's own registry.
    Direct,
    /// The same, but only for providers that no implied mirror holds.
    ImpliedDirect,
    NetworkMirror,
    OciMirror,
}

impl Method {
    pub(crate) fn for_all(location: Location) -> Self {
        Self { location, include: Vec::new(), exclude: Vec::new() }
    }

    pub(super) fn decode(block: &Item, body: &[Item], cwd: &Path) -> Result<Self, Mistake> {
        let get = |name: &str| body.iter().find(|item| item.name == name);
        let required = |name: &str| {
            let missing = || block.mistake(format!("A {} block needs \"{name}\".", block.name));
            get(name).ok_or_else(missing)?.text()
        };
        let location = match block.name.as_str() {
            "direct" => Location::Direct,
            "filesystem_mirror" => Location::FilesystemMirror(cwd.join(required("path")?)),
            "network_mirror" => required("url").map(|_| Location::NetworkMirror)?,
            "oci_mirror" => required("repository_template").map(|_| Location::OciMirror)?,
            other => {
                let known = [
                    "direct",
                    "filesystem_mirror",
                    "network_mirror",
                    "oci_mirror",
                    "dev_overrides",
                ];
                let hint = nearest_name(other, known)
                    .map_or_else(String::new, |name| format!(" Did you mean \"{name}\"?"));
                return Err(
                    block.mistake(format!("\"{other}\" is not an installation method.{hint}"))
                );
            }
        };
        let patterns = |name| get(name).map_or(Ok(Vec::new()), Pattern::decode_list);
        Ok(Self { location, include: patterns("include")?, exclude: patterns("exclude")? })
    }

    pub(crate) fn covers(&self, provider: &ProviderAddr) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(provider));
        !any(&self.exclude) && (self.include.is_empty() || any(&self.include))
    }
}

/// A host, a namespace and a name, of which the last ones may be `*`.
#[derive(Clone, Debug)]
struct Pattern([String; 3]);

impl Pattern {
    fn decode_list(item: &Item) -> Result<Vec<Self>, Mistake> {
        let invalid = |text| {
            item.mistake(format!(
                "\"{text}\" is not a provider pattern such as \"hashicorp/aws\", \"hashicorp/*\" or \"example.com/*/*\"."
            ))
        };
        item.texts()?
            .into_iter()
            .map(|text| Self::parse(text).ok_or_else(|| invalid(text)))
            .collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let parts = match text.split('/').collect::<Vec<_>>()[..] {
            [namespace, name] => [ProviderAddr::DEFAULT_HOST, namespace, name],
            [host, namespace, name] => [host.strip_suffix(":443").unwrap_or(host), namespace, name],
            _ => return None,
        };
        let example = parts.map(|part| if part == "*" { "any" } else { part }).join("/");
        (parts.is_sorted_by_key(|part| *part == "*") && example.parse::<ProviderAddr>().is_ok())
            .then(|| Self(parts.map(str::to_owned)))
    }

    fn matches(&self, provider: &ProviderAddr) -> bool {
        let parts = [&provider.host, &provider.namespace, &provider.name];
        self.0.iter().zip(parts).all(|(pattern, part)| pattern == "*" || **pattern == **part)
    }
}
