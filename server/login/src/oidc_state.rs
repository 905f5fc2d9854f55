//! OIDC's `state` parameter. It carries all that is known of a login under way, sealed with the
//! root key, so the login outlasts an election and no flood of others can crowd it out.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use drover_identity::RootKeys;
use drover_model::{AuthMethod, Span, Timestamp};
use drover_rpc::Error;
use drover_storage::State;
use parking_lot::Mutex;
use serde_json::json;

use crate::expiring::Expiring;
use crate::rejected;

/// Long enough to find a password and a second factor.
const LIFETIME: Span = Span::mins(10);

type Random = [u8; 32];

pub struct OidcStates {
    keys: RootKeys,
    /// A new leader starts without them. The provider still takes each code only once.
    spent: Mutex<Expiring<Random, ()>>,
}

/// What must be the same when a login ends as when it began.
pub struct Attempt<'a> {
    pub method: &'a AuthMethod,
    pub redirect_uri: &'a str,
    pub nonce: &'a str,
}

/// PKCE's secret.
pub struct Verifier(pub String);

impl Attempt<'_> {
    fn context(&self) -> Vec<u8> {
        let Self { method, redirect_uri, nonce } = self;
        json!(["oidc", method.name, method.create_time, redirect_uri, nonce]).to_string().into()
    }
}

impl OidcStates {
    pub fn new(keys: RootKeys) -> Self {
        Self { keys, spent: Mutex::default() }
    }

    pub fn issue(
        &self,
        state: &State,
        attempt: &Attempt,
        now: Timestamp,
    ) -> Result<(String, Verifier), Error> {
        let random: Random = rand::random();
        let plain = [&random[..], &(now + LIFETIME).0.to_be_bytes()].concat();
        let sealed = self.keys.seal_envelope(state, &attempt.context(), plain)?;
        Ok((BASE64.encode(sealed), Verifier(BASE64.encode(random))))
    }

    pub fn spend(
        &self,
        state: &State,
        attempt: &Attempt,
        text: &str,
        now: Timestamp,
    ) -> Result<Verifier, Error> {
        let open = || {
            let sealed = BASE64.decode(text).ok()?;
            let plain = self.keys.open_envelope(state, &attempt.context(), &sealed)?;
            let (random, expiry): (&Random, _) = plain.split_first_chunk()?;
            Some((*random, Timestamp(i64::from_be_bytes(expiry.try_into().ok()?))))
        };
        let (random, expiry) = open().ok_or_else(|| {
            rejected("the state is not the one that was given for this nonce and redirect URI")
        })?;
        if expiry <= now {
            return Err(rejected(format_args!("it took more than {LIFETIME}; start again")));
        }
        if !self.spent.lock().insert(random, (), now + LIFETIME, now) {
            return Err(rejected("the state has been used already; start again"));
        }
        Ok(Verifier(BASE64.encode(random)))
    }
}
