//! The full-screen interface: the real binary in a pseudo-terminal, and the
//! state and view on their own.

mod journey;
mod keys;
mod pty;
mod scene;
mod screens;
