//! What the interface knows of this computer, the hosts and the agents.

use std::collections::{BTreeMap, VecDeque};

use crate::client::{Agent, ConversationList, Host, Operation, PluginInfo};
use crate::model::agent::conversation::ConversationId;
use crate::model::agent::record::RecordEntry;
use crate::model::agent::status::{Detail, Listing, LogLine, State, Summary};
use crate::model::buzz::post::Purpose;
use crate::model::catalog::provider::Provider;
use crate::model::catalog::runtime::Runtime;
use crate::model::catalog::workspace::WorkDiff;
use crate::model::{Error, Key, Result, Settings};
use crate::service::Status;

/// Lines of a log, or entries of a record, that are kept.
pub const LOG_LIMIT: usize = 1000;
/// Posts of a chat that are kept.
const CHAT_LIMIT: usize = 200;

/// A fresh answer of the client, for [`KnownData`] to take in.
pub enum DataUpdate {
    Local(Box<LocalUpdate>),
    Hosts(Result<Vec<Host>>),
    Listing(Host, Result<Listing>),
    Detail(Agent, Box<Result<Detail>>),
    Log(Agent, Result<Vec<LogLine>>),
    Operations(Result<Vec<Operation>>),
    Plugins(Result<Vec<PluginInfo>>),
    Conversations(Result<ConversationList>),
    Diff(ConversationId, Result<WorkDiff>),
    Record(ConversationId, Result<Vec<RecordEntry>>),
    /// The new text of the progress message in the chat with an agent. None: it has ended.
    Progress(Key, Option<String>),
    /// With whether the owner's latest message is settled by it.
    Post(Key, ChatPost, bool),
}

/// This computer's settings and catalog, at one revision.
#[derive(Clone, PartialEq)]
pub struct LocalCatalog {
    pub settings: Settings,
    pub signed_in: Result<bool>,
    pub revision: u64,
    pub providers: Vec<Provider>,
    pub runtimes: Vec<Runtime>,
    pub has_workspace: bool,
    pub registered: Vec<Key>,
}

/// An agent, with the summary that its host last gave.
pub struct ListedAgent {
    pub agent: Agent,
    pub summary: Summary,
}

/// One message in the chat with an agent.
pub enum ChatPost {
    Owner(String),
    Agent(Purpose, String),
    /// How long a turn took, or where a file was saved.
    Note(String),
    Failure(Error),
}

/// The latest messages of the chat with one agent.
#[derive(Default)]
pub struct ChatHistory {
    pub posts: VecDeque<ChatPost>,
    pub is_waiting: bool,
    /// What the progress message of its running turn says.
    pub progress: Option<String>,
}

/// The client's latest answers. What is `None` has not come yet.
#[derive(Default)]
pub struct KnownData {
    pub catalog: Option<Result<Option<LocalCatalog>>>,
    pub service: Option<Result<Option<Status>>>,
    /// The hosts as they were last listed. `relay` is how the latest try to list them ended.
    pub hosts: Vec<Host>,
    pub relay: Option<Result<()>>,
    /// In order of name.
    pub members: Vec<ListedAgent>,
    /// By host, how its latest listing ended.
    pub listed: BTreeMap<Key, Result<()>>,
    pub detail: Option<(Agent, Result<Detail>)>,
    pub log: Option<(Agent, VecDeque<LogLine>, Option<Error>)>,
    pub operations: Option<Result<Vec<Operation>>>,
    pub plugins: Option<Result<Vec<PluginInfo>>>,
    pub conversations: Option<Result<ConversationList>>,
    /// Of the conversation that was last selected.
    pub diff: Option<(ConversationId, Result<WorkDiff>)>,
    pub record: Option<(ConversationId, VecDeque<RecordEntry>, Option<Error>)>,
    pub chats: BTreeMap<Key, ChatHistory>,
}

