//! Functions on IP prefixes.
//!
//! OpenTofu's range checks let some odd numbers through, such as a negative subnet number. The
//! same ones pass here, with the same results, since networks have been created from them.

use purlin_value::{BigInt, Type, Value};

use super::{number, string};
use crate::call::Call;
use crate::ip::{Address, Prefix, low_bits};
use crate::{CallError, Function};

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "cidrcontains",
            "Tells whether a prefix covers an address or another prefix.",
            [string("containing_prefix"), string("contained_ip_or_prefix")],
            Type::Bool,
            contains,
        )
        .nullable(),
        Function::new(
            "cidrhost",
            "Returns the address with a number in a prefix. Negative numbers count from the end.",
            [string("prefix"), number("hostnum")],
            Type::String,
            host,
        ),
        Function::new(
            "cidrnetmask",
            "Returns the netmask of an IPv4 prefix.",
            [string("prefix")],
            Type::String,
            netmask,
        ),
        Function::new(
            "cidrsubnet",
            "Lengthens a prefix by some bits, and returns the subnet with a number.",
            [string("prefix"), number("newbits"), number("netnum")],
            Type::String,
            subnet,
        ),
        Function::new(
            "cidrsubnets",
            "Lays out consecutive subnets in a prefix, each longer than it by the given bits.",
            [string("prefix")],
            Type::list(Type::String),
            subnets,
        )
        .variadic(number("newbits")),
    ]
}

fn network(call: &Call) -> Result<Prefix, CallError> {
    Prefix::parse(call.str(0))
        .ok_or_else(|| call.reject(0, "must be a prefix in CIDR notation, such as 10.0.0.0/16"))
}

fn contains(call: &Call) -> Result<Value, CallError> {
    let outer = network(call)?;
    let inner =
        Address::parse(call.str(1)).map(Prefix::of_one).or_else(|| Prefix::parse(call.str(1)));
    let inner = inner
        .ok_or_else(|| call.reject(1, "must be an IP address or a prefix in CIDR notation"))?;
    if inner.first.is_v4() != outer.first.is_v4() {
        return Err(call.reject(1, "must be of the same IP version as the containing prefix"));
    }
    Ok((outer.contains(inner.first) && outer.contains(inner.last())).into())
}

fn host(call: &Call) -> Result<Value, CallError> {
    let (network, number) = (network(call)?, call.big_int(1)?);
    let last = BigInt::from(low_bits(network.host_bits()));
    let (checked, number) = if number < BigInt::ZERO {
        (-&number - 1, &last + number + 1)
    } else {
        (BigInt::from(lowest_word(&number) as i64), number)
    };
    let shift = network.first.width - network.first.canonical().width;
    let address = with_number(network.first, number, shift).filter(|_| checked <= last);
    Ok(address
        .ok_or_else(|| call.reject(1, "is beyond the addresses of the prefix"))?
        .to_string()
        .into())
}

fn netmask(call: &Call) -> Result<Value, CallError> {
    let network = network(call)?;
    if !network.first.is_v4() {
        return Err(call.reject(0, "must be an IPv4 prefix, since IPv6 has no netmasks"));
    }
    Ok(network.netmask().to_string().into())
}

fn subnet(call: &Call) -> Result<Value, CallError> {
    let (network, new_bits, number) = (network(call)?, call.int(1)?, call.big_int(2)?);
    let length = extended_length(call, 1, network)?;
    let fits = !(0..64).contains(&new_bits) || lowest_word(&number) >> new_bits == 0;
    let first = with_number(network.first, number, network.first.width - length).filter(|_| fits);
    let first = first.ok_or_else(|| call.reject(2, "does not fit in the new bits"))?;
    Ok(Prefix { first, length }.to_string().into())
}

fn subnets(call: &Call) -> Result<Value, CallError> {
    let network = network(call)?;
    // OpenTofu takes a subnet at address zero, or in mapped IPv4 space, for a sign of overflow.
    let is_usable =
        network.first.bits > 0 && network.first.canonical().width == network.first.width;
    let mut first_free = is_usable.then_some(network.first.bits);
    let mut subnets = Vec::new();
    for index in 1..call.args.len() {
        if !(1..=32).contains(&call.int(index)?) {
            return Err(call.reject(index, "must be from 1 to 32"));
        }
        let length = extended_length(call, index, network)?;
        let start = first_free
            .and_then(|free| free.checked_next_multiple_of(1 << (network.first.width - length)));
        let start = start.filter(|&start| start <= network.last().bits);
        let bits = start.ok_or_else(|| {
            CallError::at(index, "asks for a subnet that the prefix has no room left for")
        })?;
        let subnet = Prefix { first: Address { bits, ..network.first }, length };
        first_free = subnet.last().bits.checked_add(1);
        subnets.push(subnet.to_string().into());
    }
    Ok(Value::list(Type::String, subnets))
}

fn extended_length(call: &Call, index: usize, network: Prefix) -> Result<u32, CallError> {
    let length = u32::try_from(call.int(index)?.saturating_add(network.length.into())).ok();
    let length = length.filter(|&length| length <= network.first.width);
    length.ok_or_else(|| {
        call.reject(index, "would give a prefix length that the address cannot have")
    })
}

/// Sets the bits of `number << shift` in an address, unless they overflow it.
fn with_number(address: Address, number: BigInt, shift: u32) -> Option<Address> {
    let bits =
        u128::try_from(magnitude(&(BigInt::from(address.bits) | number << shift as usize))).ok()?;
    (bits <= low_bits(address.width)).then_some(Address { bits, ..address })
}

/// OpenTofu checks only the low 64 bits of a number's magnitude.
fn lowest_word(number: &BigInt) -> u64 {
    magnitude(number) & u64::MAX
}

fn magnitude(number: &BigInt) -> BigInt {
    number * number.signum()
}
