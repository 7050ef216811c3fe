//! What the planning of every section shares: the file, its faults, and the plan so far.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Team;
use super::plan::{Change, ChangeVerb, Plan, Step};
use super::secrets::{NeededSecret, Unveiled, secret_id};
use super::stored::StoredEntries;
use crate::client::computer::ThisComputer;
use crate::client::operator::Operator;
use crate::client::typed_path::typed_path;
use crate::model::team::{Lines, SECRET, TeamFile, WithSecrets};
use crate::model::text::{line, list};
use crate::model::{CatalogEntry, Digest, Error, Name, Result};
use crate::store::Store;

/// Faults that one error lists.
const LISTED_FAULTS: usize = 20;
/// Characters that a plan shows of one value.
const SHOWN: usize = 120;

/// Compares a file with the host, and changes nothing.
pub(super) struct Planner<'a> {
    pub team: &'a Team,
    pub file: &'a TeamFile,
    pub lines: &'a Lines,
    /// Where the file's relative paths start.
    pub folder: PathBuf,
    pub prunes: bool,
    pub stored: StoredEntries<'a>,
    /// This computer with a catalog in memory, which becomes what the file asks for. The commands'
    /// own checks are run on it. Its vault and folders are the real ones, and are only read.
    pub rehearsal: ThisComputer,
    pub plan: Plan,
    /// Catalog entries, by kind, whose change a running agent gets only by a restart.
    pub changed: BTreeSet<(&'static str, Name)>,
    /// Harnesses that cannot be tried until a plugin is installed or a secret is given.
    pub untried: BTreeSet<Name>,
    faults: Vec<(usize, Error)>,
}

/// What is wrong with a table, and at which of its keys.
pub(super) struct Fault {
    key: Option<&'static str>,
    error: Error,
}

pub(super) type Checked<T = ()> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { key: None, error }
    }
}

/// Blames an error on one key of the table.
pub(super) trait AtKey<T> {
    fn at(self, key: &'static str) -> Checked<T>;
}

impl<T> AtKey<T> for Result<T> {
    fn at(self, key: &'static str) -> Checked<T> {
        self.map_err(|error| Fault { key: Some(key), error })
    }
}

/// Fails with a fault that needs no more advice than its message.
pub(super) fn invalid<T>(key: &'static str, message: impl Into<String>) -> Checked<T> {
    Err(Error::invalid(message, "correct the file, and run the command again")).at(key)
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        team: &'a Team,
        (file, lines): &'a (TeamFile, Lines),
        folder: PathBuf,
        prunes: bool,
        plan: Plan,
    ) -> Result<Self> {
        let mut rehearsal = team.computer.clone();
        rehearsal.store = Store::in_memory()?;
        rehearsal.store.save_settings(&team.computer.settings()?)?;
        Ok(Self {
            team,
            file,
            lines,
            folder,
            prunes,
            stored: StoredEntries::of(&team.computer)?,
            rehearsal,
            plan,
            changed: BTreeSet::new(),
            untried: BTreeSet::new(),
            faults: Vec::new(),
        })
    }

    /// The plan, or all that is wrong with the file, which errors call `shown`.
    pub(super) fn finish(mut self, shown: &str) -> Result<Plan> {
        self.faults.sort_by_key(|(line, _)| *line);
        self.faults.dedup();
        let Some((_, first)) = self.faults.first().cloned() else {
            self.plan.changes.sort_by_key(|change| change.step.stage());
            return Ok(self.plan);
        };
        let describe =
            |(line, error): &(usize, Error)| format!("{shown}: line {line}: {}", error.message);
        let mut lines: Vec<_> = self.faults.iter().take(LISTED_FAULTS).map(describe).collect();
        if self.faults.len() > LISTED_FAULTS {
            lines.push(format!("and {} more", self.faults.len() - LISTED_FAULTS));
        }
        Err(Error { message: lines.join("\n"), ..first })
    }

    /// Notes the fault of the table at `path`, if it has one.
    pub(super) fn check(&mut self, path: &[&str], outcome: Checked) {
        let Err(Fault { key, error }) = outcome else { return };
        let at = |table: &[&str]| self.lines.exactly(&[table, key.as_slice()].concat());
        let is_inherited = path[0] == "agents" && at(path).is_none() && at(&["defaults"]).is_some();
        let table = if is_inherited { &["defaults"] } else { path };
        let number = at(table).unwrap_or_else(|| self.lines.nearest(table));
        self.faults.push((number, error.within(line(&table.join("."), 100))));
    }

    /// After a fault the rehearsal lacks something, and would report that as further faults.
    pub(super) fn is_sound(&self) -> bool {
        self.faults.is_empty()
    }

    pub(super) fn rehearsing(&self) -> Operator {
        Operator::new(self.rehearsal.clone())
    }

    /// Plans each table of a section with `plan_table`, which gets the host's record of that name.
    /// Returns those records, as [`present`](Self::present) does.
    pub(super) async fn section<R: CatalogEntry, E>(
        &mut self,
        section: &str,
        wanted: &BTreeMap<Name, E>,
        removal: impl Fn(&R) -> Option<Step>,
        plan_table: impl AsyncFn(&mut Self, &Name, &E, Option<&R>) -> Checked,
    ) -> Result<BTreeMap<Name, R>> {
        let present = self.present(wanted, removal)?;
        for (name, entry) in wanted {
            let outcome = plan_table(self, name, entry, present.get(name)).await;
            self.check(&[section, name.as_str()], outcome);
        }
        Ok(present)
    }

