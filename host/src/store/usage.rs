//! Tokens per agent, model and day.
