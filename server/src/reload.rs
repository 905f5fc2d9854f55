//! Carries a request to reload from the API to the agent, which alone can read its files.

use drover_rpc::Error;
use tokio::sync::{Mutex, mpsc, oneshot};

/// Takes the names of the changed settings that need a restart, or why nothing was applied.
pub type ReloadRequest = oneshot::Sender<anyhow::Result<Vec<&'static str>>>;

pub struct Reloads {
    sender: mpsc::Sender<ReloadRequest>,
    receiver: Mutex<mpsc::Receiver<ReloadRequest>>,
}

impl Default for Reloads {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(1);
        Self { sender, receiver: Mutex::new(receiver) }
    }
}

impl Reloads {
    /// Returns once the agent has reloaded, with the settings that still need a restart.
    pub async fn ask(&self) -> Result<Vec<&'static str>, Error> {
        const STOPPING: &str = "the agent is stopping";
        let (request, outcome) = oneshot::channel();
        self.sender.send(request).await.map_err(|_| Error::failed(STOPPING))?;
        outcome.await.map_err(|_| Error::failed(STOPPING))?.map_err(|error| {
            Error::invalid(format_args!("the configuration is not reloaded: {error:#}"))
        })
    }

    pub async fn next(&self) -> ReloadRequest {
        self.receiver.lock().await.recv().await.expect("this holds the sender")
    }
}
