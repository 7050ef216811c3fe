//! Loads contracts, calls them in a sandbox, and holds each to its grant.
//!
//! A contract never sees a secret: a plan names the gateway's token and a
//! definition's values, and [`ResolvedHarness::environment`] fills them in afterwards.

mod bindings;
mod cache;
mod component;
mod declaration;
mod grant;
mod registry;
mod resolved;
mod sandbox;

pub use bindings::{
    Access, Availability, Call, Cause, Command, DefinedVariable, Definition, Dialect, EndedTurn,
    Evidence, Exchange, Found, Gateway, Harness, Launch, NpmPackage, Opening, Outcome, Permissions,
    Plan, Program, Refusal, State, Step, ToolServer, Value, pieces,
};
pub use component::{Contract, INTERFACE, SIZE_LIMIT, read_component};
pub use declaration::check_variable;
pub use registry::{BUNDLED, Registry, Skipped, plugin_file};
pub use resolved::ResolvedHarness;
