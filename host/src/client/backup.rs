//! Backing up a state folder, and restoring one.
