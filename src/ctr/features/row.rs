//! A row of a click log, to which each stage appends histories.

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};

use super::{Counts, TitleMatch};
use crate::encoding::entries::{push_varint, take_varint};

/// The fields of fixed size, with which an encoded row starts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct RowHeader {
    id_mask: IdMask,
    title_match: TitleMatch,
    day: i32,
    weight: f32,
}

/// One bit for each id of a row.
type IdMask = u8;

/// Ids are hashes of the text, and zero where it is missing.
#[derive(Clone, Default)]
pub struct Row {
    pub day: i32,
    pub query: u64,
    /// Equal to `query` if the log has no ad column.
    pub ad: u64,
    pub store: u64,
    pub category: u64,
    pub query_category: u64,
    pub user: u64,
    pub counts: Counts,
    pub title_match: TitleMatch,
    /// The sample weight. It is 0 for a row that only counts in the histories of others.
    pub weight: f32,
    /// The texts are empty unless a later stage needs them.
    pub query_text: Vec<u8>,
    pub ad_text: Vec<u8>,
    pub title: Vec<u8>,
    /// In the format of [`super::PackedHistory`].
    pub histories: Vec<u8>,
}

impl Row {
    pub const PAIR: IdMask = 0b11;
    pub const STORE: IdMask = 1 << 2;
    pub const CATEGORY: IdMask = 1 << 3;
    pub const QUERY_CATEGORY: IdMask = 1 << 4;
    pub const ALL: IdMask = !0;

    pub fn is_selected(&self) -> bool {
        self.weight > 0.0
    }

    /// The impressions and the clicks, times `weight`.
    pub fn get_weighted_counts(&self) -> (f64, f64) {
        let weight = f64::from(self.weight);
        (weight * self.counts.impressions as f64, weight * self.counts.clicks as f64)
    }

    /// `None` unless both the ad and the query have a category.
    pub fn has_same_category(&self) -> Option<bool> {
        (self.category != 0 && self.query_category != 0)
            .then_some(self.category == self.query_category)
    }

    /// Adds a row of the same day and pair. The result does not depend on their order.
    pub fn merge(&mut self, other: &Self) {
        self.counts += other.counts;
        self.store = self.store.max(other.store);
        self.category = self.category.max(other.category);
        self.query_category = self.query_category.max(other.query_category);
        self.title_match = self.title_match.max(other.title_match);
        for (text, other) in [
            (&mut self.title, &other.title),
            (&mut self.ad_text, &other.ad_text),
            (&mut self.query_text, &other.query_text),
        ] {
            if *other > *text {
                text.clone_from(other);
            }
        }
    }

    /// Omits the ids that are 0 or not in `id_mask`.
    #[inline]
    pub fn encode(&self, id_mask: IdMask, bytes: &mut Vec<u8>) {
        let ids = [self.query, self.ad, self.store, self.category, self.query_category, self.user];
        let id_mask = id_mask & ids.iter().rfold(0, |mask, id| mask << 1 | u8::from(*id != 0));
        let Self { title_match, day, weight, .. } = *self;
        bytes.extend_from_slice(bytes_of(&RowHeader { id_mask, title_match, day, weight }));
        for bit in (0..ids.len()).filter(|bit| id_mask >> bit & 1 == 1) {
            bytes.extend_from_slice(&ids[bit].to_be_bytes());
        }
        self.counts.encode(bytes);
        for field in [&self.query_text, &self.ad_text, &self.title, &self.histories] {
            push_varint(bytes, field.len() as u64);
            if !field.is_empty() {
                bytes.extend_from_slice(field);
            }
        }
    }

    /// Overwrites this row, reusing its buffers.
    pub fn decode(&mut self, bytes: &[u8]) {
        let (header, mut bytes) = bytes.split_at(size_of::<RowHeader>());
        let header: RowHeader = pod_read_unaligned(header);
        (self.title_match, self.day, self.weight) = (header.title_match, header.day, header.weight);
        let Self { query, ad, store, category, query_category, user, .. } = self;
        for (bit, id) in (0..).zip([query, ad, store, category, query_category, user]) {
            *id = if header.id_mask >> bit & 1 == 1 { take_id(&mut bytes) } else { 0 };
        }
        self.counts = Counts::decode(&mut bytes);
        let Self { query_text, ad_text, title, histories, .. } = self;
        for field in [query_text, ad_text, title, histories] {
            let length = take_varint(&mut bytes).expect("the record is complete") as usize;
            field.clear();
            if length > 0 {
                field.extend_from_slice(&bytes[..length]);
                bytes = &bytes[length..];
            }
        }
    }
}

#[inline(always)]
pub fn take_id(bytes: &mut &[u8]) -> u64 {
    let (id, rest) = bytes.split_first_chunk().expect("the record is complete");
    *bytes = rest;
    u64::from_be_bytes(*id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoding_restores_the_masked_ids_and_overwrites_the_rest() {
        let counts = Counts { impressions: 1 << 40, clicks: 300 };
        let title_match = TitleMatch { matched_count: 1, word_count: 3 };
        let mut row = Row { day: -4, weight: 2.5, counts, title_match, ..Row::default() };
        (row.query, row.store, row.user, row.title) = (1, u64::MAX, 9, vec![b't'; 200]);
        let mut bytes = Vec::new();
        row.encode(!Row::PAIR, &mut bytes);

        let mut decoded = Row { category: 7, ad_text: b"stale".into(), ..Row::default() };
        decoded.decode(&bytes);
        let Row { query, store, category, user, day, weight, .. } = decoded;
        assert_eq!(([query, store, category, user], day, weight), ([0, u64::MAX, 0, 9], -4, 2.5));
        assert_eq!((decoded.counts, decoded.title_match), (counts, title_match));
        assert!(decoded.title == row.title && decoded.ad_text.is_empty());
    }
}
