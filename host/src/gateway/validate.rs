//! Reads a request's body as any provider might, and finds each way to another model in it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fault::Fault;
use crate::model::catalog::provider::Dialect;

use crate::model::{ModelId, json, text};

/// Folded names of fields that pick a model or a server without saying "model" or "fallback":
/// OpenRouter's, then LiteLLM's, then llama.cpp's.
const ROUTING: [&str; 12] = [
    "route",
    "preset",
    "plugins",
    "apibase",
    "baseurl",
    "customllmprovider",
    "deploymentid",
    "extrabody",
    "litellmparams",
    "routersettingsoverride",
    "userconfig",
    "lora",
];
/// The fields that are read here by their exact names.
const READ: [&str; 6] = ["model", "background", "input", "tools", "parameters", "type"];

/// What the gateway needs to know of a request that names only the admitted model.
pub struct ValidRequest {
    pub effort: Option<String>,
    pub streamed: bool,
    pub offers_tools: bool,
    /// A hash of its tools, which each agent and subagent keeps from one request to the
    /// next. With no tools, of all of it.
    pub conversation: u64,
    /// The body to send in its place, if it had broken text, which providers refuse.
    pub repaired: Option<String>,
    /// For a chat stream that would not report its usage: the same body, but asking for it.
    pub asking_usage: Option<String>,
}

/// Refuses a request that any server could take for one to another model.
pub fn validate_request(
    body: &[u8],
    dialect: Dialect,
    model: &ModelId,
) -> Result<ValidRequest, Fault> {
    let body = json::prepare(body).map_err(|error| malformed(&error.to_string()))?;
    let fields: Fields =
        serde_json::from_str(&body).map_err(|_| malformed("is not a JSON object"))?;
    fields.only_names(model)?;
    if fields.value("model") != model.as_str() {
        return Err(Fault::WrongModel { requested: "no model".into() });
    }
    if !fields.is_unset("background") {
        return Err(malformed(
            "asks for a background response, which could be neither counted nor stopped",
        ));
    }
    // A tool that the provider runs can have a model of its own. Responses also takes tools as input.
    let mut tools = fields.objects("tools")?;
    for item in fields.objects("input")? {
        item.is_unambiguous()?;
        tools.extend(item.objects("tools")?);
    }
    let offers_tools = !tools.is_empty();
    let mut conversation = DefaultHasher::new();
    if !offers_tools {
        body.hash(&mut conversation);
    }
    for tool in tools {
        ["name", "type", "function"].map(|field| tool.raw(field)).hash(&mut conversation);
        tool.only_names(model)?;
        tool.objects("parameters")?
            .iter()
            .try_for_each(|parameters| parameters.only_names(model))?;
        // OpenRouter's own tools call models of its choosing.
        if let Some(kind) =
            tool.value("type").as_str().filter(|kind| kind.starts_with("openrouter:"))
        {
            return Err(Fault::WrongModel { requested: text::line(kind, ModelId::LIMIT) });
        }
    }
    let effort = match dialect {
        Dialect::AnthropicMessages => fields.value("output_config").get("effort").cloned(),
        _ => fields
            .value("reasoning")
            .get("effort")
            .cloned()
            .or(Some(fields.value("reasoning_effort"))),
    };
    let streamed = fields.value("stream") == true;
    let silent = streamed
        && dialect == Dialect::OpenaiChat
        && fields.value("stream_options")["include_usage"] != true;
    let effort = effort.as_ref().and_then(Value::as_str).map(|effort| text::line(effort, 32));
    let asking_usage = silent.then(|| fields.asking_usage());
    let repaired = if let Cow::Owned(repaired) = body { Some(repaired) } else { None };
    Ok(ValidRequest {
        effort,
        streamed,
        offers_tools,
        conversation: conversation.finish(),
        repaired,
        asking_usage,
    })
}

fn malformed(what: &str) -> Fault {
    Fault::of_request(400, what)
}

/// An object's fields as they were sent, with repeated names kept and values left unparsed.
struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Fields<'a> {
    fn only_names(&self, model: &ModelId) -> Result<(), Fault> {
        for (name, raw) in &self.0 {
            let name = fold(name);
            let chooses = name.contains("model")
                || name.contains("fallback")
                || ROUTING.contains(&name.as_str());
            if chooses && let Some(requested) = other_model(&name, raw, model) {
                return Err(Fault::WrongModel {
                    requested: text::line(&requested, ModelId::LIMIT),
                });
            }
        }
        self.is_unambiguous()
    }

    /// Servers differ in which of two equal names wins, and in which names are equal.
    fn is_unambiguous(&self) -> Result<(), Fault> {
        let mut seen = HashSet::new();
        for (name, _) in &self.0 {
            let folded = fold(name);
            let disguised = folded != *name && READ.contains(&folded.as_str());
            if disguised
                || !seen.insert(folded)
                || !name.bytes().all(|byte| byte.is_ascii_graphic())
            {
                return Err(malformed(&format!(
                    "repeats or disguises the field {}",
                    text::quoted(name)
                )));
            }
        }
        Ok(())
    }

    fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(found, _)| found == name).map(|(_, raw)| raw.get())
    }

    fn value(&self, name: &str) -> Value {
        self.raw(name).and_then(|raw| serde_json::from_str(raw).ok()).unwrap_or_default()
    }

    fn is_unset(&self, name: &str) -> bool {
        matches!(self.raw(name), None | Some("null" | "false"))
    }

    /// The object in a field, or the objects of the list in it.
    fn objects(&self, name: &str) -> Result<Vec<Self>, Fault> {
        let Some(raw) = self.raw(name) else { return Ok(Vec::new()) };
        let items = serde_json::from_str::<Vec<&RawValue>>(raw)
            .map(|items| items.into_iter().map(RawValue::get).collect());
        let objects = items.unwrap_or(vec![raw]).into_iter().filter(|item| item.starts_with('{'));
        objects
            .map(|object| {
                serde_json::from_str(object)
                    .map_err(|_| malformed("has a field name that is not text"))
            })
            .collect()
    }

    fn asking_usage(&self) -> String {
        let mut options =
            Some(self.value("stream_options")).filter(Value::is_object).unwrap_or(json!({}));
        options["include_usage"] = true.into();
        let others = self.0.iter().filter(|(name, _)| name != "stream_options");
        let others: String = others.map(|(name, raw)| format!("{}:{raw},", json!(name))).collect();
        format!("{{{others}\"stream_options\":{options}}}")
    }
}

/// A name as the loosest server reads it.
fn fold(name: &str) -> String {
    name.to_uppercase().to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect()
}

/// What a field that can choose a model asks for, unless that is nothing or `model`.
fn other_model(name: &str, raw: &RawValue, model: &ModelId) -> Option<String> {
    let described = || format!("{name}: {raw}");
    let values = match serde_json::from_str(raw.get()) {
        Ok(Value::Null | Value::Bool(false)) => return None,
        Ok(Value::Array(values)) => values,
        Ok(value) => vec![value],
        Err(_) => return Some(described()),
    };
    let other = values.iter().find(|value| *value != model.as_str())?;
    let id = other
        .get("model")
        .unwrap_or(other)
        .as_str()
        .filter(|id| *id != model.as_str() && !ROUTING.contains(&name));
    Some(id.map_or_else(described, String::from))
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Each;

        impl<'de> Visitor<'de> for Each {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Fields)
            }
        }

        from.deserialize_map(Each)
    }
}
