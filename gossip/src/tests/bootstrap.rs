use std::time::{Duration, Instant};

use drover_model::{Id, ServerId};
use rand::RngExt;

use super::network::*;
use crate::bootstrap::{Bootstrap, BootstrapReply, BootstrapRequest, Proposal};
use crate::*;

/// Each founding, as the names of its founders.
fn founded(net: &Network) -> Vec<String> {
    let names = |f: &NewCluster| f.founders.iter().map(|p| &*p.name).collect::<Vec<_>>().join(" ");
    let mut foundings: Vec<_> = net.foundings.iter().map(names).collect();
    foundings.sort();
    foundings
}

fn waiting(net: &Network, n: usize) -> String {
    net.servers[n].waiting.as_ref().unwrap().to_string()
}

fn start_together(net: &mut Network) {
    let all: Vec<_> = (0..net.servers.len()).collect();
    all.iter().for_each(|&n| net.start(n, &all));
    net.run(secs(10));
}

#[test]
fn the_settings_decide_who_founds() {
    let cases: [(&[u32], &[&str], &str); 8] = [
        (&[1], &["s0"], "each join address"),
        (&[3, 3, 3], &["s0 s1 s2"], ""),
        (&[0, 3, 0], &["s0 s1 s2"], ""),
        (&[3, 3, 3, 3, 3], &["s0 s1 s2 s3 s4"], ""),
        (&[3, 3], &[], "2 of 3 are alive"),
        (&[0, 0, 0], &[], "bootstrap_expect is not set"),
        (&[3, 3, 5], &[], "s2.global has bootstrap_expect = 5, and this server has 3"),
        (&[3, 3, 1], &["s2"], "s2.global already belongs to cluster"),
    ];
    for (expects, foundings, reason) in cases {
        let mut net = Network::expecting(expects, 0);
        start_together(&mut net);
        assert_eq!(founded(&net), foundings, "{expects:?}");
        assert!(waiting(&net, 0).contains(reason), "{expects:?}: {}", waiting(&net, 0));
    }
}

#[test]
fn other_regions_do_not_count() {
    let mut net = Network::expecting(&[2, 1, 2], 0);
    net.servers[1].profile.region = "east".into();
    start_together(&mut net);
    assert_eq!(founded(&net), ["s0 s2", "s1"]);
}

#[test]
fn a_peer_set_to_bootstrap_alone_or_still_joining_blocks() {
    for (expect, reason) in [(1, "is set to bootstrap alone"), (3, "has not tried each")] {
        let mut net = Network::expecting(&[3, 3, expect], 0);
        net.start_without_joining(2);
        net.start(0, &[2]);
        net.start(1, &[2]);
        net.run(secs(10));
        assert!(waiting(&net, 0).contains(&format!("s2.global {reason}")), "{}", waiting(&net, 0));
        assert_eq!(net.foundings, []);
    }
}

/// The last server has met the others, and then stops answering over TCP.
fn with_a_silent_server(expects: &[u32]) -> Network {
    let mut net = Network::expecting(expects, 0);
    for n in 0..expects.len() {
        net.start_without_joining(n);
        net.act(n, |gossip, _| gossip.join(address(0)));
    }
    net.expect("all to meet", secs(5), Network::all_see_all);
    net.mute = vec![expects.len() - 1];
    (0..expects.len()).for_each(|n| net.act(n, Gossip::first_join_pass_ended));
    net.run(secs(15));
    net
}

#[test]
fn silence_blocks_unless_the_server_expects_nothing() {
    let mut net = with_a_silent_server(&[3, 3, 3, 3]);
    assert_eq!(waiting(&net, 0), "waiting for an answer from s3.global");
    assert_eq!(net.foundings, []);
    net.mute.clear();
    net.run(secs(6));
    assert_eq!(founded(&net), ["s0 s1 s2 s3"]);

    assert_eq!(founded(&with_a_silent_server(&[3, 3, 3, 0])), ["s0 s1 s2"]);
    assert_eq!(with_a_silent_server(&[3, 3, 0]).foundings, []);
}

#[test]
fn a_promise_outlasts_restarts_until_its_proposer_is_forced_to_leave() {
    let mut net = with_a_silent_server(&[2, 2, 2]);
    net.kill(0);
    net.mute.clear();
    net.start(1, &[]);
    net.run(secs(30));
    assert_eq!(net.servers[1].waiting, Some(WaitReason::Promised("s0.global".into())));
    assert_eq!(net.foundings, []);
    net.act(2, |gossip, now| gossip.force_leave("s0.global", false, now)).unwrap();
    net.run(secs(5));
    assert_eq!(founded(&net), ["s1 s2"]);
}

