//! Addresses and version constraints: what is shown reads back as the same thing.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use purlin_backend::decode_state;
use purlin_model::*;
use purlin_value::Value;

use crate::samples::{bytes, states};

pub(crate) fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    check_as::<Target>(text);
    check_as::<InstanceAddr>(text);
    check_as::<BlockAddr>(text);
    check_as::<ModuleAddr>(text);
    check_as::<ProviderAddr>(text);
    check_as::<ProviderInstanceAddr>(text);
    _ = (text.parse::<Version>(), text.parse::<Constraints>());

    // A state has its modules' keys only as part of their addresses.
    let key = InstanceKey::from_value(&Value::string(text)).expect("any string is a key");
    check_round_trip(ModuleAddr::root().child("a".into(), key));
}

fn check_as<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(address) = text.parse::<T>() {
        check_round_trip(address);
    }
}

#[track_caller]
fn check_round_trip<T: FromStr + Display + Debug + PartialEq>(address: T) {
    let shown = address.to_string();
    assert_eq!(shown.parse().ok(), Some(address), "{shown} reads back wrongly");
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let states = states().into_iter().flat_map(|it| decode_state(it.to_string().as_bytes(), ""));
    let addresses = states.flat_map(|state| state.objects).flat_map(|(addr, object)| {
        let (instance, provider) = (addr.instance, &object.provider);
        [instance.to_string(), provider.to_string(), provider.config.provider.to_string()]
    });
    bytes(addresses.chain([format!("~> {OPENTOFU_VERSION}-rc.1, != 2")]))
}
