//! Limits the connections to a port, from each address and in total.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use drover_rpc::Budget;
use nix::sys::resource::{Resource, getrlimit};
use parking_lot::Mutex;

use crate::listeners::refusal;

/// What the large requests and unread replies of one address may hold. The largest request fits.
const CLIENT_BYTES: usize = 256 << 20;
/// The same for a whole port.
const PORT_BYTES: usize = 1 << 30;

pub struct ConnectionLimiter {
    max_per_client: usize,
    max_total: usize,
    budget: Budget,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    connections: usize,
    clients: BTreeMap<IpAddr, Client>,
}

struct Client {
    connections: usize,
    budget: Budget,
}

/// Counts one connection against the limits, until it is dropped.
pub struct ConnectionPermit {
    limiter: Arc<ConnectionLimiter>,
    client: IpAddr,
    /// How many more connections its client had left when it came.
    pub spare: usize,
    pub budget: Budget,
}

/// A share of the files that this process may open. The ports together leave one eighth free,
/// since a server whose database cannot open a file has to stop.
pub fn eighths_of_files(eighths: usize) -> io::Result<usize> {
    let (files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(usize::try_from(files).unwrap_or(usize::MAX) / 8 * eighths)
}

impl ConnectionLimiter {
    pub fn new(max_per_client: usize, max_total: usize) -> Arc<Self> {
        let budget = Budget::NONE.share(PORT_BYTES);
        Arc::new(Self { max_per_client, max_total, budget, counts: Mutex::default() })
    }

    pub fn admit(self: &Arc<Self>, client: IpAddr) -> io::Result<ConnectionPermit> {
        let Counts { connections: total, clients } = &mut *self.counts.lock();
        if *total >= self.max_total {
            let why = "its share of the open files that this server may have";
            return Err(refusal(format!("the port has {total} connections, which is {why}")));
        }
        let new_client = || Client { connections: 0, budget: self.budget.share(CLIENT_BYTES) };
        let Client { connections, budget } = clients.entry(client).or_insert_with(new_client);
        if *connections >= self.max_per_client {
            return Err(refusal(format!(
                "its address has {connections} connections, which is the limit; see docs/limits.md"
            )));
        }
        (*connections, *total) = (*connections + 1, *total + 1);
        let spare = self.max_per_client - *connections;
        Ok(ConnectionPermit { limiter: self.clone(), client, spare, budget: budget.clone() })
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let Counts { connections, clients } = &mut *self.limiter.counts.lock();
        *connections -= 1;
        match clients.get_mut(&self.client) {
            Some(client) if client.connections > 1 => client.connections -= 1,
            _ => _ = clients.remove(&self.client),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_counts_for_its_address_and_for_the_port_until_it_is_dropped() {
        let limiter = ConnectionLimiter::new(2, 3);
        let admit =
            |last: u8| limiter.admit([10, 0, 0, last].into()).map_err(|why| why.to_string());
        let [first, second] = [1, 1].map(|client| admit(client).unwrap());
        assert_eq!((first.spare, second.spare), (1, 0));
        assert!(admit(1).err().unwrap().contains("its address has 2 connections"));
        let other = admit(2).unwrap();
        assert!(admit(3).err().unwrap().contains("the port has 3 connections"));
        drop(first);
        assert!(admit(1).is_ok());
        drop((second, other));
        assert!(limiter.counts.lock().clients.is_empty());
    }
}
