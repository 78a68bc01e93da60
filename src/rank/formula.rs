//! The arithmetic that the job and the in-memory kernel share.

/// `(1 − d · linked_rank) · teleport + d · inflow`, where d is `damping` and `linked_rank` is the
/// sum of all nodes' inflows. All rank that follows no link teleports, so that the ranks sum to 1.
#[inline(always)]
pub fn compute_rank(damping: f64, linked_rank: f64, teleport: f64, inflow: f64) -> f64 {
    (1.0 - damping * linked_rank) * teleport + damping * inflow
}

/// `value / total`, or 0 if `total` is 0, as a dangling node's total link weight is.
#[inline(always)]
pub fn divide_or_zero(value: f64, total: f64) -> f64 {
    if total > 0.0 { value / total } else { 0.0 }
}
