//! Sums over a job's tasks that a result depends on.
//!
//! Hadoop's counters reach the client only as optional log text. So each task writes its totals as
//! `name TAB amount` lines to a hidden file in the job's output, which Hadoop commits exactly once.

use std::collections::BTreeMap;
use std::io::BufRead;

use anyhow::Result;

use crate::encoding::records::for_each_record;

/// Tasks write the file only if this environment variable is set.
pub const VARIABLE: &str = "SHARDFIT_WRITE_TOTALS";
pub const FILE_PREFIX: &str = "_totals-";

#[derive(Default)]
pub struct Totals(BTreeMap<String, u64>);

impl Totals {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// A total that no task added to is 0.
    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn add(&mut self, name: &str, amount: u64) {
        if amount > 0 {
            *self.0.entry(name.to_owned()).or_default() += amount;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn merge(&mut self, other: Self) {
        other.iter().for_each(|(name, amount)| self.add(name, amount));
    }

    pub fn to_text(&self) -> String {
        self.0.iter().map(|(name, amount)| format!("{name}\t{amount}\n")).collect()
    }

    /// Adds the lines of any number of tasks.
    pub fn add_text(&mut self, text: impl BufRead, source: &str) -> Result<()> {
        for_each_record(text, source, |name, amount| {
            self.add(str::from_utf8(name)?, str::from_utf8(amount)?.parse()?);
            Ok(())
        })
    }
}
