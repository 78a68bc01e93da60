//! One table as CSV, Parquet, JSON lines, Hive text and partition directories gives one model.

use std::fs::File;
use std::sync::Arc;

use arrow_array::builder::{Int32Builder, ListBuilder};
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, RecordBatch, StringArray,
    StructArray,
};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::support::{Sandbox, assert_close, gzip, list_engines};

const NAMES: [&str; 5] = ["click", "price", "ad.size", "site", "day"];
const SITES: [&str; 4] = ["news", "größe \"x\"", "mail", "shop"];

pub struct Row {
    click: bool,
    cents: i64,
    size: Option<f64>,
    site: Option<&'static str>,
    /// From 2026-01-05.
    day: i32,
}

impl Row {
    fn format_fields(&self, null: &str) -> [String; 5] {
        [
            self.click.to_string(),
            format!("{}.{:02}", self.cents / 100, self.cents % 100),
            self.size.map_or(null.into(), |size| size.to_string()),
            self.site.unwrap_or(null).into(),
            format!("2026-01-0{}", 5 + self.day),
        ]
    }
}

/// In the order of their days.
pub fn generate_rows(count: usize) -> Vec<Row> {
    let mut random = fastrand::Rng::with_seed(1);
    let generate = |index| {
        let (cents, size, site) = (random.i64(1..400), random.f64(), random.usize(..5));
        let day = (3 * index / count) as i32;
        let margin = cents as f64 / 200.0 + size - site as f64 / 2.0 - f64::from(day) / 2.0;
        let click = random.f64() < 1.0 / (1.0 + (-margin).exp());
        Row {
            click,
            cents,
            size: (index % 7 > 0).then_some(size),
            site: SITES.get(site).copied(),
            day,
        }
    };
    (0..count).map(generate).collect()
}

pub fn format_csv(rows: &[Row], columns: &[usize], delimiter: u8) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    writer.write_record(columns.iter().map(|column| NAMES[*column])).unwrap();
    for fields in rows.iter().map(|row| row.format_fields("")) {
        writer.write_record(columns.iter().map(|column| &fields[*column])).unwrap();
    }
    writer.into_inner().unwrap()
}

/// It also has a list, which no model uses.
pub fn write_parquet(sandbox: &Sandbox, name: &str, rows: &[Row], group_size: usize) {
    let mut tags = ListBuilder::new(Int32Builder::new());
    rows.iter().for_each(|row| tags.append_value([Some(row.day), None]));
    let prices = Decimal128Array::from_iter_values(rows.iter().map(|row| row.cents.into()));
    let sizes: ArrayRef = Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.size)));
    let columns: [(_, ArrayRef); 6] = [
        ("click", Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(row.click))))),
        ("tags", Arc::new(tags.finish())),
        ("price", Arc::new(prices.with_precision_and_scale(9, 2).unwrap())),
        ("ad", Arc::new(StructArray::try_from(vec![("size", sizes)]).unwrap())),
        ("site", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.site)))),
        ("day", Arc::new(Date32Array::from_iter_values(rows.iter().map(|row| 20458 + row.day)))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_size));
    let file = File::create(sandbox.write(name, "").path(name)).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

pub fn format_json(rows: &[Row]) -> String {
    let format = |row: &Row| {
        let [_, price, _, _, day] = row.format_fields("");
        let mut object = json!({"day": day, "ad": {"size": row.size}, "click": row.click});
        object["price"] = price.parse::<f64>().unwrap().into();
        row.site.into_iter().for_each(|site| object["site"] = site.into());
        format!("{object}\r\n")
    };
    rows.iter().map(format).collect()
}

/// Trains on `all.csv`, and returns the predictions for it.
pub fn train_on_csv(sandbox: &Sandbox, rows: &[Row]) -> Vec<f64> {
    sandbox.write("all.csv", format_csv(rows, &[0, 1, 2, 3, 4], b','));
    sandbox
        .run_driver("train --label click --tol 1e-12 --input all.csv --model csv")
        .expect_success();
    sandbox.run_driver("predict --model csv --input all.csv").parse_numbers()
}

