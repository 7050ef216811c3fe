//! Beehive as a compute provider of Buzz Desktop.

use std::collections::{BTreeMap, BTreeSet};

use nostr::Keys;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::selection::SelectionChanges;
use super::{OPTIONAL_WAIT, Owner};
use crate::client::computer::{nsec, parse_secret_key};
use crate::client::target::Agent;
use crate::model::agent::selection::{Audience, PROFILE_LIMIT};
use crate::model::agent::status::{Inventory, Query};
use crate::model::authority::command::Card;
use crate::model::authority::directory::KeptKey;
use crate::model::buzz::message::{self, Thread};
use crate::model::buzz::post::{Draft, Purpose};
use crate::model::catalog::runtime::Runtime;
use crate::model::text::{line, list, quoted};
use crate::model::{Attestation, Error, Key, Name, RelayUrl, Result};
use crate::relay::channels;
use crate::store::Layout;

const NOT_HONOURED: &str = "The host's runtime decides the harness, provider, model and effort, and the host's limits \
    decide timeouts and parallelism. Desktop's model only picks among the runtimes, and environment variables are never \
    set over the relay. The agent tells you in a DM what it has left out.";
/// The variables that are named as left out.
const VARIABLES_SHOWN: usize = 20;
/// The agent's latest messages in its owner's DM, among which the same notice is looked for.
const SEARCHED: usize = 50;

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
    /// The agent's own, its persona's and Desktop's global ones.
    env_vars: Option<BTreeMap<String, IgnoredAny>>,
    launch: Option<Launch>,
}

/// How a later Desktop would start the agent itself.
#[derive(Deserialize)]
struct Launch {
    env: Option<BTreeMap<String, IgnoredAny>>,
    policy_env: Option<BTreeMap<String, Value>>,
}

impl DesktopAgent {
    fn model(&self) -> Option<&str> {
        self.model.as_deref().map(str::trim).filter(|model| !model.is_empty())
    }

    /// Its system prompt, followed by its team's instructions.
    fn profile(&self) -> String {
        let policy = self.launch.as_ref().and_then(|launch| launch.policy_env.as_ref());
        let team = policy.and_then(|policy| policy.get("BUZZ_ACP_TEAM_INSTRUCTIONS")?.as_str());
        let mut profile = self.system_prompt.as_deref().unwrap_or_default().trim().to_owned();
        if let Some(team) = team.map(str::trim).filter(|team| !team.is_empty()) {
            profile += &format!("\n\n# Your team's instructions\n\n{team}");
        }
        profile.trim_start().replace("\r\n", "\n")
    }

    /// What it asks for and does not get on `runtime`, each with the remedy. No value is named.
    fn left_out(&self, runtime: &Runtime) -> Vec<String> {
        let model = self.model().filter(|model| *model != runtime.model.as_str()).map(|model| {
            format!(
                "The model {}: the runtime `{}` uses {}. For that model, run `beehive runtime add` on the host.",
                quoted(model),
                runtime.name,
                quoted(runtime.model.as_str())
            )
        });
        let launched = self.launch.iter().flat_map(|launch| &launch.env);
        let names: BTreeSet<_> =
            self.env_vars.iter().chain(launched).flat_map(BTreeMap::keys).collect();
        let variables = (!names.is_empty()).then(|| {
            let more = names.len().checked_sub(VARIABLES_SHOWN).filter(|more| *more > 0);
            let shown = names.iter().take(VARIABLES_SHOWN).map(|name| quoted(name));
            format!(
                "The variables {}: none is set over the relay. On the host, `beehive provider add` \
                 takes a provider's key, and `beehive workspace set NAME --env` a project's variables.",
                list(shown.chain(more.map(|more| format!("and {more} more"))))
            )
        });
        model.into_iter().chain(variables).collect()
    }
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
            let (agent, left_out) =
                Owner::open(layout)?.deploy(deployed, &request["provider_config"]).await?;
            let id = format!("{}@{}", agent.name, agent.host.name);
            Ok(json!({ "ok": true, "agent_id": id, "note": NOT_HONOURED, "not_applied": left_out }))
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
        "runtime": field("Runtime", "One of that host's. Default: the one with the agent's model, else its present one, or the only one."),
        "workspace": field("Workspace", "One of that host's. Default: a folder of the agent's own."),
    });
    json!({
        "ok": true, "name": "Beehive", "version": env!("CARGO_PKG_VERSION"), "protocol_version": 1,
        "description": format!("Runs the agent on one of your paired Beehive hosts. {NOT_HONOURED}"),
        "config_schema": { "type": "object", "properties": properties },
    })
}

