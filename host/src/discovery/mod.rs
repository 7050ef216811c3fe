//! Finds and installs the programs that harnesses consist of.
