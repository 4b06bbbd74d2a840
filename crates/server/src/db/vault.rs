//! Encryption of what is stored: a version byte, a salt, and AES-256-GCM.

use std::sync::Arc;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const VERSION: u8 = 1;
const SALT_BYTES: usize = 24;

#[derive(Clone)]
pub(crate) struct Vault(Arc<[u8; 32]>);

impl Vault {
    pub(crate) fn new(secret: &str) -> Self {
        Self(Arc::new(blake3::derive_key("purlin server vault 1", secret.as_bytes())))
    }

    /// `label` says where the value belongs, and it opens under no other.
    pub(crate) fn seal(&self, label: &str, plain: &[u8]) -> Vec<u8> {
        let salt: [u8; SALT_BYTES] = crate::random();
        let mut sealed = [&[VERSION], &salt[..], plain].concat();
        let (key, nonce) = self.key(&salt);
        let tag =
            key.seal_in_place_separate_tag(nonce, Aad::from(label), &mut sealed[1 + SALT_BYTES..]);
        sealed.extend(tag.expect("nothing stored is near 64 GiB").as_ref());
        sealed
    }

    pub(crate) fn open(&self, label: &str, mut sealed: Vec<u8>) -> Result<Vec<u8>> {
        let damaged = || Error::Internal(format!("The stored {label} is damaged."));
        let Some(([VERSION, salt @ ..], _)) = sealed.split_at_checked(1 + SALT_BYTES) else {
            return Err(damaged());
        };
        let (key, nonce) = self.key(salt);
        let plain = key.open_within(nonce, Aad::from(label), &mut sealed, 1 + SALT_BYTES..);
        let length = plain.map_err(|_| damaged())?.len();
        sealed.truncate(length);
        Ok(sealed)
    }

    pub(crate) fn seal_json(&self, label: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        Ok(self.seal(label, &serde_json::to_vec(value)?))
    }

    pub(crate) fn open_json<T: DeserializeOwned>(&self, label: &str, sealed: Vec<u8>) -> Result<T> {
        Ok(serde_json::from_slice(&self.open(label, sealed)?)?)
    }

    /// Stands for a text that could be guessed from its plain hash.
    pub(crate) fn fingerprint(&self, text: &str) -> String {
        let key = blake3::derive_key("purlin server fingerprint 1", &*self.0);
        blake3::keyed_hash(&key, text.as_bytes()).to_string()
    }

    /// Each value has a key of its own, so there is no limit to how many one secret may seal.
    fn key(&self, salt: &[u8]) -> (LessSafeKey, Nonce) {
        let key = UnboundKey::new(&AES_256_GCM, blake3::keyed_hash(&self.0, salt).as_bytes());
        let key = LessSafeKey::new(key.expect("a hash is as long as a key"));
        (key, Nonce::assume_unique_for_key([0; 12]))
    }
}

#[cfg(test)]
mod tests {
    use super::Vault;

    #[test]
    fn a_value_opens_only_whole_with_its_key_and_label() {
        let vault = Vault::new("one");
        let sealed = vault.seal("plan", b"text");
        assert_eq!(vault.open("plan", sealed.clone()).unwrap(), b"text");
        assert_ne!(vault.seal("plan", b"text"), sealed);
        assert!(vault.open("state", sealed.clone()).is_err());
        assert!(Vault::new("two").open("plan", sealed.clone()).is_err());
        for length in 0..sealed.len() {
            assert!(vault.open("plan", sealed[..length].to_vec()).is_err());
        }
    }
}
