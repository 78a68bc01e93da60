//! Names by descending score, with ties in the order of their bytes: all of them or the first k,
//! in bounded memory.

use std::cmp::Ordering;

use anyhow::Result;
use rayon::slice::ParallelSliceMut;

use super::Sorter;
use crate::linalg::prefetch;
use crate::os::memory::Budget;

pub struct TopKSorter {
    k: usize,
    /// No lower score can reach the top any more.
    min_score: i128,
    entries: Vec<Entry>,
    names: Vec<u8>,
    budget: Budget,
    spilled: Option<Sorter>,
}

struct Entry {
    score: i128,
    /// The name's first bytes, which resolve most ties without a cache miss.
    prefix: u64,
    start: u32,
    end: u32,
}

impl Entry {
    fn get_name<'a>(&self, names: &'a [u8]) -> &'a [u8] {
        &names[self.start as usize..self.end as usize]
    }

    #[inline]
    fn compare(&self, other: &Self, names: &[u8]) -> Ordering {
        (other.score, self.prefix)
            .cmp(&(self.score, other.prefix))
            .then_with(|| self.get_name(names).cmp(other.get_name(names)))
    }
}

impl TopKSorter {
    pub fn new(k: Option<usize>, budget: &Budget) -> Self {
        Self {
            k: k.unwrap_or(usize::MAX),
            min_score: i128::MIN,
            entries: Vec::new(),
            names: Vec::new(),
            budget: budget.clone(),
            spilled: None,
        }
    }

    #[inline]
    pub fn push(&mut self, name: &[u8], score: i128) -> Result<()> {
        if score < self.min_score { Ok(()) } else { self.push_candidate(name, score) }
    }

    fn push_candidate(&mut self, name: &[u8], score: i128) -> Result<()> {
        let (mut prefix, start) = ([0; 8], self.names.len() as u32);
        prefix.iter_mut().zip(name).for_each(|(to, from)| *to = *from);
        self.names.extend_from_slice(name);
        let (prefix, end) = (u64::from_be_bytes(prefix), self.names.len() as u32);
        self.entries.push(Entry { score, prefix, start, end });
        if self.entries.len() / 2 > self.k.max(512) {
            self.prune();
        }
        let used_bytes = self.names.len() + size_of_val(&self.entries[..]);
        if used_bytes > (self.budget.bytes / 2).clamp(128 << 10, 2 << 30) {
            self.spill()
        } else {
            Ok(())
        }
    }

    fn prune(&mut self) {
        let names = std::mem::take(&mut self.names);
        let (_, first_dropped, _) =
            self.entries.select_nth_unstable_by(self.k, |a, b| a.compare(b, &names));
        self.min_score = first_dropped.score;
        self.entries.truncate(self.k);
        for entry in &mut self.entries {
            let start = self.names.len() as u32;
            self.names.extend_from_slice(entry.get_name(&names));
            (entry.start, entry.end) = (start, self.names.len() as u32);
        }
    }

    fn spill(&mut self) -> Result<()> {
        if self.entries.len() > self.k {
            self.prune();
        }
        let create_sorter = || Sorter::new(1, self.budget.bytes / 2, &self.budget.spill_directory);
        let (mut writer, mut key) =
            (self.spilled.get_or_insert_with(create_sorter).create_writer(0), Vec::new());
        for entry in self.entries.drain(..) {
            key.clear();
            // Flipping all bits but the sign makes the bytes of higher scores sort first.
            key.extend_from_slice(&(entry.score ^ i128::MAX).to_be_bytes());
            key.extend_from_slice(entry.get_name(&self.names));
            writer.push(0, &key, &[])?;
        }
        self.names.clear();
        writer.finish()
    }

    pub fn drain(mut self, mut visit: impl FnMut(&[u8], i128) -> Result<()>) -> Result<()> {
        if self.spilled.is_some() {
            self.spill()?;
        }
        let Some(sorter) = self.spilled else {
            self.entries.par_sort_unstable_by(|a, b| a.compare(b, &self.names));
            for (index, entry) in self.entries.iter().take(self.k).enumerate() {
                if let Some(next_entry) = self.entries.get(index + 8) {
                    prefetch(&self.names, next_entry.start as usize);
                }
                visit(entry.get_name(&self.names), entry.score)?;
            }
            return Ok(());
        };
        let mut merge = sorter.merge_partition(0)?;
        for _ in 0..self.k {
            let Some((key, _)) = merge.next_record()? else { break };
            let (score, name) = key.split_first_chunk().expect("the key starts with a score");
            visit(name, i128::from_be_bytes(*score) ^ i128::MAX)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_a_full_sort_at_any_budget() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut generate_entry = |_| {
            let name = (0..random.usize(..12)).map(|_| [0, 0xff][random.usize(..2)]).collect();
            (random.i128(-3..4), name)
        };
        let entries: Vec<(i128, Vec<u8>)> = (0..12_000).map(&mut generate_entry).collect();
        let mut expected = entries.clone();
        expected.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.cmp(&b.1)));
        for (k, budget_bytes) in [(7, 1 << 30), (20_000, 1 << 30), (3000, 1), (20_000, 1)] {
            let mut sorter = TopKSorter::new(
                Some(k),
                &Budget { bytes: budget_bytes, spill_directory: std::env::temp_dir() },
            );
            entries.iter().for_each(|(score, name)| sorter.push(name, *score).unwrap());
            let mut actual = Vec::new();
            let visit = |name: &[u8], score| {
                actual.push((score, name.to_vec()));
                Ok(())
            };
            sorter.drain(visit).unwrap();
            assert!(actual == expected[..k.min(expected.len())]);
        }
    }
}