#[track_caller]
pub fn assert_predictions(sandbox: &Sandbox, options: &str, expected: &[f64]) {
    let actual = sandbox.run_driver(&format!("predict {options}")).parse_numbers();
    assert_eq!(actual.len(), expected.len(), "{options}");
    actual
        .iter()
        .zip(expected)
        .for_each(|(actual, expected)| assert_close(*actual, *expected, 1e-4));
}

/// A model of either input predicts the same for the other.
fn assert_same_model(sandbox: &Sandbox, input: &str, expected: &[f64]) {
    for engine in list_engines() {
        let train = format!("train --label click --tol 1e-11 --model m --input {input} {engine}");
        sandbox.run_driver(&train).expect_success();
        assert_predictions(sandbox, "--model m --input all.csv", expected);
        assert_predictions(sandbox, &format!("--model csv --input {input} {engine}"), expected);
    }
}

#[test]
fn parquet_is_the_table_that_its_csv_is_on_every_engine() {
    let (sandbox, rows) = (Sandbox::new(), generate_rows(600));
    let expected = train_on_csv(&sandbox, &rows);
    write_parquet(&sandbox, "000000_0", &rows, 50);
    assert_same_model(&sandbox, "000000_0", &expected);
    assert_predictions(&sandbox, "--model csv --input - <000000_0", &expected);
    sandbox.write("rows.gz", gzip(std::fs::read(sandbox.path("000000_0")).unwrap()));
    assert_predictions(&sandbox, "--model csv --input rows.gz", &expected);

    let train =
        |options| sandbox.run_driver(&format!("train --model m --input 000000_0 {options}"));
    train("--label tags").expect_failure(&["\"tags\" is a list"]);
    train("--label click --weight ad.size").expect_failure(&["000000_0, row 1:", "ad.size"]);
    train("").expect_failure(&["Parquet", "--label"]);
}

#[test]
fn the_row_groups_of_a_large_parquet_file_are_read_once_and_in_order() {
    let sandbox = Sandbox::new();
    train_on_csv(&sandbox, &generate_rows(600));
    let rows = generate_rows(260_000);
    write_parquet(&sandbox, "large.parquet", &rows, 9000);
    assert!(sandbox.path("large.parquet").metadata().unwrap().len() > 2 << 20);
    sandbox.write("large.csv", format_csv(&rows, &[1, 2, 3, 4], b','));
    let expected = sandbox.run_driver("predict --model csv --input large.csv").expect_success();
    for engine in ["", "--engine pipes --shards 5"] {
        let predict = format!("predict --model csv --input large.parquet {engine}");
        assert!(sandbox.run_driver(&predict).expect_success() == expected, "{engine}");
    }
}

#[test]
fn json_lines_are_the_table_that_their_csv_is() {
    let (sandbox, rows) = (Sandbox::new(), generate_rows(600));
    let expected = train_on_csv(&sandbox, &rows);
    sandbox.write("rows.jsonl", format_json(&rows));
    assert_same_model(&sandbox, "rows.jsonl", &expected);
}

#[test]
fn a_json_key_is_a_column_wherever_it_first_occurs() {
    let sandbox = Sandbox::new();
    let early = format!("{{\"y\": 0, \"note\": \"{}\"}}\n", "x".repeat(1000)).repeat(1100);
    sandbox.write("rows", early + &"{\"y\": 5, \"late\": {\"kind\": \"a\"}}\n".repeat(1100));
    for engine in list_engines() {
        let train = format!("train --label y --loss squared --input rows --model m {engine}");
        for options in ["--ignore note", "--ignore note --categorical late.kind"] {
            sandbox.run_driver(&format!("{train} {options}")).expect_success();
            assert!(sandbox.read_weights("m").iter().any(|(name, _)| name == "late.kind=a"));
        }
    }
    sandbox.write("new", sandbox.read("rows") + "{\"id\": \"last\"}\n");
    let output = sandbox.run_driver("predict --model m --input new --keep id").expect_success();
    assert!(output.lines().last().unwrap().starts_with("last\t"));
    let [lower, upper] =
        ["{\"late\": {\"kind\": \"a\"}}", "{\"Late\": {\"KIND\": \"a\"}}"].map(|row| {
            sandbox.write("new", row).run_driver("predict --model m --input new").parse_numbers()
        });
    assert!(lower == upper && lower[0] > 4.0, "{lower:?} {upper:?}");
    let rows = (0..60_000).map(|row| format!("{{\"y\": {}, \"x\": {row}.5}}\n", row % 2));
    sandbox.write("numbers", String::from_iter(rows) + "{\"y\": 1, \"late\": 2.5}\n");
    sandbox.run_driver("train --label y --input numbers --model m").expect_success();
    assert!(sandbox.read_weights("m").iter().any(|(name, _)| name == "late"));
}

