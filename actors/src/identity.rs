//! Who this server is, and which cluster it belongs to.

use drover_model::{ClusterId, Region, ServerId};
use drover_rpc::peer::{Hello, Purpose};
use drover_storage::{Disk, DiskError, EntryVersion, LocalKey};
use tokio::sync::{Mutex, watch};

pub struct Identity {
    pub id: ServerId,
    pub region: Region,
    pub disk: Disk,
    pub(crate) cluster: watch::Sender<Option<ClusterId>>,
    /// Held while a cluster's ID goes to disk, so that two cannot both be taken.
    adopting: Mutex<()>,
}

impl Identity {
    /// An empty data directory gets a new ID, since Raft must never see an old one with less log.
    pub fn load(disk: Disk, region: Region) -> Result<Self, DiskError> {
        let id = match disk.local(LocalKey::ServerId)? {
            Some(id) => id,
            None => {
                let id = ServerId::random();
                disk.set_local(LocalKey::ServerId, &id)?;
                id
            }
        };
        let cluster = watch::Sender::new(disk.local(LocalKey::ClusterId)?);
        Ok(Self { id, region, disk, cluster, adopting: Mutex::default() })
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        *self.cluster.borrow()
    }

    pub fn hello(&self, purpose: Purpose, version: EntryVersion, to: ServerId) -> Hello {
        let (region, cluster) = (self.region.clone(), self.cluster());
        Hello { version: version.into(), purpose, region, cluster, from: self.id, to }
    }

    /// Judges another server's handshake. The first Raft connection makes this one a member.
    pub async fn admit(&self, hello: &Hello) -> Result<(), String> {
        if hello.to != self.id {
            return Err(format!("this address belongs to server {}, not {}", self.id, hello.to));
        }
        match (hello.purpose, hello.cluster.filter(|_| hello.region == self.region)) {
            (Purpose::Raft, Some(theirs)) => self.adopt(theirs).await,
            (Purpose::Raft, None) => {
                Err(format!("Raft is for the cluster of region {}", self.region))
            }
            (Purpose::Calls, Some(theirs)) => self.check(theirs),
            (Purpose::Calls, None) => Ok(()),
        }
    }

    fn check(&self, theirs: ClusterId) -> Result<(), String> {
        match self.cluster() {
            Some(ours) if ours != theirs => {
                Err(format!("server {} belongs to cluster {ours}, not {theirs}", self.id))
            }
            _ => Ok(()),
        }
    }

    /// Joins `cluster` for good, unless this server is in another.
    pub(crate) async fn adopt(&self, cluster: ClusterId) -> Result<(), String> {
        let _adopting = self.adopting.lock().await;
        self.check(cluster)?;
        if self.cluster().is_none() {
            self.save(LocalKey::ClusterId, cluster).await.map_err(|error| error.to_string())?;
            self.cluster.send_replace(Some(cluster));
        }
        Ok(())
    }

    /// Writes on a thread of its own, since the callers' threads must not wait for the disk.
    pub(crate) async fn save<T>(&self, key: LocalKey, value: T) -> std::io::Result<()>
    where
        T: serde::Serialize + Send + 'static,
    {
        let disk = self.disk.clone();
        Ok(tokio::task::spawn_blocking(move || disk.set_local(key, &value)).await??)
    }
}
