//! Tunes when the allocator gives this process's free memory back to the kernel.

/// Gives the heap's free pages back to the kernel. glibc does that by itself only at a heap's end.
pub fn release_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches only what is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Lets the heap keep a few MiB of free memory, until [`release_heap`]. Otherwise each piece of
/// bulk data gets fresh pages from the kernel, which costs twice as much as decrypting it.
pub fn keep_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and only sets its thresholds.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}
