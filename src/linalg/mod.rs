//! Dense vectors and matrices.

mod cholesky;
pub mod double_double;
pub mod elementary;
pub mod vector;

pub use cholesky::{Cholesky, fold_symmetric, iter_diagonal_mut};
pub use vector::Vector;

/// Runs `kernel` compiled for the widest vector instructions that this processor has.
/// Only code inlined into it benefits, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(kernel)
}

/// Hints that `values[index]` will be read soon. The index may be out of range.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    // SAFETY: a prefetch has no observable effect, for any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    let _ = address;
}
