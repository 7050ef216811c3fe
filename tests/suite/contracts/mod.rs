//! Calling contracts: the limits on a call, the grant, the registry and its cache.

mod additions;
mod custom;
pub mod forge;
mod grant;
mod limits;
mod refusals;
mod registry;