#[test]
fn a_restarted_proposer_releases_the_promises_to_its_former_run() {
    let mut net = with_a_silent_server(&[3, 3, 3]);
    net.start(0, &[]);
    net.mute.clear();
    net.run(secs(10));
    assert_eq!(founded(&net), ["s0 s1 s2"]);
}

#[test]
fn nobody_founds_beside_a_cluster_even_if_it_has_failed() {
    for expects in [&[1, 1][..], &[0, 2, 2]] {
        let mut net = Network::expecting(expects, 0);
        net.servers[0].profile.cluster = Some(cluster(1));
        let mut net = net.assembled();
        net.kill(0);
        net.run(secs(20));
        let refusal = ProposalRefusal::InCluster(cluster(1));
        let reason = WaitReason::Blocked { peer: "s0.global".into(), refusal };
        assert_eq!(net.servers[1].waiting, Some(reason));
        assert_eq!(net.foundings, []);
    }
}

#[test]
fn a_server_promises_only_to_one_complete_proposal() {
    let now = Instant::now();
    let three = 3.try_into().unwrap();
    let local = Profile { bootstrap_expect: Some(three), ..profile(3) };
    let members = [0, 1, 2].map(|n| Member { profile: profile(n), status: Status::Alive });
    let mut bootstrap = Bootstrap::new(None, 0, now);
    bootstrap.first_join_pass_ended();
    let ask = |bootstrap: &mut Bootstrap, from, id, expect: u32, servers: &[usize]| {
        let servers = servers.iter().map(|&n| profile(n).id).collect();
        let proposal =
            Proposal { cluster: cluster(id), expect: expect.try_into().unwrap(), servers };
        bootstrap.answer(
            &profile(from),
            &BootstrapRequest::Propose(proposal),
            &local,
            members.iter(),
            now,
        )
    };
    let all = &[0, 1, 2, 3][..];
    let refused = BootstrapReply::Refused;
    let expects = ProposalRefusal::Expects { theirs: three, ours: 4.try_into().unwrap() };
    for (from, id, expect, servers, answer) in [
        (0, 1, 4, all, refused(expects)),
        (0, 1, 3, &[0, 1, 3], refused(ProposalRefusal::LeftOut("s2.global".into()))),
        (7, 1, 3, all, refused(ProposalRefusal::ProposerNotAlive)),
        (1, 1, 3, all, BootstrapReply::Promised),
        (1, 1, 3, all, BootstrapReply::Promised),
        (0, 2, 3, all, refused(ProposalRefusal::PromisedTo("s1.global".into()))),
        // It may be an older proposal that was delayed.
        (1, 3, 3, all, refused(ProposalRefusal::PromisedTo("s1.global".into()))),
    ] {
        assert_eq!(ask(&mut bootstrap, from, id, expect, servers), answer);
    }
    let adopted = Profile { cluster: Some(cluster(1)), ..local.clone() };
    bootstrap.advance(&adopted, members.iter(), now);
    assert_eq!(ask(&mut bootstrap, 0, 2, 3, all), refused(ProposalRefusal::InCluster(cluster(1))));
}

#[test]
fn servers_that_start_and_restart_at_random_found_exactly_one_cluster() {
    for seed in 0..70 {
        let size = 3 + seed as usize % 7;
        let mut net = Network::expecting(&vec![3; size], seed);
        net.loss = 0.1;
        let all: Vec<_> = (0..size).collect();
        let spread = [1, 40, 400, 3000][net.rng.random_range(0..4)];
        for turn in 0..size + 2 {
            let n = if turn < size { turn } else { net.rng.random_range(0..size) };
            if turn < size {
                net.servers[n].profile.id = ServerId::from_bits(net.rng.random());
            }
            net.start(n, &all);
            let pause = Duration::from_millis(net.rng.random_range(0..spread));
            net.run(pause);
        }
        net.expect("a cluster", secs(20), |net| !net.foundings.is_empty());
        net.run(secs(8));
        assert_eq!(net.foundings.len(), 1, "seed {seed}");
        assert!(net.foundings[0].founders.len() >= 3, "seed {seed}");
    }
}
