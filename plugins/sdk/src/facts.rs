//! What a contract may ask the host. Each value is fixed for the call.
//!
//! A component imports only the facts that its code uses. [`Contract::describe`](crate::Contract::describe)
//! and the two functions on a sign-in, such as [`sign_in_files`](crate::Contract::sign_in_files), may use none.
//!
//! A native test has no host, and gets what a replay gets whose transcript has no `facts`.

/// The host's system and processor as Node spells them, such as `linux-x64` or `darwin-arm64`.
pub fn platform() -> String {
    if cfg!(target_arch = "wasm32") {
        crate::bindings::beehive::platform::platform::name()
    } else {
        "linux-x64".into()
    }
}
