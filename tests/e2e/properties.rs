//! Seeded properties of the parser, the record encoding and merging, and finite differences.

use std::collections::BTreeMap;
use std::sync::Mutex;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use shardfit::data::sparse::{SparseRows, Values};
use shardfit::data::{Block, BlockLoader, FeatureSpace, Labels};
use shardfit::encoding::entries::EntryFormat;
use shardfit::io::rows::RowMetadata;
use shardfit::io::{Rows, libsvm, packed_rows};
use shardfit::linalg::fold_symmetric;
use shardfit::linalg::vector::{combine_linearly, dot};
use shardfit::loss::{Loss, WeightedLoss};
use shardfit::mapreduce::{RecordFormat, TextRecords};
use shardfit::solver::Request;
use shardfit::training::lr::Shard;
use shardfit::training::sums::{RoundSums, SumWriter, reduce};

use crate::support::assert_close;

fn generate_id() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
}

fn generate_number_text() -> impl Strategy<Value = String> {
    prop_oneof![
        Just("1".to_owned()),
        "-?[0-9]{1,9}(\\.[0-9]{0,10})?",
        "[-+]?[0-9]{0,3}\\.[0-9]{1,20}([eE][-+]?[0-9]{1,2})?",
    ]
}

fn parse_rows(text: &[u8]) -> Option<Rows> {
    let mut rows = Rows::default();
    libsvm::parse_rows(text, &mut rows, Err).ok().map(|()| rows)
}

fn read_sums(records: &[u8]) -> RoundSums {
    let mut sums = RoundSums::new("r");
    sums.read_records(records, "records").unwrap();
    sums
}

fn encode_vector(vector: &BTreeMap<u64, f64>, is_text: bool) -> Vec<u8> {
    let records = Mutex::new(Vec::new());
    let emit = |key: &[u8], value: &[u8]| {
        TextRecords::encode_record(key, value, &mut records.lock().unwrap());
        Ok(())
    };
    let format = if is_text { EntryFormat::Text } else { EntryFormat::Packed };
    let writer = SumWriter::new(Box::new(emit), "r", format);
    writer.write_vector("v", vector.clone()).unwrap();
    writer.finish().unwrap();
    records.into_inner().unwrap()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(200) })]

    #[test]
    fn parser_matches_the_standard_library_on_numbers(
        lines in vec((generate_number_text(), btree_map(generate_id(), generate_number_text(), 0..12)), 0..5),
        line_end in "\n|\r\n| \n| # 1:x\n",
    ) {
        let mut text = String::new();
        for (label, features) in &lines {
            text += label;
            text.extend(features.iter().map(|(id, value)| format!(" {id}:{value}")));
            text += &line_end;
        }
        let rows = parse_rows(text.as_bytes()).unwrap();
        prop_assert_eq!(rows.len(), lines.len());
        for (row, (label, features)) in lines.iter().enumerate() {
            prop_assert_eq!(rows.labels[row], label.parse::<f64>().unwrap());
            let expected: Vec<(u64, f64)> = features.iter().map(|(id, value)| (*id, value.parse().unwrap())).collect();
            prop_assert_eq!(rows.iter_features(row).collect::<Vec<_>>(), expected);
        }
    }

    /// The fast path needs 48 bytes of lookahead, so a token at the very end takes the scalar one.
    #[test]
    fn fast_and_scalar_parsers_agree_on_any_token(token in "[0-9]{0,9}[:.]?-?[-+.:e/0-9]{0,9}[\\x00#\\t ]?[0-9]?") {
        let features = |text: String| parse_rows(text.as_bytes()).map(|rows| (rows.ids, rows.values));
        prop_assert_eq!(features(format!("1 {token}{}", " ".repeat(60))), features(format!("1 {token}")));
    }

    #[test]
    fn packed_rows_round_trip(features in btree_map(generate_id(), prop_oneof![Just(1.0), -1e9..1e9], 0..9), weight in 1..3u8) {
        let (mut rows, mut bytes, mut decoded) = (Rows::default(), Vec::new(), Rows::default());
        features.into_iter().for_each(|(id, value)| rows.push_feature(id, value));
        rows.end_row(RowMetadata { label: 0.25, weight: f64::from(weight), offset: 0.0, line: 0 });
        packed_rows::pack_row(&rows, 0, &mut bytes);
        packed_rows::unpack_row(&mut &bytes[..], 0, &mut decoded).unwrap();
        prop_assert_eq!(decoded, rows);
    }

    #[test]
    fn sums_round_trip(
        vector in btree_map(generate_id(), prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL | prop::num::f64::POSITIVE | prop::num::f64::NEGATIVE, 0..30),
        is_text: bool,
    ) {
        let sums = read_sums(&encode_vector(&vector, is_text));
        sums.ensure_complete().unwrap();
        prop_assert_eq!(sums.iter_entries("v").collect::<BTreeMap<_, _>>(), vector);
    }

    #[test]
    fn merging_is_independent_of_record_order_and_combiner_passes(
        vectors in vec((btree_map(prop_oneof![0..9u64, generate_id()], (1..99u8).prop_map(f64::from), 0..9), any::<bool>()), 1..6),
        seed: u64,
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut records: Vec<u8> = vectors.iter().flat_map(|(vector, is_text)| encode_vector(vector, *is_text)).collect();
        for _ in 0..random.u8(..4) {
            let mut lines: Vec<_> = records.split_inclusive(|byte| *byte == b'\n').collect();
            random.shuffle(&mut lines);
            let sorted = random.usize(..=lines.len());
            lines[..sorted].sort();
            let mut merged = Vec::new();
            reduce(lines.concat().as_slice(), &mut merged).unwrap();
            records = merged;
        }
        let mut expected = BTreeMap::new();
        vectors.iter().flat_map(|(vector, _)| vector).for_each(|(id, value)| *expected.entry(*id).or_insert(0.0) += value);
        read_sums(&records).ensure_complete().unwrap();
        prop_assert_eq!(read_sums(&records).iter_entries("v").collect::<BTreeMap<_, _>>(), expected);
    }
}

