//! The sums over a mapper's node records, which it sends to every reducer.

use anyhow::{Context, Result};

use super::record::FIELD_SEPARATOR;
use crate::encoding::quote_bytes;
use crate::io::number::parse_float;
use crate::linalg::double_double::DoubleDouble;
use crate::mapreduce::Emit;

/// Of the ranks, the initial ranks and the ranks of dangling nodes. An `f64` sum over millions of
/// nodes would lose digits that a tight tolerance needs.
#[derive(Clone, Copy, Default)]
pub struct RankSums(pub [DoubleDouble; 3]);

impl RankSums {
    pub fn add_terms(&mut self, terms: [impl Into<DoubleDouble>; 3]) {
        self.0.iter_mut().zip(terms).for_each(|(sum, term)| *sum = *sum + term.into());
    }

    pub fn to_floats(self) -> [f64; 3] {
        self.0.map(|sum| sum.0)
    }

    /// The keys start with `^A`, so they sort before all names. Their digits are in base 31, so their
    /// hashes, `h = 31·h + byte`, are consecutive, and each reducer gets one key.
    pub fn emit_records(self, reducer_count: usize, emit: Emit) -> Result<()> {
        let value = self.to_floats().map(|sum| format!("{sum:e}")).join(" ");
        (0..reducer_count).try_for_each(|index| {
            let [a, b, c, d] = [3, 2, 1, 0].map(|power| (index / 31usize.pow(power) % 31) as u8);
            emit(&[FIELD_SEPARATOR, b'0' + a, b'0' + b, b'0' + c, b'0' + d], value.as_bytes())
        })
    }

    pub fn merge_record(&mut self, value: &[u8]) -> Result<()> {
        let terms =
            Option::<Vec<f64>>::from_iter(value.split(|byte| *byte == b' ').map(parse_float));
        let terms = terms.and_then(|terms| <[f64; 3]>::try_from(terms).ok());
        let format_error =
            || format!("expected a mapper's three sums, but found {}", quote_bytes(value));
        terms.with_context(format_error).map(|terms| self.add_terms(terms))
    }
}
