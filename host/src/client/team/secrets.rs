//! The secrets that a team file leaves out: those that the host keeps, and those to ask for.

use std::collections::{BTreeMap, BTreeSet};

use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, Serializer};

use crate::client::secret_input::{clean_secret, unquoted};
use crate::model::team::{SECRET, WithSecrets};
use crate::model::text::list;
use crate::model::{Digest, Error, Name, Result};

/// Where each id begins.
const SECTIONS: [&str; 6] =
    ["providers.", "forges.", "registries.", "harnesses.", "tools.", "workspaces."];

/// A secret that a plan needs and the host lacks.
#[derive(Clone, Serialize)]
pub struct NeededSecret {
    /// Such as `providers.anthropic.key`.
    pub id: String,
    /// What it is, and where it will go.
    pub about: String,
    pub is_optional: bool,
    /// It is one word, and is taken out of whatever was pasted around it.
    #[serde(skip)]
    pub(super) is_key: bool,
}

/// The secrets of a plan. Only the list of those that are needed can be seen.
#[derive(Default)]
pub struct PlanSecrets {
    pub(super) needed: Vec<NeededSecret>,
    pub(super) values: BTreeMap<String, SecretString>,
    pub(super) marks: Marks,
}

/// By id, what a file said of a program's value: that it is secret, or the digest of what stood
/// there. Without this an export could only guess.
pub(super) type Marks = BTreeMap<String, Option<Digest>>;
pub(super) const MARKS_FACT: &str = "team-file/marks";

pub(super) fn secret_id(section: &str, name: &Name, place: &str) -> String {
    format!("{section}.{}.{place}", name.as_str().to_ascii_lowercase())
}

impl PlanSecrets {
    pub const INPUT_LIMIT: usize = 1 << 20;

    pub fn needed(&self) -> &[NeededSecret] {
        &self.needed
    }

    pub fn give(&mut self, secret: &NeededSecret, typed: &str) -> Result<()> {
        let refusal = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("{}: {why}", secret.id), "give the value alone, on one line")
        };
        let value = match secret.is_key {
            true => clean_secret(typed).map_err(|why| refusal(&why))?,
            false => unquoted(typed),
        };
        if value.is_empty() && !secret.is_optional {
            return Err(refusal(&"it is empty"));
        }
        self.values.insert(secret.id.clone(), value.into());
        Ok(())
    }

    /// Takes lines of `ID=VALUE`, and passes over those that are not needed. If only one is
    /// needed, its value alone will do.
    pub fn give_lines(&mut self, text: &str) -> Result<()> {
        let lines = text.lines().map(str::trim);
        let lines: Vec<_> = lines.filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
        let needed = self.needed.clone();
        if let ([secret], [line]) = (&needed[..], &lines[..])
            && !SECTIONS.iter().any(|section| line.to_ascii_lowercase().starts_with(section))
        {
            return self.give(secret, line);
        }
        let pairs = lines.iter().filter_map(|line| line.split_once('='));
        let exact: BTreeMap<_, _> = pairs.map(|(id, value)| (id.trim(), value)).collect();
        let folded: BTreeMap<_, _> =
            exact.iter().map(|(id, value)| (id.to_ascii_lowercase(), *value)).collect();
        for secret in &needed {
            let id = &secret.id;
            if let Some(value) = exact.get(id.as_str()).or(folded.get(&id.to_ascii_lowercase())) {
                self.give(secret, value)?;
            }
        }
        Ok(())
    }

    pub(super) fn check_given(&self) -> Result<()> {
        let is_lacking = |it: &&NeededSecret| !it.is_optional && !self.values.contains_key(&it.id);
        let lacking: Vec<_> = self.needed.iter().filter(is_lacking).map(|it| &it.id).collect();
        if lacking.is_empty() {
            return Ok(());
        }
        Err(Error::needs_sign_in(
            format!("nothing was changed, for lack of: {}", list(lacking)),
            "run the command on a terminal, or give a line `ID=VALUE` for each on standard input",
        ))
    }

    /// Empty for an optional one that was not given.
    pub(super) fn get(&self, id: &str) -> SecretString {
        self.values.get(id).cloned().unwrap_or_default()
    }

    /// `entry` with the values that are known in place of [`SECRET`].
    pub(super) fn filled<E: WithSecrets>(&self, section: &str, name: &Name, entry: &E) -> E {
        let mut entry = entry.clone();
        for (place, value) in entry.values_mut().into_iter().filter(|(_, it)| *it == SECRET) {
            if let Some(known) = self.values.get(&secret_id(section, name, &place)) {
                *value = known.expose_secret().into();
            }
        }
        entry
    }
}

impl Serialize for PlanSecrets {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.needed.serialize(to)
    }
}

/// A table as the host has it, with all its values.
pub(super) struct Unveiled<E> {
    pub entry: E,
    /// The places of those that are never shown.
    pub hidden: BTreeSet<String>,
}

impl<E: WithSecrets> Unveiled<E> {
    /// With [`SECRET`] for each hidden value, unless the file has that very value in `wanted`.
    pub(super) fn veiled(&self, wanted: Option<&E>) -> E {
        let wanted = wanted.map(E::values).unwrap_or_default();
        let mut entry = self.entry.clone();
        for (place, value) in entry.values_mut() {
            if self.hidden.contains(&place) && wanted.get(&place) != Some(&*value) {
                *value = SECRET.into();
            }
        }
        entry
    }
}
