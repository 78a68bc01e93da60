//! The records of a stage. A key is a group id, which selects the reducer, a tag and a sort key.

use anyhow::Result;
use hashbrown::HashMap;

use super::{OutputKind, Plan, Stage};
use crate::ctr::features::{Counts, Row, take_id};
use crate::mapreduce::{Emit, KEY_PREFIX_BYTES};

/// A total that the rows of its group need.
pub const TOTAL_TAG: u8 = 0;
const ROW_TAG: u8 = 1;
/// A category's partial total. [`Stage::Queries`] sums these, so that [`Stage::Stores`] receives
/// one copy for each bucket, not one for each bucket and reducer.
pub const CATEGORY_TAG: u8 = 2;
const SIGN_BIT: u32 = 1 << 31;
/// Fits in the processor's cache. Popular queries still combine to a few records.
const MAX_QUERY_TOTALS: usize = 1 << 13;
const MAX_CATEGORY_TOTALS: usize = 1 << 19;

/// The counts of one ad category on one day.
#[derive(Clone, Copy)]
pub struct Total {
    pub day: i32,
    pub category: u64,
    pub counts: Counts,
    /// A pair that is scored may take its query's category from the log. It is 0 otherwise.
    pub query_category: u64,
}

impl Total {
    pub fn decode(key: &[u8], mut value: &[u8]) -> Self {
        let day = u32::from_be_bytes(*key.last_chunk().expect("it ends with a day")) ^ SIGN_BIT;
        let (category, counts) = (take_id(&mut value), Counts::decode(&mut value));
        let query_category = if value.is_empty() { 0 } else { take_id(&mut value) };
        Self { day: day as i32, category, counts, query_category }
    }
}

fn encode_day(day: i32) -> [u8; 4] {
    (day as u32 ^ SIGN_BIT).to_be_bytes()
}

/// Decodes what [`ShuffleWriter::push`] emitted. The ids in `key` are not repeated in `value`.
#[inline]
pub fn decode_row(stage: Stage, key: &[u8], value: &[u8], row: &mut Row) {
    row.decode(value);
    let read_id = |offset: usize| take_id(&mut &key[offset..]);
    let (first, last) = (KEY_PREFIX_BYTES + 1, key.len() - 8);
    match stage {
        Stage::Users => (row.ad, row.query) = (read_id(last - 8), read_id(last)),
        Stage::Ads => (row.ad, row.query) = (read_id(0), read_id(last)),
        Stage::Queries => (row.query, row.ad) = (read_id(0), read_id(first)),
        Stage::Stores | Stage::Order => row.store = read_id(first),
    }
}

