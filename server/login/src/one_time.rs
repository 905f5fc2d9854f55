//! One-time tokens, which stand in for an ACL token in a link. They are used within moments, so the
//! leader keeps them in memory alone.

use drover_model::{AccessorId, Span, Time, Timestamp, TokenSecret};
use drover_rpc::methods::login::OneTimeToken;
use parking_lot::Mutex;

use crate::expiring::Expiring;

const LIFETIME: Span = Span::mins(10);

#[derive(Default)]
pub struct OneTimeTokens(Mutex<Expiring<TokenSecret, AccessorId>>);

impl OneTimeTokens {
    pub fn create(&self, accessor: AccessorId, now: Timestamp) -> OneTimeToken {
        let (secret, expiry) = (TokenSecret::random(), now + LIFETIME);
        self.0.lock().insert(secret, accessor, expiry, now);
        OneTimeToken { secret, accessor, expires_at: Time(expiry) }
    }

    pub fn spend(&self, secret: TokenSecret, now: Timestamp) -> Option<AccessorId> {
        self.0.lock().take(&secret, now)
    }
}