impl KnownData {
    pub fn apply(&mut self, update: DataUpdate) {
        match update {
            DataUpdate::Local(local) => {
                let (catalog, service) = *local;
                (self.catalog, self.service) = (Some(catalog), Some(service));
            }
            DataUpdate::Hosts(hosts) => {
                self.relay = Some(hosts.map(|hosts| self.hosts = hosts));
                let known: Vec<_> = self.all_hosts().iter().map(|host| host.key).collect();
                self.members.retain(|member| known.contains(&member.agent.host.key));
                self.listed.retain(|host, _| known.contains(host));
            }
            DataUpdate::Listing(host, listing) => self.list(&host, listing),
            DataUpdate::Detail(agent, detail) => self.detail = Some((agent, *detail)),
            DataUpdate::Log(agent, update) => {
                self.log = Some(followed(self.log.take(), agent, update, |line| line.number));
            }
            DataUpdate::Operations(operations) => self.operations = Some(operations),
            DataUpdate::Plugins(plugins) => self.plugins = Some(plugins),
            DataUpdate::Conversations(list) => self.conversations = Some(list),
            DataUpdate::Diff(id, diff) => self.diff = Some((id, diff)),
            DataUpdate::Record(id, update) => {
                self.record = Some(followed(self.record.take(), id, update, |entry| entry.number));
            }
            DataUpdate::Progress(agent, text) => {
                self.chats.entry(agent).or_default().progress = text
            }
            DataUpdate::Post(agent, post, settles) => {
                let chat = self.chats.entry(agent).or_default();
                chat.is_waiting =
                    matches!(post, ChatPost::Owner(_)) || (chat.is_waiting && !settles);
                chat.posts.push_back(post);
                chat.posts.drain(..chat.posts.len().saturating_sub(CHAT_LIMIT));
            }
        }
    }

    fn list(&mut self, host: &Host, listing: Result<Listing>) {
        self.listed.insert(host.key, listing.as_ref().map(drop).map_err(Error::clone));
        let Listing { partial, agents, .. } = match listing {
            Ok(listing) => listing,
            Err(error) => {
                // What was last heard of them is no longer known to hold.
                for member in self.members.iter_mut().filter(|it| it.agent.host.key == host.key) {
                    member.summary.state = State::Unknown;
                    member.summary.reason = Some(error.clone());
                }
                return;
            }
        };
        let changed: BTreeMap<_, _> = agents.into_iter().map(|it| (it.key, it)).collect();
        self.members.retain(|ListedAgent { agent, .. }| {
            agent.host.key != host.key || (partial && !changed.contains_key(&agent.key))
        });
        self.members.extend(changed.into_values().map(|summary| ListedAgent {
            agent: Agent { name: summary.name.clone(), key: summary.key, host: host.clone() },
            summary,
        }));
        self.members.sort_by(|ListedAgent { agent: a, .. }, ListedAgent { agent: b, .. }| {
            (&a.name, &a.host.name).cmp(&(&b.name, &b.host.name))
        });
    }

    pub fn catalog(&self) -> Option<&LocalCatalog> {
        self.catalog.as_ref()?.as_ref().ok()?.as_ref()
    }

    pub fn status(&self) -> Option<&Status> {
        self.service.as_ref()?.as_ref().ok()?.as_ref()
    }

    pub fn is_blank(&self) -> bool {
        matches!(self.catalog, Some(Ok(None)))
    }

    pub fn is_signed_in(&self) -> bool {
        self.catalog().is_some_and(|catalog| catalog.signed_in == Ok(true))
    }

    pub fn local_host(&self) -> Option<Host> {
        self.catalog()?.settings.host.as_ref().map(Host::local)
    }

    pub fn all_hosts(&self) -> Vec<Host> {
        let remote = self.hosts.iter().filter(|host| !host.is_local).cloned();
        self.local_host().into_iter().chain(remote).collect()
    }

    /// Whether the service is stopped, and with it every agent of `host`.
    pub fn is_stopped(&self, host: &Host) -> bool {
        host.is_local && matches!(self.service, Some(Ok(None)))
    }

    pub fn detail_of(&self, agent: &Agent) -> Option<&Result<Detail>> {
        let (known, detail) = self.detail.as_ref()?;
        (known == agent && !self.is_stopped(&agent.host)).then_some(detail)
    }
}

/// The latest lines of `subject`, with the error that the last read of them ended in.
fn followed<S: PartialEq, T>(
    known: Option<(S, VecDeque<T>, Option<Error>)>,
    subject: S,
    update: Result<Vec<T>>,
    number: impl Fn(&T) -> u64,
) -> (S, VecDeque<T>, Option<Error>) {
    let known = known.filter(|(known, ..)| *known == subject);
    let mut lines = known.map(|(_, lines, _)| lines).unwrap_or_default();
    let last = lines.back().map(&number);
    let is_new = |line: &T| Some(number(line)) > last;
    let failure = update.map(|update| lines.extend(update.into_iter().filter(is_new))).err();
    lines.drain(..lines.len().saturating_sub(LOG_LIMIT));
    (subject, lines, failure)
}

/// The catalog, which is none before set-up, and the status, which is none while the service is stopped.
pub type LocalUpdate = (Result<Option<LocalCatalog>>, Result<Option<Status>>);
