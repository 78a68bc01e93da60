//! Evaluating a solver's requests on blocks of rows. Every engine's sums come from here.

use std::ops::Range;

use crate::data::Block;
use crate::data::gram::add_gram_columns;
use crate::data::loader::PREFETCH_BLOCK_COUNT;
use crate::data::packed_block::BlockSource;
use crate::linalg::Vector;
use crate::loss::{DualStep, RowDerivatives, WeightedLoss};
use crate::solver::{Correction, Evaluation, Request, Sample, local};

/// The blocks of all `folds` but `validation_fold`.
pub fn select_training_blocks<B>(folds: &[Vec<B>], validation_fold: Option<usize>) -> Vec<&B> {
    let selected = folds.iter().enumerate().filter(|(fold, _)| Some(*fold) != validation_fold);
    selected.flat_map(|(_, blocks)| blocks).collect()
}

/// Some blocks, and their rows' derivatives at the point of the last request.
pub struct Shard<'a, B = Block> {
    blocks: Vec<&'a B>,
    /// The cache takes one number for each row.
    pub caches_derivatives: bool,
    /// Once a block could not be read, the loss is NaN.
    pub read_error: Option<anyhow::Error>,
    cache_key: Option<(Vector, WeightedLoss, Option<Sample>)>,
    /// For each block, the loss and each row's second derivative. Products with H need nothing else.
    cache: Vec<(f64, Vec<f64>)>,
    scratch: Scratch,
}

/// What the sums of rare features multiply each row's stored numbers by. Those of sums that were
/// not requested are empty.
#[derive(Default)]
pub struct RowFactors {
    pub gradient: Vec<f64>,
    pub hessian_diagonal: Vec<f64>,
    pub product: Vec<f64>,
    pub dual_change: Vec<f64>,
}

#[derive(Default)]
struct Scratch {
    factors: Option<RowFactors>,
    margins: Vec<f64>,
    weights: Vec<f64>,
    derivatives: RowDerivatives,
    /// X times a direction.
    changes: Vec<f64>,
    buffer: Vec<f64>,
}

impl<'a, B: BlockSource> Shard<'a, B> {
    pub fn new(blocks: impl IntoIterator<Item = &'a B>) -> Self {
        let blocks = Vec::from_iter(blocks);
        Self {
            caches_derivatives: true,
            read_error: None,
            cache_key: None,
            cache: vec![Default::default(); blocks.len()],
            scratch: Scratch::default(),
            blocks,
        }
    }

    /// The sums over this shard's rows, without C or the penalty.
    pub fn evaluate(&mut self, loss: &WeightedLoss, request: &Request) -> Evaluation {
        self.evaluate_frequent(loss, request, None).0
    }

    /// Adds these `columns` of the request's Hessian to `out`.
    pub fn add_hessian_columns(
        &mut self,
        loss: &WeightedLoss,
        request: &Request,
        columns: Range<usize>,
        out: &mut [f64],
    ) {
        for (index, source) in self.blocks.iter().enumerate() {
            self.blocks[(index + PREFETCH_BLOCK_COUNT) % self.blocks.len()].prefetch_block();
            let block = source.load_block().map_err(|error| self.read_error = Some(error));
            let Ok(block) = &block else { return };
            let (rows, scratch) = (sample_rows(block, request.sample), &mut self.scratch);
            scratch.compute_margins(block, rows.clone(), Some(&request.point));
            scratch.compute_derivatives(loss, &block.targets[rows.clone()], None);
            let hessians = &scratch.derivatives.hessians;
            add_gram_columns(block, rows, hessians, columns.clone(), out, &mut scratch.buffer);
        }
    }

