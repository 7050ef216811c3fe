//! Keeps the values of custom harnesses' variables in the secret store, and out of the database.

use uuid::Uuid;

use super::ThisComputer;
use crate::contract::only_placeholders;
use crate::model::catalog::definition::Definition;
use crate::model::{Context, Error, Result};
use crate::vault::SecretId;

/// The fact that is set while the database's unused space may hold values. Format 2 sets it.
const UNERASED: &str = "unerased-values";

impl ThisComputer {
    /// Stores the values, and then lets `commit` write the record, which has none.
    pub(in crate::client) async fn store_definition(
        &self,
        definition: &Definition,
        commit: impl FnOnce(&Definition) -> Result<()>,
    ) -> Result<()> {
        if !has_values(definition) {
            return commit(definition);
        }
        let credential = Uuid::new_v4();
        let record = Definition {
            env: only_placeholders(&definition.env),
            credential: Some(credential),
            ..definition.clone()
        };
        let values = serde_json::to_string(&definition.env).context("cannot encode `env`")?;
        self.add_credential(SecretId::Harness(credential), &values.into(), || commit(&record)).await
    }

    pub(in crate::client) async fn remove_values(&self, record: &Definition) -> Result<()> {
        let Some(credential) = record.credential else { return Ok(()) };
        self.vault()?.remove(SecretId::Harness(credential)).await
    }

    /// Moves the values that a format 1 database holds to the secret store, and erases their
    /// traces. What cannot be moved yet stays usable, and the next call goes on with it.
    pub async fn move_definition_values(&self) -> Result<()> {
        let mut outcome = Ok(());
        let mut has_moved = false;
        for old in self.store.list::<Definition>()?.into_iter().filter(has_values) {
            let replace = |record: &Definition| {
                self.store.set_fact(UNERASED, &true)?;
                let swap = |stored: &mut Definition| {
                    if *stored != old {
                        return Err(Error::conflict(
                            "it changed meanwhile",
                            "run `beehive doctor`",
                        ));
                    }
                    stored.clone_from(record);
                    Ok(())
                };
                self.store.update(&old.id, swap).map(drop)
            };
            let moved = self.store_definition(&old, replace).await;
            has_moved |= moved.is_ok();
            outcome = outcome.and(moved.map_err(|error| {
                error.within(format_args!("the database still has the `env` of `{}`", old.id))
            }));
        }
        if (has_moved || outcome.is_ok()) && self.store.fact::<bool>(UNERASED)?.is_some() {
            self.store.erase_unused_space()?;
            // One that is left may yet be removed, which leaves traces too.
            if outcome.is_ok() {
                self.store.forget_fact(UNERASED)?;
            }
        }
        outcome
    }
}

fn has_values(definition: &Definition) -> bool {
    definition.env != only_placeholders(&definition.env)
}
