//! The owner steers every agent on every host over the relay.

mod guards;
mod identity;
mod moves;
mod operations;
mod receipts;
mod relay_change;

use crate::support::Fleet;

/// Both hosts offer the runtime `practice`.
async fn fleet() -> Fleet {
    let fleet = Fleet::new(|_| {}).await;
    for host in &fleet.hosts {
        host.add_practice_runtime().await;
    }
    fleet
}
