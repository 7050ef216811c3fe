//! Beehive as a compute provider of Buzz Desktop.

use std::collections::BTreeMap;

use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Owner;
use super::selection::SelectionChanges;
use crate::client::computer::{nsec, parse_secret_key};
use crate::client::target::Agent;
use crate::model::agent::selection::{Audience, PROFILE_LIMIT};
use crate::model::agent::status::{Inventory, Query};
use crate::model::authority::command::Card;
use crate::model::authority::directory::KeptKey;
use crate::model::catalog::runtime::Runtime;
use crate::model::text::{line, list, quoted};
use crate::model::{Attestation, Error, Key, Name, RelayUrl, Result};
use crate::store::Layout;

const NOT_HONOURED: &str = "The host's runtime decides the harness, provider, model and effort, and the host's limits \
    decide timeouts and parallelism: Desktop's settings for these are not applied, and a model that no runtime has is \
    refused. Environment variables are refused, since they are never set over the relay.";

/// An agent as Desktop describes it. Desktop sends nulls, and fields that are not listed here.
#[derive(Deserialize)]
struct DesktopAgent {
    name: String,
    relay_url: Option<String>,
    private_key_nsec: String,
    auth_tag: Option<String>,
    system_prompt: Option<String>,
    model: Option<String>,
    respond_to: Option<String>,
    respond_to_allowlist: Option<Vec<String>>,
    env_vars: Option<BTreeMap<String, Value>>,
}

/// The answer to one of Desktop's requests.
pub async fn answer_desktop(layout: Layout, request: &[u8]) -> Result<Value> {
    // Serde's own message may quote the request, which has a key in it.
    let malformed =
        |_| Error::invalid("the request is not one of Buzz Desktop's", "run `beehive --help`");
    let mut request: Value = serde_json::from_slice(request).map_err(malformed)?;
    match request["op"].as_str() {
        Some("info") => Ok(info()),
        Some("deploy") => {
            let deployed = serde_json::from_value(request["agent"].take()).map_err(malformed)?;
            let agent = Owner::open(layout)?.deploy(deployed, &request["provider_config"]).await?;
            Ok(
                json!({ "ok": true, "agent_id": format!("{}@{}", agent.name, agent.host.name), "note": NOT_HONOURED }),
            )
        }
        _ => Err(Error::invalid(
            "only `info` and `deploy` are known",
            "run `beehive agent --help` for the rest",
        )),
    }
}

fn info() -> Value {
    let field = |title, description| json!({ "type": "string", "title": title, "description": description });
    let properties = json!({
        "host": field("Host", "From `beehive host list`. Default: this computer, or the only host."),
        "runtime": field("Runtime", "One of that host's. Default: the one with the agent's model, or the only one."),
        "workspace": field("Workspace", "One of that host's. Default: a folder of the agent's own."),
    });
    json!({
        "ok": true, "name": "Beehive", "version": env!("CARGO_PKG_VERSION"), "protocol_version": 1,
        "description": format!("Runs the agent on one of your paired Beehive hosts. {NOT_HONOURED}"),
        "config_schema": { "type": "object", "properties": properties },
    })
}

impl Owner {
    async fn deploy(&self, deployed: DesktopAgent, config: &Value) -> Result<Agent> {
        let keys = parse_secret_key(&deployed.private_key_nsec.as_str().into())?;
        let key = Key::of(&keys);
        let field =
            |name: &str| config[name].as_str().map(str::trim).filter(|text| !text.is_empty());
        self.check_deployable(&deployed, key)?;
        let card = Card { display_name: Some(line(&deployed.name, 128)), ..Card::default() };
        let known = self
            .assignment(key)
            .await?
            .and_then(|known| Some((known.deed.name.clone(), known.deed.host?)));
        let current = match known {
            Some((name, host)) => Some(Agent { name, key, host: self.host_by_key(host).await? }),
            None => None,
        };
        let host = match (field("host"), &current) {
            (None, Some(current)) => current.host.clone(),
            (named, _) => self.host(named).await?,
        };
        let inventory: Inventory = self.query(&host, Query::Inventory).await?;
        let model = deployed.model.as_deref().map(str::trim).filter(|model| !model.is_empty());
        let changes = SelectionChanges {
            runtime: Some(choose(
                &inventory,
                field("runtime").map(str::parse).transpose()?,
                model,
            )?),
            workspace: Some(field("workspace").map(str::parse).transpose()?),
            profile: Some(deployed.system_prompt.clone().unwrap_or_default().replace("\r\n", "\n")),
            audience: Some(audience(&deployed)?),
            ..SelectionChanges::default()
        };
        self.publish_record(&KeptKey { agent: key, secret: nsec(&keys).expose_secret().into() })
            .await?;
        let (agent, is_proven) = match current {
            None => (
                self.add_agent(
                    host,
                    self.free_name(&deployed.name, key).await?,
                    Some(key),
                    changes,
                )
                .await?
                .0,
                false,
            ),
            Some(current) if current.host == host => {
                self.save_selection(&current, changes).await.map(|_| (current, false))?
            }
            Some(current) => (self.move_agent(&current, host, changes).await?.0, true),
        };
        self.describe(&agent, card).await?;
        if is_proven {
            self.start(&agent).await?
        } else {
            self.restart(&agent).await?
        };
        Ok(agent)
    }

