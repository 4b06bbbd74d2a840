//! `machine_mount`: a line of `/etc/fstab`, and the mount itself.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Change, Job, Resource, required_unless_absent};
use crate::arguments::{Argument, Role::*, Rule, is_line};
use crate::failure::Outcome;
use crate::files::{self, Lines, Permissions, path_of};
use crate::host::{Host, Stage, quote, quote_all};
use crate::object::Object;

const FSTAB: &str = "/etc/fstab";
const COLUMNS: [&str; 4] = ["source", "path", "fstype", "options"];
/// The options that the kernel reports as they were given, so that a remount by hand shows. Each
/// has its opposite.
const VISIBLE_OPTIONS: [[&str; 2]; 4] =
    [READ_ONLY, ["noexec", "exec"], ["nosuid", "suid"], ["nodev", "dev"]];
const READ_ONLY: [&str; 2] = ["ro", "rw"];

const FIELD: Rule = Rule::Custom(
    |text| is_line(text) && text.starts_with(|c| c != '#'),
    "one line that is not empty or a comment",
);

const ARGUMENTS: &[Argument] = &[
    files::PATH,
    Argument::text("source", FIELD, Optional, "The device, share or directory."),
    Argument::text("fstype", FIELD, DefaultText("auto"), "The type of the file system."),
    Argument::text("options", FIELD, DefaultText("defaults"), "Separated by commas."),
    Argument::text(
        "state",
        Rule::OneOf(&["mounted", "unmounted", "absent"]),
        DefaultText("mounted"),
        "With \"unmounted\", it is only in fstab.",
    ),
];

pub(super) struct Mount;

/// The first four columns of a line of fstab, or of the kernel's table.
type Entry = [String; 4];

