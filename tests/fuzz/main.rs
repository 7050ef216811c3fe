//! libFuzzer's way into the targets. `tests/fuzz/run` builds it.
#![no_main]
#![allow(clippy::unwrap_used)]

mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let wanted = std::env::var("BEEHIVE_FUZZ_TARGET").unwrap();
    targets::ALL.into_iter().find(|(name, _)| *name == wanted).unwrap().1
});

/// A panic cannot leave this function, and so aborts, which libFuzzer reports.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> i32 {
    // SAFETY: libFuzzer gives `size` readable bytes at a pointer that is never null.
    TARGET(unsafe { std::slice::from_raw_parts(data, size) });
    0
}
