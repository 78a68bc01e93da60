//! One round of a solver on packed shards.

use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::broadcast::{Broadcast, BroadcastLayout, FeatureIndex};
use super::shard_file::{StoredGroup, read_groups};
use super::sum_block::{BLOCK_LENGTH, BlockTotal, SumBlock};
use crate::data::{Block, FeatureSpace, Labels, reindex_block};
use crate::engine::{Dataset, Engine, JobReport};
use crate::io::InputFormat;
use crate::linalg::{Vector, fold_symmetric};
use crate::loss::WeightedLoss;
use crate::mapreduce::{BinaryRecords, Emit, Job, JobConfig, MapTask, Records, TaskContext};
use crate::os::memory::reuse_large_allocations;
use crate::solver::{Evaluation, IndexKind, Problem, Request};
use crate::training::lr::Shard;
use crate::training::sums::configure_sums;

#[derive(Serialize, Deserialize)]
pub struct ShardRound<'a> {
    name: String,
    weighted_loss: WeightedLoss,
    labels: Labels,
    row_count: f64,
    /// Without its ids.
    space: FeatureSpace,
    /// Each with empty vectors, and the position of each of those among the broadcast's.
    requests: Vec<(Request, Vec<usize>)>,
    layout: BroadcastLayout,
    #[serde(skip)]
    broadcast: (FeatureIndex<'a>, Vec<Vector>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Key {
    /// The numbers of rows and of records, which show whether any are lost or repeated.
    Counts,
    /// Without a `part`, the value has all parts that are indexed by feature.
    Sums { request: usize, part: Option<usize>, block: usize },
}

struct WholeFiles;

impl InputFormat for WholeFiles {
    fn is_splittable(&self) -> bool {
        false
    }

    fn may_have_bad_rows(&self) -> bool {
        false
    }
}

impl<'a> ShardRound<'a> {
    /// `sorted_indices` are those of [`FeatureSpace::sort_indices_by_id`].
    pub fn new(
        name: String,
        problem: &Problem,
        labels: Labels,
        (space, sorted_indices): (&'a FeatureSpace, &'a [u32]),
        requests: &[Request],
    ) -> Self {
        let mut vectors: Vec<Vector> = Vec::new();
        let mut take_vector = |vector: &mut Vector| {
            let vector = std::mem::take(vector);
            vectors.iter().position(|other| other.is_shared_with(&vector)).unwrap_or_else(|| {
                vectors.push(vector);
                vectors.len() - 1
            })
        };
        let take_vectors = |mut request: Request| {
            let positions = request.iter_vectors_mut().map(&mut take_vector).collect();
            (request, positions)
        };
        let requests = requests.iter().cloned().map(take_vectors).collect();
        Self {
            name,
            weighted_loss: problem.weighted_loss,
            labels,
            row_count: problem.shape.row_count,
            space: space.select_indices(&[0]),
            requests,
            layout: BroadcastLayout::new(space, &vectors),
            broadcast: (FeatureIndex { ids: &space.ids, sorted_indices }, vectors),
        }
    }

    /// Returns the evaluation of each request.
    pub fn run(&self, engine: &Engine, shards: &Dataset) -> Result<(Vec<Evaluation>, JobReport)> {
        let requests = self.fill_requests(&self.broadcast.1);
        let mut evaluations = Vec::from_iter(requests.map(|request| Evaluation::zeros(&request)));
        let (mut counts, mut contributions) = ([0.0; 2], 0.0);
        let report = engine.run_job(self, shards, |key, value| {
            let sums = SumBlock::decode(value)?;
            contributions += sums.contributions as f64;
            let Key::Sums { request, part, block } = postcard::from_bytes(key)? else {
                return sums.add_to_dense(0, [&mut counts[..]]);
            };
            let evaluation = evaluations.get_mut(request).context("the sums are corrupt")?;
            let totals = select_parts(evaluation, part).map(|(_, values)| values);
            sums.add_to_dense(block * BLOCK_LENGTH, totals)
        })?;
        let ([row_count, record_count], expected) = (counts, self.row_count);
        ensure!(
            row_count == expected && record_count == contributions,
            "the sums are incomplete or repeated: they cover {row_count} of {expected} rows, and \
             {contributions} of {record_count} records"
        );
        Ok((evaluations, report))
    }

