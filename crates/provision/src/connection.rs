//! Reads `connection` blocks.

use purlin_model::{Attribute, Block};
use purlin_value::Type;

use crate::arguments::block;

/// Includes the arguments of WinRM and of proxies, so that using them can be refused by name.
pub(crate) fn schema() -> Block {
    let strings = [
        "agent_identity",
        "bastion_certificate",
        "bastion_host",
        "bastion_host_key",
        "bastion_password",
        "bastion_private_key",
        "bastion_user",
        "cacert",
        "certificate",
        "host_key",
        "password",
        "private_key",
        "proxy_host",
        "proxy_scheme",
        "proxy_user_name",
        "proxy_user_password",
        "script_path",
        "target_platform",
        "timeout",
        "type",
        "user",
    ];
    let optional = (strings.map(|name| (name, Type::String)).into_iter())
        .chain(["bastion_port", "port", "proxy_port"].map(|name| (name, Type::Number)))
        .chain(["agent", "https", "insecure", "use_ntlm"].map(|name| (name, Type::Bool)))
        .map(|(name, ty)| (name, Attribute::optional(ty)));
    block(optional.chain([("host", Attribute::required(Type::String))]))
}
