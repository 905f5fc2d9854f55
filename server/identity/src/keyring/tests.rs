use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use drover_model::{Claims, EvalId, Span, Timestamp, VariableMeta};
use drover_storage::{Command, KeyChange, Position, Proposal};

use super::*;

const NOW: Timestamp = Timestamp(1_700_000_000_000_000_000);

fn change(state: &mut State, change: KeyChange) {
    let command = Command::ChangeKeyring(change);
    state.apply_next(Proposal { at: NOW, seed: EvalId::random(), command }).unwrap();
}

async fn rotate(keys: &RootKeys, state: &mut State) -> KeyId {
    let key = keys.generate(state).await.unwrap();
    let id = key.id;
    change(state, KeyChange::Add { key, rekey: false });
    id
}

fn claims(audience: &str, name: &str) -> Claims {
    let claims = Claims::introducing(&"global".into(), "n", "default", NOW, Span::secs(60));
    Claims { aud: vec![audience.to_owned()], sub: format!("global:n:{name}"), ..claims }
}

fn algorithm(token: &str) -> serde_json::Value {
    let header = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').next().unwrap()).unwrap();
    serde_json::from_slice::<serde_json::Value>(&header).unwrap()["alg"].take()
}

#[tokio::test]
async fn an_identity_holds_until_it_expires_or_its_key_is_removed() {
    let keys = RootKeys::new(&KeyringConfig::default()).unwrap();
    let mut state = State::at(Position::default());
    keys.prepare_to_found(&state).await.unwrap();
    let spare = keys.0.spare.lock().as_ref().unwrap().id;
    let first = rotate(&keys, &mut state).await;
    assert_eq!(first, spare);
    let all = [("nomadproject.io", "a"), ("vault.io", "default"), ("vault.io", "vault_default")];
    let signed = keys.sign_all(&state, all.map(|(aud, name)| claims(aud, name)).into()).await;
    let [own, default, outside] = <[String; 3]>::try_from(signed.unwrap()).unwrap();
    assert_eq!([&own, &default].map(|token| algorithm(token)), ["EdDSA", "RS256"]);

    let verified = keys.verify(&state, &own, NOW).unwrap();
    assert_eq!(Some(&verified.bearer), claims("", "").bearer.as_ref());
    assert!(Arc::ptr_eq(&verified, &keys.verify(&state, &own, NOW).unwrap()), "checked twice");
    assert!(keys.verify(&state, &default, NOW).is_some());
    assert_eq!(keys.verify(&state, &outside, NOW), None, "what Vault is shown opens nothing here");
    assert_eq!(keys.verify(&state, &own, NOW + Span::secs(60)), None);
    assert!(!verified.is_due(&state, NOW + Span::secs(39)));
    assert!(verified.is_due(&state, NOW + Span::secs(41)));

    let [ours, theirs] = [&own, &default].map(|token| token.split('.').collect::<Vec<_>>());
    let mixed = [ours[0], theirs[1], ours[2]].join(".");
    for token in [&mixed, &format!("{}.{}.", ours[0], ours[1]), "a.b.c", ".", ""] {
        assert_eq!(keys.verify(&state, token, NOW), None, "{token}");
    }

    rotate(&keys, &mut state).await;
    assert!(keys.verify(&state, &own, NOW).unwrap().is_due(&state, NOW));
    change(&mut state, KeyChange::Remove { key: first, force: false });
    assert_eq!(keys.verify(&state, &own, NOW), None);
}

#[tokio::test]
async fn a_variable_opens_only_at_its_own_path_and_with_the_key_file() {
    let directory = tempfile::tempdir().unwrap();
    let with_file = |letter: &str| {
        let path = directory.path().join(letter);
        std::fs::write(&path, format!("{}A=\n", letter.repeat(42))).unwrap();
        RootKeys::new(&KeyringConfig { key_file: Some(path), ..KeyringConfig::default() })
    };
    let (keys, mut state) = (with_file("a").unwrap(), State::at(Position::default()));
    rotate(&keys, &mut state).await;

    let at = VariableKey { namespace: "default".into(), path: "db".to_owned() };
    let items = Items([("password".to_owned(), "hunter2".to_owned())].into());
    let sealed = Some(keys.seal(&state, &at, &items).unwrap());
    let mut variable = SealedVariable { meta: VariableMeta::from(at), items: sealed };
    assert_eq!(with_file("a").unwrap().unseal(&state, &variable).unwrap().items, items);

    let bare = RootKeys::new(&KeyringConfig::default()).unwrap();
    let complaint = |keys: &RootKeys| keys.unseal(&state, &variable).unwrap_err().message;
    assert!(complaint(&bare).contains("has no key_file"));
    assert!(complaint(&with_file("b").unwrap()).contains("is not the one"));
    assert!(bare.generate(&state).await.is_err());
    assert!(with_file("!").is_err());
    variable.meta.path = "public".to_owned();
    assert!(keys.unseal(&state, &variable).is_err());
}
