//! Reads an unencrypted RSA private key in PKCS #1, PKCS #8 or OpenSSH form.

use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rsa::{BigUint, RsaPrivateKey};

use crate::base64;

pub(crate) fn parse(pem: &str) -> Option<RsaPrivateKey> {
    let (label, rest) = pem.split_once("-----BEGIN ")?.1.split_once("-----")?;
    let body: String =
        rest.split_once(&format!("-----END {label}-----"))?.0.split_whitespace().collect();
    let der = base64::decode(&body)?;
    match label {
        "RSA PRIVATE KEY" => RsaPrivateKey::from_pkcs1_der(&der).ok(),
        "PRIVATE KEY" => RsaPrivateKey::from_pkcs8_der(&der).ok(),
        "OPENSSH PRIVATE KEY" => parse_openssh(&der),
        _ => None,
    }
}

/// The layout is in `PROTOCOL.key` of OpenSSH.
fn parse_openssh(bytes: &[u8]) -> Option<RsaPrivateKey> {
    let mut file = bytes.strip_prefix(b"openssh-key-v1\0")?;
    let [cipher, _kdf, _kdf_options] = take_fields(&mut file)?;
    file = file.strip_prefix(&1_u32.to_be_bytes())?;
    let [_public_key, private_section] = take_fields(&mut file)?;
    let [kind, n, e, d, _coefficient, p, q] = take_fields(&mut private_section.get(8..)?)?;
    if cipher != b"none" || kind != b"ssh-rsa" {
        return None;
    }
    let [n, e, d, p, q] = [n, e, d, p, q].map(BigUint::from_bytes_be);
    RsaPrivateKey::from_components(n, e, d, vec![p, q]).ok()
}

fn take_fields<'a, const N: usize>(bytes: &mut &'a [u8]) -> Option<[&'a [u8]; N]> {
    let mut fields = [&[][..]; N];
    for field in &mut fields {
        let (length, rest) = bytes.split_first_chunk()?;
        (*field, *bytes) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    }
    Some(fields)
}
