//! The passes over all rows that give the columns' statistics. One usually suffices.

use anyhow::{Result, bail, ensure};

use super::column_type::ColumnType;
use super::plan::ColumnPlan;
use super::report::format_names;
use super::request::{Query, Statistic, StatisticsFn, StatisticsRequest};
use super::statistics::{ColumnStatistics, Entry};
use crate::encoding::quote_bytes;
use crate::features::TableEncoder;
use crate::features::step::Action;
use crate::os::console;

pub fn compute_statistics(
    table: &TableEncoder,
    plans: &mut [ColumnPlan],
    compute: &mut StatisticsFn,
) -> Result<()> {
    let joins = Vec::from_iter(table.steps.iter().enumerate().filter_map(|(index, step)| {
        let Action::Join { file: Some(file), .. } = &step.action else { return None };
        Some((index, &step.inputs[0], file))
    }));
    let mut run_pass = |queries, numeric_columns: &Vec<String>| {
        let mut request = StatisticsRequest::new(table, queries);
        request.numeric_columns.clone_from(numeric_columns);
        compute(request).map(Vec::into_iter)
    };
    // Text in a numeric column makes its row bad. The pass is then repeated, to report that row's
    // line or to leave it out of the statistics.
    let mut numeric_columns = Vec::new();
    let mut results = loop {
        let mut queries = list_queries(plans, ColumnPlan::list_initial_statistics);
        queries.push((Statistic::Rows, Vec::new()));
        for (step_index, ..) in &joins {
            queries.push((Statistic::UnmatchedKeys { step_index: *step_index }, Vec::new()));
        }
        let mut results = run_pass(queries, &numeric_columns)?;
        plans.iter_mut().for_each(|plan| plan.set_initial_results(&mut results));
        let checked_count = numeric_columns.len();
        for plan in plans.iter().filter(|plan| plan.has_invalid_numbers()) {
            if !numeric_columns.contains(&plan.name) {
                numeric_columns.push(plan.name.clone());
            }
        }
        if numeric_columns.len() == checked_count {
            break results;
        }
    };
    let rows = results.next().expect("the rows have a query");
    rows.summary.later_columns.print_warnings();
    let row_count = count_rows(rows)?;
    for ((_, column, file), unmatched) in joins.into_iter().zip(results) {
        report_unmatched_keys(unmatched, row_count, column, file);
    }
    check_ambiguous(plans)?;
    let queries = list_queries(plans, ColumnPlan::list_missing_statistics);
    if !queries.is_empty() {
        let mut results = run_pass(queries, &numeric_columns)?;
        plans.iter_mut().for_each(|plan| plan.add_missing_results(&mut results));
    }
    Ok(())
}

fn list_queries(plans: &[ColumnPlan], list: fn(&ColumnPlan) -> Vec<Statistic>) -> Vec<Query> {
    let mut queries = Vec::new();
    for plan in plans {
        queries.extend(list(plan).into_iter().map(|it| (it, vec![plan.name.clone()])));
    }
    queries
}

/// Returns the number of rows whose weight is above 0.
fn count_rows(statistics: ColumnStatistics) -> Result<u64> {
    let entry = statistics.into_entries().map(|(_, entry, _)| entry).next();
    let Some(Entry { count, value: zero_weight_count }) = entry.filter(|it| it.count > 0.0) else {
        bail!("the input has no rows")
    };
    ensure!(zero_weight_count < count, "every row has a weight of 0");
    Ok((count - zero_weight_count) as u64)
}

/// Warns if most rows have no match, and otherwise prints a note.
fn report_unmatched_keys(unmatched: ColumnStatistics, row_count: u64, column: &str, file: &str) {
    let count = unmatched.summary.row_count;
    let Some((.., example)) = unmatched.into_entries().next() else { return };
    let message = format!(
        "in {count} of {row_count} rows, column {column:?} has a key that {file} lacks, such as {}",
        quote_bytes(example.as_bytes())
    );
    if 2 * count > row_count {
        console::print_warning(message)
    } else {
        console::print_info(message)
    }
}

fn check_ambiguous(plans: &[ColumnPlan]) -> Result<()> {
    let mut ambiguous = plans.iter().filter(|it| it.inferred_type == Some(ColumnType::Ambiguous));
    let Some(ColumnPlan { name, types, .. }) = ambiguous.next() else { return Ok(()) };
    let others = Vec::from_iter(ambiguous.map(|plan| format!("{:?}", plan.name)));
    let mut message = format!(
        "column {name:?} may hold codes or quantities: it has about {} different integers, from {} \
         to {}, in {} rows; name it in --categorical or --numeric",
        types.numbers.estimate_count(),
        types.moments.min,
        types.moments.max,
        types.number_count
    );
    if !others.is_empty() {
        message += &format!(", and likewise {}", format_names(&others));
    }
    bail!(message)
}
