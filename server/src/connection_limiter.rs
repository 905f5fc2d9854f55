//! Who is let in at a port: so many connections from one address, and so many in all.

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

pub struct Door {
    per_client: usize,
    in_all: usize,
    budget: Budget,
    inside: Mutex<Inside>,
}

#[derive(Default)]
struct Inside {
    connections: usize,
    clients: BTreeMap<IpAddr, Client>,
}

struct Client {
    connections: usize,
    budget: Budget,
}

/// A connection's place, which it has until this is dropped.
pub struct Place {
    door: Arc<Door>,
    client: IpAddr,
    /// How many more connections its client had left when it came.
    pub spare: usize,
    pub budget: Budget,
}

/// So many eighths of the files that this process may open. The ports leave one eighth, since a
/// server whose database cannot open a file has to stop.
pub fn eighths_of_files(eighths: usize) -> io::Result<usize> {
    let (files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(usize::try_from(files).unwrap_or(usize::MAX) / 8 * eighths)
}

impl Door {
    pub fn new(per_client: usize, in_all: usize) -> Arc<Self> {
        let budget = Budget::NONE.share(PORT_BYTES);
        Arc::new(Self { per_client, in_all, budget, inside: Mutex::default() })
    }

    pub fn admit(self: &Arc<Self>, client: IpAddr) -> io::Result<Place> {
        let Inside { connections: total, clients } = &mut *self.inside.lock();
        if *total >= self.in_all {
            let why = "its share of the open files that this server may have";
            return Err(refusal(format!("the port has {total} connections, which is {why}")));
        }
        let newcomer = || Client { connections: 0, budget: self.budget.share(CLIENT_BYTES) };
        let Client { connections, budget } = clients.entry(client).or_insert_with(newcomer);
        if *connections >= self.per_client {
            return Err(refusal(format!(
                "its address has {connections} connections, which is the limit; see docs/limits.md"
            )));
        }
        (*connections, *total) = (*connections + 1, *total + 1);
        let spare = self.per_client - *connections;
        Ok(Place { door: self.clone(), client, spare, budget: budget.clone() })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Inside { connections, clients } = &mut *self.door.inside.lock();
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
        let door = Door::new(2, 3);
        let admit = |last: u8| door.admit([10, 0, 0, last].into()).map_err(|why| why.to_string());
        let [first, second] = [1, 1].map(|client| admit(client).unwrap());
        assert_eq!((first.spare, second.spare), (1, 0));
        assert!(admit(1).err().unwrap().contains("its address has 2 connections"));
        let other = admit(2).unwrap();
        assert!(admit(3).err().unwrap().contains("the port has 3 connections"));
        drop(first);
        assert!(admit(1).is_ok());
        drop((second, other));
        assert!(door.inside.lock().clients.is_empty());
    }
}