    /// As [`Self::evaluate`], but the features from `first_rare` on are left to the caller. The
    /// shard's vectors then end with one entry for them all.
    pub fn evaluate_frequent(
        &mut self,
        loss: &WeightedLoss,
        request: &Request,
        first_rare: Option<usize>,
    ) -> (Evaluation, RowFactors) {
        let point = first_rare.map_or(request.point.clone(), |index| Vector::zeros(index + 1));
        let mut total = Evaluation::zeros(&Request { point, ..request.clone() });
        self.scratch.factors = first_rare.map(|_| RowFactors::default());
        let is_cached = self.cache_key.as_ref().is_some_and(|(point, cached_loss, sample)| {
            point.is_shared_with(&request.point) && cached_loss == loss && *sample == request.sample
        });
        let needs_margins = !is_cached
            || request.gradient
            || request.line.is_some()
            || request.correction.is_some();
        // A sample that is used once must not evict the derivatives of all rows.
        let updates_cache =
            self.caches_derivatives && (request.sample.is_none() || request.product.is_some());
        let is_zero = needs_margins && request.point.iter().all(|weight| *weight == 0.0);
        let (mut uncached, mut row_count) = (Default::default(), 0);
        for (index, cached) in self.cache.iter_mut().enumerate() {
            self.blocks[(index + PREFETCH_BLOCK_COUNT) % self.blocks.len()].prefetch_block();
            let block =
                self.blocks[index].load_block().map_err(|error| self.read_error = Some(error));
            let Ok(block) = &block else { break };
            row_count += block.get_row_count();
            let rows = sample_rows(block, request.sample);
            let (value, hessians) =
                if updates_cache || !needs_margins { cached } else { &mut uncached };
            let scratch = &mut self.scratch;
            if needs_margins {
                scratch.compute_margins(block, rows.clone(), (!is_zero).then_some(&request.point));
                *value = scratch.compute_derivatives(loss, &block.targets[rows.clone()], None);
                hessians.clone_from(&scratch.derivatives.hessians);
            }
            total.value += *value;
            scratch.add_to_evaluation(block, rows, loss, request, hessians, &mut total);
        }
        let factors = self.scratch.factors.take().unwrap_or_default();
        if self.read_error.is_some() {
            return (Evaluation { value: f64::NAN, ..total }, factors);
        }
        if updates_cache {
            self.cache_key = Some((request.point.clone(), *loss, request.sample));
        }
        local::add_local_solution(request, row_count, &mut total, |local| {
            self.evaluate(loss, local)
        });
        (total, factors)
    }
}

/// Consecutive rows at a seeded offset. Every block gives some, so sorted input is sampled evenly.
fn sample_rows(block: &Block, sample: Option<Sample>) -> Range<usize> {
    let row_count = block.get_row_count();
    let Some(Sample { fraction, seed }) = sample else { return 0..row_count };
    let length = ((row_count as f64 * fraction).ceil() as usize).clamp(1, row_count);
    let mut random = fastrand::Rng::with_seed(seed ^ (block.measure_bytes() as u64) << 32);
    let start = (random.usize(..row_count.div_ceil(length)) * length).min(row_count - length);
    start..start + length
}

impl Scratch {
    /// Sets the margins, and weights that make `rows` stand for the whole block. No point means zero.
    fn compute_margins(&mut self, block: &Block, rows: Range<usize>, point: Option<&Vector>) {
        self.margins.clear();
        match point {
            Some(point) => block.multiply_vector(rows.clone(), point, &mut self.margins),
            None => self.margins.resize(rows.len(), 0.0),
        }
        let offsets = block.offsets.get(rows.clone()).unwrap_or_default();
        self.margins.iter_mut().zip(offsets).for_each(|(margin, offset)| *margin += offset);
        self.weights.clear();
        self.weights.resize(rows.len(), block.get_row_count() as f64 / rows.len() as f64);
        let weights = block.weights.get(rows).unwrap_or_default();
        self.weights.iter_mut().zip(weights).for_each(|(total, weight)| *total *= weight);
    }