#[test]
fn invalid_json_is_reported_with_its_line() {
    let sandbox = Sandbox::new();
    let deep = format!("{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000));
    let wide = Vec::from_iter((0..10_001).map(|key| format!("\"{key}\":1"))).join(",");
    for (line, expected) in [
        ("{\"y\": 1, \"x\": 2", &["rows:4:", "not one JSON object"][..]),
        ("{\"y\": 1, \"x\": 2} {}", &["rows:4:", "not one JSON object"]),
        ("{\"y\": 1, \"x\": 2, \"x\": 3}", &["rows:4:", "\"x\" twice"]),
        ("{\"x\": 2}", &["rows:4:", "needs a label"]),
        (&deep, &["rows:4:", "limit of 64"]),
        (&format!("{{{wide}}}"), &["rows", "limit of 10000"]),
    ] {
        sandbox
            .write("rows", format!("{{\"y\": 0, \"x\": 1}}\n\n{{\"y\": 1, \"x\": 3}}\n{line}\n"));
        sandbox.run_driver("train --label y --input rows --model m").expect_failure(expected);
    }
}

#[test]
fn hive_text_takes_its_names_from_an_option() {
    let (sandbox, rows) = (Sandbox::new(), generate_rows(600));
    let expected = train_on_csv(&sandbox, &rows);
    let lines = rows.iter().map(|row| row.format_fields("\\N").join("\u{1}") + "\n");
    sandbox.write("hive", String::from_iter(lines));
    assert_same_model(&sandbox, &format!("hive --columns {}", NAMES.join(",")), &expected);
    assert_predictions(&sandbox, "--model m --input hive", &expected);
    let train = "train --label click --columns click,price --input hive --model m";
    sandbox.run_driver(train).expect_failure(&["hive", "2 names", "5 fields"]);
}

#[test]
fn partition_directories_are_columns() {
    let (sandbox, rows) = (Sandbox::new(), generate_rows(600));
    let expected = train_on_csv(&sandbox, &rows);
    for (index, part) in rows.chunks(100).enumerate() {
        let path = format!("run=3/logs/day=2026%2D01-0{}/x/part-{index}", 5 + part[0].day);
        sandbox.write(&path, format_csv(part, &[0, 1, 2, 3], b','));
    }
    sandbox.write("run=3/logs/_SUCCESS", "").write("run=3/logs/_temporary/0/part-0", "junk");
    assert_same_model(&sandbox, "run=3/logs", &expected);
    assert_predictions(&sandbox, "--model m --input run=3/logs/*05", &expected[..200]);

    sandbox.write("run=3/logs/_delta_log/0.json", "{}");
    sandbox.run_driver("predict --model m --input run=3/logs").expect_failure(&["Delta Lake"]);
}

/// Writes `rows` as 100 files under `directory`, with several layouts.
pub fn write_mixed_files(sandbox: &Sandbox, directory: &str, rows: &[Row]) {
    for (index, part) in rows.chunks(rows.len() / 100).enumerate() {
        let path = format!("{directory}/{}/part {index:03}", index / 10);
        match index % 5 {
            0 => drop(sandbox.write(&path, format_csv(part, &[0, 1, 2, 3, 4], b','))),
            1 => drop(sandbox.write(&path, format_csv(part, &[4, 2, 3, 1, 0], b'\t'))),
            2 => drop(sandbox.write(&path, gzip(format_csv(part, &[1, 0, 2, 4, 3], b'|')))),
            3 => drop(sandbox.write(&path, format_json(part))),
            _ => write_parquet(sandbox, &path, part, 4),
        }
    }
}

#[test]
fn many_files_have_their_own_layouts_on_every_engine() {
    let (sandbox, rows) = (Sandbox::new(), generate_rows(600));
    let expected = train_on_csv(&sandbox, &rows);
    write_mixed_files(&sandbox, "logs", &rows);
    assert_same_model(&sandbox, "logs", &expected);
}

#[test]
fn a_large_file_among_small_ones_keeps_its_position() {
    let (sandbox, rows) = (Sandbox::new(), generate_rows(30_000));
    let expected = train_on_csv(&sandbox, &rows);
    write_mixed_files(&sandbox, "logs/a", &rows[..100]);
    sandbox.write("logs/b", format_csv(&rows[100..29_900], &[3, 1, 2, 4], b';'));
    write_mixed_files(&sandbox, "logs/c", &rows[29_900..]);
    assert_predictions(&sandbox, "--model csv --input logs --engine pipes --shards 8", &expected);
}

#[cfg(not(feature = "orc"))]
#[test]
fn orc_is_refused_with_the_name_of_its_feature() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", b"ORC\x0a\x06\x12\x04\x08\x02\x50\0");
    let train = "train --label y --input rows --model m";
    sandbox.run_driver(train).expect_failure(&["rows", "--features orc"]);
}

