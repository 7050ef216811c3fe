//! Tests against the real programs that `tests/real` installs.
#![allow(clippy::unwrap_used)]

mod containment;
mod contracts;
mod discovery;
mod manual;
mod mentions;
mod monitoring;
mod network;
mod plugins;
mod projects;
mod providers;
#[path = "../suite/interface/pty.rs"]
pub mod pty;
mod pulls;
mod pushing;
#[path = "../support/mod.rs"]
pub mod support;
mod tools;
