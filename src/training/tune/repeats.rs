//! The job that counts repeated feature vectors, before rows are assigned to folds.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::data::duplicates::RepeatCounter;
use crate::features::RowFormat;
use crate::io::{Chunk, InputFormat, Rows};
use crate::mapreduce::{Accumulator, Aggregate};

#[derive(Serialize, Deserialize)]
pub struct RepeatsJob(pub RowFormat);

impl Aggregate for RepeatsJob {
    const NAME: &'static str = "repeats";
    type Accumulator = RepeatCounter;

    fn get_input_format(&self) -> &dyn InputFormat {
        &self.0
    }

    fn create_accumulator(&self) -> RepeatCounter {
        RepeatCounter::default()
    }

    fn create_mapper(&self) -> impl FnMut(&mut RepeatCounter, &Chunk) -> Result<()> + Send {
        let mut rows = Rows::default();
        move |counter, chunk| self.0.parse(chunk, &mut rows).map(|()| counter.add_rows(&rows))
    }
}

impl Accumulator for RepeatCounter {
    const IS_LARGE: bool = true;

    fn merge(&mut self, other: Self) -> Result<()> {
        RepeatCounter::merge(self, other);
        Ok(())
    }
}
