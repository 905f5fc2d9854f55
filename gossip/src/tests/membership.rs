use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::{Id, ServerId};
use rand::RngExt;

use super::network::*;
use crate::Change::*;
use crate::*;

const SEEDS: std::ops::Range<u64> = 0..8;

fn three(seed: u64) -> Network {
    Network::new(3, seed).assembled()
}

#[test]
fn a_killed_server_fails_within_ten_seconds_and_rejoins_from_memory() {
    for seed in SEEDS {
        let size = 2 + seed as usize;
        let mut net = Network::new(size, seed).assembled();
        net.loss = 0.05;
        net.kill(0);
        net.expect("failure", secs(10), |net| net.running().all(|n| net.changes(n, 0) == [Failed]));
        net.start(0, &[]);
        assert!(net.list(0).starts_with("s0 alive, s1 failed"));
        net.expect("the return", secs(8), Network::all_see_all);
        assert_eq!(net.changes(1, 0), [Failed, Join]);
    }
}

#[test]
fn the_last_of_five_sees_the_others_fail_within_ten_seconds() {
    for seed in SEEDS {
        let mut net = Network::new(5, seed).assembled();
        (1..5).for_each(|n| net.kill(n));
        net.expect_everywhere("s0 alive, s1 failed, s2 failed, s3 failed, s4 failed", secs(10));
    }
}

#[test]
fn loss_and_short_stalls_raise_no_alarm() {
    for seed in SEEDS {
        let mut net = Network::new(2 + seed as usize % 4, seed).assembled();
        net.loss = 0.1;
        for turn in 0..6 {
            net.stall(turn % net.servers.len(), secs(3));
            net.run(secs(7));
        }
        assert!(net.servers.iter().all(|server| server.events.is_empty()), "seed {seed}");
    }
}

#[test]
fn a_healed_partition_merges_without_failing_neighbours() {
    for seed in SEEDS {
        let mut net = Network::new(5, seed).assembled();
        net.cut_off = (0..=seed as usize % 2).collect();
        // The longest outlasts the failure detector's own memory.
        net.run(secs([4, 6, 20, 30, 5, 8, 12, 700][seed as usize]));
        net.cut_off.clear();
        net.run(secs(15));
        assert!(net.all_see_all(), "seed {seed}");
        assert_eq!(net.changes(3, 4), [], "seed {seed}");
    }
}

#[test]
fn leaving_differs_from_failing_and_each_is_reaped_in_its_time() {
    for seed in SEEDS {
        let mut net = Network::new(4, seed);
        net.settings.reap_left_after = secs(20);
        net.settings.reap_failed_after = secs(40);
        let mut net = net.assembled();
        net.loss = 0.2;
        net.act(2, Gossip::leave);
        net.expect("the farewell", secs(1), |net| net.servers[2].has_left);
        net.kill(2);
        net.kill(3);
        net.expect_everywhere("s0 alive, s1 alive, s2 left, s3 failed", secs(10));
        net.expect_everywhere("s0 alive, s1 alive, s3 failed", secs(21));
        net.expect_everywhere("s0 alive, s1 alive", secs(30));
        net.run(secs(25));
        assert_eq!(net.changes(0, 2), [Update, Leave, Reap]);
        assert_eq!(net.changes(0, 3), [Failed, Reap]);
    }
}

#[test]
fn a_server_leaves_even_if_nobody_answers_and_may_come_back() {
    let mut net = three(0);
    net.cut_off = vec![0];
    net.act(0, Gossip::leave);
    net.expect("the farewell", secs(3), |net| net.servers[0].has_left);
    assert_eq!(net.changes(0, 0), [Update, Leave]);
    net.cut_off.clear();
    net.start(0, &[]);
    net.expect("the return", secs(5), Network::all_see_all);

    net.act(1, Gossip::leave);
    net.expect_everywhere("s0 alive, s1 left, s2 alive", secs(2));
    net.start(1, &[]);
    net.expect("the return", secs(5), Network::all_see_all);
    assert_eq!(net.changes(2, 1), [Update, Leave, Join]);
}

