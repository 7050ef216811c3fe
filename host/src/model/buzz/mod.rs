//! What passes between an agent and its workspace: messages, posts, prompts and tool calls.

pub mod answer;
pub mod files;
pub mod listing;
pub mod markdown;
pub mod memory;
pub mod message;
pub mod names;
pub mod news;
pub mod observer;
pub mod occasion;
pub mod owner_notice;
pub mod post;
pub mod progress;
pub mod prompt;
pub mod tools;
pub mod workflow;
