//! The C library's allocator.

/// Has memory that one thread frees serve every other, for a server whose threads share their
/// buffers. By default glibc keeps a heap for each thread, and each grows to the whole's size.
#[allow(unsafe_code)]
pub fn share_one_heap() {
    // sled's tables take 2 MiB and more, and only in mappings of their own do they stay unused.
    // Less than the last figure is not worth giving back, since each page costs a fault to get again.
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, 2 << 20),
        (libc::M_TRIM_THRESHOLD, 32 << 20),
    ] {
        // SAFETY: it takes two integers, and locks the allocator itself.
        unsafe { libc::mallopt(setting, value) };
    }
}
