//! What goes wrong in the middle of a working day.

use std::net::SocketAddr;

use super::{AGENTS, LAST_FRAIL_DAY};
use crate::site::Site;
use crate::support::network::Proxy;
use crate::support::processes::{descendants, end};

pub struct Faults<'a> {
    pub site: &'a Site,
    /// Every connection to the relay passes it.
    pub cable: &'a Proxy,
    pub relay: SocketAddr,
}

impl Faults<'_> {
    pub async fn strike(&self, day: u64) {
        let computer = &self.site.computer;
        match day % 5 {
            0 => self.cable.plug(self.relay),
            1 => drop(computer.ok(&["agent", "restart", AGENTS[0]]).await),
            2 => {
                let service = computer.service_pid().await;
                descendants(service).into_iter().filter(|pid| keeps_a_harness(*pid)).for_each(end);
            }
            3 if day <= LAST_FRAIL_DAY => {
                computer.kill_service().await;
                computer.ok(&["service", "start"]).await;
            }
            _ => {}
        }
    }
}

fn keeps_a_harness(pid: u32) -> bool {
    let is_harness = |pid: u32| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.ends_with(b"\0acp\0"))
    };
    descendants(pid).into_iter().any(is_harness)
}
