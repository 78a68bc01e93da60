//! A record's own fields together with those that steps derive from them.

use std::borrow::Cow;
use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::encoding::{push_number, quote_bytes};
use crate::io::cells;
use crate::io::table::Record;

/// Positions from this one on are those of derived fields.
pub const FIRST_DERIVED_POSITION: usize = 1 << 30;

#[derive(Default)]
pub struct DerivedFields {
    pub identity: RowIdentity,
    text: Vec<u8>,
    values: Vec<Value>,
    /// For messages: the side table that each value comes from, if it does.
    side_tables: Vec<Option<String>>,
}

/// Hashes of a training row, if there are label features and no key determines its fold.
#[derive(Clone, Copy, Default)]
pub struct RowIdentity {
    /// Of the columns that features use.
    pub feature_hash: u64,
    /// Of all columns but the outcome.
    pub row_hash: u64,
    /// Whether the row sees the labels of its repeats.
    pub is_independent: bool,
}

enum Value {
    Text(Range<usize>),
    Number(Option<f64>),
}

impl DerivedFields {
    pub fn new(side_tables: Vec<Option<String>>) -> Self {
        Self { side_tables, ..Self::default() }
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.values.clear();
    }

    pub fn push_text(&mut self, text: &[u8]) {
        let start = self.text.len();
        self.text.extend_from_slice(text.trim_ascii());
        self.values.push(Value::Text(start..self.text.len()));
    }

    pub fn push_number(&mut self, number: impl Into<Option<f64>>) {
        self.values.push(Value::Number(number.into()));
    }
}

/// A field of a column whose type is unknown.
pub enum Cell<'a> {
    /// With its spelling, such as `NA`.
    Missing(&'a [u8]),
    Number(f64),
    Text(&'a [u8]),
}

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub record: &'a Record<'a>,
    pub derived: &'a DerivedFields,
    /// The row's fold, if there are label features.
    pub fold: u8,
}

impl<'a> Fields<'a> {
    /// The field as a category. A missing one is empty.
    #[inline(always)]
    pub fn get_level(&self, position: usize) -> Cow<'a, [u8]> {
        if position < FIRST_DERIVED_POSITION {
            return self.record.get_category(position).unwrap_or_default();
        }
        match &self.derived.values[position - FIRST_DERIVED_POSITION] {
            Value::Text(range) => match &self.derived.text[range.clone()] {
                text if cells::is_missing(text) => Cow::default(),
                text => cells::normalize_category(text),
            },
            Value::Number(number) => {
                let mut text = Vec::new();
                number.iter().for_each(|number| push_number(&mut text, *number));
                text.into()
            }
        }
    }

    /// The field as [`cells::to_key`] gives it.
    #[inline(always)]
    pub fn get_key(&self, position: usize) -> Cow<'a, [u8]> {
        let level = self.get_level(position);
        if level.is_empty() { cells::to_key(self.get_missing_marker(position)) } else { level }
    }

    /// The spelling of the field if it is missing, and otherwise an empty one.
    pub fn get_missing_marker(&self, position: usize) -> &'a [u8] {
        if let Cell::Missing(marker) = self.parse_cell(position) { marker } else { b"" }
    }

    #[inline]
    pub fn parse_cell(&self, position: usize) -> Cell<'a> {
        if let Some(x) = self.record.parse_number_fast(position) {
            return Cell::Number(x);
        }
        let derived = position.checked_sub(FIRST_DERIVED_POSITION);
        let text = match derived.map(|index| &self.derived.values[index]) {
            None => self.record.get_field(position),
            Some(Value::Text(range)) => &self.derived.text[range.clone()],
            Some(Value::Number(number)) => return number.map_or(Cell::Missing(b""), Cell::Number),
        };
        if cells::is_missing(text) {
            return Cell::Missing(text);
        }
        let number = match derived {
            None => self.record.parse_field_as_number(position),
            Some(_) => cells::parse_number(text, false),
        };
        number.map_or(Cell::Text(text), Cell::Number)
    }

    /// The xxh3 of [`Self::get_level`].
    #[inline(always)]
    pub fn hash_level(&self, position: usize) -> u64 {
        if let Some(hash) = self.record.get_cached_hash(position) {
            return hash;
        }
        match self.get_verbatim_level(position) {
            Some(text) => xxh3_64(text),
            None => self.hash_normalised_level(position, 0),
        }
    }

    #[inline(always)]
    pub fn hash_level_with_seed(&self, position: usize, seed: u64) -> u64 {
        self.get_verbatim_level(position).map_or_else(
            || self.hash_normalised_level(position, seed),
            |text| xxh3_64_with_seed(text, seed),
        )
    }

    /// The fast path of [`Self::get_level`]: a field that needs no normalisation.
    #[inline(always)]
    fn get_verbatim_level(&self, position: usize) -> Option<&[u8]> {
        let text = if position < FIRST_DERIVED_POSITION {
            self.record.get_field(position)
        } else {
            return None;
        };
        (!cells::may_need_normalization(text) && !cells::is_missing(text)).then_some(text)
    }

    /// The field as a level, if a letter rules out a number. `None` decides nothing.
    #[inline(always)]
    pub fn get_word(&self, position: usize) -> Option<&[u8]> {
        let is_letter = |byte: &u8| byte.is_ascii_alphabetic() & (byte | 0x20 != b'e');
        let has_letter = |text: &&[u8]| match text.first_chunk::<8>() {
            Some(start) => start.iter().fold(false, |any, byte| any | is_letter(byte)),
            None => text.iter().any(is_letter),
        };
        self.get_verbatim_level(position).filter(has_letter)
    }

    #[inline(never)]
    fn hash_normalised_level(&self, position: usize, seed: u64) -> u64 {
        xxh3_64_with_seed(&self.get_level(position), seed)
    }

    /// A hash of the levels at these positions, of which there is at least one.
    #[inline(always)]
    pub fn hash_levels(&self, positions: &[usize]) -> u64 {
        let first = self.hash_level(positions[0]);
        positions[1..]
            .iter()
            .fold(first, |hash, position| self.hash_level_with_seed(*position, hash))
    }

    #[inline(always)]
    pub fn parse_number(&self, position: usize, name: &str) -> Result<Option<f64>, String> {
        let add_advice = |cause: String| {
            format!("{cause}; correct it, or train with --categorical or --ignore for {name:?}")
        };
        if position < FIRST_DERIVED_POSITION {
            return self.record.parse_number(position).map_err(add_advice);
        }
        match &self.derived.values[position - FIRST_DERIVED_POSITION] {
            Value::Number(number) => Ok(*number),
            Value::Text(range) => match &self.derived.text[range.clone()] {
                text if cells::is_missing(text) => Ok(None),
                text => cells::parse_number(text, false).map(Some).ok_or_else(|| {
                    let file = self.derived.side_tables[position - FIRST_DERIVED_POSITION].as_ref();
                    let location = file.map(|file| format!(" in {file}, for this row's key,"));
                    let location = location.unwrap_or_default();
                    let (value, cause) = (quote_bytes(text), cells::format_number_error(text));
                    add_advice(format!("column {name:?}{location} has {value}, {cause}"))
                }),
            },
        }
    }
}