#[async_trait]
impl Resource for Mount {
    fn name(&self) -> &'static str {
        "machine_mount"
    }

    fn arguments(&self) -> &'static [Argument] {
        ARGUMENTS
    }

    fn check(&self, config: &Object) -> Outcome {
        required_unless_absent(config, "source")
    }

    async fn read(&self, host: &Arc<Host>, object: &mut Object) -> Outcome<bool> {
        let (fstab, mounted) = tokio::try_join!(Lines::read(host, FSTAB), mounted(host, object))?;
        let listed = fstab.lines.iter().find_map(|line| entry_at(line, path_of(object)));
        let Some(mut entry) = listed.clone().filter(|_| !object.notes.absent) else {
            return Ok(object.notes.absent && (listed.is_some() || mounted.is_some()));
        };
        if let Some(live) = mounted.as_ref().filter(|live| !has_options(live, &entry)) {
            entry[3] = live[3].clone();
        }
        for (name, value) in COLUMNS.into_iter().zip(entry).filter(|(name, _)| *name != "path") {
            object.set(name, value);
        }
        object.set("state", if mounted.is_some() { "mounted" } else { "unmounted" });
        Ok(true)
    }

    /// Mounts first: a line in fstab that does not work can stop the next boot.
    async fn converge(&self, _: &mut Job, host: &Arc<Host>, change: &mut Change) -> Outcome {
        let _turn = host.edits.lock().await;
        let (planned, path) = (&*change.planned, path_of(change.config));
        let wanted = COLUMNS
            .map(|name| if name == "path" { path } else { planned.required(name) }.to_owned());
        let (mut fstab, live) = tokio::try_join!(Lines::read(host, FSTAB), mounted(host, planned))?;
        let place = fstab.lines.iter().position(|line| entry_at(line, path).is_some());
        let listed = place.and_then(|place| entry_at(&fstab.lines[place], path));

        let [source, _, fstype, options] = &wanted;
        let umount = format!("umount -- {}", quote(path));
        let mount = [
            make_mount_point(&wanted),
            format!("mount {}", quote_all(["-t", fstype, "-o", options, "--", source, path])),
        ];
        let is_wanted = planned.text("state") == Some("mounted");
        let steps = match (live, is_wanted) {
            (None, false) => Vec::new(),
            (None, true) => mount.into(),
            (Some(_), false) => vec![umount],
            (Some(live), true) => match &listed {
                // If only fstab was edited, what is mounted is right.
                Some(listed)
                    if listed[..3] != wanted[..3] && (&live[0], &live[2]) != (source, fstype) =>
                {
                    [umount].into_iter().chain(mount).collect()
                }
                Some(listed) if *listed == wanted && has_options(&live, &wanted) => Vec::new(),
                None if !could_be(host, &live, &wanted).await? => {
                    let cause = format!("{} ({}) is mounted there already.", live[0], live[2]);
                    return Err(host.cannot("mount", &cause).at("path"));
                }
                // With source and path both given, mount keeps none of the old options.
                _ => {
                    let options = format!("remount,{options}");
                    vec![format!("mount {}", quote_all(["-o", &options, "--", source, path]))]
                }
            },
        };
        host.change(&steps, "mount").await?;
        if is_wanted && has_option(&wanted, "nofail") && mounted(host, planned).await?.is_none() {
            let cause = "Nothing was mounted. With nofail, mount passes over a missing source.";
            return Err(host.cannot("mount", cause).at("source"));
        }

        if listed.as_ref() != Some(&wanted) {
            let old = place.map(|place| String::from_utf8_lossy(&fstab.lines[place]).into_owned());
            let rest = Vec::from_iter(old.iter().flat_map(|it| it.split_whitespace().skip(4)));
            let rest = if rest.is_empty() { "0 0".to_owned() } else { rest.join(" ") };
            let line = format!("{} {rest}", wanted.map(|field| escape(&field)).join(" "));
            fstab.lines.retain(|line| entry_at(line, path).is_none());
            fstab.lines.insert(place.unwrap_or(fstab.lines.len()), line.into());
            save(host, fstab).await?;
        }
        Ok(())
    }

    async fn remove(&self, _: &mut Job, host: &Arc<Host>, object: &Object) -> Outcome {
        let _turn = host.edits.lock().await;
        if mounted(host, object).await?.is_some() {
            host.change(&[format!("umount -- {}", quote(path_of(object)))], "unmount").await?;
        }
        let mut fstab = Lines::read(host, FSTAB).await?;
        let count = fstab.lines.len();
        fstab.lines.retain(|line| entry_at(line, path_of(object)).is_none());
        if fstab.lines.len() < count { save(host, fstab).await } else { Ok(()) }
    }
}

/// A file can be bound only onto a file.
fn make_mount_point(entry: &Entry) -> String {
    let [source, path, parent] = [&*entry[0], &*entry[1], files::parent(&entry[1])].map(quote);
    let directory = format!("mkdir -p -- {path}");
    if !is_bind(entry) {
        return directory;
    }
    let file = format!("mkdir -p -- {parent} && {{ [ -e {path} ] || touch -- {path}; }}");
    format!("if [ -e {source} ] && [ ! -d {source} ]; then {file}; else {directory}; fi")
}

/// Until it is reloaded, systemd goes by the old lines, and mounts or unmounts as they say.
async fn save(host: &Arc<Host>, fstab: Lines) -> Outcome {
    fstab.save(host, Permissions::default()).await?;
    let reload = "[ ! -d /run/systemd/system ] || systemctl daemon-reload";
    host.change(&[reload.into()], "reload systemd").await
}

/// The topmost mount at the object's path, which the kernel lists without symlinks.
async fn mounted(host: &Arc<Host>, object: &Object) -> Outcome<Option<Entry>> {
    const GOAL: &str = "list mounts";
    let real = host.look(format!("readlink -m -- {}", quote(path_of(object))), GOAL);
    let (real, table) = tokio::try_join!(real, host.look("cat /proc/self/mounts".into(), GOAL))?;
    let real = real.strip_suffix('\n').unwrap_or(&real);
    Ok(table.lines().rev().find_map(|line| entry_at(line.as_bytes(), real)))
}

