//! Fitting a [`TableEncoder`]: from users' options, a spec and a few passes over the rows.

mod column_type;
mod columns;
mod crosses;
mod distinct_sample;
mod labels;
mod later_columns;
mod levels;
pub mod moments;
pub mod number_table;
mod options;
mod overrides;
mod pairs;
mod passes;
mod plan;
mod repeats;
mod report;
pub mod request;
mod scope;
mod sections;
mod side_table;
pub mod statistics;
mod transforms;
mod type_statistics;
mod values;

use anyhow::{Context, Result};
use itertools::Itertools;

pub use self::options::{ReferenceLevels, TableOptions};
use self::plan::ColumnPlan;
use self::request::StatisticsFn;
use self::scope::Scope;
pub use self::scope::resolve_column_list;
use super::rules::{Rules, ValueRule};
use super::spec::{self, Spec, format_value};
use super::step::Action;
use super::{OutcomeColumns, TableEncoder};
use crate::io::partitions::parse_partitions;
use crate::io::table::{FilePrefix, Layout, Layouts};
use crate::os::console;

pub fn fit_table(
    prefixes: &[FilePrefix],
    options: &TableOptions,
    references: ReferenceLevels,
    budget_bytes: usize,
    compute: &mut StatisticsFn,
) -> Result<TableEncoder> {
    let file = &options.spec.clone().unwrap_or_default();
    let spec = &file.parse()?;
    let outcome = options.merge_outcome(spec, file)?;
    let requested: Vec<&str> = outcome.iter_columns().map(|(name, _)| name.as_str()).collect();
    let layouts = Layouts::sniff(prefixes, &options.dialect, &requested)?;
    let first = FilePrefix::find_first(prefixes)?;
    let table = TableEncoder { layouts, is_training: true, ..TableEncoder::default() };
    let mut scope = Scope { file, source: &first.name, reserved: Vec::new(), table, budget_bytes };
    let outcome = outcome.try_map(|(name, location)| match location {
        Some(location) => {
            scope.find_column(name).map_err(|error| file.locate_error(location, error))
        }
        None => scope.find_column(name).with_context(|| first.name.clone()),
    })?;
    scope.reserved =
        OutcomeColumns { group: None, ..outcome.clone() }.iter_columns().cloned().collect();
    scope.table.outcome = outcome;

    transforms::add_steps(spec, &mut scope)?;
    labels::add_steps(spec, &mut scope, options, compute)?;
    scope.table.rules = resolve_rules(spec, &scope)?;

    let overrides = overrides::resolve_overrides(spec, &scope, options)?;
    let mut ignored = scope.resolve_inputs(&spec.ignore)?;
    for text in &options.ignore {
        ignored.extend(scope.find_columns(text).with_context(|| first.name.clone())?);
    }
    let splits = scope.table.steps.iter().filter(|it| matches!(it.action, Action::Split { .. }));
    ignored.extend(splits.map(|step| step.inputs[0].clone()));
    ignored.extend(scope.table.outcome.group.clone());
    ignored.extend(list_unusable_partitions(&scope.table.layouts.default, prefixes));
    let sections = sections::resolve_sections(spec, &scope)?;
    for name in scope.iter_row_indices().filter(|name| !overrides.contains_key(*name)) {
        if !ignored.contains(name) {
            console::print_info(format_args!("column {name:?} is a row index, and is ignored"));
            ignored.push(name.clone());
        }
    }
    let names = scope.iter_names().filter(|name| !ignored.contains(name));
    let plans = names.map(|name| ColumnPlan::new(name, &sections, overrides.get(name).copied()));
    let mut plans = Vec::from_iter(plans);
    passes::compute_statistics(&scope.table, &mut plans, compute)?;
    // Without a penalty they are reported as collinear, and a spec may cross them.
    let ignores_constants =
        options.has_intercept && references == ReferenceLevels::None && options.spec.is_none();
    plans.retain(|plan| report::check_usable(plan, ignores_constants));
    let notes = report::describe_integer_columns(&plans);
    scope.table.columns = columns::fit_columns(&scope.table, plans, references)?;
    labels::check_rates(&scope.table)?;
    crosses::add_products(spec, &mut scope)?;
    report::print_column_types(&scope.table, &notes);
    Ok(scope.table)
}

/// The partitions that some files lack, or that all have the same value of, such as `run=3`.
fn list_unusable_partitions(layout: &Layout, prefixes: &[FilePrefix]) -> Vec<String> {
    let partitions = Vec::from_iter(prefixes.iter().map(|prefix| parse_partitions(&prefix.name)));
    let is_unusable = |name: &&String| {
        let mut values = partitions.iter().map(|file| file.iter().rfind(|(key, _)| key == *name));
        values.clone().any(|value| value.is_none()) || values.all_equal()
    };
    layout.names[layout.get_stored_names().len()..].iter().filter(is_unusable).cloned().collect()
}

fn resolve_rules(spec: &Spec, scope: &Scope) -> Result<Rules> {
    let Some(section) = &spec.rules else { return Ok(Rules::default()) };
    let spec::Rules { top, bottom, all_or_none, seen_pairs } = section.get_ref();
    let cause = "`all-or-none` and `seen-pairs` need a [pairs] section";
    scope.file.ensure(spec.pairs.is_some() || !(*all_or_none || *seen_pairs), section, cause)?;
    let mut values = Vec::new();
    for (is_top, rules) in [(true, top), (false, bottom)] {
        for (name, value) in rules {
            let column = scope.resolve_input(name)?;
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let value = scope.normalise_key(&column, &format_value(value));
                values.push(ValueRule { column: column.clone(), value, is_top });
            }
        }
    }
    Ok(Rules { values, all_or_none: *all_or_none, seen_pairs: *seen_pairs })
}
