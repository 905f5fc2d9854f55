//! The servers of one region.

use std::io::Cursor;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use drover_storage::Snapshot;

use crate::{Agent, Api, Config, eventually, until};

/// `cluster[0]` is named `s1`, and so on.
pub struct Cluster {
    pub servers: Vec<Agent>,
}

impl Cluster {
    /// Starts the servers, and waits until all of them vote and know the leader.
    #[track_caller]
    pub fn start(size: usize) -> Self {
        Self::with(size, "")
    }

    /// The same, with more configuration for each.
    #[track_caller]
    pub fn with(size: usize, hcl: &str) -> Self {
        let cluster = Self::launch(size, |config| config.expect(size).hcl(hcl));
        cluster.leader();
        cluster[0].api().await_voters(size);
        cluster
    }

    /// Starts servers that list each other, all at once, and waits only until they listen.
    #[track_caller]
    pub fn launch(size: usize, configure: impl Fn(Config) -> Config) -> Self {
        let configs: Vec<_> = (1..=size).map(|n| Config::server(&format!("s{n}"))).collect();
        let addresses: Vec<_> = configs.iter().map(|config| config.address().gossip).collect();
        let joined = |config: Config| if size > 1 { config.join(&addresses) } else { config };
        let mut servers: Vec<_> =
            configs.into_iter().map(|c| configure(joined(c)).spawn()).collect();
        for server in &mut servers {
            server.await_listening();
        }
        Self { servers }
    }

    /// The gossip addresses, to [`join`](Config::join).
    pub fn gossip(&self) -> Vec<SocketAddr> {
        self.servers.iter().map(|server| server.address().gossip).collect()
    }

    pub fn apis(&self) -> Vec<Api> {
        self.servers.iter().map(Agent::api).collect()
    }

    /// The servers that have not been stopped.
    pub fn running(&self) -> Vec<&Agent> {
        self.servers.iter().filter(|server| server.is_started()).collect()
    }

    /// Waits until the running servers agree that one of them leads. None may be frozen.
    #[track_caller]
    pub fn leader(&self) -> usize {
        eventually("the servers to agree on a leader", || {
            let mut views = self.running().into_iter().map(|server| server.api().leader());
            let leader = views.next()??;
            let is_it = |s: &Agent| s.is_started() && s.address().rpc.to_string() == leader;
            let agreed = views.all(|view| view.as_ref() == Some(&leader));
            self.servers.iter().position(is_it).filter(|_| agreed)
        })
    }

    /// Has `server` lead.
    #[track_caller]
    pub fn elect(&self, server: usize) {
        let path =
            format!("/v1/operator/raft/transfer-leadership?address={}", self[server].address().rpc);
        until(&format!("{} to lead", self[server].name()), || {
            self[server].api().status("PUT", &path, "") == 200 && self.leader() == server
        });
    }

    /// Waits until the running servers hold the same rows at one index, each on its own.
    #[track_caller]
    pub fn await_equal(&self) {
        let rows = |server: &Agent| {
            let mut file = server.api().bytes("/v1/operator/snapshot?stale")?;
            let mut snapshot = Snapshot::open(Cursor::new(&mut file)).expect("a snapshot");
            assert_eq!(snapshot.header.server, server.name());
            Some((snapshot.header.index, snapshot.next_rows(usize::MAX).expect("its rows")))
        };
        until("the replicas to be equal", || {
            let is_well = |server: &Agent| server.api().read("/v1/agent/health").is_some();
            let all =
                Vec::from_iter(self.running().into_iter().map(|it| is_well(it).then(|| rows(it))?));
            all.iter().all(|one| one.is_some() && *one == all[0])
        });
    }

    /// The running servers other than the leader.
    #[track_caller]
    pub fn followers(&self) -> Vec<usize> {
        let leader = self.leader();
        (0..self.servers.len()).filter(|&n| n != leader && self[n].is_started()).collect()
    }
}

impl Index<usize> for Cluster {
    type Output = Agent;

    fn index(&self, number: usize) -> &Agent {
        &self.servers[number]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, number: usize) -> &mut Agent {
        &mut self.servers[number]
    }
}
