//! The sums over rows that inference needs.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};
use libm::lgamma;
use serde::{Deserialize, Serialize};

use crate::data::Labels;
use crate::data::id_map::IdMap;
use crate::features::RowFormat;
use crate::io::{LineError, Rows};
use crate::linalg::double_double::DoubleDouble;
use crate::linalg::vectorised;
use crate::loss::{Family, Loss, differentiate_logistic};

const BATCH_ROWS: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct GramRequest {
    pub format: RowFormat,
    pub loss: Loss,
    pub labels: Labels,
    pub has_intercept: bool,
    /// Ascending.
    pub ids: Vec<u64>,
    /// The intercept, then the weight of each id.
    pub point: Vec<f64>,
    /// Whether products are summed to 32 digits, which is several times slower.
    pub uses_double_double: bool,
}

/// Σ vvᵀ over the rows, for v = √h · (1, x, −g/h), where g and h are the derivatives of the row's
/// loss in its margin. So its last row holds minus the gradient, and the rest is the Hessian.
#[derive(Default, Serialize, Deserialize)]
pub struct Gram {
    /// The lower triangle, row by row.
    lower: Vec<DoubleDouble>,
    pub totals: RowTotals,
}

/// Sums over the rows whose weight w is not zero. For least squares, y is net of the offset.
#[derive(Default, Serialize, Deserialize)]
pub struct RowTotals {
    /// The number of rows, and of those with an offset.
    pub count: DoubleDouble,
    pub offset_count: DoubleDouble,
    pub weight: DoubleDouble,
    /// Σ w·y and Σ w·y².
    pub targets: DoubleDouble,
    pub squares: DoubleDouble,
    pub loss: DoubleDouble,
    /// The loss of a model that predicts each row's own rate.
    pub saturated_loss: DoubleDouble,
    /// The likelihood's terms that no weight changes: Σ ln C(w, w·y), or Σ ln w for least squares.
    pub constant: DoubleDouble,
}

impl RowTotals {
    fn get_fields_mut(&mut self) -> [&mut DoubleDouble; 8] {
        let Self { count, offset_count, weight, targets, squares, loss, saturated_loss, constant } =
            self;
        [count, offset_count, weight, targets, squares, loss, saturated_loss, constant]
    }
}

impl Gram {
    pub fn get(&self, row: usize, column: usize) -> DoubleDouble {
        let (i, j) = (row.max(column), row.min(column));
        self.lower[i * (i + 1) / 2 + j]
    }

    pub fn is_finite(&self) -> bool {
        self.lower.iter().all(|entry| entry.0.is_finite() && entry.1.is_finite())
    }

    /// Either may be the default, which has no entries.
    pub fn add(&mut self, mut other: Self) {
        if self.lower.is_empty() {
            return *self = other;
        }
        let totals = self.totals.get_fields_mut().into_iter().zip(other.totals.get_fields_mut());
        let entries = self.lower.iter_mut().zip(&mut other.lower);
        entries.chain(totals).for_each(|(sum, term)| *sum = *sum + *term);
    }
}

/// −p ln p − (1 − p) ln(1 − p).
pub fn compute_entropy(p: f64) -> f64 {
    if p > 0.0 && p < 1.0 { -p * p.ln() - (1.0 - p) * (-p).ln_1p() } else { 0.0 }
}

impl GramRequest {
    pub fn get_family(&self) -> Family {
        self.loss.get_family().expect("inference needs a likelihood")
    }

    /// Maps each id to its index in `point`, and other ids to 0.
    pub fn index_features(&self) -> IdMap<u32> {
        self.ids.iter().copied().zip(1..).collect()
    }

