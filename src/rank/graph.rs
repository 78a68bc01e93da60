//! The in-memory kernel: power iteration over integer node ids, on all threads.
//!
//! Edges are grouped by tiles of targets, whose sums fit a core's cache. Within a tile they are
//! roughly in the order of their sources, whose ranks are then read as a stream.
//!
//! Rank is summed in fixed point. Integer sums do not depend on the order of their terms, so the
//! result is the same, bit for bit, whichever ids the threads assigned.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::formula::{compute_rank, divide_or_zero};
use crate::linalg::prefetch;
use crate::os::huge_pages::HugePageArray;
use crate::os::spill::SpillFile;

const TILE_NODES: usize = 1 << 15;
/// The edges in one unit of work.
const BLOCK_EDGES: usize = 1 << 20;
/// How many edges ahead a source's rank is prefetched.
const PREFETCH_DISTANCE: usize = 64;
/// A rank of 1 in fixed point.
const FIXED_ONE: f64 = (1u64 << 61) as f64;

#[derive(Clone, Default)]
struct Edges {
    sources: Vec<u32>,
    /// Within the tile.
    targets: Vec<u16>,
    /// Of the first edges; the others have 1.
    weights: Vec<f64>,
}

enum Block {
    InMemory(Edges),
    Spilled { sources: Range<u64>, targets: Range<u64>, weights: Range<u64> },
}

pub struct Graph {
    /// For each tile, the edges that are not sorted yet, and those that are.
    pending: Vec<Edges>,
    blocks: Vec<Vec<Block>>,
    /// For each node, how many edges of weight 1 leave it, and the sum of the other weights.
    /// Those are added in input order, which unlike the order in tiles is the same in every run.
    unit_edge_counts: Vec<u64>,
    out_weights: Vec<f64>,
    resident_bytes: usize,
    budget_bytes: usize,
    file: SpillFile,
}

impl Graph {
    /// Edges beyond `budget_bytes` spill to a temporary file.
    pub fn new(budget_bytes: usize, spill_directory: &Path) -> Self {
        Self {
            pending: Vec::new(),
            blocks: Vec::new(),
            unit_edge_counts: Vec::new(),
            out_weights: Vec::new(),
            resident_bytes: 0,
            budget_bytes,
            file: SpillFile::new(spill_directory),
        }
    }

    /// `node_ids` are sources and targets alternately, all below `node_count`. Missing weights are 1.
    pub fn add_edges(
        &mut self,
        node_count: usize,
        node_ids: &[u32],
        weights: &[f64],
    ) -> Result<()> {
        self.out_weights.resize(node_count, 0.0);
        self.pending.resize_with(node_count.div_ceil(TILE_NODES), Edges::default);
        self.blocks.resize_with(self.pending.len(), Vec::new);
        for (index, &[source, target]) in node_ids.as_chunks().0.iter().enumerate() {
            let tile = &mut self.pending[target as usize / TILE_NODES];
            if let Some(weight) = weights.get(index).filter(|weight| **weight != 1.0) {
                self.out_weights[source as usize] += weight;
                tile.weights.resize(tile.sources.len(), 1.0);
                tile.weights.push(*weight);
            }
            tile.sources.push(source);
            tile.targets.push((target as usize % TILE_NODES) as u16);
        }
        self.resident_bytes += 3 * node_ids.len() + size_of_val(weights);
        if self.resident_bytes > self.budget_bytes {
            self.sort_pending_edges();
            self.spill_blocks()?;
        }
        Ok(())
    }

