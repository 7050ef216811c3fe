//! The unit tests of a copy of `model`, in which `run.py` has put each mend behind a switch.
#![allow(dead_code, unused)]

include!(env!("BEEHIVE_MUTANT"));

/// Whether this is the mend that is taken out.
fn is_out(mend: &str) -> bool {
    static OUT: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| std::env::var("BEEHIVE_MEND").unwrap_or_default());
    *OUT == mend
}
