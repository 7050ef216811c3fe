//! Tokens that agents have used.