fn entry_at(line: &[u8], path: &str) -> Option<Entry> {
    let line = String::from_utf8_lossy(line);
    let mut fields = line.split_ascii_whitespace().map(unescape);
    let (source, point, fstype) = (fields.next()?, fields.next()?, fields.next()?);
    let is_here = point.trim_end_matches('/') == path.trim_end_matches('/');
    let options = fields.next().unwrap_or_else(|| "defaults".into());
    (is_here && !source.starts_with('#')).then(|| [source, path.to_owned(), fstype, options])
}

fn has_option(entry: &Entry, option: &str) -> bool {
    entry[3].split(',').any(|it| it == option)
}

fn is_bind(entry: &Entry) -> bool {
    has_option(entry, "bind") || has_option(entry, "rbind")
}

/// Whether an option is on, if the entry has it or its opposite. The last one counts.
fn setting(entry: &Entry, pair: [&str; 2]) -> Option<bool> {
    entry[3].rsplit(',').find(|it| pair.contains(it)).map(|it| it == pair[0])
}

fn has_options(live: &Entry, listed: &Entry) -> bool {
    let is_on = |entry: &Entry, pair| setting(entry, pair) == Some(true);
    let may_be_read_only = ["iso9660", "squashfs", "erofs"].contains(&&*live[2])
        // Unless told otherwise, a bind mount is as read-only as its source.
        || setting(listed, READ_ONLY).unwrap_or_else(|| is_bind(listed));
    VISIBLE_OPTIONS.into_iter().all(|pair| !is_on(listed, pair) || is_on(live, pair))
        && (!is_on(live, READ_ONLY) || may_be_read_only)
}

/// Whether a mount that fstab lacks can be the wanted one. Devices have too many names to compare.
async fn could_be(host: &Arc<Host>, live: &Entry, wanted: &Entry) -> Outcome<bool> {
    if is_bind(wanted) {
        let test = format!("[ {} -ef {} ]", quote(&wanted[0]), quote(&wanted[1]));
        return Ok(host.script(Stage::Look, test).await?.status == 0);
    }
    Ok(wanted[2].split(',').any(|fstype| {
        ["auto", "none"].contains(&fstype)
            || fstype.starts_with("fuse")
            || live[2].starts_with(fstype)
    }))
}

const ESCAPES: [(&str, &str); 4] =
    [("\\", r"\134"), (" ", r"\040"), ("\t", r"\011"), ("\n", r"\012")];

fn escape(field: &str) -> String {
    ESCAPES.iter().fold(field.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
}

/// Any byte may be written in octal, and the kernel does that to a `#` too.
fn unescape(field: &str) -> String {
    let mut pieces = field.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let digits = piece.get(..3).filter(|it| !it.starts_with('+'));
        let (byte, rest) = match digits.and_then(|it| u8::from_str_radix(it, 8).ok()) {
            Some(byte) => (byte, &piece[3..]),
            None => (b'\\', piece),
        };
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_survives_fstab() {
        let path = "/mnt/a b\\040\tc\n";
        let line = format!("tmpfs {}/\ttmpfs", escape(path));
        let entry = ["tmpfs", path, "tmpfs", "defaults"].map(str::to_owned);
        assert_eq!(entry_at(line.as_bytes(), path), Some(entry));
        assert_eq!(entry_at(format!("#{line}").as_bytes(), path), None);
    }

    #[test]
    fn every_octal_escape_is_read() {
        assert_eq!(unescape(r"sshfs\043a\303\251\134040\9\"), r"sshfs#aé\040\9\");
    }

    #[test]
    fn options_are_compared_as_mount_reads_them() {
        let entry = |options| ["a", "/b", "ext4", options].map(str::to_owned);
        for (live, listed, is_same) in [
            ("rw,nodev", "ro,noexec,nodev,exec,rw", true),
            ("rw", "rw,ro", false),
            ("ro", "ro,rw", false),
            ("rw", "exec,noexec", false),
            ("ro", "defaults", false),
            ("ro", "bind", true),
            ("ro", "bind,rw", false),
        ] {
            assert_eq!(has_options(&entry(live), &entry(listed)), is_same, "{live} for {listed}");
        }
    }
}
