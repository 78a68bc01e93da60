//! Injects the nondeterminism that a cluster is allowed. The seed determines all of it.

use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone, Copy)]
pub struct FaultInjector {
    pub seed: u64,
}

impl FaultInjector {
    fn create_rng(self, purpose: &str, index: usize) -> fastrand::Rng {
        fastrand::Rng::with_seed(xxh3_64_with_seed(purpose.as_bytes(), self.seed) ^ index as u64)
    }

    /// Returns a function from a split size to a random smaller one. Every third split has one
    /// byte, and so is usually empty.
    pub(super) fn create_size_sampler(self) -> impl FnMut(u64) -> u64 {
        let (mut rng, mut count) = (self.create_rng("splits", 0), 0);
        move |size| {
            count += 1;
            if count % 3 == 2 { 1 } else { rng.u64(size / 2..=size) }
        }
    }

    /// A suffix for a sort key, which shuffles the values of equal keys.
    pub(super) fn get_tie_breaker(self, record_index: u64, value: &[u8]) -> [u8; 8] {
        xxh3_64_with_seed(value, self.seed.rotate_left(32) ^ record_index).to_be_bytes()
    }

    /// The record counts at which a map task spills, at geometrically growing intervals.
    pub(super) fn iter_spill_points(self, task: usize) -> impl Iterator<Item = u64> {
        let mut rng = self.create_rng("spills", task);
        let first = rng.u64(2..40);
        std::iter::successors(Some(first), move |last| last.checked_mul(rng.u64(8..64)))
    }

    /// How many times the combiner runs on one partition of a spill: 0, 1 or 2, in rotation.
    pub(super) fn get_combiner_runs(self, task: usize, call_index: usize) -> usize {
        (self.create_rng("combiner", 0).usize(..3) + task + call_index) % 3
    }

    /// Whether a task's first attempt completes and is then discarded.
    pub(super) fn discards_attempt(self, phase: &str, task: usize) -> bool {
        task == 0 || self.create_rng(phase, task).u8(..4) == 0
    }
}