/// One block for each way of storing values. Features 0 and 1 are in every row, so they are dense.
fn create_blocks() -> (Vec<Block>, usize) {
    let (mut random, mut loader) = (fastrand::Rng::with_seed(3), BlockLoader::new(false));
    let kinds: [fn(f64) -> f64; 3] = [|_| 1.0, |x| (x * 100.0).round() / 100.0, |x| x];
    for (position, value) in kinds.into_iter().enumerate() {
        let mut rows = Rows::default();
        for line in 0..25 {
            rows.push_feature(0, 5.0 + random.f64());
            rows.push_feature(1, random.f64() - 0.5);
            (0..3).for_each(|field| {
                rows.push_feature(
                    (2 + field * 4 + random.u64(..4)) << (20 * field),
                    value(random.f64()),
                )
            });
            rows.end_row(RowMetadata {
                label: random.f64(),
                weight: 2.0 * random.f64(),
                offset: random.f64() - 0.5,
                line,
            });
        }
        loader.add_rows(position as u64, &rows).unwrap();
    }
    let loaders = vec![loader];
    let (space, _) = FeatureSpace::new(&BlockLoader::compute_statistics(&loaders).unwrap(), true);
    assert!(space.is_centred() && space.centres.len() == 3);
    (BlockLoader::build_blocks(loaders, &space, Labels::Rates).unwrap(), space.get_width())
}

#[test]
fn gradients_and_hessians_match_finite_differences() {
    const STEP: f64 = 1e-6;
    let (blocks, width) = create_blocks();
    let mut random = fastrand::Rng::with_seed(4);
    let [point, vector] = [(); 2].map(|()| (0..width).map(|_| random.f64() - 0.5).collect());
    for loss in [Loss::Logistic, Loss::Squared, Loss::SquaredHinge] {
        let weighted_loss = WeightedLoss { loss, positive_weight: 1.5, ..WeightedLoss::default() };
        let evaluate = |request: &Request| Shard::new(&blocks).evaluate(&weighted_loss, request);
        let mut sums = evaluate(&Request {
            gradient: true,
            hessian_diagonal: true,
            hessian_size: width,
            ..Request::for_product(&point, &vector)
        });
        fold_symmetric(&mut sums.hessian);
        for (index, line) in sums.hessian.chunks(width).enumerate() {
            let unit: Vec<f64> = (0..width).map(|other| f64::from(other == index)).collect();
            let [up, down] = [STEP, -STEP].map(|step| {
                evaluate(&Request::for_gradient(&combine_linearly(&point, step, &unit)))
            });
            assert_close(sums.gradient[index], (up.value - down.value) / (2.0 * STEP), 1e-6);
            for (other, entry) in line.iter().enumerate() {
                assert_close(
                    *entry,
                    (up.gradient[other] - down.gradient[other]) / (2.0 * STEP),
                    1e-6,
                );
            }
            assert_close(sums.hessian_diagonal[index], line[index], 1e-11);
            assert_close(sums.product[index], dot(line, &vector), 1e-11);
        }
    }
}

#[test]
fn products_match_naive_row_iteration() {
    let (blocks, width) = create_blocks();
    let vector: Vec<f64> = (0..width).map(|index| (index as f64).sin()).collect();
    for block in &blocks {
        let (mut products, mut transposed, mut expected) =
            (Vec::new(), vec![0.0; width], vec![0.0; width]);
        block.multiply_vector(5..20, &vector, &mut products);
        block.add_transposed_product::<1>(5..20, &products, &mut transposed);
        for (row, product) in (5..20).zip(products) {
            assert_close(
                product,
                block.iter_row(row).map(|(index, x)| vector[index] * x).sum(),
                1e-14,
            );
            block.iter_row(row).for_each(|(index, x)| expected[index] += product * x);
        }
        transposed
            .iter()
            .zip(expected)
            .for_each(|(actual, expected)| assert_close(*actual, expected, 1e-13));
    }
}

#[test]
fn kernels_for_wide_vectors_match_naive_row_iteration() {
    let (columns, values) = (vec![3, 200_000, 7, 3, 150_000], [0.5, -2.0, 1.0, 0.25, 3.0]);
    let rows = SparseRows::new(&[2, 2, 5], columns, Values::from_floats(&values));
    let vector: Vec<f64> = (0..=200_000).map(|index| f64::from(index).cos()).collect();
    let (factors, mut expected) = ([2.0, 1.0, 0.5], vec![0.0; vector.len()]);
    for (row, factor) in factors.iter().enumerate() {
        let product: f64 = rows.iter_row(row).map(|(index, x)| vector[index as usize] * x).sum();
        rows.iter_row(row).for_each(|(index, x)| expected[index as usize] += factor * product * x);
    }
    let (mut actual, mut products) = (vec![0.0; vector.len()], [0.0; 3]);
    rows.add_product(0, &vector, &mut products);
    rows.add_transposed_product::<1>(
        0,
        &[0, 1, 2].map(|row| factors[row] * products[row]),
        &mut actual,
    );
    actual
        .iter()
        .zip(&expected)
        .for_each(|(actual, expected)| assert_close(*actual, *expected, 1e-13));
}