    pub fn compute_gram(&self, indices: &IdMap<u32>, rows: &Rows) -> Result<Gram, LineError> {
        let size = self.point.len() + 1;
        let (mut high, mut low) = (vec![0.0; size * size], vec![0.0; size * size]);
        let (mut totals, mut batch) = (RowTotals::default(), Vec::new());
        for first in (0..rows.len()).step_by(BATCH_ROWS) {
            batch.clear();
            for row in (first..rows.len()).take(BATCH_ROWS).filter(|row| rows.weights[*row] > 0.0) {
                let start = batch.len();
                batch.resize(start + size, 0.0);
                self.write_row_vector(indices, rows, row, &mut batch[start..], &mut totals)?;
            }
            if self.uses_double_double {
                add_outer_products(&batch, &mut high, &mut low);
            } else {
                let vectors = MatRef::from_row_major_slice(&batch, batch.len() / size, size);
                matmul(
                    MatMut::from_column_major_slice_mut(&mut high, size, size),
                    BlockStructure::TriangularUpper,
                    Accum::Add,
                    vectors.transpose(),
                    BlockStructure::Rectangular,
                    vectors,
                    BlockStructure::Rectangular,
                    1.0,
                    Par::Seq,
                );
            }
        }
        let indices = (0..size).flat_map(|row| row * size..=row * size + row);
        Ok(Gram {
            lower: indices.map(|i| DoubleDouble::from_sum(high[i], low[i])).collect(),
            totals,
        })
    }

    /// Writes the row's v, and adds the row to the totals.
    fn write_row_vector(
        &self,
        indices: &IdMap<u32>,
        rows: &Rows,
        row: usize,
        vector: &mut [f64],
        totals: &mut RowTotals,
    ) -> Result<(), LineError> {
        rows.iter_features(row).for_each(|(id, value)| vector[indices.get(id) as usize] = value);
        vector[0] = f64::from(self.has_intercept);
        let (w, offset) = (rows.weights[row], rows.offsets[row]);
        let mut y = self
            .labels
            .to_target(rows.labels[row])
            .map_err(|cause| rows.create_error(row, cause))?;
        let terms = vector.iter().zip(&self.point);
        let product = match self.uses_double_double {
            true => terms.fold(DoubleDouble::default(), |sum, (x, w)| {
                sum + DoubleDouble::from_product(*x, *w)
            }),
            false => terms.map(|(x, w)| x * w).sum::<f64>().into(),
        };
        let (loss, gradient, hessian, saturated, constant);
        match self.get_family() {
            Family::Gaussian => {
                let residual = (product + DoubleDouble::from_sum(offset, -y)).0;
                (loss, gradient, hessian) = (0.5 * w * residual * residual, w * residual, w);
                (saturated, constant, y) = (0.0, w.ln(), y - offset);
            }
            Family::Binomial => {
                let row_loss = differentiate_logistic(product.0 + offset, w * y, w * (1.0 - y));
                // The floor keeps g/√h finite for a row that is predicted very badly.
                (loss, gradient, hessian) =
                    (row_loss.value, row_loss.gradient, row_loss.hessian.max(1e-30 * w));
                saturated = w * compute_entropy(y);
                let log_binomial =
                    || lgamma(w + 1.0) - lgamma(w * y + 1.0) - lgamma(w * (1.0 - y) + 1.0);
                constant = if saturated > 0.0 { log_binomial() } else { 0.0 };
            }
        }
        let root = hessian.sqrt();
        vector.iter_mut().for_each(|x| *x *= root);
        vector[self.point.len()] = -gradient / root;
        let weighted = DoubleDouble::from_product(w, y);
        let [one, has_offset, w, loss, saturated, constant] =
            [1.0, f64::from(offset != 0.0), w, loss, saturated, constant].map(DoubleDouble::from);
        let terms = [one, has_offset, w, weighted, weighted * y.into(), loss, saturated, constant];
        totals.get_fields_mut().into_iter().zip(terms).for_each(|(sum, term)| *sum = *sum + term);
        Ok(())
    }
}

/// Adds vvᵀ for each v in `batch`. `low` collects every rounding error of the square `high`.
fn add_outer_products(batch: &[f64], high: &mut [f64], low: &mut [f64]) {
    let size = high.len().isqrt();
    vectorised(
        #[inline(always)]
        || {
            for vector in batch.chunks_exact(size) {
                for (row, x) in vector.iter().enumerate().filter(|(_, x)| **x != 0.0) {
                    let span = row * size..row * size + row + 1;
                    let sums = high[span.clone()].iter_mut().zip(&mut low[span]);
                    for ((high, low), y) in sums.zip(vector) {
                        let product = DoubleDouble::from_product(*x, *y);
                        let sum = DoubleDouble::from_sum(*high, product.0);
                        (*high, *low) = (sum.0, *low + (sum.1 + product.1));
                    }
                }
            }
        },
    );
}
