//! Tells a caller and the log why a call is denied, where the caller can do something about it.

use drover_model::{Bearer, Principal, Timestamp};
use drover_rpc::{Error, ErrorKind};

use super::{Call, Grant};
use crate::throttle;

impl Call<'_> {
    /// Takes a refusal that is final. One for want of a right stays bare, and is not logged.
    pub(super) fn explain_denial(&self, action: &str, grant: &Grant, refusal: Error) -> Error {
        let is_bare = refusal == Error::denied();
        let refusal = match self.expired_token(&grant.caller.principal).filter(|_| is_bare) {
            Some(why) => Error::denied_because(format_args!("{why}; get a new one")),
            None if is_bare => return refusal,
            None => refusal,
        };
        if refusal.kind == ErrorKind::Denied && throttle::is_due(&refusal.message) {
            tracing::warn!("refused {action}: {refusal}");
        }
        refusal
    }

    /// Says which token has expired and when, if the call has an ACL or introduction token that has.
    pub fn expired_token(&self, principal: &Principal) -> Option<String> {
        if *principal != Principal::Lapsed {
            return None;
        }
        let (state, token) = (self.core.ungated_state(), &self.options.auth_token);
        let (what, expiry) = if let Ok(secret) = token.parse() {
            let token = state.acl().token_with_secret(secret)?;
            (format!("the token with accessor {}", token.accessor), token.expiry()?)
        } else {
            // At the start of time, only a bad signature can be held against it.
            let signed = self.core.keys.verify(&state, token, Timestamp(0))?;
            matches!(signed.bearer, Bearer::Introduction { .. }).then_some(())?;
            ("the introduction token".to_owned(), signed.expiry?)
        };
        Some(format!("{what} expired at {}", expiry.to_the_second()))
    }
}
