//! Providers and their credentials.
