//! Fitting the steps that compute features from labels.

use anyhow::{Result, ensure};
use toml::Spanned;

use super::options::TableOptions;
use super::pairs;
use super::repeats::{compute_label_statistics, find_unused_columns};
use super::request::{Statistic, StatisticsFn, StatisticsRequest};
use super::scope::Scope;
use super::statistics::{ColumnStatistics, Entry, Summary};
use crate::features::TableEncoder;
use crate::features::spec::Spec;
use crate::features::step::{Action, Step};
use crate::features::target_encoding::{FOLD_BITS, Folds, Rates};
use crate::os::console;

const DEFAULT_FOLD_COUNT: u8 = 10;
const DEFAULT_SMOOTHING: f64 = 10.0;
/// For trees, a rate replaces a key of more than `MAX_RETAINED_LEVELS` levels that average fewer
/// than `MIN_RETAINED_LEVEL_ROWS` rows.
const MAX_RETAINED_LEVELS: usize = 32;
const MIN_RETAINED_LEVEL_ROWS: usize = 200;

struct LabelSummary {
    /// For two classes or rates, the labels that map to 0 and 1.
    range: Option<[f64; 2]>,
    mean: f64,
    /// The weight that smoothing counts as one row: 1, or the mean weight if that is lower.
    unit_weight: f64,
    row_count: usize,
}

impl LabelSummary {
    fn new(statistics: ColumnStatistics, has_rates: bool) -> Result<Self> {
        let Summary { moments, row_count, .. } = statistics.summary;
        ensure!(moments.weight > 0.0, "the input has no rows");
        ensure!(moments.min < moments.max, "every row has the label {}", moments.min);
        let unit_weight = (moments.weight / row_count as f64).min(1.0);
        let classes =
            (statistics.into_entries().count() == 2).then_some([moments.min, moments.max]);
        let range = if has_rates { Some([0.0, 1.0]) } else { classes };
        let mut labels = Self { range, mean: 0.0, unit_weight, row_count: row_count as usize };
        labels.mean =
            labels.scale_sums(Entry { count: 1.0, value: moments.compute_mean() })[1].into();
        Ok(labels)
    }

    /// Σ w and Σ w·y. Rounding to single precision hides the order of summation.
    fn scale_sums(&self, Entry { count, value }: Entry) -> [f32; 2] {
        let scale =
            |[low, high]: [f64; 2]| ((value - low * count) / (high - low)).clamp(0.0, count);
        [count as f32, self.range.map_or(value, scale) as f32]
    }
}

/// With `options.folds`, each split of the cross-validation holds out equally many folds.
fn choose_fold_count(spec: &Spec, scope: &Scope, options: &TableOptions) -> Result<u8> {
    if let Some(folds) = &spec.folds {
        scope.file.check_range(folds, "folds", Some(*folds.get_ref()), 2..=1 << FOLD_BITS)?;
    }
    let requested = spec.folds.clone().map_or(DEFAULT_FOLD_COUNT, Spanned::into_inner);
    let Some(outer) = options.folds else { return Ok(requested) };
    let count = (usize::from(requested) / outer).max(if outer == 2 { 2 } else { 1 }) * outer;
    ensure!(count <= 1 << FOLD_BITS, "--folds {outer} exceeds the limit of 64 for label features");
    Ok(count as u8)
}

pub fn add_steps(
    spec: &Spec,
    scope: &mut Scope,
    options: &TableOptions,
    compute: &mut StatisticsFn,
) -> Result<()> {
    if spec.rate.is_empty() && spec.pairs.is_none() {
        return Ok(());
    }
    let count = choose_fold_count(spec, scope, options)?;
    let mut queries = vec![(Statistic::Labels, Vec::new())];
    for section in &spec.rate {
        let by = &section.get_ref().by;
        scope.file.ensure(!by.is_empty(), section, "`by` needs at least one column")?;
        queries.push((Statistic::LabelSums { has_names: false }, scope.resolve_inputs(by)?));
    }
    let key = match &spec.pairs {
        Some(section) => pairs::add_queries(section.get_ref(), scope, &mut queries)?,
        None => Vec::new(),
    };
    let out_of_fold = spec.out_of_fold.unwrap_or(true);
    let unused_columns = find_unused_columns(spec, scope, options, &queries);
    let mut folds = Folds { count, out_of_fold, key, unused_columns, ..Folds::default() };
    let request = StatisticsRequest::new(&scope.table, queries.clone());
    let (results, has_independent_repeats) =
        compute_label_statistics(request, &mut folds, compute)?;
    let mut results = results.into_iter().zip(queries.into_iter().map(|(_, columns)| columns));

    let (statistics, _) = results.next().expect("the first query is of labels");
    let labels = LabelSummary::new(statistics, scope.table.has_rates())?;
    if out_of_fold && has_independent_repeats {
        folds.leave_one_out = Some(labels.range.unwrap_or([0.0, 1.0]));
    }
    for (section, (statistics, inputs)) in spec.rate.iter().zip(results.by_ref()) {
        let requested = section.get_ref().smoothing.unwrap_or(DEFAULT_SMOOTHING);
        let smoothing = requested * labels.unit_weight;
        let cause = format!("`smoothing` must be finite and above 0, not {requested}");
        scope.file.ensure(smoothing > 0.0 && smoothing.is_finite(), section, &cause)?;
        let entries =
            statistics.into_entries().map(|(key, sums, _)| (key, labels.scale_sums(sums)));
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable_by_key(|entry| entry.0);
        let key_count = entries.chunk_by(|a, b| a.0 >> FOLD_BITS == b.0 >> FOLD_BITS).count();
        let replaces_key = inputs.len() == 1
            && (has_independent_repeats || entries.len() >= 2 * key_count)
            && key_count > MAX_RETAINED_LEVELS
            && labels.row_count < MIN_RETAINED_LEVEL_ROWS * key_count;
        let ((keys, sums), key_offsets) = (entries.into_iter().unzip(), Default::default());
        let (prior, is_binary) = (labels.mean, labels.range.is_some());
        let rates = Rates { prior, smoothing, is_binary, keys, sums, replaces_key, key_offsets };
        let outputs = vec![format!("rate({})", inputs.join(","))];
        scope.add_step(section, Step { inputs, outputs, action: Action::Rates(rates) })?;
    }
    if let Some(section) = &spec.pairs {
        let cause = "[pairs] needs two classes, or clicks and impressions";
        scope.file.ensure(labels.range.is_some(), section, cause)?;
        let step = pairs::fit_step(section, scope, &folds, |it| labels.scale_sums(it), results)?;
        scope.add_step(section, step)?;
    }
    scope.table.folds = Some(folds);
    Ok(())
}

/// Reports a rate that is 0 in every training row, because no key has rows in two folds.
pub fn check_rates(table: &TableEncoder) -> Result<()> {
    if table.folds.as_ref().is_none_or(|folds| !folds.out_of_fold || folds.leave_one_out.is_some())
    {
        return Ok(());
    }
    for step in &table.steps {
        let Action::Rates(rates) = &step.action else { continue };
        if rates.keys.array_windows().all(|[a, b]| a >> FOLD_BITS != b >> FOLD_BITS) {
            let name = &step.outputs[0];
            let cause = format!(
                "{name} is 0 in every training row: no key has rows in two folds, so there are no other \
                 labels to compute it from; use the key as a category, or give it several rows"
            );
            ensure!(table.columns.iter().any(|column| column.name != *name), cause);
            console::print_warning(cause);
        }
    }
    Ok(())
}
