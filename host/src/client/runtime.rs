//! Adding and retiring runtimes.
