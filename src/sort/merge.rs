//! Merging sorted runs with a loser tree.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::record::{is_truncated, locate_record, read_prefix, read_usize};
use super::store::Run;
use crate::linalg::prefetch;

const PREFIX_BYTES: usize = 15;
/// Above every prefix, since no prefix has this length byte.
const EXHAUSTED: u128 = u128::MAX;

struct Cursor {
    run: Arc<Run>,
    next_block: usize,
    block: Arc<[u8]>,
    next_offset: usize,
    key: Range<usize>,
    value: Range<usize>,
    remaining_copies: usize,
}

impl Cursor {
    /// Moves to the next record, and returns the prefix of its key.
    #[inline]
    fn advance(&mut self) -> Result<u128> {
        if self.next_offset == self.block.len() {
            let Some(block) = self.run.read_block(self.next_block)? else { return Ok(EXHAUSTED) };
            (self.block, self.next_offset) = (block, 0);
            self.next_block += 1;
        }
        (self.key, self.value) = locate_record(&self.block, self.next_offset);
        self.next_offset = self.value.end;
        self.remaining_copies = read_usize(&self.block, &mut self.next_offset);
        prefetch(&self.block, self.next_offset + 128);
        Ok(read_prefix::<PREFIX_BYTES>(&self.block, self.key.clone()))
    }

    fn get_key_suffix(&self) -> &[u8] {
        &self.block[self.key.start + PREFIX_BYTES..self.key.end]
    }
}

pub struct MergeReader {
    cursors: Vec<Cursor>,
    prefixes: Vec<u128>,
    /// Node n has the children 2n and 2n + 1, and the cursors are the leaves. Node 0 is the winner.
    losers: Vec<usize>,
}

impl MergeReader {
    pub(super) fn new(runs: Vec<Arc<Run>>) -> Result<Self> {
        let create_cursor = |run| Cursor {
            run,
            next_block: 0,
            block: Arc::default(),
            next_offset: 0,
            key: 0..0,
            value: 0..0,
            remaining_copies: 0,
        };
        let mut cursors: Vec<_> = runs.into_iter().map(create_cursor).collect();
        let prefixes = cursors.iter_mut().map(Cursor::advance).collect::<Result<_>>()?;
        let mut merge = Self { losers: vec![0; cursors.len()], cursors, prefixes };
        if !merge.cursors.is_empty() {
            merge.losers[0] = merge.build_tree(1);
        }
        Ok(merge)
    }

    /// Stores the losers below `node`, and returns the winner.
    fn build_tree(&mut self, node: usize) -> usize {
        if node >= self.cursors.len() {
            return node - self.cursors.len();
        }
        let (a, b) = (self.build_tree(2 * node), self.build_tree(2 * node + 1));
        let (winner, loser) = if self.precedes(b, a) { (b, a) } else { (a, b) };
        self.losers[node] = loser;
        winner
    }

    #[inline]
    fn precedes(&self, a: usize, b: usize) -> bool {
        let (first, second) = (self.prefixes[a], self.prefixes[b]);
        if first == second && first != EXHAUSTED && is_truncated::<PREFIX_BYTES>(first) {
            return self.cursors[a].get_key_suffix() < self.cursors[b].get_key_suffix();
        }
        first < second
    }

    /// Whether the partition has no records at all. Call this before reading any.
    pub fn is_empty(&self) -> bool {
        self.prefixes.iter().all(|prefix| *prefix == EXHAUSTED)
    }

    /// The next key and value.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let Some(mut winner) = self.losers.first().copied() else { return Ok(None) };
        if self.cursors[winner].remaining_copies == 0 {
            self.prefixes[winner] = self.cursors[winner].advance()?;
            let mut node = (winner + self.cursors.len()) / 2;
            while node > 0 {
                let opponent = self.losers[node];
                let has_lost = self.precedes(opponent, winner);
                self.losers[node] = select_unpredictable(has_lost, winner, opponent);
                winner = select_unpredictable(has_lost, opponent, winner);
                node /= 2;
            }
            self.losers[0] = winner;
            if self.prefixes[winner] == EXHAUSTED {
                return Ok(None);
            }
        }
        let cursor = &mut self.cursors[winner];
        cursor.remaining_copies -= 1;
        Ok(Some((&cursor.block[cursor.key.clone()], &cursor.block[cursor.value.clone()])))
    }
}
