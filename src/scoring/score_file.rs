//! Rows of a label and a score, as `eval --scores` takes them.

use anyhow::{Context, Result, anyhow};

use crate::data::labels::ClassCounts;
use crate::encoding::quote_bytes;
use crate::engine::Engine;
use crate::engine::file_prefixes::read_file_prefixes;
use crate::io::lines::skip_line_end;
use crate::io::number::parse_float_at;
use crate::io::table::{Dialect, FilePrefix, Layouts, Record};
use crate::io::tuples::{Schema, TupleFormat, parse_with_either_mark, strip_numeric_comment};
use crate::io::{Chunk, LineError, cells};
use crate::metrics::{
    ClassificationAccumulator, ClassificationMetrics, ScoreKind, ScoreSorter, WeightedScore,
};

const SCORES: Schema = Schema {
    roles: &[
        &["label", "y", "ytrue", "target", "click", "class", "actual", "truth"],
        &["score", "prediction", "pred", "probability", "proba", "prob", "p", "ypred", "yscore"],
    ],
    required_count: 2,
    is_numeric: true,
    allows_extra_fields: false,
    strip_comment: strip_numeric_comment,
};

/// Each row's label and score.
type Pairs = Vec<(f64, f64)>;

/// Scores count as probabilities if all lie between 0 and 1.
pub fn evaluate_scores(
    engine: &Engine,
    paths: &[String],
    mut format: TupleFormat,
) -> Result<ClassificationMetrics> {
    // The files are local, whichever engine was chosen.
    let engine = Engine::new(None, engine.budget.clone(), engine.bad_rows.clone());
    let dataset = engine.open_dataset(paths)?;
    let mut prefixes = read_file_prefixes(&engine, &dataset)?;
    format.examine(&SCORES, &mut prefixes)?;
    let decimal_comma = has_decimal_commas(&format, &prefixes);
    let input = engine.get_local_input(&dataset).expect("the engine is threads");
    let (mut sorter, mut classes) = (ScoreSorter::new(&engine.budget), ClassCounts::default());
    let (mut first_label, mut are_probabilities) = (None, true);
    // Which label is positive is known only at the end, so the first is assumed to be.
    let add_scores = |pairs: Pairs| {
        sorter.extend(pairs.into_iter().map(|(label, score)| {
            are_probabilities &= (0.0..=1.0).contains(&score);
            WeightedScore::new(score, f64::from(label == *first_label.get_or_insert(label)), 1.0)
        }))
    };
    let parse = |counts: &mut _, chunk: &_| parse_scores(&format, decimal_comma, chunk, counts);
    let class_counts = input.scan_chunks(&format, ClassCounts::default, parse, add_scores)?;
    for (label, rows) in class_counts.into_iter().flat_map(|counts| counts.0) {
        classes.add_label(label, rows).map_err(|cause| anyhow!(cause))?;
    }
    let first_label = first_label.context("the input has no rows")?;
    let is_swapped = classes.guess_labels().to_target(first_label) != Ok(1.0);
    let rows = classes.0.iter().map(|(_, rows)| rows).sum();
    let scores = if are_probabilities { ScoreKind::Probabilities } else { ScoreKind::Margins };
    let mut accumulator = ClassificationAccumulator::new(scores, rows as f64);
    sorter.drain(|tied| {
        let swapped = WeightedScore { positive: tied.negative, negative: tied.positive, ..tied };
        accumulator.push(if is_swapped { swapped } else { tied });
        Ok(())
    })?;
    Ok(accumulator.finish(rows))
}

/// As the start of the first file shows it, or `--decimal` states it.
fn has_decimal_commas(format: &TupleFormat, prefixes: &[FilePrefix]) -> bool {
    let Some(first) = prefixes.iter().find(|prefix| !prefix.is_blank()) else { return false };
    let delimiter = Some(format.detect_delimiter(&SCORES, first.as_bytes()).to_byte().into());
    let dialect = Dialect { delimiter, decimal: format.dialect.decimal, ..Dialect::default() };
    // Comments and headers need not be UTF-8.
    Layouts::sniff(std::slice::from_ref(first), &dialect, &[])
        .is_ok_and(|it| it.default.decimal_comma)
}

