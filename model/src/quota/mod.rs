//! Quotas, which limit what the namespaces that name one may use between them.

mod amounts;
mod spec;
#[cfg(test)]
mod tests;

pub use self::amounts::*;
pub use self::spec::*;
