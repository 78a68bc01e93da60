//! A model's margins for the rows of a chunk.

use anyhow::Result;

use crate::io::{Chunk, Rows};
use crate::model::MarginFn;

/// Fails at the first row whose margin is not finite.
pub fn compute_margins(scorer: &MarginFn, chunk: &Chunk, rows: &Rows) -> Result<Vec<f64>> {
    let mut margins = Vec::new();
    scorer(rows, &mut margins);
    let Some(row) = margins.iter().position(|margin| !margin.is_finite()) else {
        return Ok(margins);
    };
    Err(chunk.locate_error(
        rows.create_error(row, "the values are so large that the prediction overflows"),
    ))
}
