//! A line search that evaluates a grid of steps in one round.

use serde::{Deserialize, Serialize};

const STEP_COUNT: usize = 32;
/// Each refinement narrows the interval 15 times, so more would not change a float.
const MAX_REFINEMENTS: usize = 13;

#[derive(Clone, Serialize, Deserialize)]
pub struct StepGrid {
    /// Descending.
    pub steps: Vec<f64>,
    refinement_count: usize,
}

pub enum StepGridResult {
    Found(f64),
    /// The steps are now closer together, and must be evaluated again.
    Refined,
    /// No step is significantly below the start.
    Failed,
}

impl Default for StepGrid {
    /// Closely spaced from 1 to 0.01, and then down to 1e-17.
    fn default() -> Self {
        let compute_step = |k: i32| 0.75f64.powi(k.min(16)) * 0.1f64.powi((k - 16).max(0));
        Self { steps: (0..STEP_COUNT as i32).map(compute_step).collect(), refinement_count: 0 }
    }
}

impl StepGrid {
    /// `values` are the objective at the steps, and `start` is the objective at step 0.
    ///
    /// With a large C, a row that reaches a kink of the loss makes the objective rise almost vertically.
    /// A step that ends short of the kink leaves that row out of the next Hessian, and stops there again.
    /// So such a rise is refined until a step beyond the lowest one is nearly as low.
    pub fn choose_step(
        &mut self,
        values: &[f64],
        start: f64,
        rounding_error: f64,
    ) -> StepGridResult {
        let is_lower = |index: &usize| values[*index] < start - rounding_error;
        let lower_indices = (0..values.len()).filter(is_lower);
        let Some(best) = lower_indices.min_by(|a, b| values[*a].total_cmp(&values[*b])) else {
            return StepGridResult::Failed;
        };
        let beyond = best.saturating_sub(1);
        let increase = (values[beyond] - values[best]) / (start - values[best]);
        let is_refining = self.refinement_count > 0;
        if is_refining && increase <= 0.5 {
            return StepGridResult::Found(self.steps[beyond]);
        }
        if !(is_refining || increase > 1e3) || self.refinement_count == MAX_REFINEMENTS {
            return StepGridResult::Found(self.steps[best]);
        }
        let (high, low) = (self.steps[beyond], self.steps[(best + 1).min(STEP_COUNT - 1)]);
        let spacing = (high - low) / (STEP_COUNT - 1) as f64;
        self.steps = (0..STEP_COUNT).map(|k| high - k as f64 * spacing).collect();
        self.refinement_count += 1;
        StepGridResult::Refined
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_ends_just_past_a_steep_kink() {
        let evaluate = |t: &f64| 1.0 - t + 1e16 * (t - 0.123).max(0.0).powi(2);
        let mut grid = StepGrid::default();
        let step = loop {
            let values: Vec<f64> = grid.steps.iter().map(evaluate).collect();
            match grid.choose_step(&values, 1.0, 1e-14) {
                StepGridResult::Found(step) => break step,
                result => assert!(matches!(result, StepGridResult::Refined)),
            }
        };
        assert!(step > 0.123 && evaluate(&step) < 0.94, "{step}");
    }
}
