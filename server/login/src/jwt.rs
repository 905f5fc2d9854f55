//! Checks a JWT's algorithm, signature, issuer, audience and times.

use drover_model::{AuthMethodConfig, Span, Timestamp};
use drover_rpc::Error;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, Header, Validation};
use serde_json::Value;

use crate::keys::Key;
use crate::{Claims, rejected};

const MAX_BYTES: usize = 64 << 10;
const DEFAULT_LEEWAY: Span = Span::secs(150);
const DEFAULT_CLOCK_SKEW: Span = Span::secs(60);

/// An empty list allows anything. Times are in seconds.
#[derive(Clone)]
pub struct Expected {
    issuers: Vec<String>,
    audiences: Vec<String>,
    required_claims: &'static [&'static str],
    clock_skew: u64,
    expiration_leeway: u64,
    not_before_leeway: u64,
}

impl Expected {
    pub fn of_login_token(config: &AuthMethodConfig) -> Self {
        // A negative leeway stands for none.
        let seconds = |given, default: Span| {
            (if given == Span::ZERO { default } else { given }).to_std().as_secs()
        };
        Self {
            issuers: config.bound_issuers.clone(),
            audiences: config.bound_audiences.clone(),
            required_claims: &[],
            clock_skew: seconds(config.clock_skew_leeway, DEFAULT_CLOCK_SKEW),
            expiration_leeway: seconds(config.expiration_leeway, DEFAULT_LEEWAY),
            not_before_leeway: seconds(config.not_before_leeway, DEFAULT_LEEWAY),
        }
    }

    pub fn of_id_token(config: &AuthMethodConfig, issuer: &str) -> Self {
        let mut expected = Self::of_login_token(config);
        if expected.audiences.is_empty() {
            expected.audiences.push(config.client_id.clone());
        }
        Self { issuers: vec![issuer.to_owned()], required_claims: &["exp", "sub"], ..expected }
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        validation.set_required_spec_claims(self.required_claims);
        (validation.leeway, validation.validate_nbf) = (self.clock_skew, true);
        validation.validate_aud = !self.audiences.is_empty();
        // The library compares these only if the token has them.
        for (claim, bound, allowed) in [
            ("iss", &self.issuers, &mut validation.iss),
            ("aud", &self.audiences, &mut validation.aud),
        ] {
            if !bound.is_empty() {
                *allowed = Some(bound.iter().cloned().collect());
                validation.required_spec_claims.insert(claim.to_owned());
            }
        }
        validation
    }

    /// The library has checked `exp` and `nbf`. Where one is missing, the others stand in for it.
    fn check_implied_times(&self, claims: &Claims, now: Timestamp) -> Result<(), Error> {
        let [issued, start, end] =
            ["iat", "nbf", "exp"].map(|name| claims.get(name).and_then(Value::as_f64));
        let [skew, after, before] =
            [self.clock_skew, self.expiration_leeway, self.not_before_leeway].map(|it| it as f64);
        let latest_start = [issued, start].into_iter().flatten().reduce(f64::max);
        let (start, end) = match (latest_start, end) {
            (Some(start), end) => (start, end.unwrap_or(start + after)),
            (None, Some(end)) => (end - before, end),
            (None, None) => return Err(rejected("the JWT has none of iat, nbf and exp")),
        };
        let now = now.unix_secs() as f64;
        if now + skew < start.floor() {
            Err(describe(&ErrorKind::ImmatureSignature))
        } else if now - skew > end {
            Err(describe(&ErrorKind::ExpiredSignature))
        } else {
            Ok(())
        }
    }
}

/// Reads a method's `SigningAlgs`. With a symmetric one, a public key would serve as the secret.
pub fn algorithms(names: &[String]) -> Result<Vec<Algorithm>, String> {
    let parse = |name: &String| {
        let known = name.parse::<Algorithm>().ok();
        known.filter(|it| it.family() != AlgorithmFamily::Hmac).ok_or_else(|| {
            format!(
                "SigningAlgs: {name:?} is not one of RS256, RS384, RS512, PS256, PS384, PS512, \
                 ES256, ES384 and EdDSA"
            )
        })
    };
    if names.is_empty() { Ok(vec![Algorithm::RS256]) } else { names.iter().map(parse).collect() }
}

/// A token of an allowed algorithm, whose signature is yet to be checked.
#[derive(Clone)]
pub struct Unverified {
    text: String,
    header: Header,
}

impl Unverified {
    pub fn parse(text: &str, allowed: &[Algorithm]) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(rejected(format_args!("the JWT is longer than {MAX_BYTES} bytes")));
        }
        let header = jsonwebtoken::decode_header(text)
            .map_err(|_| rejected("it is no JWT, or has no known signing algorithm"))?;
        if !allowed.contains(&header.alg) {
            let given = header.alg;
            return Err(rejected(format_args!("the algorithm {given:?} is not in SigningAlgs")));
        }
        Ok(Self { text: text.to_owned(), header })
    }

    /// `None` if it may be signed by a key that is not among `keys`.
    pub fn verify(&self, keys: &[Key], expected: &Expected) -> Result<Option<Claims>, Error> {
        let Header { alg, kid, .. } = &self.header;
        let validation = expected.validation(*alg);
        let is_named = |key: &Key| kid.is_some() && key.id == *kid;
        let candidates = keys.iter().filter(|key| {
            key.public.family() == alg.family()
                && (is_named(key) || key.id.is_none() || kid.is_none())
        });
        for key in candidates {
            match jsonwebtoken::decode::<Claims>(&self.text, &key.public, &validation) {
                Ok(token) => {
                    expected.check_implied_times(&token.claims, Timestamp::now())?;
                    return Ok(Some(token.claims));
                }
                Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => {}
                Err(error) => return Err(describe(error.kind())),
            }
        }
        if keys.iter().any(is_named) { Err(bad_signature()) } else { Ok(None) }
    }
}

pub fn bad_signature() -> Error {
    rejected("no key of the auth method verifies the JWT's signature")
}

fn describe(fault: &ErrorKind) -> Error {
    match fault {
        ErrorKind::ExpiredSignature => rejected("the JWT has expired"),
        ErrorKind::ImmatureSignature => rejected("the JWT is not valid yet"),
        ErrorKind::InvalidIssuer => rejected("the JWT's issuer is not the auth method's"),
        ErrorKind::InvalidAudience => rejected("the JWT's audience is not the auth method's"),
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            rejected(format_args!("the JWT has no valid claim {name}"))
        }
        _ => rejected("the JWT is malformed"),
    }
}
