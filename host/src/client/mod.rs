//! Everything that an operator or owner can do, for any face to present. Nothing here prints or prompts.
//!
//! There is one type for each role. [`ThisComputer`] is the state folder and its service.
//! [`Operator`] keeps the catalog and [`Owner`] commands agents; each is built on the first, and
//! neither knows the other. Only the demo, the doctor, [`FirstAgent`] and [`Team`] use more than one.
//! An [`Asker`] is the owner, or a guest who has only a key.

mod apparmor;
mod ask;
mod computer;
mod demo;
mod doctor;
mod first_agent;
mod guest;
mod operator;
mod owner;
mod secret_input;
mod target;
mod team;
mod typed_path;

pub use self::apparmor::{AppArmor, InstalledProfile};
pub use self::ask::{Addressee, AskOutcome, Asker};
pub use self::computer::{
    BackupSummary, DailyUsage, FetchTarget, FetchedWork, GroupUsage, InitOptions, InstalledUnit,
    KeyringState, ModelUsage, PublishedProfile, Registration, ThisComputer, USAGE_ROWS, UnitFile,
    UnitScope, UsageGrouping,
};
pub use self::demo::Demo;
pub use self::doctor::{Finding, Severity, examine};
pub use self::first_agent::{FirstAgent, OfferedFolder};
pub use self::operator::MetricsReport;
pub use self::operator::{
    BudgetReport, BuiltPlugin, CredentialMethod, HarnessReport, KeyKind, LimitReport, ListedHost,
    ListedRegistry, LiveTest, LoggedContact, NetworkList, NewForge, Operator, PluginCandidate,
    PluginConsent, PluginInfo, PluginRequest, ProgramReport, ProviderChange, ProviderQuestions,
    ProviderSetupStage, PushedPlugin, RegistryLogin, RemovedPlugin, RuntimeReport, SavedProvider,
    SavedWorkspace, SignedPlugin, WorkspaceChanges, needs_proof, read_definition,
};
pub use self::operator::{DefinitionFile, NewVariable, ProjectChanges, WorkspaceReport};
pub use self::owner::Invitation;
pub use self::owner::{
    AgentMemory, AgentReply, AgentRow, ChannelReport, ConversationList, ConversationRow,
    HostReport, Membership, MovedWork, Operation, OperationState, OtherFolderRow, Owner,
    OwnerThread, Pairing, ProfileRevision, SAVED_FILES, SelectionChanges, WorkLeft, answer_desktop,
    read_attachments,
};
pub use self::owner::{CopiedChannel, HostToFollow, KeyRotation, OldRelay, RelayChange};
pub use self::owner::{NewSchedule, ScheduleList, ScheduleRow, local_zone};
pub use self::secret_input::{MalformedSecret, clean_secret};
pub use self::target::{Agent, Host};
pub use self::team::{Change, ChangeVerb, NeededSecret, Plan, PlanSecrets, Team};
pub use self::typed_path::typed_path;