    fn fill_requests(&self, vectors: &[Vector]) -> impl Iterator<Item = Request> {
        self.requests.iter().cloned().map(|(mut request, positions)| {
            let pairs = request.iter_vectors_mut().zip(positions);
            pairs.for_each(|(vector, position)| *vector = vectors[position].clone());
            request
        })
    }

    /// Renumbers the group's columns in the order of their feature indices, which it returns. They
    /// begin with all those of the Hessian's block and of the dense part.
    fn index_group(&self, group: &mut StoredGroup, broadcast: &Broadcast) -> Result<Vec<u32>> {
        let sizes = self.requests.iter().map(|(request, _)| request.hessian_size);
        let leading_width = sizes.fold(self.space.centres.len(), usize::max) as u32;
        let pairs = broadcast.find_indices(&group.ids)?.into_iter().zip(&group.columns);
        let pack_pair = |(index, column): (u32, &u32)| u64::from(index) << 32 | u64::from(*column);
        let mut pairs = Vec::from_iter(pairs.map(pack_pair));
        pairs.sort_unstable();
        let (mut indices, mut table) = (Vec::from_iter(0..leading_width), vec![0; pairs.len() + 1]);
        for (index, column) in pairs.into_iter().map(|pair| ((pair >> 32) as u32, pair as u32)) {
            indices.extend((index >= leading_width).then_some(index));
            table[column as usize] = index.min(indices.len() as u32 - 1);
        }
        group.blocks.iter_mut().for_each(|block| reindex_block(block, &self.space, &table));
        Ok(indices)
    }

    /// Returns the group's row count.
    fn map_group(
        &self,
        mut group: StoredGroup,
        broadcast: &Broadcast,
        emit: &mut impl FnMut(Key, SumBlock) -> Result<()>,
    ) -> Result<usize> {
        let indices = self.index_group(&mut group, broadcast)?;
        let row_count: usize = group.blocks.iter().map(Block::get_row_count).sum();
        let (mut shard, vectors) = (Shard::new(&group.blocks), broadcast.gather_vectors(&indices));
        for (index, request) in self.fill_requests(&vectors).enumerate() {
            let mut evaluation = shard.evaluate(&self.weighted_loss, &request);
            fold_symmetric(&mut evaluation.hessian);
            let rows = evaluation.hessian.chunks_exact_mut(request.hessian_size.max(1));
            rows.enumerate().for_each(|(row, entries)| entries[..row].fill(0.0));
            // The groups' errors add up to no more than the request allows.
            let get_max_error =
                |name| request.precision.get_max_error(name) * row_count as f64 / self.row_count;
            for part in list_record_parts() {
                let vectors = select_parts(&mut evaluation, part);
                let vectors = Vec::from_iter(vectors.map(|(name, it)| (&*it, get_max_error(name))));
                split_vectors(&vectors, part.is_none().then_some(&indices), |block, sums| {
                    emit(Key::Sums { request: index, part, block }, sums)
                })?;
            }
        }
        Ok(row_count)
    }
}

/// Each value of `part` in a [`Key`].
fn list_record_parts() -> Vec<Option<usize>> {
    let kinds = Evaluation::default().list_parts_mut().map(|(_, kind, _)| kind);
    let separate = (0..kinds.len()).filter(|part| kinds[*part] == IndexKind::Position);
    separate.map(Some).chain([None]).collect()
}

