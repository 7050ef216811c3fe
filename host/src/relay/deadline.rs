//! How long a link waits.

use std::time::Duration;

/// For the handshake, the sign-in, an OK, an EOSE or a pong. Missing it costs the connection.
pub const ANSWER: Duration = Duration::from_secs(20);

/// The silence after which the link pings. Buzz itself pings every 30 s.
pub const SILENCE: Duration = Duration::from_secs(35);

/// How long a request waits without a connection.
pub const OFFLINE: Duration = Duration::from_secs(15);

/// How long a request takes in all. It outlasts a spent one-minute quota.
pub const REQUEST: Duration = Duration::from_secs(120);
