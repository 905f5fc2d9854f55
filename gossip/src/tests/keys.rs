use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::network::*;
use crate::KeyOperation::*;
use crate::keyring::MAX_KEYS;
use crate::*;

pub fn key(fill: u8, length: usize) -> Key {
    BASE64_STANDARD.encode(vec![fill; length]).parse().unwrap()
}

fn encrypted(size: usize, key: &Key) -> Network {
    let mut net = Network::new(size, 0);
    net.servers.iter_mut().for_each(|server| server.keyring = key.clone().into());
    net.assembled()
}

fn operate(net: &mut Network, operation: KeyOperation) -> Result<KeyReport, Error> {
    net.act(0, |gossip, now| gossip.manage_keys(operation, now))?;
    net.expect("the report", secs(3), |net| net.servers[0].key_report.is_some());
    net.run(secs(1));
    Ok(net.servers[0].key_report.take().unwrap())
}

#[test]
fn a_key_is_base64_of_an_aes_length() {
    assert_eq!("no key".parse::<Key>(), Err(Error::KeyEncoding));
    assert_eq!("YWJj".parse::<Key>(), Err(Error::KeyLength(3)));
    assert_eq!(format!("{:?}", Keyring::from(key(1, 16))), "Keyring([<key>])");
}

#[test]
fn rotation_disturbs_nobody_and_outlasts_a_restart() {
    let mut old = key(1, 16);
    let mut net = encrypted(3, &old);
    for new in [key(2, 24), key(3, 32)] {
        for operation in [Install(new.clone()), Use(new.clone()), Remove(old)] {
            assert_eq!(operate(&mut net, operation).unwrap().failures, [].into());
        }
        old = new;
    }
    assert!(net.servers.iter().all(|s| s.events.is_empty() && s.refusals.is_empty()));
    net.start(1, &[]);
    net.expect("the return", secs(3), Network::all_see_all);
    let all = KeyReport { members: 3, keys: [(old.into(), 3)].into(), failures: [].into() };
    assert_eq!(operate(&mut net, List), Ok(all));
}

#[test]
fn a_member_that_misses_an_operation_is_named() {
    let mut net = encrypted(3, &key(1, 32));
    net.mute = vec![2];
    let report = operate(&mut net, Install(key(2, 32))).unwrap();
    assert_eq!(report.failures, [("s2.global".into(), "no answer: timed out".into())].into());
    net.mute.clear();
    let report = operate(&mut net, Use(key(2, 32))).unwrap();
    assert_eq!(report.failures["s2.global"], "the peer refused: the key is not installed");
}

#[test]
fn impossible_operations_are_refused() {
    let mut net = encrypted(1, &key(0, 32));
    assert_eq!(operate(&mut net, Remove(key(0, 32))), Err(Error::KeyInUse));
    assert_eq!(operate(&mut net, Use(key(1, 32))), Err(Error::KeyNotInstalled));
    for fill in 0..MAX_KEYS as u8 {
        operate(&mut net, Install(key(fill, 32))).unwrap();
    }
    assert_eq!(operate(&mut net, Install(key(99, 32))), Err(Error::KeyringFull));
    let mut plain = Network::new(1, 0).assembled();
    assert_eq!(operate(&mut plain, Install(key(1, 32))), Err(Error::EncryptionOff));
}

#[test]
fn both_sides_of_a_key_mismatch_say_what_is_wrong() {
    for (keyring, refusal, join_error) in [
        (Keyring::default(), Error::NotEncrypted, Error::Encrypted),
        (key(2, 32).into(), Error::WrongKey, Error::WrongKey),
    ] {
        let mut net = Network::new(2, 0);
        net.servers[0].keyring = key(1, 32).into();
        net.servers[1].keyring = keyring;
        net.start(0, &[]);
        net.start(1, &[0]);
        net.run(secs(1));
        assert_eq!(net.servers[0].refusals, [refusal]);
        assert_eq!(net.servers[1].joins, [Err(join_error)]);
        assert_eq!(net.list(0), "s0 alive");
    }
}
