//! Agents that stop, stall and return.

use drover_tests::headline;

use super::*;

pub fn a_restarted_server_tells_only_of_itself(site: &mut Site) {
    let own = format!("{}.global", site.server().name());
    site.browser.click("Servers");
    site.browser.sees(".timeline", &["became the leader"]);
    assert!(site.cluster[site.follower].terminate().success());
    site.browser.sees(".notice", &["The server does not answer"]);
    site.cluster[site.follower].start();
    site.browser.sees("nav", &["live"]);
    site.browser
        .sees("section", &[&format!("as {own} saw it"), &format!("{own} went away and came back")]);
    site.look("servers");

    // A later event marks the end of what the restart has caused.
    let other = (site.follower + 1) % 3;
    let root = site.root();
    let leader = if site.cluster.leader() == other { (other + 1) % 3 } else { other };
    let address = site.cluster[leader].address().rpc;
    let transfer = format!("/v1/operator/raft/transfer-leadership?address={address}");
    let mut events = root.events("topic=Member&index=1");
    let joined = format!("MemberJoined {own}");
    events.through(|event| headline(event) == joined);
    events.through(|event| headline(event) == joined);
    until("the transfer", || root.status("PUT", &transfer, "") == 200);
    let elected = format!("LeaderElected {}.global", site.cluster[leader].name());
    let mut since =
        Vec::from_iter(events.through(|it| headline(it) == elected).iter().map(headline));
    since.retain(|it| !it.starts_with("LeaderLost"));
    assert_eq!(since, [elected]);
}

pub fn what_a_paused_agent_said_is_marked_as_old(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    for (name, agent) in [(WORKER, &site.worker), (STOCK, &site.stock)] {
        root.run(&on_node(name, Job::service(name).script("echo hello; exec sleep 300")));
        let log = format!("/allocations/{}", root.await_alloc(name, "running"));
        let node = format!("/clients/{}", site.node_id(name));
        let (path, figure) = if name == STOCK { (log, "hello") } else { (node, "Memory in use") };
        site.open(&path);
        browser.sees("main", &[figure]);
        agent.freeze();
        browser.sees(".notice", &["The node does not answer"]);
        browser.sees(".stale", &[figure]);
        agent.thaw();
        browser.sees_no(".notice", "");
    }

    site.server().freeze();
    browser.sees("nav", &["offline"]);
    browser.sees("main.frozen", &["The server does not answer", "This is what it said at"]);
    site.server().thaw();
    browser.sees("nav", &["live"]);
}

pub fn the_loss_and_return_of_a_quorum_are_named(site: &mut Site) {
    let others = [1, 2].map(|step| (site.follower + step) % 3);
    let own = format!("{}.global", site.server().name());
    let node = format!("/clients/{}", site.node_id(STOCK));
    others.iter().for_each(|other| site.cluster[*other].kill());
    site.open("/servers");
    site.browser.sees(".timeline", &[&format!("{own} lost its quorum")]);
    site.browser.click("Overview");
    site.browser.sees("main", &["knows no leader", "2 servers failed"]);
    site.look("no-quorum");
    site.open(&node);
    site.browser.sees("header [aria-disabled=true]", &["Drain"]);

    site.cluster[others[0]].start();
    site.browser.sees("nav", &["live"]);
    site.browser.sees_no("header [aria-disabled=true]", "");
    site.browser.click("Servers");
    site.browser.sees(".timeline", &[&format!("{own} has a quorum again")]);
}