    fn check_deployable(&self, deployed: &DesktopAgent, key: Key) -> Result<()> {
        let settings = self.computer.store.settings()?;
        let relay = deployed.relay_url.as_deref().map(str::parse::<RelayUrl>).transpose()?;
        let tag = deployed
            .auth_tag
            .as_deref()
            .and_then(|tag| serde_json::from_str::<Vec<String>>(tag).ok());
        let owner =
            tag.and_then(|tag| Attestation::from_tag(&tag)).map(|attestation| attestation.owner);
        if relay.is_some_and(|relay| relay != settings.relay)
            || owner.is_some_and(|owner| owner != settings.owner)
            || key == settings.owner
        {
            let message = format!(
                "Beehive on this computer is for {} on {}, and the agent is not",
                settings.owner, settings.relay
            );
            return Err(Error::conflict(
                message,
                "run `beehive login --relay URL` with Desktop's key and relay",
            ));
        }
        if let Some(variables) =
            deployed.env_vars.as_ref().filter(|variables| !variables.is_empty())
        {
            let message = format!(
                "Beehive never sets variables over the relay, and the agent has {}",
                list(variables.keys().take(20).map(|name| quoted(name)))
            );
            return Err(Error::refused(
                message,
                "remove them in Desktop; for a provider's key, run `beehive provider add` on the host",
            ));
        }
        if deployed.system_prompt.as_ref().is_some_and(|prompt| prompt.len() > PROFILE_LIMIT) {
            return Err(Error::invalid(
                format!("the system prompt is over {PROFILE_LIMIT} bytes"),
                "shorten it",
            ));
        }
        Ok(())
    }

    /// Desktop's names are free text, and need not be unique.
    async fn free_name(&self, wanted: &str, key: Key) -> Result<Name> {
        let words: Vec<_> = wanted
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let stem: String = words.join("-").chars().take(50).collect();
        let taken = self.assignments().await?;
        let name = stem
            .parse::<Name>()
            .ok()
            .filter(|name| taken.iter().all(|other| other.deed.name != *name));
        name.map_or_else(|| format!("{stem}_{}", &key.hex()[..8]).parse(), Ok)
    }
}

/// The one runtime that has this name and exactly this model, as far as each is given.
fn choose(inventory: &Inventory, named: Option<Name>, model: Option<&str>) -> Result<Name> {
    let suits = |runtime: &&Runtime| {
        named.as_ref().is_none_or(|name| *name == runtime.name)
            && model.is_none_or(|model| model == runtime.model.as_str())
    };
    if let [runtime] = inventory.runtimes.iter().filter(suits).collect::<Vec<_>>()[..] {
        return Ok(runtime.name.clone());
    }
    let offered = list(
        inventory
            .runtimes
            .iter()
            .take(50)
            .map(|runtime| format!("{} ({})", runtime.name, runtime.model)),
    );
    let wanted =
        model.map(|model| format!(" with the model {}", quoted(model))).unwrap_or_default();
    Err(Error::refused(
        format!(
            "not exactly one runtime of `{}` suits{wanted}; it offers {offered}",
            inventory.name
        ),
        "name a runtime and its model in Desktop, or run `beehive runtime add` on the host",
    ))
}

fn audience(deployed: &DesktopAgent) -> Result<Audience> {
    match deployed.respond_to.as_deref() {
        None | Some("owner-only") => Ok(Audience::Owner),
        Some("anyone") => Ok(Audience::Anyone),
        Some("allowlist") => deployed
            .respond_to_allowlist
            .iter()
            .flatten()
            .map(|key| key.parse())
            .collect::<Result<_>>()
            .map(Audience::Listed),
        Some(other) => Err(Error::refused(
            format!("Beehive cannot respond to {}", quoted(other)),
            "choose the owner, an allowlist or anyone in Desktop",
        )),
    }
}
