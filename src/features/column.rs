//! The encoding of one column as features.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::cache::Dictionary;
use super::fields::Fields;
use crate::data::Role;
use crate::io::Rows;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// The column's features have consecutive ids from this one.
    pub first_id: u64,
    pub encoding: Encoding,
    /// The minimum and maximum of a numeric column in training, before any transform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
    /// Spellings of a missing value, such as `NA`, that are levels of this categorical column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub literal_markers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    /// Two features: the value, and a flag for rows where it is missing. The value is
    /// (x − centre) · factor, where x is the number or its [`signed_log`], or else `fill`.
    Number { log: bool, fill: f64, centre: f64, factor: f64 },
    /// One feature for each level. The empty level stands for missing values. The `reference` has
    /// no feature, so that the others' weights are differences from it.
    Levels { reference: Option<String>, levels: Dictionary },
    /// One feature for each interval that starts at an edge, one for values below the first edge,
    /// and one for missing values. With a reference, the lowest interval has no feature.
    Bins { edges: Vec<f64>, has_reference: bool },
    /// A level's feature is the low bits of its xxh3. `names` are for display only.
    Hashed { bits: u32, names: BTreeMap<u32, String> },
}

/// What [`Column::encode`] found in a field.
#[derive(Clone, Copy)]
pub enum Observation {
    /// Before any transform.
    Number(Option<f64>),
    Level {
        hash: u64,
        has_feature: bool,
    },
}

/// ln(1 + x), mirrored for negative x.
#[inline]
pub fn signed_log(x: f64) -> f64 {
    static INTEGER_LOGS: LazyLock<[f64; 1024]> =
        LazyLock::new(|| std::array::from_fn(|n| (n as f64).ln_1p()));
    let cached = INTEGER_LOGS.get(x as u32 as usize).filter(|_| x == f64::from(x as u32));
    cached.copied().unwrap_or_else(|| x.abs().ln_1p().copysign(x))
}

impl Column {
    pub fn count_ids(&self) -> u64 {
        match &self.encoding {
            Encoding::Number { .. } => 2,
            Encoding::Levels { levels, .. } => levels.len() as u64,
            Encoding::Bins { edges, .. } => edges.len() as u64 + 2,
            Encoding::Hashed { bits, .. } => 1 << bits,
        }
    }

    pub fn count_named_levels(&self) -> usize {
        match &self.encoding {
            Encoding::Levels { levels, .. } => levels.len(),
            Encoding::Hashed { names, .. } => names.len(),
            Encoding::Number { .. } | Encoding::Bins { .. } => 0,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self.encoding, Encoding::Number { .. })
    }

    /// As [`Fields::hash_level`], but one of `literal_markers` is not missing.
    #[inline(always)]
    pub fn hash_level(&self, fields: &Fields, position: usize) -> u64 {
        let hash = fields.hash_level(position);
        if self.literal_markers.is_empty() || hash != xxh3_64(b"") {
            return hash;
        }
        self.find_literal_marker(fields, position).map_or(hash, xxh3_64)
    }

    /// The field, if it is one of `literal_markers`.
    #[inline(never)]
    pub fn find_literal_marker(&self, fields: &Fields, position: usize) -> Option<&[u8]> {
        let marker = fields.get_missing_marker(position);
        self.literal_markers.iter().map(String::as_bytes).find(|literal| *literal == marker)
    }

    /// Adds the features of the field at `position` to the row being built.
    #[inline(always)]
    pub fn encode(
        &self,
        fields: &Fields,
        position: usize,
        rows: &mut Rows,
        observe: impl FnOnce(Observation),
    ) -> Result<(), String> {
        let offset = match &self.encoding {
            Encoding::Number { log, centre, factor, .. } => {
                // A separate fast path keeps the common case in registers.
                if let Some(x) = fields.record.parse_number_fast(position).filter(|_| !log) {
                    observe(Observation::Number(Some(x)));
                    if x != *centre {
                        rows.push_feature(self.first_id, (x - centre) * factor);
                    }
                    return Ok(());
                }
                let number = fields.parse_number(position, &self.name)?;
                observe(Observation::Number(number));
                self.encode_number(number, rows);
                None
            }
            Encoding::Levels { levels, .. } => {
                let hash = self.hash_level(fields, position);
                let index = levels.find_hash(hash);
                observe(Observation::Level { hash, has_feature: index.is_some() });
                index.map(u64::from)
            }
            Encoding::Bins { edges, has_reference } => {
                let bin = |x: f64| edges.partition_point(|edge| *edge <= x);
                let number = fields.parse_number(position, &self.name)?;
                observe(Observation::Number(number));
                let bin = number.map_or(edges.len() + 1, bin);
                (bin > 0 || !has_reference).then_some(bin as u64)
            }
            Encoding::Hashed { bits, .. } => {
                let hash = self.hash_level(fields, position);
                observe(Observation::Level { hash, has_feature: true });
                Some(hash & ((1 << bits) - 1))
            }
        };
        if let Some(offset) = offset {
            rows.push_feature(self.first_id + offset, 1.0);
        }
        Ok(())
    }

    /// For an [`Encoding::Number`].
    #[inline(always)]
    pub fn encode_number(&self, number: Option<f64>, rows: &mut Rows) {
        let Encoding::Number { log, fill, centre, factor } = self.encoding else {
            unreachable!("the column is numeric")
        };
        let x = number.map_or(fill, |x| if log { signed_log(x) } else { x });
        if x != centre {
            rows.push_feature(self.first_id, (x - centre) * factor);
        }
        if number.is_none() {
            rows.push_feature(self.first_id + 1, 1.0);
        }
    }

    pub fn get_feature_name(&self, id: u64) -> String {
        let (name, offset) = (&self.name, (id - self.first_id) as usize);
        let level = match &self.encoding {
            Encoding::Number { log, .. } => {
                let name = if *log { format!("log({name})") } else { name.clone() };
                return if offset == 0 { name } else { format_level_name(&name, "") };
            }
            Encoding::Levels { levels, .. } => &levels.strings[offset],
            Encoding::Bins { edges, .. } if offset > edges.len() => "",
            Encoding::Bins { edges, .. } => {
                let low =
                    offset.checked_sub(1).map_or(f64::NEG_INFINITY, |previous| edges[previous]);
                &format!("[{low},{})", edges.get(offset).unwrap_or(&f64::INFINITY))
            }
            Encoding::Hashed { names, .. } => match names.get(&(offset as u32)) {
                Some(level) => level,
                None => &format!("#{offset}"),
            },
        };
        format_level_name(name, level)
    }

    /// The reference level, as `column=level`.
    pub fn get_reference_name(&self) -> Option<String> {
        match &self.encoding {
            Encoding::Levels { reference: Some(level), .. } => {
                Some(format_level_name(&self.name, level))
            }
            Encoding::Bins { has_reference: true, .. } => {
                Some(self.get_feature_name(self.first_id))
            }
            _ => None,
        }
    }

    pub fn get_role(&self, id: u64) -> Role {
        match self.encoding {
            Encoding::Number { .. } if id == self.first_id => Role::Number,
            Encoding::Number { .. } => Role::Missing { source_id: self.first_id },
            _ => Role::Level { column: self.first_id },
        }
    }
}

fn format_level_name(column: &str, level: &str) -> String {
    format!("{column}={}", if level.is_empty() { "(missing)" } else { level })
}
