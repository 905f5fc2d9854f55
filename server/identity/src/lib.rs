//! What a server signs, encrypts and asks of Vault.
//!
//! This crate is internal to Drover and has no stable interface.

mod authority;
mod keyring;
mod vault;

pub use authority::{
    KeyHolder, agent_params, ca_params, fingerprint, join_token_id, new_authority,
};
pub use keyring::{Algorithm, Cipher, RootKeys, Verified, json_web_key};
pub use vault::{MAX_CALLS_AT_ONCE, TokenRequest, Vault};
