//! What a solver may ask about the data, and the evaluation that answers it.

use std::slice;

use serde::{Deserialize, Serialize};

use crate::linalg::Vector;
use crate::linalg::vector::gather;

/// The sums requested at one point w. The loss is always included. Below, ℓ′ and D hold each row's first and
/// second derivative of the loss.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub point: Vector,
    /// Xᵀℓ′.
    pub gradient: bool,
    /// The diagonal of XᵀDX.
    pub hessian_diagonal: bool,
    /// XᵀDX for this many leading features.
    pub hessian_size: usize,
    /// XᵀDX·v for this v.
    pub product: Option<Vector>,
    pub line: Option<Line>,
    pub local_solve: Option<LocalSolve>,
    pub correction: Option<Correction>,
    /// Estimate all of these from some of the rows.
    pub sample: Option<Sample>,
    pub precision: Precision,
}

/// The largest error that rounding for transfer may add to an entry of a sum. The default is none.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Precision {
    /// Also for products and corrections. The certificate allows for it.
    pub gradient: f64,
    pub hessian_diagonal: f64,
    pub local_direction: f64,
}

impl Precision {
    /// For a name from [`Evaluation::list_parts_mut`].
    pub fn get_max_error(&self, part: &str) -> f64 {
        match part {
            "gradient" | "product" | "dual-change" => self.gradient,
            "curvature" => self.hessian_diagonal,
            // The errors of a row add up in the block's eigenvalues.
            "hessian" => self.hessian_diagonal / 4.0,
            "local" => self.local_direction,
            _ => 0.0,
        }
    }
}

/// The loss at w + t·direction for each step t.
#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    pub direction: Vector,
    pub steps: Vec<f64>,
}

/// The dual point α = scale·(ℓ′ + D·X·direction), clipped to its domain. See [`super::certificate`].
/// With a sample, only the sampled rows change, and their change is divided by the sampled fraction.
#[derive(Clone, Serialize, Deserialize)]
pub struct Correction {
    pub direction: Vector,
    pub scale: f64,
}

/// An estimate of H⁻¹·gradient that each shard makes from its own rows. See [`super::local`].
#[derive(Clone, Serialize, Deserialize)]
pub struct LocalSolve {
    /// Of the whole objective, as is `diagonal` of its Hessian. Where that is 0, the weight is fixed.
    pub gradient: Vector,
    pub diagonal: Vector,
    pub c: f64,
    pub ridge: f64,
    /// Replaces `ridge` in the local system, which must not be singular.
    pub damping: f64,
    /// The size of the preconditioner's exact block.
    pub leading_size: usize,
    pub dense_width: usize,
    /// With this scale, each shard also evaluates its own solution as a [`Correction`].
    pub dual_scale: Option<f64>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub fraction: f64,
    pub seed: u64,
}

impl Request {
    pub fn for_value(point: &Vector) -> Self {
        Self { point: point.clone(), ..Self::default() }
    }

    pub fn for_gradient(point: &Vector) -> Self {
        Self { gradient: true, ..Self::for_value(point) }
    }

    pub fn for_product(point: &Vector, vector: &Vector) -> Self {
        Self { product: Some(vector.clone()), ..Self::for_value(point) }
    }

    pub fn for_correction(point: &Vector, direction: Vector, scale: f64) -> Self {
        Self { correction: Some(Correction { direction, scale }), ..Self::for_value(point) }
    }

    pub fn has_full_gradient(&self) -> bool {
        self.gradient && self.sample.is_none()
    }

    /// Roughly how many numbers a shard sums for `width` features.
    pub fn estimate_sum_count(&self, width: usize) -> usize {
        2 * width + self.hessian_size.pow(2) / 2
    }

    fn has_dual_sums(&self) -> bool {
        self.correction.is_some()
            || self.local_solve.as_ref().is_some_and(|it| it.dual_scale.is_some())
    }

