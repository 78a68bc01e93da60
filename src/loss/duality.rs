//! A row's dual variable, and its part of a duality gap.
//!
//! Any α in the domain of the conjugate ℓ* gives a line α·z − ℓ*(α) that lies below the loss. The
//! best α is the derivative at the optimum. A Newton step that moves the margin by u predicts it as
//! ℓ′ + ℓ″·u, which each loss clips to its domain, and multiplies by `scale`.

#[derive(Clone, Copy)]
pub struct DualStep {
    pub margin: f64,
    /// u.
    pub margin_change: f64,
    /// In (0, 1]. Every domain contains 0, so scaling keeps α inside it.
    pub scale: f64,
}

#[derive(Clone, Copy, Default)]
pub struct DualTerms {
    /// α − ℓ′(z).
    pub change: f64,
    /// The Fenchel-Young gap ℓ(z) − α·z + ℓ*(α).
    pub gap: f64,
    /// How far the line of a smoothed loss lies above that of the loss itself.
    pub smoothing_bias: f64,
}

/// The variable of dual coordinate descent for a row, or for the part of a row in one class.
#[derive(Clone, Copy)]
pub struct DualVariable {
    pub target: f64,
    /// Includes C and the class's weight.
    pub weight: f64,
    /// The row's coefficient in w = Σ a·x.
    pub a: f64,
    /// The margin at which a = −ℓ′(θ). NaN before the first step.
    pub theta: f64,
}

impl DualStep {
    /// scale·(value + change) − value, without cancellation.
    pub fn scale_change(self, value: f64, change: f64) -> f64 {
        self.scale * change - (1.0 - self.scale) * value
    }

    /// The terms of positive·h(1 − z) + negative·h(1 + z). `compute_terms` gives those of h, from
    /// its argument and the change in that.
    pub fn sum_classes(
        self,
        positive: f64,
        negative: f64,
        compute_terms: impl Fn(f64, f64) -> DualTerms,
    ) -> DualTerms {
        let of_positive = compute_terms(1.0 - self.margin, -self.margin_change);
        let of_negative = compute_terms(1.0 + self.margin, self.margin_change);
        DualTerms {
            change: negative * of_negative.change - positive * of_positive.change,
            gap: negative * of_negative.gap + positive * of_positive.gap,
            smoothing_bias: negative * of_negative.smoothing_bias
                + positive * of_positive.smoothing_bias,
        }
    }
}

impl DualVariable {
    /// +1 or −1, for a variable of one class.
    pub fn get_sign(&self) -> f64 {
        2.0 * self.target - 1.0
    }
}
