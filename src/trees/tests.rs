use super::column::GetRole;
use super::*;
use crate::data::examples::ExampleBatch;
use crate::data::{Examples, Role};
use crate::io::Rows;
use crate::io::rows::RowMetadata;
use crate::loss::{Loss, WeightedLoss, differentiate_logistic, sigmoid};

/// Label, weight, offset and features.
type Row = (f64, f64, f64, Vec<(u64, f64)>);

fn build_rows(table: &[Row]) -> Rows {
    let mut rows = Rows::default();
    for (label, weight, offset, features) in table {
        features.iter().for_each(|(id, value)| rows.push_feature(*id, *value));
        rows.end_row(RowMetadata { label: *label, weight: *weight, offset: *offset, line: 0 });
    }
    rows
}

fn build_examples(table: &[Row], batch: usize) -> Examples {
    Examples {
        batches: table.chunks(batch).map(|rows| ExampleBatch::new(&build_rows(rows))).collect(),
    }
}

fn compute_margins(forest: &Forest, table: &[Row]) -> Vec<f64> {
    let mut margins = Vec::new();
    forest.create_scorer()(&build_rows(table), &mut margins);
    margins
}

fn fit_logistic(settings: &BoostingConfig, get_role: GetRole, table: &[Row]) -> BoostingResult {
    fit_forest(settings, &WeightedLoss::default(), get_role, &build_examples(table, 500), None)
        .unwrap()
}

/// A dense number that is sometimes missing, a sparse one of either sign, and an offset.
fn generate_rows(count: usize, seed: u64) -> Vec<Row> {
    let mut random = fastrand::Rng::with_seed(seed);
    let row = |_| {
        let x = if random.f64() < 0.1 { f64::NAN } else { random.f64() };
        let rare = if random.f64() < 0.08 { random.f64() - 0.5 } else { 0.0 };
        let offset = random.f64();
        let margin = offset + 9.0 * rare + if x.is_nan() { -2.0 } else { 3.0 * x - 2.0 };
        let mut features = vec![(1, x), (2, random.f64()), (1 << 40, rare)];
        features.retain(|(_, value)| *value != 0.0);
        (f64::from(random.f64() < sigmoid(margin)), 1.0 + random.f64(), offset, features)
    };
    (0..count).map(row).collect()
}

fn compute_mean_loss(forest: &Forest, table: &[Row]) -> f64 {
    let loss = |(row, z): (&Row, f64)| {
        differentiate_logistic(z, row.1 * row.0, row.1 * (1.0 - row.0)).value
    };
    table.iter().zip(compute_margins(forest, table)).map(loss).sum::<f64>()
        / table.iter().map(|row| row.1).sum::<f64>()
}

#[test]
fn a_stump_matches_exhaustive_search() {
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let row = |_| {
            let rare = (random.f64() < 0.1).then(|| (2, f64::from(random.i32(-3..4))));
            let features = [(1, f64::from(random.i32(-9..9)))].into_iter().chain(rare).collect();
            (random.f64(), 1.0, 0.0, features)
        };
        let table: Vec<Row> = (0..300).map(row).collect();
        let sum_squares = |side: Vec<&Row>| {
            let mean = side.iter().map(|row| row.0).sum::<f64>() / side.len() as f64;
            side.iter().map(|row| (row.0 - mean).powi(2)).sum::<f64>()
        };
        let error = |(id, edge): (u64, i32)| {
            let value =
                |row: &Row| row.3.iter().find(|entry| entry.0 == id).map_or(0.0, |entry| entry.1);
            let (low, high) = table.iter().partition(|row| value(row) <= f64::from(edge));
            sum_squares(low) + sum_squares(high)
        };
        let expected =
            (-9..9).flat_map(|edge| [(1, edge), (2, edge)]).map(error).fold(1e9, f64::min);
        let stump = BoostingConfig {
            max_trees: 1,
            max_leaves: 2,
            learning_rate: 1.0,
            ..BoostingConfig::default()
        };
        let settings = BoostingConfig { min_leaf_size: 1, l2_penalty: 0.0, ..stump };
        let term = WeightedLoss { loss: Loss::Squared, ..WeightedLoss::default() };
        let result =
            fit_forest(&settings, &term, &|_| Role::Number, &build_examples(&table, 70), None)
                .unwrap();
        let errors = compute_margins(&result.forest, &table)
            .into_iter()
            .zip(&table)
            .map(|(z, row)| z - row.0);
        assert!((errors.map(|error| error * error).sum::<f64>() - expected).abs() < 1e-6);
    }
}

