//! A low-rank logistic model of the labels of (user, item) pairs: z = bᵤ + cᵢ + Uᵤ·Vᵢ.

use serde::{Deserialize, Serialize};

use super::Pair;
use crate::encoding::packed;
use crate::loss::sigmoid;

const EPOCHS: usize = 30;
const INITIAL_LEARNING_RATE: f32 = 0.1;
/// The L2 penalty on each user's and each item's vector, against the summed log loss.
const PENALTY: f32 = 3.0;
const BIAS_PENALTY: f32 = 0.3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Factors {
    pub rank: usize,
    /// For each user, a bias and then `rank` numbers.
    #[serde(with = "packed")]
    users: Vec<f32>,
    #[serde(with = "packed")]
    items: Vec<f32>,
}

fn compute_margin(user: &[f32], item: &[f32]) -> f32 {
    user[0] + item[0] + user[1..].iter().zip(&item[1..]).map(|(u, v)| u * v).sum::<f32>()
}

impl Factors {
    /// By stochastic gradient descent, with a fixed seed.
    pub fn fit(mut pairs: Vec<Pair>, [users, items]: [usize; 2], rank: usize) -> Self {
        let (width, mut random) = (rank + 1, fastrand::Rng::with_seed(0));
        let (mut user_counts, mut item_counts) = (vec![0.0f32; users], vec![0.0f32; items]);
        for pair in &pairs {
            user_counts[pair.user as usize] += 1.0;
            item_counts[pair.item as usize] += 1.0;
        }
        // Users and items with no pairs are never updated, so they start at zero.
        let mut initialise = |counts: &[f32]| -> Vec<f32> {
            let entries =
                counts.iter().flat_map(|count| std::iter::repeat_n(count.min(1.0), width));
            entries.map(|scale| scale * 0.2 * (random.f32() - 0.5)).collect()
        };
        let (mut users, mut items) = (initialise(&user_counts), initialise(&item_counts));
        random.shuffle(&mut pairs);
        for epoch in 0..EPOCHS {
            let step = INITIAL_LEARNING_RATE * (1.0 - epoch as f32 / EPOCHS as f32);
            for pair in &pairs {
                let (u, i) = (pair.user as usize, pair.item as usize);
                let (user, item) =
                    (&mut users[u * width..][..width], &mut items[i * width..][..width]);
                let residual = sigmoid(compute_margin(user, item).into()) as f32 - pair.rate;
                // Each of a vector's pairs carries an equal fraction of its penalty.
                let (user_scale, item_scale) = (user_counts[u].recip(), item_counts[i].recip());
                user[0] -= step * (residual + BIAS_PENALTY * user_scale * user[0]);
                item[0] -= step * (residual + BIAS_PENALTY * item_scale * item[0]);
                for (a, b) in user[1..].iter_mut().zip(&mut item[1..]) {
                    let user_gradient = residual * *b + PENALTY * user_scale * *a;
                    let item_gradient = residual * *a + PENALTY * item_scale * *b;
                    (*a, *b) = (*a - step * user_gradient, *b - step * item_gradient);
                }
            }
        }
        Self { rank, users, items }
    }

    pub fn has_sizes(&self, sizes: [usize; 2]) -> bool {
        let get_length = |count: usize| self.rank.checked_add(1)?.checked_mul(count);
        sizes.map(get_length) == [self.users.len(), self.items.len()].map(Some)
    }

    /// An unknown user or item counts as zeros.
    pub fn compute_margin(&self, user: Option<u32>, item: Option<u32>) -> f64 {
        let width = self.rank + 1;
        let user = user.map_or(&[0.0][..], |index| &self.users[index as usize * width..][..width]);
        let item = item.map_or(&[0.0][..], |index| &self.items[index as usize * width..][..width]);
        compute_margin(user, item).into()
    }
}