impl Owner {
    /// Returns the agent, and what it has left out of Desktop's settings.
    async fn deploy(&self, deployed: DesktopAgent, config: &Value) -> Result<(Agent, Vec<String>)> {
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
        let present = match current.as_ref().filter(|current| current.host == host) {
            Some(current) => Some(self.detail(current).await?.next.runtime),
            None => None,
        };
        let named = field("runtime").map(str::parse).transpose()?;
        let runtime = choose(&inventory, named, deployed.model(), present)?;
        let changes = SelectionChanges {
            runtime: Some(runtime.name.clone()),
            workspace: Some(field("workspace").map(str::parse).transpose()?),
            profile: Some(deployed.profile()),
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
        let detail =
            if is_proven { self.start(&agent).await? } else { self.restart(&agent).await? };
        let mut left_out = deployed.left_out(runtime);
        left_out.extend(detail.listing_fault.map(|fault| format!("{fault}.")));
        if !left_out.is_empty() {
            // The agent runs by now, so this cannot fail the deploy.
            let telling = self.tell_left_out(keys, &left_out);
            let _ = tokio::time::timeout(OPTIONAL_WAIT, telling).await;
        }
        Ok((agent, left_out))
    }

    /// Desktop shows nothing of a successful answer, so the list goes to the owner as a notice from
    /// the agent, unless an earlier deploy has sent the same.
    async fn tell_left_out(&self, agent: Keys, left_out: &[String]) -> Result<()> {
        let owner = self.computer.owner_keys().await?;
        let attestation = Attestation::new(&owner, Key::of(&agent));
        let link = self.computer.open_link(agent, Some(attestation)).await?;
        let dm = channels::open_dm(&link, Key::of(&owner)).await?;
        let text = format!("I am deployed, without these settings:\n\n- {}", left_out.join("\n- "));
        let said = link.query(message::in_channel(dm).author(link.key().0).limit(SEARCHED)).await?;
        if said.iter().all(|earlier| earlier.content != text) {
            let notice = Draft::new(Thread::top_level(dm), Purpose::Info, text);
            let notice = Draft { mentions: vec![Key::of(&owner)], ..notice };
            link.publish(&link.sign(notice.builder())?).await?;
        }
        Ok(())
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
        if deployed.profile().len() > PROFILE_LIMIT {
            return Err(Error::invalid(
                format!(
                    "the system prompt and the team's instructions are over {PROFILE_LIMIT} bytes"
                ),
                "shorten them",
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

/// Desktop sends its default model where none was chosen, so the model only picks among runtimes:
/// the named one, else the one with that model, else the agent's present one, else the only one.
fn choose<'a>(
    inventory: &'a Inventory,
    named: Option<Name>,
    model: Option<&str>,
    present: Option<Name>,
) -> Result<&'a Runtime> {
    let mut suited: Vec<_> = inventory.runtimes.iter().collect();
    suited.retain(|runtime| named.as_ref().is_none_or(|name| *name == runtime.name));
    let has_model = |runtime: &&Runtime| model == Some(runtime.model.as_str());
    let is_present = |runtime: &&Runtime| present.as_ref() == Some(&runtime.name);
    if suited.iter().any(has_model) {
        suited.retain(has_model);
    }
    if suited.iter().any(is_present) {
        suited.retain(is_present);
    }
    if let [runtime] = suited[..] {
        return Ok(runtime);
    }
    let offered = list(
        inventory
            .runtimes
            .iter()
            .take(50)
            .map(|runtime| format!("{} ({})", runtime.name, runtime.model)),
    );
    Err(Error::refused(
        format!("not exactly one runtime of `{}` suits; it offers {offered}", inventory.name),
        "name one in Desktop's Runtime field, or run `beehive runtime add` on the host",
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
