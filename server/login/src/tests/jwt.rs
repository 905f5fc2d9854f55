use jsonwebtoken::{Algorithm, EncodingKey, Header};

use super::*;

fn good_claims() -> Value {
    json!({"iss": "ci", "aud": ["other", "drover"], "iat": from_now(0), "exp": from_now(300)})
}

#[tokio::test]
async fn each_bad_token_is_refused_for_its_own_fault() {
    let (pem, stranger) = (RSA.public_key_pem(), ed25519());
    let config = json!({
        "JWTValidationPubKeys": [ed25519().public_key_pem(), pem], "SigningAlgs": ["RS256", "EdDSA"],
        "BoundIssuer": ["ci"], "BoundAudiences": ["drover"],
    });
    let (logins, method, state) = (logins(), method("JWT", config), State::default());
    let with = |changes| signed(&RSA, &json!({"alg": "RS256"}), &merged(good_claims(), &changes));
    for changes in [
        json!({}),
        json!({"iat": from_now(-600), "exp": from_now(-30)}),
        json!({"exp": null, "iat": from_now(-140)}),
        json!({"iat": null, "exp": from_now(140)}),
    ] {
        logins.verify_jwt(&state, &method, &with(changes)).await.unwrap();
    }

    let as_secret = EncodingKey::from_secret(pem.as_bytes()).unwrap();
    let confused = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &good_claims(), &as_secret);
    let good = with(json!({}));
    let (message, signature) = good.rsplit_once('.').unwrap();
    let altered = unsigned(&json!({"alg": "RS256"}), &merged(good_claims(), &json!({"sub": "x"})));
    for (token, reason) in [
        (signed(&stranger, &json!({"alg": "EdDSA"}), &good_claims()), "signature"),
        (signed(&RSA, &json!({"alg": "EdDSA"}), &good_claims()), "signature"),
        (format!("{altered}.{signature}"), "signature"),
        (format!("{message}."), "signature"),
        (unsigned(&json!({"alg": "none"}), &good_claims()) + ".", "no known signing algorithm"),
        (confused.unwrap(), "HS256 is not in SigningAlgs"),
        (signed(&RSA, &json!({"alg": "RS256", "crit": ["x"]}), &good_claims()), "malformed"),
        (with(json!({"iss": "elsewhere"})), "issuer"),
        (with(json!({"iss": null})), "claim iss"),
        (with(json!({"aud": "other"})), "audience"),
        (with(json!({"aud": []})), "audience"),
        (with(json!({"aud": null})), "claim aud"),
        (with(json!({"exp": from_now(-90)})), "expired"),
        (with(json!({"exp": "never"})), "claim exp"),
        (with(json!({"exp": null, "iat": from_now(-240)})), "expired"),
        (with(json!({"nbf": from_now(200)})), "not valid yet"),
        (with(json!({"iat": from_now(200)})), "not valid yet"),
        (with(json!({"iat": null, "exp": from_now(3600)})), "not valid yet"),
        (with(json!({"iat": null, "exp": null})), "none of iat, nbf and exp"),
        (with(json!({"padding": "x".repeat(64 << 10)})), "longer than"),
        ("a.b.c".to_owned(), "no JWT"),
    ] {
        let outcome = logins.verify_jwt(&state, &method, &token).await;
        assert_fails(outcome, ErrorKind::Unauthenticated, reason);
    }
}

#[tokio::test]
async fn a_listed_key_may_be_a_certificate_from_a_windows_file() {
    let own = rcgen::generate_simple_self_signed(["ci".to_owned()]).unwrap();
    let pem = format!("\u{feff}{}", own.cert.pem().replace('\n', "\r\n"));
    let method = method("JWT", json!({"JWTValidationPubKeys": [pem], "SigningAlgs": ["ES384"]}));
    let key = EncodingKey::from_ec_der(&own.signing_key.serialize_der());
    let token = jsonwebtoken::encode(&Header::new(Algorithm::ES384), &good_claims(), &key).unwrap();
    let claims = logins().verify_jwt(&State::default(), &method, &token).await.unwrap();
    assert_eq!(claims["iss"], "ci");
}

#[tokio::test]
async fn keys_are_fetched_once_and_again_for_an_unknown_one() {
    let (mock, old, new) = (Mock::start(), ed25519(), ed25519());
    let keys = format!("{}/keys", mock.url);
    let config = json!({"JWKSURL": keys, "JWKSCACert": mock.ca, "SigningAlgs": ["EdDSA"]});
    let (logins, method, state) = (logins(), method("JWT", config), State::default());
    let log_in = async |id: &str, key: &KeyPair| {
        let token = signed(key, &json!({"alg": "EdDSA", "kid": id}), &good_claims());
        logins.verify_jwt(&state, &method, &token).await
    };
    mock.publish("old", &old);
    log_in("old", &old).await.unwrap();
    log_in("old", &old).await.unwrap();
    assert_fails(log_in("old", &new).await, ErrorKind::Unauthenticated, "signature");
    assert_eq!(mock.requests_for("/keys").len(), 1);

    mock.set("/keys", json!({"error": "down"}));
    assert_fails(log_in("new", &new).await, ErrorKind::Failed, "/keys answered 400");
    log_in("old", &old).await.unwrap();
    mock.publish("new", &new);
    log_in("new", &new).await.unwrap();
    assert_fails(log_in("old", &old).await, ErrorKind::Unauthenticated, "signature");
}

#[tokio::test]
async fn a_provider_must_be_the_one_that_the_method_names() {
    let (mock, key) = (Mock::start(), ed25519());
    mock.publish("k", &key);
    let token = signed(&key, &json!({"alg": "EdDSA"}), &good_claims());
    let plain_keys = mock.url.replace("https", "http") + "/keys";
    for (ca, changes, reason) in [
        (Mock::start().ca, json!({}), "certificate"),
        (mock.ca.clone(), json!({"issuer": "https://127.0.0.1/other"}), "its issuer is"),
        (mock.ca.clone(), json!({"jwks_uri": plain_keys}), "https only"),
        (mock.ca.clone(), json!({"jwks_uri": null}), "without the JSON"),
    ] {
        mock.announce(&changes);
        let config =
            json!({"OIDCDiscoveryURL": mock.url, "DiscoveryCaPem": [ca], "SigningAlgs": ["EdDSA"]});
        let outcome = logins().verify_jwt(&State::default(), &method("JWT", config), &token).await;
        assert_fails(outcome, ErrorKind::Failed, reason);
    }
}
