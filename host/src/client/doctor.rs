//! Finding faults, each with its fix.
