//! Solvers' requests as mappers evaluate them, and as the driver reads the results.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Shard, select_training_blocks};
use crate::data::{Block, BlockLoader, FeatureSpace, Labels};
use crate::loss::WeightedLoss;
use crate::solver::{Evaluation, IndexKind, MAX_LEADING_BLOCK_SIZE, Request, Solver};
use crate::training::sums::{RoundSums, SumWriter};

/// One request about one model.
#[derive(Serialize, Deserialize)]
pub struct Query {
    weighted_loss: WeightedLoss,
    pub request: Request,
    /// The fold whose rows are excluded.
    validation_fold: Option<usize>,
}

pub fn ask_solver(solver: &Solver, validation_fold: Option<usize>) -> impl Iterator<Item = Query> {
    let weighted_loss = solver.problem.weighted_loss;
    solver.ask().into_iter().map(move |request| Query { weighted_loss, request, validation_fold })
}

/// The queries of all the models that share a round.
#[derive(Serialize, Deserialize)]
pub struct QueryBatch {
    pub space: FeatureSpace,
    pub labels: Labels,
    pub queries: Vec<Query>,
}

impl QueryBatch {
    pub fn validate(&self) -> Result<()> {
        let width = self.space.get_width();
        ensure!(
            self.queries.iter().all(|query| query.request.has_width(width))
                && (1..=width).contains(&self.space.centres.len()),
            "the round file is corrupt: its vectors do not match its {width} weights"
        );
        Ok(())
    }

    /// Roughly how many numbers one mapper writes.
    pub fn estimate_sum_count(&self) -> usize {
        let estimate = |query: &Query| query.request.estimate_sum_count(self.space.get_width());
        self.queries.iter().map(estimate).sum()
    }

    /// Takes a loader for each fold. Returns their blocks, and the feature index of each column.
    pub fn write_evaluations(
        &self,
        loaders: Vec<BlockLoader>,
        writer: &SumWriter,
    ) -> Result<(Vec<Vec<Block>>, Vec<usize>)> {
        let indices = self.find_active_indices(&loaders)?;
        let row_count: u64 = loaders.iter().map(BlockLoader::get_row_count).sum();
        writer.write_scalar("rows", row_count as f64)?;
        let space = self.space.select_indices(&indices);
        let finish = |loader| BlockLoader::build_blocks(vec![loader], &space, self.labels);
        let folds = loaders.into_iter().map(finish).collect::<Result<Vec<_>>>()?;
        for (query_index, query) in self.queries.iter().enumerate() {
            let blocks = select_training_blocks(&folds, query.validation_fold);
            if blocks.is_empty() {
                continue;
            }
            let request = query.request.select_features(&indices);
            let mut evaluation = Shard::new(blocks).evaluate(&query.weighted_loss, &request);
            for (part, indexing, values) in evaluation.list_parts_mut() {
                let get_index = |i| if indexing == IndexKind::Feature { indices[i] } else { i };
                let entries = values.iter().enumerate().map(|(i, x)| (get_index(i) as u64, *x));
                writer.write_vector(&format!("{part}.{query_index}"), entries)?;
            }
        }
        Ok((folds, indices))
    }

    /// The leading block's feature indices, and those that occur in `loaders`. Restricted to these,
    /// a mapper's work does not grow with the whole model.
    fn find_active_indices(&self, loaders: &[BlockLoader]) -> Result<Vec<usize>> {
        let (space, hessian_widths) =
            (&self.space, self.queries.iter().map(|q| q.request.hessian_size));
        let leading_width =
            hessian_widths.fold(MAX_LEADING_BLOCK_SIZE.max(space.centres.len()), usize::max);
        let contains = |loader: &BlockLoader, index: usize| {
            index > 0 && loader.get_frequency(space.ids[index - 1]) > 0
        };
        let indices: Vec<usize> = (0..space.get_width())
            .filter(|&i| i < leading_width || loaders.iter().any(|loader| contains(loader, i)))
            .collect();
        for loader in loaders {
            let indexed_count = indices.iter().filter(|&&index| contains(loader, index)).count();
            ensure!(
                indexed_count == loader.get_feature_count(),
                "the input has changed: the first round saw {indexed_count} of the {} features in this split",
                loader.get_feature_count()
            );
        }
        Ok(indices)
    }
}

/// Gives `solvers`, in the order of their queries, the sums of a round.
pub fn tell_solvers<'a>(
    solvers: impl IntoIterator<Item = &'a mut Solver>,
    sums: &RoundSums,
    expected_row_count: u64,
) -> Result<()> {
    let row_count = sums.get_scalar("rows");
    ensure!(
        row_count == expected_row_count as f64,
        "the sums cover {row_count} rows, but the first round saw {expected_row_count}: they are \
         incomplete, or the input has changed"
    );
    let mut query_indices = 0..;
    solvers.into_iter().try_for_each(|solver| {
        let requests = solver.ask();
        let mut evaluations = Vec::from_iter(requests.iter().map(Evaluation::zeros));
        for (evaluation, query_index) in evaluations.iter_mut().zip(&mut query_indices) {
            for (part, _, values) in evaluation.list_parts_mut() {
                sums.add_to_dense(&format!("{part}.{query_index}"), values)?;
            }
        }
        solver.tell(requests, evaluations)
    })
}
