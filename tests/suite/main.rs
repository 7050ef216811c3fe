//! Tests that need nothing but Rust and a C compiler.
#![allow(clippy::unwrap_used)]

mod catalog;
mod checkouts;
mod containment;
mod contracts;
mod conversation_commands;
mod conversations;
mod forges;
mod fuzz;
mod interface;
mod journey;
mod limits;
mod manual;
mod mentions;
mod network;
mod plugins;
mod posts;
mod providers;
mod pushing;
mod relay;
mod schedules;
mod service;
mod steering;
mod stored;
#[path = "../support/mod.rs"]
pub mod support;
mod team;
mod turns;
mod workspace;