    fn sort_pending_edges(&mut self) {
        let node_count = self.out_weights.len();
        // Up to 2,048 buckets of sources: few enough for one pass of counting sort.
        let shift = node_count.next_power_of_two().ilog2().saturating_sub(11);
        let sort_tile = |pending: &mut Edges| {
            let pending = std::mem::take(pending);
            let starts = (0..pending.sources.len()).into_par_iter().step_by(BLOCK_EDGES);
            starts.map(|start| pending.sort_block(start, shift)).collect()
        };
        let sorted_blocks: Vec<Vec<Edges>> =
            self.pending.par_iter_mut().with_max_len(1).map(sort_tile).collect();
        self.unit_edge_counts.resize(node_count, 0);
        let span = TILE_NODES.max(1 << shift);
        self.unit_edge_counts.par_chunks_mut(span).enumerate().for_each(|(index, counts)| {
            for Edges { sources, weights, .. } in sorted_blocks.iter().flatten() {
                let find_edge = |node: usize| sources.partition_point(|s| (*s as usize) < node);
                for edge in find_edge(index * span)..find_edge((index + 1) * span) {
                    let has_unit_weight = weights.get(edge).is_none_or(|weight| *weight == 1.0);
                    counts[sources[edge] as usize & (span - 1)] += u64::from(has_unit_weight);
                }
            }
        });
        for (blocks, sorted_blocks) in self.blocks.iter_mut().zip(sorted_blocks) {
            blocks.extend(sorted_blocks.into_iter().map(Block::InMemory));
        }
    }

    fn spill_blocks(&mut self) -> Result<()> {
        for block in self.blocks.iter_mut().flatten() {
            let Block::InMemory(edges) = block else { continue };
            *block = Block::Spilled {
                sources: self.file.append(&edges.sources)?,
                targets: self.file.append(&edges.targets)?,
                weights: self.file.append(&edges.weights)?,
            };
        }
        self.resident_bytes = 0;
        Ok(())
    }

    fn load_block<'a>(&self, block: &'a Block) -> Result<Cow<'a, Edges>> {
        Ok(match block {
            Block::InMemory(edges) => Cow::Borrowed(edges),
            Block::Spilled { sources, targets, weights } => {
                self.file.prefetch_range(&(sources.start..weights.end));
                Cow::Owned(Edges {
                    sources: self.file.read(sources)?,
                    targets: self.file.read(targets)?,
                    weights: self.file.read(weights)?,
                })
            }
        })
    }

    /// The inflows of one tile, when each node sends `flows` per unit of weight.
    fn compute_inflows(&self, blocks: &[Block], flows: &[f64], inflows: &mut [i64]) -> Result<()> {
        if blocks.len() < 2 {
            inflows.fill(0);
            let inflows: &mut [i64; TILE_NODES] = inflows.try_into()?;
            return blocks.iter().try_for_each(|block| {
                self.load_block(block).map(|edges| edges.add_flows(flows, inflows))
            });
        }
        let (first, second) = blocks.split_at(blocks.len() / 2);
        let mut second_inflows = vec![0; TILE_NODES];
        let (first_result, second_result) = rayon::join(
            || self.compute_inflows(first, flows, inflows),
            || self.compute_inflows(second, flows, &mut second_inflows),
        );
        inflows.iter_mut().zip(second_inflows).for_each(|(inflow, other)| *inflow += other);
        first_result.and(second_result)
    }

    /// Iterates from `ranks`, until `should_continue`, given Σ |new rank − old rank|, is false.
    /// `teleport` sums to 1, and `ranks` to 1 or 0.
    pub fn iterate_ranks(
        mut self,
        ranks: &mut [f64],
        teleport: &[f64],
        damping: f64,
        mut should_continue: impl FnMut(f64) -> bool,
    ) -> Result<()> {
        self.sort_pending_edges();
        let mut scales = std::mem::take(&mut self.out_weights);
        for (scale, count) in scales.iter_mut().zip(std::mem::take(&mut self.unit_edge_counts)) {
            *scale = divide_or_zero(FIXED_ONE, *scale + count as f64);
        }
        let mut flows = HugePageArray::<f64>::zeroed(ranks.len());
        (0..ranks.len()).for_each(|node| flows[node] = ranks[node] * scales[node]);
        let mut inflows = HugePageArray::<i64>::zeroed(self.blocks.len() * TILE_NODES);
        loop {
            let tiles = inflows.par_chunks_mut(TILE_NODES).zip(&self.blocks).with_max_len(1);
            let sums = tiles.map(|(inflows, blocks)| {
                self.compute_inflows(blocks, &flows, inflows).map(|()| inflows.iter().sum::<i64>())
            });
            let linked_rank = sums.sum::<Result<i64>>()? as f64 / FIXED_ONE;
            let tiles = (ranks.par_chunks_mut(TILE_NODES), flows.par_chunks_mut(TILE_NODES));
            let changes = tiles.into_par_iter().enumerate().map(|(tile, (ranks, flows))| {
                let nodes = tile * TILE_NODES..tile * TILE_NODES + ranks.len();
                let (inflows, teleport) = (&inflows[nodes.clone()], &teleport[nodes.clone()]);
                let (scales, mut change) = (&scales[nodes], 0);
                for node in 0..ranks.len() {
                    let inflow = inflows[node] as f64 / FIXED_ONE;
                    let rank = compute_rank(damping, linked_rank, teleport[node], inflow);
                    change += to_fixed_point((rank - ranks[node]).abs() * FIXED_ONE);
                    (ranks[node], flows[node]) = (rank, rank * scales[node]);
                }
                change
            });
            if !should_continue(changes.sum::<i64>() as f64 / FIXED_ONE) {
                return Ok(());
            }
        }
    }
}

