use std::time::Instant;

use super::keys::key;
use super::network::*;
use crate::record::{Intent, Record, Report, Version};
use crate::wire::{Message, Packet, Request};
use crate::*;

fn start(profile: Profile, keyring: &Keyring, now: Instant) -> Result<Gossip, Error> {
    Gossip::new(profile, SavedState::default(), keyring.clone(), Settings::default(), 0, now)
}

/// A server, with a request and the kinds of packet that a peer sends it.
fn conversation(keyring: &Keyring, now: Instant) -> (Gossip, Vec<u8>, Vec<Vec<u8>>) {
    let [mut server, mut peer] = [0, 1].map(|n| start(profile(n), keyring, now).unwrap());
    let request_id = peer.join(address(0));
    let Some(Output::Call { request, .. }) = peer.drain().pop() else { panic!("no call") };
    peer.complete(request_id, Ok(server.answer(&request, now).0), now);
    peer.set_cluster(cluster(1), now);
    peer.tick(now + secs(1));
    let packets = peer.drain().into_iter().filter_map(|output| match output {
        Output::Send { packet, .. } => Some(packet),
        _ => None,
    });
    (server, request, packets.collect())
}

#[test]
fn damaged_messages_never_panic_and_sealed_ones_never_pass() {
    let now = Instant::now();
    for keyring in [Keyring::default(), key(1, 32).into()] {
        let (mut server, request, packets) = conversation(&keyring, now);
        assert!(packets.len() >= 2);
        for message in packets.iter().chain([&request]) {
            let mut accepts = |bytes: &[u8]| {
                let accepted =
                    server.receive(bytes, now).is_ok() || server.answer(bytes, now).1.is_none();
                server.drain();
                accepted
            };
            assert!(accepts(message));
            for place in 0..message.len() {
                assert!(!accepts(&message[..place]));
                for flip in [0x01, 0xff] {
                    let mut damaged = message.clone();
                    damaged[place] ^= flip;
                    assert!(!accepts(&damaged) || keyring.is_empty());
                }
            }
        }
    }
}

#[test]
fn unreadable_requests_are_refused_with_their_cause() {
    let now = Instant::now();
    let mut server = start(profile(0), &Keyring::default(), now).unwrap();
    let nested = [&[Request::MARKER, 1, 0, 0x81, 0xa1, b'x'][..], &[0x91; 100_000]].concat();
    for (request, cause) in [
        (b"GET / HTTP/1.1\r\n".to_vec(), "not a Drover server"),
        (vec![Request::MARKER, 2, 0], "speaks gossip version 2"),
        (vec![0; MAX_MESSAGE + 1], "exceeds the limit"),
        (nested, "depth limit exceeded"),
    ] {
        let error = server.answer(&request, now).1.unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_largest_profile_fits_a_packet_and_a_full_list_of_them_a_message() {
    let text = |length| "x".repeat(length);
    let address = "[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]:65535".parse().unwrap();
    let profile = Profile {
        name: text(255),
        region: text(128).into(),
        datacenter: text(128),
        build: text(64),
        revision: text(64),
        gossip_address: address,
        rpc_address: address,
        bootstrap_expect: u32::MAX.try_into().ok(),
        cluster: Some(cluster(1)),
        ..profile(0)
    };
    let keyring = key(1, 32).into();
    assert!(start(profile.clone(), &keyring, Instant::now()).is_ok());
    let longer = start(Profile { name: text(256), ..profile.clone() }, &keyring, Instant::now());
    assert_eq!(longer.err(), Some(Error::TooLong { field: "name", limit: 255 }));

    let name = profile.full_name();
    let version = Version { generation: u64::MAX, edit: u64::MAX };
    let record = Record { profile, version, intent: Intent::Leave };
    let swim_member = Some(detector::SwimMember::alive(detector::Identity::of(&record)));
    let from = Report { record, swim_member };
    let news = Packet::News(from.clone()).encode(&keyring);
    assert!(news.len() * (roster::MAX_MEMBERS + 1) <= MAX_MESSAGE);
    assert!(Packet::Reconnect { from, name }.encode(&keyring).len() <= MAX_PACKET);
}