    /// The same request for rows that have only these features.
    pub fn select_features(&self, indices: &[usize]) -> Self {
        let mut request = self.clone();
        request.iter_vectors_mut().for_each(|vector| *vector = gather(vector, indices).into());
        request
    }

    /// Whether every vector has one entry for each of `width` features.
    pub fn has_width(&self, width: usize) -> bool {
        self.hessian_size <= width
            && self.clone().iter_vectors_mut().all(|vector| vector.len() == width)
    }

    /// The vectors that have one entry for each feature.
    pub fn iter_vectors_mut(&mut self) -> impl Iterator<Item = &mut Vector> {
        let local = self
            .local_solve
            .iter_mut()
            .flat_map(|local| [&mut local.gradient, &mut local.diagonal]);
        let line = self.line.iter_mut().map(|line| &mut line.direction);
        let correction = self.correction.iter_mut().map(|correction| &mut correction.direction);
        self.product.iter_mut().chain(line).chain(local).chain(correction).chain([&mut self.point])
    }
}

/// The answer to a [`Request`]. Parts that were not requested are empty.
#[derive(Clone, Default)]
pub struct Evaluation {
    pub value: f64,
    pub gradient: Vec<f64>,
    pub hessian_diagonal: Vec<f64>,
    /// Square, with each pair summed on either side of the diagonal until it is folded.
    pub hessian: Vec<f64>,
    /// The first entry of the diagonal, which comes with every gradient and correction.
    pub intercept_hessian: f64,
    pub product: Vec<f64>,
    pub line: Vec<f64>,
    pub local_direction: Vec<f64>,
    /// The number of shards that contributed to it.
    pub local_count: f64,
    /// For a correction: Xᵀ(α − ℓ′), and the rows' duality gap followed by their smoothing bias.
    pub dual_change: Vec<f64>,
    pub dual_gap: Vec<f64>,
    /// An estimate of the error in `value`, which [`super::Problem::apply_penalty`] sets.
    pub rounding_error: f64,
    /// The largest error in an entry of `gradient` or `dual_change`, which it sets too.
    pub entry_error: f64,
}

/// What the indices of a part of an evaluation refer to.
#[derive(Clone, Copy, PartialEq)]
pub enum IndexKind {
    Feature,
    Position,
}

impl Evaluation {
    pub fn zeros(request: &Request) -> Self {
        let per_feature =
            |is_requested: bool| vec![0.0; if is_requested { request.point.len() } else { 0 }];
        Self {
            gradient: per_feature(request.gradient),
            hessian_diagonal: per_feature(request.hessian_diagonal),
            hessian: vec![0.0; request.hessian_size * request.hessian_size],
            product: per_feature(request.product.is_some()),
            line: vec![0.0; request.line.as_ref().map_or(0, |line| line.steps.len())],
            local_direction: per_feature(request.local_solve.is_some()),
            dual_change: per_feature(request.has_dual_sums()),
            dual_gap: vec![0.0; if request.has_dual_sums() { 2 } else { 0 }],
            ..Self::default()
        }
    }

    /// Each sum, with its name in records.
    pub fn list_parts_mut(&mut self) -> [(&'static str, IndexKind, &mut [f64]); 11] {
        use IndexKind::{Feature, Position};
        [
            ("loss", Position, slice::from_mut(&mut self.value)),
            ("gradient", Feature, &mut self.gradient),
            ("curvature", Feature, &mut self.hessian_diagonal),
            ("intercept-curvature", Position, slice::from_mut(&mut self.intercept_hessian)),
            ("hessian", Position, &mut self.hessian),
            ("product", Feature, &mut self.product),
            ("line", Position, &mut self.line),
            ("local", Feature, &mut self.local_direction),
            ("local-count", Position, slice::from_mut(&mut self.local_count)),
            ("dual-change", Feature, &mut self.dual_change),
            ("dual-gap", Position, &mut self.dual_gap),
        ]
    }

    pub fn is_finite(&mut self) -> bool {
        self.list_parts_mut().iter().all(|(_, _, part)| part.iter().all(|sum| sum.is_finite()))
    }
}
