//! What a server hears on its gossip port. It has no key, so that every message is read.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use drover_gossip::{Gossip, Keyring, Output, Profile, Role, SavedState, Settings};
use drover_model::{Id, ServerId};

/// Stands between messages. A length before each would seldom survive a mutation.
const SEPARATOR: u8 = 0xc1;
/// Time passes after each message, so that timers act on what it said.
const PAUSE: Duration = Duration::from_millis(700);

fn server(number: u8, now: Instant) -> Gossip {
    let profile = Profile {
        id: ServerId::from_bits(number.into()),
        name: format!("s{number}"),
        region: "global".into(),
        datacenter: "dc1".to_owned(),
        gossip_address: ([127, 0, 0, number], 4648).into(),
        rpc_address: ([127, 0, 0, number], 4647).into(),
        build: "1.0.0".to_owned(),
        revision: String::new(),
        bootstrap_expect: NonZeroU32::new(2),
        cluster: None,
        role: Role::Server,
    };
    let (memory, keys, settings) = (SavedState::default(), Keyring::default(), Settings::default());
    let mut server = Gossip::new(profile, memory, keys, settings, 0, now).expect("a valid profile");
    server.first_join_pass_ended(now);
    server
}

/// Each message is tried as a datagram, as a request, and as the reply to every open call.
pub fn conversation(bytes: &[u8]) {
    let mut now = Instant::now();
    let mut server = server(1, now);
    for message in bytes.split(|byte| *byte == SEPARATOR).take(64) {
        _ = server.receive(message, now);
        server.answer(message, now);
        for output in server.drain() {
            if let Output::Call { request_id, .. } = output {
                server.complete(request_id, Ok(message.to_vec()), now);
            }
        }
        now += PAUSE;
        server.tick(now);
    }
}

/// What one server sends another as they meet, agree to found a cluster, and part.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut now = Instant::now();
    let (mut listener, mut speaker, mut heard) = (server(1, now), server(2, now), Vec::new());
    speaker.join(listener.local().gossip_address);
    for round in 0..6 {
        if round == 5 {
            speaker.leave(now);
        }
        heard.extend(deliver(&mut speaker, &mut listener, now).into_iter().map(|(said, _)| said));
        heard.extend(
            deliver(&mut listener, &mut speaker, now).into_iter().flat_map(|(_, reply)| reply),
        );
        now += PAUSE;
        [&mut listener, &mut speaker].into_iter().for_each(|server| server.tick(now));
    }
    let after_the_join = heard.iter().map(|message| [&heard[0][..], message].join(&SEPARATOR));
    after_the_join.chain([heard.join(&SEPARATOR)]).collect()
}

/// Gives each message, with the reply if it had one.
fn deliver(from: &mut Gossip, to: &mut Gossip, now: Instant) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
    let outputs = from.drain();
    let deliver = |output| match output {
        Output::Send { packet, .. } => to.receive(&packet, now).ok().map(|()| (packet, None)),
        Output::Call { request_id, request, .. } => {
            let (reply, _) = to.answer(&request, now);
            from.complete(request_id, Ok(reply.clone()), now);
            Some((request, Some(reply)))
        }
        _ => None,
    };
    outputs.into_iter().filter_map(deliver).collect()
}
