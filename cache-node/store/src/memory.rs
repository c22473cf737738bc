//! Memory straight from the kernel, so that what is freed leaves the resident size.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions, UncheckedAdvice};

use crate::{Budget, Charge, OutOfMemory};

pub const PAGE_BYTES: usize = 4096;
pub const HUGE_PAGE_BYTES: usize = 2 << 20;

/// A mapping, charged in full for as long as it lives.
pub struct Block {
    map: MmapMut,
    _charge: Charge,
}

impl Block {
    pub fn new(budget: &Arc<Budget>, bytes: usize) -> Result<Self, OutOfMemory> {
        let bytes = bytes.next_multiple_of(PAGE_BYTES);
        let mut options = MmapOptions::new();
        if bytes < HUGE_PAGE_BYTES {
            // One call is several times cheaper than a fault per page.
            options.populate();
        }
        let map = options.len(bytes).map_anon().map_err(|_| OutOfMemory)?;
        if bytes >= HUGE_PAGE_BYTES {
            advise_huge_pages(&map, 0..bytes, true);
        }
        budget.count_mapped(bytes / PAGE_BYTES);
        Ok(Self { map, _charge: budget.charge(bytes) })
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl DerefMut for Block {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map
    }
}

/// Address space that starts on a huge page, and takes memory only where it is written.
pub struct Reservation {
    map: MmapMut,
    start: usize,
}

impl Reservation {
    /// Huge pages are asked for from byte `huge_from` on, and refused before it.
    pub fn new(bytes: usize, huge_from: usize) -> Result<Self, OutOfMemory> {
        let bytes = bytes.next_multiple_of(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES;
        let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon();
        let map = map.map_err(|_| OutOfMemory)?;
        let start = map.as_ptr().align_offset(HUGE_PAGE_BYTES);
        let boundary = start.saturating_add(huge_from).min(bytes);
        advise_huge_pages(&map, 0..boundary, false);
        advise_huge_pages(&map, boundary..bytes, true);
        Ok(Self { map, start })
    }

    /// Gives the pages back. What they read as afterwards is unspecified.
    pub fn release(&mut self, range: Range<usize>) {
        let (offset, len) = (self.start + range.start, self[range].len());
        // SAFETY: the range lies within this private mapping, and `&mut self` shows that nothing
        // borrows the bytes that the kernel is about to change.
        let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, len) };
    }
}

impl Deref for Reservation {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map[self.start..]
    }
}

impl DerefMut for Reservation {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.start..]
    }
}

/// Only advice: a kernel without transparent huge pages refuses it, and is slower.
#[cfg(target_os = "linux")]
fn advise_huge_pages(map: &MmapMut, range: Range<usize>, wanted: bool) {
    let advice = if wanted { memmap2::Advice::HugePage } else { memmap2::Advice::NoHugePage };
    if !range.is_empty() {
        let _ = map.advise_range(advice, range.start, range.len());
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: &MmapMut, _: Range<usize>, _: bool) {}

/// Starts to load `LINES` cache lines from `address`, which need not be valid.
#[inline(always)]
pub fn prefetch_lines<const LINES: usize>(address: *const u8) {
    (0..LINES).for_each(|line| prefetch(address.wrapping_add(line * 64)));
}

#[inline(always)]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint. It cannot fault, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint. It cannot fault, and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Makes large buffers leave the resident size when they are freed. Left to itself, glibc learns
/// to keep blocks of up to 32 MiB on its heap, where no budget sees them.
pub fn return_freed_heap_promptly() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes the allocator's own lock, and these values are within its range.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 10);
        // Small blocks would otherwise wait unmerged, for one later call to merge them all.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}

/// Gives the kernel the pages that lie free within the allocator's heap.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` takes the allocator's own locks, and touches no block that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
