//! The tables of a team file that take the owner's signature.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::values::{Amount, Choice, Count, RespondTo, is_default};
use crate::model::agent::budget::Budgets;
use crate::model::agent::selection::{Audience, Driver, Reach, Selection};
use crate::model::authority::command::Card;
use crate::model::money::Dollars;
use crate::model::schedule::{self, Cron, Zone};
use crate::model::{Key, Name, Permissions};

/// As `beehive agent add` and `agent describe`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentEntry {
    /// Its harness and model. Required, here or in `defaults`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Option<Name>,
    /// Where it works; by default a folder of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<Name>,
    /// Work in a folder of its own, though `defaults` names a workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_workspace: bool,
    /// A text file of instructions for it. A relative path starts at this file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: Option<PathBuf>,
    /// What happens to tool calls; by default `allow` where the sandbox fully holds, else `ask`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub permissions: Option<Choice<Permissions>>,
    /// Who may ask it: `owner`, which is the default, `anyone`, or a list of public keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub respond_to: Option<RespondTo>,
    /// The channels that its Buzz tools can use; by default `turn`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reach: Option<Choice<Reach>>,
    /// Its MCP servers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Option<BTreeSet<Name>>,
    /// Its folders of skills.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skills: Option<BTreeSet<Name>>,
    /// What hears its mentions and posts its answers; by default `built-in`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub driver: Option<Choice<Driver>>,
    /// What it may spend in a UTC day; by default 20, and 0 is no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub daily_dollars: Option<Amount>,
    /// What it may spend in a UTC month; by default 200, and 0 is no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub monthly_dollars: Option<Amount>,
    /// What it may spend in a UTC day on each person other than you.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asker_daily_dollars: Option<Amount>,
    /// The same for a UTC month.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asker_monthly_dollars: Option<Amount>,
    /// The tokens that it may use in a UTC day; 0 is no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub daily_tokens: Option<Count>,
    /// The name that Buzz shows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub display_name: Option<String>,
    /// Its description.
    #[serde(default, skip_serializing_if = "is_default")]
    pub about: Option<String>,
    /// The HTTPS address of its picture.
    #[serde(default, skip_serializing_if = "is_default")]
    pub picture: Option<String>,
    /// A public key from `beehive agent register`, in place of a new one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<Key>,
    /// Keep it stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: Option<bool>,
    /// Its instructions themselves, in place of `profile`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instructions: Option<String>,
}

/// As `beehive channel create` and `channel add`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ChannelEntry {
    /// Only its members can read and post. It cannot change once the channel is made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub private: Option<bool>,
    /// The agents that hear and answer mentions there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agents: BTreeSet<Name>,
    /// By agent, the workspace that it has there in place of its usual one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspaces: BTreeMap<Name, Name>,
}

/// As `beehive schedule add`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ScheduleEntry {
    /// By default the table's name. With it, two agents can have schedules of one name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<Name>,
    /// The agent that is asked.
    pub agent: Name,
    /// The name or id of a channel that the agent is in. Each run is a thread there.
    pub channel: String,
    /// When it runs, such as `0 6 * * MON`.
    pub cron: Cron,
    /// A time zone, such as `Europe/Lisbon`; by default UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tz: Option<Zone>,
    /// Keep it from running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// What the agent is asked.
    pub text: String,
}

impl ScheduleEntry {
    pub fn of(agent: &Name, stored: &schedule::ScheduleEntry, channel: String) -> Self {
        let schedule = stored.schedule.clone();
        Self {
            name: None,
            agent: agent.clone(),
            channel,
            cron: schedule.cron,
            tz: Some(schedule.zone).filter(|zone| *zone != Zone::utc()),
            paused: stored.is_paused,
            text: schedule.text,
        }
    }

    pub fn zone_unless_utc(&self) -> Option<Zone> {
        self.tz.clone().filter(|zone| *zone != Zone::utc())
    }
}

