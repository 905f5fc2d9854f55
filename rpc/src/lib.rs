//! Nomad's MessagePack RPC.
