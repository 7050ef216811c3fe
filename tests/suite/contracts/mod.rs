//! Calling contracts: the limits on a call, the grant, the registry and its cache.

mod custom;
pub mod forge;
mod grant;
mod limits;
mod registry;
