//! The network: who listens where, what is under way, and what is wrong between machines.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use drover_rpc::{Connection, Dialer};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::tcp::{Sockets, Stream};
use super::{TICK, now};

/// With a second between them, as long as the real dialer waits.
const DIAL_TRIES: usize = 5;

#[derive(Clone, Default)]
pub struct Network(pub(super) Arc<Mutex<Shared>>);

#[derive(Default)]
pub(super) struct Shared {
    pub sockets: Sockets,
    routes: Routes,
    listeners: BTreeMap<SocketAddr, mpsc::UnboundedSender<(SocketAddr, Arrival)>>,
    packets: Vec<Packet>,
}

pub enum Arrival {
    Packet(Vec<u8>),
    Connection(Connection),
}

struct Packet {
    due: Duration,
    from: SocketAddr,
    to: SocketAddr,
    bytes: Vec<u8>,
}

/// It harms what goes one way only.
#[derive(Clone, Debug)]
pub struct Impairment {
    pub from: Vec<IpAddr>,
    pub to: Vec<IpAddr>,
    pub harm: Harm,
    pub until: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    /// This share is lost.
    Loss(f64),
    /// Each piece takes up to this much longer.
    Delay(Duration),
}

#[derive(Default)]
pub(super) struct Routes {
    impairments: Vec<Impairment>,
    unplugged: BTreeSet<IpAddr>,
    traffic: DefaultHasher,
}

impl Routes {
    /// When something that is sent now arrives, unless it is lost.
    pub fn send(&mut self, from: IpAddr, to: IpAddr) -> Option<Duration> {
        (now(), from, to).hash(&mut self.traffic);
        if self.unplugged.contains(&from) || self.unplugged.contains(&to) {
            return None;
        }
        let mut due = now() + TICK * u32::from(rand::random_ratio(1, 4));
        let on_route = |it: &&Impairment| it.from.contains(&from) && it.to.contains(&to);
        for impairment in self.impairments.iter().filter(on_route) {
            match impairment.harm {
                Harm::Loss(share) if rand::random_bool(share) => return None,
                Harm::Loss(_) => {}
                Harm::Delay(most) => due += most.mul_f64(rand::random()),
            }
        }
        Some(due)
    }
}

impl Network {
    pub fn dialer(&self, from: IpAddr) -> Arc<dyn Dialer> {
        Arc::new(Interface { network: self.clone(), ip: from })
    }

    /// Takes packets and connections, each with its sender, until the receiver is dropped.
    pub fn listen(&self, address: SocketAddr) -> mpsc::UnboundedReceiver<(SocketAddr, Arrival)> {
        let (sender, arrivals) = mpsc::unbounded_channel();
        self.0.lock().listeners.insert(address, sender);
        arrivals
    }

    pub fn listening_on(&self, port: u16) -> Vec<SocketAddr> {
        let shared = self.0.lock();
        let open = shared.listeners.iter().filter(|(_, listener)| !listener.is_closed());
        open.map(|(address, _)| *address).filter(|address| address.port() == port).collect()
    }

    pub fn send_packet(&self, from: SocketAddr, to: SocketAddr, bytes: &[u8]) {
        let mut shared = self.0.lock();
        if let Some(due) = shared.routes.send(from.ip(), to.ip()) {
            shared.packets.push(Packet { due, from, to, bytes: bytes.to_vec() });
        }
    }

    pub fn impair(&self, impairment: Impairment) {
        self.0.lock().routes.impairments.push(impairment);
    }

    /// The machine forgets its connections and answers nothing, as when it loses power.
    pub fn unplug(&self, machine: IpAddr) {
        let mut shared = self.0.lock();
        shared.routes.unplugged.insert(machine);
        shared.sockets.forget(machine);
    }

    pub fn plug_in(&self, machine: IpAddr) {
        self.0.lock().routes.unplugged.remove(&machine);
    }

    /// Hands over all that is due.
    pub fn deliver(&self) {
        let (now, Shared { sockets, routes, listeners, packets }) = (now(), &mut *self.0.lock());
        routes.impairments.retain(|impairment| impairment.until > now);
        sockets.transmit(routes);
        for Packet { from, to, bytes, .. } in packets.extract_if(.., |packet| packet.due <= now) {
            listeners.get(&to).map(|listener| listener.send((from, Arrival::Packet(bytes))));
        }
    }

    /// A digest of when each machine has sent to each other.
    pub fn fingerprint(&self) -> u64 {
        self.0.lock().routes.traffic.finish()
    }

    /// When the answer to a greeting comes, unless either is lost.
    fn greet(&self, from: IpAddr, to: IpAddr) -> Option<Duration> {
        let routes = &mut self.0.lock().routes;
        Some(routes.send(from, to)?.max(routes.send(to, from)?) + TICK)
    }

    fn connect(&self, from: IpAddr, to: SocketAddr) -> io::Result<Connection> {
        let listener = self.0.lock().listeners.get(&to).filter(|it| !it.is_closed()).cloned();
        let listener = listener.ok_or(io::ErrorKind::ConnectionRefused)?;
        let [ours, theirs] = Stream::pair(self, from, to.ip());
        drop(listener.send(((from, 0).into(), Arrival::Connection(Box::new(theirs)))));
        Ok(Box::new(ours))
    }
}

struct Interface {
    network: Network,
    ip: IpAddr,
}

impl Dialer for Interface {
    fn dial(&self, to: SocketAddr) -> BoxFuture<'static, io::Result<Connection>> {
        let (network, from) = (self.network.clone(), self.ip);
        Box::pin(async move {
            for _ in 0..DIAL_TRIES {
                if let Some(answered) = network.greet(from, to.ip()) {
                    sleep(answered - now()).await;
                    return network.connect(from, to);
                }
                sleep(Duration::from_secs(1)).await;
            }
            Err(io::ErrorKind::TimedOut.into())
        })
    }
}
