//! The servers of one region.

use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use crate::{Agent, Config, eventually};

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
