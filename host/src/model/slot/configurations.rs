//! A slot's named selections.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::agent::selection::Selection;
use crate::model::authority::command::Configure;
use crate::model::{Error, Name, Result};

/// A slot's named selections, of which one is the next run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Configurations {
    pub selected: Name,
    pub next: Selection,
    pub others: BTreeMap<Name, Selection>,
}

impl Configurations {
    pub const LIMIT: usize = 64;

    pub fn new(next: Selection) -> Self {
        Self { selected: "default".parse().expect("it is a name"), next, others: BTreeMap::new() }
    }

    pub fn apply(&mut self, change: &Configure, agent: &Name) -> Result<()> {
        let hint = format!("run `beehive config list {agent}`");
        let missing =
            |name: &Name| Error::not_found(format!("{agent} has no configuration `{name}`"), &hint);
        match change {
            Configure::Create(name) | Configure::Rename { to: name, .. }
                if *name == self.selected || self.others.contains_key(name) =>
            {
                return Err(Error::conflict(
                    format!("{agent} has a configuration `{name}` already"),
                    hint,
                ));
            }
            Configure::Create(_) if self.others.len() + 1 >= Self::LIMIT => {
                return Err(Error::invalid(
                    format!("an agent has at most {} configurations", Self::LIMIT),
                    hint,
                ));
            }
            Configure::Create(name) => self.switch(name, self.next.clone()),
            Configure::Select(name) if *name == self.selected => {}
            Configure::Select(name) => {
                let selection = self.others.remove(name).ok_or_else(|| missing(name))?;
                self.switch(name, selection);
            }
            Configure::Rename { from, to } if *from == self.selected => self.selected = to.clone(),
            Configure::Rename { from, to } => {
                let selection = self.others.remove(from).ok_or_else(|| missing(from))?;
                self.others.insert(to.clone(), selection);
            }
            Configure::Remove(name) if *name == self.selected => {
                let hint = format!("run `beehive config select {agent} OTHER` first");
                return Err(Error::refused(
                    format!("`{name}` is the selected configuration"),
                    hint,
                ));
            }
            Configure::Remove(name) => drop(self.others.remove(name).ok_or_else(|| missing(name))?),
        }
        Ok(())
    }

    fn switch(&mut self, name: &Name, selection: Selection) {
        let previous = std::mem::replace(&mut self.selected, name.clone());
        self.others.insert(previous, std::mem::replace(&mut self.next, selection));
    }
}
