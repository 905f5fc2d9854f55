//! Passwords, encrypted text and IDs that follow from a name.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, Pkcs1PrivateDecryptingKey, PrivateDecryptingKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};
use uuid::Uuid;

use super::{Call, Function, Outcome};

pub(super) const FUNCTIONS: &[Function] =
    &[("bcrypt", 1..=2, bcrypt), ("rsadecrypt", 2..=2, rsadecrypt), ("uuidv5", 2..=2, uuidv5)];

const DEFAULT_COST: u32 = 10;
/// Each step up doubles the time, and this one takes about a second.
const MAX_COST: i64 = 14;
const MAX_PASSWORD_BYTES: usize = 72;
/// What one round of bcrypt and one decryption cost in the evaluator's budget.
const ROUND_WEIGHT: usize = 2 << 10;
const DECRYPTION_WEIGHT: usize = 512 << 10;

fn bcrypt(call: &mut Call) -> Outcome {
    let cost = match call.args.get(1).map(|cost| cost.whole()).transpose()? {
        None | Some(..4) => DEFAULT_COST,
        Some(cost @ 4..=MAX_COST) => cost as u32,
        Some(_) => return Err(format!("the cost may be at most {MAX_COST}")),
    };
    let password = call.text(0)?;
    if password.len() > MAX_PASSWORD_BYTES {
        return Err(format!("a password has at most {MAX_PASSWORD_BYTES} bytes"));
    }
    call.budget.spend(ROUND_WEIGHT << cost)?;
    let hash = bcrypt::hash_with_result(password, cost).map_err(|error| error.to_string())?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into())
}

/// No error quotes an argument, since they are secrets.
fn rsadecrypt(call: &mut Call) -> Outcome {
    call.budget.spend(DECRYPTION_WEIGHT)?;
    let encrypted = BASE64_STANDARD.decode(call.text(0)?.replace(['\r', '\n'], ""));
    let encrypted = encrypted.map_err(|_| "the encrypted text is not base64")?;
    let key = private_key(&call.text(1)?)
        .ok_or("expected an RSA private key of 2,048 to 8,192 bits in PEM, with no password")?;
    let mut buffer = vec![0; key.min_output_size()];
    let plain = key.decrypt(&encrypted, &mut buffer).map_err(|_| "this key does not decrypt it")?;
    Ok(str::from_utf8(plain).map_err(|_| "the result is not UTF-8 text")?.into())
}

fn private_key(text: &str) -> Option<Pkcs1PrivateDecryptingKey> {
    let der = pem::parse(text).ok()?.into_contents();
    let pair = KeyPair::from_der(&der).or_else(|_| KeyPair::from_pkcs8(&der)).ok()?;
    let key = PrivateDecryptingKey::from_pkcs8(pair.as_der().ok()?.as_ref()).ok()?;
    Pkcs1PrivateDecryptingKey::new(key).ok()
}

fn uuidv5(call: &mut Call) -> Outcome {
    let namespace = match &*call.text(0)? {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        id => id.parse().map_err(|_| call.args[0].mismatch("dns, url, oid, x500 or a UUID"))?,
    };
    let hash = Sha1::new().chain_update(namespace).chain_update(call.text(1)?).finalize();
    let id = uuid::Builder::from_sha1_bytes(std::array::from_fn(|at| hash[at]));
    Ok(id.into_uuid().to_string().into())
}