#[test]
fn a_column_that_only_later_files_have_gets_a_warning() {
    let (sandbox, rows) = (Sandbox::new(), generate_rows(60));
    sandbox.write("mixed/a.csv", format_csv(&rows, &[0, 1, 2, 4], b','));
    write_parquet(&sandbox, "mixed/b.parquet", &rows, 30);
    sandbox.write("numbers/a.csv", "click,x\n1,0.5\n0,0.1\n");
    sandbox.write("numbers/b.csv", "X,site,click\n0.2,3,1\n0.4,4,0\n");
    for options in ["numbers", "mixed", "mixed --engine pipes --shards 2"] {
        let output =
            sandbox.run_driver(&format!("train --label click --model m --input {options}"));
        let warnings = Vec::from_iter(output.stderr.lines().filter(|it| it.contains("first file")));
        assert!(
            matches!(warnings[..], [it] if it.contains("\"site\" of") && it.contains("/b.")),
            "{}",
            output.stderr
        );
        output.expect_success();
    }
}

#[test]
fn typed_numbers_with_nulls_and_zero_weights_give_the_model_of_their_csv() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let mut draw_row = |row: u32| {
        let x = (row % 7 != 3).then_some(f64::from(random.u8(..)) / 8.0);
        [Some(random.bool().into()), Some((row % 5).min(1).into()), x, Some(random.f64())]
    };
    let (names, rows) = (["y", "w", "x", "z"], Vec::from_iter((0..150).map(&mut draw_row)));
    let format_row = |row: &[Option<f64>; 4]| {
        row.map(|x| x.map_or(String::new(), |x| x.to_string())).join(",") + "\n"
    };
    sandbox
        .write("t.csv", names.join(",") + "\n" + &String::from_iter(rows.iter().map(format_row)));
    let get_column = |j: usize| Arc::new(Float64Array::from_iter(rows.iter().map(|row| row[j])));
    let batch =
        RecordBatch::try_from_iter((0..4).map(|j| (names[j], get_column(j) as ArrayRef))).unwrap();
    let file = File::create(sandbox.path("t.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    let [expected, actual] = ["t.csv --engine pipes --shards 1", "t.parquet"].map(|input| {
        sandbox
            .run_driver(&format!("train --label y --weight w --model m --input {input}"))
            .expect_success();
        sandbox.read_weights("m")
    });
    assert_eq!((actual.len(), expected.len()), (4, 4));
    actual.iter().zip(&expected).for_each(|(a, b)| assert_close(a.1, b.1, 1e-8));
}
