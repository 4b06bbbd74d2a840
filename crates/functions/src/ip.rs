//! IP addresses and prefixes. Unlike `std::net`, this accepts leading zeros, which are decimal.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) bits: u128,
    /// 32 or 128.
    pub(crate) width: u32,
}

impl Address {
    pub(crate) fn parse(text: &str) -> Option<Address> {
        match parse_v4(text) {
            Some(bits) => Some(Address { bits: bits.into(), width: 32 }),
            None => Some(Address { bits: parse_v6(text)?, width: 128 }),
        }
    }

    /// The same address, as IPv4 if it is one mapped into IPv6 (`::ffff:10.0.0.1`).
    pub(crate) fn canonical(self) -> Address {
        if self.bits >> 32 == 0xFFFF {
            Address { bits: self.bits & low_bits(32), width: 32 }
        } else {
            self
        }
    }

    pub(crate) fn is_v4(self) -> bool {
        self.canonical().width == 32
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_v4() {
            Ipv4Addr::from_bits(self.bits as u32).fmt(f)
        } else {
            Ipv6Addr::from_bits(self.bits).fmt(f)
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Prefix {
    pub(crate) first: Address,
    pub(crate) length: u32,
}

impl Prefix {
    /// Parses CIDR notation, dropping any host bits.
    pub(crate) fn parse(text: &str) -> Option<Prefix> {
        let (address, length) = text.split_once('/')?;
        let mut first = Address::parse(address)?;
        let length = parse_unsigned(length, 10, first.width)?;
        first.bits &= !low_bits(first.width - length);
        Some(Prefix { first, length })
    }

    pub(crate) fn of_one(address: Address) -> Prefix {
        Prefix { first: address, length: address.width }
    }

    pub(crate) fn host_bits(self) -> u32 {
        self.first.width - self.length
    }

    pub(crate) fn last(self) -> Address {
        Address { bits: self.first.bits | low_bits(self.host_bits()), ..self.first }
    }

    pub(crate) fn netmask(self) -> Address {
        Address { bits: low_bits(self.first.width) & !low_bits(self.host_bits()), ..self.first }
    }

    pub(crate) fn contains(self, address: Address) -> bool {
        let range = self.first.canonical().bits..=self.last().canonical().bits;
        self.first.is_v4() == address.is_v4() && range.contains(&address.canonical().bits)
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}/{}",
            self.first,
            self.first.canonical().width.saturating_sub(self.host_bits())
        )
    }
}

pub(crate) fn low_bits(count: u32) -> u128 {
    u128::MAX.unbounded_shr(128 - count)
}

fn parse_v4(text: &str) -> Option<u32> {
    let mut parts = text.split('.');
    let bits =
        (0..4).try_fold(0, |bits, _| Some(bits << 8 | parse_unsigned(parts.next()?, 10, 0xFF)?))?;
    parts.next().is_none().then_some(bits)
}

fn parse_v6(text: &str) -> Option<u128> {
    let groups = match text.split_once("::") {
        Some((head, tail)) if !head.contains('.') => {
            let (head, tail) = (parse_groups(head)?, parse_groups(tail)?);
            let zeros = 7_usize.checked_sub(head.len() + tail.len())? + 1;
            [head, vec![0; zeros], tail].concat()
        }
        _ => parse_groups(text)?,
    };
    (groups.len() == 8)
        .then(|| groups.into_iter().fold(0, |bits, group| bits << 16 | u128::from(group)))
}

/// Parses groups of 16 bits, of which the last two may be written as an IPv4 address.
fn parse_groups(text: &str) -> Option<Vec<u32>> {
    if text.is_empty() {
        return Some(Vec::new());
    }
    let mut parts: Vec<&str> = text.split(':').collect();
    let v4 = parts.last().and_then(|last| parse_v4(last));
    parts.truncate(parts.len() - usize::from(v4.is_some()));
    let v4_groups = v4.into_iter().flat_map(|bits| [Some(bits >> 16), Some(bits & 0xFFFF)]);
    parts.into_iter().map(|part| parse_unsigned(part, 16, 0xFFFF)).chain(v4_groups).collect()
}

fn parse_unsigned(text: &str, radix: u32, max: u32) -> Option<u32> {
    u32::from_str_radix(text, radix).ok().filter(|&number| number <= max && !text.starts_with('+'))
}
