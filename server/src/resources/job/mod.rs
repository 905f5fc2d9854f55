//! Jobs.

mod children;
pub mod read;
mod routes;
pub mod write;

pub use self::routes::routes;
