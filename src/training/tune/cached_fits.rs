//! Cross-validation on cached rows: each fold fits the candidates in turn, with warm starts.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use rayon::prelude::*;

use super::TuneOptions;
use super::folds::load_folds;
use super::grid::RegularizationPath;
use super::results::{FoldScore, FoldScores};
use super::validation_sums::ValidationSums;
use crate::data::duplicates::Duplicates;
use crate::engine::{Dataset, Engine};
use crate::os::console::Progress;
use crate::training::cache::{CacheBuilder, CachedFolds, RowCache};

/// Returns `None` if only jobs can read `input`. Reads it a second time if it has duplicates.
pub fn cache_folds(
    engine: &Engine,
    options: &TuneOptions,
    input: &Dataset,
    round_count: &mut usize,
) -> Result<Option<RowCache>> {
    let Some(mut builder) = CacheBuilder::new(engine, input, &options.train)? else {
        return Ok(None);
    };
    let mut duplicates = Duplicates::None;
    loop {
        *round_count += 1;
        let counts_repeats = options.needs_duplicate_search() && duplicates == Duplicates::None;
        let (loaders, repeats) = load_folds(
            &builder.input,
            &options.train.format,
            &mut options.create_assigner(duplicates),
            counts_repeats,
            |loaders| builder.spill_if_full(loaders, 0),
        )?;
        duplicates = repeats.find_duplicates();
        if duplicates == Duplicates::None {
            let has_rows = loaders.iter().all(|loader| loader.get_row_count() > 0);
            let cache = builder.finish(loaders, options.fold_count)?;
            return options.ensure_fold_has_rows(has_rows).map(|()| Some(cache));
        }
        builder.clear();
    }
}

pub fn score_cached_folds(
    cache: &RowCache,
    options: &TuneOptions,
    folds: Range<usize>,
) -> Result<Vec<FoldScores>> {
    let (progress, finished_count) = (Progress::new("validating"), AtomicUsize::new(0));
    let (grid, total) = (&options.grid, options.grid.count_candidates() * folds.len());
    let score_fold = |&fold: &usize| {
        let mut path = RegularizationPath::default();
        let score_candidate = |index: usize| {
            let candidate = options.get_fold_candidate(index, &cache.layout);
            let warm_start = path.extrapolate_weights(grid, index);
            let solver = cache.run_solver(&candidate, Some(fold), warm_start, |_| {})?;
            let (point, loss) = (&solver.require_best()?.point, candidate.weighted_loss.loss);
            path.record_optimum(grid, index, point.clone());
            let count = finished_count.fetch_add(1, Relaxed) + 1;
            progress.update(count as f64 / total as f64, format_args!("{count} of {total} fits"));
            let sums = match &cache.folds {
                CachedFolds::Unpacked(folds) => ValidationSums::new(&folds[fold], point, loss),
                CachedFolds::Packed { folds, .. } => ValidationSums::new(&folds[fold], point, loss),
            };
            FoldScore::new(options, sums?, &solver)
        };
        (0..grid.count_candidates()).map(score_candidate).collect()
    };
    let folds = Vec::from_iter(folds);
    let groups = folds.par_chunks(folds.len().div_ceil(cache.max_concurrent_fits)).with_max_len(1);
    groups.flat_map_iter(|group| group.iter().map(&score_fold)).collect()
}
