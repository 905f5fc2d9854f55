//! Encodings, hashes and IDs.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::Digest;

use super::{Call, Function, Outcome};
use crate::value::{NODE_WEIGHT, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("base64decode", 1..=1, |call| {
        let bytes = BASE64_STANDARD.decode(call.text(0)?.replace(['\r', '\n'], ""));
        let text = String::from_utf8(bytes.map_err(|error| error.to_string())?);
        Ok(text.map_err(|_| "the result is not UTF-8 text")?.into())
    }),
    ("base64encode", 1..=1, |call| Ok(BASE64_STANDARD.encode(call.text(0)?).into())),
    ("jsondecode", 1..=1, |call| {
        let text = call.text(0)?;
        call.budget.spend(text.matches([',', '[', '{']).count() * NODE_WEIGHT)?;
        Value::from_json(serde_json::from_str(&text).map_err(|error| error.to_string())?)
    }),
    ("jsonencode", 1..=1, |call| Ok(json(&call.args[0]).into())),
    ("md5", 1..=1, hash::<md5::Md5>),
    ("sha1", 1..=1, hash::<sha1::Sha1>),
    ("sha256", 1..=1, hash::<sha2::Sha256>),
    ("sha512", 1..=1, hash::<sha2::Sha512>),
    ("urlencode", 1..=1, urlencode),
    ("uuidv4", 0..=0, |_| Ok(uuid::Uuid::new_v4().to_string().into())),
];

/// JSON as the stock CLI writes it, with the characters that matter to HTML escaped.
pub(super) fn json(value: &Value) -> String {
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(value.to_json().to_string(), |json, c| {
            json.replace(c, &format!("\\u{:04x}", u32::from(c)))
        })
}

fn hash<D: Digest>(call: &mut Call) -> Outcome {
    Ok(D::digest(call.text(0)?).iter().map(|byte| format!("{byte:02x}")).collect::<String>().into())
}

fn urlencode(call: &mut Call) -> Outcome {
    let mut encoded = String::new();
    for byte in call.text(0)?.bytes() {
        match byte {
            b' ' => encoded.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => {
                encoded.push(byte.into())
            }
            _ => encoded.push_str(&format!("%{byte:02X}")),
        }
    }
    Ok(encoded.into())
}
