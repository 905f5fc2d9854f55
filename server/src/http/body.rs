//! The bodies of requests and replies, within the caller's budget of memory.

use std::convert::Infallible;
use std::time::Duration;

use actix_web::body::{BoxBody, SizedStream};
use actix_web::web::Payload;
use bytes::Bytes;
use drover_rpc::{Budget, Charge, Error, Limits};
use futures::{TryStreamExt, stream};
use serde_json::Value;
use tokio::time::timeout;

const MAX_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
/// actix copies each piece of a reply into a buffer that lasts as long as the connection.
const PIECE: usize = 64 << 10;

pub async fn read(
    mut payload: Payload,
    declared: Option<u64>,
    budget: &Budget,
    charge: &mut Charge,
) -> Result<Vec<u8>, Error> {
    let too_long = || Error::invalid(format_args!("the body is over {MAX_BYTES} bytes"));
    if declared.is_some_and(|length| length > MAX_BYTES as u64) {
        return Err(too_long());
    }
    let gather = async {
        let mut body = Vec::new();
        while let Some(piece) = payload.try_next().await.map_err(Error::invalid)? {
            if body.len() + piece.len() > MAX_BYTES {
                return Err(too_long());
            }
            body.extend_from_slice(&piece);
            budget.cover(charge, body.len(), 0)?;
        }
        Ok(body)
    };
    timeout(TIMEOUT, gather).await.map_err(|_| Error::invalid("the body did not arrive in time"))?
}

/// An empty body is an empty object.
pub fn parse(body: &[u8], budget: &Budget, charge: &mut Charge) -> Result<Value, Error> {
    let (values, most) = (count_values(body), Limits::REQUEST.values);
    if values > most {
        return Err(Error::invalid(format_args!(
            "the body has more than the limit of {most} values"
        )));
    }
    budget.cover(charge, body.len(), values)?;
    match serde_json::from_slice(if body.is_empty() { b"{}" } else { body }) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(Value::Null) => Ok(Value::Object(Default::default())),
        Ok(_) => Err(Error::invalid("the body must be a JSON object")),
        Err(error) => Err(Error::invalid(format_args!("the body is not JSON: {error}"))),
    }
}

/// As [`Limits`] counts them, and before any has taken memory.
fn count_values(json: &[u8]) -> u64 {
    let (mut values, mut in_text, mut bytes) = (1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_text = !in_text,
            b'\\' => _ = bytes.next(),
            b',' | b':' if !in_text => values += 1,
            b'[' | b'{' if !in_text => values += 1 + Limits::CONTAINER,
            _ => {}
        }
    }
    values
}

/// A long one is charged to `budget` until its caller has read it, or has gone.
pub fn reply(body: String, budget: &Budget) -> Result<BoxBody, Error> {
    let (length, body) = (body.len(), Bytes::from(body));
    if length <= PIECE {
        return Ok(BoxBody::new(body));
    }
    let charge = budget.hold_reply(length)?;
    let pieces = (0..length).step_by(PIECE).map(move |start| {
        let _held = &charge;
        Ok::<_, Infallible>(body.slice(start..length.min(start + PIECE)))
    });
    Ok(BoxBody::new(SizedStream::new(length as u64, stream::iter(pieces))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reply_is_charged_until_it_is_dropped() {
        let budget = Budget::NONE.share(2 << 20);
        let long = || reply("x".repeat(1 << 20), &budget);
        let unread = [long().unwrap(), long().unwrap()];
        assert_eq!(long().unwrap_err().kind.status(), 503);
        assert!(reply("short".to_owned(), &budget).is_ok());
        drop(unread);
        assert!(long().is_ok());
    }

    #[test]
    fn punctuation_in_text_is_no_value() {
        assert_eq!(count_values(br#"{"a,\"{": [1, "\\", 3]}"#), 6 + 2 * Limits::CONTAINER);
    }
}
