//! Runs the built binary as a user would, in a folder of its own.

mod agents;
mod calendar;
pub mod chatgpt;
mod computer;
mod departure;
mod desktop;
mod fleet;
mod gate;
pub mod git;
pub mod gitea;
mod host_dm;
#[cfg(target_os = "linux")]
pub mod https_git;
pub mod internet;
pub mod mcp;
pub mod media;
mod member;
pub mod network;
pub mod processes;
pub mod real;
pub mod shell_thread;
pub mod sieve;
pub mod stand_in;
pub mod toolchains;

pub use calendar::Calendar;
pub use computer::{BEEHIVE, Computer, Ran};
pub use desktop::Desktop;
pub use fleet::Fleet;
pub use gate::Gate;
pub use host_dm::HostDm;
pub use media::Media;
pub use member::Member;

/// Ends a test that would otherwise hang. No test measures time with it.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(180);

pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Begins a test that would prove nothing without a sandbox. Such a test is also marked
/// `#[cfg_attr(no_sandbox, ignore = "this system has no sandbox")]`.
#[track_caller]
pub fn require_sandbox() {
    let confinement = beehive::keeper::confinement();
    assert!(confinement.is_on(), "this test needs the sandbox, which is {confinement}");
}

/// The status and the body of a page on loopback. None if nothing answers.
pub async fn get(url: &str) -> Option<(u16, String)> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let response = client.get(url).timeout(PATIENCE).send().await.ok()?;
    Some((response.status().as_u16(), response.text().await.ok()?))
}

/// Waits for an event, and fails in place of hanging.
pub async fn soon<T>(what: &str, event: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, event).await.unwrap_or_else(|_| panic!("never happened: {what}"))
}
