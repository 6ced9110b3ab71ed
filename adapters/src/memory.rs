//! Keeping a long-lived process small. Only the GNU allocator needs to be told.

/// Has all threads share two pools. Each would otherwise get its own, and keep it after the thread has ended.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "tuning the allocator has no safe wrapper")]
pub fn share_pools() {
    // SAFETY: it sets one number, under the allocator's own lock.
    unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, 2) };
}

/// Returns freed memory to the system.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "trimming the allocator has no safe wrapper")]
pub fn release_free_pages() {
    // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
    unsafe { nix::libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn share_pools() {}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn release_free_pages() {}
