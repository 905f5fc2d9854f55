//! What a login needs of the root keys.

use aws_lc_rs::signature::RsaKeyPair;
use drover_model::{Id, KeyId};
use drover_rpc::Error;
use drover_storage::State;

use super::{Algorithm, RootKeys};

impl RootKeys {
    /// Encrypts what leaves the servers and is to come back. It opens only in the same `context`.
    pub fn seal_envelope(
        &self,
        state: &State,
        context: &[u8],
        plain: Vec<u8>,
    ) -> Result<Vec<u8>, Error> {
        let key = self.active(state)?;
        Ok([&key.id.bits().to_be_bytes()[..], &key.cipher.seal(context, plain)?].concat())
    }

    pub fn open_envelope(&self, state: &State, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (id, sealed) = sealed.split_first_chunk()?;
        let key = state.root_key(KeyId::from_bits(u128::from_be_bytes(*id)))?;
        self.open(state, key).ok()?.cipher.open(context, sealed)
    }

    /// Lends `sign` the active RSA key, with its name in the JWKS.
    pub fn with_active_rsa_key<T>(
        &self,
        state: &State,
        sign: impl FnOnce(String, &RsaKeyPair) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let key = self.active(state)?;
        let rsa = key.rsa.as_ref().ok_or_else(|| Error::failed("no RSA key is active"))?;
        sign(Algorithm::Rs256.key_name(key.id, false), rsa)
    }
}
