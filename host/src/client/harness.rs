//! Listing, installing and defining harnesses.
