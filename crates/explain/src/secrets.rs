//! Decides what of a value or a route may be shown.
//!
//! Marks do not pass through a provider, so a text is also hidden if it repeats a secret from
//! anywhere in the plan.

use purlin_syntax::is_identifier;
use purlin_value::{Kind, Str, Value, go_quote};
use rustc_hash::FxHashSet;

use crate::facts::Evidence;
use crate::route::{Hop, pick};

/// A shorter secret would turn up inside other texts by chance, so it must be the whole text.
const MIN_CONTAINED: usize = 4;
/// The plan itself is the place for longer values.
const MAX_SHOWN: usize = 60;

#[derive(Default)]
pub(crate) struct Secrets {
    texts: FxHashSet<String>,
    /// Of secret maps; an object's names belong to its type. Many are common words, so one must be
    /// the whole text.
    keys: FxHashSet<Str>,
}

impl Secrets {
    pub(crate) fn of(Evidence { plan, config, .. }: Evidence<'_>) -> Self {
        let mut secrets = Self::default();
        for change in plan.changes.iter().chain(&plan.drift) {
            secrets.gather(&change.before, false);
            secrets.gather(&change.after, false);
        }
        for output in plan.outputs.values() {
            secrets.gather(&output.before, output.before_sensitive);
            secrets.gather(&output.after, output.after_sensitive);
        }
        for (name, value) in &plan.variables {
            let variable = config.root.module.variables.get(name);
            secrets.gather(value, variable.is_none_or(|variable| variable.sensitive));
        }
        secrets
    }

    fn gather(&mut self, value: &Value, is_secret: bool) {
        let is_secret = is_secret || value.is_marked();
        if let (Kind::Map(fields), true) = (value.kind(), is_secret) {
            self.keys.extend(fields.keys().iter().cloned());
        }
        match value.kind() {
            _ if !is_secret && value.deep_marks().is_empty() => {}
            Kind::String(text) => _ = self.texts.insert(text.trim().to_owned()),
            Kind::Number(number) => _ = self.texts.insert(number.to_string()),
            _ => value.children().iter().for_each(|child| self.gather(child, is_secret)),
        }
    }

    fn repeats(&self, text: &str) -> bool {
        let is_inside = |secret: &String| secret.len() >= MIN_CONTAINED && text.contains(secret);
        let is_whole = self.texts.contains(text.trim()) || self.keys.contains(text);
        !text.is_empty() && (is_whole || self.texts.iter().any(is_inside))
    }

    /// `"a" -> "b"`, if both are short enough. A secret on one side hides the other too.
    pub(crate) fn transition(&self, before: &Value, after: &Value) -> Option<String> {
        if self.is_secret(before) || self.is_secret(after) {
            return Some("(sensitive value)".into());
        }
        Some(format!("{} -> {}", literal(before)?, literal(after)?))
    }

    fn is_secret(&self, value: &Value) -> bool {
        match value.kind() {
            _ if !value.deep_marks().is_empty() => true,
            Kind::String(text) => self.repeats(text),
            Kind::Number(number) => self.repeats(&number.to_string()),
            _ => value.children().iter().any(|child| self.is_secret(child)),
        }
    }

    /// A route into an object as users would write it. It stops short of a secret's keys.
    pub(crate) fn route(&self, route: &[Hop], versions: [&Value; 2]) -> String {
        let mut text = String::new();
        for (at, hop) in route.iter().enumerate() {
            let holders = versions.map(|value| pick(value, &route[..at]));
            let is_hidden = holders.iter().any(Value::is_marked)
                || hop.key().is_some_and(|key| key.as_i64().is_none() && self.is_secret(key));
            let is_map = holders.iter().any(|holder| matches!(holder.kind(), Kind::Map(_)));
            match (hop.as_str(), hop.key().and_then(literal)) {
                (Some(name), _) if at == 0 => text.push_str(name),
                _ if is_hidden => break,
                (Some(name), _) if !is_map && is_identifier(name) => text.extend([".", name]),
                (_, key) => text.extend(["[", key.as_deref().unwrap_or("*"), "]"]),
            }
        }
        text
    }
}

fn literal(value: &Value) -> Option<String> {
    let mut text = String::new();
    match value.kind() {
        Kind::Unknown => text.push_str("(known after apply)"),
        Kind::Null => text.push_str("null"),
        Kind::Bool(value) => text = value.to_string(),
        Kind::Number(number) => text = number.to_string(),
        Kind::String(string) => go_quote(string, &mut text),
        _ => return None,
    }
    Some(text).filter(|text| text.chars().count() <= MAX_SHOWN)
}
