//! When an agent's certificates expire, and when to warn of that.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use drover_model::{Span, Timestamp};
use rustls::pki_types::CertificateDer;
use x509_parser::certificate::X509Certificate;

/// An agent warns in the last such part of a life. What renews itself has done so before.
const WARNING_PART: i64 = 10;
/// Issuers date a certificate back for slow clocks, by no more than this.
const MAX_BACKDATING: Span = Span::hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificateFile {
    Own,
    Ca,
}

impl CertificateFile {
    pub const ALL: [Self; 2] = [Self::Own, Self::Ca];

    /// The key that names it in the `tls` block.
    pub fn key(self) -> &'static str {
        match self {
            Self::Own => "cert_file",
            Self::Ca => "ca_file",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    NotYetValid,
    Valid,
    Expiring,
    Expired,
}

/// The life of the certificate that decides how long a file is of use.
#[derive(Clone, Debug)]
pub struct Lifetime {
    file: CertificateFile,
    path: PathBuf,
    not_before: Timestamp,
    /// Backdating is left out, since it would dwarf a life of seconds.
    issued: Timestamp,
    not_after: Timestamp,
}

impl Lifetime {
    /// A chain lasts as long as its shortest link.
    pub(super) fn of_chain(path: &Path, chain: &[CertificateDer]) -> Option<Self> {
        let first_to_end = parsed(chain).min_by_key(|it| it.validity().not_after)?;
        Some(Self::new(CertificateFile::Own, path, &first_to_end))
    }

    /// Of several CAs, the one that signed `chain` counts, so that a retired one may stay listed.
    pub(super) fn of_ca(
        path: &Path,
        cas: &[CertificateDer],
        chain: &[CertificateDer],
    ) -> Option<Self> {
        let signed = |ca: &X509Certificate| parsed(chain).any(|it| it.issuer() == ca.subject());
        let ca = parsed(cas).max_by_key(|ca| (signed(ca), ca.validity().not_after))?;
        Some(Self::new(CertificateFile::Ca, path, &ca))
    }

    fn new(file: CertificateFile, path: &Path, certificate: &X509Certificate) -> Self {
        let validity = certificate.validity();
        let [not_before, not_after] =
            [validity.not_before, validity.not_after].map(|time| at(time.timestamp()));
        let modified = path.metadata().and_then(|file| file.modified()).ok();
        let written = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let written = written.map_or(not_before, |since| Timestamp(0) + since.into());
        let issued = written.clamp(not_before, not_before + MAX_BACKDATING);
        Self { file, path: path.to_owned(), not_before, issued, not_after }
    }

    fn length(&self) -> Span {
        (self.not_after - self.issued).max(Span::secs(1))
    }

    fn warn_from(&self) -> Timestamp {
        self.not_after + Span(-self.length().0 / WARNING_PART)
    }

    pub fn validity(&self, now: Timestamp) -> Validity {
        match now {
            _ if now >= self.not_after => Validity::Expired,
            _ if now < self.not_before => Validity::NotYetValid,
            _ if now >= self.warn_from() => Validity::Expiring,
            _ => Validity::Valid,
        }
    }

    /// When its validity next changes.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        [self.not_before, self.warn_from(), self.not_after].into_iter().filter(|at| *at > now).min()
    }

    /// It is negative after the expiry.
    pub fn seconds_left(&self, now: Timestamp) -> f64 {
        (self.not_after - now).0 as f64 / Span::secs(1).0 as f64
    }

    /// The part of its life that is left, from 1 to 0.
    pub fn part_left(&self, now: Timestamp) -> f64 {
        ((self.not_after - now).0 as f64 / self.length().0 as f64).clamp(0.0, 1.0)
    }

    /// What to tell an operator, unless all is well.
    pub fn problem(&self, now: Timestamp) -> Option<String> {
        let Self { file, path, not_before, not_after, .. } = self;
        let remedy = "replace it and reload the agent, as docs/tls.md describes. One from `drover \
                      cluster` renews itself once the agent runs and reaches a server";
        let problem = match self.validity(now) {
            Validity::Valid => return None,
            Validity::NotYetValid => format!("is not valid until {not_before}; check the clock"),
            Validity::Expiring => format!("expires at {not_after}; {remedy}"),
            Validity::Expired => format!("expired at {not_after}; {remedy}"),
        };
        Some(format!("the certificate in tls.{} {path:?} {problem}", file.key()))
    }
}

fn parsed<'a>(all: &'a [CertificateDer]) -> impl Iterator<Item = X509Certificate<'a>> {
    all.iter().filter_map(|der| Some(x509_parser::parse_x509_certificate(der).ok()?.1))
}

/// A certificate may last until the year 9999, which is beyond a [`Timestamp`].
pub(super) fn at(unix_secs: i64) -> Timestamp {
    Timestamp(unix_secs.max(0).saturating_mul(Span::secs(1).0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_comes_in_the_last_tenth_of_any_life() {
        let issued = at(1_800_000_000);
        for life in [Span::secs(10), Span::hours(24), Span::hours(24 * 365)] {
            let tenths = |count: i64| issued + Span(life.0 / 10 * count);
            let lifetime = Lifetime {
                file: CertificateFile::Own,
                path: "own.pem".into(),
                not_before: issued + Span::mins(-5),
                issued,
                not_after: tenths(10),
            };
            let seen = [issued + Span::mins(-6), issued, tenths(8), tenths(9), tenths(10)]
                .map(|now| lifetime.validity(now));
            use Validity::*;
            assert_eq!(seen, [NotYetValid, Valid, Valid, Expiring, Expired]);
            let changes = [0, 9, 10].map(|count| lifetime.next_change(tenths(count)));
            assert_eq!(changes, [Some(tenths(9)), Some(tenths(10)), None]);
            assert_eq!([5, 11].map(|count| lifetime.part_left(tenths(count))), [0.5, 0.0]);
        }
    }
}
