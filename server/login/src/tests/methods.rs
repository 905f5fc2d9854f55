use super::*;

fn oidc(changes: Value) -> Value {
    merged(json!({"OIDCDiscoveryURL": "https://a.test", "OIDCClientID": "id"}), &changes)
}

#[test]
fn a_method_that_could_not_work_is_refused_with_the_field() {
    let assertion = |fields: Value| oidc(json!({"OIDCClientAssertion": fields}));
    let key = |fields: Value| assertion(json!({"KeySource": "private_key", "PrivateKey": fields}));
    for (kind, config, reason) in [
        ("LDAP", json!({}), "Type must be"),
        ("JWT", json!({}), "needs JWTValidationPubKeys"),
        ("JWT", json!({"JWTValidationPubKeys": ["key"]}), "JWTValidationPubKeys takes"),
        ("JWT", json!({"JWKSURL": "file:///keys"}), "JWKSURL is not"),
        ("JWT", json!({"JWKSURL": "https://a.test", "JWKSCACert": "ca"}), "JWKSCACert"),
        ("OIDC", oidc(json!({"OIDCClientID": null})), "OIDCClientID"),
        ("OIDC", oidc(json!({"SigningAlgs": ["HS256"]})), "SigningAlgs"),
        ("OIDC", oidc(json!({"SigningAlgs": ["none"]})), "SigningAlgs"),
        ("OIDC", oidc(json!({"ClockSkewLeeway": "999999h"})), "leeway"),
        ("OIDC", oidc(json!({"OIDCClientSecret": "redacted"})), "there is none"),
        ("OIDC", oidc(json!({"OIDCScopes": ["x".repeat(256 << 10)]})), "larger than"),
        ("OIDC", assertion(json!({})), "KeySource must be"),
        ("OIDC", assertion(json!({"KeySource": "client_secret"})), "32 bytes"),
        ("OIDC", assertion(json!({"KeySource": "nomad", "KeyAlgorithm": "HS256"})), "cannot sign"),
        ("OIDC", assertion(json!({"KeySource": "private_key"})), "need each other"),
        ("OIDC", key(json!({"PemKey": "key", "KeyID": "a"})), "no RSA key"),
        ("OIDC", key(json!({"PemKeyFile": "key.pem", "KeyID": "a"})), "absolute"),
        ("OIDC", key(json!({"PemKeyFile": "/key.pem"})), "give one of KeyID"),
    ] {
        let error = try_method(kind, config).expect_err(reason);
        assert!(error.contains(reason), "{reason}: {error}");
    }
}

#[test]
fn a_method_that_is_read_and_sent_back_keeps_its_secrets() {
    let key = json!({"PemKey": RSA.serialize_pem(), "KeyID": "a"});
    let assertion = json!({"KeySource": "private_key", "PrivateKey": key});
    let config = oidc(json!({"OIDCClientSecret": "hidden", "OIDCClientAssertion": assertion}));
    let stored = method("OIDC", config);
    let shown = format!("{} {stored:?}", json!(stored.redacted()));
    assert!(!shown.contains("hidden") && !shown.contains("PRIVATE"), "{shown}");
    for mut update in [stored.redacted(), AuthMethod { name: "m".into(), ..AuthMethod::default() }]
    {
        update.complete(Some(&stored));
        assert_eq!(update, stored);
    }
}
