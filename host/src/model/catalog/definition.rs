//! The operator's definition of a custom harness.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use url::Url;
use uuid::Uuid;

use crate::model::text::{plain, quoted};
use crate::model::{CatalogEntry, Error, Name, Result};

const LABEL_LIMIT: usize = 120;
const LINE_LIMIT: usize = 4096;
const URL_LIMIT: usize = 2048;
const ARGUMENTS_LIMIT: usize = 128;
const VARIABLES_LIMIT: usize = 64;
const VARIABLE_NAME_LIMIT: usize = 100;
/// Bytes in one argument or value.
const VALUE_LIMIT: usize = 16 * 1024;
/// Lists and objects within each other, in an option. A much deeper one could be stored, but not read again.
const DEPTH_LIMIT: usize = 32;

/// A custom harness: a program, its arguments and variables, and the template that runs it.
///
/// It has no `Debug`, so that arguments and values are never printed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub id: Name,
    pub label: String,
    pub executable: PathBuf,
    pub args: Vec<String>,
    /// With a `credential`, each value is only its `{{NAME}}` placeholders.
    pub env: BTreeMap<String, String>,
    /// The vault has the whole `env` under this id.
    #[serde(default)]
    pub credential: Option<Uuid>,
    pub install_hint: String,
    pub install_url: String,
    /// The id of the template harness that runs it.
    pub contract: String,
    /// The file's further keys, which only that contract knows.
    pub options: serde_json::Map<String, serde_json::Value>,
}

impl Definition {
    pub const FILE_LIMIT: usize = 256 * 1024;
    /// The template for any ACP program.
    pub const USUAL_CONTRACT: &str = "acp";

    /// Reads a definition file. An error names the place, and never what stands there.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, |command| Ok(command.into())).map(|(definition, _)| definition)
    }

    /// Also reads Buzz Desktop's files, which have a `command` for `locate` to find and no
    /// contract. It says whether it had to choose one.
    pub fn parse_with(
        text: &str,
        locate: impl Fn(&str) -> Result<PathBuf>,
    ) -> Result<(Self, bool)> {
        let mut file: JsonMembers = serde_json::from_str(text).map_err(|cause| {
            let fault = if cause.is_data() { "is not a JSON object" } else { "is not valid JSON" };
            invalid(format!("it {fault} at line {}, column {}", cause.line(), cause.column()))
        })?;
        if let Some(position) = file.repeated() {
            return Err(invalid(format!("the key {} stands twice", quoted(&file.0[position].0))));
        }
        let id = file.required("id")?.parse::<Name>();
        let command = file.text("command")?;
        let named_contract = file.text("contract")?.to_ascii_lowercase();
        let is_completed = !command.is_empty() && named_contract.is_empty();
        let mut definition = Self {
            id: id.map_err(|error| Error::invalid("`id` is not a name", error.hint))?,
            label: file.required("label")?,
            executable: match (file.text("executable")?.as_str(), command.as_str()) {
                ("", "") => return Err(missing("executable")),
                ("", command) => locate(command)?,
                (executable, "") => executable.into(),
                _ => return Err(invalid("it has both `executable` and `command`")),
            },
            contract: match named_contract {
                _ if is_completed => Self::USUAL_CONTRACT.into(),
                named if named.is_empty() => return Err(missing("contract")),
                named => named,
            },
            args: file.take("args", "a list of strings")?.unwrap_or_default(),
            env: file
                .take::<JsonMembers>("env", "an object")?
                .map(variables)
                .transpose()?
                .unwrap_or_default(),
            credential: None,
            install_hint: file.text("installHint")?,
            install_url: file.text("installInstructionsUrl")?,
            options: file
                .0
                .iter()
                .map(|(key, raw)| Ok((key.clone(), read(raw, &quoted(key), "JSON")?)))
                .collect::<Result<_>>()?,
        };
        if is_completed {
            definition.options.entry("profile").or_insert("system-prompt".into());
            // Desktop allows plain HTTP there, and the address is only ever shown.
            if definition.install_url.starts_with("http://") {
                definition.install_url.clear();
            }
        }
        definition.check().map(|()| (definition, is_completed))
    }

    /// Holds a definition to the limits, wherever it came from. Its contract refuses reserved variables.
    pub fn check(&self) -> Result<()> {
        one_line("label", &self.label, LABEL_LIMIT)?;
        one_line("executable", &self.executable.to_string_lossy(), LINE_LIMIT)?;
        one_line("installHint", &self.install_hint, LINE_LIMIT)?;
        one_line("installInstructionsUrl", &self.install_url, URL_LIMIT)?;
        if !self.executable.is_absolute() {
            return Err(invalid(
                "`executable` is not an absolute path; `~` and variables are not expanded",
            ));
        }
        let public = |url: Url| {
            url.scheme() == "https" && url.username().is_empty() && url.password().is_none()
        };
        if !self.install_url.is_empty() && !Url::parse(&self.install_url).is_ok_and(public) {
            return Err(invalid("`installInstructionsUrl` is not an https URL without a user"));
        }
        for (key, count, limit) in
            [("args", self.args.len(), ARGUMENTS_LIMIT), ("env", self.env.len(), VARIABLES_LIMIT)]
        {
            if count > limit {
                return Err(invalid(format!("`{key}` has over {limit} entries")));
            }
        }
        if let Some((key, _)) = self.options.iter().find(|(_, value)| depth(value) > DEPTH_LIMIT) {
            return Err(invalid(format!("{} is nested over {DEPTH_LIMIT} deep", quoted(key))));
        }
        for (argument, number) in self.args.iter().zip(1..) {
            literal(format_args!("entry {number} of `args`"), argument)?;
        }
        for (name, value) in &self.env {
            variable_name("a name in `env`", name)?;
            literal(format_args!("the value of `{name}`"), value)?;
        }
        Ok(())
    }
}

