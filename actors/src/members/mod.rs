//! The servers of all regions, as gossip sees them.

mod directory;
mod exchange;
mod history;
mod tracker;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use drover_gossip::{Key, KeyOperation, KeyReport, Keyring, Profile};
use drover_rpc::{Connection, Dialer, Error};
use tokio::sync::watch;

pub use self::directory::Directory;
use self::history::HistoryRecorder;
pub use self::history::{MemberHistory, MembershipEvent};
pub(crate) use self::tracker::peer_of;
use self::tracker::*;
use crate::mailbox::Mailbox;
use crate::{Consensus, Identity, Threads};

/// Sends a datagram if it can, without waiting.
pub type SendPacket = Box<dyn Fn(&[u8], SocketAddr) + Send>;

/// The handle to the `MemberTracker` actor.
#[derive(Clone)]
pub struct Members {
    tracker: Mailbox<MemberTracker>,
    history: watch::Receiver<MemberHistory>,
}

impl Members {
    pub fn start(
        threads: &Threads,
        (profile, keyring): (Profile, Keyring),
        identity: Arc<Identity>,
        consensus: Consensus,
        directory: Directory,
        (send, dialer): (SendPacket, Arc<dyn Dialer>),
    ) -> io::Result<Self> {
        let recorder = HistoryRecorder::load(&identity)?;
        let (history, meter) =
            (recorder.follow(), consensus.metrics().mailboxes.member_tracker.clone());
        threads.liveness.spawn(history::keep(recorder.follow(), identity.clone()));
        let handles = Handles { identity, consensus, directory, recorder, send, dialer };
        let tracker = MemberTracker::new(profile, keyring, handles)?;
        Ok(Self { tracker: Mailbox::start(&threads.liveness, 256, &meter, tracker), history })
    }

    pub async fn receive(&self, from: SocketAddr, packet: Vec<u8>) -> Result<(), Error> {
        self.tracker.ask(Packet { from, packet }).await
    }

    /// Serves a connection to the gossip port.
    pub async fn answer(&self, from: SocketAddr, mut connection: Connection) -> io::Result<()> {
        let answered = async {
            let request = exchange::read(&mut connection).await?;
            let reply =
                self.tracker.ask(Question { from, request }).await.map_err(io::Error::other)?;
            exchange::write(&mut connection, &reply).await
        };
        tokio::time::timeout(exchange::TIMEOUT, answered).await?
    }

    pub async fn join(&self, address: SocketAddr) -> Result<Profile, drover_gossip::Error> {
        self.tracker.ask(Join(address)).await.unwrap_or(Err(drover_gossip::Error::Left))
    }

    /// Lets bootstrap begin, now that each configured address has been tried.
    pub fn first_join_pass_ended(&self) {
        self.tracker.tell(FirstJoinPassEnded);
    }

    /// Returns once the others know that this server is leaving for good.
    pub async fn leave(&self) -> Result<(), Error> {
        self.tracker.ask(Leave).await
    }

    pub async fn force_leave(&self, name: String, prune: bool) -> Result<(), Error> {
        match self.tracker.ask(ForceLeave { name, prune }).await? {
            // It is gone already, so a script can repeat the call.
            Err(drover_gossip::Error::NoSuchMember(_)) => Ok(()),
            outcome => outcome.map_err(Error::invalid),
        }
    }

    pub async fn manage_keys(&self, operation: KeyOperation) -> Result<KeyReport, Error> {
        self.tracker.ask(ManageKeys(operation)).await?.map_err(Error::invalid)
    }

    pub fn history(&self) -> watch::Receiver<MemberHistory> {
        self.history.clone()
    }

    /// The key that this server sends under, if gossip is encrypted.
    pub async fn primary_key(&self) -> Result<Option<Key>, Error> {
        self.tracker.ask(PrimaryKey).await
    }
}
