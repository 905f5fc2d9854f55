//! What is done to the servers and the clients.

use std::ops::Range;

use nix::sys::signal::Signal;

/// Servers are named by their places in an order that is drawn for each round.
pub struct Fault {
    pub name: &'static str,
    pub killed: Range<usize>,
    pub frozen: Range<usize>,
    /// Whether packets from one place to another are lost.
    pub is_cut: fn(usize, usize) -> bool,
    /// Sent to one client, which is back within its TTL.
    pub client: Option<Signal>,
    /// Whether three servers still reach each other, so that writes have to go on.
    pub leaves_quorum: bool,
}

const NONE: Fault = Fault {
    name: "",
    killed: 0..0,
    frozen: 0..0,
    is_cut: |_, _| false,
    client: None,
    leaves_quorum: true,
};

pub const FAULTS: [Fault; 17] = [
    Fault { name: "kill one", killed: 0..1, ..NONE },
    Fault { name: "kill two", killed: 0..2, ..NONE },
    Fault { name: "kill three", killed: 0..3, leaves_quorum: false, ..NONE },
    Fault { name: "kill all", killed: 0..5, leaves_quorum: false, ..NONE },
    Fault { name: "freeze one", frozen: 0..1, ..NONE },
    Fault { name: "freeze two", frozen: 0..2, ..NONE },
    Fault { name: "freeze all but one", frozen: 1..5, leaves_quorum: false, ..NONE },
    Fault { name: "freeze one, kill one", frozen: 0..1, killed: 1..2, ..NONE },
    Fault { name: "cut one off", is_cut: |from, to| from == 0 || to == 0, ..NONE },
    Fault { name: "cut two off", is_cut: |from, to| (from < 2) != (to < 2), ..NONE },
    Fault { name: "make one deaf", is_cut: |_, to| to == 0, ..NONE },
    Fault { name: "make one mute", is_cut: |from, _| from == 0, ..NONE },
    Fault {
        name: "leave one a single peer",
        is_cut: |from, to| from.min(to) == 0 && from.max(to) > 1,
        ..NONE
    },
    Fault {
        name: "split two from two, with one between",
        is_cut: |from, to| from.min(to) < 2 && from.max(to) > 2,
        ..NONE
    },
    Fault {
        name: "cut two off, kill another",
        is_cut: |from, to| (from < 2) != (to < 2),
        killed: 2..3,
        leaves_quorum: false,
        ..NONE
    },
    Fault { name: "kill one and a client", killed: 0..1, client: Some(Signal::SIGKILL), ..NONE },
    Fault { name: "freeze one and a client", frozen: 0..1, client: Some(Signal::SIGSTOP), ..NONE },
];