#[test]
fn a_force_leave_spreads_and_only_a_running_server_refutes_it() {
    for seed in SEEDS {
        let mut net = three(seed);
        let force = |net: &mut Network, name, prune| {
            net.act(0, |gossip, now| gossip.force_leave(name, prune, now))
        };
        assert_eq!(force(&mut net, "s2", false), Err(Error::NoSuchMember("s2".into())));
        force(&mut net, "s2.global", true).unwrap();
        net.expect("the refutation", secs(1), Network::all_see_all);

        net.kill(2);
        net.expect_everywhere("s0 alive, s1 alive, s2 failed", secs(10));
        net.loss = 0.3;
        force(&mut net, "s2.global", false).unwrap();
        net.expect_everywhere("s0 alive, s1 alive, s2 left", secs(11));
        force(&mut net, "s2.global", true).unwrap();
        net.expect_everywhere("s0 alive, s1 alive", secs(11));
        net.start(0, &[]);
        net.run(secs(25));
        assert_eq!(net.changes(0, 2), []);
        net.start(2, &[]);
        net.expect("the return", secs(10), Network::all_see_all);
    }
}

#[test]
fn servers_are_followed_to_other_addresses() {
    let cases: [(&[usize], &[usize]); 4] =
        [(&[1, 0], &[]), (&[1, 2, 0], &[]), (&[0, 7, 8], &[]), (&[7, 8, 9], &[7])];
    for (seed, (addresses, join)) in (0..).zip(cases) {
        let mut net = Network::new(addresses.len(), seed).assembled();
        for (n, &to) in addresses.iter().enumerate() {
            net.kill(n);
            net.servers[n].profile.gossip_address = address(to);
        }
        (0..addresses.len()).for_each(|n| net.start(n, join));
        net.expect("the new addresses", secs(5), Network::all_see_all);
        net.run(secs(10));
        assert_eq!(net.changes(0, 1), [Failed, Join]);
    }
}

#[test]
fn a_wiped_server_is_another_member() {
    for (seed, join) in [(0, &[0][..]), (1, &[])] {
        let mut net = three(seed);
        net.servers[2].profile.id = ServerId::from_bits(99);
        net.servers[2].saved = SavedState::default();
        net.start(2, join);
        let both = "s0 alive, s1 alive, s2 alive, s2 failed";
        let limit = secs(if join.is_empty() { 10 } else { 2 });
        net.expect(both, limit, |net| net.list(0) == both && net.list(1) == both);
        net.act(0, |gossip, now| gossip.force_leave("s2.global", true, now)).unwrap();
        net.expect_everywhere("s0 alive, s1 alive, s2 alive", secs(3));
        assert_eq!(net.changes(0, 2), [Join]);
    }
}

#[test]
fn a_server_whose_memory_is_older_than_its_last_run_is_accepted() {
    let mut net = three(0);
    for _ in 0..3 {
        net.start(2, &[]);
        net.run(secs(3));
    }
    net.servers[2].saved = SavedState::default();
    net.servers[2].profile.gossip_address = address(7);
    net.start(2, &[0]);
    net.expect("the new address", secs(3), Network::all_see_all);
}

#[test]
fn joining_oneself_or_a_copy_is_an_error() {
    let mut net = Network::new(2, 0);
    let id = profile(0).id;
    net.servers[1].profile.id = id;
    net.start(0, &[0]);
    net.start(1, &[0]);
    net.run(secs(1));
    assert_eq!(net.servers[0].joins, [Err(Error::OwnAddress)]);
    assert_eq!(net.servers[1].joins, [Err(Error::SameId { peer: "s0.global".into(), id })]);
}

