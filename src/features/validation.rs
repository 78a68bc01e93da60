//! Validating a deserialised table, so that a corrupt model file is refused when it is opened.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use super::TableEncoder;
use super::column::{Column, Encoding};
use super::products::Cross;
use super::step::{Action, Step};
use super::target_encoding::FOLD_BITS;

pub const MAX_HASH_BITS: u32 = 30;
pub const MAX_FEATURE_ID: u64 = 1 << 62;

pub fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Arc<TableEncoder>, D::Error> {
    let table = TableEncoder::deserialize(deserializer)?;
    match table.find_invalid_part() {
        Some(part) => Err(serde::de::Error::custom(format!("the table has invalid {part}"))),
        None => Ok(Arc::new(table)),
    }
}

impl TableEncoder {
    /// Returns the name of the first invalid part, as the model file spells it.
    fn find_invalid_part(&self) -> Option<&'static str> {
        let mut layouts = self.layouts.overrides.values().chain([&self.layouts.default]);
        let is_delimiter = |character: char| character.is_ascii() && !"\"\r\n".contains(character);
        let next_id = |id: u64, column: &Column| {
            let has_valid_bits =
                !matches!(column.encoding, Encoding::Hashed { bits, .. } if bits > MAX_HASH_BITS);
            (has_valid_bits && column.first_id == id).then(|| id + column.count_ids())
        };
        let Some(column_id_end) = self.columns.iter().try_fold(1, next_id) else {
            return Some("columns");
        };
        let is_valid_cross = |cross: &Cross| {
            cross.columns.len() > 1
                && cross.columns.iter().all(|index| *index < self.columns.len())
                && (column_id_end..MAX_FEATURE_ID).contains(&cross.first_id)
                && match cross.hash_bits {
                    Some(bits) => (1..=MAX_HASH_BITS).contains(&bits),
                    None => {
                        cross.count_combinations(&self.columns).is_some_and(|n| n < MAX_FEATURE_ID)
                    }
                }
        };
        let is_valid_square_id =
            |first| column_id_end < 1 << 31 && (column_id_end..MAX_FEATURE_ID).contains(&first);
        let parts = [
            ("delimiters", layouts.all(|layout| is_delimiter(layout.delimiter))),
            ("steps", self.steps.iter().all(|step| step.is_valid())),
            ("lots", self.folds.iter().all(|folds| (1..=1 << FOLD_BITS).contains(&folds.count))),
            ("crosses", self.crosses.iter().all(is_valid_cross)),
            ("squares", self.first_square_id.is_none_or(is_valid_square_id)),
        ];
        parts.into_iter().find(|(_, is_valid)| !is_valid).map(|(part, _)| part)
    }
}

impl Step {
    fn is_valid(&self) -> bool {
        let (inputs, outputs) = (self.inputs.len(), self.outputs.len());
        inputs > 0
            && match &self.action {
                Action::Clean(_) => outputs == 1,
                Action::Split { .. } => true,
                Action::Join { keys, values, .. } => {
                    values.len() == keys.len() && values.iter().all(|row| row.len() == outputs)
                }
                Action::Rates(rates) => outputs == 1 && rates.keys.len() == rates.sums.len(),
                Action::Pairs(pairs) => inputs > 1 && pairs.is_valid(outputs),
            }
    }
}
