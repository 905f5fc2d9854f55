//! Whole clusters on a simulated network.

mod bootstrap;
mod keys;
mod membership;
mod network;
mod wire;
