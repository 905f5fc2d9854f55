//! Loopback addresses that nothing else uses.
//!
//! None is handed out twice, so a server that still dials an old peer never meets another test's.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

/// How many test processes can run at once. Each has one 127.x.0.0/16 and one range of ports.
const BLOCKS: u8 = 32;
const FIRST_NETWORK: u8 = 100;
const PORTS_PER_BLOCK: u16 = 100;
/// All ports are below those that the kernel and the scheduler hand out.
const FIRST_SHARED_PORT: u16 = 15000;
const CLAIM_PORT: u16 = 14645;
const HTTP_PORT: u16 = 14646;

/// This process's block, which is its own for as long as it holds the listener.
static BLOCK: LazyLock<(u8, TcpListener)> = LazyLock::new(|| {
    let claim =
        |block| TcpListener::bind((Ipv4Addr::new(127, FIRST_NETWORK + block, 0, 1), CLAIM_PORT));
    (0..BLOCKS)
        .find_map(|block| Some((block, claim(block).ok()?)))
        .expect("the tests need to listen on addresses throughout 127.0.0.0/8")
});

/// Where one agent listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub http: SocketAddr,
    pub rpc: SocketAddr,
    pub gossip: SocketAddr,
}

impl Address {
    /// At an IP address of its own.
    pub fn fresh() -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(2);
        let [high, low] = NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        Self::new(Ipv4Addr::new(127, FIRST_NETWORK + BLOCK.0, high, low).into(), HTTP_PORT)
    }

    /// With ports of its own, at an IP address that is shared, such as `::1`.
    pub fn on(ip: impl Into<IpAddr>) -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(0);
        let offset = NEXT.fetch_add(3, Ordering::Relaxed);
        assert!(offset + 3 <= PORTS_PER_BLOCK, "too many agents on shared addresses");
        Self::new(ip.into(), FIRST_SHARED_PORT + u16::from(BLOCK.0) * PORTS_PER_BLOCK + offset)
    }

    fn new(ip: IpAddr, first_port: u16) -> Self {
        let [http, rpc, gossip] = [0, 1, 2].map(|n| SocketAddr::new(ip, first_port + n));
        Self { http, rpc, gossip }
    }
}
