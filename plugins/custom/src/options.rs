//! A definition's further keys.

use beehive_sdk::*;

pub(crate) struct Options(Json);

impl Options {
    /// Refuses a key that is not among `known`.
    pub(crate) fn read(definition: &Definition, known: &[&str]) -> Result<Self, Refusal> {
        let options: Json = serde_json::from_str(&definition.options).unwrap_or_default();
        let mut keys = options.as_object().into_iter().flatten().map(|(key, _)| key);
        match keys.find(|key| !known.contains(&key.as_str())) {
            Some(key) => {
                let detail = format!("the contract `{}` has no key `{key}`", definition.contract);
                Err(Refusal::unsupported(detail).hint(match known {
                    [] => "remove the key".into(),
                    _ => format!("remove the key, or write one of {}", known.join(", ")),
                }))
            }
            None => Ok(Self(options)),
        }
    }

    pub(crate) fn text(&self, key: &str) -> Result<Option<String>, Refusal> {
        match &self.0[key] {
            Json::Null => Ok(None),
            Json::String(text) => Ok(Some(text.clone())),
            _ => Err(malformed(key, "a string")),
        }
    }

    /// Empty when the key is absent.
    pub(crate) fn texts(&self, key: &str) -> Result<Vec<String>, Refusal> {
        let texts = match &self.0[key] {
            Json::Null => Some(Vec::new()),
            list => list
                .as_array()
                .and_then(|items| items.iter().map(|item| item.as_str().map(Into::into)).collect()),
        };
        texts.ok_or_else(|| malformed(key, "a list of strings"))
    }

    pub(crate) fn one_of<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T, Refusal> {
        choose(&self.0[key], choices)
            .ok_or_else(|| malformed(key, &format!("one of {}", names(choices))))
    }

    /// None when the key is absent.
    pub(crate) fn list_of<T: Copy>(
        &self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<Vec<T>>, Refusal> {
        if self.0[key].is_null() {
            return Ok(None);
        }
        let chosen = self.0[key]
            .as_array()
            .and_then(|items| items.iter().map(|item| choose(item, choices)).collect());
        chosen
            .map(Some)
            .ok_or_else(|| malformed(key, &format!("a list drawn from {}", names(choices))))
    }
}

fn choose<T: Copy>(value: &Json, choices: &[(&str, T)]) -> Option<T> {
    let value = value.as_str()?.trim();
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|(_, choice)| *choice)
}

fn names<T>(choices: &[(&str, T)]) -> String {
    choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

fn malformed(key: &str, expected: &str) -> Refusal {
    faulty(format!("`{key}` must be {expected}"))
}

pub(crate) fn faulty(detail: impl Into<String>) -> Refusal {
    Refusal::unsupported(detail).hint("correct the file, and run `beehive harness add FILE` again")
}