impl AgentEntry {
    /// The table of an agent that has these, without the keys that have their defaults.
    pub fn of(name: &Name, selection: &Selection, profile: Option<String>, card: &Card) -> Self {
        let Budgets { agent, asker, unpriced_tokens } = selection.budgets;
        let usual = Budgets::OF_A_NEW_AGENT.agent;
        let dollars = |limit: Option<Dollars>, usual| {
            (limit != usual).then_some(Amount(limit.unwrap_or(Dollars::ZERO)))
        };
        let names = |names: &[Name]| (!names.is_empty()).then(|| names.iter().cloned().collect());
        let text = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let audience = Some(selection.audience.clone()).filter(|it| *it != Audience::Owner);
        Self {
            runtime: Some(selection.runtime.clone()),
            workspace: selection.workspace.clone(),
            permissions: selection.permissions.map(Choice),
            respond_to: audience.map(RespondTo),
            reach: Some(Choice(selection.reach)).filter(|it| it.0 != Reach::Turn),
            tools: names(&selection.tools),
            skills: names(&selection.skills),
            driver: Some(Choice(selection.driver)).filter(|it| it.0 != Driver::BuiltIn),
            daily_dollars: dollars(agent.daily, usual.daily),
            monthly_dollars: dollars(agent.monthly, usual.monthly),
            asker_daily_dollars: dollars(asker.daily, None),
            asker_monthly_dollars: dollars(asker.monthly, None),
            daily_tokens: selection
                .daily_tokens
                .or(unpriced_tokens.is_none().then_some(0))
                .map(Count),
            display_name: text(&card.display_name).filter(|shown| shown != name.as_str()),
            about: text(&card.about),
            picture: text(&card.picture),
            instructions: profile,
            ..Self::default()
        }
    }

    /// Each of these keys, or else that of `defaults`.
    pub fn or(self, defaults: Self) -> Self {
        let (workspace, own_workspace) = match (self.workspace, self.own_workspace) {
            (None, false) => (defaults.workspace, defaults.own_workspace),
            own => own,
        };
        let (profile, instructions) = match (self.profile, self.instructions) {
            (None, None) => (defaults.profile, defaults.instructions),
            own => own,
        };
        Self {
            workspace,
            own_workspace,
            profile,
            instructions,
            runtime: self.runtime.or(defaults.runtime),
            permissions: self.permissions.or(defaults.permissions),
            respond_to: self.respond_to.or(defaults.respond_to),
            reach: self.reach.or(defaults.reach),
            tools: self.tools.or(defaults.tools),
            skills: self.skills.or(defaults.skills),
            driver: self.driver.or(defaults.driver),
            daily_dollars: self.daily_dollars.or(defaults.daily_dollars),
            monthly_dollars: self.monthly_dollars.or(defaults.monthly_dollars),
            asker_daily_dollars: self.asker_daily_dollars.or(defaults.asker_daily_dollars),
            asker_monthly_dollars: self.asker_monthly_dollars.or(defaults.asker_monthly_dollars),
            daily_tokens: self.daily_tokens.or(defaults.daily_tokens),
            display_name: self.display_name.or(defaults.display_name),
            about: self.about.or(defaults.about),
            picture: self.picture.or(defaults.picture),
            key: self.key.or(defaults.key),
            stopped: self.stopped.or(defaults.stopped),
        }
    }

    /// What makes the published card this one. A card keeps what it is not given, so each text
    /// that `published` has and this lacks is put back to its default.
    pub fn card(&self, name: &Name, published: &Card) -> Card {
        let text = |own: &Option<String>, published: &Option<String>, default: &str| {
            let own = own.as_deref().map(str::trim).filter(|text| !text.is_empty());
            match (own, published) {
                (Some(own), Some(published)) if own.nfc().eq(published.trim().nfc()) => {
                    Some(published.clone())
                }
                (Some(own), _) => Some(own.nfc().collect()),
                (None, _) => published.as_ref().map(|_| default.into()),
            }
        };
        Card {
            display_name: text(&self.display_name, &published.display_name, name.as_str()),
            about: text(&self.about, &published.about, ""),
            picture: text(&self.picture, &published.picture, ""),
        }
    }
}
