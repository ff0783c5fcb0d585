//! This process's own memory.

/// Unmaps the pages of the binary's code and constants. They stay in the page cache for as long as
/// the kernel has room, and each comes back when it is used.
///
/// The kernel maps them 64 KiB at a time, so a service soon holds most of the binary, though it
/// needs little of that while it waits.
pub fn release_code() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let regions: Vec<Region> = maps.lines().filter_map(Region::parse).collect();
    let here = release_code as *const () as usize;
    let Some(code) = regions.iter().find(|region| (region.start..region.end).contains(&here))
    else {
        return;
    };
    // Later segments have been written to by the loader, even those that are read-only now.
    let is_clean = |region: &&Region| {
        region.file == code.file
            && (region.rights == "r-xp" || (region.rights == "r--p" && region.is_first))
    };
    for region in regions.iter().filter(is_clean) {
        // SAFETY: nothing has written to these pages of a file, so they read the same afterwards.
        unsafe {
            libc::madvise(region.start as *mut _, region.end - region.start, libc::MADV_DONTNEED)
        };
    }
}

/// Gives the heap's free pages back to the kernel. glibc does that by itself only at a heap's end.
pub fn release_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches only what is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Lets the heap hold on to a little that is free, until [`release_heap`]. Otherwise each piece of
/// bulk data gets fresh pages from the kernel, at twice the cost of decrypting it.
pub fn keep_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and only sets its thresholds.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

struct Region<'a> {
    start: usize,
    end: usize,
    rights: &'a str,
    /// It maps the start of its file.
    is_first: bool,
    /// Its device and inode.
    file: (&'a str, &'a str),
}

impl<'a> Region<'a> {
    /// `None` if it maps no file.
    fn parse(line: &'a str) -> Option<Self> {
        let [range, rights, offset, device, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let ((start, end), number) =
            (range.split_once('-')?, |hex| usize::from_str_radix(hex, 16).ok());
        let region = Self {
            start: number(start)?,
            end: number(end)?,
            rights,
            is_first: number(offset)? == 0,
            file: (device, inode),
        };
        (inode != "0").then_some(region)
    }
}
