//! `-reducer aggregate`: each key is `Type:name`, and the type selects the aggregation function.

use std::collections::HashMap;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use memchr::{memchr, memrchr};

use super::writable::format_like_java;
use crate::encoding::quote_bytes;
use crate::mapreduce::Emit;

enum Accumulator {
    DoubleSum(f64),
    Long(i64, fn(i64, i64) -> i64),
    Text(Option<Vec<u8>>, fn(Vec<u8>, Vec<u8>) -> Vec<u8>),
    UniqueCount(HashMap<Vec<u8>, i64>),
    Histogram(HashMap<Vec<u8>, i64>),
}

impl Accumulator {
    fn new(type_name: &[u8]) -> Result<Self> {
        Ok(match &type_name.to_ascii_lowercase()[..] {
            b"doublevaluesum" => Self::DoubleSum(0.0),
            b"longvaluesum" => Self::Long(0, i64::wrapping_add),
            b"longvaluemax" => Self::Long(i64::MIN, i64::max),
            b"longvaluemin" => Self::Long(i64::MAX, i64::min),
            b"stringvaluemax" => Self::Text(None, Ord::max),
            b"stringvaluemin" => Self::Text(None, Ord::min),
            b"uniqvaluecount" => Self::UniqueCount(HashMap::new()),
            b"valuehistogram" => Self::Histogram(HashMap::new()),
            _ => bail!("{} is not an aggregator type such as LongValueSum", quote_bytes(type_name)),
        })
    }

    fn add_value(&mut self, value: &[u8]) -> Result<()> {
        match self {
            Self::DoubleSum(sum) => *sum += parse_number::<f64>(value.trim_ascii())?,
            Self::Long(accumulator, merge) => {
                *accumulator = merge(*accumulator, parse_number(value)?)
            }
            Self::Text(selected, select) => {
                *selected = selected.take().into_iter().chain([value.into()]).reduce(*select)
            }
            Self::UniqueCount(seen) => drop(seen.insert(value.into(), 1)),
            Self::Histogram(counts) => {
                let (item, count) = match memrchr(b'\t', value) {
                    Some(tab) => (&value[..tab], parse_number(&value[tab + 1..])?),
                    None => (value, 1),
                };
                *counts.entry(item.into()).or_default() += count;
            }
        }
        Ok(())
    }

    fn finish(self) -> Vec<u8> {
        match self {
            Self::DoubleSum(sum) => format_like_java(sum).into(),
            Self::Long(accumulator, _) => accumulator.to_string().into(),
            Self::Text(selected, _) => selected.unwrap_or_default(),
            Self::UniqueCount(seen) => seen.len().to_string().into(),
            Self::Histogram(counts) => format_histogram(counts.into_values().collect()).into(),
        }
    }
}

fn parse_number<T: FromStr>(text: &[u8]) -> Result<T> {
    let parsed = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    parsed.with_context(|| {
        format!("{} is not a valid number for this aggregator type", quote_bytes(text))
    })
}

/// The number of counts, their minimum, median and maximum, their mean and standard deviation.
fn format_histogram(mut counts: Vec<i64>) -> String {
    counts.sort_unstable();
    let length = counts.len();
    let mean = counts.iter().sum::<i64>() as f64 / length as f64;
    let squares: f64 = counts.iter().map(|count| (*count as f64 - mean).powi(2)).sum();
    let (mean, deviation) =
        (format_like_java(mean), format_like_java((squares / length as f64).sqrt()));
    let (min, median, max) = (counts[0], counts[length / 2], counts[length - 1]);
    format!("{length}\t{min}\t{median}\t{max}\t{mean}\t{deviation}")
}

/// `source` emits its records grouped by key.
pub fn reduce_groups(source: impl FnOnce(Emit) -> Result<()>, emit: Emit) -> Result<()> {
    let mut group: Option<(Vec<u8>, usize, Accumulator)> = None;
    let mut emit_group = |group: Option<(Vec<u8>, usize, Accumulator)>| {
        group.map_or(Ok(()), |(key, colon, state)| emit(&key[colon + 1..], &state.finish()))
    };
    source(&mut |key, value| {
        let context = || format!("cannot aggregate the key {}", quote_bytes(key));
        if group.as_ref().is_none_or(|(group_key, ..)| group_key != key) {
            let colon = memchr(b':', key).context("expected Type:name").with_context(context)?;
            let state = Accumulator::new(&key[..colon]).with_context(context)?;
            emit_group(group.replace((key.into(), colon, state)))?;
        }
        group.as_mut().map_or(Ok(()), |(.., state)| state.add_value(value)).with_context(context)
    })?;
    emit_group(group)
}
