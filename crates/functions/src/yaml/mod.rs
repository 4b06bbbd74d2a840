//! YAML as OpenTofu reads and writes it: libyaml's syntax, with its own rules for scalars.

mod decode;
mod encode;
mod events;
mod scalar;

pub(crate) use self::decode::decode;
pub(crate) use self::encode::encode;
