//! An agent as its owner sees it: what it is set to run, and how it is doing.

pub mod budget;
pub mod channel_workspace;
mod comparison;
pub mod conversation;
pub mod conversation_report;
pub mod drain;
pub mod fitness;
pub mod outcome;
pub mod push;
pub mod question;
pub mod record;
pub mod selection;
pub mod spending;
pub mod status;
pub mod turn;
pub mod work;
