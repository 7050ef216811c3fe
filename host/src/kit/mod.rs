//! The conformance kit and the other tools for writing a contract.

mod build;

pub use build::{COMPONENT, build};
