//! Crash points for the tests. A release build has none.

/// Kills the Runner when this is reached for the `BID_CRASH_AT`th time.
#[cfg(debug_assertions)]
pub fn point() {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering};

    static FATAL: LazyLock<Option<u64>> = LazyLock::new(|| std::env::var("BID_CRASH_AT").ok()?.parse().ok());
    static REACHED: AtomicU64 = AtomicU64::new(0);
    if Some(REACHED.fetch_add(1, Ordering::Relaxed) + 1) == *FATAL {
        nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL).ok();
    }
}

#[cfg(not(debug_assertions))]
pub fn point() {}

/// Panics for the task whose prompt is `BID_PANIC_IN`, and aborts for the one whose prompt is `BID_ABORT_IN`.
#[cfg(debug_assertions)]
pub fn fault(prompt: &str) {
    let is_named_by = |name| std::env::var(name).is_ok_and(|named| named == prompt);
    assert!(!is_named_by("BID_PANIC_IN"), "a test asked for a panic");
    if is_named_by("BID_ABORT_IN") {
        std::process::abort();
    }
}

#[cfg(not(debug_assertions))]
pub fn fault(_prompt: &str) {}