#[test]
fn early_stopping_keeps_the_best_trees_and_scoring_agrees_with_fitting() {
    let (table, validation) = (generate_rows(3000, 1), generate_rows(2500, 2));
    let settings =
        BoostingConfig { early_stopping_rounds: 5, row_fraction: 0.8, ..BoostingConfig::default() };
    let parts = [&table, &validation].map(|rows| build_examples(rows, 500));
    let BoostingResult { forest, history } = fit_forest(
        &settings,
        &WeightedLoss::default(),
        &|_| Role::Number,
        &parts[0],
        Some(&parts[1]),
    )
    .unwrap();
    assert_eq!(history.len(), forest.get_tree_count() + 6);
    let best = history[forest.get_tree_count()];
    assert!(history.iter().all(|losses| losses.validation >= best.validation));
    assert!(best.validation.unwrap() < 0.9 * history[0].validation.unwrap());
    assert!((compute_mean_loss(&forest, &table) - best.training).abs() < 1e-12);
    assert!((compute_mean_loss(&forest, &validation) - best.validation.unwrap()).abs() < 1e-12);
    assert!(matches!(forest.compute_importances()[0].column, Column::Number { id: 1, .. }));
}

#[test]
fn threads_and_batches_do_not_change_the_trees() {
    let (table, settings) =
        (generate_rows(40_000, 3), BoostingConfig { max_trees: 2, ..BoostingConfig::default() });
    let forests = [(1, 40_000), (3, 999)].map(|(threads, batch)| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let rows = build_examples(&table, batch);
        pool.install(|| {
            fit_forest(&settings, &WeightedLoss::default(), &|_| Role::Number, &rows, None)
        })
        .unwrap()
    });
    assert_eq!(forests[0].forest, forests[1].forest);
    assert!(
        (compute_mean_loss(&forests[1].forest, &table) - forests[1].history[2].training).abs()
            < 1e-12
    );
}

#[test]
fn rates_of_many_levels_are_learned_from_clicks_and_impressions() {
    let rate = |level: u64| [0.01, 0.3, 0.05][level as usize % 3];
    let table: Vec<Row> = (0..600).map(|id| (rate(id), 1000.0, 0.0, vec![(id, 1.0)])).collect();
    let settings =
        BoostingConfig { max_trees: 25, learning_rate: 0.5, ..BoostingConfig::default() };
    let forest = fit_logistic(&settings, &|_| Role::Level { column: 0 }, &table).forest;
    assert_eq!(forest.compute_importances().len(), 3);
    for (row, margin) in table.iter().zip(compute_margins(&forest, &table)) {
        assert!((sigmoid(margin) - row.0).abs() < 2e-3, "{} for {}", sigmoid(margin), row.0);
    }
}

#[test]
fn a_missing_number_is_neither_zero_nor_any_other_value() {
    let cases = [
        (0.1, vec![(1, -1.0)]),
        (0.3, vec![]),
        (0.5, vec![(1, 1.0)]),
        (0.9, vec![(1, 1.0), (2, 1.0)]),
    ];
    let table: Vec<Row> = cases.map(|(rate, features)| (rate, 1e4, 0.0, features)).into();
    let get_role = |id| if id == 2 { Role::Missing { source_id: 1 } } else { Role::Number };
    let forest = fit_logistic(
        &BoostingConfig { max_trees: 100, ..BoostingConfig::default() },
        &get_role,
        &table,
    )
    .forest;
    let table = [table, vec![(0.9, 1.0, 0.0, vec![(1, f64::NAN)])]].concat();
    for (row, margin) in table.iter().zip(compute_margins(&forest, &table)) {
        assert!((sigmoid(margin) - row.0).abs() < 1e-3);
    }
}