    /// The host's records of one kind. Those that the file lacks are kept or pruned, and the
    /// rehearsal gets all that are to stay. One with no `removal` is retired: agents may still name it.
    pub(super) fn present<R: CatalogEntry, E>(
        &mut self,
        wanted: &BTreeMap<Name, E>,
        removal: impl Fn(&R) -> Option<Step>,
    ) -> Result<BTreeMap<Name, R>> {
        let mut present = BTreeMap::new();
        for record in self.team.computer.store.list::<R>()? {
            let name = record.name().clone();
            let Some(step) = removal(&record) else {
                self.rehearsal.store.put(&record)?;
                continue;
            };
            let is_wanted = wanted.contains_key(&name);
            if !is_wanted {
                self.leave_or_prune(R::KIND, name.to_string(), step);
            }
            if is_wanted || !self.prunes {
                self.rehearsal.store.put(&record)?;
            }
            present.insert(name, record);
        }
        Ok(present)
    }

    /// For something that the host has and the file lacks.
    pub(super) fn leave_or_prune(&mut self, kind: &'static str, name: String, step: Step) {
        match self.prunes {
            true => _ = self.push(ChangeVerb::Remove, kind, name, step),
            false => self.plan.kept.push(format!("{kind} {name}").trim_end().into()),
        }
    }

    /// Fails unless the file has that name in `wanted`, or the host is to keep it.
    pub(super) fn check_named<R: CatalogEntry, E>(
        &self,
        key: &'static str,
        name: &Name,
        wanted: &BTreeMap<Name, E>,
    ) -> Checked {
        if wanted.contains_key(name) || self.rehearsal.store.get::<R>(name)?.is_some() {
            return Ok(());
        }
        let known = list(wanted.keys().take(20));
        invalid(key, format!("there is no {} `{name}` (the file has: {known})", R::KIND))
    }

    pub(super) fn push(
        &mut self,
        verb: ChangeVerb,
        kind: &'static str,
        name: impl ToString,
        step: Step,
    ) -> &mut Change {
        let name = name.to_string();
        self.plan.changes.push_mut(Change {
            verb,
            kind,
            name,
            details: vec![],
            grants: vec![],
            step,
        })
    }

    /// Plans that the table `old`, if there is one, becomes `new`.
    pub(super) fn set<E: Serialize>(
        &mut self,
        kind: &'static str,
        name: impl ToString,
        (old, new): (Option<&E>, &E),
        step: Step,
    ) -> &mut Change {
        let verb = if old.is_some() { ChangeVerb::Change } else { ChangeVerb::Add };
        let change = self.push(verb, kind, name, step);
        change.details = differences(old, new);
        change
    }

    pub(super) fn need(&mut self, id: String, about: String, is_key: bool) -> &mut NeededSecret {
        self.plan.secrets.needed.push_mut(NeededSecret { id, about, is_optional: false, is_key })
    }

    /// Takes each secret of `wanted` from `kept`, or has it asked for. They go to `recipient`.
    pub(super) fn need_values<E: WithSecrets>(
        &mut self,
        (section, name): (&str, &Name),
        wanted: &E,
        kept: Option<&Unveiled<E>>,
        recipient: &str,
    ) {
        let mut values = kept.map(|kept| kept.entry.values()).unwrap_or_default();
        values.retain(|place, it| it != SECRET && kept.is_some_and(|k| k.hidden.contains(place)));
        for (place, value) in wanted.values() {
            let id = secret_id(section, name, &place);
            let is_secret = value == SECRET;
            self.plan.secrets.marks.insert(id.clone(), (!is_secret).then(|| Digest::of(&value)));
            match values.remove(&place) {
                _ if !is_secret => {}
                Some(known) => _ = self.plan.secrets.values.insert(id, known.into()),
                None => _ = self.need(id, format!("`{place}` for {recipient}"), false),
            }
        }
    }

    /// A path of the file, without links if it exists.
    pub(super) fn real_path(&self, typed: &Path) -> PathBuf {
        let path = typed_path(&self.folder, typed);
        path.canonicalize().unwrap_or(path)
    }
}

/// A line for each key that differs.
fn differences<E: Serialize>(old: Option<&E>, new: &E) -> Vec<String> {
    let keys = |entry: &E| {
        let mut keys = BTreeMap::new();
        for (key, value) in toml::Table::try_from(entry).unwrap_or_default() {
            match value {
                toml::Value::Table(inner) => {
                    keys.extend(inner.into_iter().map(|(name, it)| (format!("{key}.{name}"), it)))
                }
                value => _ = keys.insert(key, value),
            }
        }
        keys
    };
    let whole = |value: Option<&toml::Value>| {
        value.map_or("unset".into(), |it| serde_json::json!(it).to_string())
    };
    let before = old.map(keys).unwrap_or_default();
    let after = keys(new);
    let all: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let describe = |key: &String| {
        let [from, to] = from_first_difference([whole(before.get(key)), whole(after.get(key))]);
        match old {
            None => format!("{} = {to}", line(key, SHOWN)),
            Some(_) => format!("{}: {from} -> {to}", line(key, SHOWN)),
        }
    };
    all.into_iter().filter(|key| before.get(*key) != after.get(*key)).map(describe).collect()
}

/// A line of each text. A long start that both have is left out.
fn from_first_difference(texts: [String; 2]) -> [String; 2] {
    let common = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
    let skipped = common.saturating_sub(SHOWN / 2);
    let start = if skipped > 0 { "…" } else { "" };
    texts.map(|text| {
        line(&String::from_iter(start.chars().chain(text.chars().skip(skipped))), SHOWN)
    })
}
