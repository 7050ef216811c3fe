//! Runs the built binary as a user would, in a folder of its own.

mod computer;
pub mod real;

pub use computer::{BEEHIVE, Computer, Ran};

/// Ends a test that would otherwise hang. No test measures time with it.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(180);

pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
