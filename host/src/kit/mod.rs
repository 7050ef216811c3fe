//! The conformance kit and the other tools for writing a contract.
