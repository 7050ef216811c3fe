//! Gives all that is stored of an agent to its new key.

use rusqlite::Connection;

use super::{all, network, run};
use crate::model::{Key, Result};

/// The old slot goes, and the caller stores the new one in the same transaction.
pub(super) fn change_key(db: &Connection, old: Key, new: Key) -> Result<()> {
    let keys = [old.to_string(), new.to_string()];
    // The new key can neither send nor edit what the old one signed.
    for table in ["slots", "posts", "progress"] {
        run(db, &format!("DELETE FROM {table} WHERE agent = ?"), [&keys[0]])?;
    }
    let of_the_key = "key = 'registered/' || ?1 OR key GLOB 'agent/' || ?1 || '/published/*'";
    run(db, &format!("DELETE FROM facts WHERE {of_the_key}"), [&keys[0]])?;

    let tables = "SELECT json_quote(t.name) FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
                  WHERE t.type = 'table' AND c.name = 'agent'";
    let tables: Vec<String> = all(db, tables, [])?;
    let updates =
        tables.iter().map(|table| format!("UPDATE {table} SET agent = ?2 WHERE agent = ?1"));
    let within_records = [
        "UPDATE conversations SET body = replace(body, ?1, ?2) WHERE agent = ?2",
        "UPDATE heard SET request = replace(request, ?1, ?2) WHERE agent = ?2 AND outcome IS NULL",
        "UPDATE facts SET key = replace(key, ?1, ?2), body = replace(body, ?1, ?2) WHERE instr(key, ?1)",
    ];
    for sql in updates.chain(within_records.map(String::from)) {
        run(db, &sql, keys.clone())?;
    }
    network::change_settings(db, |settings| {
        let allowed = settings.agents.remove(&old);
        settings.agents.extend(allowed.map(|rules| (new, rules)));
        Ok(())
    })
}