#[test]
fn two_clusters_of_a_region_stay_apart_even_through_another_region() {
    let mut net = Network::new(3, 0);
    net.servers[2].profile.region = "east".into();
    for n in 0..3 {
        net.servers[n].profile.cluster = Some(cluster(n as u128 + 1));
    }
    net.start(0, &[]);
    net.start(1, &[0]);
    net.run(secs(1));
    for error in [&net.servers[0].refusals[0], net.servers[1].joins[0].as_ref().unwrap_err()] {
        let text = error.to_string();
        assert!([1, 2].iter().all(|&n| text.contains(&cluster(n).to_string())), "{text}");
    }

    net.start(2, &[0, 1]);
    net.run(secs(40));
    assert_eq!(net.list(0), "s0 alive, s2 alive");
    assert_eq!(net.list(1), "s1 alive, s2 alive");
    assert_eq!(net.changes(0, 1), []);
    assert_eq!([net.changes(2, 0), net.changes(2, 1)], [[Join], [Join]]);
    assert_eq!(net.servers[0].refusals.len(), 1);
}

#[test]
fn a_member_that_gains_another_cluster_is_dropped() {
    let mut net = three(0);
    net.set_cluster(0, cluster(1));
    net.set_cluster(1, cluster(2));
    net.run(secs(30));
    assert_eq!(net.changes(0, 1), [Reap]);
    assert_eq!(net.list(1), "s1 alive, s2 alive");
    assert_eq!(net.list(2), "s0 alive, s1 alive, s2 alive");
}

#[test]
fn a_member_that_is_not_a_server_is_not_listed() {
    let mut net = Network::new(2, 0);
    net.servers[1].profile.role = Role::Other;
    net.start(0, &[]);
    net.start(1, &[0]);
    net.run(secs(15));
    assert_eq!(net.list(0), "s0 alive");
}

#[test]
fn after_any_faults_all_agree_and_the_events_add_up_to_the_list() {
    for seed in 0..20 {
        let mut net = Network::new(5, seed);
        (0..5).for_each(|n| net.start(n, &[0]));
        net.run(secs(3));
        net.loss = 0.15;
        for turn in 0..12 {
            let n = net.rng.random_range(1..5);
            let running = net.servers[n].gossip.is_some();
            match net.rng.random_range(0..7) {
                0 => net.kill(n),
                1 => net.cut_off = (0..n).collect(),
                2 => net.stall(n, secs(6)),
                3 if running => net.act(n, Gossip::leave),
                4 => drop(net.act(0, |g, now| g.force_leave(&format!("s{n}.global"), true, now))),
                5 => {
                    net.servers[n].profile.gossip_address = address(10 + turn);
                    net.start(n, &[]);
                }
                _ => net.cut_off.clear(),
            }
            let pause = Duration::from_millis(net.rng.random_range(0..6000));
            net.run(pause);
        }
        net.cut_off.clear();
        net.run(secs(7));
        for n in 1..5 {
            if net.servers[n].gossip.is_none() || net.servers[n].has_left {
                net.start(n, &[]);
            }
        }
        // A server that was forced out while cut off is no longer looked for.
        for n in 1..5 {
            net.act(n, |gossip, _| gossip.join(address(0)));
        }
        net.expect("agreement", secs(15), Network::all_see_all);
        for n in 0..5 {
            let mut mirror = BTreeMap::new();
            for MemberEvent { change, member } in &net.servers[n].events {
                match change {
                    Reap => mirror.remove(&member.profile.id),
                    _ => mirror.insert(member.profile.id, member),
                };
            }
            assert_eq!(mirror, net.members(n).map(|m| (m.profile.id, m)).collect());
        }
    }
}

#[test]
fn tags_are_those_of_a_nomad_server() {
    let profile = Profile { bootstrap_expect: 1.try_into().ok(), ..profile(0) };
    let tags = Member { profile, status: Status::Alive }.tags();
    let tags: Vec<_> = tags.iter().map(|(tag, value)| format!("{tag}={value}")).collect();
    assert_eq!(
        tags.join(" "),
        "bootstrap=1 build=1.0.0 dc=dc1 expect=1 id=00000000-0000-0000-0000-000000000001 \
         port=5100 raft_vsn=3 region=global revision=abc role=nomad rpc_addr=127.0.0.1 vsn=1"
    );
}
