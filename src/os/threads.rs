//! How many threads a short task is worth.

/// Each thread's part of `work` falls as 1 / count, while the cost of waking the threads and merging
/// their results rises with the count. So the best count grows as the square root of the work.
/// No part is smaller than `min_part`.
pub fn count_useful_threads(work: usize, min_part: usize) -> usize {
    (work / min_part).min((4 * work / min_part).isqrt()).clamp(1, rayon::current_num_threads())
}