fn depth(value: &serde_json::Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    let members = value.as_object().into_iter().flat_map(serde_json::Map::values);
    items.chain(members).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

impl CatalogEntry for Definition {
    const KIND: &'static str = "harness";

    fn name(&self) -> &Name {
        &self.id
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::invalid(message, "correct the file, then run `beehive harness add FILE` again")
}

fn missing(key: &str) -> Error {
    invalid(format!("`{key}` is missing or empty"))
}

fn one_line(key: &str, text: &str, limit: usize) -> Result<()> {
    if text.chars().count() > limit {
        return Err(invalid(format!("`{key}` is over {limit} characters")));
    }
    if text.contains(char::is_control) || plain(text) != text {
        return Err(invalid(format!("`{key}` has a control character")));
    }
    Ok(())
}

/// Any text that the system can pass to a program.
fn literal(place: impl Display, text: &str) -> Result<()> {
    if text.len() > VALUE_LIMIT {
        return Err(invalid(format!("{place} is over {VALUE_LIMIT} bytes")));
    }
    if text.contains('\0') { Err(invalid(format!("{place} has a NUL character"))) } else { Ok(()) }
}

/// A malformed name is not repeated: it may be `NAME=value`.
fn variable_name(place: impl Display, name: &str) -> Result<()> {
    let starts_well = name.starts_with(|c: char| !c.is_ascii_digit());
    if !starts_well
        || name.len() > VARIABLE_NAME_LIMIT
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Err(invalid(format!(
            "{place} is not up to {VARIABLE_NAME_LIMIT} letters, digits and `_`, with no digit first"
        )));
    }
    Ok(())
}

fn variables(env: JsonMembers) -> Result<BTreeMap<String, String>> {
    let mut variables = BTreeMap::new();
    for ((name, raw), number) in env.0.into_iter().zip(1..) {
        variable_name(format_args!("name {number} of `env`"), &name)?;
        if variables
            .insert(name.clone(), read(&raw, &format!("the value of `{name}`"), "a string")?)
            .is_some()
        {
            return Err(invalid(format!("the variable `{name}` stands twice")));
        }
    }
    Ok(variables)
}

/// Serde's own message would quote the value.
fn read<T: DeserializeOwned>(raw: &RawValue, place: &str, kind: &str) -> Result<T> {
    serde_json::from_str(raw.get()).map_err(|_| invalid(format!("{place} is not {kind}")))
}

/// An object's members as they stand in the file. A map would silently drop one of two with the same key.
struct JsonMembers(Vec<(String, Box<RawValue>)>);

impl JsonMembers {
    fn repeated(&self) -> Option<usize> {
        let mut seen = std::collections::BTreeSet::new();
        self.0.iter().position(|(key, _)| !seen.insert(key))
    }

    /// `null` counts as absent.
    fn take<T: DeserializeOwned>(&mut self, key: &str, kind: &str) -> Result<Option<T>> {
        let position = self.0.iter().position(|(found, _)| found == key);
        position.map_or(Ok(None), |position| {
            read(&self.0.remove(position).1, &format!("`{key}`"), kind)
        })
    }

    fn text(&mut self, key: &str) -> Result<String> {
        Ok(self.take::<String>(key, "a string")?.unwrap_or_default().trim().into())
    }

    fn required(&mut self, key: &str) -> Result<String> {
        Some(self.text(key)?).filter(|text| !text.is_empty()).ok_or_else(|| missing(key))
    }
}

impl<'de> Deserialize<'de> for JsonMembers {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for JsonMembers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
