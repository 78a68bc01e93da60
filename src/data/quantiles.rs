//! Weighted quantile binning.

/// Partitions distinct ascending values with these `weights` into at most `bin_count` bins of about
/// equal weight. Returns the index at which each bin after the first starts.
pub fn find_quantile_boundaries(weights: &[f64], bin_count: usize) -> Vec<usize> {
    let total: f64 = weights.iter().sum();
    let (mut weight_below, mut last_bin, mut boundaries) = (0.0, 0.0, Vec::new());
    for (index, weight) in weights.iter().enumerate() {
        // A value goes to the bin of its mid-rank. The epsilon keeps rounding from deciding a tie.
        let bin = ((weight_below + weight / 2.0) * bin_count as f64 / total + 1e-9).floor();
        if bin > last_bin && weight_below > 0.0 {
            boundaries.push(index);
        }
        (weight_below, last_bin) = (weight_below + weight, bin);
    }
    boundaries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_are_equal_unless_one_value_is_heavier_than_a_bin() {
        assert_eq!(find_quantile_boundaries(&[0.1; 12], 4), [3, 6, 9]);
        assert_eq!(find_quantile_boundaries(&[1.0, 1.0, 12.0, 1.0, 1.0], 4), [2, 3]);
        assert_eq!(find_quantile_boundaries(&[5.0], 4), [0; 0]);
    }
}
