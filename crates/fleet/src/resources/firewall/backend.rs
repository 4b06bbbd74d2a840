//! Reads and edits Purlin's chain in iptables or nftables.

use std::sync::Arc;

use ipnet::IpNet;

use super::{Filter, parse_ports, parse_source};
use crate::failure::Outcome;
use crate::host::{Host, Stage, print, quote};
use crate::object::Object;
use crate::resources::first_program;

const GOAL: &str = "read the firewall";
/// Each action's name, then iptables' and nftables'.
const ACTIONS: [[&str; 3]; 3] =
    [["allow", "ACCEPT", "accept"], ["deny", "DROP", "drop"], ["reject", "REJECT", "reject"]];
/// Rules are made and removed in any order, so a refusal must not cut the connection that is yet to
/// bring the exception to it. It matches only the packet that opens one.
const IPTABLES_OPENING: &str = " --tcp-flags SYN,ACK SYN";
const NFT_OPENING: &str = " tcp flags & (syn | ack) == syn";
/// iptables does not list a source that covers a whole version of IP, so the comment holds it,
/// after a sign that no name has.
const BEFORE_SOURCE: char = '#';
const NFT_CHAIN: &str = "inet purlin input";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Backend {
    Iptables,
    Nftables,
}

pub(super) struct Chain {
    /// `iptables`, `ip6tables` or `nft`.
    program: &'static str,
    exists: bool,
    /// Whether traffic goes through it.
    is_hooked: bool,
    entries: Vec<Entry>,
}

pub(super) struct Entry {
    name: String,
    /// `None` for a rule that Purlin could not have written.
    pub(super) filter: Option<Filter>,
    /// Its number for iptables, and its handle for nftables.
    handle: usize,
}

impl Backend {
    /// `None` if the host lacks it.
    pub(super) async fn of(host: &Arc<Host>, object: &Object) -> Outcome<Option<Self>> {
        let programs: &[_] = match object.text("backend") {
            Some("iptables") => &["iptables"],
            Some(_) => &["nft"],
            None => &["iptables", "nft"],
        };
        let found = first_program(host, programs).await?;
        Ok(found.map(|name| if name == "nft" { Self::Nftables } else { Self::Iptables }))
    }

    pub(super) fn name(self) -> &'static str {
        if self == Self::Iptables { "iptables" } else { "nftables" }
    }

    pub(super) async fn chains(self, host: &Arc<Host>) -> Outcome<Vec<Chain>> {
        if self == Self::Nftables {
            let answer =
                host.script(Stage::Look, format!("nft -an list chain {NFT_CHAIN}")).await?;
            let is_missing = answer.text().contains("No such file or directory");
            let text = if is_missing { String::new() } else { host.expect(answer, GOAL)?.text() };
            return Ok(vec![Chain::of_nftables(&text)]);
        }
        let six =
            "[ ! -e /proc/net/if_inet6 ] || ! command -v ip6tables >/dev/null || ip6tables -w -S";
        let (four, six) = tokio::try_join!(
            host.look("iptables -w -S".into(), GOAL),
            host.look(six.into(), GOAL)
        )?;
        let six = (!six.is_empty()).then(|| Chain::of_iptables("ip6tables", &six));
        Ok([Chain::of_iptables("iptables", &four)].into_iter().chain(six).collect())
    }
}

impl Chain {
    fn of_iptables(program: &'static str, text: &str) -> Self {
        let rules = text.lines().filter_map(|line| line.strip_prefix("-A PURLIN ")).zip(1..);
        let entry = |(rule, handle)| {
            let (comment, rest) = split_comment(rule, "-m comment --comment ");
            let (name, unlisted) = comment.split_once(BEFORE_SOURCE).unwrap_or((&comment, ""));
            let rest = rest.replace(IPTABLES_OPENING, "");
            let known = ["-s", "-p", "-m", "--dport", "-j", "--reject-with"];
            let words: Vec<_> = rest.split_whitespace().collect();
            let after =
                |flag| words.chunks_exact(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
            let filter = || {
                Some(Filter {
                    ports: parse_ports(after("--dport")?)?,
                    protocol: after("-p")?.to_owned(),
                    action: ACTIONS.iter().find(|it| Some(it[1]) == after("-j"))?[0].to_owned(),
                    from: parse_source(after("-s").unwrap_or(unlisted)),
                })
            };
            let is_plain = words.chunks(2).all(|pair| known.contains(&pair[0]));
            Entry { name: name.to_owned(), filter: filter().filter(|_| is_plain), handle }
        };
        let has = |wanted| text.lines().any(|line| line == wanted);
        let (exists, is_hooked) = (has("-N PURLIN"), has("-A INPUT -j PURLIN"));
        Self { program, exists, is_hooked, entries: rules.map(entry).collect() }
    }

    fn of_nftables(text: &str) -> Self {
        let entry = |line: &str| {
            let (rule, handle) = line.trim().rsplit_once(" # handle ")?;
            let (name, rest) = split_comment(rule, "comment ");
            let words: Vec<_> = rest.split_whitespace().collect();
            let (from, words) = match &words[..] {
                ["ip" | "ip6", "saddr", from, rest @ ..] => (parse_source(from), rest),
                all => (None, all),
            };
            let filter = || {
                let [protocol, "dport", ports, rest @ ..] = words else { return None };
                let named = |word: &&str| ACTIONS.iter().find(|it| it[2] == *word);
                // Each version of nft prints the flags in its own way.
                let action = match rest {
                    ["tcp", "flags", rest @ ..] => rest.iter().find_map(named),
                    _ => named(rest.first()?),
                };
                let action = action?[0].to_owned();
                Some(Filter {
                    ports: parse_ports(ports)?,
                    protocol: (*protocol).into(),
                    action,
                    from,
                })
            };
            let entry = Entry { name, filter: filter(), handle: handle.parse().ok()? };
            (!rule.ends_with('{')).then_some(entry)
        };
        let (exists, entries) = (!text.is_empty(), text.lines().filter_map(entry).collect());
        Self { program: "nft", exists, is_hooked: exists, entries }
    }

    pub(super) fn named<'a>(&'a self, name: &'a str) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.entries.iter().filter(move |entry| entry.name == name)
    }

