//! One Newton step and the inverse Hessian's diagonal, through H = LDLᵀ in 32-digit arithmetic.

use super::Gram;
use crate::linalg::double_double::DoubleDouble;
use crate::linalg::vectorised;

/// A column is collinear if its squared distance from the span of earlier ones is below this
/// fraction of its squared norm. That allows for values that were saved with 12 digits or more.
const MIN_PIVOT: f64 = 1e-22;

pub struct NewtonStep {
    /// The weights after the step. Collinear columns have the weight 0.
    pub point: Vec<f64>,
    /// The diagonal of H⁻¹, absent for collinear columns.
    pub variances: Vec<Option<f64>>,
    /// The mean square of the change in the rows' margins.
    pub mean_squared_change: f64,
    /// The loss after the step, to second order.
    pub loss: f64,
    /// For least squares, twice that, but exact however far the step goes.
    pub residual_sum_of_squares: f64,
    /// What giving the collinear columns the weight 0 adds to either loss.
    pub collinear_loss: f64,
    /// The largest Hᵢᵢ·(H⁻¹)ᵢᵢ, whose root says how much errors in the data grow in the weights.
    pub variance_inflation: f64,
    /// Whether a column that is not all zeros was found collinear.
    pub has_collinear: bool,
}

#[inline(always)]
fn dot(a: &[DoubleDouble], b: &[DoubleDouble]) -> DoubleDouble {
    a.iter().zip(b).fold(DoubleDouble::default(), |sum, (a, b)| sum + *a * *b)
}

/// H restricted to the `columns` columns. Row i of L has i entries; its diagonal is 1.
#[derive(Default)]
struct LdlFactors {
    columns: Vec<usize>,
    rows: Vec<Vec<DoubleDouble>>,
    pivots: Vec<DoubleDouble>,
}

impl LdlFactors {
    /// L⁻¹b.
    fn substitute_forward(&self, mut b: Vec<DoubleDouble>) -> Vec<DoubleDouble> {
        let first = b.iter().position(|entry| entry.0 != 0.0).unwrap_or(b.len());
        vectorised(
            #[inline(always)]
            || {
                (first..b.len())
                    .for_each(|i| b[i] = b[i] - dot(&self.rows[i][first..], &b[first..]))
            },
        );
        b
    }

    /// D⁻¹L⁻¹b and bᵀH⁻¹b.
    fn project(&self, b: Vec<DoubleDouble>) -> (Vec<DoubleDouble>, DoubleDouble) {
        let solved = self.substitute_forward(b);
        let scaled: Vec<DoubleDouble> =
            solved.iter().zip(&self.pivots).map(|(x, d)| *x / *d).collect();
        let squared_norm = dot(&scaled, &solved);
        (scaled, squared_norm)
    }

    /// H⁻¹b.
    fn solve(&self, b: Vec<DoubleDouble>) -> Vec<DoubleDouble> {
        let mut x = self.project(b).0;
        for (i, row) in self.rows.iter().enumerate().rev() {
            let solved = x[i];
            x.iter_mut().zip(row).for_each(|(x, entry)| *x = *x - *entry * solved);
        }
        x
    }

    fn get_row(&self, gram: &Gram, row: usize) -> Vec<DoubleDouble> {
        self.columns.iter().map(|column| gram.get(row, *column)).collect()
    }
}

impl NewtonStep {
    /// `gram` was summed at `start`.
    pub fn new(gram: &Gram, start: &[f64]) -> Self {
        let (width, mut factors, mut collinear) = (start.len(), LdlFactors::default(), Vec::new());
        let mut collinear_loss = 0.0;
        for (column, weight) in start.iter().enumerate() {
            let (row, projected) = factors.project(factors.get_row(gram, column));
            let pivot = gram.get(column, column) - projected;
            if pivot.0 > MIN_PIVOT * gram.get(column, column).0 {
                factors.columns.push(column);
                factors.rows.push(row);
                factors.pivots.push(pivot);
            } else {
                collinear.push(column);
                collinear_loss += 0.5 * pivot.0.max(0.0) * weight * weight;
            }
        }
        let mut negative_gradient = factors.get_row(gram, width);
        let decrement = factors.project(negative_gradient.clone()).1;
        // The independent columns also absorb what the collinear ones added to the margins.
        for column in &collinear {
            let pairs = negative_gradient.iter_mut().zip(factors.get_row(gram, *column));
            pairs.for_each(|(sum, entry)| *sum = *sum + entry * start[*column].into());
        }
        let (mut point, mut variances, mut variance_inflation) =
            (vec![0.0; width], vec![None; width], 1f64);
        let changes = factors.solve(negative_gradient);
        for (index, (column, change)) in factors.columns.iter().zip(changes).enumerate() {
            let unit = (0..factors.columns.len()).map(|i| f64::from(i == index).into()).collect();
            let variance = factors.project(unit).1.0;
            (point[*column], variances[*column]) =
                ((change + start[*column].into()).0, Some(variance));
            variance_inflation = variance_inflation.max(variance * gram.get(*column, *column).0);
        }
        let hessian = if gram.get(0, 0).0 > 0.0 { gram.get(0, 0) } else { gram.totals.weight };
        Self {
            point,
            variances,
            mean_squared_change: decrement.0 / hessian.0,
            loss: gram.totals.loss.0 - 0.5 * decrement.0,
            residual_sum_of_squares: (gram.get(width, width) - decrement).0.max(0.0),
            collinear_loss,
            variance_inflation,
            has_collinear: collinear.iter().any(|column| gram.get(*column, *column).0 > 0.0),
        }
    }
}
