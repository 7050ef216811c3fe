//! The network's settings, and the log of what agents have reached.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::{Store, all, catalog, run};
use crate::model::catalog::network::{NetworkContact, NetworkSettings};
use crate::model::{Name, Result};

/// The rows that are kept for each agent.
const KEPT: u32 = 1000;

impl Store {
    pub fn network(&self) -> Result<NetworkSettings> {
        Ok(self.get(NetworkSettings::only_name())?.unwrap_or_default())
    }

    /// Changes the settings with no other writer in between.
    pub fn change_network<T>(
        &self,
        change: impl FnOnce(&mut NetworkSettings) -> Result<T>,
    ) -> Result<T> {
        self.write(|db| change_settings(db, change))
    }

    /// Adds each to the row that differs only in count and time.
    pub fn add_network_contacts(&self, contacts: &[NetworkContact]) -> Result<()> {
        let add = "INSERT INTO network_log VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                   ON CONFLICT DO UPDATE SET count = count + ?6, at = ?7";
        let trim = "DELETE FROM network_log WHERE rowid IN (SELECT rowid FROM network_log
                    WHERE agent = ? ORDER BY at DESC, rowid DESC LIMIT -1 OFFSET ?)";
        self.write_lazily(|db| {
            for it in contacts {
                let workspace = it.workspace.as_ref().map_or("", Name::as_str);
                let [count, at] = [it.count, it.at].map(|number| number as i64);
                let agent = it.agent.to_string();
                run(
                    db,
                    add,
                    (agent, workspace, &it.destination, &it.outcome, &it.reason, count, at),
                )?;
            }
            let agents: BTreeSet<_> = contacts.iter().map(|contact| contact.agent).collect();
            agents.iter().try_for_each(|agent| run(db, trim, (agent.to_string(), KEPT)).map(drop))
        })
    }

    /// The latest rows, oldest first.
    pub fn network_log(&self, workspace: Option<&Name>, limit: u32) -> Result<Vec<NetworkContact>> {
        let sql = "SELECT json_object('agent', agent, 'workspace', nullif(workspace, ''),
                       'destination', destination, 'outcome', outcome, 'reason', reason,
                       'count', count, 'at', at)
                   FROM network_log WHERE workspace = coalesce(?, workspace)
                   ORDER BY at DESC, rowid DESC LIMIT ?";
        let mut rows = self.read(|db| all(db, sql, (workspace.map(Name::as_str), limit)))?;
        rows.reverse();
        Ok(rows)
    }
}

pub(super) fn change_settings<T>(
    db: &Connection,
    change: impl FnOnce(&mut NetworkSettings) -> Result<T>,
) -> Result<T> {
    let before: NetworkSettings =
        catalog::get(db, NetworkSettings::only_name())?.unwrap_or_default();
    let mut settings = before.clone();
    let value = change(&mut settings)?;
    if settings != before {
        catalog::put(db, &settings)?;
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Key;

    #[test]
    fn repeats_are_counted_and_one_agent_cannot_crowd_out_another() {
        let store = Store::in_memory().unwrap();
        let [quiet, busy] = [(); 2].map(|()| Key::of(&nostr::Keys::generate()));
        let contact = |agent, number: u32| NetworkContact {
            agent,
            workspace: None,
            destination: format!("h{number}.example:443"),
            outcome: "reached".into(),
            reason: String::new(),
            count: 1,
            at: number.into(),
        };
        store.add_network_contacts(&[contact(quiet, 0), contact(quiet, 0)]).unwrap();
        let flood: Vec<_> = (1..=KEPT + 1).map(|number| contact(busy, number)).collect();
        store.add_network_contacts(&flood).unwrap();
        let log = store.network_log(None, u32::MAX).unwrap();
        assert_eq!(log[0], NetworkContact { count: 2, ..contact(quiet, 0) });
        assert_eq!(log[1..], flood[1..]);
    }
}
