//! What lets a node fetch a sticky disk from another. Only the servers and the node that has the
//! disk know its secret, and so only they can make one.

use base64::prelude::{BASE64_URL_SAFE, Engine};

use crate::{AllocId, NodeSecret};

pub struct MigrateToken(blake2b_simd::Hash);

impl MigrateToken {
    pub fn new(holder: NodeSecret, alloc: AllocId) -> Self {
        let (key, alloc) = (holder.to_string(), alloc.to_string());
        Self(blake2b_simd::Params::new().key(key.as_bytes()).hash(alloc.as_bytes()))
    }

    pub fn text(&self) -> String {
        BASE64_URL_SAFE.encode(self.0.as_bytes())
    }

    /// It compares in constant time.
    pub fn matches(&self, text: &[u8]) -> bool {
        BASE64_URL_SAFE.decode(text).is_ok_and(|given| self.0 == given[..])
    }
}
