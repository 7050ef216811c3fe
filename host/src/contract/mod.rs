//! Loads contracts, calls them in a sandbox, and holds each to its grant.
