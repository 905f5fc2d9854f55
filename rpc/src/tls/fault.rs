//! Why one end of a connection would not take the other's certificate, and what to do about it.

use std::io;

use drover_model::Timestamp;
use rustls::{AlertDescription, CertificateError};

/// "It" is the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CertificateFault {
    #[error("its certificate expired at {0}; renew that one, or correct the clock here")]
    TheirsExpired(Timestamp),
    #[error("its certificate is not valid until {0}; correct the clock that is wrong")]
    TheirsEarly(Timestamp),
    #[error(
        "its certificate is from another CA than is trusted here; \
         give both ends certificates and the CA file of one cluster"
    )]
    TheirsForeign,
    #[error("it showed no certificate; give it one from this cluster's CA")]
    TheirsMissing,
    #[error(
        "it refuses our certificate as expired or not yet valid; \
         renew ours, or correct the clock that is wrong"
    )]
    OursExpired,
    #[error(
        "it refuses our certificate, which is from another CA than it trusts; \
         get one from that cluster's CA"
    )]
    OursForeign,
    #[error("it asks for a certificate; show one from that cluster's CA")]
    OursMissing,
    #[error("it refuses our certificate; its log says why")]
    OursRefused,
}

impl CertificateFault {
    pub fn of(error: &rustls::Error) -> Option<Self> {
        let at = |time: &rustls::pki_types::UnixTime| super::lifetime::at(time.as_secs() as i64);
        Some(match error {
            rustls::Error::InvalidCertificate(why) => match why {
                CertificateError::ExpiredContext { not_after, .. } => {
                    Self::TheirsExpired(at(not_after))
                }
                CertificateError::NotValidYetContext { not_before, .. } => {
                    Self::TheirsEarly(at(not_before))
                }
                // The second is a CA of the same name, with another key.
                CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                    Self::TheirsForeign
                }
                _ => return None,
            },
            rustls::Error::NoCertificatesPresented => Self::TheirsMissing,
            rustls::Error::AlertReceived(alert) => match alert {
                AlertDescription::CertificateExpired => Self::OursExpired,
                AlertDescription::UnknownCA => Self::OursForeign,
                AlertDescription::CertificateRequired => Self::OursMissing,
                AlertDescription::BadCertificate
                | AlertDescription::CertificateRevoked
                | AlertDescription::CertificateUnknown
                | AlertDescription::DecryptError
                | AlertDescription::NoCertificate
                | AlertDescription::UnsupportedCertificate => Self::OursRefused,
                _ => return None,
            },
            _ => return None,
        })
    }

    /// The fault that made a read or a handshake fail, if one did.
    pub fn behind(error: &io::Error) -> Option<Self> {
        Self::of(error.get_ref()?.downcast_ref()?)
    }

    /// The text of an error, in these words if it is about a certificate.
    pub(crate) fn describe(error: &io::Error) -> String {
        Self::behind(error).map_or_else(|| error.to_string(), |fault| fault.to_string())
    }
}
