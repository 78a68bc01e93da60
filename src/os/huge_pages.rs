//! Large arrays for random access.

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Asks for huge pages for the part of `items` that fills whole ones.
pub fn advise_huge_pages<T>(items: &[T]) {
    let start = items.as_ptr().cast::<u8>();
    let offset = start.align_offset(HUGE_PAGE_BYTES);
    let length = size_of_val(items).saturating_sub(offset) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    #[cfg(target_os = "linux")]
    if length > 0 {
        // SAFETY: the range is within `items`, and the advice does not change its contents.
        unsafe { libc::madvise(start.add(offset).cast_mut().cast(), length, libc::MADV_HUGEPAGE) };
    }
}

/// A zeroed array that is allocated lazily. A large one uses huge pages, without which most random
/// reads would also miss the TLB.
pub struct HugePageArray<T> {
    map: MmapMut,
    bytes: usize,
    item: PhantomData<T>,
}

impl<T: Pod> HugePageArray<T> {
    /// Aborts if the allocation fails, as a `Vec` does.
    pub fn zeroed(length: usize) -> Self {
        Self::try_zeroed(length)
            .unwrap_or_else(|_| handle_alloc_error(Layout::array::<T>(length).unwrap()))
    }

    pub fn try_zeroed(length: usize) -> std::io::Result<Self> {
        let bytes = length * size_of::<T>();
        let mapped_bytes =
            if bytes < HUGE_PAGE_BYTES { bytes } else { bytes.next_multiple_of(HUGE_PAGE_BYTES) };
        let map = MmapMut::map_anon(mapped_bytes)?;
        #[cfg(target_os = "linux")]
        if bytes >= HUGE_PAGE_BYTES {
            // A kernel without huge pages refuses, and ordinary pages are used.
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Ok(Self { map, bytes, item: PhantomData })
    }
}

impl<T: Pod> Deref for HugePageArray<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[..self.bytes])
    }
}

impl<T: Pod> DerefMut for HugePageArray<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[..self.bytes])
    }
}
