//! The loopback proxy that holds provider keys and enforces the model.
