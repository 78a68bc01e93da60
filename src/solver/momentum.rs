//! Nesterov's extrapolation between sweeps of coordinate descent, with adaptive restart
//! (O'Donoghue and Candès, 2015). Nested categories give directions of low curvature, along which
//! unaccelerated sweeps advance at a constant, very small rate.

#[derive(Default)]
pub struct Momentum {
    /// Since the last restart.
    step_count: usize,
    previous_weights: Vec<f64>,
    previous_rows: Vec<f64>,
}

impl Momentum {
    /// x ← x + β·(x − x_previous), for the `indices` of `weights`, and for `rows`, which is linear in them.
    pub fn extrapolate(
        &mut self,
        has_decreased: bool,
        indices: &[usize],
        weights: &mut [f64],
        rows: &mut [f64],
    ) {
        self.step_count = if has_decreased { self.step_count } else { 0 };
        let beta = self.step_count as f64 / (self.step_count as f64 + 3.0);
        self.step_count += 1;
        let advance = |value: &mut f64, previous: &mut f64| {
            (*value, *previous) = (*value + beta * (*value - *previous), *value);
        };
        self.previous_weights.resize(indices.len(), 0.0);
        self.previous_rows.resize(rows.len(), 0.0);
        for (index, previous) in indices.iter().zip(&mut self.previous_weights) {
            advance(&mut weights[*index], previous);
        }
        rows.iter_mut()
            .zip(&mut self.previous_rows)
            .for_each(|(row, previous)| advance(row, previous));
    }
}