/// Emits the input records of `stage`.
pub struct ShuffleWriter<'a> {
    plan: &'a Plan,
    stage: Stage,
    /// The groups of [`Stage::Stores`], each of which gets the totals of all categories.
    bucket_count: u64,
    /// The counts and the query's category, by query, day and ad category.
    query_totals: HashMap<(u64, i32, u64), (Counts, u64)>,
    category_totals: HashMap<(u64, i32), Counts>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'a> ShuffleWriter<'a> {
    pub fn new(plan: &'a Plan, stage: Stage, reducer_count: usize) -> Self {
        // A few reducers need several buckets each for an even load.
        let bucket_count = match reducer_count as u64 {
            count @ ..64 => (16 * count).min(128),
            count => count,
        };
        let (query_totals, category_totals, key, value) = Default::default();
        Self { plan, stage, bucket_count, query_totals, category_totals, key, value }
    }

    pub fn push(&mut self, row: &Row, emit: Emit) -> Result<()> {
        if self.stage == Stage::Queries && row.day != self.plan.days.get_next_day() {
            self.add_query_total(row, emit)?;
        }
        let [query, ad, store] = [row.query, row.ad, row.store].map(u64::to_be_bytes);
        // Rows without a user or a store are partitioned by their ads.
        let (day, or_ad) = (encode_day(row.day), |id| if id == 0 { row.ad } else { id });
        match self.stage {
            Stage::Users => self.start_record(or_ad(row.user), ROW_TAG, [&day, &ad, &query]),
            Stage::Ads => self.start_record(row.ad, ROW_TAG, [&day, &query]),
            Stage::Queries => self.start_record(row.query, ROW_TAG, [&ad, &day]),
            Stage::Stores | Stage::Order => {
                self.start_record(or_ad(row.store) % self.bucket_count, ROW_TAG, [&store, &day])
            }
        }
        // Values of equal keys arrive in any order, and a table's row order must be reproducible.
        if let (Stage::Stores, OutputKind::Features) = (self.stage, &self.plan.output_kind) {
            self.key.extend_from_slice(&(row.query ^ row.ad.rotate_left(1)).to_be_bytes());
        }
        let categories = Row::CATEGORY | Row::QUERY_CATEGORY;
        let id_mask = match (self.stage, &self.plan.output_kind) {
            (Stage::Queries, _) if !row.is_selected() => Row::STORE | Row::CATEGORY,
            (Stage::Stores, _) if !row.is_selected() => 0,
            (Stage::Stores, OutputKind::Sample(_)) => categories | Row::PAIR,
            (Stage::Stores, _) => categories,
            _ => !Row::PAIR,
        };
        row.encode(id_mask, &mut self.value);
        emit(&self.key, &self.value)
    }

    #[inline(always)]
    fn start_record<const N: usize>(&mut self, group_id: u64, tag: u8, sort_key: [&[u8]; N]) {
        self.key.clear();
        self.key.extend_from_slice(&group_id.to_be_bytes());
        self.key.push(tag);
        for part in sort_key {
            self.key.extend_from_slice(part);
        }
        self.value.clear();
    }

    fn emit_total(&mut self, group_id: u64, tag: u8, total: Total, emit: Emit) -> Result<()> {
        self.start_record(group_id, tag, [&encode_day(total.day)]);
        self.value.extend_from_slice(&total.category.to_be_bytes());
        total.counts.encode(&mut self.value);
        if self.plan.is_scoring() {
            self.value.extend_from_slice(&total.query_category.to_be_bytes());
        }
        emit(&self.key, &self.value)
    }

    fn add_query_total(&mut self, row: &Row, emit: Emit) -> Result<()> {
        let total = self.query_totals.entry((row.query, row.day, row.category)).or_default();
        total.0 += row.counts;
        total.1 = total.1.max(row.query_category);
        if self.query_totals.len() < MAX_QUERY_TOTALS { Ok(()) } else { self.flush_queries(emit) }
    }

    pub fn add_category_total(&mut self, total: Total, emit: Emit) -> Result<()> {
        *self.category_totals.entry((total.category, total.day)).or_default() += total.counts;
        let is_full = self.category_totals.len() >= MAX_CATEGORY_TOTALS;
        if is_full { self.flush_categories(emit) } else { Ok(()) }
    }

    fn flush_queries(&mut self, emit: Emit) -> Result<()> {
        let mut totals = std::mem::take(&mut self.query_totals);
        for ((query, day, category), (counts, query_category)) in totals.drain() {
            let total = Total { day, category, counts, query_category };
            self.emit_total(query, TOTAL_TAG, total, emit)?;
            if category != 0 {
                self.add_category_total(total, emit)?;
            }
        }
        self.query_totals = totals;
        Ok(())
    }

    fn flush_categories(&mut self, emit: Emit) -> Result<()> {
        for ((category, day), counts) in std::mem::take(&mut self.category_totals) {
            let total = Total { day, category, counts, query_category: 0 };
            match self.stage {
                Stage::Stores => (0..self.bucket_count)
                    .try_for_each(|bucket| self.emit_total(bucket, TOTAL_TAG, total, emit))?,
                _ => self.emit_total(category, CATEGORY_TAG, total, emit)?,
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, emit: Emit) -> Result<()> {
        self.flush_queries(emit).and_then(|()| self.flush_categories(emit))
    }
}
