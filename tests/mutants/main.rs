//! The unit tests of a copy of `model`, which `tests/mutants/run` has taken one mend out of.
#![allow(dead_code, unused)]

include!(env!("BEEHIVE_MUTANT"));
