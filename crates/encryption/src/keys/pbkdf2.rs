//! `key_provider "pbkdf2"`: derives a key from a passphrase, or from another provider's key.

use std::num::NonZeroU32;
use std::sync::Arc;

use purlin_syntax::{Diagnostic, StaticShape};
use purlin_value::Type;
use ring::pbkdf2::{PBKDF2_HMAC_SHA256, PBKDF2_HMAC_SHA512};
use serde::{Deserialize, Serialize};

use super::{INVALID_METADATA, Keys, NewKey, parse_metadata};
use crate::aes::random;
use crate::arguments::Arguments;
use crate::envelope::{Base64, Metadata, to_json};

const MIN_SECRET_LENGTH: usize = 16;
const MIN_ITERATIONS: u32 = 200_000;

// Stored metadata is read before anything proves it genuine, so its cost is bounded.
const MAX_ITERATIONS: u32 = 100_000_000;
const MAX_LENGTH: u32 = 1024;

pub(crate) struct Pbkdf2 {
    secret: Secret,
    salt_length: u32,
    iterations: u32,
    hash_function: HashFunction,
    key_length: u32,
}

enum Secret {
    Passphrase(String),
    Chain(Arc<Keys>),
}

/// The stored metadata.
#[derive(Serialize, Deserialize)]
struct Derivation {
    salt: Base64,
    iterations: u32,
    hash_function: HashFunction,
    key_length: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum HashFunction {
    Sha256,
    Sha512,
}

impl Pbkdf2 {
    pub(crate) const SHAPE: StaticShape<'static> = StaticShape::new(
        &["passphrase", "chain", "key_length", "iterations", "hash_function", "salt_length"],
        &[],
    );

    pub(crate) fn new(arguments: &Arguments, chain: Option<Arc<Keys>>) -> Result<Self, Diagnostic> {
        let secret = match (arguments.string("passphrase")?, chain) {
            (Some(text), None) if text.len() >= MIN_SECRET_LENGTH => Secret::Passphrase(text),
            (None, Some(keys)) => Secret::Chain(keys),
            (Some(_), Some(_)) => {
                return Err(arguments.invalid("chain", "left out where there is a passphrase"));
            }
            (_, None) => {
                let wanted = format!("at least {MIN_SECRET_LENGTH} characters long");
                return Err(arguments.invalid("passphrase", &wanted));
            }
        };
        let number = |name, min, max| {
            let wanted = format!("a whole number from {min} to {max}");
            arguments.read(name, &Type::Number, &wanted, |value| {
                u32::try_from(value.as_i64()?).ok().filter(|it| (min..=max).contains(it))
            })
        };
        Ok(Self {
            secret,
            salt_length: number("salt_length", 1, MAX_LENGTH)?.unwrap_or(32),
            iterations: number("iterations", MIN_ITERATIONS, MAX_ITERATIONS)?.unwrap_or(600_000),
            key_length: number("key_length", 1, MAX_LENGTH)?.unwrap_or(32),
            hash_function: match arguments.string("hash_function")?.as_deref() {
                Some("sha256") => HashFunction::Sha256,
                Some("sha512") | None => HashFunction::Sha512,
                Some(_) => return Err(arguments.invalid("hash_function", "sha256 or sha512")),
            },
        })
    }

    pub(super) fn chain(&self) -> Option<&Keys> {
        match &self.secret {
            Secret::Passphrase(_) => None,
            Secret::Chain(keys) => Some(keys),
        }
    }

    pub(super) fn prepare(&self) -> Result<usize, String> {
        match self.chain().map(Keys::prepare).transpose()? {
            Some(..MIN_SECRET_LENGTH) => {
                Err(format!("the chained key is shorter than {MIN_SECRET_LENGTH} bytes"))
            }
            _ => Ok(self.key_length as usize),
        }
    }

    pub(super) fn create(&self) -> Result<NewKey, String> {
        let Self { iterations, hash_function, key_length, .. } = *self;
        let salt = Base64(random(self.salt_length as usize)?);
        let derivation = Derivation { salt, iterations, hash_function, key_length };
        let key = self.derive(&derivation, |keys| Ok(keys.for_sealing()?.key))?;
        Ok(NewKey { key, metadata: to_json(&derivation) })
    }

    pub(super) fn recover(&self, own: &[u8], all: &Metadata) -> Result<Vec<u8>, String> {
        self.derive(&parse_metadata(own)?, |keys| keys.for_opening(all))
    }

    fn derive(
        &self,
        derivation: &Derivation,
        chained: impl FnOnce(&Keys) -> Result<Vec<u8>, String>,
    ) -> Result<Vec<u8>, String> {
        if derivation.iterations > MAX_ITERATIONS || derivation.key_length > MAX_LENGTH {
            return Err(format!(
                "the stored metadata is past the limit of {MAX_ITERATIONS} iterations, or of \
                 {MAX_LENGTH} bytes for a key"
            ));
        }
        let iterations = NonZeroU32::new(derivation.iterations).ok_or(INVALID_METADATA)?;
        let secret = match &self.secret {
            Secret::Passphrase(text) => text.as_bytes().to_vec(),
            Secret::Chain(keys) => chained(keys)?,
        };
        let algorithm = match derivation.hash_function {
            HashFunction::Sha256 => PBKDF2_HMAC_SHA256,
            HashFunction::Sha512 => PBKDF2_HMAC_SHA512,
        };
        let mut key = vec![0; derivation.key_length as usize];
        ring::pbkdf2::derive(algorithm, iterations, &derivation.salt.0, &secret, &mut key);
        Ok(key)
    }
}
