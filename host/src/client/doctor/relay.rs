//! Checks that the relay answers, agrees on the time, and admits this computer's keys.

use super::Doctor;
use super::finding::Finding;
use crate::model::{Attestation, Error, Key, Result, Settings};
use crate::relay::{self, AUTH_WINDOW, Link};

impl Doctor {
    pub(super) async fn examine_relay(&self, settings: &Settings) -> Result<Vec<Finding>> {
        let url = &settings.relay;
        let vault = self.computer.vault()?;
        let description = relay::describe(url).await?;
        let mut findings = vec![Finding::of("relay", Ok(format!("{url} is {}", description.name)))];
        findings.push(clock(description.clock_offset_seconds));
        let mut callers: Vec<(String, Key, Option<Attestation>)> =
            vec![("the owner".into(), settings.owner, None)];
        callers.extend(
            settings.host.clone().map(|host| ("the host".into(), host.key, host.attestation)),
        );
        // One agent is enough to try, since the relay admits agents by their owner.
        let agent = self.computer.store.slots()?.into_iter().next();
        callers.extend(
            agent.map(|slot| (format!("agent {}", slot.name), slot.agent, Some(slot.attestation))),
        );
        for (name, key, attestation) in callers {
            // The owner's key may be elsewhere, and any other has its own finding.
            if let Ok(keys) = vault.keys(key).await {
                let admitted = Link::open(url.clone(), keys, attestation).ready().await;
                findings.push(Finding::of(
                    format!("admission of {name}"),
                    admitted.map(|()| "signed in".into()),
                ));
            }
        }
        Ok(findings)
    }
}

fn clock(offset: i64) -> Finding {
    let seconds = offset.unsigned_abs();
    let side = if offset > 0 { "behind" } else { "ahead of" };
    let detail = format!("{seconds} s {side} the relay's, which allows {AUTH_WINDOW} s");
    let fix = "set the clock (on Linux, run `timedatectl set-ntp true`)";
    match seconds {
        AUTH_WINDOW.. => Finding::of("clock", Err(Error::refused(detail, fix))),
        _ if seconds >= AUTH_WINDOW / 2 => Finding::warning("clock", detail, fix),
        _ => Finding::of("clock", Ok("it agrees with the relay's".into())),
    }
}
