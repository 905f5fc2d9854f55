//! The server's actors and consensus.