impl Edges {
    /// Up to [`BLOCK_EDGES`] edges from `start`, by `source >> shift`, with all their weights or none.
    fn sort_block(&self, start: usize, shift: u32) -> Self {
        let end = self.sources.len().min(start + BLOCK_EDGES);
        let mut positions = [0u32; 1 << 11];
        let get_bucket = |source: u32| (source >> shift) as usize % (1 << 11);
        self.sources[start..end].iter().for_each(|source| positions[get_bucket(*source)] += 1);
        positions.iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));
        let (mut sources, mut targets) = (vec![0; end - start], vec![0; end - start]);
        let mut weights = vec![1.0; if self.weights.len() > start { end - start } else { 0 }];
        for edge in start..end {
            let position = &mut positions[get_bucket(self.sources[edge])];
            sources[*position as usize] = self.sources[edge];
            targets[*position as usize] = self.targets[edge];
            if let Some(weight) = self.weights.get(edge) {
                weights[*position as usize] = *weight;
            }
            *position += 1;
        }
        Self { sources, targets, weights }
    }

    fn add_flows(&self, flows: &[f64], inflows: &mut [i64; TILE_NODES]) {
        match &self.weights[..] {
            [] => self.add_weighted_flows(flows, inflows, |_| 1.0),
            weights => self.add_weighted_flows(flows, inflows, |edge| weights[edge]),
        }
    }

    #[inline(always)]
    fn add_weighted_flows(
        &self,
        flows: &[f64],
        inflows: &mut [i64; TILE_NODES],
        weight: impl Fn(usize) -> f64,
    ) {
        for (edge, (source, target)) in self.sources.iter().zip(&self.targets).enumerate() {
            if let Some(next_source) = self.sources.get(edge + PREFETCH_DISTANCE) {
                prefetch(flows, *next_source as usize);
            }
            inflows[*target as usize % TILE_NODES] +=
                to_fixed_point(flows[*source as usize] * weight(edge));
        }
    }
}

/// Rounds down a scaled rank, which is from 0 to about [`FIXED_ONE`].
#[inline(always)]
fn to_fixed_point(value: f64) -> i64 {
    debug_assert!((0.0..2.0 * FIXED_ONE).contains(&value));
    truncate_to_integer(value)
}

/// NaN and values out of range give an arbitrary integer. On x86-64, `as` would saturate them, at
/// twice the cost of an edge.
#[inline(always)]
fn truncate_to_integer(value: f64) -> i64 {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_mm_cvttsd_si64, _mm_set_sd};
            // SAFETY: every x86-64 processor has SSE2, and the instruction is defined for all values.
            unsafe { _mm_cvttsd_si64(_mm_set_sd(value)) }
        }
        _ => value as i64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncation_is_defined_for_every_value() {
        for value in [0.0, 0.9, 1.5, 1e15 + 0.5, FIXED_ONE] {
            assert_eq!(truncate_to_integer(value), value as i64);
        }
        for value in [f64::NAN, f64::INFINITY, -1e300] {
            assert!([i64::MIN, value as i64].contains(&truncate_to_integer(value)));
        }
    }
}
