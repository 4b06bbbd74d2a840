//! Slash-separated paths as text. Nothing here looks at a file, so `..` undoes a symbolic link too.

/// The shortest equivalent path: no `.`, no doubled or trailing `/`, and `..` only at the start.
pub(crate) fn clean(path: &str) -> String {
    let joined = segments(path).join("/");
    match (path.starts_with('/'), joined.is_empty()) {
        (true, _) => format!("/{joined}"),
        (false, true) => ".".into(),
        (false, false) => joined,
    }
}

/// Appends `tail`, even if it is absolute, and cleans the result.
pub(crate) fn join(head: &str, tail: &str) -> String {
    clean(&format!("{}/{tail}", if head.is_empty() { "." } else { head }))
}

pub(crate) fn base_name(path: &str) -> &str {
    match path.trim_end_matches('/') {
        "" if path.is_empty() => ".",
        "" => "/",
        trimmed => trimmed.rsplit('/').next().unwrap_or(trimmed),
    }
}

pub(crate) fn dir_name(path: &str) -> String {
    clean(path.rfind('/').map_or("", |last| &path[..=last]))
}

/// The way from `base` to `target`, unless it depends on the names of folders above both.
pub(crate) fn relative(base: &str, target: &str) -> Option<String> {
    let (base, target) = (segments(base), segments(target));
    let shared = base.iter().zip(&target).take_while(|(a, b)| a == b).count();
    let climb = "../".repeat(base.len() - shared);
    (base.get(shared) != Some(&"..")).then(|| clean(&(climb + &target[shared..].join("/"))))
}

fn segments(path: &str) -> Vec<&str> {
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." if kept.last().is_some_and(|last| *last != "..") => kept.truncate(kept.len() - 1),
            ".." if path.starts_with('/') => {}
            _ => kept.push(segment),
        }
    }
    kept
}