    /// Whether the rule is for this chain's version of IP.
    pub(super) fn takes(&self, filter: &Filter) -> bool {
        !matches!(
            (self.program, filter.from),
            ("iptables", Some(IpNet::V6(_))) | ("ip6tables", Some(IpNet::V4(_)))
        )
    }

    pub(super) fn is_settled(&self, name: &str, wanted: Option<&Filter>) -> bool {
        let wanted = wanted.filter(|filter| self.takes(filter));
        let found = self.named(name).map(|entry| entry.filter.as_ref());
        found.eq(wanted.map(Some)) && (wanted.is_none() || self.is_hooked)
    }

    /// The commands that settle the name. The new rule is there before the old one goes.
    pub(super) fn edit(&self, name: &str, wanted: Option<&Filter>) -> Vec<String> {
        let wanted = wanted.filter(|filter| self.takes(filter));
        let is_later = |entry: &&Entry| {
            entry.filter.as_ref().zip(wanted).is_some_and(|(it, new)| it.rank() > new.rank())
        };
        let next = self.entries.iter().find(is_later).map(|entry| entry.handle);
        let old = self.named(name).rev().map(|entry| entry.handle);
        if self.program == "nft" {
            let mut lines = Vec::new();
            if let Some(filter) = wanted {
                lines.push("add table inet purlin".to_owned());
                lines.push(format!(
                    "add chain {NFT_CHAIN} {{ type filter hook input priority 0; }}"
                ));
                let rule = nft_rule(name, filter);
                lines.push(match next {
                    Some(next) => format!("insert rule {NFT_CHAIN} position {next} {rule}"),
                    None => format!("add rule {NFT_CHAIN} {rule}"),
                });
            }
            lines.extend(old.map(|handle| format!("delete rule {NFT_CHAIN} handle {handle}")));
            return vec![format!("{} | nft -f -", print((lines.join("\n") + "\n").as_bytes()))];
        }
        let (mut steps, place) = (Vec::new(), next.unwrap_or(self.entries.len() + 1));
        if let Some(filter) = wanted {
            steps.extend((!self.exists).then(|| "-N PURLIN".to_owned()));
            steps.push(format!("-I PURLIN {place} {}", iptables_rule(name, filter)));
            steps.extend((!self.is_hooked).then(|| "-I INPUT -j PURLIN".to_owned()));
        }
        let shifted = old.map(|number| number + usize::from(wanted.is_some() && number >= place));
        steps.extend(shifted.map(|number| format!("-D PURLIN {number}")));
        steps.into_iter().map(|step| format!("{} -w {step}", self.program)).collect()
    }
}

/// A rule's comment, quoted or not, and the rest of the rule.
fn split_comment(rule: &str, label: &str) -> (String, String) {
    let Some((before, comment)) = rule.split_once(label) else {
        return (String::new(), rule.into());
    };
    let split = match comment.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"'),
        None => comment.split_once(' '),
    };
    let (name, after) = split.unwrap_or((comment, ""));
    (name.to_owned(), format!("{before} {after}"))
}

fn action(filter: &Filter, column: usize) -> &'static str {
    ACTIONS.iter().find(|names| names[0] == filter.action).map_or("", |names| names[column])
}

fn iptables_rule(name: &str, filter: &Filter) -> String {
    let from = filter.from.map(|from| format!("-s {from} ")).unwrap_or_default();
    let comment = match filter.from.filter(|from| from.prefix_len() == 0) {
        Some(all) => quote(&format!("{name}{BEFORE_SOURCE}{all}")),
        None => quote(name),
    };
    let (protocol, ports) = (quote(&filter.protocol), filter.ports(':'));
    let opening = if filter.refuses_tcp() { IPTABLES_OPENING } else { "" };
    format!(
        "{from}-p {protocol} --dport {ports}{opening} -m comment --comment {comment} -j {}",
        action(filter, 1)
    )
}

fn nft_rule(name: &str, filter: &Filter) -> String {
    let from = match filter.from {
        Some(IpNet::V4(from)) => format!("ip saddr {from} "),
        Some(IpNet::V6(from)) => format!("ip6 saddr {from} "),
        None => String::new(),
    };
    let (protocol, ports) = (&filter.protocol, filter.ports('-'));
    let opening = if filter.refuses_tcp() { NFT_OPENING } else { "" };
    format!("{from}{protocol} dport {ports}{opening} {} comment \"{name}\"", action(filter, 2))
}
