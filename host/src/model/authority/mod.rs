//! What owners and hosts sign and send to each other.

pub mod assignment;
pub mod command;
pub mod directory;
pub mod signed;
pub mod wire;