/// The names and values of the requested vectors that a record with this `part` holds.
fn select_parts(
    evaluation: &mut Evaluation,
    part: Option<usize>,
) -> impl Iterator<Item = (&'static str, &mut [f64])> {
    let parts = evaluation.list_parts_mut().into_iter().enumerate();
    parts.filter_map(move |(position, (name, kind, values))| {
        let is_selected = part == (kind == IndexKind::Position).then_some(position);
        (is_selected && !values.is_empty()).then_some((name, values))
    })
}

/// Visits the blocks of `vectors` that are not all zero. Entries have `indices`, or consecutive ones.
fn split_vectors(
    vectors: &[(&[f64], f64)],
    indices: Option<&Vec<u32>>,
    mut visit: impl FnMut(usize, SumBlock) -> Result<()>,
) -> Result<()> {
    let get_index = |position: usize| indices.map_or(position, |it| it[position] as usize);
    let (mut start, length) = (0, vectors.first().map_or(0, |(values, _)| values.len()));
    while start < length {
        let block = get_index(start) / BLOCK_LENGTH;
        let offsets = (start..length).map(|position| get_index(position) - block * BLOCK_LENGTH);
        let offsets =
            Vec::from_iter(offsets.take_while(|it| *it < BLOCK_LENGTH).map(|it| it as u16));
        let range = start..start + offsets.len();
        // The intercept has no penalty to bound the effect of an error, so its block is exact.
        let factor = f64::from(block > 0 || indices.is_none());
        let columns =
            vectors.iter().map(|(values, error)| (&values[range.clone()], factor * error));
        let sums = SumBlock::new(offsets, columns);
        if !sums.is_empty() {
            visit(block, sums)?;
        }
        start = range.end;
    }
    Ok(())
}

impl Job for ShardRound<'_> {
    const NAME: &'static str = "train";
    type Format = BinaryRecords;

    fn get_input_format(&self) -> &dyn InputFormat {
        &WholeFiles
    }

    fn configure(&self, shard_count: usize) -> JobConfig {
        let estimate = |(request, _): &(Request, _)| request.estimate_sum_count(self.layout.width);
        configure_sums(&self.name, shard_count, self.requests.iter().map(estimate).sum())
    }

    fn write_broadcast(&self, writer: &mut dyn Write) -> io::Result<()> {
        self.layout.write_broadcast(self.broadcast.0, &self.broadcast.1, writer)
    }

    fn map(&self, task: &MapTask) -> Result<()> {
        reuse_large_allocations();
        let broadcast = self.layout.split_broadcast(task.broadcast)?;
        task.emit_records(|emit| {
            let (mut row_count, mut record_count) = (0, 1);
            let mut emit_sums =
                |key: Key, sums: SumBlock| emit(&postcard::to_vec(&key)?, &sums.encode());
            for source in &task.input.sources {
                read_groups(source, self.labels, |group| {
                    row_count += self.map_group(group, &broadcast, &mut |key, sums| {
                        record_count += 1;
                        emit_sums(key, sums)
                    })?;
                    Ok(())
                })?;
            }
            task.input.row_count.fetch_add(row_count as u64, Relaxed);
            let counts = [row_count as f64, f64::from(record_count)];
            emit_sums(Key::Counts, SumBlock::new(vec![0, 1], [(&counts[..], 0.0)]))
        })
    }

    fn reduce(&self, _: &TaskContext, records: Records, emit: Emit) -> Result<()> {
        let mut current: Option<(Vec<u8>, BlockTotal)> = None;
        let mut emit_total =
            |(key, total): (Vec<u8>, BlockTotal)| emit(&key, &total.into_block().encode());
        records.for_each(|key, value| {
            current.take_if(|(other, _)| other != key).map_or(Ok(()), &mut emit_total)?;
            let (_, total) = current.get_or_insert_with(|| (key.to_vec(), BlockTotal::default()));
            total.add_block(&SumBlock::decode(value)?)
        })?;
        current.map_or(Ok(()), emit_total)
    }
}