/// The labels are added to `classes`.
fn parse_scores(
    format: &TupleFormat,
    decimal_comma: bool,
    chunk: &Chunk,
    classes: &mut ClassCounts,
) -> Result<Pairs> {
    let Some(table) = &format.table else {
        return parse_lines(format, decimal_comma, chunk, classes);
    };
    let (mut pairs, mut class_error) = (Pairs::new(), None);
    table.for_each_record(chunk, |record, columns| {
        let (label, score) = parse_record(record, columns)?;
        pairs.push((label, score));
        // A third class is not a bad row, which could be skipped.
        if class_error.is_none()
            && let Err(cause) = classes.add_label(label, 1)
        {
            class_error = Some(LineError { line: record.line, cause });
        }
        Ok(())
    })?;
    class_error.map_or(Ok(pairs), |error| Err(chunk.locate_error(error)))
}

#[inline]
fn parse_record(record: &Record, columns: &[usize]) -> Result<(f64, f64), String> {
    let parse_number = |column| {
        record
            .parse_number(column)?
            .ok_or_else(|| record.format_error(column, "which is not a number"))
    };
    let parse_boolean = || cells::parse_boolean(record.get_field(columns[0])).map(f64::from);
    let label = record.parse_number_fast(columns[0]).or_else(parse_boolean);
    Ok((label.map_or_else(|| parse_number(columns[0]), Ok)?, parse_number(columns[1])?))
}

fn parse_lines(
    format: &TupleFormat,
    decimal_comma: bool,
    chunk: &Chunk,
    classes: &mut ClassCounts,
) -> Result<Pairs> {
    let (text, mut state) = (chunk.as_bytes(), (Pairs::new(), classes));
    let parse_fast = |(pairs, classes): &mut (Pairs, &mut ClassCounts), offset| {
        let (label, end) = parse_float_at(text, offset).filter(|_| !decimal_comma)?;
        text.get(end).filter(|byte| b"\t ,;".contains(byte))?;
        let (score, end) = parse_float_at(text, end + 1)?;
        let next = skip_line_end(text, end)?;
        classes.0.iter_mut().find(|class| class.0 == label)?.1 += 1;
        pairs.push((label, score));
        Some(next)
    };
    let parse_number = |field: &[u8]| match decimal_comma || format.dialect.decimal.is_some() {
        true => cells::parse_number(field, decimal_comma),
        // A later file may have the other mark.
        false => parse_with_either_mark(field),
    };
    let parse_label =
        |field: &[u8]| parse_number(field).or_else(|| cells::parse_boolean(field).map(f64::from));
    let start = format.find_data_start(&SCORES, chunk)?;
    let result = format.scan_numbers(
        (text, start),
        &mut state,
        parse_fast,
        |(pairs, classes), (line, content), fields| {
            let format_error = |role: &str, field: &[u8]| {
                format!(
                    "the {role} is {}, {}",
                    quote_bytes(field),
                    cells::format_number_error(field)
                )
            };
            let cause = match fields {
                [label, score] => match (parse_label(label), parse_number(score)) {
                    (Some(label), Some(score)) => {
                        pairs.push((label, score));
                        return classes
                            .add_label(label, 1)
                            .map_err(|cause| LineError { line, cause });
                    }
                    (None, _) => format_error("label", label),
                    (_, None) => format_error("score", score),
                },
                _ => format!("expected a label and a score, but found {}", quote_bytes(content)),
            };
            chunk.skip_row(LineError { line, cause })
        },
    );
    result.map_err(|error| chunk.locate_error(error)).map(|()| state.0)
}
