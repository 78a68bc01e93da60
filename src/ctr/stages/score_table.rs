//! The table that `ctr score` writes.

use anyhow::Result;

use super::Plan;
use super::feature_table::{get_pair_header, push_pair};
use crate::ctr::features::Row;
use crate::ctr::model::ClickModel;
use crate::encoding::push_integer;
use crate::mapreduce::Emit;

const BATCH_ROWS: usize = 1024;

pub fn format_header(plan: &Plan) -> String {
    format!("{}\trate\tquality\n", get_pair_header(plan))
}

pub struct ScoreWriter<'a> {
    plan: &'a Plan,
    model: &'a ClickModel,
    /// The first `row_count` are still to be scored. The others are buffers for reuse.
    rows: Vec<Row>,
    row_count: usize,
    buffer: Vec<u8>,
}

impl<'a> ScoreWriter<'a> {
    pub fn new(plan: &'a Plan, model: &'a ClickModel) -> Self {
        let rows = vec![Row::default(); BATCH_ROWS];
        Self { plan, model, rows, row_count: 0, buffer: Vec::new() }
    }

    pub fn push(&mut self, row: &Row, emit: Emit) -> Result<()> {
        // Unlike a derived `clone_from`, decoding reuses the buffers of the target.
        self.buffer.clear();
        row.encode(Row::ALL, &mut self.buffer);
        self.rows[self.row_count].decode(&self.buffer);
        self.row_count += 1;
        if self.row_count == BATCH_ROWS { self.flush(emit) } else { Ok(()) }
    }

    /// The keys sort by query, then by descending rate, then by ad.
    pub fn flush(&mut self, emit: Emit) -> Result<()> {
        let (rows, model) = (&self.rows[..std::mem::take(&mut self.row_count)], self.model);
        let (mut key, line) = (Vec::new(), &mut self.buffer);
        for (row, rate) in rows.iter().zip(model.predictor.predict_rates(&model.smoothing, rows)) {
            // More digits would only show the rounding of the inputs.
            let (quality, rate) = (model.compute_quality(rate), rate as f32);
            key.clear();
            for part in [&row.query_text[..], &[0], &(!rate.to_bits()).to_be_bytes(), &row.ad_text]
            {
                key.extend_from_slice(part);
            }
            line.clear();
            push_pair(line, row, self.plan);
            line.extend_from_slice(zmij::Buffer::new().format(rate).as_bytes());
            line.push(b'\t');
            push_integer(line, quality as u64);
            line.push(b'\n');
            emit(&key, line)?;
        }
        Ok(())
    }
}
