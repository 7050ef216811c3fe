//! Checks a state folder and all that it depends on. It repairs no fault.

mod agents;
mod catalog;
mod computer;
mod finding;
mod relay;
mod secrets;

use self::agents::examine_agents;
use self::computer::{sandbox, service, state};
pub use self::finding::{Finding, Severity};
use super::computer::ThisComputer;
use super::operator::Operator;
use crate::model::Result;
use crate::store::Layout;

/// A fault in one check hides none of the others, unless they need the database.
pub async fn examine(layout: Layout) -> Vec<Finding> {
    let open = || {
        let computer = ThisComputer::open(layout.clone())?;
        computer.store.check()?;
        Ok((computer.settings()?, Doctor { operator: Operator::new(computer.clone()), computer }))
    };
    let (settings, doctor) = match open() {
        Ok(opened) => opened,
        Err(error) => return vec![Finding::of("state", Err(error)), sandbox(&layout).await],
    };
    let mut findings = vec![state(&layout)];
    let mut add = |subject, found: Result<Vec<Finding>>| {
        findings.extend(found.unwrap_or_else(|error| vec![Finding::of(subject, Err(error))]));
    };
    add("secrets", doctor.examine_secrets(&settings).await);
    let status = ThisComputer::service_status(&layout).await;
    let relay_is_off = settings.embedded && matches!(status, Ok(None));
    if settings.host.is_some() {
        add("service", status.map(|status| vec![service(status)]));
    }
    if relay_is_off {
        add(
            "relay",
            Ok(vec![Finding::of("relay", Ok("embedded; it starts with the service".into()))]),
        );
    } else {
        add("relay", doctor.examine_relay(&settings).await);
    }
    if settings.host.is_some() {
        let (harnesses, providers, forges) = tokio::join!(
            doctor.examine_harnesses(),
            doctor.examine_providers(),
            doctor.examine_forges()
        );
        add("harnesses", harnesses);
        add("providers", providers);
        add("forges", forges);
        add("workspaces", doctor.examine_workspaces().await);
        add("tools", doctor.examine_tools().await);
        add("skills", doctor.examine_skills());
        add("agents", examine_agents(&doctor.computer).await);
        findings.push(sandbox(&layout).await);
    }
    findings
}

/// The checks that need an open database.
struct Doctor {
    computer: ThisComputer,
    operator: Operator,
}
