//! Installing and removing plugins.
