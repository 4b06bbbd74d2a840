//! Hashes, identifiers and decryption.

use std::io::{self, Write};

use md5::Md5;
use purlin_value::{Type, Value};
use rsa::Pkcs1v15Encrypt;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use uuid::Uuid;

use super::{decoded_text, file, number, string};
use crate::call::Call;
use crate::function::Body;
use crate::{CallError, Function, base64, private_key};

pub(super) fn functions() -> Vec<Function> {
    let of_text = |name, description, body: Body| {
        Function::new(name, description, [string("str")], Type::String, body)
    };
    let of_file = |name, description, body: Body| {
        Function::new(name, description, [string("path")], Type::String, body)
    };
    vec![
        of_text("base64sha256", "Hashes text with SHA-256, as Base64.", |call| {
            hash_text::<Sha256>(call, base64::encode)
        }),
        of_text("base64sha512", "Hashes text with SHA-512, as Base64.", |call| {
            hash_text::<Sha512>(call, base64::encode)
        }),
        of_text("md5", "Hashes text with MD5, as hexadecimal digits.", |call| {
            hash_text::<Md5>(call, hex::encode)
        }),
        of_text("sha1", "Hashes text with SHA-1, as hexadecimal digits.", |call| {
            hash_text::<Sha1>(call, hex::encode)
        }),
        of_text("sha256", "Hashes text with SHA-256, as hexadecimal digits.", |call| {
            hash_text::<Sha256>(call, hex::encode)
        }),
        of_text("sha512", "Hashes text with SHA-512, as hexadecimal digits.", |call| {
            hash_text::<Sha512>(call, hex::encode)
        }),
        of_file("filebase64sha256", "Hashes a file with SHA-256, as Base64.", |call| {
            hash_file::<Sha256>(call, base64::encode)
        }),
        of_file("filebase64sha512", "Hashes a file with SHA-512, as Base64.", |call| {
            hash_file::<Sha512>(call, base64::encode)
        }),
        of_file("filemd5", "Hashes a file with MD5, as hexadecimal digits.", |call| {
            hash_file::<Md5>(call, hex::encode)
        }),
        of_file("filesha1", "Hashes a file with SHA-1, as hexadecimal digits.", |call| {
            hash_file::<Sha1>(call, hex::encode)
        }),
        of_file("filesha256", "Hashes a file with SHA-256, as hexadecimal digits.", |call| {
            hash_file::<Sha256>(call, hex::encode)
        }),
        of_file("filesha512", "Hashes a file with SHA-512, as hexadecimal digits.", |call| {
            hash_file::<Sha512>(call, hex::encode)
        }),
        of_text(
            "bcrypt",
            "Hashes a password with bcrypt and a new salt, at a cost of 10 unless given.",
            bcrypt,
        )
        .variadic(number("cost"))
        .impure(),
        Function::new(
            "rsadecrypt",
            "Decrypts Base64 ciphertext with an RSA private key and PKCS #1 v1.5 padding.",
            [string("ciphertext"), string("privatekey")],
            Type::String,
            rsa_decrypt,
        ),
        // All 128 bits are random, as in OpenTofu, so this is no version 4 UUID.
        Function::new(
            "uuid",
            "Returns a new random identifier in the form of a UUID.",
            [],
            Type::String,
            |call| Ok(Uuid::from_bytes(random_bytes(call)?).to_string().into()),
        )
        .impure(),
        Function::new(
            "uuidv5",
            "Derives a version 5 UUID from a name in a namespace: dns, url, oid, x500 or a UUID.",
            [string("namespace"), string("name")],
            Type::String,
            uuid_v5,
        ),
    ]
}

fn hash_text<D: Digest>(call: &Call, show: fn(Vec<u8>) -> String) -> Result<Value, CallError> {
    Ok(show(D::digest(call.str(0)).to_vec()).into())
}

fn hash_file<D: Digest + Write>(
    call: &Call,
    show: fn(Vec<u8>) -> String,
) -> Result<Value, CallError> {
    let mut hasher = D::new();
    io::copy(&mut file::open(call)?, &mut hasher).map_err(|error| file::unreadable(call, error))?;
    Ok(show(hasher.finalize().to_vec()).into())
}

fn random_bytes(call: &Call) -> Result<[u8; 16], CallError> {
    let mut bytes = [0; _];
    let filled = call.context.host().fill_random(&mut bytes);
    filled
        .map(|()| bytes)
        .map_err(|error| CallError::new(format!("cannot get random bytes: {error}")))
}

fn bcrypt(call: &Call) -> Result<Value, CallError> {
    const DEFAULT_COST: u32 = 10;
    let cost = match call.args.len() {
        1 => DEFAULT_COST,
        2 => match call.int(1)? {
            ..4 => DEFAULT_COST,
            cost @ 4..32 => cost as u32,
            _ => return Err(call.reject(1, "must be at most 31")),
        },
        _ => return Err(CallError::at(2, "too many arguments: the function takes 1 or 2")),
    };
    if call.str(0).len() > 72 {
        return Err(CallError::at(0, "is longer than the 72 bytes that bcrypt can hash"));
    }
    let hash = bcrypt::hash_with_salt(call.str(0), cost, random_bytes(call)?);
    let hash = hash.map_err(|error| CallError::new("cannot hash the password").detail(error))?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into())
}

fn rsa_decrypt(call: &Call) -> Result<Value, CallError> {
    let ciphertext = call.base64(0)?;
    let key = private_key::parse(call.str(1));
    let key = key.ok_or_else(|| {
        CallError::at(1, "must be an RSA private key in PEM form, with no passphrase")
    })?;
    decoded_text(
        key.decrypt(Pkcs1v15Encrypt, &ciphertext)
            .map_err(|_| CallError::at(0, "cannot be decrypted with this key"))?,
    )
}

fn uuid_v5(call: &Call) -> Result<Value, CallError> {
    let namespace = match call.str(0) {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => Uuid::try_parse(&other.to_ascii_lowercase())
            .map_err(|_| call.reject(0, "must be dns, url, oid, x500 or a UUID"))?,
    };
    Ok(Uuid::new_v5(&namespace, call.str(1).as_bytes()).to_string().into())
}
