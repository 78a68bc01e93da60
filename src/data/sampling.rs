//! The random choices from which samplers are built.

/// A pseudorandom number in [0, 1) that depends only on the arguments. With a row's index as `key`,
/// a sample does not depend on how the rows are partitioned among threads and mappers.
#[inline(always)]
pub fn draw_uniform(seed: u64, key: u64) -> f64 {
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&key.to_le_bytes(), seed);
    (hash >> 11) as f64 / (1u64 << 53) as f64
}

/// Selects an item with probability min(1, weight / threshold), given a `uniform` number in [0, 1).
/// Returns the weight that keeps weighted sums unbiased (Duffield, Lund and Thorup, 2005).
#[inline(always)]
pub fn sample_by_threshold(uniform: f64, weight: f64, threshold: f64) -> Option<f64> {
    (uniform * threshold <= weight).then_some(weight.max(threshold))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_expected_sampled_weight_is_the_weight() {
        for (weight, threshold) in [(1.0, 4.0), (3.0, 2.0), (0.5, 0.0)] {
            let sample = |key| sample_by_threshold(draw_uniform(7, key), weight, threshold);
            let mean = (0..100_000).filter_map(sample).sum::<f64>() / 1e5;
            assert!((mean / weight - 1.0).abs() < 0.02, "{mean} for {weight}");
        }
    }
}