    /// Sets the derivatives at the margins, plus `step` times their changes. Returns the loss.
    fn compute_derivatives(
        &mut self,
        loss: &WeightedLoss,
        targets: &[f64],
        step: Option<f64>,
    ) -> f64 {
        if let Some(step) = step {
            self.buffer.clear();
            self.buffer.extend(self.margins.iter().zip(&self.changes).map(|(z, dz)| z + step * dz));
        }
        let margins = if step.is_some() { &self.buffer } else { &self.margins };
        loss.differentiate_rows(margins, targets, &self.weights, &mut self.derivatives);
        self.derivatives.values.iter().sum()
    }

    fn add_dual_terms(
        &mut self,
        block: &Block,
        rows: Range<usize>,
        loss: &WeightedLoss,
        correction: &Correction,
        total: &mut Evaluation,
    ) {
        block.multiply_vector(rows.clone(), &correction.direction, &mut self.changes);
        let scale = block.get_row_count() as f64 / rows.len() as f64;
        let targets = &block.targets[rows.clone()];
        for (index, (change, target)) in self.changes.iter_mut().zip(targets).enumerate() {
            let (margin, margin_change) = (self.margins[index], *change * scale);
            let step = DualStep { margin, margin_change, scale: correction.scale };
            let terms = loss.compute_dual_terms(step, *target, self.weights[index] / scale);
            *change = terms.change;
            total.dual_gap[0] += terms.gap;
            total.dual_gap[1] += terms.smoothing_bias;
        }
        block.add_transposed_product::<1>(rows, &self.changes, &mut total.dual_change);
    }

    fn add_to_evaluation(
        &mut self,
        block: &Block,
        rows: Range<usize>,
        loss: &WeightedLoss,
        request: &Request,
        hessians: &[f64],
        total: &mut Evaluation,
    ) {
        let record = |factors: Option<&mut Vec<f64>>, sampled: &[f64], power: i32| {
            let Some(factors) = factors else { return };
            // Rows outside the sample have the factor 0.
            let (first, scale) = (factors.len(), block.sparse.get_scale().powi(power));
            factors.resize(first + rows.start, 0.0);
            factors.extend(sampled.iter().map(|factor| factor * scale));
            factors.resize(first + block.get_row_count(), 0.0);
        };
        if request.gradient {
            let gradients = &self.derivatives.gradients;
            block.add_transposed_product::<1>(rows.clone(), gradients, &mut total.gradient);
            record(self.factors.as_mut().map(|it| &mut it.gradient), gradients, 1);
        }
        if request.gradient || request.correction.is_some() {
            total.intercept_hessian += block.dense[0] * hessians.iter().sum::<f64>();
        }
        if request.hessian_diagonal {
            block.add_transposed_product::<2>(rows.clone(), hessians, &mut total.hessian_diagonal);
            record(self.factors.as_mut().map(|it| &mut it.hessian_diagonal), hessians, 2);
        }
        if request.hessian_size > 0 {
            let (columns, out) = (0..request.hessian_size, &mut total.hessian);
            add_gram_columns(block, rows.clone(), hessians, columns, out, &mut self.buffer);
        }
        if let Some(vector) = &request.product {
            let product = &mut total.product;
            block.add_gram_product(rows.clone(), hessians, vector, product, &mut self.changes);
            record(self.factors.as_mut().map(|it| &mut it.product), &self.changes, 1);
        }
        if let Some(correction) = &request.correction {
            self.add_dual_terms(block, rows.clone(), loss, correction, total);
            record(self.factors.as_mut().map(|it| &mut it.dual_change), &self.changes, 1);
        }
        if let Some(line) = &request.line {
            block.multiply_vector(rows.clone(), &line.direction, &mut self.changes);
            for (sum, step) in total.line.iter_mut().zip(&line.steps) {
                *sum += self.compute_derivatives(loss, &block.targets[rows.clone()], Some(*step));
            }
        }
    }
}
