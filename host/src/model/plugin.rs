//! The record of an installed plugin.
