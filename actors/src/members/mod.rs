//! The servers of all regions, as gossip sees them.

mod directory;
mod exchange;
mod tracker;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use drover_gossip::{KeyOperation, KeyReport, Keyring, Member, MemberEvent, Profile};
use drover_model::Timestamp;
use drover_rpc::{Connection, Dialer, Error};
use tokio::sync::broadcast;

pub use self::directory::Directory;
pub(crate) use self::tracker::peer_of;
use self::tracker::*;
use crate::mailbox::Mailbox;
use crate::{Consensus, Identity, Lanes};

/// Sends a datagram if it can, without waiting.
pub type SendPacket = Box<dyn Fn(&[u8], SocketAddr) + Send>;

#[derive(Clone, Debug)]
pub enum MembershipEvent {
    Member(MemberEvent),
    /// This region has a new leader, or none.
    Leader(Option<Member>),
}

pub struct Subscription {
    pub members: Vec<Member>,
    pub leader: Option<Member>,
    /// All that happens after the above. A reader that falls behind is told how much it missed.
    pub events: broadcast::Receiver<(Timestamp, MembershipEvent)>,
}

/// The handle to the `MemberTracker` actor.
#[derive(Clone)]
pub struct Members(Mailbox<MemberTracker>);

impl Members {
    pub fn start(
        lanes: &Lanes,
        (profile, keyring): (Profile, Keyring),
        identity: Arc<Identity>,
        consensus: Consensus,
        directory: Directory,
        (send, dialer): (SendPacket, Arc<dyn Dialer>),
    ) -> io::Result<Self> {
        let world = World { identity, consensus, directory, send, dialer };
        Ok(Self(Mailbox::start(&lanes.liveness, 256, MemberTracker::new(profile, keyring, world)?)))
    }

    pub async fn receive(&self, from: SocketAddr, packet: Vec<u8>) -> Result<(), Error> {
        self.0.ask(Packet { from, packet }).await
    }

    /// Serves a connection to the gossip port.
    pub async fn answer(&self, from: SocketAddr, mut connection: Connection) -> io::Result<()> {
        let answered = async {
            let request = exchange::read(&mut connection).await?;
            let reply = self.0.ask(Question { from, request }).await.map_err(io::Error::other)?;
            exchange::write(&mut connection, &reply).await
        };
        tokio::time::timeout(exchange::TIMEOUT, answered).await?
    }

    pub async fn join(&self, address: SocketAddr) -> Result<Profile, drover_gossip::Error> {
        self.0.ask(Join(address)).await.unwrap_or(Err(drover_gossip::Error::Left))
    }

    /// Lets bootstrap begin, now that each configured address has been tried.
    pub fn first_join_pass_ended(&self) {
        self.0.tell(FirstJoinPassEnded);
    }

    /// Returns once the others know that this server is leaving for good.
    pub async fn leave(&self) -> Result<(), Error> {
        self.0.ask(Leave).await
    }

    pub async fn force_leave(&self, name: String, prune: bool) -> Result<(), Error> {
        self.0.ask(ForceLeave { name, prune }).await?.map_err(Error::invalid)
    }

    pub async fn manage_keys(&self, operation: KeyOperation) -> Result<KeyReport, Error> {
        self.0.ask(ManageKeys(operation)).await?.map_err(Error::invalid)
    }

    pub async fn subscribe(&self) -> Result<Subscription, Error> {
        self.0.ask(Subscribe).await
    }

    pub async fn is_encrypted(&self) -> Result<bool, Error> {
        self.0.ask(IsEncrypted).await
    }
}
